"""The expert of VDLReg as published (Heiner, Page and Quintana, 2023)."""

import numpy as np

cimport cython
from libc.math cimport M_PI, cos, exp, fabs, fmax, log, sin, sqrt
from libc.string cimport memcpy
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_wald

from bnpreg._samplers.linalg cimport dot
from bnpreg._samplers.loops.clusters cimport padded
from bnpreg._samplers.urn.factors cimport Expert, count_moments
from bnpreg._samplers.urn.priors cimport MeanPrior, NoisePrior, slice_within
from bnpreg._samplers.variates cimport exponential, log_gamma, normal, random_index, uniform

from bnpreg._samplers.sampler import aligned_zeros

cdef enum:  # parameters: these two, then p each of β, ψ and log δ
    VARIANCE = 0
    MEAN = 1
    SLOPES = 2

cdef double LOWEST_LOG_DELTA = -200  # a slope this small is 0, and its square must not underflow
cdef double HIGHEST_LOG_DELTA = 7


@cython.final
cdef class PluginExpert(Expert):
    """y_i ~ N(μ + Σ_observed β_j z_ij, σ² + Σ_missing β_j²) in each cluster.

    z_ij = (x_ij - m_j) / s_j uses plug-ins from the count c, sum and sum of squares of the
    cluster's observed values, as if there were one more at `guess` with variance `spread`.
    Slopes have the Dirichlet-Laplace prior, written without its simplex:

        β_j ~ N(0, σ² shrinkage² ψ_j δ_j²),   ψ_j ~ Exp(rate 1/2),   δ_j ~ Gamma(1/p, rate 1/2)

    A row that moves shifts the plug-ins, and with them every member's mean. So a slot keeps
    S = Σ u uᵀ / V over u = (y, 1, observed · x, observed), V being the row's variance; its
    weighted residual sum of squares under any plug-ins is then a quadratic form, O(p²).
    """

    cdef NoisePrior noise
    cdef MeanPrior means
    cdef Py_ssize_t p, d, width
    cdef double shrinkage, origin
    cdef const double[:, ::1] x
    cdef const double[::1] guess, spread
    cdef double[::1] u, h, image, moments, direction, previous
    # For the cluster being updated: its rows, and their residuals before μ and variances after σ².
    cdef Py_ssize_t[::1] members, first_member
    cdef double[:, ::1] z
    cdef double[::1] residuals, inflations
    cdef Py_ssize_t first, last
    cdef double* theta

    def __init__(self, x, guess, spread, NoisePrior noise, MeanPrior means, shrinkage, origin=0.0):
        n, p = x.shape
        self.p, self.d, self.width = p, 2 * p + 2, padded(2 * p + 2)
        # Statistics: S, each column's moments, and the current residual sum of squares.
        Expert.__init__(self, self.width * self.width + padded(3 * p + 1), 1, SLOPES + 3 * p)
        self.x, self.guess, self.spread = x, guess, spread
        self.noise, self.means, self.shrinkage, self.origin = noise, means, shrinkage, origin
        for prior in noise, means:
            self.adopt(prior)
        self.u, self.h, self.image, self.direction, self.previous = aligned_zeros((5, self.width))
        self.moments = np.zeros(3 * p)
        self.members = np.zeros(n, np.intp)
        self.z = np.zeros((n, p))
        self.residuals, self.inflations = np.zeros((2, n))

    def reserve(self, n_slots):
        Expert.reserve(self, n_slots)
        self.first_member = np.zeros(n_slots + 2, np.intp)

    def draw(self, rng):
        cdef Py_ssize_t i, j, k
        cdef double[:, ::1] moments = np.zeros((self.partition.n_slots, 3 * self.p))
        cdef double[:, :, ::1] plugins = np.empty((2, self.partition.n_slots, self.p))
        for i in range(self.partition.n_rows):
            count_moments(&self.x[i, 0], self.p, 1, &moments[self.partition.labels[i], 0])
        for k in range(self.partition.n_slots):
            for j in range(self.p):
                plugins[1, k, j] = self.plug_in(j, &moments[k, 3 * j], &plugins[0, k, j])
        centres, inverse_sds = np.asarray(plugins)
        parameters = np.array(self.parameters[:self.partition.n_slots])
        parameters[self.partition.candidate, MEAN] = self.means.centre[0]
        parameters[self.partition.candidate, VARIANCE] += self.means.variance[0]
        slopes = parameters[:, SLOPES:SLOPES + self.p]
        terms = centres, inverse_sds**2 / 2, np.log(inverse_sds)  # as of a normal similarity
        return Expert.draw(self, rng) | {
            "means": parameters[:, MEAN].copy(),
            "variances": parameters[:, VARIANCE].copy(),
            "slopes": (slopes * inverse_sds).astype(np.float32),
            "plugin_terms": np.stack(terms, axis=2, dtype=np.float32),
        }

    cdef inline double plug_in(self, Py_ssize_t j, const double* moments,
                               double* centre) noexcept nogil:
        """Set m_j and return 1 / s_j."""
        cdef double n = moments[0] + 1, mean = (self.guess[j] + moments[1]) / n
        cdef double scatter = fmax(self.guess[j] ** 2 + moments[2] - n * mean * mean, 0)
        centre[0] = mean
        return sqrt(n / (self.spread[j] + scatter))

    cdef void draw_prior(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t j
        self.theta = &self.parameters[k, 0]
        self.theta[VARIANCE] = self.noise.draw_prior(rng)
        self.theta[MEAN] = self.means.draw_prior(rng)
        for j in range(self.p):
            self.draw_slope_from_prior(j, rng)

    cdef void draw_slope_from_prior(self, Py_ssize_t j, bitgen_t* rng) noexcept nogil:
        self.theta[SLOPES + self.p + j] = 2 * exponential(rng)
        self.theta[SLOPES + 2 * self.p + j] = fmax(
            log(2) + log_gamma(rng, 1.0 / self.p), LOWEST_LOG_DELTA
        )
        self.theta[SLOPES + j] = sqrt(self.theta[VARIANCE]) * self.relative_sd(j) * normal(rng)

    cdef inline double relative_sd(self, Py_ssize_t j) noexcept nogil:
        """The prior sd of β_j over σ."""
        cdef const double* psi = self.theta + SLOPES + self.p
        return self.shrinkage * sqrt(psi[j]) * exp(psi[self.p + j])

    cdef void set_row(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t j
        cdef bint observed
        self.u[0], self.u[1] = self.partition.y[i] - self.origin, 1
        for j in range(self.p):
            observed = self.x[i, j] == self.x[i, j]
            self.u[2 + j], self.u[2 + self.p + j] = self.x[i, j] if observed else 0, observed

    cdef double row_variance(self, Py_ssize_t k) noexcept nogil:
        cdef double variance = self.parameters[k, VARIANCE]
        cdef Py_ssize_t j
        for j in range(self.p):
            variance += (1 - self.u[2 + self.p + j]) * self.parameters[k, SLOPES + j] ** 2
        return variance

    cdef double residual_squares(self, Py_ssize_t k, const double* moments) noexcept nogil:
        """hᵀ S h, after setting h so that h · u is a row's residual under these moments."""
        cdef double centre, slope
        cdef Py_ssize_t j
        self.h[0], self.h[1] = 1, self.origin - self.parameters[k, MEAN]
        for j in range(self.p):
            slope = self.parameters[k, SLOPES + j] * self.plug_in(j, moments + 3 * j, &centre)
            self.h[2 + j], self.h[2 + self.p + j] = -slope, slope * centre
        return self.loops.product(&self.statistics[k, 0], &self.h[0], self.d, &self.image[0])

    cdef inline double* slot_moments(self, Py_ssize_t k) noexcept nogil:
        return &self.statistics[k, self.width * self.width]

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        self.set_row(i)
        count_moments(&self.x[i, 0], self.p, sign, self.slot_moments(k))
        self.loops.add_outer(
            &self.statistics[k, 0], &self.u[0], sign / self.row_variance(k), self.d
        )

    cdef void refresh(self, Py_ssize_t k) noexcept nogil:
        self.slot_moments(k)[3 * self.p] = self.residual_squares(k, self.slot_moments(k))

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        cdef double variance, squares
        cdef Py_ssize_t k
        self.set_row(i)
        for k in range(self.partition.n_slots):
            if self.partition.sizes[k] or k == self.partition.candidate:
                memcpy(&self.moments[0], self.slot_moments(k), 3 * self.p * sizeof(double))
                count_moments(&self.x[i, 0], self.p, 1, &self.moments[0])
                variance = self.row_variance(k)
                squares = self.residual_squares(k, &self.moments[0])
                squares += dot(&self.h[0], &self.u[0], self.d) ** 2 / variance
                log_w[k] -= 0.5 * (log(variance) + squares - self.slot_moments(k)[3 * self.p])
        return 0

    cdef int update(self, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t i, k
        self.first_member[0] = self.first_member[1] = 0
        for k in range(self.partition.n_slots):
            self.first_member[k + 2] = self.first_member[k + 1] + self.partition.sizes[k]
        for i in range(self.partition.n_rows):
            k = self.partition.labels[i] + 1
            self.members[self.first_member[k]] = i
            self.first_member[k] += 1
        for k in range(self.partition.n_slots):
            if self.partition.sizes[k]:
                self.select(k)
                self.renew_slope(random_index(rng, self.p), rng)
                self.draw_slopes(rng)
                self.theta[VARIANCE] = self.noise.draw_by_slice(
                    sd_log_density, <void*>self, self.theta[VARIANCE], rng
                )
                self.draw_mean_and_responses(rng)
                self.draw_shrinkage(rng)
        self.means.pool(rng)
        return 0

    cdef void select(self, Py_ssize_t k) noexcept nogil:
        """Make this the cluster being updated."""
        cdef double centre, inverse_sd
        cdef Py_ssize_t j, m
        self.theta = &self.parameters[k, 0]
        self.first, self.last = self.first_member[k], self.first_member[k + 1]
        for j in range(self.p):
            inverse_sd = self.plug_in(j, self.slot_moments(k) + 3 * j, &centre)
            for m in range(self.first, self.last):
                self.z[m, j] = (self.x[self.members[m], j] - centre) * inverse_sd

    cdef double slopes_log_likelihood(self) noexcept nogil:
        """Also brings `residuals` and `inflations` up to date with the slopes."""
        cdef double residual, inflation, term
        cdef Py_ssize_t j, m
        for m in range(self.first, self.last):
            residual, inflation = self.partition.y[self.members[m]], 0
            for j in range(self.p):
                term = self.theta[SLOPES + j] * self.z[m, j]
                residual -= term if term == term else 0.0
                inflation += 0.0 if term == term else self.theta[SLOPES + j] ** 2
            self.residuals[m], self.inflations[m] = residual, inflation
        return self.log_likelihood(self.theta[VARIANCE])

    cdef double log_likelihood(self, double variance) noexcept nogil:
        cdef double total = 0, row_variance
        cdef Py_ssize_t m
        for m in range(self.first, self.last):
            row_variance = variance + self.inflations[m]
            total += log(row_variance) + (self.residuals[m] - self.theta[MEAN]) ** 2 / row_variance
        return -0.5 * total

    cdef void renew_slope(self, Py_ssize_t j, bitgen_t* rng) noexcept nogil:
        """Propose (β_j, ψ_j, δ_j) from the prior, since Gibbs steps leave the spike at 0 slowly."""
        cdef double level = self.slopes_log_likelihood() - exponential(rng)
        cdef Py_ssize_t part
        for part in range(3):
            self.previous[part] = self.theta[SLOPES + part * self.p + j]
        self.draw_slope_from_prior(j, rng)
        if not self.slopes_log_likelihood() >= level:
            for part in range(3):
                self.theta[SLOPES + part * self.p + j] = self.previous[part]

    cdef void draw_slopes(self, bitgen_t* rng) noexcept nogil:
        """An elliptical slice step (Murray, Adams and MacKay, 2010)."""
        cdef double level = self.slopes_log_likelihood() - exponential(rng)
        cdef double angle = 2 * M_PI * uniform(rng), low = angle - 2 * M_PI, high = angle
        cdef Py_ssize_t j
        for j in range(self.p):
            self.previous[j] = self.theta[SLOPES + j]
            self.direction[j] = sqrt(self.theta[VARIANCE]) * self.relative_sd(j) * normal(rng)
        while True:
            for j in range(self.p):
                self.theta[SLOPES + j] = (
                    self.previous[j] * cos(angle) + self.direction[j] * sin(angle)
                )
            if self.slopes_log_likelihood() >= level or high - low < 1e-100:
                return
            if angle < 0:
                low = angle
            else:
                high = angle
            angle = low + (high - low) * uniform(rng)

    cdef void draw_mean_and_responses(self, bitgen_t* rng) noexcept nogil:
        cdef double precision = 0, total = 0, weight
        cdef Py_ssize_t i, m
        for m in range(self.first, self.last):
            weight = 1 / (self.theta[VARIANCE] + self.inflations[m])
            precision += weight
            total += weight * self.residuals[m]
        self.theta[MEAN] = self.means.draw_posterior(total / precision, 1 / precision, rng)
        for m in range(self.first, self.last):
            i = self.members[m]
            self.draw_response(
                i, self.partition.y[i] - self.residuals[m] + self.theta[MEAN],
                self.theta[VARIANCE] + self.inflations[m], rng,
            )

    cdef void draw_shrinkage(self, bitgen_t* rng) noexcept nogil:
        """δ with ψ integrated out, then ψ given δ. The other order has the wrong target."""
        cdef double context[2]
        cdef double* psi = self.theta + SLOPES + self.p
        cdef double* log_delta = psi + self.p
        cdef Py_ssize_t j
        context[0] = 1.0 / self.p
        for j in range(self.p):
            context[1] = fabs(self.theta[SLOPES + j]) / sqrt(self.theta[VARIANCE]) / self.shrinkage
            log_delta[j] = slice_within(
                rng, log_delta_density, context, log_delta[j], LOWEST_LOG_DELTA, HIGHEST_LOG_DELTA
            )
            psi[j] = 1 / fmax(random_wald(rng, exp(log_delta[j]) / context[1], 1), 1e-6)


cdef double sd_log_density(double sd, void* expert) noexcept nogil:
    """The selected cluster's likelihood, and the prior of its slopes, which scales with σ."""
    cdef double squares = 0
    cdef Py_ssize_t j, p = (<PluginExpert>expert).p
    for j in range(p):
        squares += (
            (<PluginExpert>expert).theta[SLOPES + j] / (<PluginExpert>expert).relative_sd(j)
        ) ** 2
    return (<PluginExpert>expert).log_likelihood(sd * sd) - p * log(sd) - 0.5 * squares / (sd * sd)


cdef double log_delta_density(double t, void* context) noexcept nogil:
    """A generalised inverse Gaussian δ, on the log scale."""
    cdef double shape = (<double*>context)[0], size = (<double*>context)[1]
    return (shape - 1) * t - exp(t) / 2 - size * exp(-t)
