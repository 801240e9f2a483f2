"""Sticks that follow a Markov chain in time."""

import numpy as np

cimport cython
from libc.math cimport exp, expm1, lgamma, log
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Rows
from bnpreg._samplers.experts.linear cimport LinearExpert
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.metropolis cimport accept, normal_log_ratio, step_size
from bnpreg._samplers.variates cimport log_beta, normal, uniform


cdef inline double log_stretch(double own, double later, double mass) noexcept nogil:
    """log E[V^own (1 - V)^later] for V ~ Beta(1, mass)."""
    if own == 0:
        return log(mass / (mass + later)) if later else 0
    return log(mass) + lgamma(1 + own) + lgamma(mass + later) - lgamma(1 + mass + own + later)


@cython.final
cdef class MarkovSticksGate(Block):
    """w_k(t) = V_k(t) Π_{l<k} (1 - V_l(t)), after Gutiérrez, Mena and Ruggiero (2016).

    Each V_k is Beta(1, M), and jumps to a fresh such value at the events of a Poisson process
    of rate λ. So the mixing measure is DP(M) at every time. The last stick takes what is left.

    `concentration` is (M or None, (shape, rate) of its gamma prior). λ is log-normal about
    `rate`, or fixed if `log_rate_sd` is 0. Jumps, M, λ and the order of the components are
    drawn with the sticks integrated out. This block must come before its `expert`.
    """

    cdef LinearExpert expert
    cdef const int[::1] index
    cdef Py_ssize_t n_times, n_free
    cdef double[::1] intervals, concentration, rate
    cdef bint learns_concentration
    cdef double prior_shape, prior_rate, log_rate_mean, log_rate_sd
    cdef unsigned char[:, ::1] jumps  # (stick, time): whether it jumped since the time before
    cdef double[:, ::1] sticks

    cdef double[:, ::1] counts, later, log_weights  # (component, time)
    cdef double[::1] own_ahead, later_ahead, chances, scratch
    cdef int[::1] order, place

    def __init__(self, n_components, times, index, concentration, rate, log_rate_sd, expert):
        self.expert, self.index = expert, index
        self.n_times, self.n_free = len(times), n_components - 1
        self.intervals = np.diff(times, prepend=times[0])
        mass, (self.prior_shape, self.prior_rate) = concentration
        self.learns_concentration = mass is None
        self.log_rate_mean, self.log_rate_sd = log(rate), log_rate_sd
        self.concentration = self.variable(
            "concentration", mass or self.prior_shape / self.prior_rate, record=True
        )
        self.rate = self.variable("jump_rate", rate, record=True)
        shape = n_components, self.n_times
        self.jumps = self.variable("jumps", np.zeros(shape), dtype=np.uint8)
        self.sticks = self.variable("sticks", np.ones(shape))
        self.counts, self.later, self.log_weights = np.zeros((3, *shape))
        self.own_ahead, self.later_ahead, self.chances, self.scratch = np.zeros((4, self.n_times))
        self.order, self.place = np.zeros((2, n_components), np.intc)

    def draw(self, Rows rows, rng):
        sticks = self.variables["sticks"].T.astype(np.float32, "C")
        return super().draw(rows, rng) | {"sticks": sticks}

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t i, k, t, n_used = 0
        self.counts[:, :] = 0
        for i in range(rows.n_rows):
            self.counts[rows.labels[i], self.index[i]] += 1
        for k in range(self.n_free - 1, -1, -1):
            for t in range(self.n_times):
                self.later[k, t] = self.later[k + 1, t] + self.counts[k + 1, t]
        self.reorder(rows, rng)
        for k in range(rows.n_components):
            if rows.counts[k]:
                n_used = min(k + 1, self.n_free)
        # Sticks that no row reaches are integrated out of M and λ, and then drawn afresh.
        if self.learns_concentration:
            self.update_concentration(n_used, rng)
        if self.log_rate_sd > 0:
            self.update_rate(n_used, rng)
        for t in range(self.n_times):
            self.chances[t] = -expm1(-self.rate[0] * self.intervals[t])
        self.scratch[:] = 0
        for k in range(self.n_free):
            self.update_jumps(k, rng)
            self.draw_stick(k, rng)
        self.log_weights[self.n_free, :] = self.scratch
        return 0

    cdef double score(self, Py_ssize_t k, const double* later, double mass) noexcept nogil:
        """The log probability that stick k takes its rows and passes on `later`."""
        cdef Py_ssize_t t
        cdef double total = 0, own = 0, passed = 0
        for t in range(self.n_times):
            if self.jumps[k, t]:
                total += log_stretch(own, passed, mass)
                own = passed = 0
            own += self.counts[k, t]
            passed += later[t]
        return total + log_stretch(own, passed, mass)

    cdef void reorder(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Propose to exchange each pair of neighbours, with their rows, atoms and jumps."""
        cdef Py_ssize_t i, k, t
        cdef double log_ratio, mass = self.concentration[0]
        for k in range(rows.n_components):
            self.order[k] = k
        for k in range(self.n_free - 2, -1, -1):
            if rows.counts[self.order[k]] + rows.counts[self.order[k + 1]] == 0:
                continue
            for t in range(self.n_times):
                self.scratch[t] = self.later[k + 1, t] + self.counts[k, t]
            log_ratio = (
                self.score(k + 1, &self.scratch[0], mass)
                + self.score(k, &self.later[k + 1, 0], mass)
                - self.score(k, &self.later[k, 0], mass)
                - self.score(k + 1, &self.later[k + 1, 0], mass)
            )
            if accept(rng, log_ratio):
                self.later[k, :] = self.scratch
                for t in range(self.n_times):
                    self.counts[k, t], self.counts[k + 1, t] = (
                        self.counts[k + 1, t], self.counts[k, t]
                    )
                    self.jumps[k, t], self.jumps[k + 1, t] = self.jumps[k + 1, t], self.jumps[k, t]
                self.order[k], self.order[k + 1] = self.order[k + 1], self.order[k]
                self.expert.swap(k, k + 1)
        for k in range(rows.n_components):
            self.place[self.order[k]] = k
        for i in range(rows.n_rows):
            rows.labels[i] = self.place[rows.labels[i]]
        rows.count()

    cdef void update_concentration(self, Py_ssize_t n_used, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t k
        cdef double step = 2 * step_size(rng) * normal(rng)
        cdef double old = self.concentration[0], new = old * exp(step)
        cdef double log_ratio = self.prior_shape * step - self.prior_rate * (new - old)
        for k in range(n_used):
            log_ratio += self.score(k, &self.later[k, 0], new)
            log_ratio -= self.score(k, &self.later[k, 0], old)
        if accept(rng, log_ratio):
            self.concentration[0] = new

    cdef void update_rate(self, Py_ssize_t n_used, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t k, t, n_jumps
        cdef double old = self.rate[0], new = old * exp(2 * step_size(rng) * normal(rng))
        cdef double log_ratio = normal_log_ratio(
            log(new), log(old), self.log_rate_mean, self.log_rate_sd
        )
        for t in range(1, self.n_times):
            n_jumps = 0
            for k in range(n_used):
                n_jumps += self.jumps[k, t]
            log_ratio -= (n_used - n_jumps) * (new - old) * self.intervals[t]
            if n_jumps:
                log_ratio += n_jumps * log(
                    expm1(-new * self.intervals[t]) / expm1(-old * self.intervals[t])
                )
        if accept(rng, log_ratio):
            self.rate[0] = new

    cdef void sum_ahead(self, Py_ssize_t k) noexcept nogil:
        """For each time, total stick k's counts from then until its next jump."""
        cdef Py_ssize_t t
        cdef double own = 0, later = 0
        for t in range(self.n_times - 1, -1, -1):
            own += self.counts[k, t]
            later += self.later[k, t]
            self.own_ahead[t], self.later_ahead[t] = own, later
            if self.jumps[k, t]:
                own = later = 0

    cdef void update_jumps(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t t
        cdef double own = 0, later = 0, stay, mass = self.concentration[0]
        self.sum_ahead(k)
        for t in range(1, self.n_times):
            own += self.counts[k, t - 1]
            later += self.later[k, t - 1]
            stay = 1 - self.chances[t]
            if own + later and self.own_ahead[t] + self.later_ahead[t]:
                stay *= exp(
                    log_stretch(own + self.own_ahead[t], later + self.later_ahead[t], mass)
                    - log_stretch(own, later, mass)
                    - log_stretch(self.own_ahead[t], self.later_ahead[t], mass)
                )
            self.jumps[k, t] = uniform(rng) * (stay + self.chances[t]) < self.chances[t]
            if self.jumps[k, t]:
                own = later = 0

    cdef void draw_stick(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        """Also break it off `scratch`, the log of what earlier sticks left at each time."""
        cdef Py_ssize_t t
        cdef double log_v = 0, log_rest = 0, value = 0
        self.sum_ahead(k)
        for t in range(self.n_times):
            if t == 0 or self.jumps[k, t]:
                log_beta(rng, 1 + self.own_ahead[t], self.concentration[0] + self.later_ahead[t],
                         &log_v, &log_rest)
                value = exp(log_v)
            self.sticks[k, t] = value
            self.log_weights[k, t] = self.scratch[t] + log_v
            self.scratch[t] += log_rest

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef Py_ssize_t k, i
        for k in range(rows.n_components):
            for i in range(min(width, rows.n_rows - start)):
                log_w[k * TILE + i] += self.log_weights[k, self.index[start + i]]
