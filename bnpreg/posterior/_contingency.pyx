"""A partition's contingency tables with sampled partitions, kept current as rows move."""

import numpy as np

from libc.math cimport INFINITY


cdef class Contingency:
    """Up to a constant and a factor, the expected loss of a partition is

        Σ_t [ Σ_k φ(n_tk) − 2 Σ_kl φ(n_tkl) ]

    where n_tkl counts the rows in its cluster k and in cluster l of draw t, and n_tk sums
    over l. φ(n) is n log n for the variation of information and n² for Binder's loss (Dahl,
    Johnson and Müller, 2022). Placing a row costs draws × clusters, whatever the number of rows.

    `cells[i, t]` numbers row i's cluster in draw t, distinctly across draws, and is negative
    if that draw lacks the row. `steps[n]` is φ(n + 1) − φ(n). Rows start unplaced, at label -1.
    """

    cdef const int[:, ::1] cells
    cdef const double[::1] steps
    cdef int[:, ::1] overlaps, sizes
    cdef int[::1] current, totals
    cdef double[::1] costs
    cdef readonly double loss

    def __init__(self, cells, steps, n_clusters):
        self.cells, self.steps = cells, steps
        self.overlaps = np.zeros((cells.max() + 1, n_clusters), np.intc)
        self.sizes = np.zeros((cells.shape[1], n_clusters), np.intc)
        self.totals = np.zeros(n_clusters, np.intc)
        self.costs = np.zeros(n_clusters)
        self.current = np.full(len(cells), -1, np.intc)

    @property
    def labels(self):
        return np.array(self.current)

    def move(self, const Py_ssize_t[::1] rows, Py_ssize_t label):
        """Give these rows one label."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(rows.shape[0]):
                self.remove(rows[i])
                self.add(rows[i], label)

    def place(self, const Py_ssize_t[::1] rows):
        """Move each of these rows in turn to the cluster where it costs least."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(rows.shape[0]):
                self.remove(rows[i])
                self.add(rows[i], self.cheapest(rows[i]))

    cdef Py_ssize_t cheapest(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t t, k, cell, best = 0, width = self.totals.shape[0]
        cdef double least = INFINITY
        while width > 1 and self.totals[width - 1] == 0 and self.totals[width - 2] == 0:
            width -= 1  # one empty cluster stands for them all
        self.costs[:width] = 0
        for t in range(self.cells.shape[1]):
            cell = self.cells[row, t]
            if cell >= 0:
                for k in range(width):
                    self.costs[k] += (
                        self.steps[self.sizes[t, k]] - 2 * self.steps[self.overlaps[cell, k]]
                    )
        for k in range(width):
            if self.costs[k] < least:
                best, least = k, self.costs[k]
        return best

    cdef void add(self, Py_ssize_t row, Py_ssize_t k) noexcept nogil:
        self.current[row] = k
        if k >= 0:
            self.count(row, k, 1)

    cdef void remove(self, Py_ssize_t row) noexcept nogil:
        if self.current[row] >= 0:
            self.count(row, self.current[row], -1)

    cdef void count(self, Py_ssize_t row, Py_ssize_t k, int sign) noexcept nogil:
        cdef Py_ssize_t t, cell, down = sign < 0
        cdef double change = 0
        self.totals[k] += sign
        for t in range(self.cells.shape[1]):
            cell = self.cells[row, t]
            if cell >= 0:
                change += self.steps[self.sizes[t, k] - down]
                change -= 2 * self.steps[self.overlaps[cell, k] - down]
                self.sizes[t, k] += sign
                self.overlaps[cell, k] += sign
        self.loss += sign * change
