"""Multivariate normal atoms for covariates and responses together."""

import numpy as np

cimport cython
from libc.math cimport isnan, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Expert, Rows
from bnpreg._samplers.linalg cimport (
    dot,
    draw_inverse_wishart,
    draw_normal,
    log_diagonal,
    mirror,
    solve_lower,
    square_lower,
)
from bnpreg._samplers.loops.multinormal cimport LANES, MultinormalLoops, multinormal_loops
from bnpreg._samplers.loops.tiles cimport TILE
from bnpreg._samplers.scatter cimport Scatter
from bnpreg._samplers.variates cimport gamma, normal
from bnpreg._samplers.vector_rows cimport VectorRows

from bnpreg._samplers.sampler import aligned_zeros


@cython.final
cdef class JointNormalExpert(Expert):
    """v = (x, y) | k ~ N(μ_k, Σ_k), as in Müller, Erkanli and West (1996):

        μ_k ~ N(m, Σ_k / κ),   Σ_k ~ IW(df, Ψ)
        m ~ N(location, location_covariance),   κ ~ Gamma(shrinkage_shape, rate shrinkage_rate)
        Ψ ~ Wishart(scale_df, scale / scale_df)

    The lower-case names are keys of `prior`. A `location_covariance` or `scale_df` of None
    fixes m or Ψ at its mean, and a `shrinkage` other than None fixes κ. Each row's likelihood
    is multiplied by exp(-Σ_j nugget_j (Σ_k⁻¹)_jj / 2), which keeps components from collapsing
    onto tied values. NaN in X is integrated out of the labels, and drawn for the atoms.

    The block is both gate and expert. It needs `VectorRows`, and must follow the weights.
    """

    def __init__(self, n_components, X, prior):
        d = self.d = len(prior["location"])
        self.X, self.p = X, X.shape[1]
        self.first_cell = np.append(0, np.isnan(X).sum(axis=1).cumsum())
        n_cells = self.first_cell[len(X)]
        self.has_gaps = n_cells > 0

        self.df, self.nugget = prior["df"], prior["nugget"]
        self.learns_location = prior["location_covariance"] is not None
        if self.learns_location:
            self.location_precision = np.linalg.inv(prior["location_covariance"])
            self.location_shift = np.dot(self.location_precision, prior["location"])
        self.learns_scale = prior["scale_df"] is not None
        if self.learns_scale:
            self.scale_df = prior["scale_df"]
            self.scale_inverse = self.scale_df * np.linalg.inv(prior["scale"])
        shrinkage = prior["shrinkage"]
        self.learns_shrinkage = shrinkage is None
        if self.learns_shrinkage:
            self.shrinkage_shape = prior["shrinkage_shape"]
            self.shrinkage_rate = prior["shrinkage_rate"]
            shrinkage = self.shrinkage_shape / self.shrinkage_rate

        self.cells = self.variable("cells", prior["location"][np.nonzero(np.isnan(X))[1]])
        self.location = self.variable("location", prior["location"])
        self.shrinkage = self.variable("shrinkage", shrinkage)
        self.scale = self.variable("scale", prior["scale"])

        # Atoms are drawn afresh from the partition in each sweep, so they are not state.
        self.mean, self.offset = np.zeros((2, n_components, d))
        self.root, self.precision = np.zeros((2, n_components, d, d))
        self.scatter = Scatter(n_components, d + 1)
        self.matrix, self.other = np.zeros((2, d, d))
        self.vector, self.error = np.zeros((2, d))
        n_blocks = (n_components + LANES - 1) // LANES
        self.peak = np.zeros(n_blocks * LANES)
        self.columns = aligned_zeros((d, TILE))
        self.scores = aligned_zeros((n_blocks * LANES, TILE))
        self.lane_mean = aligned_zeros((n_blocks, d, LANES))
        self.lane_precision = aligned_zeros((n_blocks, d, d, LANES))
        self.z = aligned_zeros((d * LANES,))
        self.work = aligned_zeros(((d + 1) ** 2 * LANES,))
        self.order = np.zeros(d, np.intc)
        self.normal_loops = multinormal_loops()

    def draw(self, Rows rows, rng):
        """The atoms up to the last active one; inactive ones are zero."""
        active = np.asarray(rows.active)[:rows.n_active]
        size = rows.active[rows.n_active - 1] + 1
        mean, precision = np.zeros((size, self.d)), np.zeros((size, self.d, self.d))
        mean[active] = np.asarray(self.mean)[active]
        precision[active] = np.asarray(self.precision)[active]
        return {
            "mean": mean, "precision": precision, "shrinkage": np.array(self.shrinkage[0])
        }

    cdef void read(self, VectorRows rows, Py_ssize_t row, const double* origin,
                   double* v) noexcept nogil:
        cdef Py_ssize_t j, cell = self.first_cell[row]
        for j in range(self.p):
            v[j] = self.X[row, j] - origin[j]
        if cell < self.first_cell[row + 1]:
            for j in range(self.p):
                if isnan(v[j]):
                    v[j] = self.cells[cell] - origin[j]
                    cell += 1
        for j in range(self.p, self.d):
            v[j] = rows.responses[row, j - self.p] - origin[j]

    cdef void gather(self, VectorRows rows) noexcept nogil:
        cdef Py_ssize_t i
        cdef double* v
        self.scatter.clear()
        for i in range(rows.n_rows):
            v = self.scatter.next_vector(rows.labels[i])
            self.read(rows, i, &self.location[0], v)
            v[self.d] = 1
        self.scatter.finish()
        self.gathered = True

    cdef int update(self, Rows rows, bitgen_t* rng) except -1 nogil:
        cdef Py_ssize_t a
        if not self.gathered:
            self.gather(<VectorRows>rows)
        self.gathered = False
        for a in range(rows.n_active):
            if rows.counts[rows.active[a]]:
                self.draw_atom(rows.active[a], rng)
        self.update_base(rows, rng)
        for a in range(rows.n_active):
            if rows.counts[rows.active[a]] == 0:
                self.draw_atom(rows.active[a], rng)
        self.lay_out(rows)
        return 0

    cdef void posterior_scale(self, Py_ssize_t k, Py_ssize_t second) noexcept nogil:
        """Also leaves the sum of v - location in `vector`."""
        cdef Py_ssize_t a, b, d = self.d
        cdef double share = second >= 0
        second = max(second, 0)
        cdef double count = self.scatter.sums[k, d, d] + share * self.scatter.sums[second, d, d]
        cdef double weight = 1 / (self.shrinkage[0] + count)
        for a in range(d):
            self.vector[a] = self.scatter.sums[k, d, a] + share * self.scatter.sums[second, d, a]
            for b in range(a + 1):
                self.matrix[a, b] = (
                    self.scale[a, b] - weight * self.vector[a] * self.vector[b]
                    + self.scatter.sums[k, a, b] + share * self.scatter.sums[second, a, b]
                )
            # The second term outweighs the rounding error of the subtraction above.
            self.matrix[a, a] += count * self.nugget[a] + 1e-13 * weight * self.vector[a] ** 2

    cdef void draw_atom(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t a, d = self.d
        cdef double count = self.scatter.sums[k, d, d]
        cdef double weight = 1 / (self.shrinkage[0] + count)
        self.posterior_scale(k, -1)
        draw_inverse_wishart(rng, self.df + count, &self.matrix[0, 0], &self.root[k, 0, 0], d)
        square_lower(&self.root[k, 0, 0], &self.precision[k, 0, 0], d)
        mirror(&self.precision[k, 0, 0], d)
        for a in range(d):
            self.mean[k, a] = sqrt(weight) * normal(rng)
        solve_lower(&self.root[k, 0, 0], &self.mean[k, 0], d)
        for a in range(d):
            self.mean[k, a] += self.location[a] + weight * self.vector[a]

    cdef void update_base(self, Rows rows, bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t a, b, k, d = self.d
        cdef double n_atoms = 0, squares = 0
        self.other[:, :] = 0  # the sums of Σ⁻¹ and of Σ⁻¹ μ over occupied components
        self.vector[:] = 0
        for k in range(rows.n_components):
            if rows.counts[k]:
                n_atoms += 1
                for a in range(d):
                    self.error[a] = self.mean[k, a] - self.location[a]
                    squares += dot(&self.root[k, a, 0], &self.error[0], a + 1) ** 2
                    self.vector[a] += dot(&self.precision[k, a, 0], &self.mean[k, 0], d)
                    for b in range(a + 1):
                        self.other[a, b] += self.precision[k, a, b]
        if self.learns_shrinkage:
            self.shrinkage[0] = gamma(rng, self.shrinkage_shape + n_atoms * d / 2) / (
                self.shrinkage_rate + squares / 2
            )
        if self.learns_location:
            for a in range(d):
                self.location[a] = self.location_shift[a] + self.shrinkage[0] * self.vector[a]
                for b in range(a + 1):
                    self.matrix[a, b] = (
                        self.location_precision[a, b] + self.shrinkage[0] * self.other[a, b]
                    )
            draw_normal(rng, &self.matrix[0, 0], &self.location[0], d)
        if self.learns_scale:
            for a in range(d):
                for b in range(a + 1):
                    self.matrix[a, b] = self.scale_inverse[a, b] + self.other[a, b]
            # The precision of an inverse Wishart is the Wishart that Ψ needs.
            draw_inverse_wishart(
                rng, self.scale_df + n_atoms * self.df, &self.matrix[0, 0], &self.other[0, 0], d
            )
            square_lower(&self.other[0, 0], &self.scale[0, 0], d)
            mirror(&self.scale[0, 0], d)

    cdef void lay_out(self, Rows rows) noexcept nogil:
        """Arrange the active atoms as the vector loops read them."""
        cdef Py_ssize_t a, b, k, slot, d = self.d
        for slot in range(rows.n_active):
            k = rows.active[slot]
            self.peak[slot] = log_diagonal(&self.root[k, 0, 0], d)
            for a in range(d):
                self.peak[slot] -= 0.5 * self.nugget[a] * self.precision[k, a, a]
                self.vector[a] = self.mean[k, a] - self.location[a]
                self.offset[slot, a] = dot(&self.root[k, a, 0], &self.vector[0], a + 1)
        if self.has_gaps:
            for slot in range((rows.n_active + LANES - 1) // LANES * LANES):
                k = rows.active[min(slot, rows.n_active - 1)]
                for a in range(d):
                    self.lane_mean[slot // LANES, a, slot % LANES] = (
                        self.mean[k, a] - self.location[a]
                    )
                    for b in range(d):
                        self.lane_precision[slot // LANES, a, b, slot % LANES] = (
                            self.precision[k, a, b]
                        )

    cdef void add_log_weights(self, Rows rows, Py_ssize_t start, Py_ssize_t width,
                              double* log_w) noexcept nogil:
        cdef Py_ssize_t a, i, j, filled = min(width, rows.n_rows - start)
        for i in range(filled):
            self.read(<VectorRows>rows, start + i, &self.location[0], &self.vector[0])
            for j in range(self.d):
                self.columns[j, i] = self.vector[j]
        for a in range(rows.n_active):
            self.normal_loops.log_density(
                &self.root[rows.active[a], 0, 0], &self.offset[a, 0], self.peak[a],
                &self.columns[0, 0], self.d, width, &self.scores[a, 0]
            )
        if self.has_gaps:
            for i in range(filled):
                if self.first_cell[start + i] < self.first_cell[start + i + 1]:
                    self.score_incomplete(<VectorRows>rows, start + i, i)
        for a in range(rows.n_active):
            for i in range(width):
                log_w[a * TILE + i] += self.scores[a, i]

    cdef void score_incomplete(self, VectorRows rows, Py_ssize_t row,
                               Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t block, a, m = sort_cells(&self.X[row, 0], self.p, self.d, 0, &self.order[0])
        cdef const double* corner = &self.work[(m * (m + 1) + m) * LANES]
        self.read(rows, row, &self.location[0], &self.vector[0])
        for block in range((rows.n_active + LANES - 1) // LANES):
            self.normal_loops.eliminate(
                &self.lane_precision[block, 0, 0, 0], &self.lane_mean[block, 0, 0],
                &self.vector[0], &self.order[0], self.d, m, m, &self.z[0], &self.work[0]
            )
            for a in range(LANES):
                self.scores[block * LANES + a, position] = (
                    self.peak[block * LANES + a] - 0.5 * corner[a]
                )

    cdef void impute(self, Rows rows, Py_ssize_t start, Py_ssize_t stop,
                     bitgen_t* rng) noexcept nogil:
        cdef Py_ssize_t i, k, a, b, m, d = self.d
        cdef double* block = &self.matrix[0, 0]
        cdef double* cells
        for i in range(start, stop):
            m = self.first_cell[i + 1] - self.first_cell[i]
            if not (m or (<VectorRows>rows).has_latent[i]):
                continue
            k = rows.labels[i]
            self.read(<VectorRows>rows, i, &self.mean[k, 0], &self.error[0])
            if m:
                sort_cells(&self.X[i, 0], self.p, d, 0, &self.order[0])
                cells = &self.cells[self.first_cell[i]]
                for a in range(m):
                    self.error[self.order[a]] = 0
                for a in range(m):
                    cells[a] = -dot(&self.precision[k, self.order[a], 0], &self.error[0], d)
                    for b in range(a + 1):
                        block[a * m + b] = self.precision[k, self.order[a], self.order[b]]
                draw_normal(rng, block, cells, m)
                for a in range(m):
                    self.error[self.order[a]] = cells[a]
                    cells[a] += self.mean[k, self.order[a]]
            (<VectorRows>rows).redraw(rng, i, &self.precision[k, 0, 0], &self.error[0], d)


cdef Py_ssize_t sort_cells(const double* x, Py_ssize_t p, Py_ssize_t d, bint responses_missing,
                           int* order) noexcept nogil:
    """List the missing cells of (x, y) in order, then the others; return how many are missing."""
    cdef Py_ssize_t j, m = 0, last = d
    for j in range(d):
        if isnan(x[j]) if j < p else responses_missing:
            order[m] = j
            m += 1
        else:
            last -= 1
            order[last] = j
    return m


def in_lanes(atoms):
    """Lay out an array with one atom per line, so that `condition` can read it."""
    n_blocks = (len(atoms) + LANES - 1) // LANES
    padded = np.resize(atoms, (n_blocks, LANES, *atoms.shape[1:]))
    lanes = aligned_zeros((n_blocks, *atoms.shape[1:], LANES))
    lanes[...] = np.moveaxis(padded, 1, -1)
    return lanes


def condition(const double[:, ::1] X, const double[:, :, ::1] mean,
              const double[:, :, :, ::1] precision):
    """Each atom's exponent in its q responses, with missing covariates integrated out.

    Returns A, of shape (q + 1, q + 1, rows, atoms padded to whole lanes) and valid in its lower
    triangle. With u = (y - μ_y, 1), the density of y and the observed covariates is
    proportional to |Σ|^(-1/2) exp(-uᵀ A u / 2).
    """
    cdef Py_ssize_t n = X.shape[0], p = X.shape[1], d = mean.shape[1], q = d - p
    result = np.empty((q + 1, q + 1, n, mean.shape[0] * LANES))
    cdef double[:, :, :, ::1] out = result
    cdef double[::1] z = aligned_zeros((d * LANES,)), work = aligned_zeros(((d + 1) ** 2 * LANES,))
    cdef int[:, ::1] order = np.empty((n, d), np.intc)
    cdef Py_ssize_t[::1] n_missing = np.empty(n, np.intp)
    cdef MultinormalLoops* loops = multinormal_loops()
    cdef const double* entry
    cdef const double* x = &X[0, 0] if n and p else NULL
    cdef Py_ssize_t block, i, a, b, lane, m
    with nogil:
        for i in range(n):
            n_missing[i] = sort_cells(x + i * p, p, d, True, &order[i, 0])
        for block in range(mean.shape[0]):
            for i in range(n):
                m = n_missing[i]
                loops.eliminate(&precision[block, 0, 0, 0], &mean[block, 0, 0], x + i * p,
                                &order[i, 0], d, m, m - q, &z[0], &work[0])
                for a in range(q + 1):
                    for b in range(a + 1):
                        entry = &work[((m - q + a) * (m + 1) + m - q + b) * LANES]
                        for lane in range(LANES):
                            out[a, b, i, block * LANES + lane] = entry[lane]
    return result
