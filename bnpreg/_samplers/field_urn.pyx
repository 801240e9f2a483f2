"""Clustering long vectors with their atoms integrated out."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, fmax, lgamma, log, log1p
from numpy.random cimport bitgen_t

from bnpreg._samplers.linalg cimport dot
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.variates cimport bit_generator, random_index, uniform


@cython.final
cdef class FieldUrn:
    """Gibbs and split-merge moves on `labels`, which are changed in place, for

        z_r | k ~ N(θ_k, s_k² I),   θ_k ~ N(0, s_k² diag(spectrum)),   s_k² ~ InvGamma(shape, rate)

    under a Dirichlet process of mass `concentration`. `variance_prior` is (shape, rate), or
    None to fix s_k at 1. Slots beyond the `n_slots` clusters are scratch for proposals.
    """

    cdef const double[:, ::1] z
    cdef const double[::1] spectrum
    cdef int[::1] labels
    cdef Py_ssize_t n, d, n_slots
    cdef double log_mass, shape, rate
    cdef Py_ssize_t[::1] counts, members, sides
    cdef double[::1] norms, squares, scores, trial, odds, vector
    cdef double[:, ::1] sums
    # By cluster size, filled when first needed:
    cdef unsigned char[::1] tabulated
    cdef double[:, ::1] shrinkage
    cdef double[::1] constant

    def __init__(self, z, labels, n_slots, spectrum, concentration, variance_prior):
        self.z, self.labels, self.n_slots, self.spectrum = z, labels, n_slots, spectrum
        self.n, self.d = z.shape
        self.log_mass = log(concentration)
        self.shape, self.rate = variance_prior or (0, 0)
        self.counts = np.zeros(n_slots + 3, np.intp)
        self.members, self.sides = np.empty((2, self.n), np.intp)
        self.squares, self.scores, self.trial, self.odds = np.zeros((4, n_slots + 3))
        self.norms, self.vector = np.einsum("ij,ij->i", z, z), np.empty(self.d)
        self.sums = np.zeros((n_slots + 3, self.d))
        self.tabulated = np.zeros(self.n + 1, np.uint8)
        self.shrinkage, self.constant = np.empty((self.n + 1, self.d)), np.empty(self.n + 1)

    def run(self, rng, Py_ssize_t n_proposals):
        cdef bitgen_t* stream = bit_generator(rng)
        cdef Py_ssize_t i, k, _proposal
        with nogil:
            for i in range(self.n):
                self.add(self.labels[i], i, 1)
            for k in range(self.n_slots):
                self.scores[k] = self.score(k, -1)
            for _proposal in range(n_proposals if self.n > 1 else 0):
                self.split_or_merge(stream)
            for i in range(self.n):
                self.move(i, stream)

    cdef void add(self, Py_ssize_t k, Py_ssize_t i, int sign) noexcept nogil:
        cdef Py_ssize_t j
        self.counts[k] += sign
        self.squares[k] += sign * self.norms[i]
        for j in range(self.d):
            self.sums[k, j] += sign * self.z[i, j]
        if self.counts[k] == 0:
            self.clear(k)

    cdef void clear(self, Py_ssize_t k) noexcept nogil:
        self.counts[k] = 0
        self.squares[k] = self.scores[k] = 0
        self.sums[k, :] = 0

    cdef void tabulate(self, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t j
        cdef double product = 1, total = self.log_mass + lgamma(n)
        for j in range(self.d):
            self.shrinkage[n, j] = self.spectrum[j] / (1 + n * self.spectrum[j])
            product *= 1 + n * self.spectrum[j]
            if product > 1e200 or j == self.d - 1:
                total -= log(product) / 2
                product = 1
        if self.shape:
            total += (lgamma(self.shape + n * self.d / 2.0) - lgamma(self.shape)
                      + self.shape * log(self.rate))
        self.constant[n], self.tabulated[n] = total, True

    cdef double score(self, Py_ssize_t k, Py_ssize_t extra) noexcept nogil:
        """Cluster k's term in the log posterior, with the row `extra` if that is not -1."""
        cdef Py_ssize_t j, n = self.counts[k] + (extra >= 0)
        cdef double squares = self.squares[k]
        cdef double* total = &self.vector[0]
        if n == 0:
            return 0
        if not self.tabulated[n]:
            self.tabulate(n)
        if extra >= 0:
            squares += self.norms[extra]
            for j in range(self.d):
                total[j] = (self.sums[k, j] + self.z[extra, j]) ** 2
        else:
            for j in range(self.d):
                total[j] = self.sums[k, j] ** 2
        squares = fmax(squares - dot(total, &self.shrinkage[n, 0], self.d), 0)
        if self.shape:
            return self.constant[n] - (self.shape + n * self.d / 2.0) * log(self.rate + squares / 2)
        return self.constant[n] - squares / 2

    cdef Py_ssize_t free_slot(self) noexcept nogil:
        cdef Py_ssize_t k = 0
        while k < self.n_slots and self.counts[k]:
            k += 1
        return k

    cdef void move(self, Py_ssize_t i, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t k = self.labels[i], chosen = k
        cdef double top = -INFINITY, total = 0
        self.add(k, i, -1)
        self.scores[k] = self.score(k, -1)
        cdef Py_ssize_t free = self.free_slot()
        for k in range(self.n_slots):
            self.odds[k] = -INFINITY
            if self.counts[k] or k == free:
                self.trial[k] = self.score(k, i)
                self.odds[k] = self.trial[k] - self.scores[k]
                top = fmax(top, self.odds[k])
        for k in range(self.n_slots):
            if self.odds[k] > top - 40:
                self.odds[k] = exp(self.odds[k] - top)
                total += self.odds[k]
                if uniform(rng) * total < self.odds[k]:
                    chosen = k
        self.labels[i], self.scores[chosen] = chosen, self.trial[chosen]
        self.add(chosen, i, 1)

    cdef void split_or_merge(self, bitgen_t* rng) noexcept nogil:
        """Deal the rows of two anchors' clusters between them (Dahl and Newcomb, 2022)."""
        cdef Py_ssize_t first = random_index(rng, self.n)
        cdef Py_ssize_t second = (first + 1 + random_index(rng, self.n - 1)) % self.n
        cdef Py_ssize_t left = self.labels[first], right = self.labels[second]
        cdef Py_ssize_t i, j, row, side, size = 0, base = self.n_slots
        cdef bint splitting = left == right
        cdef double gain, log_proposal = 0
        if splitting:
            right = self.free_slot()
            if right == self.n_slots:
                return
        for i in range(self.n):
            if (self.labels[i] == left or self.labels[i] == right) and i != first and i != second:
                j = random_index(rng, size + 1)
                self.members[size], self.members[j] = self.members[j], i
                size += 1
        for side in range(3):
            self.clear(base + side)
        for side in range(2):
            self.add(base + side, second if side else first, 1)
            self.add(base + 2, second if side else first, 1)
            self.scores[base + side] = self.score(base + side, -1)
        for i in range(size):
            row = self.members[i]
            for side in range(2):
                self.trial[side] = self.score(base + side, row)
            gain = self.trial[1] - self.scores[base + 1] - self.trial[0] + self.scores[base]
            gain = min(max(gain, -600), 600)
            side = uniform(rng) * (1 + exp(-gain)) < 1 if splitting else self.labels[row] == right
            log_proposal -= log1p(exp(-gain if side else gain))
            self.sides[i], self.scores[base + side] = side, self.trial[side]
            self.add(base + side, row, 1)
            self.add(base + 2, row, 1)

        gain = self.scores[base] + self.scores[base + 1] - self.score(base + 2, -1) - log_proposal
        if accept(rng, gain if splitting else -gain):
            self.relabel(second, right if splitting else left)
            for i in range(size):
                if self.sides[i]:
                    self.relabel(self.members[i], right if splitting else left)
            self.scores[left], self.scores[right] = self.score(left, -1), self.score(right, -1)

    cdef void relabel(self, Py_ssize_t i, Py_ssize_t k) noexcept nogil:
        self.add(self.labels[i], i, -1)
        self.add(k, i, 1)
        self.labels[i] = k
