"""Similarities that need a cluster's values one by one, so that a move costs O(n)."""

import numpy as np

cimport cython
from libc.math cimport fabs

from bnpreg._samplers.urn.factors cimport Similarity

cdef enum:  # Gower's statistics, for each column
    COUNT = 0
    PAIR_SUM = 1
    ROW_SUM = 2  # of the distances to the row last scored


@cython.final
cdef class GowerSimilarity(Similarity):
    """exp(-mean absolute difference between pairs), for each column of `x`.

    The caller scales the columns, which sets their ranges and rates.
    """

    def __init__(self, x):
        Similarity.__init__(self, x, 3 * x.shape[1], 1)

    def draw(self, rng):
        statistics = np.asarray(self.statistics)[:self.partition.n_slots]
        return {
            "gower_terms": statistics.reshape(len(statistics), -1, 3)[..., :ROW_SUM].copy(),
            "member_labels": np.array(self.partition.labels),
        }

    cdef void count(self, Py_ssize_t i, Py_ssize_t k, double sign) noexcept nogil:
        cdef Py_ssize_t j, other
        cdef double distance
        # While statistics are rebuilt every row has its label, and the later ones are to come.
        for other in range(i if self.partition.rebuilding else self.partition.n_rows):
            if self.partition.labels[other] == k:
                for j in range(self.p):
                    distance = fabs(self.given[i, j] - self.given[other, j])
                    self.statistics[k, 3 * j + PAIR_SUM] += sign * distance if distance > 0 else 0.0
        for j in range(self.p):
            if self.given[i, j] == self.given[i, j]:
                self.statistics[k, 3 * j + COUNT] += sign

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        cdef Py_ssize_t j, k, other, p = self.p
        cdef double* sums
        cdef double distance, c
        for k in range(self.partition.n_slots):
            for j in range(p):
                self.statistics[k, 3 * j + ROW_SUM] = 0
        for other in range(self.partition.n_rows):
            if self.partition.labels[other] >= 0:
                sums = &self.statistics[self.partition.labels[other], ROW_SUM]
                for j in range(p):
                    distance = fabs(self.given[i, j] - self.given[other, j])
                    sums[3 * j] += distance if distance > 0 else 0.0
        for k in range(self.partition.n_slots):
            for j in range(p):
                sums = &self.statistics[k, 3 * j]
                c = sums[COUNT]
                if c and self.given[i, j] == self.given[i, j]:
                    log_w[k] -= 2 * (sums[PAIR_SUM] + sums[ROW_SUM]) / (c * (c + 1))
                    log_w[k] += 2 * sums[PAIR_SUM] / (c * (c - 1)) if c > 1 else 0.0
        return 0


@cython.final
cdef class CallableSimilarity(Similarity):
    """`log_ratios(i, labels, n_slots)` scores row i, whose own label is -1, against each slot."""

    cdef object log_ratios

    def __init__(self, x, log_ratios):
        Similarity.__init__(self, x, 1, 1)
        self.log_ratios = log_ratios

    def draw(self, rng):
        return {"member_labels": np.array(self.partition.labels)}

    cdef int score(self, Py_ssize_t i, float* log_w) except -1 nogil:
        cdef Py_ssize_t k
        with gil:
            labels = np.asarray(self.partition.labels)
            for k, ratio in enumerate(self.log_ratios(i, labels, self.partition.n_slots)):
                log_w[k] += ratio
        return 0
