"""Similarities of numeric columns whose log ratio is quadratic in a new value."""

import numpy as np

from libc.math cimport exp, fmax, fmin, pow, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.atoms cimport AtomLoops
from bnpreg._samplers.loops.clusters cimport CENTRE, COLUMNS, CURVATURE, LANES, OFFSET, NormalPrior
from bnpreg._samplers.urn.factors cimport Similarity, slot_terms
from bnpreg._samplers.variates cimport normal

cdef double MAX_LOGIT = 8
cdef double STEP = 0.2
cdef double SPARSITY_PULL = 0.5
cdef float NEGLIGIBLE_CHANGE = 0.004
cdef Py_ssize_t SETTLING_SWEEPS = 3


cdef class QuadraticSimilarity(Similarity):
    """A slot's statistics are each column's count, then each column's sum."""

    def __init__(self, name, x, n_moments=2):
        self.name, self.counted = name, x
        self.width = -(-x.shape[1] // COLUMNS) * COLUMNS
        Similarity.__init__(self, x, n_moments * self.width, 3 * x.shape[1])

    def draw(self, rng):
        terms = self.slot_fields().reshape(-1, self.p, 3).copy()
        return Similarity.draw(self, rng) | {f"{self.name}_terms": terms}

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        cdef double* counts = &self.statistics[k, 0]
        cdef double* sums = counts + self.width
        cdef const double* x = &self.counted[i, 0]
        cdef Py_ssize_t j
        for j in range(self.p):
            counts[j] += sign if x[j] == x[j] else 0.0
            sums[j] += sign * x[j] if x[j] == x[j] else 0.0

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        self.loops.add_quadratics(
            &self.given[i, 0], self.p, self.table, self.partition.n_blocks, log_w
        )
        return 0


cdef class NormalSimilarity(QuadraticSimilarity):
    """The marginal of x ~ N(ξ, noise), ξ ~ N(mean, spread), raised to `power`, per column."""

    def __init__(self, x, mean, noise, spread, power, name="normal"):
        QuadraticSimilarity.__init__(self, name, x)
        settings = np.ones((4, self.width), np.float32)
        for line, value in zip(settings, [mean, noise, spread, power]):
            line[:self.p] = value
        self.settings = settings
        self.prior = NormalPrior(
            self.p,
            &self.settings[0, 0], &self.settings[1, 0], &self.settings[2, 0], &self.settings[3, 0],
        )

    def draw(self, rng):
        """A tilt is how far the slope in x of the log ratio would move if ξ were drawn."""
        noise, spread, power = np.asarray(self.settings)[1:, :self.p]
        counts = np.asarray(self.statistics)[:self.partition.n_slots, :self.p]
        variances = noise * spread / (noise + counts * spread)
        tilts = rng.normal(0, np.sqrt(variances)) * power / (noise + variances)
        return QuadraticSimilarity.draw(self, rng) | {f"{self.name}_tilts": tilts.astype("f4")}

    cdef void refresh(self, Py_ssize_t k) noexcept nogil:
        cdef const double* counts = &self.statistics[k, 0]
        self.loops.normal_terms(&self.prior, counts, counts + self.width, slot_terms(self.table, k))

    cdef void add_atom(self, Py_ssize_t k, AtomLoops* loops, float* log_f,
                       bitgen_t* rng) noexcept nogil:
        cdef double noise, spread, share, centre
        cdef Py_ssize_t j
        for j in range(self.p):
            noise, spread = self.prior.noise[j], self.prior.spread[j]
            share = 1 / (noise + self.statistics[k, j] * spread)
            centre = noise * self.prior.mean[j] + spread * self.statistics[k, self.width + j]
            centre = share * centre + sqrt(share * noise * spread) * normal(rng)
            loops.add_normal(&self.columns[j, 0], self.partition.n_rows, centre, noise, log_f)


cdef class LearnedSimilarity(NormalSimilarity):
    """A normal similarity with spread ρ and noise 1 - ρ, so that ρ = 0 ignores the column.

    During warm-up each logit ρ climbs the leave-one-out log density of the responses, at
    fixed partition, less a pull towards 0. Steps are normalised as in Adam, and fade out.
    """

    def __init__(self, x, logits, adapts=True):
        NormalSimilarity.__init__(self, x, 0, 1, 1, 1, name="learned")
        self.adapts = adapts
        self.logits = self.variable("relevance_logits", logits, record=True)
        self.momentum = self.variable("relevance_momentum", np.zeros(self.p))
        self.mean_square = self.variable("relevance_mean_square", np.zeros(self.p))
        self.gradient, self.row = np.zeros((2, self.width))

    def reserve(self, n_slots):
        NormalSimilarity.reserve(self, n_slots)
        self.slots = np.zeros(n_slots + 1, np.int32)

    cdef void prepare(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double odds
        for j in range(self.p):
            odds = exp(self.logits[j])
            self.settings[1, j] = 1 / (1 + odds)
            self.settings[2, j] = odds / (1 + odds)

    cdef void observe(self, Py_ssize_t i, const float* changes) noexcept nogil:
        cdef Py_ssize_t j, k, listed
        cdef const double* counts
        for j in range(self.p):
            self.row[j] = self.given[i, j]
        for listed in range(self.loops.list_large(
            changes, self.partition.n_blocks, NEGLIGIBLE_CHANGE, &self.slots[0]
        )):
            k = self.slots[listed]
            counts = &self.statistics[k, 0]
            self.loops.add_gradient(
                &self.prior, counts, counts + self.width, &self.row[0], changes[k],
                &self.gradient[0],
            )

    cdef void observe_cell(self, Py_ssize_t k, Py_ssize_t j, double by_mean,
                           double by_variance) noexcept nogil:
        cdef double c = self.statistics[k, j], total = self.statistics[k, self.width + j]
        cdef double rest = self.prior.noise[j], rho = self.prior.spread[j], divisor = rest + c * rho
        self.gradient[j] += rho * rest / (divisor * divisor) * (
            by_mean * total - by_variance * c * rho * (1 + divisor)
        )

    cdef void adapt(self, Py_ssize_t index, Py_ssize_t n_warmup) noexcept nogil:
        cdef Py_ssize_t j, n_steps = index + 1 - SETTLING_SWEEPS
        cdef double slope, size
        cdef double step = STEP * fmin(1, 2 - 2.0 * index / n_warmup)
        for j in range(self.p):
            slope = self.gradient[j] - SPARSITY_PULL
            self.gradient[j] = 0
            if n_steps > 0:
                self.momentum[j] = (self.momentum[j] + slope) / 2
                self.mean_square[j] = 0.9 * self.mean_square[j] + 0.1 * slope * slope
                size = sqrt(self.mean_square[j] / (1 - pow(0.9, n_steps))) + 1e-12
                self.logits[j] = fmin(
                    fmax(self.logits[j] + step * self.momentum[j] / size, -MAX_LOGIT), MAX_LOGIT
                )


cdef class VarianceSimilarity(QuadraticSimilarity):
    """exp(-rate · variance) per column, with divisor n."""

    cdef const double[::1] rates

    def __init__(self, x, rates):
        QuadraticSimilarity.__init__(self, "variance", x, n_moments=3)
        self.rates = rates

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        cdef Py_ssize_t j
        cdef double x
        QuadraticSimilarity.count(self, i, k, sign)
        for j in range(self.p):
            x = self.counted[i, j]
            self.statistics[k, 2 * self.width + j] += sign * x * x if x == x else 0.0

    cdef void refresh(self, Py_ssize_t k) noexcept nogil:
        cdef float* term = slot_terms(self.table, k)
        cdef Py_ssize_t j
        cdef double c, mean, variance
        for j in range(self.p):
            c = self.statistics[k, j]
            mean = self.statistics[k, self.width + j] / c if c else 0
            variance = self.statistics[k, 2 * self.width + j] / c - mean * mean if c else 0
            term[CENTRE * LANES] = mean
            term[CURVATURE * LANES] = self.rates[j] * c / ((c + 1) * (c + 1))
            term[OFFSET * LANES] = self.rates[j] * variance / (c + 1)
            term += 3 * LANES
