"""Normal linear atoms."""

import numpy as np

from libc.math cimport fmax, fmin, log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Expert, Rows
from bnpreg._samplers.linalg cimport (
    dot,
    draw_inverse_wishart,
    draw_normal,
    solve_lower,
    square_lower,
    symmetric_product,
)
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.missing cimport Gaps
from bnpreg._samplers.scatter cimport Scatter
from bnpreg._samplers.variates cimport gamma, normal


cdef class LinearExpert(Expert):
    """y | k ~ N(β_k · x, σ_k²), under the base measure of Quintana et al. (2022), eq. 25:

        β_k ~ N(m, S),   m ~ N(mean, diag(mean_variance)),   S ~ IW(df, diag(scale))
        σ_k⁻² ~ Gamma(variance_shape, rate b),   b ~ Gamma(rate_shape, rate rate_rate)

    The lower-case names are keys of `prior`. A `mean_variance` of None fixes m at `mean`, a
    `df` of None fixes S at diag(scale), and a `variance_rate` other than None fixes b. With
    `shared_variance`, all components have one σ.

    Missing cells of x are normal as `gaps` says. They are integrated out of the labels and
    the latent responses, and drawn only to update the atoms. Atoms without rows are integrated
    out of m, S and b, and the active ones are then drawn afresh, so a gate that narrows
    `rows.active` must come before this block.
    """

    def __init__(self, n_components, features, Gaps gaps, prior):
        self.features, self.gaps = features, gaps
        self.has_gaps = gaps is not None and gaps.n_patterns > 1
        d = self.d = len(prior["mean"])

        self.prior_mean, self.prior_scale = prior["mean"], prior["scale"]
        self.learns_mean = prior["mean_variance"] is not None
        if self.learns_mean:
            self.prior_mean_variance = prior["mean_variance"]
        self.learns_covariance = prior["df"] is not None
        self.df = prior["df"] or 0
        self.variance_shape = prior["variance_shape"]
        self.shared_variance = prior["shared_variance"]
        rate = prior["variance_rate"]
        self.learns_rate = rate is None
        if self.learns_rate:
            self.rate_shape, self.rate_rate = prior["rate_shape"], prior["rate_rate"]
            rate = self.rate_shape / self.rate_rate
        # On data without noise, σ and b would chase each other to zero.
        self.min_variance = 1e-14 * rate

        self.coef = self.variable("coef", np.tile(prior["mean"], (n_components, 1)), record=True)
        self.variance = self.variable(
            "variance", np.full(n_components, rate / self.variance_shape), record=True
        )
        self.coef_mean = self.variable("coef_mean", prior["mean"], record=True)
        self.coef_root = self.variable("coef_root", np.diag(prior["scale"] ** -0.5))
        self.variance_rate = self.variable("variance_rate", rate, record=True)

        self.scatter = Scatter(n_components, d + 1)
        self.precision, self.matrix = np.zeros((2, d, d))
        self.vector, self.other = np.zeros((2, d))
        self.spread = np.zeros(n_components)
        if self.has_gaps:
            self.active_coef = np.zeros((d, n_components))
            self.by_pattern = np.empty((n_components, gaps.n_patterns, 2))

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t a
        self.gather(rows, rng)
        square_lower(&self.coef_root[0, 0], &self.precision[0, 0], self.d)
        self.update_coef(rows, rng)
        if self.learns_mean:
            self.shift_together(rows, rng)
        self.update_variances(rows, rng)
        self.update_base(rows, rng)
        for a in range(rows.n_active):
            if rows.counts[rows.active[a]] == 0:
                self.draw_from_base(rows.active[a], rng)
        return 0

    cdef void gather(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Sum the products of (x, y) in each component, drawing missing cells on the way."""
        cdef Py_ssize_t i, j, k, d = self.d
        cdef double* v
        self.scatter.clear()
        for i in range(rows.n_rows):
            k = rows.labels[i]
            v = self.scatter.next_vector(k)
            for j in range(d):
                v[j] = self.features[j, i]
            v[d] = rows.y[i]
            if self.has_gaps and self.gaps.pattern[i]:
                self.gaps.draw_given_response(
                    rng, self.gaps.pattern[i], &self.coef[k, 0], self.variance[k],
                    v[d] - dot(v, &self.coef[k, 0], d), v, &self.vector[0], &self.other[0]
                )
        self.scatter.finish()

    cdef void update_coef(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t a, b, k, d = self.d
        cdef double weight
        symmetric_product(&self.precision[0, 0], d, &self.coef_mean[0], &self.vector[0], d)
        for k in range(rows.n_components):
            if rows.counts[k]:
                weight = 1 / self.variance[k]
                for a in range(d):
                    self.coef[k, a] = self.vector[a] + weight * self.scatter.sums[k, d, a]
                    for b in range(a + 1):
                        self.matrix[a, b] = (
                            self.precision[a, b] + weight * self.scatter.sums[k, a, b]
                        )
                draw_normal(rng, &self.matrix[0, 0], &self.coef[k, 0], d)

    cdef void shift_together(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Move m and every β_k by one step, which neither can take alone where S is small."""
        cdef Py_ssize_t a, b, k, d = self.d
        cdef double weight
        self.start_at_mean_prior()
        for a in range(d):
            self.vector[a] -= self.coef_mean[a] / self.prior_mean_variance[a]
        for k in range(rows.n_components):
            if rows.counts[k]:
                weight = 1 / self.variance[k]
                self.multiply_gram(k)
                for a in range(d):
                    self.vector[a] += weight * (self.scatter.sums[k, d, a] - self.other[a])
                    for b in range(a + 1):
                        self.matrix[a, b] += weight * self.scatter.sums[k, a, b]
        draw_normal(rng, &self.matrix[0, 0], &self.vector[0], d)
        for a in range(d):
            self.coef_mean[a] += self.vector[a]
        for k in range(rows.n_components):
            if rows.counts[k]:
                for a in range(d):
                    self.coef[k, a] += self.vector[a]

    cdef void start_at_mean_prior(self) noexcept nogil:
        """Set `matrix` and `vector` to the natural parameters of the prior of m."""
        cdef Py_ssize_t a
        self.matrix[:, :] = 0
        for a in range(self.d):
            self.matrix[a, a] = 1 / self.prior_mean_variance[a]
            self.vector[a] = self.prior_mean[a] / self.prior_mean_variance[a]

    cdef void multiply_gram(self, Py_ssize_t k) noexcept nogil:
        """Set `other` to XᵀX β for component k."""
        symmetric_product(&self.scatter.sums[k, 0, 0], self.scatter.sums.shape[2],
                          &self.coef[k, 0], &self.other[0], self.d)

    cdef double residual_squares(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t d = self.d
        self.multiply_gram(k)
        return fmax(
            self.scatter.sums[k, d, d] + dot(&self.coef[k, 0], &self.other[0], d)
            - 2 * dot(&self.coef[k, 0], &self.scatter.sums[k, d, 0], d),
            1e-14 * self.scatter.sums[k, d, d],  # all that rounding lets us resolve
        )

    cdef void update_variances(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t k
        cdef double squares, total = 0, n_variances = 0, precisions = 0
        for k in range(rows.n_components):
            if rows.counts[k]:
                squares = self.residual_squares(k)
                total += squares
                if not self.shared_variance:
                    self.variance[k] = self.draw_variance(rng, rows.counts[k], squares)
                    n_variances += 1
                    precisions += 1 / self.variance[k]
        if self.shared_variance:
            total = self.draw_variance(rng, rows.n_rows, total)
            self.variance[:] = total
            n_variances, precisions = 1, 1 / total
        if self.learns_rate:
            self.variance_rate[0] = gamma(
                rng, self.rate_shape + n_variances * self.variance_shape
            ) / (self.rate_rate + precisions)

    cdef double draw_variance(self, bitgen_t* rng, double count, double squares) noexcept nogil:
        cdef double variance = (self.variance_rate[0] + squares / 2) / gamma(
            rng, self.variance_shape + count / 2
        )
        return fmin(fmax(variance, self.min_variance), 1e100)

    cdef void update_base(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t a, b, k, d = self.d
        cdef double n_atoms = 0
        for k in range(rows.n_components):
            n_atoms += rows.counts[k] > 0
        if self.learns_mean:
            self.vector[:] = 0
            for k in range(rows.n_components):
                if rows.counts[k]:
                    for a in range(d):
                        self.vector[a] += self.coef[k, a]
            symmetric_product(&self.precision[0, 0], d, &self.vector[0], &self.other[0], d)
            self.start_at_mean_prior()
            for a in range(d):
                self.coef_mean[a] = self.vector[a] + self.other[a]
                for b in range(a + 1):
                    self.matrix[a, b] += n_atoms * self.precision[a, b]
            draw_normal(rng, &self.matrix[0, 0], &self.coef_mean[0], d)
        if self.learns_covariance:
            self.matrix[:, :] = 0
            for a in range(d):
                self.matrix[a, a] = self.prior_scale[a]
            for k in range(rows.n_components):
                if rows.counts[k]:
                    for a in range(d):
                        self.vector[a] = self.coef[k, a] - self.coef_mean[a]
                        for b in range(a + 1):
                            self.matrix[a, b] += self.vector[a] * self.vector[b]
            draw_inverse_wishart(
                rng, self.df + n_atoms, &self.matrix[0, 0], &self.coef_root[0, 0], d
            )

    cdef void draw_from_base(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t a
        for a in range(self.d):
            self.coef[k, a] = normal(rng)
        solve_lower(&self.coef_root[0, 0], &self.coef[k, 0], self.d)
        for a in range(self.d):
            self.coef[k, a] += self.coef_mean[a]
        if not self.shared_variance:
            self.variance[k] = self.draw_variance(rng, 0, 0)

    cdef void swap(self, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
        cdef Py_ssize_t a
        self.variance[first], self.variance[second] = self.variance[second], self.variance[first]
        for a in range(self.d):
            self.coef[first, a], self.coef[second, a] = self.coef[second, a], self.coef[first, a]

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        """With missing cells, a pass must begin at row 0, where their table is made."""
        cdef double mean[TILE]
        cdef double error
        cdef const double* entry
        cdef Py_ssize_t a, i, k
        if self.has_gaps and start == 0:
            self.tabulate(rows)
        for a in range(rows.n_active):
            k = rows.active[a]
            self.loops.linear(&self.coef[k, 0], 1, &self.features[0, start],
                              self.features.shape[1], self.d, width, mean)
            self.shift_means(k, start, min(start + width, rows.n_rows), mean)
            if self.has_gaps:
                for i in range(min(width, rows.n_rows - start)):
                    entry = &self.by_pattern[a, self.gaps.pattern[start + i], 0]
                    error = rows.y[start + i] - mean[i]
                    log_w[a * TILE + i] += entry[0] - entry[1] * error * error
            else:
                self.loops.add_normal(
                    &rows.y[start], mean, self.variance[k], width, log_w + a * TILE
                )

    cdef void shift_means(self, Py_ssize_t k, Py_ssize_t start, Py_ssize_t stop,
                          double* mean) noexcept nogil:
        pass

    cdef void tabulate(self, Rows rows) noexcept nogil:
        cdef Py_ssize_t a, j, pattern
        for a in range(rows.n_active):
            for j in range(self.d):
                self.active_coef[j, a] = self.coef[rows.active[a], j]
        for pattern in range(self.gaps.n_patterns):
            for a in range(rows.n_active):
                self.spread[a] = self.variance[rows.active[a]]
            self.gaps.add_variances(pattern, &self.active_coef[0, 0], rows.n_components,
                                    rows.n_active, &self.spread[0])
            for a in range(rows.n_active):
                self.by_pattern[a, pattern, 0] = -0.5 * log(self.spread[a])
                self.by_pattern[a, pattern, 1] = 0.5 / self.spread[a]

    cdef void moments(self, Rows rows, Py_ssize_t row, double* mean, double* sd) noexcept nogil:
        cdef Py_ssize_t j, k = rows.labels[row]
        cdef double total = 0, variance = self.variance[k]
        for j in range(self.d):
            total += self.coef[k, j] * self.features[j, row]
        if self.has_gaps:
            self.gaps.add_variances(self.gaps.pattern[row], &self.coef[k, 0], 1, 1, &variance)
        mean[0], sd[0] = total, sqrt(variance)
