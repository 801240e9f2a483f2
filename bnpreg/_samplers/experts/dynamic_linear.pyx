"""Linear atoms that drift in time."""

import numpy as np

from libc.math cimport exp, log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.experts.linear cimport LinearExpert
from bnpreg._samplers.kalman cimport N_PARTS, TREND, StateSpace
from bnpreg._samplers.linalg cimport dot, draw_normal, square_lower, symmetric_product
from bnpreg._samplers.metropolis cimport accept, normal_log_ratio, step_size
from bnpreg._samplers.variates cimport normal

# On data without noise, the rates would grow until the filter lost all precision.
cdef double MAX_RATE = 1e11


cdef class DynamicLinearExpert(LinearExpert):
    """y | k, t ~ N(β_k · x + F_t · θ_kt, σ_k²), after Rodríguez and ter Horst (2008).

    θ_k / σ_k follows `StateSpace`, and β_k and σ_k are as in `LinearExpert`. x starts with the
    intercept and ends with the other columns of `basis`, which is (1, t, cos, sin, ...) at
    each time, without t if there is no trend. So atoms share what they learn of a fixed trend
    and season through the base measure, and θ_k is each one's departure from those.

    `dynamics` has "times", "basis", "has_trend", the "rates" of level, trend and season, and
    "log_rate_sds": a rate is log-normal about its entry in "rates", or fixed if its sd is 0.
    Rates are drawn with paths and variances integrated out, and variances with paths so.

    `index` is the live array of each row's time. That of the `unknown` rows may change.
    """

    cdef StateSpace space
    cdef Rows detrended
    cdef const int[::1] index, unknown
    cdef const double[:, ::1] basis
    cdef double[:, ::1] own_features
    cdef int[::1] term  # the feature that matches each coordinate of the state
    cdef const double[::1] log_rate_means, log_rate_sds
    cdef double[::1] rates
    cdef double[:, :, ::1] states  # (component, time, coordinate)
    cdef double[:, ::1] signal, counts, means  # (component, time)
    cdef double[::1] residuals, within, squares, trial_squares, row_features

    def __init__(self, n_components, features, gaps, prior, dynamics, index, unknown):
        if len(unknown):
            features = self.own_features = features.copy()
        super().__init__(n_components, features, gaps, prior)
        self.index, self.unknown, self.basis = index, unknown, dynamics["basis"]
        n_times, size = dynamics["basis"].shape
        loading = dynamics["basis"].copy()
        loading[:, 1:1 + dynamics["has_trend"]] = 0
        self.space = StateSpace(dynamics["times"], loading, dynamics["has_trend"])
        self.term = np.append(0, np.arange(self.d - size + 1, self.d)).astype(np.intc)

        self.log_rate_means = np.log(np.maximum(dynamics["rates"], 1e-300))
        self.log_rate_sds = dynamics["log_rate_sds"]
        self.rates = self.variable("evolution", dynamics["rates"], record=True)
        self.states = self.variable("states", np.zeros((n_components, n_times, size)))

        zeros = np.zeros(len(index))
        self.detrended = Rows(n_components, zeros, zeros, zeros)
        self.residuals, self.row_features = zeros.copy(), np.zeros(self.d)
        self.signal, self.counts, self.means = np.zeros((3, n_components, n_times))
        self.within, self.squares, self.trial_squares = np.zeros((3, n_components))

    def initialize(self, Rows rows, rng):
        # Paths start loose, since a chain stiffens them more easily than it untangles them.
        np.asarray(self.rates)[:] *= np.exp(np.asarray(self.log_rate_sds))

    def draw(self, Rows rows, rng):
        used = self.variables["states"][:rows.active[rows.n_active - 1] + 1]
        return super().draw(rows, rng) | {"states": used.swapaxes(0, 1).astype(np.float32, "C")}

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t a, i, k, t
        for i in range(self.unknown.shape[0]):
            self.place(self.unknown[i])
        for i in range(rows.n_rows):
            self.detrended.labels[i] = rows.labels[i]
            self.detrended.y[i] = rows.y[i] - self.drift(rows.labels[i], self.index[i])
        self.gather(self.detrended, rng)
        square_lower(&self.coef_root[0, 0], &self.precision[0, 0], self.d)
        self.update_coef(rows, rng)
        if self.learns_mean:
            self.shift_together(rows, rng)

        self.summarize(rows, rng)
        self.update_rates(rows, rng)
        self.update_variances(rows, rng)
        for k in range(rows.n_components):
            if rows.counts[k]:
                self.space.draw_posterior(rng, sqrt(self.variance[k]), &self.counts[k, 0],
                                          &self.means[k, 0], &self.states[k, 0, 0])
                self.trade(k, rng)
        self.update_base(rows, rng)
        for a in range(rows.n_active):
            k = rows.active[a]
            if rows.counts[k] == 0:
                self.draw_from_base(k, rng)
                self.space.draw_prior(rng, sqrt(self.variance[k]), &self.states[k, 0, 0])
            for t in range(self.space.n_times):
                self.signal[k, t] = self.drift(k, t)
        return 0

    cdef inline double drift(self, Py_ssize_t k, Py_ssize_t t) noexcept nogil:
        return dot(&self.states[k, t, 0], &self.space.loading[t, 0], self.space.d)

    cdef void place(self, Py_ssize_t row) noexcept nogil:
        """Make a row's features match its latent time."""
        cdef Py_ssize_t a
        for a in range(1, self.space.d):
            self.own_features[self.term[a], row] = self.basis[self.index[row], a]

    cdef void summarize(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Reduce y - β · x to a count and mean at each time, and the squares about those."""
        cdef Py_ssize_t i, j, k, t
        cdef double* x = &self.row_features[0]
        for k in range(rows.n_components):
            if rows.counts[k]:
                self.counts[k, :] = 0
                self.means[k, :] = 0
                self.within[k] = 0
        for i in range(rows.n_rows):
            k, t = rows.labels[i], self.index[i]
            for j in range(self.d):
                x[j] = self.features[j, i]
            if self.has_gaps and self.gaps.pattern[i]:
                self.gaps.draw_given_response(
                    rng, self.gaps.pattern[i], &self.coef[k, 0], self.variance[k],
                    self.detrended.y[i] - dot(x, &self.coef[k, 0], self.d), x,
                    &self.vector[0], &self.other[0]
                )
            self.residuals[i] = rows.y[i] - dot(x, &self.coef[k, 0], self.d)
            self.counts[k, t] += 1
            self.means[k, t] += (self.residuals[i] - self.means[k, t]) / self.counts[k, t]
        for i in range(rows.n_rows):
            k = rows.labels[i]
            self.within[k] += (self.residuals[i] - self.means[k, self.index[i]]) ** 2

    cdef double log_evidence(self, Rows rows, double* squares) noexcept nogil:
        """The likelihood of the filter's rates; sets each component's quadratic form."""
        cdef Py_ssize_t k
        cdef double log_determinant = 0, pooled = 0, total = 0
        for k in range(rows.n_components):
            if rows.counts[k]:
                squares[k] = self.within[k]
                self.space.filter(&self.counts[k, 0], &self.means[k, 0], &log_determinant,
                                  &squares[k])
                pooled += squares[k]
                total += self.log_student(rows.counts[k], squares[k])
        if self.shared_variance:
            total = self.log_student(rows.n_rows, pooled)
        return total - log_determinant / 2

    cdef inline double log_student(self, double count, double squares) noexcept nogil:
        return -(self.variance_shape + count / 2) * log(self.variance_rate[0] + squares / 2)

    cdef void update_rates(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t part
        cdef double old, new, trial
        for part in range(N_PARTS):
            self.space.rates[part] = self.rates[part]
        cdef double current = self.log_evidence(rows, &self.squares[0])
        for part in range(N_PARTS):
            if self.log_rate_sds[part] > 0:
                old = log(self.rates[part])
                new = old + 4 * step_size(rng) * normal(rng)
                self.space.rates[part] = exp(new)
                trial = self.log_evidence(rows, &self.trial_squares[0])
                if exp(new) < MAX_RATE and accept(rng, trial - current + normal_log_ratio(
                    new, old, self.log_rate_means[part], self.log_rate_sds[part]
                )):
                    current, self.rates[part] = trial, exp(new)
                    self.squares[:] = self.trial_squares
                self.space.rates[part] = self.rates[part]

    cdef double residual_squares(self, Py_ssize_t k) noexcept nogil:
        return self.squares[k]

    cdef void trade(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        """Move a fixed level, trend and season between θ_k and β_k; their sum stays the same."""
        cdef Py_ssize_t a, b, t, size = self.space.d
        cdef double* precision = &self.matrix[0, 0]
        cdef double* step = &self.vector[0]
        for a in range(self.d):
            step[a] = self.coef[k, a] - self.coef_mean[a]
        symmetric_product(&self.precision[0, 0], self.d, step, &self.other[0], self.d)
        for a in range(size):
            step[a] = self.states[k, 0, a] / self.variance[k] - self.other[self.term[a]]
            for b in range(a + 1):
                precision[a * size + b] = self.precision[self.term[a], self.term[b]]
            precision[a * size + a] += 1 / self.variance[k]
        draw_normal(rng, precision, step, size)
        for a in range(size):
            self.coef[k, self.term[a]] += step[a]
        for t in range(self.space.n_times):
            for a in range(size):
                self.states[k, t, a] -= step[a]
            if self.space.has_trend:
                self.states[k, t, 0] -= step[TREND] * self.space.times[t]

    cdef void swap(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
        cdef Py_ssize_t i
        cdef double* one = &self.states[first, 0, 0]
        cdef double* other = &self.states[second, 0, 0]
        LinearExpert.swap(self, first, second)
        for i in range(self.space.n_times * self.space.d):
            one[i], other[i] = other[i], one[i]

    cdef void shift_means(self, Py_ssize_t k, Py_ssize_t start, Py_ssize_t stop,
                          double* mean) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            mean[i - start] += self.signal[k, self.index[i]]

    cdef void moments(self, Rows rows, Py_ssize_t row, double* mean, double* sd) noexcept nogil:
        if self.unknown.shape[0]:
            self.place(row)
        LinearExpert.moments(self, rows, row, mean, sd)
        mean[0] += self.drift(rows.labels[row], self.index[row])
