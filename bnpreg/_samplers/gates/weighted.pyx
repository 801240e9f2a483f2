"""The weighted mixture of Dirichlet processes."""

import numpy as np

from libc.math cimport exp
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.completions cimport FeatureGate
from bnpreg._samplers.gates.nested_weights cimport NestedWeights
from bnpreg._samplers.linalg cimport add_multiple
from bnpreg._samplers.loops.sticks cimport BELL
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.metropolis cimport accept, normal_log_ratio, step_size
from bnpreg._samplers.variates cimport normal, random_index

from bnpreg._samplers.sampler import aligned_zeros

cdef enum:
    BASE_MOVES = 4
    METRIC_MOVES = 3

cdef double LEAST_LOG_HEIGHT = -200  # where the prior is cut, so that γ K stays a normal number


cdef class WeightedGate(FeatureGate):
    """G_x = Σ_b γ_b K(x, x_b) G_b / Σ_b γ_b K(x, x_b) (Dunson, Pillai and Park, 2007).

    Base b sits at x_b, a uniformly chosen row of `sites`; with as many bases as sites, each
    has its own. γ_b ~ Gamma(height_shape), and the Dirichlet process G_b owns consecutive
    components. K = exp(-Σ_j ψ_j (x_j - x_bj)²), with log ψ_j ~ N(*precision_prior), by mean and
    standard deviation.
    """

    cdef NestedWeights weights
    cdef Py_ssize_t n_bases, n_sticks
    cdef const double[:, ::1] sites
    cdef int[::1] anchors
    cdef bint moves_bases
    cdef double[::1] log_heights, log_precisions, precisions
    cdef double[:, ::1] kernels  # (base, row): γ K
    cdef double[:, ::1] later  # the sum of that over the bases after each
    cdef double[::1] earlier, proposed, work
    cdef double height_shape, precision_mean, precision_sd

    def __init__(self, Rows rows, features, sites, n_bases, height_shape, precision_prior,
                 concentration, concentration_prior):
        d = len(features)
        super().__init__(rows, features)
        self.n_bases, self.n_sticks = n_bases, rows.n_components // n_bases
        self.sites, self.height_shape = sites, height_shape
        self.precision_mean, self.precision_sd = precision_prior
        self.weights = NestedWeights(
            self, "", n_bases, self.n_sticks, concentration, concentration_prior
        )
        self.anchors = self.variable("anchors", np.arange(n_bases) % len(sites), dtype=np.intc)
        self.moves_bases = n_bases != len(sites)
        self.log_heights = self.variable("log_heights", np.zeros(n_bases), record=True)
        self.log_precisions = self.variable(
            "log_precisions", np.full(d, self.precision_mean), record=True
        )
        self.precisions = np.zeros(d)
        self.kernels, self.later = aligned_zeros((2, n_bases, features.shape[1]))
        self.earlier, self.proposed, self.work = aligned_zeros((3, features.shape[1]))

    def initialize(self, Rows rows, rng):
        if not self.moves_bases:
            return
        bases = np.asarray(rows.labels) // self.n_sticks
        features = np.asarray(self.features)[:, :rows.n_rows].T
        self.variables["anchors"][:] = rng.integers(len(self.sites), size=self.n_bases)
        for b in np.unique(bases):
            offsets = np.asarray(self.sites) - features[bases == b].mean(axis=0)
            self.variables["anchors"][b] = np.square(offsets).sum(axis=1).argmin()

    def draw(self, Rows rows, rng):
        return super().draw(rows, rng) | {"knots": np.asarray(self.sites)[self.anchors]}

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t b
        self.list_members(rows)
        self.update_metric(rows, rng)
        self.earlier[:] = 0
        for b in range(self.n_bases):
            self.update_base(rows, b, rng)
            add_multiple(&self.earlier[0], 1, &self.kernels[b, 0], rows.n_rows)
        self.weights.update(&rows.counts[0], rng)
        return 0

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef Py_ssize_t b, h, i
        cdef double log_weight
        for b in range(self.n_bases):
            self.stick_loops.logs(&self.kernels[b, start], width, &self.work[0])
            for h in range(self.n_sticks):
                log_weight = self.weights.log_weights[b, h]
                for i in range(width):
                    log_w[i] += self.work[i] + log_weight
                log_w += TILE

    cdef void sum_out_labels(self, Rows rows, Py_ssize_t start, Py_ssize_t width, double* log_w,
                             double* out) noexcept nogil:
        cdef Py_ssize_t b, i
        FeatureGate.sum_out_labels(self, rows, start, width, log_w, out)
        for i in range(width):
            self.work[i] = 0
        for b in range(self.n_bases):
            add_multiple(&self.work[0], 1, &self.kernels[b, start], width)
        self.stick_loops.logs(&self.work[0], width, &self.work[0])
        for i in range(width):
            out[i] -= self.work[i]

    cdef void weigh(self, Py_ssize_t anchor, double log_height, Py_ssize_t width,
                    double* out) noexcept nogil:
        self.stick_loops.distances(
            NULL, &self.features[0, 0], self.features.shape[1], &self.sites[anchor, 0],
            &self.precisions[0], self.sites.shape[1], width, out,
        )
        self.stick_loops.fractions(BELL, exp(log_height), out, width, out, &self.work[0], NULL)

    cdef void refresh(self, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t j, b
        for j in range(self.sites.shape[1]):
            self.precisions[j] = exp(self.log_precisions[j])
        for b in range(self.n_bases):
            self.weigh(self.anchors[b], self.log_heights[b], width, &self.kernels[b, 0])

    # The rows' bases have probability ∏ γ K / Σ_b γ K. These give the logarithms of its parts.

    cdef double log_own(self, Py_ssize_t b, const double* kernel) noexcept nogil:
        cdef Py_ssize_t i, first = self.first_member[b * self.n_sticks]
        cdef Py_ssize_t count = self.first_member[(b + 1) * self.n_sticks] - first
        for i in range(count):
            self.work[i] = kernel[self.members[first + i]]
        return self.stick_loops.log_product(&self.work[0], count)

    cdef double log_totals(self, Rows rows, const double* kernel,
                           const double* others) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(rows.n_rows):
            self.work[i] = kernel[i] + others[i]
        return self.stick_loops.log_product(&self.work[0], rows.n_rows)

    cdef double reweigh(self, Rows rows) noexcept nogil:
        """Recompute `kernels` and `later`, and return the log probability of the rows' bases."""
        cdef Py_ssize_t b, i
        cdef double total = 0
        self.refresh(rows.n_padded)
        self.later[self.n_bases - 1, :] = 0
        for b in range(self.n_bases - 1, -1, -1):
            total += self.log_own(b, &self.kernels[b, 0])
            for i in range(rows.n_rows if b else 0):
                self.later[b - 1, i] = self.later[b, i] + self.kernels[b, i]
        return total - self.log_totals(rows, &self.kernels[0, 0], &self.later[0, 0])

    cdef void update_metric(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t _move, j
        cdef bint stale = False
        cdef double old, proposed, log_ratio, current = self.reweigh(rows)
        for _move in range(METRIC_MOVES):
            j = random_index(rng, self.sites.shape[1])
            old = self.log_precisions[j]
            self.log_precisions[j] += step_size(rng) * normal(rng)
            log_ratio = normal_log_ratio(
                self.log_precisions[j], old, self.precision_mean, self.precision_sd
            )
            proposed = self.reweigh(rows)
            stale = not accept(rng, proposed - current + log_ratio)
            if stale:
                self.log_precisions[j] = old
            else:
                current = proposed
        if stale:
            self.reweigh(rows)

    cdef void update_base(self, Rows rows, Py_ssize_t b, bitgen_t* rng) noexcept nogil:
        """Move γ_b alone, and with the base's row. This spoils `later[b]`."""
        cdef Py_ssize_t move, anchor, i
        cdef double current, proposed, log_ratio, log_height, old, ratio
        cdef double* kernel = &self.kernels[b, 0]
        cdef double* others = &self.later[b, 0]
        cdef double* trial = &self.proposed[0]
        add_multiple(others, 1, &self.earlier[0], rows.n_rows)
        current = self.log_own(b, kernel) - self.log_totals(rows, kernel, others)
        for move in range(BASE_MOVES):
            anchor, old = self.anchors[b], self.log_heights[b]
            log_height = old + 2 * step_size(rng) * normal(rng)
            if log_height < LEAST_LOG_HEIGHT:
                continue
            if move % 2 and self.moves_bases:
                anchor = random_index(rng, self.sites.shape[0])
                self.weigh(anchor, log_height, rows.n_padded, trial)
            else:
                ratio = exp(log_height - old)
                for i in range(rows.n_padded):
                    trial[i] = ratio * kernel[i]
            log_ratio = self.height_shape * (log_height - old) - exp(log_height) + exp(old)
            proposed = self.log_own(b, trial) - self.log_totals(rows, trial, others)
            if accept(rng, proposed - current + log_ratio):
                current, self.anchors[b], self.log_heights[b] = proposed, anchor, log_height
                memcpy(kernel, trial, rows.n_padded * sizeof(double))
