"""The weighted mixture of Dirichlet processes."""

import numpy as np

from libc.math cimport exp
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.completions cimport FeatureGate
from bnpreg._samplers.gates.nested_weights cimport NestedWeights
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
    cdef double[::1] others, proposed, work
    cdef double height_shape, precision_mean, precision_sd

    def __init__(self, Rows rows, features, sites, n_bases, height_shape, precision_prior,
                 concentration, concentration_prior):
        d = len(features)
        super().__init__(features)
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
        self.kernels = aligned_zeros((n_bases, features.shape[1]))
        self.others, self.proposed, self.work = aligned_zeros((3, features.shape[1]))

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
        self.update_metric(rows, rng)
        for b in range(self.n_bases):
            self.update_base(rows, b, rng)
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
            for i in range(width):
                self.work[i] += self.kernels[b, start + i]
        self.stick_loops.logs(&self.work[0], width, &self.work[0])
        for i in range(width):
            out[i] -= self.work[i]

    cdef void weigh(self, Rows rows, Py_ssize_t anchor, double log_height,
                    double* out) noexcept nogil:
        self.stick_loops.distances(
            NULL, &self.features[0, 0], self.features.shape[1], &self.sites[anchor, 0],
            &self.precisions[0], self.sites.shape[1], rows.n_padded, out,
        )
        self.stick_loops.fractions(
            BELL, exp(log_height), out, rows.n_padded, out, &self.work[0], NULL
        )

    cdef void add_others(self, Rows rows, Py_ssize_t skipped) noexcept nogil:
        cdef Py_ssize_t b, i
        self.others[:] = 0
        for b in range(self.n_bases):
            for i in range(rows.n_rows if b != skipped else 0):
                self.others[i] += self.kernels[b, i]

    cdef double log_choices(self, Rows rows, Py_ssize_t b, const double* kernel) noexcept nogil:
        """The log probability of the rows' bases, if base b had this kernel."""
        cdef Py_ssize_t i, own
        cdef int n_sticks = self.n_sticks
        for i in range(rows.n_rows):
            own = rows.labels[i] // n_sticks
            self.work[i] = kernel[i] if own == b else self.kernels[own, i]
        for i in range(rows.n_rows):
            self.work[i] /= self.others[i] + kernel[i]
        for i in range(rows.n_rows, rows.n_padded):
            self.work[i] = 1
        self.stick_loops.logs(&self.work[0], rows.n_padded, &self.work[0])
        return self.stick_loops.total(&self.work[0], rows.n_padded)

    cdef void refresh(self, Rows rows) noexcept nogil:
        cdef Py_ssize_t j, b
        for j in range(self.sites.shape[1]):
            self.precisions[j] = exp(self.log_precisions[j])
        for b in range(self.n_bases):
            self.weigh(rows, self.anchors[b], self.log_heights[b], &self.kernels[b, 0])

    cdef double reweigh(self, Rows rows) noexcept nogil:
        self.refresh(rows)
        self.add_others(rows, 0)
        return self.log_choices(rows, 0, &self.kernels[0, 0])

    cdef void update_metric(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t _move, j
        cdef double old, proposed, log_ratio, current = self.reweigh(rows)
        for _move in range(METRIC_MOVES):
            j = random_index(rng, self.sites.shape[1])
            old = self.log_precisions[j]
            self.log_precisions[j] += step_size(rng) * normal(rng)
            log_ratio = normal_log_ratio(
                self.log_precisions[j], old, self.precision_mean, self.precision_sd
            )
            proposed = self.reweigh(rows)
            if accept(rng, proposed - current + log_ratio):
                current = proposed
            else:
                self.log_precisions[j] = old
        self.refresh(rows)

    cdef void update_base(self, Rows rows, Py_ssize_t b, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t move, anchor
        cdef double current, proposed, log_ratio, log_height, old
        self.add_others(rows, b)
        current = self.log_choices(rows, b, &self.kernels[b, 0])
        for move in range(BASE_MOVES):
            anchor = self.anchors[b]
            if move % 2 and self.moves_bases:
                anchor = random_index(rng, self.sites.shape[0])
            old = self.log_heights[b]
            log_height = old + 2 * step_size(rng) * normal(rng)
            if log_height < LEAST_LOG_HEIGHT:
                continue
            log_ratio = self.height_shape * (log_height - old) - exp(log_height) + exp(old)
            self.weigh(rows, anchor, log_height, &self.proposed[0])
            proposed = self.log_choices(rows, b, &self.proposed[0])
            if accept(rng, proposed - current + log_ratio):
                current, self.anchors[b], self.log_heights[b] = proposed, anchor, log_height
                memcpy(&self.kernels[b, 0], &self.proposed[0], rows.n_padded * sizeof(double))
