cimport cython
from numpy.random cimport bitgen_t

cdef enum:
    LEVEL, TREND, SEASONAL, N_PARTS


@cython.final
cdef class StateSpace:
    cdef Py_ssize_t n_times, d, first_seasonal
    cdef bint has_trend
    cdef const double[::1] times
    cdef const double[:, ::1] loading  # (times, d): F
    cdef double rates[N_PARTS]  # the variance that each part gains in unit time

    cdef double[::1] mean, surprise, errors
    cdef double[:, ::1] covariance, gains, pulls

    cdef void filter(self, const double* counts, const double* values, double* log_determinant,
                     double* squares) noexcept nogil
    cdef void advance(self, double dt) noexcept nogil
    cdef void draw_prior(self, bitgen_t* rng, double sd, double* path) noexcept nogil
    cdef void draw_posterior(self, bitgen_t* rng, double sd, const double* counts,
                             const double* values, double* path) noexcept nogil
