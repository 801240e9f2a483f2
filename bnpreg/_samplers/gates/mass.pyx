"""The mass of Beta(1, M) sticks."""

from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport gamma


cdef class Mass:
    """M is `value`, or if that is None, Gamma(*prior). Its state variable belongs to `owner`."""

    def __init__(self, owner, value, prior, name="concentration"):
        self.value = owner.variable(name, value or 1.0, record=True)
        self.learned = value is None
        self.shape, self.rate = prior

    cdef void update(self, double count, double log_rest, bitgen_t* rng) noexcept nogil:
        if self.learned:
            self.value[0] = gamma(rng, self.shape + count) / (self.rate - log_rest)
