"""Linear experts that shrink towards one shared regression."""

import numpy as np

from libc.math cimport exp, fmax, lgamma, log, sqrt
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Expert, Rows
from bnpreg._samplers.horseshoe cimport Horseshoe
from bnpreg._samplers.linalg cimport add_multiple, dot, draw_normal
from bnpreg._samplers.loops.batched cimport batched_loops
from bnpreg._samplers.loops.softmax cimport softmax_loops
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.scatter cimport Scatter
from bnpreg._samplers.variates cimport gamma, normal

from bnpreg._samplers.sampler import aligned_zeros

cdef double SMALLEST_VARIANCE = 1e-9  # what single-precision likelihoods can still resolve
cdef double SMALLEST_RANGE = 4  # of standardised y, which a few rows may understate
# Student levels let a component go out to a long tail. With normal ones it would grow wide instead,
# and spill into the other tail.
cdef double LEVEL_DF = 2


cdef class LocalExpert(Expert):
    """y_i ~ N(offset_i + β_k · e_i, σ_k² / precision_i), where e_i starts with a constant.

    β_k · e = β0 · e + θ_k0 + Σ_j θ_kj (e_j - c_kj), so a component's level θ_k0 is measured at
    its centre c_k, which follows its rows during warm-up. β0_j and θ_kj have horseshoe priors,
    σ_k² ~ InvGamma(a, b), a ~ Gamma(shape_prior) and b ~ Gamma(1/2, rate 1). A small a lets the
    variances differ widely, which gives heavy tails.

    β0 and the scales are each drawn twice, given β_k and given the standardised θ_k: one of
    the two mixes well, however large the deviations are (Yu and Meng, 2011).
    """

    def __init__(self, Rows rows, features, shared_scale, deviation_scale, shape_prior):
        d, K = self.d, self.K = len(features), rows.n_components
        self.features = features
        self.prior_shape, self.prior_rate = shape_prior
        self.variance_shape = self.variable("variance_shape", self.prior_shape / self.prior_rate)
        self.coef = self.variable("coef", np.zeros((K, d)), record=True)
        self.variances = self.variable("variances", np.full(K, 0.1), record=True)
        self.variance_rate = self.variable("variance_rate", 0.1)
        self.shared = self.variable("shared_coef", np.zeros(d))
        self.level_weights = self.variable("level_weights", np.ones(K))
        self.centres = self.variable("centres", np.eye(1, d).repeat(K, axis=0))
        self.offset = self.variable("offset", np.zeros(rows.n_padded))
        self.precision = self.variable("precision", np.ones(rows.n_padded), dtype=np.float32)
        self.shared_prior = Horseshoe(self, "shared", d, shared_scale, 0.5)
        self.deviation_prior = Horseshoe(self, "deviation", d, deviation_scale, 0.2)

        self.residual, self.weight = np.zeros((2, rows.n_rows))
        self.deviations, self.scores = np.zeros((2, K, d))
        self.pooled, self.matrix = np.zeros((2, d, d))
        self.work = np.zeros((2, max(d, K)))
        self.factors, self.shifts = aligned_zeros((d, d, K)), aligned_zeros((d, K))
        self.narrow_coef = np.zeros((d, K), np.float32)
        self.scatter = Scatter(K, d + 1)
        self.softmax, self.batched = softmax_loops(), batched_loops()

    def draw(self, Rows rows, rng):
        """No component is recorded as wider than the range of y.

        Tied responses drive a below 1. An empty component's variance then has no mean, and a
        few vast ones would swamp the predictive variance.
        """
        widest = max(np.ptp(rows.y[:rows.n_rows]), SMALLEST_RANGE)
        return super().draw(rows, rng) | {"variances": np.minimum(self.variances, widest**2)}

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        self.summarize(rows)
        self.draw_components(rng)
        self.draw_shared_given_components(rows, rng)
        self.draw_shared_given_deviations(rows, rng)
        self.draw_deviation_scales(rows, rng)
        self.assemble(rows, rng)
        self.draw_variances(rows, rng)
        return 0

    cdef void likelihoods(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                          float* tile) noexcept nogil:
        """Each row's density in each component, up to a factor per row; 1 in padding rows."""
        cdef float target[TILE]
        cdef Py_ssize_t i, k
        for i in range(width):
            target[i] = rows.y[start + i] - self.offset[start + i]
        self.softmax.project(&self.narrow_coef[0, 0], &self.features[0, start],
                             self.features.shape[1], self.d, self.K, width, tile)
        self.softmax.likelihoods(
            tile, target, &self.precision[start], &self.variances[0], self.K, width
        )
        for i in range(rows.n_rows - start, width):
            for k in range(self.K):
                tile[k * TILE + i] = 1

    cdef void moments(self, Rows rows, Py_ssize_t row, double* mean, double* sd) noexcept nogil:
        mean[0] = self.mean(row, rows.labels[row])
        sd[0] = sqrt(self.variances[rows.labels[row]] / self.precision[row])

    cdef double mean(self, Py_ssize_t row, Py_ssize_t k) noexcept nogil:
        cdef double total = self.offset[row]
        cdef Py_ssize_t j
        for j in range(self.d):
            total += self.coef[k, j] * self.features[j, row]
        return total

    cdef void summarize(self, Rows rows) noexcept nogil:
        """Leave each component's full information matrix in the scatter, and Eᵀ W y below it."""
        cdef Py_ssize_t d = self.d
        cdef Py_ssize_t stride = self.features.shape[1]
        cdef Py_ssize_t i, j, k
        cdef const float* e
        cdef double* v
        cdef double root
        self.scatter.clear()
        for i in range(rows.n_rows):
            k = rows.labels[i]
            root = sqrt(self.precision[i] / self.variances[k])
            v = self.scatter.next_vector(k)
            e = &self.features[0, i]
            for j in range(d):
                v[j] = root * e[j * stride]
            v[d] = root * (rows.y[i] - self.offset[i])
        self.scatter.finish()
        for k in range(self.K):
            if rows.counts[k]:
                for i in range(d):
                    for j in range(i):
                        self.scatter.sums[k, j, i] = self.scatter.sums[k, i, j]
                if rows.sweep < rows.n_warmup:
                    for j in range(d):
                        self.centres[k, j] = self.scatter.sums[k, 0, j] / self.scatter.sums[k, 0, 0]

    cdef void draw_components(self, bitgen_t* rng) noexcept nogil:
        cdef const double* tau2 = &self.deviation_prior.variances[0]
        cdef Py_ssize_t d = self.d
        cdef Py_ssize_t i, j, k
        cdef double level, pull
        for k in range(self.K):
            level = dot(&self.centres[k, 0], &self.shared[0], d)
            for i in range(d):
                pull = self.centres[k, i] * self.level_weights[k] / tau2[0]
                for j in range(i + 1):
                    self.factors[i, j, k] = self.scatter.sums[k, i, j] + pull * self.centres[k, j]
                self.shifts[i, k] = self.scatter.sums[k, d, i] + pull * level
                if i:
                    self.factors[i, i, k] += 1 / tau2[i]
                    self.shifts[i, k] += self.shared[i] / tau2[i]
        self.batched.cholesky(&self.factors[0, 0, 0], d, self.K)
        self.batched.solve_lower(&self.factors[0, 0, 0], &self.shifts[0, 0], d, self.K)
        for j in range(d):
            for k in range(self.K):
                self.shifts[j, k] += normal(rng)
        self.batched.solve_upper(&self.factors[0, 0, 0], &self.shifts[0, 0], d, self.K)
        for k in range(self.K):
            for j in range(d):
                self.coef[k, j] = self.shifts[j, k]

    # From here until `assemble`, empty components are integrated out.

    cdef void draw_shared_given_components(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef const double* tau2 = &self.deviation_prior.variances[0]
        cdef Py_ssize_t d = self.d
        cdef Py_ssize_t i, j, k
        cdef double level, pull
        self.matrix[:, :] = 0
        for i in range(d):
            self.matrix[i, i] = 1 / self.shared_prior.variances[i]
            self.shared[i] = 0
        for k in range(self.K):
            if rows.counts[k]:
                level = dot(&self.centres[k, 0], &self.coef[k, 0], d)
                for i in range(d):
                    pull = self.centres[k, i] * self.level_weights[k] / tau2[0]
                    add_multiple(&self.matrix[i, 0], pull, &self.centres[k, 0], i + 1)
                    self.shared[i] += pull * level
                    if i:
                        self.matrix[i, i] += 1 / tau2[i]
                        self.shared[i] += self.coef[k, i] / tau2[i]
        draw_normal(rng, &self.matrix[0, 0], &self.shared[0], d)
        for k in range(self.K):
            if rows.counts[k]:
                for j in range(d):
                    self.deviations[k, j] = self.coef[k, j] - self.shared[j]
                    self.scores[k, j] = self.scatter.sums[k, d, j]
                self.deviations[k, 0] = dot(&self.centres[k, 0], &self.deviations[k, 0], d)
                for j in range(d):
                    self.move_scores(k, j, self.coef[k, j])

    cdef void draw_shared_given_deviations(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef double* step = &self.work[0, 0]
        cdef double* score = &self.work[1, 0]
        cdef Py_ssize_t d = self.d
        cdef Py_ssize_t j, k
        cdef double value, change
        self.pooled[:, :] = 0
        self.work[:, :] = 0
        for k in range(self.K):
            if rows.counts[k]:
                add_multiple(score, 1, &self.scores[k, 0], d)
                for j in range(d):
                    add_multiple(&self.pooled[j, 0], 1, &self.scatter.sums[k, j, 0], d)
        memcpy(&self.matrix[0, 0], &self.pooled[0, 0], d * d * sizeof(double))
        for j in range(d):
            self.matrix[j, j] += 1 / self.shared_prior.variances[j]
            step[j] = score[j] - self.shared[j] / self.shared_prior.variances[j]
        draw_normal(rng, &self.matrix[0, 0], step, d)
        for j in range(d):
            add_multiple(score, -step[j], &self.pooled[j, 0], d)
        for j in range(d):
            value = self.shared[j] + step[j]
            self.shared_prior.observe(j, 1, value * value, rng)
            change = value * (
                self.shared_prior.stretch(
                    j, value * score[j], value * value * self.pooled[j, j], rng
                ) - 1
            )
            add_multiple(score, -change, &self.pooled[j, 0], d)
            step[j] += change
            self.shared[j] = value + change
        self.shared_prior.pool(rng)
        for k in range(self.K):
            if rows.counts[k]:
                for j in range(d):
                    self.move_scores(k, j, step[j])

    cdef void draw_deviation_scales(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t j, k
        cdef double count, squares, score, information, value, centre, factor
        for j in range(self.d):
            count = squares = score = information = 0
            for k in range(self.K):
                if rows.counts[k]:
                    value = self.deviations[k, j]
                    centre = self.centres[k, j] if j else 0
                    count += 1
                    squares += value * value * (1 if j else self.level_weights[k])
                    score += value * (self.scores[k, j] - centre * self.scores[k, 0])
                    information += value * value * fmax(0, self.scatter.sums[k, j, j] + centre * (
                        centre * self.scatter.sums[k, 0, 0] - 2 * self.scatter.sums[k, j, 0]
                    ))
            self.deviation_prior.observe(j, count, squares, rng)
            factor = self.deviation_prior.stretch(j, score, information, rng)
            for k in range(self.K):
                if rows.counts[k]:
                    value = (factor - 1) * self.deviations[k, j]
                    self.deviations[k, j] += value
                    self.move_scores(k, j, value)
                    if j:
                        self.move_scores(k, 0, -value * self.centres[k, j])
        self.deviation_prior.pool(rng)

    cdef void assemble(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Rebuild each β_k from β0 and its deviations, which an empty component draws afresh."""
        cdef Py_ssize_t j, k
        for k in range(self.K):
            if rows.counts[k]:
                self.level_weights[k] = gamma(rng, (LEVEL_DF + 1) / 2) * 2 / (
                    LEVEL_DF + self.deviations[k, 0] ** 2 / self.deviation_prior.variances[0]
                )
            else:
                self.level_weights[k] = gamma(rng, LEVEL_DF / 2) * 2 / LEVEL_DF
                for j in range(self.d):
                    self.deviations[k, j] = sqrt(self.deviation_prior.variances[j]) * normal(rng)
                self.deviations[k, 0] /= sqrt(self.level_weights[k])
            for j in range(self.d):
                self.coef[k, j] = self.shared[j] + self.deviations[k, j]
                if j:
                    self.coef[k, 0] -= self.centres[k, j] * self.deviations[k, j]
            for j in range(self.d):
                self.narrow_coef[j, k] = self.coef[k, j]

    cdef void draw_variances(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef double* squares = &self.work[0, 0]
        cdef Py_ssize_t i, k
        for k in range(self.K):
            squares[k] = 0
        for i in range(rows.n_rows):
            self.residual[i] = rows.y[i] - self.mean(i, rows.labels[i])
            squares[rows.labels[i]] += self.precision[i] * self.residual[i] * self.residual[i]
        for k in range(self.K):
            if rows.counts[k]:
                self.variances[k] = inverse_gamma(
                    rng,
                    self.variance_shape[0] + rows.counts[k] / 2,
                    self.variance_rate[0] + squares[k] / 2,
                )
        self.draw_variance_prior(rows, rng)
        for k in range(self.K):
            if not rows.counts[k]:
                self.variances[k] = inverse_gamma(
                    rng, self.variance_shape[0], self.variance_rate[0]
                )
        for i in range(rows.n_rows):
            self.weight[i] = self.precision[i] / self.variances[rows.labels[i]]

    cdef void draw_variance_prior(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Draw a with b integrated out, and then b."""
        cdef double old = self.variance_shape[0]
        cdef double new = old * exp(0.6 * normal(rng))
        cdef double rate = 1
        cdef double logs = 0
        cdef double m = 0
        cdef Py_ssize_t k
        for k in range(self.K):
            if rows.counts[k]:
                m += 1
                rate += 1 / self.variances[k]
                logs += log(self.variances[k])
        if accept(rng, (
            self.prior_shape * log(new / old)
            - (new - old) * (self.prior_rate + logs + m * log(rate))
            + lgamma(0.5 + m * new) - lgamma(0.5 + m * old) - m * (lgamma(new) - lgamma(old))
        )):
            self.variance_shape[0] = new
        self.variance_rate[0] = gamma(rng, 0.5 + m * self.variance_shape[0]) / rate

    cdef void move_scores(self, Py_ssize_t k, Py_ssize_t j, double step) noexcept nogil:
        """Keep the likelihood's gradient current as β_kj grows by `step`."""
        add_multiple(&self.scores[k, 0], -step, &self.scatter.sums[k, j, 0], self.d)


cdef inline double inverse_gamma(bitgen_t* rng, double shape, double scale) noexcept nogil:
    return fmax(scale / gamma(rng, shape), SMALLEST_VARIANCE)
