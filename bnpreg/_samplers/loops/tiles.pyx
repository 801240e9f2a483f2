"""The blocked driver's loops over tiles of rows; tiles.pxd says what each computes."""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport log

from bnpreg._samplers.loops.tiles cimport GRAIN, GRAM_GRAIN, TILE, TileLoops

include "elementary.pxi"


cdef void linear(const double* coef, Py_ssize_t coef_stride, const double* features,
                 Py_ssize_t stride, Py_ssize_t d, Py_ssize_t width, double* out) noexcept nogil:
    cdef double total[GRAIN]
    cdef Py_ssize_t grain, start, i, j
    for grain in range(width // GRAIN):
        start = grain * GRAIN
        for i in range(GRAIN):
            total[i] = 0
        for j in range(d):
            for i in range(GRAIN):
                total[i] += coef[j * coef_stride] * features[j * stride + start + i]
        for i in range(GRAIN):
            out[start + i] = total[i]


cdef void add_normal(const double* y, const double* mean, double variance,
                     Py_ssize_t width, double* log_w) noexcept nogil:
    cdef double peak = -0.5 * log(variance)
    cdef double curvature = 0.5 / variance
    cdef Py_ssize_t i
    for i in range(width):
        log_w[i] += peak - curvature * (y[i] - mean[i]) * (y[i] - mean[i])


cdef void draw_labels(double* log_w, Py_ssize_t n_components, const double* uniforms,
                      Py_ssize_t width, int* labels) noexcept nogil:
    cdef double top[TILE]
    cdef double total[TILE]
    cdef double below[TILE]
    cdef Py_ssize_t i, k
    for i in range(width):
        top[i] = log_w[i]
        total[i] = 0
        below[i] = 0
    for k in range(1, n_components):
        for i in range(width):
            top[i] = max(top[i], log_w[k * TILE + i])
    for k in range(n_components):
        for i in range(width):
            total[i] += vector_exp(log_w[k * TILE + i] - top[i])
            log_w[k * TILE + i] = total[i]
    for i in range(width):
        total[i] *= uniforms[i]
    for k in range(n_components - 1):
        for i in range(width):
            below[i] += 1.0 if log_w[k * TILE + i] <= total[i] else 0.0
    for i in range(width):
        labels[i] = <int>below[i]


cdef void add_gram(const double* vectors, Py_ssize_t n_vectors, Py_ssize_t d,
                   double* gram) noexcept nogil:
    # Four lines at a time fit the sixteen registers of every variant.
    cdef double first[GRAM_GRAIN]
    cdef double second[GRAM_GRAIN]
    cdef double third[GRAM_GRAIN]
    cdef double fourth[GRAM_GRAIN]
    cdef const double* v
    cdef double* corner
    cdef Py_ssize_t a, b, block, i, _row
    for a in range(0, d, 4):
        for block in range(a // GRAM_GRAIN + 1):
            b = block * GRAM_GRAIN
            corner = gram + a * d + b
            for i in range(GRAM_GRAIN):
                first[i] = second[i] = third[i] = fourth[i] = 0
            v = vectors
            for _row in range(n_vectors):
                for i in range(GRAM_GRAIN):
                    first[i] += v[a] * v[b + i]
                    second[i] += v[a + 1] * v[b + i]
                    third[i] += v[a + 2] * v[b + i]
                    fourth[i] += v[a + 3] * v[b + i]
                v += d
            for i in range(GRAM_GRAIN):
                corner[i] += first[i]
            for i in range(GRAM_GRAIN):
                corner[d + i] += second[i]
            for i in range(GRAM_GRAIN):
                corner[2 * d + i] += third[i]
            for i in range(GRAM_GRAIN):
                corner[3 * d + i] += fourth[i]


cdef TileLoops loops = TileLoops(linear, add_normal, draw_labels, add_gram)
table = PyCapsule_New(&loops, NULL, NULL)
