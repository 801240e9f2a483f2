"""Solving with many principal submatrices of one positive definite matrix."""

import numpy as np

cimport cython
from scipy.linalg.cython_lapack cimport dpotrf

from bnpreg._samplers.linalg cimport cholesky, log_diagonal, solve_lower, solve_upper

cdef int LAPACK_SIZE = 40  # from which a call repays its overhead


@cython.final
cdef class Submatrices:
    """Each row of `masks` picks rows and columns. Equal patterns are cheapest side by side."""

    cdef const double[:, ::1] matrix
    cdef const unsigned char[:, ::1] masks
    cdef Py_ssize_t[::1] picked
    cdef double[::1] factor, vector
    cdef Py_ssize_t current
    cdef int size
    cdef double log_determinant

    def __init__(self, matrix, masks):
        self.matrix, self.masks, self.current = matrix, masks.view(np.uint8), -1
        self.picked = np.empty(len(matrix), np.intp)
        self.factor, self.vector = np.empty(matrix.size), np.empty(len(matrix))

    cdef void load(self, Py_ssize_t pattern) noexcept nogil:
        cdef Py_ssize_t a
        cdef int failed = 1
        if pattern == self.current:
            return
        self.current, self.size = pattern, 0
        for a in range(self.matrix.shape[0]):
            if self.masks[pattern, a]:
                self.picked[self.size] = a
                self.size += 1
        if self.size >= LAPACK_SIZE:
            self.gather()
            dpotrf("U", &self.size, &self.factor[0], &self.size, &failed)
        if failed:  # ours survives rounding that stops LAPACK
            self.gather()
            cholesky(&self.factor[0], self.size)
        self.log_determinant = 2 * log_diagonal(&self.factor[0], self.size)

    cdef void gather(self) noexcept nogil:
        cdef Py_ssize_t a, b
        for a in range(self.size):
            for b in range(a + 1):
                self.factor[a * self.size + b] = self.matrix[self.picked[a], self.picked[b]]

    cdef void solve_vector(self) noexcept nogil:
        solve_lower(&self.factor[0], &self.vector[0], self.size)
        solve_upper(&self.factor[0], &self.vector[0], self.size)

    def solve(self, const Py_ssize_t[::1] patterns, const double[:, :, ::1] vectors):
        """Solve for (n, J, sites) vectors, with 0 off the mask; also give n log determinants."""
        cdef Py_ssize_t i, j, a
        solved, determinants = np.zeros(np.shape(vectors)), np.empty(len(patterns))
        cdef double[:, :, ::1] out = solved
        cdef double[::1] log_determinants = determinants
        with nogil:
            for i in range(patterns.shape[0]):
                self.load(patterns[i])
                log_determinants[i] = self.log_determinant
                for j in range(vectors.shape[1]):
                    for a in range(self.size):
                        self.vector[a] = vectors[i, j, self.picked[a]]
                    self.solve_vector()
                    for a in range(self.size):
                        out[i, j, self.picked[a]] = self.vector[a]
        return solved, determinants

    def sum_inverses(self, const Py_ssize_t[::1] patterns, const double[::1] weights):
        """The weighted sum of the inverses, each in its place in a whole matrix of zeros."""
        cdef Py_ssize_t i, a, b
        total = np.zeros(np.shape(self.matrix))
        cdef double[:, ::1] out = total
        with nogil:
            for i in range(patterns.shape[0]):
                self.load(patterns[i])
                for a in range(self.size):
                    for b in range(self.size):
                        self.vector[b] = weights[i] * (a == b)
                    self.solve_vector()
                    for b in range(self.size):
                        out[self.picked[a], self.picked[b]] += self.vector[b]
        return total
