from numpy.random cimport bitgen_t


cdef class Selection:
    cdef unsigned char[:, ::1] included  # (component, covariate)
    cdef double[::1] rates, prior

    cdef double log_odds(self, Py_ssize_t j) noexcept nogil
    cdef void update(self, const unsigned char* informed, bitgen_t* rng) noexcept nogil
