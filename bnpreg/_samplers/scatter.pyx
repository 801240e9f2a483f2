"""Sufficient statistics of normal components."""

import numpy as np

cimport cython
from libc.string cimport memset

from bnpreg._samplers.loops.tiles cimport GRAM_GRAIN, tile_loops

from bnpreg._samplers.sampler import aligned_zeros

cdef enum:
    BATCH = 16


@cython.final
cdef class Scatter:
    """Σ v vᵀ for each component, over vectors of length d that arrive in any order.

    Call `clear`, fill one `next_vector` per row, then `finish`.
    """

    def __init__(self, n_components, d):
        padded = d + -d % GRAM_GRAIN
        self.sums = aligned_zeros((n_components, padded, padded))
        self.pending = aligned_zeros((n_components, BATCH, padded))
        self.n_pending = np.zeros(n_components, np.intc)
        self.touched = np.zeros(n_components, np.uint8)
        self.loops = tile_loops()

    cdef void clear(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.sums.shape[0]):
            if self.touched[k]:
                memset(&self.sums[k, 0, 0], 0, self.sums.strides[0])
                self.touched[k] = False

    cdef double* next_vector(self, Py_ssize_t k) noexcept nogil:
        if self.n_pending[k] == BATCH:
            self.flush(k)
        self.n_pending[k] += 1
        return &self.pending[k, self.n_pending[k] - 1, 0]

    cdef void flush(self, Py_ssize_t k) noexcept nogil:
        self.loops.add_gram(
            &self.pending[k, 0, 0], self.n_pending[k], self.sums.shape[1], &self.sums[k, 0, 0]
        )
        self.n_pending[k] = 0
        self.touched[k] = True

    cdef void finish(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.sums.shape[0]):
            if self.n_pending[k]:
                self.flush(k)
