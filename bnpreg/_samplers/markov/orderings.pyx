"""Particles that are orderings of the data.

An ordering of m observations fills places 1 to m, the last observation first, between two end
marks. Its log weight is the sum over j = 0..m of `table[σ[j + 1], σ[j], j]`.
"""

import numpy as np

cimport cython
from libc.math cimport exp, expf, expl, log
from libc.string cimport memcpy, memmove
from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport bit_generator, exponential, random_index, uniform

# Places this far below the best in log weight are beyond single precision.
cdef double NEGLIGIBLE = 17


cdef inline void swap(short* a, short* b, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(length):
        a[j], b[j] = b[j], a[j]


@cython.final
cdef class Orderings:
    """Moves on the rows of an array of orderings."""

    cdef const float[:, :, ::1] table
    cdef const float* entries
    cdef Py_ssize_t n_labels, n_levels
    cdef const Py_ssize_t[::1] ranks  # of the labels, along the graph
    cdef const double* boosts  # of the routes, in logs, for the ordering being moved
    cdef double[::1] odds
    cdef short[::1] proposal

    def __init__(self, table, ranks):
        self.table, self.ranks = table, ranks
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

    cdef inline int route(self, const short* order, Py_ssize_t m) noexcept nogil:
        """Whether the chain runs up or down between its quartiles, and in which half it ends."""
        cdef Py_ssize_t late = self.ranks[order[1 + m // 4]], early = self.ranks[order[m - m // 4]]
        return (late > early) + 2 * (2 * self.ranks[order[1]] > late + early)

    cdef void consider(self, bitgen_t* rng, short* order, Py_ssize_t m, Py_ssize_t first,
                       Py_ssize_t length) noexcept nogil:
        """Accept or reject `proposal[1 : length + 1]` in place of a block."""
        cdef short* old = order + first - 1
        cdef short* new = &self.proposal[0]
        cdef double change = 0
        cdef Py_ssize_t j
        new[0], new[length + 1] = old[0], old[length + 1]
        for j in range(length + 1):
            change += (
                self.link(new[j + 1], new[j])[first - 1 + j]
                - self.link(old[j + 1], old[j])[first - 1 + j]
            )
        change += exponential(rng) - self.boosts[self.route(order, m)]
        if change + max(self.boosts[0], self.boosts[1], self.boosts[2], self.boosts[3]) > 0:
            swap(old + 1, new + 1, length)
            if change + self.boosts[self.route(order, m)] <= 0:
                swap(old + 1, new + 1, length)

    cdef void reverse(self, bitgen_t* rng, short* order, Py_ssize_t m, Py_ssize_t first,
                      Py_ssize_t length) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(length):
            self.proposal[1 + j] = order[first + length - 1 - j]
        self.consider(rng, order, m, first, length)

    cdef void carry(self, bitgen_t* rng, short* order, Py_ssize_t m,
                    Py_ssize_t length) noexcept nogil:
        """Carry a block from one end to the other, reversed or not.

        The chain can visit a tail of the data on setting out, or come back for it at the last.
        """
        cdef bint upward = uniform(rng) < 0.5, mirror = uniform(rng) < 0.8
        cdef short* block = order + 1 + (0 if upward else m - length)
        cdef short* target = &self.proposal[1 + (m - length if upward else 0)]
        cdef Py_ssize_t j
        memcpy(&self.proposal[1 + (0 if upward else length)],
               order + 1 + (length if upward else 0), (m - length) * sizeof(short))
        for j in range(length):
            target[j] = block[length - 1 - j if mirror else j]
        self.consider(rng, order, m, 1, m)

    def insert(self, short[:, ::1] orderings, Py_ssize_t m, const short[::1] labels, rng):
        """Add one label to each ordering of m; return its log predictive probability there."""
        cdef bitgen_t* stream = bit_generator(rng)
        cdef double[::1] gains = np.empty(orderings.shape[0])
        cdef Py_ssize_t row
        with nogil:
            for row in range(orderings.shape[0]):
                gains[row] = self.insert_one(stream, &orderings[row, 0], m, labels[row])
        return np.asarray(gains) - log(m + 1)

    def routes(self, const short[:, ::1] orderings, Py_ssize_t m):
        """The route of each ordering of m, numbered 0 to 3."""
        cdef Py_ssize_t[::1] routes = np.empty(orderings.shape[0], np.intp)
        cdef Py_ssize_t row
        for row in range(orderings.shape[0]):
            routes[row] = self.route(&orderings[row, 0], m)
        return np.asarray(routes)

    def move(self, short[:, ::1] orderings, Py_ssize_t m, const double[:, ::1] log_boosts,
             Py_ssize_t n_local, double n_long, rng):
        """Reverse short blocks anywhere, and reverse or carry blocks at the ends.

        The target is the posterior times a boost for each route, with a row of `log_boosts`
        for each equal share of the orderings.
        """
        cdef bitgen_t* stream = bit_generator(rng)
        cdef Py_ssize_t row, first, length, _
        cdef short* order
        if m < 2:
            return
        with nogil:
            for row in range(orderings.shape[0]):
                order = &orderings[row, 0]
                self.boosts = &log_boosts[row * log_boosts.shape[0] // orderings.shape[0], 0]
                for _ in range(<Py_ssize_t>(n_long + uniform(stream))):
                    length = min(m, <Py_ssize_t>exp(uniform(stream) * log(1.5 * m)))
                    if uniform(stream) < 0.5:
                        self.carry(stream, order, m, length)
                    else:
                        first = 1 if uniform(stream) < 0.5 else m + 1 - length
                        self.reverse(stream, order, m, first, length)
                for _ in range(n_local):
                    length = min(m, 2 + random_index(stream, 1 << random_index(stream, 4)))
                    self.reverse(stream, order, m, 1 + random_index(stream, m + 1 - length), length)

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
