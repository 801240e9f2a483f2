"""VDLReg's default expert: a linear regression in each cluster, with latent missing cells."""

import numpy as np

cimport cython
from libc.math cimport fmax, log, sqrt
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.linalg cimport dot, draw_normal
from bnpreg._samplers.loops.clusters cimport (
    CELL_VARIANCE,
    CENTRE,
    CURVATURE,
    LANES,
    LEVEL,
    NOISE,
    SLOPE,
    SLOPE_VARIANCE,
    padded,
)
from bnpreg._samplers.urn.factors cimport Expert, slot_terms
from bnpreg._samplers.urn.normal cimport NormalSimilarity
from bnpreg._samplers.urn.priors cimport NoisePrior
from bnpreg._samplers.variates cimport exponential, gamma, half_cauchy_variance, normal

from bnpreg._samplers.sampler import aligned_zeros

cdef enum:  # parameters
    VARIANCE = 0
    STRETCH = 1
    COEFFICIENTS = 2

MAX_SLOPES = 31  # a move costs their square
cdef double INTERCEPT_VARIANCE = 4
cdef double SLOPE_SPREAD = 0.1
cdef double SMALLEST_SPREAD = 1e-12
cdef float NEGLIGIBLE_WEIGHT = 0.02
cdef double LOST_DIGITS = 1e-10  # below this share of the prior variance, a downdate is noise


