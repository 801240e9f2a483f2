"""The law of a row's missing cells given its observed ones, under one multivariate normal.

With P the precision of the standardised columns, the missing cells M have precision P_MM and
mean -P_MM⁻¹ P_MO z_O, so each row needs only a factorisation as small as its gap.
"""

import numpy as np

cimport cython
from libc.math cimport isnan, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.linalg cimport (
    cholesky,
    dot,
    invert_lower,
    solve_lower,
    solve_upper,
    square_lower,
)
from bnpreg._samplers.variates cimport normal

cdef enum:
    LANES = 64


cdef void factor_block(const double[:, ::1] precision, const Py_ssize_t* columns, Py_ssize_t m,
                       double* factor) noexcept nogil:
    cdef Py_ssize_t a, b
    for a in range(m):
        for b in range(a + 1):
            factor[a * m + b] = precision[columns[a], columns[b]]
    cholesky(factor, m)


cdef Py_ssize_t factor_gap(const double* row, const double[:, ::1] precision,
                           Py_ssize_t* columns, double* factor) noexcept nogil:
    """List the row's missing columns, factorise their precision and return their number."""
    cdef Py_ssize_t a, m = 0
    for a in range(precision.shape[0]):
        columns[m] = a
        m += isnan(row[a]) != 0
    factor_block(precision, columns, m, factor)
    return m


def complete(double[:, ::1] A, const double[::1] mean, const double[::1] scale,
             const double[:, ::1] precision, double[:, ::1] covariance=None):
    """Overwrite NaN with conditional means; a column of scale 0 is constant.

    The standardised conditional covariances are added to the lower triangle of `covariance`.
    """
    cdef Py_ssize_t d = A.shape[1]
    cdef Py_ssize_t[::1] columns = np.empty(d + 1, np.intp)
    cdef double[::1] factor = np.empty(d * d + 1), block = np.empty(d * d + 1)
    cdef double[::1] z = np.empty(d), shift = np.empty(d)
    cdef double[::1] inverse_scale = 1 / np.where(np.asarray(scale) > 0, scale, np.inf)
    cdef bint summing = covariance is not None
    cdef Py_ssize_t i, a, b, m
    with nogil:
        for i in range(A.shape[0] if d else 0):
            m = factor_gap(&A[i, 0], precision, &columns[0], &factor[0])
            if m == 0:
                continue
            for a in range(d):
                z[a] = (A[i, a] - mean[a]) * inverse_scale[a]
            for a in range(m):
                z[columns[a]] = 0
            for a in range(m):
                shift[a] = -dot(&precision[columns[a], 0], &z[0], d)
            solve_lower(&factor[0], &shift[0], m)
            solve_upper(&factor[0], &shift[0], m)
            for a in range(m):
                A[i, columns[a]] = mean[columns[a]] + scale[columns[a]] * shift[a]
            if summing:
                invert_lower(&factor[0], m)
                square_lower(&factor[0], &block[0], m)
                for a in range(m):
                    for b in range(a + 1):
                        covariance[columns[a], columns[b]] += block[a * m + b]


def perturb(const double[:, ::1] A, const double[::1] scale, const double[:, ::1] precision,
            const double[:, ::1] noise):
    """Conditional deviations of the missing cells, of shape (rows, len(noise), columns)."""
    cdef Py_ssize_t d = A.shape[1]
    result = np.zeros((A.shape[0], noise.shape[0], d))
    cdef double[:, :, ::1] out = result
    cdef Py_ssize_t[::1] columns = np.empty(d + 1, np.intp)
    cdef double[::1] factor = np.empty(d * d + 1)
    cdef const double[:, ::1] by_column = np.ascontiguousarray(np.asarray(noise).T)
    cdef double[::1] total = np.empty(noise.shape[0])
    cdef double value
    cdef Py_ssize_t i, a, b, m, s
    with nogil:
        for i in range(A.shape[0] if d else 0):
            m = factor_gap(&A[i, 0], precision, &columns[0], &factor[0])
            invert_lower(&factor[0], m)
            for a in range(m):
                total[:] = 0
                for b in range(a, m):
                    value = factor[b * m + a] * scale[columns[a]]
                    for s in range(noise.shape[0]):
                        total[s] += value * by_column[columns[b], s]
                for s in range(noise.shape[0]):
                    out[i, s, columns[a]] = total[s]
    return result


