"""The blocked sampler for gates that need a value in every cell."""

import numpy as np

from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, BlockedSampler, Rows
from bnpreg._samplers.loops.sticks cimport stick_loops
from bnpreg._samplers.loops.tiles cimport GRAIN, TILE
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.variates cimport random_index


cdef class FeatureGate(Block):
    """A gate whose weights are a function of `features`, laid out by `as_columns`."""

    def __init__(self, Rows rows, features):
        self.stick_loops, self.features = stick_loops(), features
        self.members = np.zeros(rows.n_rows, np.intc)
        self.first_member = np.zeros(rows.n_components + 1, np.intc)

    cdef void refresh(self, Py_ssize_t width) noexcept nogil:
        pass

    cdef void list_members(self, Rows rows) noexcept nogil:
        cdef Py_ssize_t i, k, end = 0
        for k in range(rows.n_components):
            end += <Py_ssize_t>rows.counts[k]
            self.first_member[k] = end
        self.first_member[rows.n_components] = end
        for i in range(rows.n_rows - 1, -1, -1):
            self.first_member[rows.labels[i]] -= 1
            self.members[self.first_member[rows.labels[i]]] = i

    cdef void sum_out_labels(self, Rows rows, Py_ssize_t start, Py_ssize_t width, double* log_w,
                             double* out) noexcept nogil:
        self.stick_loops.log_sum(log_w, rows.n_active, width, out)


cdef class CompletingSampler(BlockedSampler):
    """A blocked sampler in which each incomplete row is one of a few completions, equally likely.

    Gate and expert read their features from slices of `table`. Row `incomplete[i]` takes the
    leading ones from `candidates[i]`, of shape (completions, features). Completions are proposed
    with the labels summed out, so a row can cross a sharp boundary between components.

    That costs two passes up to the last incomplete row, so such rows should come first.
    `positions` says where each of the user's rows went.
    """

    def __init__(self, Rows rows, blocks, start, table, incomplete, candidates,
                 positions=slice(None)):
        super().__init__(rows, blocks, start)
        [self.gate] = [block for block in self.blocks if isinstance(block, FeatureGate)]
        self.table, self.incomplete, self.candidates = table, incomplete, candidates
        self.positions = positions
        if len(incomplete):
            self.chosen = self.variable("completions", np.zeros(len(incomplete)), dtype=np.intc)
            self.proposed = np.zeros(len(incomplete), np.intc)
            self.current_fit, self.proposed_fit = np.zeros((2, rows.n_padded))

    def labels(self):
        return self.variables["labels"][self.positions]

    def set_state(self, state):
        super().set_state(state)
        for i in range(self.incomplete.shape[0]):
            self.place(i, self.chosen[i])

    def initialize(self, rng):
        if self.incomplete.shape[0]:
            n_rows, n_completions, _ = np.shape(self.candidates)
            self.set_state({"completions": rng.integers(n_completions, size=n_rows)})
        super().initialize(rng)

    def log_densities(self):
        """Each row's log p(y | x) as the last sweep left it, without the 2π."""
        cdef double[::1] out = np.zeros(self.rows.n_padded)
        self.measure_fit(self.rows.n_padded, &out[0])
        return np.asarray(out)[:self.rows.n_rows]

    cdef void place(self, Py_ssize_t i, Py_ssize_t candidate) noexcept nogil:
        cdef Py_ssize_t j, row = self.incomplete[i]
        for j in range(self.candidates.shape[2]):
            self.table[j, row] = self.candidates[i, candidate, j]

    cdef void measure_fit(self, Py_ssize_t stop, double* out) noexcept nogil:
        cdef Py_ssize_t tile, start, width
        for tile in range((stop + TILE - 1) // TILE):
            start = tile * TILE
            width = min(TILE, stop - start)
            self.score(start, width)
            self.gate.sum_out_labels(self.rows, start, width, &self.log_w[0, 0], out + start)

    cdef void complete(self, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t i, row
        if self.incomplete.shape[0] == 0:
            return
        cdef Py_ssize_t width = (self.incomplete[self.incomplete.shape[0] - 1] // GRAIN + 1) * GRAIN
        self.measure_fit(width, &self.current_fit[0])
        for i in range(self.incomplete.shape[0]):
            self.proposed[i] = random_index(rng, self.candidates.shape[1])
            self.place(i, self.proposed[i])
        self.gate.refresh(width)
        self.measure_fit(width, &self.proposed_fit[0])
        for i in range(self.incomplete.shape[0]):
            row = self.incomplete[i]
            if accept(rng, self.proposed_fit[row] - self.current_fit[row]):
                self.chosen[i] = self.proposed[i]
            else:
                self.place(i, self.chosen[i])
        self.gate.refresh(width)

    cdef void allocate(self, bitgen_t* rng) noexcept nogil:
        self.complete(rng)
        BlockedSampler.allocate(self, rng)
