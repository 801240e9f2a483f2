cimport cython
from numpy.random cimport bitgen_t


@cython.final
cdef class Gaps:
    cdef readonly Py_ssize_t n_patterns
    cdef const Py_ssize_t[::1] pattern  # of each row; pattern 0 is the complete one
    cdef const Py_ssize_t[::1] first_column, first_entry  # each pattern's start in the next two
    cdef const Py_ssize_t[::1] columns
    cdef const double[::1] roots  # packed lower triangles R; missing cells have covariance Rᵀ R

    cdef void add_variances(self, Py_ssize_t pattern, const double* coef, Py_ssize_t stride,
                            Py_ssize_t count, double* out) noexcept nogil
    cdef void draw_given_response(self, bitgen_t* rng, Py_ssize_t pattern, const double* coef,
                                  double variance, double residual, double* x,
                                  double* loading, double* z) noexcept nogil
