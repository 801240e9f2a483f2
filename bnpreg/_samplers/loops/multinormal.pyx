"""Loops for multivariate normal components; multinormal.pxd says what each computes."""

from cpython.pycapsule cimport PyCapsule_New

from bnpreg._samplers.loops.multinormal cimport LANES, MultinormalLoops
from bnpreg._samplers.loops.tiles cimport GRAIN, TILE

include "elementary.pxi"


cdef void log_density(const double* root, const double* offset, double peak,
                      const double* columns, Py_ssize_t d, Py_ssize_t width,
                      double* out) noexcept nogil:
    cdef double total[GRAIN]
    cdef double squares[GRAIN]
    cdef Py_ssize_t grain, start, a, b, i
    for grain in range(width // GRAIN):
        start = grain * GRAIN
        for i in range(GRAIN):
            squares[i] = 0
        for a in range(d):
            for i in range(GRAIN):
                total[i] = root[a * d] * columns[start + i] - offset[a]
            for b in range(1, a + 1):
                for i in range(GRAIN):
                    total[i] += root[a * d + b] * columns[b * TILE + start + i]
            for i in range(GRAIN):
                squares[i] += total[i] * total[i]
        for i in range(GRAIN):
            out[start + i] = peak - 0.5 * squares[i]


# Each helper reads all of its lanes before it writes any, so that the compiler can vectorise
# it without proving that its arguments do not overlap.

cdef inline void assign(double* target, const double* source) noexcept nogil:
    memcpy(target, source, LANES * sizeof(double))


cdef inline void add_product(double* total, const double* a, const double* b) noexcept nogil:
    cdef double result[LANES]
    cdef Py_ssize_t i
    for i in range(LANES):
        result[i] = total[i] + a[i] * b[i]
    for i in range(LANES):
        total[i] = result[i]


cdef void eliminate(const double* precision, const double* mean, const double* row,
                    const int* order, Py_ssize_t d, Py_ssize_t m, Py_ssize_t n_eliminated,
                    double* z, double* work) noexcept nogil:
    cdef double total[LANES]
    cdef double corner[LANES]
    cdef double pivot[LANES]
    cdef double determinant[LANES]
    cdef const double* line
    cdef Py_ssize_t a, b, c, i, stride = (m + 1) * LANES
    for a in range(m, d):
        for i in range(LANES):
            total[i] = row[order[a]] - mean[order[a] * LANES + i]
        assign(z + a * LANES, total)
    for i in range(LANES):
        corner[i] = 0
        determinant[i] = 1
    for a in range(d):
        line = precision + order[a] * d * LANES
        for i in range(LANES):
            total[i] = 0
        for b in range(m, d if a < m else a):
            add_product(total, line + order[b] * LANES, z + b * LANES)
        if a < m:
            assign(work + m * stride + a * LANES, total)
            for b in range(a + 1):
                assign(work + a * stride + b * LANES, line + order[b] * LANES)
        else:
            for i in range(LANES):
                total[i] *= 2
            add_product(total, line + order[a] * LANES, z + a * LANES)
            add_product(corner, total, z + a * LANES)
    assign(work + m * stride + m * LANES, corner)

    for c in range(n_eliminated):
        for i in range(LANES):
            # As in `cholesky`, a pivot lost to rounding acts as a slight ridge.
            pivot[i] = max(work[c * stride + c * LANES + i],
                           1e-14 * precision[order[c] * (d + 1) * LANES + i])
            determinant[i] *= pivot[i]
            pivot[i] = -1 / pivot[i]
        for a in range(c + 1, m + 1):
            for i in range(LANES):
                total[i] = work[a * stride + c * LANES + i] * pivot[i]
            for b in range(c + 1, a + 1):
                add_product(work + a * stride + b * LANES, total, work + b * stride + c * LANES)
        if c % 6 == 5 or c == n_eliminated - 1:  # before the product can overflow
            for i in range(LANES):
                work[m * stride + m * LANES + i] += vector_log(determinant[i])
                determinant[i] = 1


cdef MultinormalLoops loops = MultinormalLoops(log_density, eliminate)
table = PyCapsule_New(&loops, NULL, NULL)
