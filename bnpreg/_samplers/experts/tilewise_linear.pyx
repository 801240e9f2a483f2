"""Linear atoms for gates that change the active components from tile to tile."""

import numpy as np

from libc.math cimport log

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.experts.linear cimport LinearExpert
from bnpreg._samplers.loops.tiles cimport TILE


cdef class TilewiseLinearExpert(LinearExpert):
    """A `LinearExpert` that finds the variance due to missing cells for one tile at a time."""

    cdef Py_ssize_t[::1] slots  # each pattern's place in the tile, or -1

    def __init__(self, n_components, features, gaps, prior):
        # The gaps come afterwards, to spare the table of all components by all patterns.
        super().__init__(n_components, features, None, prior)
        self.gaps, self.has_gaps = gaps, gaps is not None and gaps.n_patterns > 1
        if self.has_gaps:
            self.slots = np.full(self.gaps.n_patterns, -1)

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        if not self.has_gaps:
            LinearExpert.add_log_weights(self, rows, start, width, log_w)
            return
        cdef double mean[TILE]
        cdef double peak[TILE]
        cdef double curvature[TILE]
        cdef Py_ssize_t patterns[TILE]
        cdef Py_ssize_t slot[TILE]
        cdef Py_ssize_t a, i, k, s, pattern, n_patterns = 0
        cdef Py_ssize_t filled = min(width, rows.n_rows - start)
        cdef double variance, error
        for i in range(filled):
            pattern = self.gaps.pattern[start + i]
            if self.slots[pattern] < 0:
                self.slots[pattern], patterns[n_patterns] = n_patterns, pattern
                n_patterns += 1
            slot[i] = self.slots[pattern]
        for s in range(n_patterns):
            self.slots[patterns[s]] = -1
        for a in range(rows.n_active):
            k = rows.active[a]
            for s in range(n_patterns):
                variance = self.variance[k]
                self.gaps.add_variances(patterns[s], &self.coef[k, 0], 1, 1, &variance)
                peak[s], curvature[s] = -0.5 * log(variance), 0.5 / variance
            self.loops.linear(&self.coef[k, 0], 1, &self.features[0, start],
                              self.features.shape[1], self.d, width, mean)
            for i in range(filled):
                error = rows.y[start + i] - mean[i]
                log_w[a * TILE + i] += peak[slot[i]] - curvature[slot[i]] * error * error
