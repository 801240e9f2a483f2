"""Priors on the clusters' means and noise variances."""

from libc.math cimport INFINITY, fmax, lgamma, log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.sampler cimport Stateful
from bnpreg._samplers.variates cimport exponential, gamma, half_cauchy_variance, normal, uniform

cdef double SHAPE = 2
cdef double SMALLEST_SHARE = 1e-7  # of a uniform prior's range, so that ties cannot give 0


cdef class NoisePrior(Stateful):
    """σ ~ Uniform(0, sd_max) or, if that is None, σ² ~ InvGamma(2, 2ω) with ω ~ Exp(1).

    Inverse gamma draws are kept above `floor`, which only an exact fit reaches.
    """

    def __init__(self, sd_max, floor=1e-7):
        self.sd_max, self.floor = sd_max or 0, floor
        if sd_max is None:
            self.scale = self.variable("noise_scale", 0.1, record=True)

    cdef double draw_prior(self, bitgen_t* rng) noexcept nogil:
        if self.sd_max:
            return (self.sd_max * fmax(uniform(rng), SMALLEST_SHARE)) ** 2
        return fmax(SHAPE * self.scale[0] / gamma(rng, SHAPE), self.floor)

    cdef double draw_posterior(self, double variance, double count, double squares,
                               bitgen_t* rng) noexcept nogil:
        """Update one cluster's variance, given its residuals' number and sum of squares."""
        if self.sd_max:
            return uniform_sd_variance(rng, variance, self.sd_max, count, squares)
        variance = (SHAPE * self.scale[0] + squares / 2) / gamma(rng, SHAPE + count / 2)
        variance = fmax(variance, self.floor)
        self.n_seen += 1
        self.precisions_seen += 1 / variance
        return variance

    cdef double draw_by_slice(self, LogDensity log_likelihood, void* context, double variance,
                              bitgen_t* rng) noexcept nogil:
        """Update a variance under the uniform prior, given any likelihood of σ."""
        cdef double low = SMALLEST_SHARE * self.sd_max
        return slice_within(rng, log_likelihood, context, sqrt(variance), low, self.sd_max) ** 2

    cdef bint proposes_prior(self, double count, double squares) noexcept nogil:
        """Whether the residuals are too few, or too tied, to propose a uniform σ from."""
        return self.sd_max and (count < 3 or squares < 1e-10 * count * self.sd_max ** 2)

    cdef double propose(self, double count, double squares, bitgen_t* rng) noexcept nogil:
        """A variance from close to its posterior given these residuals."""
        if self.proposes_prior(count, squares):
            return self.draw_prior(rng)
        if self.sd_max:
            return squares / 2 / gamma(rng, (count - 1) / 2)
        cdef double rate = SHAPE * self.scale[0] + squares / 2
        return fmax(rate / gamma(rng, SHAPE + count / 2), self.floor)

    cdef double log_weight(self, double variance, double count, double squares) noexcept nogil:
        """The log of prior × likelihood over the density of `propose`."""
        cdef double shape = (count - 1) / 2, rate
        if self.proposes_prior(count, squares):
            return -0.5 * (count * log(variance) + squares / variance)
        if self.sd_max:
            if variance > self.sd_max ** 2:
                return -INFINITY
            return lgamma(shape) - shape * log(squares / 2) - log(2 * self.sd_max)
        shape, rate = SHAPE + count / 2, SHAPE * self.scale[0]
        return lgamma(shape) - lgamma(SHAPE) + SHAPE * log(rate) - shape * log(rate + squares / 2)

    cdef void pool(self, bitgen_t* rng) noexcept nogil:
        """Update ω, given the variances drawn since the last call."""
        if not self.sd_max:
            self.scale[0] = gamma(rng, 1 + SHAPE * self.n_seen) / (1 + SHAPE * self.precisions_seen)
        self.n_seen = self.precisions_seen = 0


cdef class MeanPrior(Stateful):
    """μ_k ~ N(μ0, σ0²), μ0 ~ N(mean, variance), σ0 ~ Uniform(0, sd_max) or half-Cauchy(1)."""

    def __init__(self, mean, variance, sd_max):
        self.prior_mean, self.prior_variance, self.sd_max = mean, variance, sd_max or 0
        self.centre = self.variable("mean_centre", mean, record=True)
        self.variance = self.variable("mean_variance", ((sd_max or 1) / 2) ** 2, record=True)

    cdef double draw_prior(self, bitgen_t* rng) noexcept nogil:
        return self.centre[0] + sqrt(self.variance[0]) * normal(rng)

    cdef double draw_posterior(self, double estimate, double variance,
                               bitgen_t* rng) noexcept nogil:
        """Draw one cluster's mean, given its rows' estimate of it and that estimate's variance."""
        cdef double trust = self.variance[0] / (self.variance[0] + variance)
        cdef double gap = trust * (estimate - self.centre[0]) + sqrt(trust * variance) * normal(rng)
        self.n_seen += 1
        self.sum_seen += gap
        self.squares_seen += gap * gap
        return self.centre[0] + gap

    cdef void pool(self, bitgen_t* rng) noexcept nogil:
        """Update σ0 and μ0, given the means drawn since the last call."""
        cdef double variance = self.variance[0], n = self.n_seen
        if self.sd_max:
            variance = uniform_sd_variance(rng, variance, self.sd_max, n, self.squares_seen)
        else:
            variance = half_cauchy_variance(rng, variance, 1, n, self.squares_seen)
        cdef double precision = n / variance + 1 / self.prior_variance
        cdef double pull = (self.prior_mean - self.centre[0]) / self.prior_variance
        self.variance[0] = variance
        self.centre[0] += (pull + self.sum_seen / variance) / precision
        self.centre[0] += normal(rng) / sqrt(precision)
        self.n_seen = self.sum_seen = self.squares_seen = 0


cdef double slice_within(bitgen_t* rng, LogDensity log_density, void* context, double x,
                         double low, double high) noexcept nogil:
    """A slice sampling step (Neal, 2003) that shrinks the whole support towards x."""
    cdef double level = log_density(x, context) - exponential(rng)
    cdef double proposal
    for _ in range(200):  # by then the interval is x alone
        proposal = low + (high - low) * uniform(rng)
        if log_density(proposal, context) >= level:
            return proposal
        if proposal < x:
            low = proposal
        else:
            high = proposal
    return x


cdef double sd_log_likelihood(double sd, void* context) noexcept nogil:
    cdef double count = (<double*>context)[0], squares = (<double*>context)[1]
    return -count * log(sd) - 0.5 * squares / (sd * sd)


cdef double uniform_sd_variance(bitgen_t* rng, double variance, double sd_max, double count,
                                double squares) noexcept nogil:
    """Update the variance of `count` centred normals whose sd is Uniform(0, sd_max)."""
    cdef double[2] context = [count, squares]
    cdef double low = SMALLEST_SHARE * sd_max
    return slice_within(rng, sd_log_likelihood, context, sqrt(variance), low, sd_max) ** 2
