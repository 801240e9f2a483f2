from numpy.random cimport bitgen_t


cdef class Mass:
    cdef double[::1] value
    cdef double shape, rate
    cdef bint learned

    # Draw M given `count` of its sticks, whose log(1 - V) add up to `log_rest`.
    cdef void update(self, double count, double log_rest, bitgen_t* rng) noexcept nogil
