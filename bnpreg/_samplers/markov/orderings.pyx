"""Particles that are orderings of the data.

An ordering of m observations fills places 1 to m, the last observation first, between two end
marks. Its log weight is the sum over j = 0..m of `table[σ[j + 1], σ[j], j]`.
"""

import numpy as np

from libc.math cimport exp, expf, expl, log
from libc.string cimport memcpy, memmove
from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport bit_generator, exponential, random_index, uniform

# Places this far below the best in log weight are beyond single precision.
cdef double NEGLIGIBLE = 17


cdef class Orderings:
    """Moves on the rows of an array of orderings."""

    cdef const float[:, :, ::1] table
    cdef const float* entries
    cdef Py_ssize_t n_labels, n_levels
    cdef double[::1] odds
    cdef short[::1] proposal

    def __init__(self, table):
        self.table = table
        self.entries = &self.table[0, 0, 0]
        self.n_labels, self.n_levels = table.shape[1:]
        self.odds = np.empty(self.n_levels)
        self.proposal = np.empty(self.n_levels + 1, np.int16)

    cdef inline const float* link(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return self.entries + (a * self.n_labels + b) * self.n_levels

    cdef double insert_one(self, bitgen_t* rng, short* order, Py_ssize_t m,
                           short label) noexcept nogil:
        """Insert at a place drawn by its weight; return the log of the summed weight ratios."""
        cdef double* odds = &self.odds[0]
        cdef double shift = 0, best = -1e300, total = 0, value
        cdef const float* old
        cdef Py_ssize_t j
        for j in range(m, -1, -1):
            old = self.link(order[j + 1], order[j]) + j
            value = shift + (
                self.link(order[j + 1], label)[j + 1] + self.link(label, order[j])[j] - old[0]
            )
            shift += old[1] - old[0]
            odds[j] = value
            best = max(best, value)
        for j in range(m + 1):
            if odds[j] > best - NEGLIGIBLE:
                total += expf(<float>(odds[j] - best))
            odds[j] = total
        value = total * uniform(rng)
        j = 0
        while odds[j] <= value and j < m:
            j += 1
        memmove(order + j + 2, order + j + 1, (m + 1 - j) * sizeof(short))
        order[j + 1] = label
        return best + log(total)

    cdef void rearrange(self, bitgen_t* rng, short* order, Py_ssize_t first,
                        Py_ssize_t length) noexcept nogil:
        """A Metropolis reversal or rotation of one block."""
        cdef short* old = order + first - 1
        cdef short* new = &self.proposal[0]
        cdef Py_ssize_t j, cut = 0
        cdef double change = 0
        if length > 2 and uniform(rng) < 0.5:
            cut = 1 + random_index(rng, length - 1)
            memcpy(new + 1, old + 1 + cut, (length - cut) * sizeof(short))
            memcpy(new + 1 + length - cut, old + 1, cut * sizeof(short))
        else:
            for j in range(1, length + 1):
                new[j] = old[length + 1 - j]
        new[0], new[length + 1] = old[0], old[length + 1]
        for j in range(length + 1):
            change += (
                self.link(new[j + 1], new[j])[first - 1 + j]
                - self.link(old[j + 1], old[j])[first - 1 + j]
            )
        if change >= 0 or change > -exponential(rng):
            memcpy(old + 1, new + 1, length * sizeof(short))

    def insert(self, short[:, ::1] orderings, Py_ssize_t m, short label, rng):
        """Add an observation to orderings of m; return its log predictive probability in each."""
        cdef bitgen_t* stream = bit_generator(rng)
        cdef double[::1] gains = np.empty(orderings.shape[0])
        cdef Py_ssize_t row
        with nogil:
            for row in range(orderings.shape[0]):
                gains[row] = self.insert_one(stream, &orderings[row, 0], m, label) - log(m + 1)
        return np.asarray(gains)

    def move(self, short[:, ::1] orderings, Py_ssize_t m, Py_ssize_t n_local,
             Py_ssize_t n_long, rng):
        """Rearrange short blocks anywhere, and blocks of any length that reach an end."""
        cdef bitgen_t* stream = bit_generator(rng)
        cdef Py_ssize_t row, length, _
        cdef short* order
        if m < 2:
            return
        with nogil:
            for row in range(orderings.shape[0]):
                order = &orderings[row, 0]
                for _ in range(n_long):
                    length = min(m, <Py_ssize_t>(2 * exp(uniform(stream) * log(m))))
                    self.rearrange(
                        stream, order, 1 if uniform(stream) < 0.5 else m + 1 - length, length
                    )
                for _ in range(n_local):
                    length = min(m, 2 + random_index(stream, 1 << random_index(stream, 4)))
                    self.rearrange(stream, order, 1 + random_index(stream, m + 1 - length), length)

    def gap_weights(self, const short[:, ::1] orderings):
        """At [j, row], the weight ratio of an insertion at gap j, without its own two links."""
        cdef Py_ssize_t m = orderings.shape[1] - 2, row, j
        cdef long double[:, ::1] weights = np.empty((m + 1, orderings.shape[0]), np.longdouble)
        cdef const float* old
        cdef double shift, value
        with nogil:
            for row in range(orderings.shape[0]):
                shift = 0
                for j in range(m, -1, -1):
                    old = self.link(orderings[row, j + 1], orderings[row, j]) + j
                    value = shift - old[0]
                    weights[j, row] = exp(value) if -700 < value < 700 else expl(value)
                    shift += old[1] - old[0]
        return np.asarray(weights)


def fill_gap(const short[:] before, const short[:] after, const long double[:] weights,
             const long double[:, ::1] leaving, const long double[:, ::1] arriving,
             long double[:, ::1] pooled, long double[::1] mean):
    """Add to `mean` the sum over rows of weight × `leaving[before]` × `arriving[after]`.

    Rows with the same pair of labels are first summed in `pooled`, which starts and ends as 0.
    """
    cdef Py_ssize_t row, a, b, x
    cdef long double weight
    with nogil:
        for row in range(weights.shape[0]):
            pooled[before[row], after[row]] += weights[row]
        for row in range(weights.shape[0]):
            a, b = before[row], after[row]
            weight, pooled[a, b] = pooled[a, b], 0
            if weight > 0:
                for x in range(mean.shape[0]):
                    mean[x] += weight * leaving[a, x] * arriving[b, x]
