"""The common-atoms model: a trial whose patients come from the clusters of a historical cohort."""

import numpy as np

from libc.math cimport INFINITY, exp
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport BlockedSampler, Rows
from bnpreg._samplers.gates.grouped cimport (
    GroupGate,
    Positive,
    dirichlet_evidence,
    log_rising,
    widen,
)
from bnpreg._samplers.independent_kernel cimport KernelPrior, draw_kernel, read_kernel_prior
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.variates cimport uniform

cdef enum:
    HISTORY, TRIAL


cdef class CommonAtomsGate(GroupGate):
    """Two arms that share their clusters' covariate kernels (Chandra et al., 2023), with weights

        π_history ~ Dirichlet(α_history / K) on all K clusters
        π_trial ~ Dirichlet(α_trial / L) on the L clusters that hold historical rows

    `arms` is sorted, the history (0) first. Cluster k of arm s is component s K + k, so each
    arm has its own atoms for y. The weights are integrated out, and `log_weights` stays zero.
    `features`, `n_numeric` and `n_levels` are as independent_kernel.pxd describes.
    """

    cdef Positive history_mass, trial_mass
    cdef KernelPrior kernel_prior
    cdef const double[:, ::1] features
    cdef Py_ssize_t n_numeric, n_held  # the latter is L
    cdef const Py_ssize_t[::1] n_levels
    cdef double[:, ::1] coef, sums  # (cluster, feature)
    cdef double[::1] log_trial  # the probability of the trial's labels for each L
    cdef double[::1] chances

    def __init__(self, arms, n_clusters, features, n_numeric, n_levels, prior):
        super().__init__(arms, np.bincount(arms) / len(arms), 2, 0, n_clusters)
        self.features, self.n_numeric, self.n_levels = features, n_numeric, n_levels
        self.history_mass = self.declare("history_concentration", prior)
        self.trial_mass = self.declare("trial_concentration", prior)
        self.kernel_prior = read_kernel_prior(prior["kernel"])
        self.sums = np.zeros((n_clusters, len(features)))
        self.coef = self.variable("kernel_coef", self.sums, record=True)
        self.log_trial, self.chances = np.zeros((2, n_clusters + 2))

    def draw(self, Rows rows, rng):
        history, trial = np.bincount(rows.labels, minlength=rows.n_components).reshape(2, -1)
        held = history > 0
        jumps = rng.gamma([
            history + self.history_mass.value[0] / self.n_own,
            trial + self.trial_mass.value[0] * held / held.sum(),
        ])
        draw = {name: self.variables[name].copy() for name in self.recorded}
        return draw | {"weights": jumps / jumps.sum(axis=1, keepdims=True)}

    cdef void draw_weights(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t i, j, k
        self.n_held = 0
        for k in range(self.n_own):
            self.n_held += self.counts[HISTORY, k] > 0
        self.resample(&self.history_mass, rng)
        self.resample(&self.trial_mass, rng)
        for k in range(1, self.n_own + 1):
            self.log_trial[k] = self.trial_evidence(k)

        self.sums[:, :] = 0
        for i in range(rows.n_rows):
            k = rows.labels[i] - self.group[i] * self.n_own
            for j in range(self.features.shape[0]):
                self.sums[k, j] += self.features[j, i]
        for k in range(self.n_own):
            draw_kernel(rng, self.kernel_prior, self.n_numeric, self.n_levels,
                        &self.sums[k, 0], &self.coef[k, 0])

    cdef double trial_evidence(self, Py_ssize_t n_held) noexcept nogil:
        cdef Py_ssize_t k
        cdef double mass = self.trial_mass.value[0], total = -log_rising(mass, self.sizes[TRIAL])
        for k in range(self.n_own):
            total += log_rising(mass / n_held, self.counts[TRIAL, k])
        return total

    cdef double log_marginal(self, Positive* parameter) noexcept nogil:
        if parameter == &self.trial_mass:
            return self.trial_evidence(self.n_held)
        return dirichlet_evidence(parameter.value[0], &self.counts[HISTORY, 0], self.n_own)

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef double kernel[TILE]
        cdef Py_ssize_t a, i
        for a in range(rows.n_active):
            self.loops.linear(&self.coef[a % self.n_own, 0], 1, &self.features[0, start],
                              self.features.shape[1], self.features.shape[0], width, kernel)
            for i in range(width):
                log_w[a * TILE + i] += kernel[i]

    cdef Py_ssize_t move(self, Py_ssize_t arm, Py_ssize_t old, const double* log_likelihood,
                         bitgen_t* rng) noexcept nogil:
        """Redraw a row's cluster given the others'. Its likelihoods lie TILE apart."""
        cdef Py_ssize_t k, new = 0
        cdef double* counts = &self.counts[arm, 0]
        cdef double occupied, empty, total = 0, top = -INFINITY
        if arm == HISTORY and counts[old] == 1 and self.counts[TRIAL, old]:
            return old
        counts[old] -= 1
        if arm == TRIAL:
            occupied, empty = self.trial_mass.value[0] / self.n_held, 0
        else:
            self.n_held -= counts[old] == 0
            occupied = self.history_mass.value[0] / self.n_own
            # Opening a cluster changes L, and with it the probability of the trial's labels.
            empty = occupied * exp(self.log_trial[self.n_held + 1] - self.log_trial[self.n_held])
        for k in range(self.n_own):
            if empty or self.counts[HISTORY, k]:
                top = max(top, log_likelihood[k * TILE])
        for k in range(self.n_own):
            if -25 < log_likelihood[k * TILE] - top <= 0:
                total += exp(log_likelihood[k * TILE] - top) * (
                    counts[k] + occupied if self.counts[HISTORY, k] else empty
                )
            self.chances[k] = total
        total *= uniform(rng)
        while new < self.n_own - 1 and self.chances[new] <= total:
            new += 1
        self.n_held += arm == HISTORY and counts[new] == 0
        counts[new] += 1
        return new


cdef class CommonAtomsSampler(BlockedSampler):
    """Atoms given labels as in any blocked sampler, then labels one at a time."""

    cdef CommonAtomsGate gate

    def __init__(self, Rows rows, expert, CommonAtomsGate gate, start):
        super().__init__(rows, [expert, gate], start)
        self.gate = gate

    cdef void allocate(self, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t tile, start, stop, i, arm, first
        for tile in range((self.rows.n_rows + TILE - 1) // TILE):
            start = tile * TILE
            stop = min(start + TILE, self.rows.n_rows)
            self.gate.narrow(self.rows, start)
            self.score(start, min(TILE, self.rows.n_padded - start))
            for i in range(start, stop):
                arm = self.gate.group[i]
                first = arm * self.gate.n_own
                self.rows.labels[i] = first + self.gate.move(
                    arm, self.rows.labels[i] - first,
                    &self.log_w[first - self.rows.active[0], i - start], rng
                )
            self.expert.impute(self.rows, start, stop, rng)
        widen(self.rows)