@cython.final
cdef class LinearExpert(Expert):
    """With u = (1, x) over the similarity's first `n_slopes` columns:

        y ~ N(β_k · u, σ_k²),   β_kj ~ N(β0_j, λ_k τ_j²),   λ_k ~ InvGamma(1, 1)
        τ_j ~ half-Cauchy(0.1; 1 for the intercept),   β0: intercept N(0, 4), slopes horseshoe

    Missing cells of u are latent, with the similarity as their law. While rows move, β_k is
    integrated out: a slot's statistics are its posterior mean b and covariance C. Slots are
    scored in O(p) each with a diagonal stand-in for C, the missing cells are proposed along
    with the slot, and a Metropolis step with the full C makes the move exact.
    """

    cdef NormalSimilarity similarity
    cdef NoisePrior noise
    cdef Py_ssize_t d, width
    cdef const Py_ssize_t[::1] first_missing  # row i's missing cells start here in `latent`
    cdef const Py_ssize_t[::1] missing_columns
    cdef double[::1] latent
    cdef double[:, ::1] features  # u for each row, padded
    cdef double[::1] centre, spreads, centre_scales, centre_scale
    cdef double[::1] proposal, gain, shift, squares
    cdef double[:, ::1] gram
    cdef float[::1] stand_ins  # by slot, for the row being moved: σ² + uᵀCu, roughly
    cdef double[:, ::1] scratch  # [slot, coefficient], then the slot's residual sum of squares
    cdef Py_ssize_t gain_row, gain_slot  # `gain` is C u for this row and slot, if they are >= 0
    cdef double gain_variance

    def __init__(self, NormalSimilarity similarity, NoisePrior noise, Py_ssize_t n_slopes):
        if n_slopes > MAX_SLOPES:
            raise ValueError(f"At most {MAX_SLOPES} columns can have slopes.")
        d = self.d = n_slopes + 1
        width = self.width = padded(d)
        Expert.__init__(self, width * (width + 1), 2 + 3 * n_slopes, COEFFICIENTS + d)
        self.similarity, self.noise = similarity, noise
        self.adopt(noise)
        x = np.asarray(similarity.given)[:, :n_slopes]
        rows, columns = np.nonzero(np.isnan(x))
        self.missing_columns = np.ascontiguousarray(columns)
        self.first_missing = np.searchsorted(rows, np.arange(len(x) + 1))
        self.latent = self.variable("latent_cells", np.zeros(len(rows)))
        features = aligned_zeros((len(x), width))
        features[:, 0], features[:, 1:d] = 1, x
        self.features = features
        if len(rows):
            similarity.counted = np.array(similarity.given)
        spreads = np.r_[0.25, np.full(n_slopes, 0.01)]
        self.centre = self.variable("coefficient_centre", np.zeros(d), record=True)
        self.spreads = self.variable("coefficient_variances", spreads, record=True)
        self.centre_scales = self.variable("local_variances", np.ones(n_slopes))
        self.centre_scale = self.variable("global_variance", 0.1)
        self.proposal, self.gain, self.shift, self.squares = aligned_zeros((4, width))
        self.gram = aligned_zeros((width, width))

    def reserve(self, n_slots):
        Expert.reserve(self, n_slots)
        self.stand_ins = aligned_zeros((3 * n_slots,), np.float32)
        self.scratch = aligned_zeros((n_slots, self.width + 4))
        # Holes are scored too, so they need a variance.
        noise = np.asarray(self.terms)[:, NOISE]
        noise[noise == 0] = 1

    def draw(self, rng):
        parameters = np.array(self.parameters[:self.partition.n_slots])
        new = parameters[self.partition.candidate]
        new[COEFFICIENTS:] = self.centre
        new[VARIANCE] += np.sum(self.spreads)  # the columns have unit variance
        slopes = parameters[:, COEFFICIENTS + 1:]
        terms = self.similarity.slot_fields().reshape(len(slopes), -1, 3)[:, :self.d - 1]
        return Expert.draw(self, rng) | {
            "means": parameters[:, COEFFICIENTS] + np.sum(slopes * terms[..., CENTRE], axis=1),
            "variances": parameters[:, VARIANCE].copy(),
            "slopes": slopes.astype(np.float32),
        }

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t i
        self.gain_row = -1
        if self.latent.shape[0]:
            for i in range(self.partition.n_rows):
                self.publish_latent(i)

    cdef inline void publish_latent(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t cell, j
        for cell in range(self.first_missing[i], self.first_missing[i + 1]):
            j = self.missing_columns[cell]
            self.features[i, j + 1] = self.similarity.counted[i, j] = self.latent[cell]

    cdef void draw_prior(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        self.parameters[k, VARIANCE] = self.noise.draw_prior(rng)
        self.parameters[k, STRETCH] = 1 / fmax(exponential(rng), 1e-6)

    cdef void reset(self, Py_ssize_t k) noexcept nogil:
        cdef double* mean = &self.statistics[k, 0]
        cdef Py_ssize_t j
        Expert.reset(self, k)
        for j in range(self.d):
            mean[j] = self.centre[j]
            mean[(j + 1) * self.width + j] = self.parameters[k, STRETCH] * self.spreads[j]

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        """A Kalman step, forwards or backwards."""
        cdef double* mean = &self.statistics[k, 0]
        cdef double* gain = &self.gain[0]
        cdef const double* u = &self.features[i, 0]
        cdef double variance = self.parameters[k, VARIANCE]
        cdef double residual = self.partition.y[i] - dot(mean, u, self.width)
        cdef double total, step
        cdef Py_ssize_t j
        if self.gain_row == i and self.gain_slot == k:
            total = self.gain_variance
        else:
            total = variance + sign * self.loops.product(mean + self.width, u, self.d, gain)
        self.gain_row = -1
        if sign > 0:
            total = fmax(total, variance)
        elif total < LOST_DIGITS * self.parameters[k, STRETCH] * self.spreads[0] + 1e-6 * variance:
            self.recount_others(k)
            return
        step = sign / total
        for j in range(self.width):
            mean[j] += step * residual * gain[j]
        self.loops.add_outer(mean + self.width, gain, -step, self.d)
        if sign < 0:
            # Putting the row back, which is the commonest move, needs no second product.
            step = variance / total
            for j in range(self.width):
                gain[j] *= step
            self.gain_row, self.gain_slot, self.gain_variance = i, k, variance * step

    cdef void recount_others(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t other
        self.reset(k)
        for other in range(self.partition.n_rows):
            if self.partition.labels[other] == k:
                self.count(other, k, 1)

    cdef void refresh(self, Py_ssize_t k) noexcept nogil:
        cdef float* term = slot_terms(self.table, k)
        cdef const float* cell = slot_terms(self.similarity.table, k)
        cdef const double* mean = &self.statistics[k, 0]
        cdef const double* covariance = mean + self.width
        cdef double variance = self.parameters[k, VARIANCE], n = self.partition.sizes[k]
        cdef double level = mean[0]
        # Collinear columns inflate the diagonal of C, so it is capped by the orthogonal case.
        cdef float cap = 2 * variance / (n - 1) if n > 1 else 1e20
        cdef float curvature
        cdef Py_ssize_t j
        term[NOISE * LANES] = variance + (variance / n if n else covariance[0])
        for j in range(1, self.d):
            curvature = cell[CURVATURE * LANES]
            level += mean[j] * cell[CENTRE * LANES]
            term[SLOPE * LANES] = mean[j]
            term[SLOPE_VARIANCE * LANES] = max(
                min(<float>covariance[j * (self.width + 1)], cap * curvature), <float>0
            )
            term[CELL_VARIANCE * LANES] = <float>0.5 / curvature
            term += 3 * LANES
            cell += 3 * LANES
        slot_terms(self.table, k)[LEVEL * LANES] = level

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        self.loops.add_regressions(
            &self.similarity.given[i, 0], self.d - 1, self.partition.y[i], self.similarity.table,
            self.table, self.partition.n_blocks, &self.stand_ins[0], log_w,
        )
        return 0

    cdef void report_cells(self, Py_ssize_t i, const float* weights, float scale) noexcept nogil:
        cdef Py_ssize_t cell, j, k, n_slots = self.partition.n_blocks * LANES
        cdef double precision, by_mean, by_variance, slope
        if self.first_missing[i] == self.first_missing[i + 1]:
            return
        for k in range(self.partition.n_slots):
            if weights[k] * scale > NEGLIGIBLE_WEIGHT:
                precision = 1 / self.stand_ins[2 * n_slots + k]
                by_mean = precision * self.stand_ins[n_slots + k]
                by_variance = weights[k] * scale * (by_mean * by_mean - precision) / 2
                by_mean *= weights[k] * scale
                for cell in range(self.first_missing[i], self.first_missing[i + 1]):
                    j = self.missing_columns[cell]
                    slope = self.statistics[k, j + 1]
                    self.similarity.observe_cell(k, j, by_mean * slope, by_variance * slope * slope)

    cdef bint confirm(self, Py_ssize_t i, Py_ssize_t old, Py_ssize_t new,
                      bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t cell, first = self.first_missing[i], last = self.first_missing[i + 1]
        cdef const double* u = &self.features[i, 0]
        cdef double* proposal = &self.proposal[0]
        cdef double old_ratio = 1, old_exponent = 0, ratio, exponent, variance
        if new == old and first == last:
            return True
        if old >= 0:
            variance = (
                self.gain_variance if self.gain_row == i else self.predictive_variance(u, old)
            )
            old_ratio = variance / self.stand_ins[old]
            old_exponent = self.residual(i, u, old) ** 2 * (1 - old_ratio) / variance
        memcpy(proposal, u, self.width * sizeof(double))
        if first < last:
            self.propose_cells(i, new, rng)
        variance = self.predictive_variance(proposal, new)
        ratio = variance / self.stand_ins[new]
        exponent = self.residual(i, proposal, new) ** 2 * (1 - ratio) / variance
        self.gain_row = -1
        if old >= 0 and not (
            log(ratio / old_ratio) + exponent - old_exponent < 2 * exponential(rng)
        ):
            return False
        for cell in range(first, last):
            self.latent[cell] = proposal[self.missing_columns[cell] + 1]
        self.publish_latent(i)
        self.gain_row, self.gain_slot, self.gain_variance = i, new, variance
        return True

    cdef inline double residual(self, Py_ssize_t i, const double* u, Py_ssize_t k) noexcept nogil:
        return self.partition.y[i] - dot(&self.statistics[k, 0], u, self.width)

    cdef inline double predictive_variance(self, const double* u, Py_ssize_t k) noexcept nogil:
        return self.parameters[k, VARIANCE] + fmax(
            self.loops.product(&self.statistics[k, self.width], u, self.d, &self.gain[0]), 0
        )

    cdef void propose_cells(self, Py_ssize_t i, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        """Draw from the similarity, then condition on y as if its variance were the stand-in."""
        cdef const float* centres = slot_terms(self.similarity.table, k) + CENTRE * LANES
        cdef const float* variances = slot_terms(self.table, k) + CELL_VARIANCE * LANES
        cdef const double* slopes = &self.statistics[k, 1]
        cdef double* cells = &self.proposal[1]
        cdef double total = self.stand_ins[k], surprise = sqrt(total) * normal(rng)
        cdef Py_ssize_t cell, j
        for cell in range(self.first_missing[i], self.first_missing[i + 1]):
            j = self.missing_columns[cell]
            cells[j] = centres[3 * LANES * j] + sqrt(variances[3 * LANES * j]) * normal(rng)
            total += slopes[j] * slopes[j] * variances[3 * LANES * j]
        surprise = (surprise + self.residual(i, &self.proposal[0], k)) / total
        for cell in range(self.first_missing[i], self.first_missing[i + 1]):
            j = self.missing_columns[cell]
            cells[j] += surprise * slopes[j] * variances[3 * LANES * j]

    cdef int update(self, bitgen_t* rng) except -1 nogil:
        self.draw_centre(rng)
        self.draw_coefficients(rng)
        self.draw_spreads(rng)
        self.stretch_spreads(rng)
        self.draw_variances(rng)
        return 0

    cdef void draw_centre(self, bitgen_t* rng) noexcept nogil:
        """Draw β0 with every β_k integrated out, and its horseshoe; leave its change in `shift`."""
        cdef Py_ssize_t d = self.d, j, m, k
        cdef double* precision = &self.gram[0, 0]  # d × d
        cdef double* inverse = &self.gain[0]
        cdef const double* mean
        cdef double prior, total = 0
        memset(precision, 0, d * d * sizeof(double))
        self.shift[:] = 0
        for k in range(self.partition.n_slots):
            if self.partition.sizes[k]:
                mean = &self.statistics[k, 0]
                for j in range(d):
                    inverse[j] = 1 / (self.parameters[k, STRETCH] * self.spreads[j])
                    self.shift[j] += inverse[j] * (mean[j] - self.centre[j])
                    for m in range(j):
                        precision[j * d + m] -= (
                            inverse[j] * inverse[m] * mean[(j + 1) * self.width + m]
                        )
                    precision[j * d + j] += inverse[j] * fmax(
                        1 - inverse[j] * mean[(j + 1) * self.width + j], 0
                    )
        for j in range(d):
            prior = self.centre_scale[0] * self.centre_scales[j - 1] if j else INTERCEPT_VARIANCE
            precision[j * d + j] += 1 / prior
            self.shift[j] -= self.centre[j] / prior
        draw_normal(rng, precision, &self.shift[0], d)
        self.centre[0] += self.shift[0]
        for j in range(1, d):
            self.centre[j] += self.shift[j]
            self.centre_scales[j - 1] = half_cauchy_variance(
                rng, self.centre_scales[j - 1], 1, 1, self.centre[j] ** 2 / self.centre_scale[0]
            )
            total += self.centre[j] ** 2 / self.centre_scales[j - 1]
        self.centre_scale[0] = half_cauchy_variance(rng, self.centre_scale[0], 1, d - 1, total)

    cdef void draw_coefficients(self, bitgen_t* rng) noexcept nogil:
        """β_k = b + C z, where z has covariance C⁻¹ by summing noise over prior and rows.

        This needs no factorisation. The mean of z accounts for the change in β0.
        """
        cdef Py_ssize_t i, j, k
        cdef double value
        cdef double* z
        for k in range(self.partition.n_slots):
            if self.partition.sizes[k]:
                self.scratch[k, self.width] = 1 / sqrt(self.parameters[k, VARIANCE])
                for j in range(self.d):
                    value = 1 / (self.parameters[k, STRETCH] * self.spreads[j])
                    self.scratch[k, j] = value * self.shift[j] + sqrt(value) * normal(rng)
        for i in range(self.partition.n_rows):
            z = &self.scratch[self.partition.labels[i], 0]
            value = z[self.width] * normal(rng)
            for j in range(self.d):
                z[j] += value * self.features[i, j]
        for k in range(self.partition.n_slots):
            if self.partition.sizes[k]:
                z = &self.scratch[k, 0]
                self.loops.product(&self.statistics[k, self.width], z, self.d, &self.gain[0])
                for j in range(self.d):
                    self.parameters[k, COEFFICIENTS + j] = self.statistics[k, j] + self.gain[j]

    cdef void draw_spreads(self, bitgen_t* rng) noexcept nogil:
        """Draw each λ_k and τ_j given the coefficients."""
        cdef Py_ssize_t j, k, n_clusters = 0
        cdef double total
        self.squares[:] = 0
        for k in range(self.partition.n_slots):
            if self.partition.sizes[k]:
                n_clusters += 1
                total = 0
                for j in range(self.d):
                    self.gain[j] = (self.parameters[k, COEFFICIENTS + j] - self.centre[j]) ** 2
                    total += self.gain[j] / self.spreads[j]
                self.parameters[k, STRETCH] = (1 + total / 2) / gamma(rng, 1 + self.d / 2.0)
                for j in range(self.d):
                    self.squares[j] += self.gain[j] / self.parameters[k, STRETCH]
        for j in range(self.d):
            self.spreads[j] = half_cauchy_variance(
                rng, self.spreads[j], SLOPE_SPREAD if j else 1, n_clusters, self.squares[j]
            )

    cdef void stretch_spreads(self, bitgen_t* rng) noexcept nogil:
        """Rescale each τ_j together with all β_kj - β0_j, which mixes where data are weak.

        The factor is proposed from its likelihood, which is normal, and accepted by its prior.
        """
        cdef Py_ssize_t i, j, m, k
        cdef double* effect = &self.gain[0]
        cdef double* factors = &self.squares[0]
        cdef const double* u
        cdef const double* beta
        cdef double precision, residual, change, scale
        self.gram[:, :] = 0
        self.shift[:] = 0
        for i in range(self.partition.n_rows):
            k = self.partition.labels[i]
            u, beta = &self.features[i, 0], &self.parameters[k, COEFFICIENTS]
            precision = 1 / self.parameters[k, VARIANCE]
            residual = precision * (self.partition.y[i] - dot(beta, u, self.d))
            for j in range(self.d):
                effect[j] = u[j] * (beta[j] - self.centre[j])
                self.shift[j] += residual * effect[j]
            self.loops.add_outer(&self.gram[0, 0], effect, precision, self.d)
        for j in range(self.d):
            factors[j], precision = 1, self.gram[j, j]
            if precision > 0:
                change = self.shift[j] / precision + normal(rng) / sqrt(precision)
                scale = SLOPE_SPREAD * SLOPE_SPREAD if j else 1
                if exponential(rng) > log(
                    (scale + self.spreads[j] * (1 + change) ** 2) / (scale + self.spreads[j])
                ) and self.spreads[j] * (1 + change) ** 2 > SMALLEST_SPREAD:
                    factors[j] += change
                    self.spreads[j] *= factors[j] * factors[j]
                    for m in range(self.d):
                        self.shift[m] -= change * self.gram[j, m]
        for k in range(self.partition.n_slots):
            for j in range(self.d):
                self.parameters[k, COEFFICIENTS + j] = self.centre[j] + factors[j] * (
                    self.parameters[k, COEFFICIENTS + j] - self.centre[j]
                )

    cdef void draw_variances(self, bitgen_t* rng) noexcept nogil:
        """Draw the latent responses, then each σ_k²."""
        cdef Py_ssize_t i, k
        cdef double mean
        self.scratch[:, self.width] = 0
        for i in range(self.partition.n_rows):
            k = self.partition.labels[i]
            mean = dot(&self.parameters[k, COEFFICIENTS], &self.features[i, 0], self.d)
            self.draw_response(i, mean, self.parameters[k, VARIANCE], rng)
            self.scratch[k, self.width] += (self.partition.y[i] - mean) ** 2
        for k in range(self.partition.n_slots):
            if self.partition.sizes[k]:
                self.parameters[k, VARIANCE] = self.noise.draw_posterior(
                    self.parameters[k, VARIANCE], self.partition.sizes[k],
                    self.scratch[k, self.width], rng,
                )
        self.noise.pool(rng)