@cython.final
cdef class Gaps:
    """The conditional covariance of each pattern of missing cells in a table.

    Build one with `Gaps.of`.
    """

    def __init__(self, pattern, first_column, first_entry, columns, roots):
        self.pattern, self.columns, self.roots = pattern, columns, roots
        self.first_column, self.first_entry = first_column, first_entry
        self.n_patterns = len(first_column) - 1

    def __reduce__(self):
        parts = [self.pattern, self.first_column, self.first_entry, self.columns, self.roots]
        return Gaps, tuple(map(np.asarray, parts))

    @staticmethod
    def of(missing, const double[::1] scale, const double[:, ::1] precision):
        """From the mask of missing cells, of shape (rows, columns)."""
        cdef Py_ssize_t d = missing.shape[1]
        incomplete = np.flatnonzero(missing.any(axis=1))
        pattern = np.zeros(len(missing), np.intp)
        masks = np.zeros((1, d), bool)
        if len(incomplete):
            keys = np.ascontiguousarray(np.packbits(missing[incomplete], axis=1))
            _, first, inverse = np.unique(
                keys.view(f"V{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
            )
            pattern[incomplete] = inverse + 1
            masks = np.vstack([masks, missing[incomplete[first]]])
        sizes = np.append(0, masks.sum(axis=1))
        first_entry = np.cumsum(sizes * (sizes + 1) // 2)
        cdef double[::1] roots = np.empty(first_entry[len(masks)])
        cdef Gaps gaps = Gaps(
            pattern, np.cumsum(sizes), first_entry, np.nonzero(masks)[1].copy(), roots
        )
        cdef double[::1] factor = np.empty(sizes.max() ** 2)
        cdef const Py_ssize_t* columns
        cdef Py_ssize_t p, a, b, m, entry = 0
        with nogil:
            for p in range(1, gaps.n_patterns):
                columns = &gaps.columns[gaps.first_column[p]]
                m = gaps.first_column[p + 1] - gaps.first_column[p]
                factor_block(precision, columns, m, &factor[0])
                invert_lower(&factor[0], m)
                for a in range(m):
                    for b in range(a + 1):
                        roots[entry] = factor[a * m + b] * scale[columns[b]]
                        entry += 1
        return gaps

    def variances(self, const double[:, ::1] coef):
        """Variance of x · coef[:, k] over each row's missing cells, of shape (rows, k)."""
        table = np.zeros((self.n_patterns, coef.shape[1]))
        cdef double[:, ::1] out = table
        cdef Py_ssize_t p
        with nogil:
            for p in range(1, self.n_patterns):
                self.add_variances(p, &coef[0, 0], coef.shape[1], coef.shape[1], &out[p, 0])
        return table[np.asarray(self.pattern)]

    cdef void add_variances(self, Py_ssize_t pattern, const double* coef, Py_ssize_t stride,
                            Py_ssize_t count, double* out) noexcept nogil:
        """out[k] += |R β_k|² for k < count, where β_k has entries coef[column * stride + k]."""
        cdef double total[LANES]
        cdef Py_ssize_t first = self.first_column[pattern]
        cdef Py_ssize_t a, b, k, width, entry, start = 0
        cdef const double* line
        cdef double value
        while start < count:
            width = min(LANES, count - start)
            entry = self.first_entry[pattern]
            for a in range(self.first_column[pattern + 1] - first):
                line = coef + self.columns[first] * stride + start
                value = self.roots[entry]
                for k in range(width):
                    total[k] = value * line[k]
                for b in range(1, a + 1):
                    line = coef + self.columns[first + b] * stride + start
                    value = self.roots[entry + b]
                    for k in range(width):
                        total[k] += value * line[k]
                for k in range(width):
                    out[start + k] += total[k] * total[k]
                entry += a + 1
            start += width

    cdef void draw_given_response(self, bitgen_t* rng, Py_ssize_t pattern, const double* coef,
                                  double variance, double residual, double* x,
                                  double* loading, double* z) noexcept nogil:
        """Move the missing cells of x from their means to a draw given y ~ N(coef · x, variance).

        `residual` is that of y at the means; the last two arguments are scratch. A draw from
        the prior is corrected by its own error in predicting y (Matheron's rule).
        """
        cdef const Py_ssize_t* columns = &self.columns[self.first_column[pattern]]
        cdef Py_ssize_t m = self.first_column[pattern + 1] - self.first_column[pattern]
        cdef const double* root = &self.roots[self.first_entry[pattern]]
        cdef Py_ssize_t a, b
        cdef double value
        residual -= sqrt(variance) * normal(rng)
        for a in range(m):
            value = 0
            for b in range(a + 1):
                value += root[a * (a + 1) // 2 + b] * coef[columns[b]]
            loading[a], z[a] = value, normal(rng)
            residual -= value * z[a]
            variance += value * value
        residual /= variance
        for a in range(m):
            value = z[a] + loading[a] * residual
            for b in range(a + 1):
                x[columns[b]] += root[a * (a + 1) // 2 + b] * value
