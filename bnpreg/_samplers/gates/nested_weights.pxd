from numpy.random cimport bitgen_t

from bnpreg._samplers.gates.mass cimport Mass


cdef class NestedWeights:
    cdef double[:, ::1] log_weights  # (group, stick)
    cdef Mass mass

    cdef double draw(self, const double* counts, bitgen_t* rng, double* n_reached) noexcept nogil
    cdef void update(self, const double* counts, bitgen_t* rng) noexcept nogil
