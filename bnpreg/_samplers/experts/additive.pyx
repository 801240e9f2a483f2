"""Smooth functions of single covariates, added to every expert's mean."""

import numpy as np

from libc.string cimport memcpy, memset
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Rows
from bnpreg._samplers.experts.local cimport LocalExpert
from bnpreg._samplers.horseshoe cimport Horseshoe
from bnpreg._samplers.linalg cimport add_multiple, dot, draw_normal


cdef class AdditiveTerms(Block):
    """offset_i = Σ_j f_j(t_ij), where f_j is linear between knots at t = 0, 1, 2, ...

    At the knots f_j = basis[j] · c_j, and c_j has `sizes[j]` entries that share one horseshoe
    scale. Rows meet the basis only through sums per knot, so its size costs nothing per row.
    """

    cdef LocalExpert expert
    cdef const float[:, ::1] positions  # (term, row)
    cdef const double[:, :, ::1] basis  # (term, function, knot)
    cdef const Py_ssize_t[::1] sizes
    cdef double[:, ::1] coef
    cdef Horseshoe prior
    cdef double[:, ::1] sums  # per knot: score, weight with itself, weight with the next
    cdef double[::1] information, precision, score, step, values, knot_score

    def __init__(self, LocalExpert expert, positions, basis, sizes, prior_scale):
        n_terms, m, n_knots = basis.shape
        self.expert, self.positions, self.basis, self.sizes = expert, positions, basis, sizes
        self.coef = self.variable("smooth_coef", np.zeros((n_terms, m)), record=True)
        self.prior = Horseshoe(self, "smooth", n_terms, prior_scale, 0.05)
        self.sums = np.zeros((n_knots, 4))
        self.information, self.precision = np.zeros((2, m * m))
        self.score, self.step = np.zeros((2, m))
        self.values, self.knot_score = np.zeros((2, n_knots))

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t j
        for j in range(self.coef.shape[0]):
            self.sum_by_knot(j, rows.n_rows)
            self.project(j)
            self.draw_step(j, rng)
            self.take_step(j, rows.n_rows)
        self.prior.pool(rng)
        return 0

    cdef void sum_by_knot(self, Py_ssize_t j, Py_ssize_t n_rows) noexcept nogil:
        cdef const float* t = &self.positions[j, 0]
        cdef const double* residual = &self.expert.residual[0]
        cdef const double* weight = &self.expert.weight[0]
        cdef double* sums = &self.sums[0, 0]
        cdef double* s
        cdef double share, left, right
        cdef Py_ssize_t i
        cdef int knot
        memset(sums, 0, 4 * self.sums.shape[0] * sizeof(double))
        for i in range(n_rows):
            knot = <int>t[i]
            share = t[i] - knot
            right = weight[i] * share
            left = weight[i] - right
            s = sums + 4 * knot
            s[0] += left * residual[i]
            s[1] += left * (1 - share)
            s[2] += left * share
            s[4] += right * residual[i]
            s[5] += right * share

    cdef void project(self, Py_ssize_t j) noexcept nogil:
        """Turn the sums per knot into the score and information of c_j."""
        cdef Py_ssize_t m = self.sizes[j]
        cdef Py_ssize_t n_knots = self.sums.shape[0]
        cdef Py_ssize_t a, b, knot
        cdef const double* f
        for knot in range(n_knots):
            self.knot_score[knot] = self.sums[knot, 0]
        for a in range(m):
            f = &self.basis[j, a, 0]
            self.score[a] = dot(f, &self.knot_score[0], n_knots)
            self.values[0] = self.sums[0, 1] * f[0]
            for knot in range(1, n_knots):
                self.values[knot - 1] += self.sums[knot - 1, 2] * f[knot]
                self.values[knot] = (self.sums[knot, 1] * f[knot]
                                     + self.sums[knot - 1, 2] * f[knot - 1])
            for b in range(a + 1):
                self.information[a * m + b] = self.information[b * m + a] = dot(
                    &self.basis[j, b, 0], &self.values[0], n_knots
                )

    cdef void draw_step(self, Py_ssize_t j, bitgen_t* rng) noexcept nogil:
        """Draw c_j and its scale, and leave the change of c_j in `step`."""
        cdef Py_ssize_t m = self.sizes[j]
        cdef double* c = &self.coef[j, 0]
        cdef double* step = &self.step[0]
        cdef double curvature = 0
        cdef double growth
        cdef Py_ssize_t a
        memcpy(&self.precision[0], &self.information[0], m * m * sizeof(double))
        for a in range(m):
            self.precision[a * m + a] += 1 / self.prior.variances[j]
            step[a] = self.score[a] - c[a] / self.prior.variances[j]
        draw_normal(rng, &self.precision[0], step, m)
        add_multiple(c, 1, step, m)
        for a in range(m):
            self.score[a] -= dot(&self.information[a * m], step, m)
            curvature += c[a] * dot(&self.information[a * m], c, m)
        self.prior.observe(j, m, dot(c, c, m), rng)
        growth = self.prior.stretch(j, dot(c, &self.score[0], m), max(curvature, 0), rng) - 1
        for a in range(m):
            step[a] += growth * c[a]
            c[a] += growth * c[a]

    cdef void take_step(self, Py_ssize_t j, Py_ssize_t n_rows) noexcept nogil:
        cdef const float* t = &self.positions[j, 0]
        cdef double* residual = &self.expert.residual[0]
        cdef double* offset = &self.expert.offset[0]
        cdef double* values = &self.values[0]
        cdef double change
        cdef Py_ssize_t a, i
        cdef int knot
        self.values[:] = 0
        for a in range(self.sizes[j]):
            add_multiple(values, self.step[a], &self.basis[j, a, 0], self.values.shape[0])
        for i in range(n_rows):
            knot = <int>t[i]
            change = values[knot] + (t[i] - knot) * (values[knot + 1] - values[knot])
            residual[i] -= change
            offset[i] += change
