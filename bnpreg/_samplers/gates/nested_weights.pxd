from numpy.random cimport bitgen_t


cdef class NestedWeights:
    cdef double[:, ::1] log_weights  # (group, stick)
    cdef double[::1] concentration
    cdef double shape, rate
    cdef bint learns_mass

    cdef double draw(self, const double* counts, bitgen_t* rng, double* n_reached) noexcept nogil
    cdef void update(self, const double* counts, bitgen_t* rng) noexcept nogil
