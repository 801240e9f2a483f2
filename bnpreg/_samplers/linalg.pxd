from numpy.random cimport bitgen_t

# Matrices are d × d and row-major. Only lower triangles are read.

cdef void cholesky(double* matrix, Py_ssize_t d) noexcept nogil
cdef void solve_lower(const double* factor, double* vector, Py_ssize_t d) noexcept nogil
cdef void solve_upper(const double* factor, double* vector, Py_ssize_t d) noexcept nogil
cdef double log_diagonal(const double* factor, Py_ssize_t d) noexcept nogil
cdef void draw_normal(bitgen_t* rng, double* precision, double* shift,
                      Py_ssize_t d) noexcept nogil
