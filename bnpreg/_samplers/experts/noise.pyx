"""A trend in the noise level that all experts share."""

import numpy as np

from libc.math cimport exp, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Rows
from bnpreg._samplers.experts.local cimport LocalExpert
from bnpreg._samplers.horseshoe cimport Horseshoe
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.variates cimport normal

from bnpreg._samplers.sampler import aligned_zeros


cdef class NoiseTrend(Block):
    """log precision_i = η · h_i, with a horseshoe prior on η.

    `totals` holds the sums of each feature h and of its square.
    """

    cdef LocalExpert expert
    cdef const float[:, ::1] features
    cdef const double[:, ::1] totals
    cdef double[::1] coef
    cdef Horseshoe prior
    cdef float[:, ::1] buffers

    def __init__(self, Rows rows, LocalExpert expert, features, totals, prior_scale):
        self.expert, self.features, self.totals = expert, features, totals
        self.coef = self.variable("noise_coef", np.zeros(len(features)), record=True)
        self.prior = Horseshoe(self, "noise", len(features), prior_scale, 0.05)
        self.buffers = aligned_zeros((2, rows.n_padded), np.float32)

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef float* squares = &self.buffers[0, 0]  # of the standardised residuals
        cdef float* proposed = &self.buffers[1, 0]
        cdef const double* residual = &self.expert.residual[0]
        cdef double step, variance, growth
        cdef Py_ssize_t i, j
        for i in range(rows.n_rows):
            squares[i] = self.expert.weight[i] * residual[i] * residual[i]
        for j in range(self.coef.shape[0]):
            variance = self.prior.variances[j]
            step = 2.4 * normal(rng) / sqrt(self.totals[1, j] / 2 + 1 / variance)
            growth = self.expert.softmax.tilt(
                squares, &self.features[j, 0], step, rows.n_padded, proposed
            )
            growth += step * (2 * self.coef[j] + step) / variance
            if accept(rng, (step * self.totals[0, j] - growth) / 2):
                self.coef[j] += step
                squares, proposed = proposed, squares
            self.prior.observe(j, 1, self.coef[j] * self.coef[j], rng)
        self.prior.pool(rng)
        self.set_precision(rows.n_rows)
        return 0

    cdef void set_precision(self, Py_ssize_t n_rows) noexcept nogil:
        cdef float* precision = &self.expert.precision[0]
        cdef const float* feature
        cdef float coef
        cdef Py_ssize_t i, j
        for i in range(n_rows):
            precision[i] = 0
        for j in range(self.coef.shape[0]):
            coef, feature = self.coef[j], &self.features[j, 0]
            for i in range(n_rows):
                precision[i] += coef * feature[i]
        for i in range(n_rows):
            precision[i] = exp(min(max(precision[i], -30), 30))
