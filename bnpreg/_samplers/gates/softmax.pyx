"""A softmax gate, sampled by Hamiltonian Monte Carlo with the labels summed out."""

import numpy as np

from libc.math cimport exp, fmin, lgamma, log, sqrt
from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, BlockedSampler, Rows
from bnpreg._samplers.experts.local cimport LocalExpert
from bnpreg._samplers.horseshoe cimport Horseshoe
from bnpreg._samplers.linalg cimport add_multiple, dot
from bnpreg._samplers.loops.batched cimport batched_loops
from bnpreg._samplers.loops.softmax cimport PARTIALS, softmax_loops
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.variates cimport log_gamma, normal, uniform

from bnpreg._samplers.sampler import aligned_zeros

cdef double TARGET_ACCEPTANCE = 0.8
cdef Py_ssize_t MEASURED_TILES = 256  # rows enough for a metric


cdef class SoftmaxGate(Block):
    """w_k(x) = softmax_k(W_k · g), where the features g start with a constant.

    exp(W_k0) ~ Gamma(M / K), so the base weights are Dirichlet(M / K): stick-breaking with
    Beta(1 + M / K, M - k M / K) sticks, in random order. The slopes of one feature share a
    horseshoe scale. `concentration` is M, or the shape and rate of its gamma prior.

    The metric has one block per component: the Fisher information, measured during warm-up,
    plus the current prior precision.
    """

    def __init__(self, Rows rows, LocalExpert expert, features, concentration, prior_scale,
                 n_steps):
        d, K = self.d, self.K = len(features), rows.n_components
        self.expert, self.features, self.n_steps = expert, features, n_steps
        if isinstance(concentration, tuple):
            self.concentration_shape, self.concentration_rate = concentration
            concentration = self.concentration_shape / self.concentration_rate
        self.coef = self.variable("gate_coef", np.zeros((d, K)), record=True)
        self.concentration = self.variable("concentration", concentration, record=True)
        self.information = self.variable("gate_information", np.zeros((d, d, K)))
        self.step_size = self.variable("step_size", 0.2)
        self.prior = Horseshoe(self, "gate", d - 1, prior_scale, 1.0)

        self.position, self.momentum, self.gradient = aligned_zeros((3, d, K))
        self.factors = aligned_zeros((d, d, K))
        self.likelihoods = aligned_zeros(((rows.n_rows + TILE - 1) // TILE, K, TILE), np.float32)
        self.tile = aligned_zeros((K, TILE), np.float32)
        self.narrow_coef = aligned_zeros((d, K), np.float32)
        self.partials = aligned_zeros((d, K, PARTIALS), np.float32)
        self.softmax, self.batched = softmax_loops(), batched_loops()

    def initialize(self, Rows rows, rng):
        """Start at a linear discriminant for the first labels."""
        n = min(rows.n_rows, MEASURED_TILES * TILE)
        chosen = np.linspace(0, rows.n_rows - 1, n).astype(np.intp)
        G = np.asarray(self.features)[1:, chosen].astype(np.float64)
        labels = np.asarray(rows.labels)[chosen]
        counts = np.bincount(labels, minlength=self.K) + 0.01
        means = G @ np.eye(self.K)[labels] / counts
        G -= means[:, labels]
        slopes = np.linalg.solve(G @ G.T / n + 0.1 * np.eye(len(G)), means)
        coef = np.asarray(self.coef)
        coef[0], coef[1:] = np.log(counts) - (means * slopes).sum(axis=0) / 2, slopes
        coef[0] -= coef[0].max()
        np.asarray(self.prior.variances)[:] = slopes.var(axis=1) + 0.1

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef bint adapting = rows.sweep < rows.n_warmup
        cdef double acceptance
        if adapting and rows.sweep % (2 + 18 * (rows.sweep > 10)) == 0:
            self.measure_information(rows)
        self.store_likelihoods(rows)
        self.factor_metric()
        acceptance = self.travel(rows, rng)
        if adapting:
            self.step_size[0] = fmin(1, self.step_size[0] * exp(
                (acceptance - TARGET_ACCEPTANCE) * max(0.1, 1 / sqrt(1 + rows.sweep))
            ))
        self.draw_scales(rng)
        self.draw_concentration(rng)
        return 0

    def measure(self, Rows rows):
        """The log posterior, its whitened gradient and the information, after a sweep."""
        self.measure_information(rows)
        self.store_likelihoods(rows)
        self.factor_metric()
        self.position[:, :] = self.coef
        return self.evaluate(rows), np.array(self.gradient), np.array(self.information)

    cdef void store_likelihoods(self, Rows rows) noexcept nogil:
        cdef Py_ssize_t tile, start
        for tile in range(self.likelihoods.shape[0]):
            start = tile * TILE
            self.expert.likelihoods(
                rows, start, min(TILE, rows.n_padded - start), &self.likelihoods[tile, 0, 0]
            )

    cdef void draw_labels(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef float uniforms[TILE]
        cdef int chosen[TILE]
        cdef Py_ssize_t tile, width, filled, i
        memset(uniforms, 0, sizeof(uniforms))
        self.narrow(&self.coef[0, 0])
        for tile in range(self.likelihoods.shape[0]):
            width = self.fill_logits(rows, tile)
            filled = min(TILE, rows.n_rows - tile * TILE)
            for i in range(filled):
                uniforms[i] = uniform(rng)
            self.softmax.draw_labels(
                &self.tile[0, 0], &self.likelihoods[tile, 0, 0], uniforms, self.K, width, chosen
            )
            memcpy(&rows.labels[tile * TILE], chosen, filled * sizeof(int))

    cdef void narrow(self, const double* coef) noexcept nogil:
        cdef float* target = &self.narrow_coef[0, 0]
        cdef Py_ssize_t i
        for i in range(self.d * self.K):
            target[i] = coef[i]

    cdef Py_ssize_t fill_logits(self, Rows rows, Py_ssize_t tile) noexcept nogil:
        """Put the logits of one tile under `narrow_coef` in `self.tile`; return its width."""
        cdef Py_ssize_t width = min(TILE, rows.n_padded - tile * TILE)
        self.softmax.project(&self.narrow_coef[0, 0], &self.features[0, tile * TILE],
                             self.features.shape[1], self.d, self.K, width, &self.tile[0, 0])
        return width

    cdef void measure_information(self, Rows rows) noexcept nogil:
        """Overwrites `likelihoods`."""
        cdef Py_ssize_t n_tiles = self.likelihoods.shape[0]
        cdef Py_ssize_t n_measured = min(n_tiles, MEASURED_TILES)
        cdef float inflation = <float>n_tiles / n_measured
        cdef const float* feature
        cdef const float* curvature
        cdef float* weighted = &self.tile[0, 0]
        cdef Py_ssize_t visit, start, width, i, j, k
        self.information[:, :, :] = 0
        self.narrow(&self.coef[0, 0])
        for visit in range(n_measured):
            width = self.fill_logits(rows, visit * n_tiles // n_measured)
            self.softmax.curvatures(&self.tile[0, 0], self.K, width)
            self.likelihoods[visit, :, :] = self.tile
        for j in range(self.d):
            for visit in range(n_measured):
                start = visit * n_tiles // n_measured * TILE
                width = min(TILE, rows.n_padded - start)
                curvature, feature = &self.likelihoods[visit, 0, 0], &self.features[j, start]
                for k in range(self.K):
                    for i in range(width):
                        weighted[k * TILE + i] = inflation * curvature[k * TILE + i] * feature[i]
                self.softmax.accumulate(
                    weighted, &self.features[0, start], self.features.shape[1], j + 1, self.K,
                    width, &self.partials[0, 0, 0],
                )
            self.softmax.drain(
                &self.partials[0, 0, 0], (j + 1) * self.K, &self.information[j, 0, 0]
            )

    cdef void factor_metric(self) noexcept nogil:
        cdef Py_ssize_t j, k
        cdef double precision
        for j in range(self.d):
            memcpy(&self.factors[j, 0, 0], &self.information[j, 0, 0],
                   (j + 1) * self.K * sizeof(double))
            precision = 1 / self.prior.variances[j - 1] if j else self.concentration[0] / self.K
            for k in range(self.K):
                # Rounding in the information must not outweigh a weak prior.
                self.factors[j, j, k] = 1.0001 * self.factors[j, j, k] + precision
        self.batched.cholesky(&self.factors[0, 0, 0], self.d, self.K)

    cdef double evaluate(self, Rows rows) noexcept nogil:
        """Return the log posterior at `position`, and set `gradient` in whitened coordinates."""
        cdef double shape = self.concentration[0] / self.K
        cdef double total = 0
        cdef double size, precision
        cdef Py_ssize_t tile, width, j, k
        for k in range(self.K):
            size = exp(self.position[0, k])
            total += shape * self.position[0, k] - size
            self.gradient[0, k] = shape - size
        for j in range(1, self.d):
            precision = 1 / self.prior.variances[j - 1]
            total -= precision * dot(&self.position[j, 0], &self.position[j, 0], self.K) / 2
            for k in range(self.K):
                self.gradient[j, k] = -precision * self.position[j, k]
        self.narrow(&self.position[0, 0])
        for tile in range(self.likelihoods.shape[0]):
            width = self.fill_logits(rows, tile)
            total += self.softmax.contrast(
                &self.tile[0, 0], &self.likelihoods[tile, 0, 0], self.K, width
            )
            self.softmax.accumulate(
                &self.tile[0, 0], &self.features[0, tile * TILE], self.features.shape[1], self.d,
                self.K, width, &self.partials[0, 0, 0],
            )
        self.softmax.drain(&self.partials[0, 0, 0], self.d * self.K, &self.gradient[0, 0])
        self.batched.solve_lower(&self.factors[0, 0, 0], &self.gradient[0, 0], self.d, self.K)
        return total

    cdef double travel(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Make one Hamiltonian move; return its probability of acceptance."""
        cdef Py_ssize_t size = self.d * self.K
        cdef double* position = &self.position[0, 0]
        cdef double* momentum = &self.momentum[0, 0]
        cdef double* gradient = &self.gradient[0, 0]
        # Short steps now and then free a chain whose metric has gone stale.
        cdef double step = self.step_size[0] * (0.4 + uniform(rng))
        cdef double log_ratio
        cdef double log_posterior = 0
        cdef Py_ssize_t i
        for i in range(size):
            momentum[i] = normal(rng)
        memcpy(position, &self.coef[0, 0], size * sizeof(double))
        log_ratio = dot(momentum, momentum, size) / 2 - self.evaluate(rows)
        for _ in range(self.n_steps):
            add_multiple(momentum, step / 2, gradient, size)
            memcpy(gradient, momentum, size * sizeof(double))
            self.batched.solve_upper(&self.factors[0, 0, 0], gradient, self.d, self.K)
            add_multiple(position, step, gradient, size)
            log_posterior = self.evaluate(rows)
            add_multiple(momentum, step / 2, gradient, size)
        log_ratio += log_posterior - dot(momentum, momentum, size) / 2
        if accept(rng, log_ratio):
            memcpy(&self.coef[0, 0], position, size * sizeof(double))
        return exp(fmin(log_ratio, 0)) if log_ratio == log_ratio else 0

    # Adding one vector to every W_k changes no weight. So each hyperparameter is drawn with that
    # shift integrated out, and the shift then afresh.

    cdef void draw_scales(self, bitgen_t* rng) noexcept nogil:
        cdef double* w
        cdef double shift
        cdef Py_ssize_t j, k
        for j in range(1, self.d):
            w, shift = &self.coef[j, 0], 0
            for k in range(self.K):
                shift += w[k] / self.K
            for k in range(self.K):
                w[k] -= shift
            self.prior.observe(j - 1, self.K - 1, dot(w, w, self.K), rng)
            shift = sqrt(self.prior.variances[j - 1] / self.K) * normal(rng)
            for k in range(self.K):
                w[k] += shift
        self.prior.pool(rng)

    cdef void draw_concentration(self, bitgen_t* rng) noexcept nogil:
        cdef double* w = &self.coef[0, 0]
        cdef double top = w[0]
        cdef double total = 0
        cdef double mean = 0
        cdef double old = self.concentration[0]
        cdef double new, log_total, shift
        cdef Py_ssize_t k
        for k in range(self.K):
            top = max(top, w[k])
        for k in range(self.K):
            total += exp(w[k] - top)
            mean += w[k] / self.K
        log_total = top + log(total)
        if self.concentration_shape:
            new = old * exp(2.4 * normal(rng) / sqrt(self.K))
            if accept(rng, (
                self.concentration_shape * log(new / old)
                + (new - old) * (mean - log_total - self.concentration_rate)
                + lgamma(new) - lgamma(old) - self.K * (lgamma(new / self.K) - lgamma(old / self.K))
            )):
                self.concentration[0] = new
        shift = log_gamma(rng, self.concentration[0]) - log_total
        for k in range(self.K):
            w[k] += shift


cdef class SoftmaxSampler(BlockedSampler):
    """The last block is a `SoftmaxGate`, whose stored likelihoods also serve for the labels."""

    cdef void allocate(self, bitgen_t* rng) noexcept nogil:
        (<SoftmaxGate>self.borrowed[self.n_blocks - 1]).draw_labels(self.rows, rng)
        self.expert.impute(self.rows, 0, self.rows.n_rows, rng)
