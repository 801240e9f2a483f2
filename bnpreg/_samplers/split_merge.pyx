"""Split-merge moves for the joint model."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, lgamma, log, log1p
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Rows
from bnpreg._samplers.experts.joint_normal cimport JointNormalExpert
from bnpreg._samplers.gates.categorical cimport CategoricalGate
from bnpreg._samplers.gates.dirichlet_process cimport DirichletProcessGate
from bnpreg._samplers.linalg cimport (
    cholesky,
    dot,
    invert_lower,
    log_diagonal,
    mirror,
    square_lower,
)
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.variates cimport exponential, random_index, uniform
from bnpreg._samplers.vector_rows cimport VectorRows


@cython.final
cdef class SplitMerge(Block):
    """Sequentially allocated splits and merges (Dahl and Newcomb, 2022).

    Two rows are picked at random. If they share a cluster, its other rows are dealt between
    them in random order by their predictive densities; if not, their clusters are merged.
    Weights and atoms are integrated out, so this block must come before those that draw them.
    """

    cdef DirichletProcessGate gate
    cdef JointNormalExpert expert
    cdef CategoricalGate levels
    cdef Py_ssize_t d, n_proposals
    cdef double prior_log_determinant
    cdef double[:, ::1] prior_inverse
    cdef double[::1] scores  # each cluster's term in the log posterior
    cdef double[::1] v, pooled
    cdef int[::1] members
    cdef unsigned char[::1] sides

    # The two clusters being dealt: posterior means, inverse scales and so on.
    cdef double[::1] count, log_determinant, log_height, squares
    cdef double[:, ::1] mean, error, gain, level_counts, column_counts
    cdef double[:, :, ::1] inverse, sums

    def __init__(self, Rows rows, gate, levels, expert, n_proposals):
        self.gate, self.levels, self.expert = gate, levels, expert
        d = self.d = self.expert.d
        self.n_proposals = n_proposals if rows.n_rows > 1 else 0
        self.prior_inverse = np.zeros((d, d))
        self.scores = np.zeros(rows.n_components)
        self.v, self.pooled = np.zeros(d), np.zeros(self.levels.n_slots + 1)
        self.members = np.zeros(rows.n_rows, np.intc)
        self.sides = np.zeros(rows.n_rows, np.uint8)
        self.count, self.log_determinant, self.log_height, self.squares = np.zeros((4, 2))
        self.mean, self.error, self.gain = np.zeros((3, 2, d))
        self.level_counts = np.zeros((2, self.levels.n_slots + 1))
        self.column_counts = np.zeros((2, self.levels.n_columns))
        self.inverse, self.sums = np.zeros((2, 2, d, d))

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t first, second, _proposal
        cdef double* factor = &self.expert.matrix[0, 0]
        self.expert.matrix[:, :] = self.expert.scale
        cholesky(factor, self.d)
        self.prior_log_determinant = 2 * log_diagonal(factor, self.d)
        invert_lower(factor, self.d)
        square_lower(factor, &self.prior_inverse[0, 0], self.d)
        mirror(&self.prior_inverse[0, 0], self.d)
        self.refresh(<VectorRows>rows)
        for _proposal in range(self.n_proposals):
            first = random_index(rng, rows.n_rows)
            second = (first + 1 + random_index(rng, rows.n_rows - 1)) % rows.n_rows
            if rows.labels[first] == rows.labels[second]:
                self.try_split(<VectorRows>rows, first, second, rng)
            else:
                self.try_merge(<VectorRows>rows, first, second, rng)
        return 0

    cdef void refresh(self, VectorRows rows) noexcept nogil:
        cdef Py_ssize_t k
        rows.count()
        self.expert.gather(rows)
        self.levels.gather(rows)
        for k in range(rows.n_components):
            if rows.counts[k]:
                self.expert.posterior_scale(k, -1)
                self.scores[k] = self.score(rows.counts[k], &self.levels.counts[k, 0])

    cdef double score(self, double count, const double* level_counts) noexcept nogil:
        """A cluster's term in the log posterior; its posterior scale is the expert's `matrix`."""
        cdef double df = self.expert.df
        cdef double* factor = &self.expert.matrix[0, 0]
        cdef Py_ssize_t a
        cholesky(factor, self.d)
        cdef double total = (
            log(self.gate.concentration[0]) + lgamma(count)
            + df / 2 * self.prior_log_determinant - (df + count) * log_diagonal(factor, self.d)
            - self.d / 2.0 * log1p(count / self.expert.shrinkage[0])
        )
        for a in range(self.d):
            total += lgamma((df + count - a) / 2) - lgamma((df - a) / 2)
        return total + self.levels.log_marginal(level_counts)

    cdef void try_merge(self, VectorRows rows, Py_ssize_t first, Py_ssize_t second,
                        bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t i, kept = rows.labels[first], lost = rows.labels[second]
        for i in range(self.levels.n_slots):
            self.pooled[i] = self.levels.counts[kept, i] + self.levels.counts[lost, i]
        self.expert.posterior_scale(kept, lost)
        cdef double merged = self.score(rows.counts[kept] + rows.counts[lost], &self.pooled[0])
        # The reverse split must be at least this probable, which most pairs cannot be.
        cdef double needed = self.scores[kept] + self.scores[lost] - merged - exponential(rng)
        if needed < 0 and self.deal(rows, first, second, needed, rng) > needed:
            for i in range(rows.n_rows):
                if rows.labels[i] == lost:
                    rows.labels[i] = kept
            self.refresh(rows)

    cdef void try_split(self, VectorRows rows, Py_ssize_t first, Py_ssize_t second,
                        bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t i, side, k = rows.labels[first], free = 0
        while free < rows.n_components and rows.counts[free]:
            free += 1
        if free == rows.n_components:
            return
        cdef double log_ratio = -self.deal(rows, first, second, -INFINITY, rng) - self.scores[k]
        for side in range(2):
            self.expert.matrix[:, :] = self.sums[side]
            log_ratio += self.score(self.count[side], &self.level_counts[side, 0])
        if accept(rng, log_ratio):
            rows.labels[second] = free
            for i in range(<Py_ssize_t>rows.counts[k] - 2):
                if self.sides[i]:
                    rows.labels[self.members[i]] = free
            self.refresh(rows)

    cdef double deal(self, VectorRows rows, Py_ssize_t first, Py_ssize_t second, double needed,
                     bitgen_t* rng) noexcept nogil:
        """The log probability of a new split, or else of the present one, until below `needed`."""
        cdef int left = rows.labels[first], right = rows.labels[second]
        cdef Py_ssize_t i, j, row, side, size = 0
        cdef double odds, log_probability = 0
        for i in range(rows.n_rows):
            self.members[size] = i
            size += (
                ((rows.labels[i] == left) | (rows.labels[i] == right))
                & (i != first) & (i != second)
            )
        for side in range(2):
            row = second if side else first
            self.clear(side)
            self.expert.read(rows, row, &self.expert.location[0], &self.v[0])
            self.log_predictive(side, row)
            self.join(side, row)
        for i in range(size):
            j = i + random_index(rng, size - i)
            self.members[i], self.members[j] = self.members[j], self.members[i]
            row = self.members[i]
            self.expert.read(rows, row, &self.expert.location[0], &self.v[0])
            odds = self.log_predictive(1, row) - self.log_predictive(0, row)
            odds = exp(min(max(odds, -600), 600))
            side = uniform(rng) * (1 + odds) < odds if left == right else rows.labels[row] == right
            log_probability += log((odds if side else 1) / (1 + odds))
            if log_probability <= needed:
                break
            self.sides[i] = side
            self.join(side, row)
        return log_probability

    cdef void clear(self, Py_ssize_t side) noexcept nogil:
        self.count[side] = self.log_determinant[side] = 0
        self.mean[side, :] = 0
        self.level_counts[side, :] = 0
        self.column_counts[side, :] = 0
        self.inverse[side, :, :] = self.prior_inverse
        self.sums[side, :, :] = self.expert.scale

    cdef double log_predictive(self, Py_ssize_t side, Py_ssize_t row) noexcept nogil:
        """Roughly the log weight of `v` on one side; only the proposal depends on it."""
        cdef Py_ssize_t a, j, slot, d = self.d
        cdef double size = self.expert.shrinkage[0] + self.count[side], probability = 1
        for a in range(d):
            self.error[side, a] = self.v[a] - self.mean[side, a]
        for a in range(d):
            self.gain[side, a] = dot(&self.inverse[side, a, 0], &self.error[side, 0], d)
        self.squares[side] = log(
            1 + max(dot(&self.gain[side, 0], &self.error[side, 0], d), 0) * size / (size + 1)
        )
        for j in range(self.levels.n_columns):
            slot = self.levels.slots[row, j]
            if slot < self.levels.n_slots:
                probability *= (self.levels.prior + self.level_counts[side, slot]) / (
                    self.column_counts[side, j] + self.levels.prior
                    * (self.levels.first_slot[j + 1] - self.levels.first_slot[j])
                )
        return (
            self.log_height[side] + (log(max(probability, 1e-300)) if probability < 1 else 0)
            - (self.expert.df + self.count[side] + 1) / 2 * self.squares[side]
        )

    cdef void join(self, Py_ssize_t side, Py_ssize_t row) noexcept nogil:
        """Add `v` to one side, from what `log_predictive` left."""
        cdef Py_ssize_t a, b, j, d = self.d
        cdef double size = self.expert.shrinkage[0] + self.count[side]
        cdef double weight = size / (size + 1)
        cdef double* error = &self.error[side, 0]
        cdef double* gain = &self.gain[side, 0]
        cdef double step = weight / (1 + max(dot(gain, error, d), 0) * weight)
        for a in range(d):
            self.mean[side, a] += error[a] * (1 - weight)
            for b in range(d):
                self.inverse[side, a, b] -= step * gain[a] * gain[b]
            for b in range(a + 1):
                self.sums[side, a, b] += weight * error[a] * error[b]
            self.sums[side, a, a] += self.expert.nugget[a]
        for j in range(self.levels.n_columns):
            self.level_counts[side, self.levels.slots[row, j]] += 1
            self.column_counts[side, j] += self.levels.slots[row, j] < self.levels.n_slots
        self.count[side] += 1
        self.log_determinant[side] += self.squares[side]
        weight = (self.expert.df + self.count[side] - (d - 1) / 2.0) * (size + 1) / (size + 2)
        self.log_height[side] = (
            log(self.count[side]) + (d * log(weight) - self.log_determinant[side]) / 2
        )
