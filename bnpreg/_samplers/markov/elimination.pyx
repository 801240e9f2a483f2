"""Banded elimination of jI - G for a generator G, with no subtraction.

Each pivot is a sum of rates (Grassmann, Taksar and Heyman, 1985), so every entry of a solution
keeps its relative accuracy, however small. A band holds rate [x, y] at [x, width + y - x].
"""

import numpy as np

from libc.string cimport memcpy

ctypedef fused real:
    double
    long double


cdef void factorise(real[:, ::1] band, real[::1] leak) noexcept nogil:
    """Leave the pivots on the diagonal, and the rates of the censored chains beside it."""
    cdef Py_ssize_t size = band.shape[0], width = band.shape[1] // 2, x, r, c, reach
    cdef real pivot, share
    cdef real* source
    cdef real* target
    for x in range(size):
        reach = min(width, size - 1 - x)
        source = &band[x, width]
        pivot = leak[x]
        for c in range(1, reach + 1):
            pivot += source[c]
        source[0] = pivot
        for r in range(1, reach + 1):
            target = &band[x + r, width - r]
            if target[0] > 0:
                share = target[0] / pivot
                leak[x + r] += share * leak[x]
                for c in range(1, reach + 1):
                    target[c] += share * source[c]


cdef void substitute(real[:, ::1] band, real[:, ::1] values, bint transpose,
                     Py_ssize_t step) noexcept nogil:
    """One triangular solve: forward if `step` is 1, backward if it is -1."""
    cdef Py_ssize_t size = band.shape[0], width = band.shape[1] // 2, i, x, y, r, c
    cdef real share, inverse
    cdef real* source
    cdef real* target
    for i in range(size):
        x = i if step > 0 else size - 1 - i
        target = &values[x, 0]
        inverse = 1 / band[x, width]
        if step > 0:
            for c in range(values.shape[1]):
                target[c] *= inverse
        for r in range(1, min(width, i) + 1):
            y = x - step * r
            share = band[y, width + x - y] if transpose else band[x, width + y - x]
            if share > 0:
                share *= inverse
                source = &values[y, 0]
                for c in range(values.shape[1]):
                    target[c] += share * source[c]


def resolve(real[:, ::1] band, const double[::1] rates, real[:, :, ::1] values, bint transpose):
    """Replace `values[i]` by (I - G / rates[i])⁻¹ `values[i]`, or by the transpose's product."""
    cdef real[:, ::1] factors = np.empty_like(band)
    cdef real[::1] leak = np.empty_like(band[:, 0])
    cdef Py_ssize_t i, x, c
    with nogil:
        for i in range(rates.shape[0]):
            memcpy(&factors[0, 0], &band[0, 0], band.shape[0] * band.shape[1] * sizeof(real))
            for x in range(band.shape[0]):
                leak[x] = rates[i]
                for c in range(values.shape[2]):
                    values[i, x, c] *= rates[i]
            factorise(factors, leak)
            substitute(factors, values[i], transpose, 1)
            substitute(factors, values[i], transpose, -1)


def stationary_law(band):
    """The law μ with μG = 0, in extended precision."""
    cdef long double[:, ::1] factors = np.array(band, np.longdouble)
    cdef Py_ssize_t size = factors.shape[0], width = factors.shape[1] // 2, x, r
    cdef long double[::1] law = np.zeros(size, np.longdouble)
    with nogil:
        factorise(factors, law)
        law[size - 1] = 1
        for x in range(size - 2, -1, -1):
            for r in range(1, min(width, size - 1 - x) + 1):
                law[x] += law[x + r] * factors[x + r, width - r] / factors[x, width]
    return np.asarray(law) / np.sum(law)
