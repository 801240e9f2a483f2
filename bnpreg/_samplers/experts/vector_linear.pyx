"""Normal linear atoms for several responses."""

import numpy as np

from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.experts.linear cimport LinearExpert
from bnpreg._samplers.linalg cimport (
    add_multiple,
    cholesky,
    dot,
    draw_inverse_wishart,
    log_diagonal,
    mirror,
    solve_lower,
    solve_upper,
    square_lower,
)
from bnpreg._samplers.loops.multinormal cimport MultinormalLoops, multinormal_loops
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.missing cimport Gaps
from bnpreg._samplers.scatter cimport Scatter
from bnpreg._samplers.variates cimport gamma, normal
from bnpreg._samplers.vector_rows cimport VectorRows

from bnpreg._samplers.sampler import aligned_zeros

CACHE_FLOATS = 2**20


cdef inline double log_density(const double* root, const double* errors,
                               Py_ssize_t q) noexcept nogil:
    """Of errors that lie TILE apart, given what `marginal_root` returns."""
    cdef Py_ssize_t i, j
    cdef double whitened, squares = 0
    for i in range(q):
        whitened = 0
        for j in range(i + 1):
            whitened += root[i * q + j] * errors[j * TILE]
        squares += whitened * whitened
    return root[q * q] - squares / 2


