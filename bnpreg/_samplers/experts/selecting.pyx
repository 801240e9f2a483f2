"""Normal linear atoms that choose their covariates."""

import numpy as np

from libc.math cimport exp, log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.experts.linear cimport LinearExpert
from bnpreg._samplers.linalg cimport draw_normal
from bnpreg._samplers.selection cimport Selection
from bnpreg._samplers.variates cimport gamma, normal, uniform


cdef class SelectingExpert(LinearExpert):
    """`LinearExpert` with a diagonal S, and slopes that are 0 unless `Selection` includes them.

    S_jj keeps its marginal under the inverse Wishart: InvGamma((df - d + 1) / 2, scale_j / 2).

    A feature's indicators are drawn with its slopes, their mean m_j and the intercepts all
    integrated out. Otherwise a feature that no atom uses could only return at a slope that the
    prior happened to propose.
    """

    cdef Selection selection
    cdef unsigned char[::1] occupied
    cdef double[:, ::1] evidence  # per component: see `weigh`

    def __init__(self, n_components, features, gaps, prior, inclusion_prior):
        super().__init__(n_components, features, gaps, prior)
        self.selection = Selection(self, "atom", n_components, self.d - 1, inclusion_prior)
        self.occupied = np.zeros(n_components, np.uint8)
        self.evidence = np.zeros((n_components, 3))

    cdef inline double precision_of(self, Py_ssize_t j) noexcept nogil:
        return self.coef_root[j, j] * self.coef_root[j, j]

    cdef inline bint includes(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        return j == 0 or self.selection.included[k, j - 1]

    cdef inline double moment(self, Py_ssize_t k, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return self.scatter.sums[k, max(a, b), min(a, b)] / self.variance[k]

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t j, k
        self.gather(rows, rng)
        for k in range(rows.n_components):
            self.occupied[k] = rows.counts[k] > 0
        for j in range(1, self.d):
            if self.selection.rates[j - 1] > 0:
                self.select(j, rng)
        for k in range(rows.n_components):
            if self.occupied[k]:
                self.draw_included(k, rng)
        self.update_variances(rows, rng)
        self.update_base(rows, rng)
        self.selection.update(&self.occupied[0], rng)
        for k in range(rows.n_components):
            if not self.occupied[k]:
                self.draw_from_base(k, rng)
                for j in range(self.d):
                    self.coef[k, j] *= self.includes(k, j)
        return 0

    cdef void weigh(self, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
        """Summarise what component k says of slope j, with its intercept integrated out.

        `evidence` gets the precision and shift of the slope's likelihood, and the share of
        each that reaches m_j.
        """
        cdef Py_ssize_t a
        cdef double level_precision = self.moment(k, 0, 0) + self.precision_of(0)
        cdef double level = self.moment(k, self.d, 0) + self.precision_of(0) * self.coef_mean[0]
        cdef double shift = self.moment(k, self.d, j), cross = self.moment(k, j, 0)
        for a in range(1, self.d):
            if a != j and self.includes(k, a):
                level -= self.moment(k, a, 0) * self.coef[k, a]
                shift -= self.moment(k, a, j) * self.coef[k, a]
        self.evidence[k, 0] = max(self.moment(k, j, j) - cross * cross / level_precision, 0.0)
        self.evidence[k, 1] = shift - cross * level / level_precision
        self.evidence[k, 2] = 1 / (1 + self.evidence[k, 0] / self.precision_of(j))

    cdef double log_evidence(self, Py_ssize_t j, double precision, double shift) noexcept nogil:
        """log E exp(shift m_j - precision m_j² / 2) under the prior of m_j, up to a constant."""
        if not self.learns_mean:
            return self.coef_mean[j] * (shift - precision * self.coef_mean[j] / 2)
        precision += 1 / self.prior_mean_variance[j]
        shift += self.prior_mean[j] / self.prior_mean_variance[j]
        return (shift * shift / precision - log(precision)) / 2

    cdef void draw_mean(self, Py_ssize_t j, double precision, double shift,
                        bitgen_t* rng) noexcept nogil:
        if self.learns_mean:
            precision += 1 / self.prior_mean_variance[j]
            shift += self.prior_mean[j] / self.prior_mean_variance[j]
            self.coef_mean[j] = shift / precision + normal(rng) / sqrt(precision)

    cdef void select(self, Py_ssize_t j, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t k
        cdef double precision, shift, share, log_odds, total_precision = 0, total_shift = 0
        for k in range(self.coef.shape[0]):
            if self.occupied[k]:
                self.weigh(k, j)
                share = self.includes(k, j) * self.evidence[k, 2]
                total_precision += share * self.evidence[k, 0]
                total_shift += share * self.evidence[k, 1]
        for k in range(self.coef.shape[0]):
            if self.occupied[k]:
                share = self.evidence[k, 2]
                precision, shift = share * self.evidence[k, 0], share * self.evidence[k, 1]
                if self.includes(k, j):
                    total_precision = max(total_precision - precision, 0.0)
                    total_shift -= shift
                log_odds = (
                    self.selection.log_odds(j - 1)
                    + (log(share) + shift * self.evidence[k, 1] / self.precision_of(j)) / 2
                    + self.log_evidence(j, total_precision + precision, total_shift + shift)
                    - self.log_evidence(j, total_precision, total_shift)
                )
                self.selection.included[k, j - 1] = uniform(rng) < 1 / (1 + exp(-log_odds))
                if self.includes(k, j):
                    total_precision += precision
                    total_shift += shift
        self.draw_mean(j, total_precision, total_shift, rng)
        for k in range(self.coef.shape[0]):
            if self.occupied[k]:
                precision = self.evidence[k, 0] + self.precision_of(j)
                shift = self.evidence[k, 1] + self.precision_of(j) * self.coef_mean[j]
                self.coef[k, j] = shift / precision + normal(rng) / sqrt(precision)
                self.coef[k, j] *= self.includes(k, j)

    cdef void draw_included(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        """Draw the intercept and the included slopes together."""
        cdef double* matrix = &self.matrix[0, 0]
        cdef Py_ssize_t a, b, row = 0, column, size = 0
        for a in range(self.d):
            size += self.includes(k, a)
        for a in range(self.d):
            if self.includes(k, a):
                column = 0
                for b in range(a + 1):
                    if self.includes(k, b):
                        matrix[row * size + column] = self.moment(k, a, b)
                        column += 1
                matrix[row * size + row] += self.precision_of(a)
                self.vector[row] = (
                    self.moment(k, self.d, a) + self.precision_of(a) * self.coef_mean[a]
                )
                row += 1
        draw_normal(rng, matrix, &self.vector[0], size)
        row = 0
        for a in range(self.d):
            if self.includes(k, a):
                self.coef[k, a] = self.vector[row]
                row += 1

    cdef void update_base(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t j, k
        cdef double count, total, squares
        for j in range(self.d):
            count = total = squares = 0
            for k in range(rows.n_components):
                if self.occupied[k] and self.includes(k, j):
                    count += 1
                    total += self.coef[k, j]
                    squares += (self.coef[k, j] - self.coef_mean[j]) ** 2
            if self.learns_covariance:
                self.coef_root[j, j] = sqrt(
                    2 * gamma(rng, (self.df - self.d + 1 + count) / 2)
                    / (self.prior_scale[j] + squares)
                )
            self.draw_mean(j, count * self.precision_of(j), total * self.precision_of(j), rng)
