from numpy.random cimport bitgen_t

from bnpreg._samplers.sampler cimport Stateful

ctypedef double (*LogDensity)(double x, void* context) noexcept nogil


cdef class NoisePrior(Stateful):
    cdef double sd_max  # 0 for the inverse gamma prior
    cdef double floor
    cdef double[::1] scale
    cdef double n_seen, precisions_seen

    cdef double draw_prior(self, bitgen_t* rng) noexcept nogil
    cdef double draw_posterior(self, double variance, double count, double squares,
                               bitgen_t* rng) noexcept nogil
    cdef double draw_by_slice(self, LogDensity log_likelihood, void* context, double variance,
                              bitgen_t* rng) noexcept nogil
    cdef bint proposes_prior(self, double count, double squares) noexcept nogil
    cdef double propose(self, double count, double squares, bitgen_t* rng) noexcept nogil
    cdef double log_weight(self, double variance, double count, double squares) noexcept nogil
    cdef void pool(self, bitgen_t* rng) noexcept nogil


cdef class MeanPrior(Stateful):
    cdef double sd_max  # 0 for the half-Cauchy prior
    cdef double prior_mean, prior_variance
    cdef double[::1] centre
    cdef double[::1] variance
    cdef double n_seen, sum_seen, squares_seen  # of the means less `centre`

    cdef double draw_prior(self, bitgen_t* rng) noexcept nogil
    cdef double draw_posterior(self, double estimate, double variance,
                               bitgen_t* rng) noexcept nogil
    cdef void pool(self, bitgen_t* rng) noexcept nogil


cdef double slice_within(bitgen_t* rng, LogDensity log_density, void* context, double x,
                         double low, double high) noexcept nogil
