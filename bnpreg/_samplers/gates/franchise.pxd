from numpy.random cimport bitgen_t

from bnpreg._samplers.gates.grouped cimport GroupGate, Positive


cdef class FranchiseGate(GroupGate):
    cdef Positive shared_mass, unit_mass
    cdef double[::1] log_common  # log β
    cdef double[::1] own_share  # κ
    cdef double[::1] base  # the mean of a unit's weights
    cdef double[::1] tables  # at each local component, over all units

    cdef void set_base(self) noexcept nogil
    cdef void update_base(self, bitgen_t* rng) noexcept nogil
