"""What the gates for related groups share: a table of weights, and a driver that exploits it."""

import numpy as np

from libc.math cimport exp, fabs, fmax, log
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, BlockedSampler, Rows
from bnpreg._samplers.discrete cimport IMPOSSIBLE, draw_index, normalize
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.variates cimport exponential, log_gamma, uniform


cdef class GroupGate(Block):
    """Weights that depend on a row's group.

    Each group draws from a *unit*: itself, or a cluster of groups. The first `n_shared`
    components are open to all units, and then each unit has `n_own`. A unit numbers its
    components *locally*: the shared ones, then its own.

    `groups` must be sorted, with -1 last for rows whose group is unknown. Such a row belongs
    to group j with probability `shares[j]`.
    """

    def __init__(self, groups, shares, n_units, n_shared, n_own):
        self.n_groups, self.n_units = len(shares), n_units
        self.n_shared, self.n_own, self.n_local = n_shared, n_own, n_shared + n_own
        self.n_known = np.count_nonzero(groups >= 0)
        self.group = np.maximum(groups, 0).astype(np.intc)
        self.unit = np.arange(self.n_groups, dtype=np.intc)
        self.shares = shares
        self.log_weights = self.variable("log_weights", np.zeros((n_units, self.n_local)))
        self.counts = np.zeros((n_units, self.n_local))
        self.sizes = np.zeros(n_units)
        self.pooled = np.zeros(n_shared)
        self.log_average = np.zeros(n_shared + n_units * n_own)
        self.odds = np.zeros(self.n_groups)
        self.present = np.zeros(n_units, np.uint8)

    cdef Positive declare(self, name, prior):
        """Record `prior[name]`; if that is None, learn it under `prior[name + "_prior"]`."""
        cdef Positive parameter
        parameter.learned = prior[name] is None
        parameter.shape, parameter.rate = prior[name + "_prior"]
        initial = parameter.shape / parameter.rate if parameter.learned else prior[name]
        cdef double[::1] value = self.variable(name, initial, record=True)
        parameter.value = &value[0]
        return parameter

    def draw(self, Rows rows, rng):
        return super().draw(rows, rng) | {
            "weights": np.exp(self.variables["log_weights"]),
            "new_weights": self.new_weights(rng),
        }

    def new_weights(self, rng):
        """A new group's expected weights: on the shared components, then on the last others."""
        raise NotImplementedError

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t j, k, c, first
        self.tally(rows, rng)
        self.draw_weights(rows, rng)
        if self.n_known < rows.n_rows:
            self.log_average[:] = 0
            for j in range(self.n_groups):
                first = self.unit[j] * self.n_own
                for c in range(self.n_local):
                    k = c if c < self.n_shared else first + c
                    self.log_average[k] += self.shares[j] * exp(self.log_weights[self.unit[j], c])
            for k in range(rows.n_components):
                self.log_average[k] = fmax(log(self.log_average[k]), IMPOSSIBLE)
        return 0

    cdef void draw_weights(self, Rows rows, bitgen_t* rng) noexcept nogil:
        pass

    cdef double log_marginal(self, Positive* parameter) noexcept nogil:
        return 0

    cdef void tally(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Count the labels in each unit, drawing the unknown groups on the way."""
        cdef Py_ssize_t i, j, k, unit
        for i in range(self.n_known, rows.n_rows):
            for j in range(self.n_groups):
                self.odds[j] = log(self.shares[j]) + self.log_weight(self.unit[j], rows.labels[i])
            self.group[i] = draw_index(rng, &self.odds[0], self.n_groups)
        self.counts[:, :] = 0
        self.sizes[:] = 0
        for i in range(rows.n_rows):
            k, unit = rows.labels[i], self.unit[self.group[i]]
            self.counts[unit, k if k < self.n_shared else k - unit * self.n_own] += 1
            self.sizes[unit] += 1
        for k in range(self.n_shared):
            self.pooled[k] = rows.counts[k]

    cdef double log_weight(self, Py_ssize_t unit, Py_ssize_t k) noexcept nogil:
        if k >= self.n_shared:
            k -= unit * self.n_own
            if not self.n_shared <= k < self.n_local:
                return IMPOSSIBLE
        return self.log_weights[unit, k]

    cdef void narrow(self, Rows rows, Py_ssize_t start) noexcept nogil:
        """Leave active only the components that the tile's rows can join."""
        cdef Py_ssize_t i, j, stop = min(start + TILE, rows.n_rows)
        self.present[:] = False
        if stop > self.n_known:
            for j in range(self.n_groups):
                self.present[self.unit[j]] = True
        else:
            for i in range(start, stop):
                self.present[self.unit[self.group[i]]] = True
        self.activate(rows)

    cdef void activate(self, Rows rows) noexcept nogil:
        """List the components that have some weight in a `present` unit."""
        cdef Py_ssize_t c, unit
        cdef int* active = &rows.active[0]
        cdef Py_ssize_t n_active = 0
        for c in range(self.n_shared):
            active[c] = False  # flags for now, compacted below
        for unit in range(self.n_units):
            if self.present[unit]:
                for c in range(self.n_shared):
                    active[c] |= self.log_weights[unit, c] > NEGLIGIBLE
        for c in range(self.n_shared):
            if active[c]:
                active[n_active] = c
                n_active += 1
        for unit in range(self.n_units):
            if self.present[unit]:
                for c in range(self.n_shared, self.n_local):
                    if self.log_weights[unit, c] > NEGLIGIBLE:
                        active[n_active] = unit * self.n_own + c
                        n_active += 1
        rows.n_active = n_active

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef Py_ssize_t a, i, last, first = 0
        cdef Py_ssize_t known = max(0, min(width, self.n_known - start))
        cdef double value
        while first < known:
            last = first + 1
            while last < known and self.group[start + last] == self.group[start + first]:
                last += 1
            for a in range(rows.n_active):
                value = self.log_weight(self.unit[self.group[start + first]], rows.active[a])
                for i in range(first, last):
                    log_w[a * TILE + i] += value
            first = last
        for a in range(rows.n_active):
            for i in range(known, min(width, rows.n_rows - start)):
                log_w[a * TILE + i] += self.log_average[rows.active[a]]

    cdef void resample(self, Positive* parameter, bitgen_t* rng) noexcept nogil:
        """Slice-sample the logarithm, shrinking a wide window placed at random (Neal, 2003)."""
        if not parameter.learned:
            return
        cdef double current = log(parameter.value[0]), proposal
        cdef double level = self.log_posterior(parameter, current) - exponential(rng)
        cdef double low = current - 3 * uniform(rng)
        cdef double high = low + 3
        while high - low > 1e-9:
            proposal = low + (high - low) * uniform(rng)
            if fabs(proposal) < 40 and self.log_posterior(parameter, proposal) > level:
                return
            if proposal < current:
                low = proposal
            else:
                high = proposal
        parameter.value[0] = exp(current)

    cdef double log_posterior(self, Positive* parameter, double log_value) noexcept nogil:
        """Set the parameter, and return the log density of its logarithm."""
        cdef double value = exp(log_value)
        parameter.value[0] = value
        return parameter.shape * log_value - parameter.rate * value + self.log_marginal(parameter)


cdef class GroupedSampler(BlockedSampler):
    """A blocked sampler in which a sweep's cost does not grow with the number of groups.

    It takes the rows sorted by group, so that a tile meets few groups and needs only their
    components. `positions` says where each of the user's rows went.
    """

    cdef GroupGate gate
    cdef object positions

    def __init__(self, Rows rows, expert, GroupGate gate, start, positions):
        # The gate comes last, since it may move with the labels summed out.
        super().__init__(rows, [expert, gate], start)
        self.gate, self.positions = gate, positions

    def labels(self):
        return self.variables["labels"][self.positions]

    def log_weights(self):
        try:
            return super().log_weights()
        finally:
            widen(self.rows)

    cdef void score(self, Py_ssize_t start, Py_ssize_t width) noexcept nogil:
        self.gate.narrow(self.rows, start)
        BlockedSampler.score(self, start, width)

    cdef void allocate(self, bitgen_t* rng) noexcept nogil:
        BlockedSampler.allocate(self, rng)
        widen(self.rows)


cdef void widen(Rows rows) noexcept nogil:
    """Make every component active again."""
    cdef Py_ssize_t k
    rows.n_active = rows.n_components
    for k in range(rows.n_components):
        rows.active[k] = k


cdef void log_dirichlet(bitgen_t* rng, double mass, const double* counts, Py_ssize_t size,
                        double* out) noexcept nogil:
    """The logarithms of a draw of Dirichlet(mass / size + counts)."""
    cdef Py_ssize_t k
    for k in range(size):
        out[k] = log_gamma(rng, mass / size + counts[k])
    normalize(out, size)


cdef double dirichlet_evidence(double mass, const double* counts, Py_ssize_t size) noexcept nogil:
    """The log probability of labels with these counts, under Dirichlet(mass / size) weights."""
    cdef Py_ssize_t k
    cdef double result = 0, total = 0
    for k in range(size):
        result += log_rising(mass / size, counts[k])
        total += counts[k]
    return result - log_rising(mass, total)
