"""Dense linear algebra for matrices too small to repay a call to LAPACK."""

from libc.math cimport log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport normal


cdef void cholesky(double* matrix, Py_ssize_t d) noexcept nogil:
    """Overwrite the lower triangle with L, where L Lᵀ is the matrix.

    A pivot lost to rounding is raised to a tiny share of its diagonal entry, so collinear
    columns act as if slightly ridged instead of giving NaN.
    """
    cdef Py_ssize_t i, j, k
    cdef double total
    for i in range(d):
        for j in range(i + 1):
            total = matrix[i * d + j]
            for k in range(j):
                total -= matrix[i * d + k] * matrix[j * d + k]
            if j < i:
                matrix[i * d + j] = total / matrix[j * d + j]
            else:
                matrix[i * d + i] = sqrt(max(total, 1e-12 * matrix[i * d + i]))


cdef void solve_lower(const double* factor, double* vector, Py_ssize_t d) noexcept nogil:
    """Overwrite the vector with L⁻¹ vector."""
    cdef Py_ssize_t i, k
    cdef double total
    for i in range(d):
        total = vector[i]
        for k in range(i):
            total -= factor[i * d + k] * vector[k]
        vector[i] = total / factor[i * d + i]


cdef void solve_upper(const double* factor, double* vector, Py_ssize_t d) noexcept nogil:
    """Overwrite the vector with L⁻ᵀ vector."""
    cdef Py_ssize_t i, k
    cdef double value
    for i in range(d - 1, -1, -1):
        value = vector[i] / factor[i * d + i]
        vector[i] = value
        for k in range(i):
            vector[k] -= factor[i * d + k] * value


cdef double log_diagonal(const double* factor, Py_ssize_t d) noexcept nogil:
    """Σ log L_ii: half the log determinant of L Lᵀ."""
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(d):
        total += log(factor[i * d + i])
    return total


cdef void draw_normal(bitgen_t* rng, double* precision, double* shift,
                      Py_ssize_t d) noexcept nogil:
    """Overwrite `shift` with a draw of N(Q⁻¹ shift, Q⁻¹), and the precision Q with its factor."""
    cdef Py_ssize_t i
    cholesky(precision, d)
    solve_lower(precision, shift, d)
    for i in range(d):
        shift[i] += normal(rng)
    solve_upper(precision, shift, d)
