"""Dense linear algebra for matrices too small to repay a call to LAPACK."""

from libc.math cimport log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport gamma, normal


cdef void cholesky(double* matrix, Py_ssize_t d) noexcept nogil:
    """Overwrite the lower triangle with L, where L Lᵀ is the matrix.

    A pivot lost to rounding is raised to a tiny share of its diagonal entry, so collinear
    columns act as if slightly ridged instead of giving NaN.
    """
    cdef Py_ssize_t i, j
    cdef double pivot
    cdef double* line
    for j in range(d):
        line = matrix + j * d
        line[j] = sqrt(max(line[j] - dot(line, line, j), 1e-12 * line[j]))
        pivot = 1 / line[j]
        for i in range(j + 1, d):
            matrix[i * d + j] = (matrix[i * d + j] - dot(matrix + i * d, line, j)) * pivot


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


cdef void invert_lower(double* factor, Py_ssize_t d) noexcept nogil:
    """Overwrite L with L⁻¹."""
    cdef Py_ssize_t i, j, k
    cdef double pivot, value
    cdef double* line
    for i in range(d):
        line = factor + i * d
        pivot = 1 / line[i]
        for k in range(i):
            value = -line[k] * pivot
            for j in range(k):
                line[j] += value * factor[k * d + j]
            line[k] = value * factor[k * d + k]
        line[i] = pivot


cdef void square_lower(const double* factor, double* product, Py_ssize_t d) noexcept nogil:
    """Set the lower triangle of `product` to Rᵀ R, for a lower triangular R."""
    cdef Py_ssize_t i, j, k
    cdef double value
    for i in range(d):
        for j in range(i + 1):
            product[i * d + j] = 0
        for k in range(i, d):
            value = factor[k * d + i]
            for j in range(i + 1):
                product[i * d + j] += value * factor[k * d + j]


cdef void draw_inverse_wishart(bitgen_t* rng, double df, double* scale, double* root,
                               Py_ssize_t d) noexcept nogil:
    """Draw Σ ~ IW(df, scale), of mean scale / (df - d - 1), as the lower R with Rᵀ R = Σ⁻¹.

    R = A L⁻¹, where L Lᵀ is the scale and A is Bartlett's triangle with its axes reversed.
    `scale` is overwritten with L⁻¹.
    """
    cdef Py_ssize_t i, j, k
    cdef double value
    cholesky(scale, d)
    invert_lower(scale, d)
    for i in range(d):
        for j in range(d):
            root[i * d + j] = 0
        for k in range(i + 1):
            value = normal(rng) if k < i else sqrt(2 * gamma(rng, (df - d + 1 + i) / 2))
            for j in range(k + 1):
                root[i * d + j] += value * scale[k * d + j]


cdef void symmetric_product(const double* matrix, Py_ssize_t stride, const double* vector,
                            double* out, Py_ssize_t d) noexcept nogil:
    """Set `out` to matrix · vector; the matrix's lines are `stride` apart."""
    cdef Py_ssize_t i, j
    for i in range(d):
        out[i] = dot(matrix + i * stride, vector, i + 1)
        for j in range(i):
            out[j] += matrix[i * stride + j] * vector[i]


cdef void mirror(double* matrix, Py_ssize_t d) noexcept nogil:
    """Copy the lower triangle to the upper."""
    cdef Py_ssize_t i, j
    for i in range(d):
        for j in range(i):
            matrix[j * d + i] = matrix[i * d + j]
