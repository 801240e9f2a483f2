"""The Kalman filter and simulation smoother of a structural model in continuous time."""

import numpy as np

cimport cython
from libc.math cimport fmax, log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.linalg cimport dot
from bnpreg._samplers.variates cimport normal


@cython.final
cdef class StateSpace:
    """A state of level, optional trend and seasonal amplitudes, which is N(0, I) at time 0.

    Each coordinate is a Brownian motion, and the level also integrates the trend. Amplitudes
    are loaded by cosines and sines, which equals the usual rotating form and spares rotations.

    At time t, `values[t]` is the mean of `counts[t]` readings of F_t · state, each with noise
    of variance 1. A count may be 0.
    """

    def __init__(self, times, loading, has_trend):
        self.times, self.loading, self.has_trend = times, loading, has_trend
        self.n_times, self.d = loading.shape
        self.first_seasonal = 1 + has_trend
        self.mean, self.covariance = np.zeros(self.d), np.zeros((self.d, self.d))
        self.surprise, self.errors = np.zeros((2, self.n_times))
        self.gains, self.pulls = np.zeros((2, self.n_times, self.d))

    cdef void filter(self, const double* counts, const double* values, double* log_determinant,
                     double* squares) noexcept nogil:
        """Add the log determinant of the values' covariance, and their quadratic form in it."""
        cdef Py_ssize_t t, a, b, d = self.d
        cdef double now = 0, variance, error, product = 1
        cdef double* gain
        cdef const double* loading
        self.mean[:] = 0
        self.covariance[:, :] = 0
        for a in range(d):
            self.covariance[a, a] = 1
        for t in range(self.n_times):
            if counts[t] == 0:
                continue
            self.advance(self.times[t] - now)
            now, gain, loading = self.times[t], &self.gains[t, 0], &self.loading[t, 0]
            for a in range(d):
                gain[a] = dot(&self.covariance[a, 0], loading, d)
            variance = fmax(dot(gain, loading, d), 0) + 1 / counts[t]
            error = values[t] - dot(&self.mean[0], loading, d)
            self.surprise[t] = error / variance
            squares[0] += error * self.surprise[t]
            product *= variance
            if not 1e-100 < product < 1e100:
                log_determinant[0] += log(product)
                product = 1
            variance = 1 / variance
            for a in range(d):
                for b in range(d):
                    self.covariance[a, b] -= gain[a] * gain[b] * variance
            for a in range(d):
                gain[a] *= variance
                self.mean[a] += gain[a] * error
        log_determinant[0] += log(product)

    cdef void advance(self, double dt) noexcept nogil:
        cdef Py_ssize_t a
        cdef double trend = self.rates[TREND] * dt
        if self.has_trend:
            self.mean[0] += dt * self.mean[1]
            for a in range(self.d):
                self.covariance[0, a] += dt * self.covariance[1, a]
            for a in range(self.d):
                self.covariance[a, 0] += dt * self.covariance[a, 1]
            self.covariance[0, 0] += trend * dt * dt / 3
            self.covariance[0, 1] += trend * dt / 2
            self.covariance[1, 0] += trend * dt / 2
            self.covariance[1, 1] += trend
        self.covariance[0, 0] += self.rates[LEVEL] * dt
        for a in range(self.first_seasonal, self.d):
            self.covariance[a, a] += self.rates[SEASONAL] * dt

    cdef void draw_prior(self, bitgen_t* rng, double sd, double* path) noexcept nogil:
        """Fill `path`, of shape (times, d), with every standard deviation multiplied by `sd`."""
        cdef Py_ssize_t t, a, d = self.d
        cdef double dt, step, variance
        for a in range(d):
            path[a] = sd * normal(rng)
        for t in range(1, self.n_times):
            dt = self.times[t] - self.times[t - 1]
            variance = self.rates[LEVEL] * dt
            path[d] = path[0]
            if self.has_trend:
                step = sd * sqrt(self.rates[TREND] * dt) * normal(rng)
                path[d] += dt * (path[1] + step / 2)
                path[d + 1] = path[1] + step
                variance += self.rates[TREND] * dt * dt * dt / 12
            path[d] += sd * sqrt(variance) * normal(rng)
            step = sd * sqrt(self.rates[SEASONAL] * dt)
            for a in range(self.first_seasonal, d):
                path[d + a] = path[a] + step * normal(rng)
            path += d

    cdef void draw_posterior(self, bitgen_t* rng, double sd, const double* counts,
                             const double* values, double* path) noexcept nogil:
        """Correct a draw of the prior by smoothing its errors (Durbin and Koopman, 2002)."""
        cdef Py_ssize_t t, a, d = self.d
        cdef double dt, weight, unused = 0
        cdef double* pull
        cdef double* mean = &self.mean[0]
        self.draw_prior(rng, sd, path)
        for t in range(self.n_times):
            if counts[t]:
                self.errors[t] = (values[t] - dot(path + t * d, &self.loading[t, 0], d)
                                  - sd * normal(rng) / sqrt(counts[t]))
        self.filter(counts, &self.errors[0], &unused, &unused)

        self.pulls[self.n_times - 1, :] = 0
        for t in range(self.n_times - 1, -1, -1):
            pull = &self.pulls[t, 0]
            if counts[t]:
                weight = self.surprise[t] - dot(&self.gains[t, 0], pull, d)
                for a in range(d):
                    pull[a] += weight * self.loading[t, a]
            if t:
                for a in range(d):
                    pull[a - d] = pull[a]
                if self.has_trend:
                    pull[1 - d] += (self.times[t] - self.times[t - 1]) * pull[0]

        for t in range(self.n_times):
            pull = &self.pulls[t, 0]
            if t == 0:
                for a in range(d):
                    mean[a] = pull[a]
            else:
                dt = self.times[t] - self.times[t - 1]
                mean[0] += self.rates[LEVEL] * dt * pull[0]
                if self.has_trend:
                    weight = self.rates[TREND] * dt
                    mean[0] += dt * (mean[1] + weight * (dt * pull[0] / 3 + pull[1] / 2))
                    mean[1] += weight * (dt * pull[0] / 2 + pull[1])
                for a in range(self.first_seasonal, d):
                    mean[a] += self.rates[SEASONAL] * dt * pull[a]
            for a in range(d):
                path[t * d + a] += mean[a]

    def evidence(self, rates, const double[::1] counts, const double[::1] values):
        """The log determinant and quadratic form that `filter` gives at these rates."""
        cdef double log_determinant = 0, squares = 0
        self.rates = rates
        self.filter(&counts[0], &values[0], &log_determinant, &squares)
        return log_determinant, squares
