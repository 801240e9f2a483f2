"""Small linear algebra vectorised across components; batched.pxd gives the layout."""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport sqrt

from bnpreg._samplers.loops.batched cimport BatchedLoops


cdef extern from *:
    """
    typedef double doubles __attribute__((vector_size(32), aligned(8), may_alias));
    """
    ctypedef double doubles  # four of them

cdef enum:
    LINES = 4  # eliminated together, so that their sums do not wait for one another


cdef void cholesky(double* matrices, Py_ssize_t d, Py_ssize_t K) noexcept nogil:
    cdef doubles totals[LINES]
    cdef doubles* lines[LINES]
    cdef doubles* L
    cdef doubles* top
    cdef double* pivot
    cdef Py_ssize_t n = K // 4
    cdef Py_ssize_t b, band, i, j, m, k
    for b in range(n):
        L = <doubles*>matrices + b
        for j in range(d):
            top = L + j * d * n
            pivot = <double*>&top[j * n]
            for band in range((d - j + LINES - 1) // LINES):
                for i in range(LINES):  # the last line may be taken several times
                    lines[i] = L + min(j + band * LINES + i, d - 1) * d * n
                    totals[i] = lines[i][j * n]
                for m in range(j):
                    for i in range(LINES):
                        totals[i] -= lines[i][m * n] * top[m * n]
                if band == 0:
                    for k in range(4):  # a pivot lost to rounding acts as a slight ridge
                        pivot[k] = 1 / sqrt(max((<double*>totals)[k], 1e-12 * pivot[k]))
                for i in range(LINES):
                    if lines[i] != top:
                        lines[i][j * n] = totals[i] * top[j * n]


cdef void solve_lower(const double* factors, double* vectors, Py_ssize_t d,
                      Py_ssize_t K) noexcept nogil:
    cdef const doubles* L = <const doubles*>factors
    cdef doubles* v = <doubles*>vectors
    cdef doubles total
    cdef Py_ssize_t n = K // 4
    cdef Py_ssize_t b, i, m
    for i in range(d):
        for b in range(n):
            total = v[i * n + b]
            for m in range(i):
                total -= L[(i * d + m) * n + b] * v[m * n + b]
            v[i * n + b] = total * L[(i * d + i) * n + b]


cdef void solve_upper(const double* factors, double* vectors, Py_ssize_t d,
                      Py_ssize_t K) noexcept nogil:
    cdef const doubles* L = <const doubles*>factors
    cdef doubles* v = <doubles*>vectors
    cdef doubles value
    cdef Py_ssize_t n = K // 4
    cdef Py_ssize_t b, i, m
    for i in range(d - 1, -1, -1):
        for b in range(n):
            value = v[i * n + b] * L[(i * d + i) * n + b]
            v[i * n + b] = value
            for m in range(i):
                v[m * n + b] -= L[(i * d + m) * n + b] * value


cdef BatchedLoops loops = BatchedLoops(cholesky, solve_lower, solve_upper)
table = PyCapsule_New(&loops, NULL, NULL)
