from numpy.random cimport bitgen_t


cdef inline double uniform(bitgen_t* rng) noexcept nogil:
    return rng.next_double(rng.state)


cdef bitgen_t* bit_generator(rng) except NULL
cdef Py_ssize_t random_index(bitgen_t* rng, Py_ssize_t size) noexcept nogil
cdef double normal(bitgen_t* rng) noexcept nogil
cdef double exponential(bitgen_t* rng) noexcept nogil
cdef double gamma(bitgen_t* rng, double shape) noexcept nogil
cdef double log_gamma(bitgen_t* rng, double shape) noexcept nogil
cdef void log_beta(bitgen_t* rng, double a, double b,
                   double* log_v, double* log_rest) noexcept nogil
cdef double truncated_normal(bitgen_t* rng, double mean, double sd,
                             double lower, double upper) noexcept nogil
cdef double half_cauchy_variance(bitgen_t* rng, double variance, double scale,
                                 double count, double squares) noexcept nogil
cdef double dp_concentration(bitgen_t* rng, double concentration, double shape, double rate,
                             double n_clusters, double n_rows) noexcept nogil
