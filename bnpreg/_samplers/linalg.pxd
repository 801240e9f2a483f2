from numpy.random cimport bitgen_t

# Matrices are d × d and row-major. Only lower triangles are read.


cdef inline double dot(const double* a, const double* b, Py_ssize_t d) noexcept nogil:
    # Separate sums let the compiler vectorise, which reordering one sum would not.
    cdef double s0 = 0, s1 = 0, s2 = 0, s3 = 0
    cdef Py_ssize_t i
    for i in range(0, d - 3, 4):
        s0 += a[i] * b[i]
        s1 += a[i + 1] * b[i + 1]
        s2 += a[i + 2] * b[i + 2]
        s3 += a[i + 3] * b[i + 3]
    for i in range(d & ~3, d):
        s0 += a[i] * b[i]
    return (s0 + s2) + (s1 + s3)


cdef inline void add_multiple(double* target, double factor, const double* source,
                              Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(d):
        target[i] += factor * source[i]


cdef void cholesky(double* matrix, Py_ssize_t d) noexcept nogil
cdef void solve_lower(const double* factor, double* vector, Py_ssize_t d) noexcept nogil
cdef void solve_upper(const double* factor, double* vector, Py_ssize_t d) noexcept nogil
cdef double log_diagonal(const double* factor, Py_ssize_t d) noexcept nogil
cdef void draw_normal(bitgen_t* rng, double* precision, double* shift,
                      Py_ssize_t d) noexcept nogil
cdef void invert_lower(double* factor, Py_ssize_t d) noexcept nogil
cdef void square_lower(const double* factor, double* product, Py_ssize_t d) noexcept nogil
cdef void draw_inverse_wishart(bitgen_t* rng, double df, double* scale, double* root,
                               Py_ssize_t d) noexcept nogil
cdef void symmetric_product(const double* matrix, Py_ssize_t stride, const double* vector,
                            double* out, Py_ssize_t d) noexcept nogil
cdef void mirror(double* matrix, Py_ssize_t d) noexcept nogil
