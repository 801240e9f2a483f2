"""Rows with any number of responses."""

import numpy as np

from libc.math cimport sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.linalg cimport dot
from bnpreg._samplers.variates cimport truncated_normal


cdef class VectorRows(Rows):
    """Each row's label and responses; `y`, `lower` and `upper` have shape (rows, responses)."""

    def __init__(self, n_components, y, lower, upper):
        unused = np.zeros(len(y))
        super().__init__(n_components, unused, unused, unused)
        self.n_responses = y.shape[1]
        self.responses = self.variable("y", y)
        self.lowest, self.highest = np.ascontiguousarray(lower), np.ascontiguousarray(upper)
        self.has_latent = np.any(lower < upper, axis=1).view(np.uint8)

    cdef void interval(self, Py_ssize_t row, Py_ssize_t j, double* lower,
                       double* upper) noexcept nogil:
        lower[0], upper[0] = self.lowest[row, j], self.highest[row, j]

    cdef void redraw(self, bitgen_t* rng, Py_ssize_t row, const double* precision, double* error,
                     Py_ssize_t d) noexcept nogil:
        cdef Py_ssize_t j, a
        cdef double lower, upper, variance, old, mean
        for j in range(self.n_responses):
            self.interval(row, j, &lower, &upper)
            if lower < upper:
                a = d - self.n_responses + j
                variance, old = 1 / precision[a * d + a], self.responses[row, j]
                mean = old - variance * dot(precision + a * d, error, d)
                self.responses[row, j] = truncated_normal(rng, mean, sqrt(variance), lower, upper)
                error[a] += self.responses[row, j] - old
