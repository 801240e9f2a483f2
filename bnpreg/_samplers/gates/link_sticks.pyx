"""Sticks whose fraction is a link function of a linear predictor."""

import numpy as np

from libc.math cimport exp, expm1, fmax, log, sqrt
from libc.string cimport memcpy
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.gates.mass cimport Mass
from bnpreg._samplers.gates.sticks cimport Sticks
from bnpreg._samplers.linalg cimport cholesky, dot, solve_lower, solve_upper
from bnpreg._samplers.loops.sticks cimport BELL, COPULA, LOGIT, PROBIT, Shape
from bnpreg._samplers.loops.tiles cimport GRAIN
from bnpreg._samplers.metropolis cimport accept, step_size
from bnpreg._samplers.selection cimport Selection
from bnpreg._samplers.variates cimport gamma, normal, uniform

from bnpreg._samplers.sampler import aligned_zeros

cdef enum:
    MAX_BLOCK = 48  # columns updated together, counting the first
    DENSE_MOVES = 3  # blocks that a stick without selection updates in a sweep, on average
    MASS_MOVES = 4


cdef class LinkSticks(Sticks):
    """V_k(x) = link(a_k · g(x)), with a_kj ~ N(0, τ²).

    `link` is "logit", "probit" or "copula". τ is `scale`, or else τ² ~ InvGamma(*scale_prior).
    Block b is the columns of g from `bounds[b]` to `bounds[b + 1]`, and `bounds[0]` is 1. With
    an `inclusion_prior`, each stick may leave out any block.

    A block is updated together with the first column, by Metropolis-Hastings from a normal
    approximation at the current point (Gamerman, 1997). Its precision is the outer product of
    the rows' scores, which is positive for any link. The same proposal adds and removes blocks.
    """

    cdef Shape shape
    cdef double[::1] link_parameter, variance
    cdef bint learns_scale
    cdef double scale_shape, scale_rate, log_likelihood
    cdef double[:, ::1] coef
    cdef const Py_ssize_t[::1] bounds
    cdef Selection selection
    # The predictor and the derivative of the log likelihood in it, now and as proposed.
    cdef double[:, ::1] buffers
    cdef double* predictor
    cdef double* score
    cdef double* new_predictor
    cdef double* new_score
    # The block being updated. The approximation is N(L⁻ᵀ centre, (L Lᵀ)⁻¹), with L the factor.
    cdef Py_ssize_t size
    cdef const double* columns[MAX_BLOCK]
    cdef double factor[MAX_BLOCK * MAX_BLOCK]
    cdef double centre[MAX_BLOCK]

    def __init__(self, Rows rows, features, bounds, link, scale, scale_prior, inclusion_prior):
        super().__init__(rows, features)
        if np.diff(bounds).max() >= MAX_BLOCK:
            raise ValueError(f"A block takes fewer than {MAX_BLOCK} columns.")
        self.bounds = bounds
        self.shape = {"logit": LOGIT, "probit": PROBIT, "copula": COPULA}[link]
        self.link_parameter = np.zeros(1)
        count = self.n_predictors()
        self.coef = self.variable("stick_coef", np.zeros((count, len(features))), record=True)
        self.learns_scale = scale is None
        self.scale_shape, self.scale_rate = scale_prior
        if self.learns_scale:
            self.variance = self.variable("stick_variance", self.scale_rate, record=True)
        else:
            self.variance = np.full(1, scale**2, float)
        if inclusion_prior is not None:
            self.selection = Selection(self, "stick", count, len(bounds) - 1, inclusion_prior)
        self.buffers = aligned_zeros((4, features.shape[1]))
        self.predictor, self.new_predictor = &self.buffers[0, 0], &self.buffers[1, 0]
        self.score, self.new_score = &self.buffers[2, 0], &self.buffers[3, 0]

    def n_predictors(self):
        return self.last

    def draw(self, Rows rows, rng):
        draw = super().draw(rows, rng)
        if self.selection is not None:
            draw["stick_included"] = np.array(self.selection.included, bool)
        return draw

    cdef void refresh(self, Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t block, j
        for block in range(self.bounds.shape[0] - 1 if self.selection is not None else 0):
            for j in range(self.bounds[block], self.bounds[block + 1]):
                self.live[j] = self.selection.rates[block] > 0

    cdef void predict(self, Py_ssize_t k, const double* features, Py_ssize_t width,
                      double* out) noexcept nogil:
        """Stick k's linear predictor, at a cost that grows only with the blocks included."""
        cdef const double* columns[MAX_BLOCK]
        cdef Py_ssize_t block, first, size, a, stride = self.features.shape[1]
        size = self.features.shape[0] if self.selection is None else 1
        self.loops.linear(&self.coef[k, 0], 1, features, stride, size, width, out)
        for block in range(self.bounds.shape[0] - 1 if self.selection is not None else 0):
            if self.selection.included[k, block]:
                first, size = self.bounds[block], self.bounds[block + 1] - self.bounds[block]
                for a in range(size):
                    columns[a] = features + (first + a) * stride
                self.stick_loops.combine(out, columns, &self.coef[k, first], size, width, out)

    cdef void fractions(self, Py_ssize_t k, const double* features,
                        Py_ssize_t width) noexcept nogil:
        self.predict(k, features, width, &self.index[0])
        self.stick_loops.fractions(self.shape, self.link_parameter[0], &self.index[0], width,
                                   &self.v[0], &self.rest[0], &self.slope[0])

    cdef double evaluate(self, const double* predictor, double* score) noexcept nogil:
        """The log likelihood of the gathered rows, and each row's score."""
        self.stick_loops.fractions(self.shape, self.link_parameter[0], predictor, self.width,
                                   &self.v[0], &self.rest[0], score)
        return self.stick_loops.log_mixture(
            &self.v[0], &self.rest[0], &self.odds[0], self.width, score
        )

    cdef bint includes(self, Py_ssize_t k, Py_ssize_t block) noexcept nogil:
        return self.selection is None or self.selection.included[k, block]

    cdef Py_ssize_t n_included(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t block, count = 1
        for block in range(self.bounds.shape[0] - 1):
            count += self.includes(k, block) * (self.bounds[block + 1] - self.bounds[block])
        return count

    cdef double squares(self, Py_ssize_t k) noexcept nogil:
        return dot(&self.coef[k, 0], &self.coef[k, 0], self.coef.shape[1])

    cdef void update_prior(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t k, block, j
        cdef double shape = self.scale_shape, rate = self.scale_rate, sd
        if self.learns_scale:
            for k in range(self.coef.shape[0]):
                if self.reached[k]:
                    shape += self.n_included(k) / 2.0
                    rate += self.squares(k) / 2
            self.variance[0] = rate / gamma(rng, shape)
        if self.selection is not None:
            self.selection.update(&self.reached[0], rng)
        sd = sqrt(self.variance[0])
        for k in range(self.coef.shape[0]):
            if not self.reached[k]:
                self.coef[k, 0] = sd * normal(rng)
                for block in range(self.bounds.shape[0] - 1):
                    for j in range(self.bounds[block], self.bounds[block + 1]):
                        self.coef[k, j] = sd * normal(rng) if self.includes(k, block) else 0

    cdef void update_stick(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t block, first, size, n_blocks = self.bounds.shape[0] - 1
        cdef double log_odds
        self.predict(k, &self.gathered[0, 0], self.width, self.predictor)
        self.log_likelihood = self.evaluate(self.predictor, self.score)
        self.rescale(k, rng)
        if self.selection is not None:
            self.move(k, 1, 1, 1, 0, rng)
        for block in range(n_blocks):
            if self.selection is None and uniform(rng) * n_blocks > DENSE_MOVES:
                continue
            first = self.bounds[block]
            size = 1 + self.bounds[block + 1] - first
            if self.selection is not None and self.selection.rates[block] > 0:
                log_odds = self.selection.log_odds(block)
                if self.includes(k, block):
                    self.selection.included[k, block] = not self.move(
                        k, first, size, 1, -log_odds, rng
                    )
                else:
                    self.selection.included[k, block] = self.move(k, first, 1, size, log_odds, rng)
            if self.includes(k, block):
                self.move(k, first, size, size, 0, rng)

    cdef bint consider(self, double log_likelihood, double log_ratio,
                       bitgen_t* rng) noexcept nogil:
        """Decide on the proposed predictor; `log_ratio` holds the prior and proposal terms."""
        if not accept(rng, log_likelihood - self.log_likelihood + log_ratio):
            return False
        self.log_likelihood = log_likelihood
        self.predictor, self.new_predictor = self.new_predictor, self.predictor
        self.score, self.new_score = self.new_score, self.score
        return True

    cdef void rescale(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        """Sharpen or soften the whole stick, a direction that moves on one block cannot follow."""
        cdef double step = 0.3 * step_size(rng) * normal(rng)
        cdef double ratio = exp(step)
        cdef double log_ratio = self.n_included(k) * step
        cdef Py_ssize_t i
        log_ratio += (1 - ratio * ratio) * self.squares(k) / (2 * self.variance[0])
        for i in range(self.width):
            self.new_predictor[i] = ratio * self.predictor[i]
        if self.consider(self.evaluate(self.new_predictor, self.new_score), log_ratio, rng):
            for i in range(self.coef.shape[1]):
                self.coef[k, i] *= ratio

    cdef void approximate(self, const double* point, const double* score) noexcept nogil:
        """Take one Newton step from the point, for the block's normal approximation."""
        cdef Py_ssize_t a, b, m = self.size
        self.stick_loops.information(self.columns, m, score, self.width, self.centre, self.factor)
        for a in range(m):
            for b in range(m):
                self.centre[a] += self.factor[max(a, b) * m + min(a, b)] * point[b]
        for a in range(m):
            self.factor[a * m + a] += 1 / self.variance[0]
        cholesky(self.factor, m)
        solve_lower(self.factor, self.centre, m)

    cdef double whiten(self, const double* point, Py_ssize_t a) noexcept nogil:
        """Entry a of Lᵀ point - centre: standard normal under the approximation.

        That holds also when the approximation is restricted to its leading entries.
        """
        cdef Py_ssize_t b
        cdef double total = -self.centre[a]
        for b in range(a, self.size):
            total += self.factor[b * self.size + a] * point[b]
        return total

    cdef bint move(self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n_old, Py_ssize_t n_new,
                   double log_ratio, bitgen_t* rng) noexcept nogil:
        """Replace n_old coefficients by n_new: those of column 0, and of columns from `first`."""
        cdef double old[MAX_BLOCK]
        cdef double new[MAX_BLOCK]
        cdef double change[MAX_BLOCK]
        cdef Py_ssize_t a, j, m = max(n_old, n_new)
        cdef double noise, log_likelihood
        # Some steps are short, since far from the mode a full one is never accepted.
        cdef double memory = fmax(3 * uniform(rng) - 2, 0) if n_old == n_new else 0
        cdef double spread = sqrt(1 - memory * memory)
        self.size = m
        for a in range(m):
            j = first + a - 1 if a else 0
            self.columns[a] = &self.gathered[j, 0]
            old[a], new[a] = self.coef[k, j], 0

        self.approximate(old, self.score)
        for a in range(n_new):
            noise = normal(rng)
            new[a] = self.centre[a] + memory * self.whiten(old, a) + spread * noise
            log_ratio -= log(self.factor[a * m + a]) - noise * noise / 2
        solve_upper(self.factor, new, m)
        for a in range(m):
            change[a] = new[a] - old[a]
            log_ratio -= change[a] * (new[a] + old[a]) / (2 * self.variance[0])
        log_ratio -= (n_new - n_old) * log(self.variance[0]) / 2
        self.stick_loops.combine(
            self.predictor, self.columns, change, m, self.width, self.new_predictor
        )
        log_likelihood = self.evaluate(self.new_predictor, self.new_score)

        self.approximate(new, self.new_score)
        for a in range(n_old):
            noise = (self.whiten(old, a) - memory * self.whiten(new, a)) / spread
            log_ratio += log(self.factor[a * m + a]) - noise * noise / 2
        if not self.consider(log_likelihood, log_ratio, rng):
            return False
        self.coef[k, 0] = new[0]
        memcpy(&self.coef[k, 0] + first, &new[1], (m - 1) * sizeof(double))
        return True


cdef class CopulaSticks(LinkSticks):
    """V_k(x) = 1 - Φ(-a_k · g(x))^(1/M): Beta(1, M) at every x, if g(x) has unit length.

    M is `concentration`, or else Gamma(*concentration_prior).
    """

    cdef Mass mass

    def __init__(self, Rows rows, features, bounds, concentration, concentration_prior):
        super().__init__(rows, features, bounds, "copula", 1.0, (1, 1), None)
        self.mass = Mass(self, concentration, concentration_prior)
        self.link_parameter = self.mass.value

    cdef void descend(self, Rows rows, bint hold_labels, bitgen_t* rng) noexcept nogil:
        LinkSticks.descend(self, rows, hold_labels, rng)
        if self.mass.learned and not hold_labels:
            self.update_mass(rows, rng)

    cdef void update_mass(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Given the labels. Every hazard -log(1 - V) is proportional to 1 / M."""
        cdef Py_ssize_t _move, i, count = 0
        cdef double step, proposed, log_ratio, passed = -self.log_rests, speed = 1
        self.stick_loops.logs(&self.last_rest[0], rows.n_padded, &self.last_rest[0])
        for i in range(rows.n_rows):
            if rows.labels[i] != self.last:
                self.odds[count] = -self.last_rest[i]
                passed -= self.odds[count]
                count += 1
        cdef double current = self.log_stopping(count, speed) - passed
        for _move in range(MASS_MOVES):
            step = 0.5 * step_size(rng) * normal(rng)
            proposed = self.log_stopping(count, speed * exp(-step)) - passed * speed * exp(-step)
            log_ratio = self.mass.shape * step - self.mass.rate * self.mass.value[0] * expm1(step)
            if accept(rng, proposed - current + log_ratio):
                current, speed = proposed, speed * exp(-step)
                self.mass.value[0] *= exp(step)

    cdef double log_stopping(self, Py_ssize_t count, double speed) noexcept nogil:
        """Σ log(1 - exp(-speed · hazard)), over the hazards in `odds`."""
        cdef Py_ssize_t i, width = (count + GRAIN - 1) // GRAIN * GRAIN
        for i in range(count):
            self.index[i] = speed * self.odds[i]
        self.stick_loops.fractions(BELL, 1, &self.index[0], width, &self.v[0], &self.rest[0], NULL)
        return self.stick_loops.log_product(&self.rest[0], count)


cdef class GeometricSticks(LinkSticks):
    """All sticks share one fraction, so w_h(x) = λ(x) (1 - λ(x))^(h-1).

    λ is a logistic function that rises from `floor` to 1, so (1 - floor)^h bounds what h sticks
    leave. Given the labels, it has a binomial likelihood: each row passes some sticks and stops
    at one.
    """

    cdef double[::1] stops, passes, positions

    def __init__(self, Rows rows, features, bounds, floor, scale, scale_prior, inclusion_prior):
        super().__init__(rows, features, bounds, "logit", scale, scale_prior, inclusion_prior)
        self.link_parameter[0], self.one_fraction = floor, True
        self.stops, self.passes = aligned_zeros((2, features.shape[1]))
        self.positions = np.zeros(rows.n_components)

    def n_predictors(self):
        return 1

    def draw(self, Rows rows, rng):
        return super().draw(rows, rng) | {"min_fraction": np.array(self.link_parameter[0])}

    cdef void fractions(self, Py_ssize_t k, const double* features,
                        Py_ssize_t width) noexcept nogil:
        LinkSticks.fractions(self, 0, features, width)

    cdef double evaluate(self, const double* predictor, double* score) noexcept nogil:
        self.stick_loops.fractions(
            LOGIT, self.link_parameter[0], predictor, self.width, &self.v[0], &self.rest[0], score
        )
        return self.stick_loops.log_binomial(
            &self.v[0], &self.rest[0], &self.stops[0], &self.passes[0], self.width, score
        )

    cdef void descend(self, Rows rows, bint hold_labels, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t h, i
        cdef double stop
        self.fractions(0, &self.features[0, 0], rows.n_padded)
        for i in range(0 if hold_labels else rows.n_rows):
            rows.labels[i] = self.last
            for h in range(self.last):
                stop = self.v[i] * self.table[self.order[h], i]
                if uniform(rng) * (stop + self.rest[i]) < stop:
                    rows.labels[i] = self.order[h]
                    break

    cdef void update_prior(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t h, i
        for h in range(self.last + 1):
            self.positions[self.order[h]] = h
        for i in range(rows.n_rows):
            self.listed[i] = i
            self.passes[i] = self.positions[rows.labels[i]]
            self.stops[i] = rows.labels[i] != self.last
        self.gather(&self.listed[0], rows.n_rows)
        LinkSticks.update_stick(self, 0, rng)
        self.reached[0] = True
        LinkSticks.update_prior(self, rows, rng)