cdef class VectorLinearExpert(LinearExpert):
    """y | k ~ N(B_k x, Σ_k) for q responses, on `VectorRows`:

        Σ_k ~ IW(2 variance_shape + q - 1, 2 diag(b)),   b_j ~ Gamma(rate_shape, rate rate_rate)

    so that each variance has the prior that it would have alone. The keys of `prior` for b hold
    one number per response. The lines of B_k, end to end, are the β_k of `LinearExpert`, which
    updates them from the statistics of the equivalent regression with unit variance.
    """

    cdef Py_ssize_t p, q  # features and responses
    cdef double noise_df
    cdef const double[::1] rate_shapes, rate_rates, floors
    cdef double[:, :, ::1] root  # for each component, the lower R with Rᵀ R = Σ⁻¹
    cdef double[:, :, ::1] noise_precision, whitened  # Σ⁻¹ and R B
    cdef Scatter moments_of_rows  # of (x, y)
    cdef double[:, ::1] squares, factor, loading, errors, y
    cdef double[::1] x, z, error, score, scores, zeros
    cdef MultinormalLoops* normal_loops
    # For each component, and each pattern of gaps by its last bits: see `marginal_root`.
    cdef double[:, :, ::1] cache
    cdef Py_ssize_t[:, ::1] cached  # the pattern that is there, or 0

    def __init__(self, n_components, features, Gaps gaps, prior):
        super().__init__(n_components, features, None, prior | {"variance_rate": 1.0})
        del self.variables["variance"]
        self.recorded = ["coef", "coef_mean"]
        self.variance[:] = 1
        self.gaps, self.has_gaps = gaps, gaps is not None and gaps.n_patterns > 1
        p = self.p = len(features)
        q = self.q = self.d // p

        self.noise_df = 2 * self.variance_shape + q - 1
        rate = prior["variance_rate"]
        self.learns_rate = rate is None
        if self.learns_rate:
            self.rate_shapes, self.rate_rates = prior["rate_shape"], prior["rate_rate"]
            rate = prior["rate_shape"] / prior["rate_rate"]
        self.floors = 1e-14 * rate
        self.variance_rate = self.variable("variance_rate", rate, record=True)
        root = np.diag(np.sqrt(self.variance_shape / rate))
        self.root = self.variable("noise_root", np.tile(root, (n_components, 1, 1)))

        self.noise_precision = np.zeros((n_components, q, q))
        self.whitened = np.zeros((n_components, q, p))
        self.moments_of_rows = Scatter(n_components, p + q)
        self.squares, self.factor = np.zeros((2, q, q))
        self.loading = np.zeros((q, p))
        self.x, self.z = np.zeros((2, p))
        self.error, self.score, self.zeros = np.zeros((3, q))
        self.errors, self.y = aligned_zeros((2, q, TILE))
        self.scores = aligned_zeros((TILE,))
        self.normal_loops = multinormal_loops()
        size = min(gaps.n_patterns if self.has_gaps else 1, CACHE_FLOATS // self.root.size + 1)
        size = 1 << (size - 1).bit_length()
        self.cache = np.empty((n_components, size, q * q + 1))
        self.cached = np.zeros((n_components, size), np.intp)

    def draw(self, Rows rows, rng):
        """The atoms up to the last active one."""
        size = rows.active[rows.n_active - 1] + 1
        factor = np.linalg.inv(self.variables["noise_root"][:size])
        return {
            "coef": self.variables["coef"][:size].reshape(size, self.q, self.p).copy(),
            "covariance": factor @ factor.mT,
            "coef_mean": self.variables["coef_mean"].reshape(self.q, self.p).copy(),
            "variance_rate": self.variables["variance_rate"].copy(),
        }

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        self.derive(rows)
        LinearExpert.update(self, rows, rng)
        self.derive(rows)
        return 0

    cdef void derive(self, Rows rows) noexcept nogil:
        cdef Py_ssize_t slot, k, a, i, j
        for slot in range(rows.n_active):
            k = rows.active[slot]
            self.cached[k, :] = 0
            square_lower(&self.root[k, 0, 0], &self.noise_precision[k, 0, 0], self.q)
            mirror(&self.noise_precision[k, 0, 0], self.q)
            for i in range(self.q):
                self.whitened[k, i, :] = 0
                for j in range(i + 1):
                    for a in range(self.p):
                        self.whitened[k, i, a] += self.root[k, i, j] * self.coef[k, j * self.p + a]

    cdef void gather(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t row, k, a, b, i, j, p = self.p, d = self.d
        cdef double* v
        cdef double[:, :, ::1] sums = self.moments_of_rows.sums
        self.moments_of_rows.clear()
        for row in range(rows.n_rows):
            v = self.moments_of_rows.next_vector(rows.labels[row])
            self.complete(<VectorRows>rows, row, v, rng)
            for j in range(self.q):
                v[p + j] = (<VectorRows>rows).responses[row, j]
        self.moments_of_rows.finish()
        # The likelihood of β has precision Σ⁻¹ ⊗ XᵀX and shift vec(XᵀY Σ⁻¹).
        for k in range(rows.n_components):
            if not rows.counts[k]:
                continue
            mirror(&sums[k, 0, 0], sums.shape[2])
            for i in range(self.q):
                for a in range(p):
                    self.scatter.sums[k, d, i * p + a] = dot(
                        &self.noise_precision[k, i, 0], &sums[k, a, p], self.q
                    )
                    for j in range(i + 1):
                        for b in range(p):
                            self.scatter.sums[k, i * p + a, j * p + b] = (
                                self.noise_precision[k, i, j] * sums[k, a, b]
                            )

    cdef void update_variances(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t k, j, n_matrices = 0
        self.squares[:, :] = 0
        self.error[:] = 0  # the sum of the diagonals of Σ⁻¹
        for k in range(rows.n_components):
            if rows.counts[k]:
                self.add_squares(k)
                if not self.shared_variance:
                    self.draw_covariance(k, rows.counts[k], rng)
                    n_matrices += 1
        if self.shared_variance:
            self.draw_covariance(0, rows.n_rows, rng)
            n_matrices = 1
            for k in range(1, rows.n_components):
                self.root[k, :, :] = self.root[0]
        for j in range(self.q if self.learns_rate else 0):
            self.variance_rate[j] = gamma(
                rng, self.rate_shapes[j] + n_matrices * self.noise_df / 2
            ) / (self.rate_rates[j] + self.error[j])

    cdef void add_squares(self, Py_ssize_t k) noexcept nogil:
        """Add the products of component k's residuals to `squares`."""
        cdef Py_ssize_t a, i, j, p = self.p
        cdef double[:, :, ::1] sums = self.moments_of_rows.sums
        for i in range(self.q):
            for a in range(p):
                self.x[a] = dot(&sums[k, a, 0], &self.coef[k, i * p], p) - sums[k, p + i, a]
            for j in range(i + 1):
                self.squares[i, j] += (
                    sums[k, p + i, p + j] + dot(&self.x[0], &self.coef[k, j * p], p)
                    - dot(&sums[k, p + j, 0], &self.coef[k, i * p], p)
                )
            # Keeps Σ clear of rounding if a response is exact, and invertible if two are collinear.
            self.squares[i, i] = (1 + 1e-9) * max(self.squares[i, i], 0.0)
            self.squares[i, i] += 1e-13 * sums[k, p + i, p + i]

    cdef void draw_covariance(self, Py_ssize_t k, double count, bitgen_t* rng) noexcept nogil:
        """Use up `squares`, and add the diagonal of the new Σ⁻¹ to `error`."""
        cdef Py_ssize_t i, j
        for j in range(self.q):
            self.squares[j, j] += 2 * (self.variance_rate[j] + self.floors[j])
        draw_inverse_wishart(
            rng, self.noise_df + count, &self.squares[0, 0], &self.root[k, 0, 0], self.q
        )
        self.squares[:, :] = 0
        for i in range(self.q):
            for j in range(i + 1):
                self.error[j] += self.root[k, i, j] ** 2

    cdef void draw_from_base(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        LinearExpert.draw_from_base(self, k, rng)
        self.variance[k] = 1
        if not self.shared_variance:
            self.draw_covariance(k, 0, rng)

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef Py_ssize_t gapped[TILE]
        cdef Py_ssize_t slot, k, i, j, n_gapped = 0
        for i in range(min(width, rows.n_rows - start)):
            for j in range(self.q):
                self.y[j, i] = (<VectorRows>rows).responses[start + i, j]
            gapped[n_gapped] = i
            n_gapped += self.has_gaps and self.gaps.pattern[start + i] != 0
        for slot in range(rows.n_active):
            k = rows.active[slot]
            for j in range(self.q):
                self.loops.linear(&self.coef[k, j * self.p], 1, &self.features[0, start],
                                  self.features.shape[1], self.p, width, &self.errors[j, 0])
                add_multiple(&self.errors[j, 0], -1, &self.y[j, 0], width)
            self.normal_loops.log_density(
                &self.root[k, 0, 0], &self.zeros[0], log_diagonal(&self.root[k, 0, 0], self.q),
                &self.errors[0, 0], self.q, width, &self.scores[0],
            )
            for i in range(n_gapped):
                self.scores[gapped[i]] = log_density(
                    self.marginal_root(k, self.gaps.pattern[start + gapped[i]]),
                    &self.errors[0, gapped[i]], self.q,
                )
            add_multiple(log_w + slot * TILE, 1, &self.scores[0], width)

    cdef inline const double* marginal_root(self, Py_ssize_t k, Py_ssize_t pattern) noexcept nogil:
        """R as it is with a pattern's cells integrated out, followed by its log determinant."""
        cdef Py_ssize_t i, j, q = self.q, line = pattern & (self.cached.shape[1] - 1)
        cdef double* root = &self.cache[k, line, 0]
        if self.cached[k, line] != pattern:
            self.cached[k, line] = pattern
            self.widen(k, pattern)
            for j in range(q):
                for i in range(q):
                    self.score[i] = self.root[k, i, j]
                solve_lower(&self.factor[0, 0], &self.score[0], q)
                for i in range(q):
                    root[i * q + j] = self.score[i]
            root[q * q] = log_diagonal(root, q)
        return root

    cdef Py_ssize_t widen(self, Py_ssize_t k, Py_ssize_t pattern) noexcept nogil:
        """Whitened errors are W z plus unit noise, for the m standard normals z behind a gap.

        Set `loading` to W and `factor` to the Cholesky factor of I + W Wᵀ; return m.
        """
        cdef const Py_ssize_t* columns = &self.gaps.columns[self.gaps.first_column[pattern]]
        cdef const double* root = &self.gaps.roots[self.gaps.first_entry[pattern]]
        cdef Py_ssize_t m = self.gaps.first_column[pattern + 1] - self.gaps.first_column[pattern]
        cdef Py_ssize_t a, i, j
        for i in range(self.q):
            for a in range(m):
                self.other[a] = self.whitened[k, i, columns[a]]
                self.loading[i, a] = dot(root + a * (a + 1) // 2, &self.other[0], a + 1)
            for j in range(i + 1):
                self.factor[i, j] = (i == j) + dot(&self.loading[i, 0], &self.loading[j, 0], m)
        cholesky(&self.factor[0, 0], self.q)
        return m

    cdef void complete(self, VectorRows rows, Py_ssize_t row, double* x,
                       bitgen_t* rng) noexcept nogil:
        """Set x to the row's features, with missing cells drawn given y by Matheron's rule."""
        cdef Py_ssize_t a, j, m, k = rows.labels[row]
        for a in range(self.p):
            x[a] = self.features[a, row]
        cdef Py_ssize_t pattern = self.gaps.pattern[row] if self.has_gaps else 0
        if not pattern:
            return
        m = self.widen(k, pattern)
        for a in range(m):
            self.z[a] = normal(rng)
        for j in range(self.q):
            self.score[j] = (
                dot(&self.root[k, j, 0], &rows.responses[row, 0], j + 1)
                - dot(&self.whitened[k, j, 0], x, self.p)
                - dot(&self.loading[j, 0], &self.z[0], m) - normal(rng)
            )
        solve_lower(&self.factor[0, 0], &self.score[0], self.q)
        solve_upper(&self.factor[0, 0], &self.score[0], self.q)
        for j in range(self.q):
            for a in range(m):
                self.z[a] += self.loading[j, a] * self.score[j]
        cdef const Py_ssize_t* columns = &self.gaps.columns[self.gaps.first_column[pattern]]
        cdef const double* root = &self.gaps.roots[self.gaps.first_entry[pattern]]
        for a in range(m):
            for j in range(a + 1):
                x[columns[j]] += root[a * (a + 1) // 2 + j] * self.z[a]

    cdef void impute(self, Rows rows, Py_ssize_t start, Py_ssize_t stop,
                     bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t row, j, k
        for row in range(start, stop):
            if (<VectorRows>rows).has_latent[row]:
                k = rows.labels[row]
                self.complete(<VectorRows>rows, row, &self.x[0], rng)
                for j in range(self.q):
                    self.error[j] = (<VectorRows>rows).responses[row, j] - dot(
                        &self.coef[k, j * self.p], &self.x[0], self.p
                    )
                (<VectorRows>rows).redraw(
                    rng, row, &self.noise_precision[k, 0, 0], &self.error[0], self.q
                )
