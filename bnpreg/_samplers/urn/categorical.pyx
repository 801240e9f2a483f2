"""Similarities of categorical columns, all functions of a cluster's counts of each level."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, exp, fmax, log, log2
from numpy.random cimport bitgen_t

from bnpreg._samplers.loops.atoms cimport AtomLoops
from bnpreg._samplers.loops.clusters cimport LANES
from bnpreg._samplers.urn.factors cimport Similarity, slot_terms
from bnpreg._samplers.variates cimport log_gamma

cdef enum:
    AUXILIARY, DOUBLE_DIPPER, ENTROPY, GOWER, MODE

KINDS = {
    "auxiliary": AUXILIARY,
    "double_dipper": DOUBLE_DIPPER,
    "variance": ENTROPY,
    "gower": GOWER,
    "mode": MODE,
}


@cython.final
cdef class CategoricalSimilarity(Similarity):
    """For each column of `codes`, one of `KINDS` raised to its power:

        auxiliary       the Dirichlet-categorical marginal, with its weight on each level
        double_dipper   that of the values counted twice, over that of the values
        variance        exp(-entropy), in bits
        gower           exp(-share of pairs that differ)
        mode            the relative frequency of the commonest level

    Statistics and terms have an entry for each level of each column: its count, and the log
    ratio for a new row of that level.
    """

    cdef const Py_ssize_t[::1] first_level
    cdef const Py_ssize_t[::1] kinds
    cdef const double[::1] weights
    cdef const double[::1] powers
    cdef double[::1] log_shares

    def __init__(self, codes, n_levels, kinds, weights, powers):
        Similarity.__init__(self, codes, sum(n_levels), sum(n_levels))
        self.weights, self.powers, self.log_shares = weights, powers, np.zeros(max(n_levels))
        self.first_level = np.cumsum([0, *n_levels], dtype=np.intp)
        self.kinds = np.array([KINDS[kind] for kind in kinds], np.intp)

    def draw(self, rng):
        return {"categorical_terms": self.slot_fields().copy()}

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.p):
            if self.given[i, j] >= 0:
                self.statistics[k, self.first_level[j] + <Py_ssize_t>self.given[i, j]] += sign

    cdef void refresh(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t j, first
        for j in range(self.p):
            first = self.first_level[j]
            set_ratios(
                self.kinds[j], &self.statistics[k, first], self.first_level[j + 1] - first,
                self.weights[j], self.powers[j], slot_terms(self.table, k) + first * LANES,
            )

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        cdef Py_ssize_t j, block, lane, level
        cdef const float* term
        for j in range(self.p):
            if self.given[i, j] >= 0:
                level = self.first_level[j] + <Py_ssize_t>self.given[i, j]
                for block in range(self.partition.n_blocks):
                    term = &self.terms[block, level, 0]
                    for lane in range(LANES):
                        log_w[block * LANES + lane] += term[lane]
        return 0

    cdef void add_atom(self, Py_ssize_t k, AtomLoops* loops, float* log_f,
                       bitgen_t* rng) noexcept nogil:
        cdef double* log_shares = &self.log_shares[0]
        cdef const double* counts
        cdef double top, total
        cdef Py_ssize_t i, j, level, n_levels
        for j in range(self.p):
            counts, top, total = &self.statistics[k, self.first_level[j]], -INFINITY, 0
            n_levels = self.first_level[j + 1] - self.first_level[j]
            for level in range(n_levels):
                log_shares[level] = log_gamma(rng, self.weights[j] + counts[level])
                top = max(top, log_shares[level])
            for level in range(n_levels):
                total += exp(log_shares[level] - top)
            total = top + log(total)
            for i in range(self.partition.n_rows):
                if self.columns[j, i] >= 0:
                    log_f[i] += log_shares[<Py_ssize_t>self.columns[j, i]] - total


cdef inline double count_bits(double count) noexcept nogil:
    return count * log2(count) if count else 0


cdef void set_ratios(Py_ssize_t kind, const double* counts, Py_ssize_t n_levels, double weight,
                     double power, float* terms) noexcept nogil:
    cdef double n = 0, summary = 0, mass = n_levels * weight, c, ratio
    cdef Py_ssize_t level
    for level in range(n_levels):
        c = counts[level]
        n += c
        if kind == ENTROPY:
            summary += count_bits(c)
        elif kind == GOWER:
            summary += c * (c - 1)
        elif kind == MODE:
            summary = fmax(summary, c)
    for level in range(n_levels):
        c = counts[level]
        if kind == AUXILIARY:
            ratio = log((c + weight) / (n + mass))
        elif kind == DOUBLE_DIPPER:
            ratio = log(
                (2 * c + weight) * (2 * c + 1 + weight) * (n + mass)
                / ((2 * n + mass) * (2 * n + 1 + mass) * (c + weight))
            )
        elif n == 0:
            ratio = 0
        elif kind == ENTROPY:
            ratio = (summary + count_bits(c + 1) - count_bits(c)) / (n + 1) - summary / n
            ratio -= log2((n + 1) / n)
        elif kind == GOWER:
            ratio = (summary + 2 * c) / ((n + 1) * n) - (summary / (n * (n - 1)) if n > 1 else 1)
        else:
            ratio = log(fmax(summary, c + 1) * n / ((n + 1) * summary))
        terms[level * LANES] = power * ratio
