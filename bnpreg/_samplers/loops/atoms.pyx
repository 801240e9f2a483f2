"""The loops over rows of the urn's uncollapsed rounds; atoms.pxd says what each computes."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, log, sqrt

from bnpreg._samplers.loops.atoms cimport GRAIN, AtomLoops

include "elementary.pxi"

cdef enum:
    QUARTER = GRAIN // 4

cdef float SMALLEST_TOTAL = 1e-4  # below any true total, so it only catches cancellation


cdef void add_normal(const double* x, Py_ssize_t n, double mean, double variance,
                     float* log_f) noexcept nogil:
    cdef double scale = sqrt(0.5 / variance)
    cdef float z, offset = 0.5 * log(variance)
    cdef Py_ssize_t i
    for i in range(n):
        z = <float>((x[i] - mean) * scale)
        log_f[i] -= offset + z * z if z == z else <float>0


cdef void exponentiate(float* f, Py_ssize_t n_atoms, Py_ssize_t width) noexcept nogil:
    cdef float top[GRAIN]
    cdef float* line
    cdef Py_ssize_t tile, k, i
    for tile in range(width // GRAIN):
        for i in range(GRAIN):
            top[i] = -INFINITY
        for k in range(n_atoms):
            line = f + k * width + tile * GRAIN
            for i in range(GRAIN):
                top[i] = max(top[i], line[i])
        for k in range(n_atoms):
            line = f + k * width + tile * GRAIN
            for i in range(GRAIN):
                line[i] = vector_expf(line[i] - top[i])


cdef void mix(const float* f, const double* weights, Py_ssize_t n_atoms, Py_ssize_t width,
              float* totals) noexcept nogil:
    cdef Py_ssize_t k, i
    cdef float weight
    for i in range(width):
        totals[i] = 0
    for k in range(n_atoms):
        weight = <float>weights[k]
        for i in range(width):
            totals[i] += weight * f[k * width + i]


cdef double transfer(const float* gaining, const float* losing, float amount,
                     const float* totals, Py_ssize_t width, float* moved) noexcept nogil:
    cdef float sums[QUARTER]
    cdef float smallest = SMALLEST_TOTAL
    cdef double total = 0
    cdef Py_ssize_t tile, i
    for i in range(width):
        moved[i] = max(totals[i] + amount * (gaining[i] - losing[i]), smallest)
    for i in range(QUARTER):
        sums[i] = 0
    for tile in range(width // GRAIN):
        for i in range(QUARTER):  # four rows share a logarithm
            sums[i] += vector_logf(
                product(moved + tile * GRAIN + i) / product(totals + tile * GRAIN + i)
            )
    for i in range(QUARTER):
        total += sums[i]
    return total


cdef inline float product(const float* values) noexcept nogil:
    return (values[0] * values[QUARTER]) * (values[2 * QUARTER] * values[3 * QUARTER])


cdef void invert(const float* f, const double* weights, Py_ssize_t n_atoms, Py_ssize_t width,
                 const float* targets, int* labels) noexcept nogil:
    cdef float below[GRAIN]
    cdef float weight
    cdef Py_ssize_t tile, k, i, start
    for tile in range(width // GRAIN):
        start = tile * GRAIN
        for i in range(GRAIN):
            below[i], labels[start + i] = 0, 0
        for k in range(n_atoms - 1):
            weight = <float>weights[k]
            for i in range(GRAIN):
                below[i] += weight * f[k * width + start + i]
                labels[start + i] += below[i] <= targets[start + i]


cdef AtomLoops loops = AtomLoops(add_normal, exponentiate, mix, transfer, invert)
table = PyCapsule_New(&loops, NULL, NULL)


def evaluate(const double[::1] x, const double[::1] means, const double[::1] variances,
             const double[::1] weights, float amount, const float[::1] targets):
    """Every loop in turn, with a transfer from atom 1 to atom 0: its log ratio, and labels."""
    cdef Py_ssize_t k, n_atoms = len(means), width = len(targets)
    cdef float[:, ::1] f = np.zeros((n_atoms, width), np.float32)
    cdef float[:, ::1] totals = np.zeros((2, width), np.float32)
    cdef int[::1] labels = np.zeros(width, np.int32)
    for k in range(n_atoms):
        add_normal(&x[0], len(x), means[k], variances[k], &f[k, 0])
    exponentiate(&f[0, 0], n_atoms, width)
    mix(&f[0, 0], &weights[0], n_atoms, width, &totals[0, 0])
    invert(&f[0, 0], &weights[0], n_atoms, width, &targets[0], &labels[0])
    return transfer(&f[0, 0], &f[1, 0], amount, &totals[0, 0], width, &totals[1, 0]), labels.base
