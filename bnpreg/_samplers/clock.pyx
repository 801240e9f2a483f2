"""The time of each row, which is latent where it was not recorded."""

import numpy as np

cimport cython
from libc.math cimport log, log1p
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Expert, Rows
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.variates cimport random_index


@cython.final
cdef class Clock(Block):
    """Holds "time_index". A row given -1 has the time of a random one of the other rows.

    This block must come first, and be told by `follow` what depends on time.
    """

    cdef int[::1] index
    cdef const int[::1] known
    cdef readonly const int[::1] unknown
    cdef Expert expert
    cdef const double[:, ::1] sticks  # (component, time), if weights move

    def __init__(self, index):
        # Only a sample of the prior can lack known times; it uses the first.
        self.known = (index[index >= 0] if index.max() >= 0 else np.zeros(1)).astype(np.intc)
        self.unknown = np.flatnonzero(index < 0).astype(np.intc)
        self.index = self.variable("time_index", index, dtype=np.intc)

    def follow(self, expert, sticks):
        self.expert, self.sticks = expert, sticks

    def initialize(self, Rows rows, rng):
        np.asarray(self.index)[self.unknown] = rng.choice(self.known, len(self.unknown))

    def draw(self, Rows rows, rng):
        """A time for rows that are to be predicted without one."""
        return {"typical_time": rng.choice(self.known, 1)}

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t i, row
        cdef int old
        cdef double before
        for i in range(self.unknown.shape[0]):
            row = self.unknown[i]
            old, before = self.index[row], self.log_likelihood(rows, row)
            self.index[row] = self.known[random_index(rng, self.known.shape[0])]
            if not accept(rng, self.log_likelihood(rows, row) - before):
                self.index[row] = old
        return 0

    cdef double log_likelihood(self, Rows rows, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t k, t = self.index[row]
        cdef double mean, sd
        self.expert.moments(rows, row, &mean, &sd)
        cdef double total = -0.5 * ((rows.y[row] - mean) / sd) ** 2
        if self.sticks is not None:
            total += log(self.sticks[rows.labels[row], t])
            for k in range(rows.labels[row]):
                total += log1p(-self.sticks[k, t])
        return total
