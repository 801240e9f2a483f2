"""Sticks that act near a random location."""

import numpy as np

from libc.math cimport exp, expm1, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.gates.mass cimport Mass
from bnpreg._samplers.gates.sticks cimport Sticks
from bnpreg._samplers.loops.sticks cimport BALL, BELL, Shape
from bnpreg._samplers.metropolis cimport accept, normal_log_ratio, step_size
from bnpreg._samplers.variates cimport exponential, normal, random_index

from bnpreg._samplers.sampler import aligned_zeros

cdef enum:
    STICK_MOVES = 8  # coordinates tried per stick and sweep
    SHARED_MOVES = 2


cdef class KernelSticks(Sticks):
    """V_k(x) = U_k K(Σ_j ψ_kj (x_j - Γ_kj)²), with U_k ~ Beta(1, M) and Γ_kj ~ N(0, reach²).

    K(t) is exp(-t) for the "bell" `kernel` (Dunson and Park, 2008) and the indicator of t < 1
    for the "ball" (Chung and Dunson, 2011). log ψ_kj ~ N(m_j, spread²), so with no spread all
    sticks share their bandwidths, and m_j ~ N(*precision_prior), by mean and standard deviation.
    M is `concentration`, or else Gamma(*concentration_prior).

    The state holds the hazard -log(1 - U_k), which is exponential with rate M.
    """

    cdef Shape shape
    cdef double reach, spread, typical_mean, typical_sd
    cdef Mass mass
    cdef double[::1] hazards, typical, new_index
    cdef double[:, ::1] knots, log_precisions, precisions

    def __init__(self, Rows rows, features, kernel, reach, spread, precision_prior,
                 concentration, concentration_prior):
        super().__init__(rows, features)
        shape = self.last, len(features)
        self.shape = {"bell": BELL, "ball": BALL}[kernel]
        self.reach, self.spread = reach, spread
        self.typical_mean, self.typical_sd = precision_prior
        self.mass = Mass(self, concentration, concentration_prior)
        self.hazards = self.variable("stick_hazards", np.ones(self.last), record=True)
        self.knots = self.variable("knots", np.zeros(shape), record=True)
        self.typical = self.variable("typical_log_precisions", np.full(shape[1], self.typical_mean))
        self.log_precisions = self.variable(
            "log_precisions", np.full(shape, self.typical_mean), record=True
        )
        self.precisions = np.zeros(shape)
        self.new_index = aligned_zeros((features.shape[1],))

    def initialize(self, Rows rows, rng):
        labels = np.asarray(rows.labels)
        features = np.asarray(self.features)[:, :rows.n_rows]
        for k in np.unique(labels[labels < self.last]):
            self.variables["knots"][k] = features[:, labels == k].mean(axis=1)

    cdef void refresh(self, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t j, k
        for k in range(self.last):
            for j in range(self.knots.shape[1]):
                self.precisions[k, j] = exp(self.log_precisions[k, j])

    cdef void fractions(self, Py_ssize_t k, const double* features,
                        Py_ssize_t width) noexcept nogil:
        self.stick_loops.distances(NULL, features, self.features.shape[1], &self.knots[k, 0],
                                   &self.precisions[k, 0], self.knots.shape[1], width,
                                   &self.index[0])
        self.stick_loops.fractions(self.shape, -expm1(-self.hazards[k]), &self.index[0], width,
                                   &self.v[0], &self.rest[0], NULL)

    cdef double evaluate(self, double hazard, const double* index) noexcept nogil:
        self.stick_loops.fractions(
            self.shape, -expm1(-hazard), index, self.width, &self.v[0], &self.rest[0], NULL
        )
        return self.stick_loops.log_mixture(
            &self.v[0], &self.rest[0], &self.odds[0], self.width, NULL
        )

    cdef void update_stick(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t _move, i, j, d = self.knots.shape[1]
        cdef double centres[2]
        cdef double precisions[2]
        cdef double current, proposed, step, hazard, log_precision, log_ratio
        self.fractions(k, &self.gathered[0, 0], self.width)
        current = self.evaluate(self.hazards[k], &self.index[0])
        for _move in range(2):
            step = step_size(rng) * normal(rng)
            hazard = self.hazards[k] * exp(step)
            proposed = self.evaluate(hazard, &self.index[0])
            log_ratio = step - self.mass.value[0] * (hazard - self.hazards[k])
            if accept(rng, proposed - current + log_ratio):
                self.hazards[k], current = hazard, proposed

        for _move in range(min(3 * d, STICK_MOVES)):
            j = random_index(rng, d)
            step = step_size(rng)
            log_precision = self.log_precisions[k, j]
            log_ratio = 0
            if self.spread > 0:
                log_precision += step * normal(rng)
                log_ratio = normal_log_ratio(
                    log_precision, self.log_precisions[k, j], self.typical[j], self.spread
                )
            centres[0], centres[1] = self.knots[k, j], self.knots[k, j] + step * normal(rng)
            log_ratio += normal_log_ratio(centres[1], centres[0], 0, self.reach)
            # Take the coordinate's old term out of the distances, and put its new one in.
            precisions[0], precisions[1] = -self.precisions[k, j], exp(log_precision)
            self.stick_loops.distances(&self.index[0], &self.gathered[j, 0], 0, centres,
                                       precisions, 2, self.width, &self.new_index[0])
            proposed = self.evaluate(self.hazards[k], &self.new_index[0])
            if accept(rng, proposed - current + log_ratio):
                current = proposed
                self.knots[k, j], self.precisions[k, j] = centres[1], precisions[1]
                self.log_precisions[k, j] = log_precision
                for i in range(self.width):
                    self.index[i] = self.new_index[i]

    cdef void update_prior(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t j, k
        cdef double count = 0, total = 0, precision
        for k in range(self.last):
            count += self.reached[k]
            total += self.reached[k] * self.hazards[k]
        self.mass.update(count, -total, rng)
        for j in range(self.knots.shape[1] if self.spread > 0 else 0):
            total = 0
            for k in range(self.last):
                total += self.reached[k] * self.log_precisions[k, j]
            precision = count / self.spread**2 + 1 / self.typical_sd**2
            total = total / self.spread**2 + self.typical_mean / self.typical_sd**2
            self.typical[j] = total / precision + normal(rng) / sqrt(precision)
        for k in range(self.last):
            if not self.reached[k]:
                self.hazards[k] = exponential(rng) / self.mass.value[0]
                for j in range(self.knots.shape[1]):
                    self.knots[k, j] = self.reach * normal(rng)
                    self.log_precisions[k, j] = self.typical[j] + self.spread * normal(rng)

    cdef void shift(self, Py_ssize_t j, double step) noexcept nogil:
        cdef Py_ssize_t k
        self.typical[j] += step
        for k in range(self.last):
            self.log_precisions[k, j] += step
            self.precisions[k, j] = exp(self.log_precisions[k, j])

    cdef void update_shared(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Widen or narrow every stick along one coordinate."""
        cdef Py_ssize_t _move, j
        cdef double step, proposed, log_ratio, current = self.log_marginal(rows)
        for _move in range(SHARED_MOVES):
            j = random_index(rng, self.knots.shape[1])
            step = step_size(rng) * normal(rng)
            log_ratio = normal_log_ratio(
                self.typical[j] + step, self.typical[j], self.typical_mean, self.typical_sd
            )
            self.shift(j, step)
            proposed = self.log_marginal(rows)
            if accept(rng, proposed - current + log_ratio):
                current = proposed
            else:
                self.shift(j, -step)
