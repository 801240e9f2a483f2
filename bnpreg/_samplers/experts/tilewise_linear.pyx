"""Linear atoms for gates that change the active components from tile to tile."""

import numpy as np

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.experts.linear cimport LinearExpert
from bnpreg._samplers.loops.sticks cimport StickLoops, stick_loops
from bnpreg._samplers.loops.tiles cimport GRAIN, TILE


cdef class TilewiseLinearExpert(LinearExpert):
    """A `LinearExpert` that finds the variance due to missing cells for one tile at a time."""

    cdef Py_ssize_t[::1] slots  # each pattern's place in the tile, or -1
    cdef double[:, ::1] peak, curvature  # of the log density, for GRAIN components by slot
    cdef StickLoops* vectors

    def __init__(self, n_components, features, gaps, prior):
        # The gaps come afterwards, to spare the table of all components by all patterns.
        super().__init__(n_components, features, None, prior)
        self.gaps, self.has_gaps = gaps, gaps is not None and gaps.n_patterns > 1
        if self.has_gaps:
            self.slots = np.full(self.gaps.n_patterns, -1)
            self.active_coef = np.zeros((self.d, GRAIN))
            self.peak, self.curvature = np.zeros((2, GRAIN, TILE))
            self.vectors = stick_loops()

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        if not self.has_gaps:
            LinearExpert.add_log_weights(self, rows, start, width, log_w)
            return
        cdef double mean[TILE]
        cdef Py_ssize_t patterns[TILE]
        cdef Py_ssize_t slot[TILE]
        cdef Py_ssize_t a, i, s, lane, pattern, n_patterns = 0
        cdef Py_ssize_t filled = min(width, rows.n_rows - start)
        cdef double error
        cdef const double* peak
        cdef const double* curvature
        for i in range(filled):
            pattern = self.gaps.pattern[start + i]
            if self.slots[pattern] < 0:
                self.slots[pattern], patterns[n_patterns] = n_patterns, pattern
                n_patterns += 1
            slot[i] = self.slots[pattern]
        for s in range(n_patterns):
            self.slots[patterns[s]] = -1
        for a in range(rows.n_active):
            lane = a % GRAIN
            if lane == 0:
                self.tabulate_tile(&rows.active[a], min(GRAIN, rows.n_active - a),
                                   patterns, n_patterns)
            self.loops.linear(&self.coef[rows.active[a], 0], 1, &self.features[0, start],
                              self.features.shape[1], self.d, width, mean)
            peak, curvature = &self.peak[lane, 0], &self.curvature[lane, 0]
            for i in range(filled):
                error = rows.y[start + i] - mean[i]
                log_w[a * TILE + i] += peak[slot[i]] - curvature[slot[i]] * error * error

    cdef void tabulate_tile(self, const int* components, Py_ssize_t count,
                            const Py_ssize_t* patterns, Py_ssize_t n_patterns) noexcept nogil:
        cdef double variances[GRAIN]
        cdef double logs[GRAIN]
        cdef Py_ssize_t j, s, lane
        for lane in range(count):
            for j in range(self.d):
                self.active_coef[j, lane] = self.coef[components[lane], j]
        for lane in range(count, GRAIN):
            variances[lane] = 1
        for s in range(n_patterns):
            for lane in range(count):
                variances[lane] = self.variance[components[lane]]
            self.gaps.add_variances(patterns[s], &self.active_coef[0, 0], GRAIN, count, variances)
            self.vectors.logs(variances, GRAIN, logs)
            for lane in range(count):
                self.peak[lane, s] = -0.5 * logs[lane]
                self.curvature[lane, s] = 0.5 / variances[lane]
