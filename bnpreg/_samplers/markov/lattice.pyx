"""Sums over all orderings of the data, by recursion on the counts used so far.

Positions count from the last observation, and `links[j, a, b]` weighs label a at position j
followed by label b. With s occupied bins, label s marks either end of an ordering. Count
vectors l ≤ k are numbered in mixed radix, so k - l has the number of k less that of l.
"""

import numpy as np

from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport bit_generator, uniform


cdef class Lattice:
    """The weights of all endings: `endings[l, a]` sums the orderings of l that start with a."""

    cdef const long double[:, :, ::1] links
    cdef const Py_ssize_t[::1] counts
    cdef Py_ssize_t[::1] strides, used, present
    cdef long double[:, ::1] endings
    cdef Py_ssize_t n, size, end

    def __init__(self, links, counts):
        self.links = links
        self.counts = counts
        self.strides = np.cumprod(np.r_[1, counts + 1], dtype=np.intp)
        self.n = counts.sum()
        self.end = len(counts)
        self.size = self.strides[self.end]
        self.used = np.zeros(self.end + 1, np.intp)
        self.present = np.zeros(self.end + 1, np.intp)
        self.endings = self.recurse(self.links[:self.n])

    cdef Py_ssize_t count_up(self) noexcept nogil:
        """Step `used` to the next count vector, and return the change in its total."""
        cdef Py_ssize_t a = 0, change = 1
        while a < self.end and self.used[a] == self.counts[a]:
            change -= self.used[a]
            self.used[a] = 0
            a += 1
        self.used[a] += 1
        return change

    cdef recurse(self, const long double[:, :, ::1] links):
        cdef long double[:, ::1] sums = np.zeros((self.size, self.end + 1), np.longdouble)
        cdef Py_ssize_t index, level = 0, n_present, a, i, j
        cdef long double total
        cdef const long double* link
        cdef const long double* shorter
        self.used[:] = 0
        sums[0, self.end] = 1
        with nogil:
            for index in range(1, self.size):
                level += self.count_up()
                n_present = 0
                for a in range(self.end):
                    self.present[n_present] = a
                    n_present += self.used[a] > 0
                self.present[n_present] = self.end
                for i in range(n_present):
                    a = self.present[i]
                    link = &links[level - 1, a, 0]
                    shorter = &sums[index - self.strides[a], 0]
                    total = 0
                    for j in range(n_present + 1):
                        total += link[self.present[j]] * shorter[self.present[j]]
                    sums[index, a] = total
        return sums

    def total(self):
        """The summed weight of all orderings."""
        return np.asarray(self.links[self.n, self.end]) @ np.asarray(self.endings[self.size - 1])

    def gaps(self):
        """At [i, a, b], the orderings of one more observation, at position i between a and b.

        The two links of that observation are left out.
        """
        mirrored = np.asarray(self.links)[:1:-1].transpose(0, 2, 1)
        cdef long double[:, ::1] beginnings = self.recurse(np.ascontiguousarray(mirrored))
        cdef long double[:, :, ::1] gaps = np.zeros_like(self.links[:self.n + 1])
        cdef Py_ssize_t index, level = 0, n_present, a, b, j
        cdef long double weight
        self.used[:] = 0
        with nogil:
            for index in range(self.size):
                n_present = 0
                for b in range(self.end + 1):
                    self.present[n_present] = b
                    n_present += self.endings[index, b] > 0
                for a in range(self.end + 1):
                    weight = beginnings[self.size - 1 - index, a]
                    if weight > 0:
                        for j in range(n_present):
                            b = self.present[j]
                            gaps[level, a, b] += weight * self.endings[index, b]
                level += self.count_up()
        return np.asarray(gaps)

    def sample(self, Py_ssize_t n_orderings, rng):
        """Independent orderings, each between two end marks."""
        cdef short[:, ::1] orderings = np.full((n_orderings, self.n + 2), self.end, np.int16)
        cdef bitgen_t* stream = bit_generator(rng)
        cdef Py_ssize_t row, index, j, a, b
        cdef long double total
        for row in range(n_orderings):
            index, a = self.size - 1, self.end
            for j in range(self.n, 0, -1):
                total = 0
                for b in range(self.end):
                    total += self.links[j, a, b] * self.endings[index, b]
                total *= uniform(stream)
                for b in range(self.end):
                    if self.endings[index, b] > 0:
                        orderings[row, j] = b
                        total -= self.links[j, a, b] * self.endings[index, b]
                        if total < 0:
                            break
                a = orderings[row, j]
                index -= self.strides[a]
        return np.asarray(orderings)
