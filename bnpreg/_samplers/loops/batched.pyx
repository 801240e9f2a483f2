"""Small linear algebra vectorised across components; batched.pxd gives the layout."""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport sqrt

from bnpreg._samplers.loops.batched cimport BatchedLoops


cdef extern from *:
    """
    typedef double doubles __attribute__((vector_size(32), aligned(8), may_alias));
    """
    ctypedef double doubles  # four of them


cdef void cholesky(double* matrices, Py_ssize_t d, Py_ssize_t K) noexcept nogil:
    cdef doubles* L = <doubles*>matrices
    cdef doubles total
    cdef double* pivot
    cdef Py_ssize_t n = K // 4
    cdef Py_ssize_t b, i, j, m, k
    for b in range(n):
        for j in range(d):
            total = L[(j * d + j) * n + b]
            for m in range(j):
                total -= L[(j * d + m) * n + b] * L[(j * d + m) * n + b]
            pivot = <double*>&L[(j * d + j) * n + b]
            for k in range(4):  # a pivot lost to rounding acts as a slight ridge
                pivot[k] = 1 / sqrt(max((<double*>&total)[k], 1e-12 * pivot[k]))
            for i in range(j + 1, d):
                total = L[(i * d + j) * n + b]
                for m in range(j):
                    total -= L[(i * d + m) * n + b] * L[(j * d + m) * n + b]
                L[(i * d + j) * n + b] = total * L[(j * d + j) * n + b]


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
    cdef doubles total
    cdef Py_ssize_t n = K // 4
    cdef Py_ssize_t b, i, m
    for i in range(d - 1, -1, -1):
        for b in range(n):
            total = v[i * n + b]
            for m in range(d - 1, i, -1):
                total -= L[(m * d + i) * n + b] * v[m * n + b]
            v[i * n + b] = total * L[(i * d + i) * n + b]


cdef BatchedLoops loops = BatchedLoops(cholesky, solve_lower, solve_upper)
table = PyCapsule_New(&loops, NULL, NULL)
