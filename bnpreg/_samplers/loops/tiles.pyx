"""The blocked driver's loops over tiles of rows; tiles.pxd says what each computes."""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport log

from bnpreg._samplers.loops.tiles cimport GRAIN, GRAM_GRAIN, TILE, TileLoops

include "elementary.pxi"


cdef extern from *:
    """
    typedef double doubles __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
    static const doubles zeros = {0};
    """
    # One register of doubles: compilers keep arrays of plain accumulators in memory.
    ctypedef double doubles
    const doubles zeros

cdef enum:
    LANES = VECTOR_BYTES // 8
    REGISTERS = GRAIN // LANES
    GRAM_REGISTERS = GRAM_GRAIN // LANES
    LINES = 4  # of a Gram matrix at a time


cdef void linear(const double* coef, Py_ssize_t coef_stride, const double* features,
                 Py_ssize_t stride, Py_ssize_t d, Py_ssize_t width, double* out) noexcept nogil:
    cdef doubles total[REGISTERS]
    cdef const doubles* x
    cdef Py_ssize_t grain, i, j
    for grain in range(width // GRAIN):
        for i in range(REGISTERS):
            total[i] = zeros
        for j in range(d):
            x = <const doubles*>(features + j * stride + grain * GRAIN)
            for i in range(REGISTERS):
                total[i] += coef[j * coef_stride] * x[i]
        for i in range(REGISTERS):
            (<doubles*>(out + grain * GRAIN))[i] = total[i]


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
    cdef doubles total[LINES][GRAM_REGISTERS]
    cdef const double* v
    cdef Py_ssize_t a, b, band, block, line, i, _row
    for band in range(d // LINES):
        a = band * LINES
        for block in range(a // GRAM_GRAIN + 1):
            b = block * GRAM_GRAIN
            for line in range(LINES):
                for i in range(GRAM_REGISTERS):
                    total[line][i] = zeros
            v = vectors
            for _row in range(n_vectors):
                for line in range(LINES):
                    for i in range(GRAM_REGISTERS):
                        total[line][i] += v[a + line] * (<const doubles*>(v + b))[i]
                v += d
            for line in range(LINES):
                for i in range(GRAM_REGISTERS):
                    (<doubles*>(gram + (a + line) * d + b))[i] += total[line][i]


cdef TileLoops loops = TileLoops(linear, add_normal, draw_labels, add_gram)
table = PyCapsule_New(&loops, NULL, NULL)
