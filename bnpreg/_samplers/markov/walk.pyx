"""The chain of stick labels, and what can be drawn from it directly."""

import numpy as np

from libc.math cimport exp
from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport bit_generator, exponential, log_beta, uniform


cdef class Walk:
    """Labels that start from the stationary law and then follow the sparse matrix `steps`."""

    def __init__(self, steps, stationary, double theta):
        self.theta = theta
        self.n_bins = len(stationary)
        self.starts = np.r_[steps.indptr, steps.nnz + self.n_bins].astype(np.intc)
        self.targets = np.r_[steps.indices, :self.n_bins].astype(np.intc)
        self.chances = np.r_[steps.data, stationary].astype(np.float64)
        cdef double[::1] cumulative = np.array(self.chances)
        cdef Py_ssize_t x, i
        for x in range(self.n_bins + 1):
            for i in range(self.starts[x] + 1, self.starts[x + 1]):
                cumulative[i] += cumulative[i - 1]
        self.cumulative = cumulative

    cdef double chance(self, int x, int y) noexcept nogil:
        cdef int low = self.starts[x], size = self.starts[x + 1] - low, half
        if size == self.n_bins:
            return self.chances[low + y]
        while size > 1:
            half = size // 2
            low += half * (self.targets[low + half] <= y)
            size -= half
        return self.chances[low] * (self.targets[low] == y)

    cdef int step(self, bitgen_t* rng, int x) noexcept nogil:
        cdef int low = self.starts[x], size = self.starts[x + 1] - low, half
        cdef double level = uniform(rng)
        while size > 1:
            half = size // 2
            low += half * (self.cumulative[low + half - 1] <= level)
            size -= half
        return self.targets[low]

    def histogram(self, const int[::1] labels, const Py_ssize_t[::1] counts, rng):
        """Draw ν given the sticks up to the last occupied one; with none, from the prior."""
        cdef bitgen_t* stream = bit_generator(rng)
        cdef double[::1] masses = np.zeros(self.n_bins)
        cdef Py_ssize_t later = np.sum(counts), j
        cdef double left = 1, kept, log_v, log_rest
        # What is left by then is a millionth of what one observation is worth.
        cdef double negligible = 1e-6 / (1 + later + self.theta)
        cdef int label = self.n_bins
        with nogil:
            for j in range(labels.shape[0]):
                label = labels[j]
                later -= counts[j]
                if counts[j]:
                    log_beta(stream, 1 + counts[j], self.theta + later, &log_v, &log_rest)
                    masses[label] += left * exp(log_v)
                    left *= exp(log_rest)
                else:  # most sticks are empty, and Beta(1, b) is far cheaper to draw
                    kept = left * exp(-exponential(stream) / (self.theta + later))
                    masses[label] += left - kept
                    left = kept
            while left > negligible:
                label = self.step(stream, label)
                kept = left * exp(-exponential(stream) / self.theta)
                masses[label] += left - kept
                left = kept
            masses[label] += left
        return np.asarray(masses)

    def bridge(self, const int[::1] sources, const short[:] goals, const Py_ssize_t[::1] bins,
               const long double[:, ::1] arriving, double level, rng):
        """Draw the sticks that lead from each source bin to the next observation, in a goal bin.

        `level` observations remain, and `arriving[goal]` is the goal's column of R_level. Returns
        the new labels of all rows end to end, and how many each row has: none if the observation
        shares its stick with the one before.
        """
        cdef bitgen_t* stream = bit_generator(rng)
        cdef Py_ssize_t[::1] lengths = np.zeros(sources.shape[0], np.intp)
        cdef int[::1] labels = np.empty(64, np.intc)
        cdef Py_ssize_t row, i = 0, size = 0
        cdef const long double* column
        cdef long double rest
        cdef int x
        for row in range(sources.shape[0]):
            x, column = sources[row], &arriving[goals[row], 0]
            while True:
                # (θ + j) R_j = j I + θ Q R_j: stop here, or step on.
                rest = uniform(stream) * column[x] * (self.theta + level)
                if x == bins[goals[row]]:
                    rest -= level
                    if rest < 0:
                        break
                rest /= self.theta
                for i in range(self.starts[x], self.starts[x + 1]):
                    rest -= self.chances[i] * column[self.targets[i]]
                    if rest < 0:
                        break
                x = self.targets[i]
                if size == labels.shape[0]:
                    labels = np.resize(labels, 2 * size)
                labels[size] = x
                size += 1
                lengths[row] += 1
        return np.asarray(labels)[:size], np.asarray(lengths)
