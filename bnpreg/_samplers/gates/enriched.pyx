"""The enriched Dirichlet process: clusters for y given x, each with its own mixture for x."""

import numpy as np

from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Rows
from bnpreg._samplers.completions cimport FeatureGate
from bnpreg._samplers.discrete cimport draw_index
from bnpreg._samplers.gates.nested_weights cimport NestedWeights
from bnpreg._samplers.independent_kernel cimport KernelPrior, draw_kernel, read_kernel_prior
from bnpreg._samplers.linalg cimport add_multiple, dot
from bnpreg._samplers.loops.tiles cimport TILE

from bnpreg._samplers.sampler import aligned_zeros


cdef class EnrichedGate(FeatureGate):
    """p(k, x) = w_k Σ_l w_kl ∏_j p(x_j | ψ_kl), over the observed x_j (Wade et al., 2014).

    Each kernel is an exponential family, so its log density is `kernel_coef` · features. Those
    are (1, x, x²) for each of `n_numeric` covariates, then the indicators of each categorical
    one, whose sizes are `n_levels`; all are 0 where a cell is missing. With `kernel_prior` =
    (κ, a, b, c), a normal kernel has σ² ~ InvGamma(a, b) and μ ~ N(0, σ² / κ), and a
    categorical one is Dirichlet(c). `mass` and `covariate_mass`, of w_k and w_kl, are each a
    value or None, and the gamma prior.
    """

    cdef NestedWeights outer, inner
    cdef Py_ssize_t n_numeric
    cdef const Py_ssize_t[::1] n_levels
    cdef KernelPrior kernel_prior
    cdef double[:, :, ::1] coef, sums  # (cluster, subcluster, feature)
    cdef double[:, ::1] counts, tile, log_joint
    cdef double[::1] row

    def __init__(self, Rows rows, features, n_numeric, n_levels, n_subclusters, kernel_prior,
                 mass, covariate_mass):
        shape = rows.n_components, n_subclusters, len(features)
        super().__init__(rows, features)
        self.n_numeric, self.n_levels = n_numeric, n_levels
        self.kernel_prior = read_kernel_prior(kernel_prior)
        self.outer = NestedWeights(self, "", 1, shape[0], *mass)
        self.inner = NestedWeights(self, "covariate_", *shape[:2], *covariate_mass)
        self.coef = self.variable("kernel_coef", np.zeros(shape), record=True)
        self.sums, self.counts, self.row = np.zeros(shape), np.zeros(shape[:2]), np.zeros(shape[2])
        self.log_joint = aligned_zeros((rows.n_components, features.shape[1]))
        self.tile = aligned_zeros((n_subclusters, TILE))

    def initialize(self, Rows rows, rng):
        # Most rows start in the first subcluster, far from the truncation.
        self.variables["covariate_log_weights"][:] = -2.0 * np.arange(self.coef.shape[1])

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t k, sub, tile
        self.draw_subclusters(rows, rng)
        self.outer.update(&rows.counts[0], rng)
        self.inner.update(&self.counts[0, 0], rng)
        for k in range(self.coef.shape[0]):
            for sub in range(self.coef.shape[1]):
                draw_kernel(rng, self.kernel_prior, self.n_numeric, self.n_levels,
                            &self.sums[k, sub, 0], &self.coef[k, sub, 0])
        for tile in range((rows.n_rows + TILE - 1) // TILE):
            self.tabulate(tile * TILE, min(TILE, rows.n_padded - tile * TILE))
        return 0

    cdef void draw_subclusters(self, Rows rows, bitgen_t* rng) noexcept nogil:
        """Place each row within its cluster, keeping only the sufficient statistics."""
        cdef Py_ssize_t i, j, k, sub, n_subclusters = self.coef.shape[1], d = self.coef.shape[2]
        cdef double* log_w = &self.tile[0, 0]
        self.sums[:, :, :] = 0
        self.counts[:, :] = 0
        for i in range(rows.n_rows):
            k = rows.labels[i]
            for j in range(d):
                self.row[j] = self.features[j, i]
            for sub in range(n_subclusters):
                log_w[sub] = self.inner.log_weights[k, sub]
                log_w[sub] += dot(&self.coef[k, sub, 0], &self.row[0], d)
            sub = draw_index(rng, log_w, n_subclusters)
            self.counts[k, sub] += 1
            add_multiple(&self.sums[k, sub, 0], 1, &self.row[0], d)

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef Py_ssize_t i, k
        for k in range(self.coef.shape[0]):
            for i in range(width):
                log_w[k * TILE + i] += self.log_joint[k, start + i]

    cdef void tabulate(self, Py_ssize_t start, Py_ssize_t width) noexcept nogil:
        """Fill a tile of `log_joint`, which completions read again."""
        cdef Py_ssize_t i, k, sub, n_subclusters = self.coef.shape[1]
        cdef double* first = &self.tile[0, 0]
        cdef double log_weight
        for k in range(self.coef.shape[0]):
            for sub in range(n_subclusters):
                self.loops.linear(&self.coef[k, sub, 0], 1, &self.features[0, start],
                                  self.features.shape[1], self.coef.shape[2], width,
                                  first + sub * TILE)
                log_weight = self.outer.log_weights[0, k] + self.inner.log_weights[k, sub]
                for i in range(width):
                    first[sub * TILE + i] += log_weight
            self.stick_loops.log_sum(first, n_subclusters, width, &self.log_joint[k, start])
