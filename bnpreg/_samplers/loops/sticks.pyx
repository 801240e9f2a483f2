"""Loops of the gates whose weights depend on x; sticks.pxd says what each computes."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport M_LN2, fabs, log

from bnpreg._samplers.loops.sticks cimport BELL, COPULA, LOGIT, PROBIT, Shape, StickLoops
from bnpreg._samplers.loops.tiles cimport GRAIN, TILE

include "elementary.pxi"

cdef enum:
    HALF = 16  # of a grain

# Fractions and likelihoods stay above about 1e-100, so that a product of two is not subnormal.
# Sums and products run in lanes, since the compiler may not reorder them itself.


cdef struct Product:
    # Binary exponents are kept apart, so that a sum of logarithms needs only one.
    double mantissas[GRAIN]
    int64_t exponents[GRAIN]


cdef inline void reset(Product* product) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(GRAIN):
        product.mantissas[i], product.exponents[i] = 1, 0


cdef inline void multiply(Product* product, Py_ssize_t lane, double factor) noexcept nogil:
    cdef uint64_t bits
    factor *= product.mantissas[lane]
    memcpy(&bits, &factor, 8)
    product.exponents[lane] += <int64_t>(bits >> 52) - 1023
    bits = (bits & 0x000FFFFFFFFFFFFFULL) | 0x3FF0000000000000ULL
    memcpy(&factor, &bits, 8)
    product.mantissas[lane] = factor


cdef inline double logarithm(const Product* product) noexcept nogil:
    cdef double mantissa = 1
    cdef int64_t exponent = 0
    cdef Py_ssize_t i
    for i in range(GRAIN):
        mantissa *= product.mantissas[i]
        exponent += product.exponents[i]
    return log(mantissa) + M_LN2 * exponent


cdef inline double scaled_tail(double z) noexcept nogil:
    """Φ(-z) exp(z² / 2) to a relative 1e-8, for z from 0 to 20."""
    cdef double t = 5 / (5 + z)
    return t * (0.0798007245338 + t * (0.0794845795597 + t * (0.0798865100699 + t * (
        0.0497140040125 + t * (0.142477984146 + t * (-0.16578576555 + t * (0.42164855643 + t * (
            -0.426201816749 + t * (0.344263398238 + t * (
                -0.117624077876 + t * 0.0123359009334))))))))))


cdef void fractions(Shape shape, double c, const double* index, Py_ssize_t n,
                    double* v, double* rest, double* slope) noexcept nogil:
    cdef Py_ssize_t i
    cdef double t, small, large, bell
    if shape == LOGIT:
        for i in range(n):
            small = vector_exp(-min(max(index[i], -200.0), 200.0))
            large = 1 / (1 + small)
            small *= (1 - c) * large
            v[i] = c + (1 - c) * large
            rest[i] = small
            slope[i] = small * large
    elif shape == PROBIT or shape == COPULA:
        for i in range(n):
            t = index[i]
            large = min(fabs(t), 20.0)
            bell = vector_exp(-0.5 * large * large)
            small = bell * scaled_tail(large)
            v[i] = small if t < 0 else 1 - small
            rest[i] = 1 - small if t < 0 else small
            slope[i] = 0.3989422804014327 * bell
    elif shape == BELL:
        for i in range(n):
            small = c * vector_exp(-min(index[i], 200.0))
            v[i] = small
            rest[i] = max(1 - small, 1e-16)
    else:
        for i in range(n):
            small = c if index[i] < 1 else 0.0
            v[i] = small
            rest[i] = max(1 - small, 1e-16)
    if shape == COPULA:
        c = 1 / c
        for i in range(n):
            small = vector_exp(max(c * vector_log(rest[i]), -200.0))
            slope[i] *= c * small / rest[i]
            v[i] = max(1 - small, 1e-16)
            rest[i] = small


cdef double log_mixture(const double* v, const double* rest, const double* odds,
                        Py_ssize_t n, double* slope) noexcept nogil:
    cdef Product product
    cdef Py_ssize_t grain, at, i
    reset(&product)
    for grain in range(n // GRAIN):
        for i in range(GRAIN):
            at = grain * GRAIN + i
            multiply(&product, i, v[at] * odds[at] + rest[at])
    for i in range(n if slope else 0):
        slope[i] *= (odds[i] - 1) / (v[i] * odds[i] + rest[i])
    return logarithm(&product)


cdef double log_binomial(const double* v, const double* rest, const double* stops,
                         const double* passes, Py_ssize_t n, double* slope) noexcept nogil:
    cdef double lanes[GRAIN]
    cdef double result = 0
    cdef Py_ssize_t grain, at, i
    for i in range(GRAIN):
        lanes[i] = 0
    for grain in range(n // GRAIN):
        for i in range(GRAIN):
            at = grain * GRAIN + i
            lanes[i] += stops[at] * vector_log(v[at]) + passes[at] * vector_log(rest[at])
            slope[at] *= stops[at] / v[at] - passes[at] / rest[at]
    for i in range(GRAIN):
        result += lanes[i]
    return result


cdef inline double dot(const double* first, const double* second, Py_ssize_t n) noexcept nogil:
    cdef double lanes[HALF]
    cdef double result = 0
    cdef Py_ssize_t step, i
    for i in range(HALF):
        lanes[i] = 0
    for step in range(n // HALF):
        for i in range(HALF):
            lanes[i] += first[step * HALF + i] * second[step * HALF + i]
    for i in range(4):
        result += (lanes[i] + lanes[i + 4]) + (lanes[i + 8] + lanes[i + 12])
    return result


cdef void information(const double** columns, Py_ssize_t m, const double* score, Py_ssize_t n,
                      double* gradient, double* gram) noexcept nogil:
    cdef double weighted[4 * TILE]
    cdef Py_ssize_t chunk, start, width, a, b, i
    for a in range(m):
        gradient[a] = 0
        for b in range(a + 1):
            gram[a * m + b] = 0
    for chunk in range((n + 4 * TILE - 1) // (4 * TILE)):
        start = chunk * 4 * TILE
        width = min(4 * TILE, n - start)
        for a in range(m):
            gradient[a] += dot(score + start, columns[a] + start, width)
            for i in range(width):
                weighted[i] = score[start + i] * score[start + i] * columns[a][start + i]
            for b in range(a + 1):
                gram[a * m + b] += dot(weighted, columns[b] + start, width)


cdef void combine(const double* base, const double** columns, const double* coef,
                  Py_ssize_t m, Py_ssize_t n, double* out) noexcept nogil:
    cdef double lanes[GRAIN]
    cdef Py_ssize_t grain, start, a, i
    for grain in range(n // GRAIN):
        start = grain * GRAIN
        for i in range(GRAIN):
            lanes[i] = base[start + i]
        for a in range(m):
            for i in range(GRAIN):
                lanes[i] += coef[a] * columns[a][start + i]
        for i in range(GRAIN):
            out[start + i] = lanes[i]


cdef void distances(const double* base, const double* columns, Py_ssize_t stride,
                    const double* centre, const double* precisions, Py_ssize_t d,
                    Py_ssize_t n, double* out) noexcept nogil:
    cdef double lanes[GRAIN]
    cdef double gap
    cdef Py_ssize_t grain, start, j, i
    for grain in range(n // GRAIN):
        start = grain * GRAIN
        for i in range(GRAIN):
            lanes[i] = base[start + i] if base else 0
        for j in range(d):
            for i in range(GRAIN):
                gap = columns[j * stride + start + i] - centre[j]
                lanes[i] += precisions[j] * gap * gap
        for i in range(GRAIN):
            out[start + i] = lanes[i]


cdef void exponentiate(const double* log_f, Py_ssize_t n_components, Py_ssize_t n, double* top,
                       double* out, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(n):
        top[i] = log_f[i]
    for k in range(1, n_components):
        for i in range(n):
            top[i] = max(top[i], log_f[k * TILE + i])
    for k in range(n_components):
        for i in range(n):
            out[k * stride + i] = vector_exp(max(log_f[k * TILE + i] - top[i], -230.0))


cdef void log_sum(double* log_f, Py_ssize_t n_components, Py_ssize_t n,
                  double* out) noexcept nogil:
    cdef double top[TILE]
    cdef Py_ssize_t i, k
    exponentiate(log_f, n_components, n, top, log_f, TILE)
    for k in range(1, n_components):
        for i in range(n):
            log_f[i] += log_f[k * TILE + i]
    for i in range(n):
        out[i] = top[i] + vector_log(log_f[i])


cdef void fold(const double* v, const double* rest, const double* f, Py_ssize_t n,
               double* mixture, double* odds) noexcept nogil:
    cdef double ratios[GRAIN]
    cdef Py_ssize_t grain, at, i
    for grain in range(n // GRAIN):
        for i in range(GRAIN):
            at = grain * GRAIN + i
            ratios[i] = f[at] / mixture[at]
            mixture[at] = v[at] * f[at] + rest[at] * mixture[at]
        for i in range(GRAIN):
            odds[grain * GRAIN + i] = ratios[i]


cdef void logs(const double* values, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = vector_log(values[i])


cdef double log_product(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Product product
    cdef Py_ssize_t grain, i
    reset(&product)
    for grain in range(n // GRAIN):
        for i in range(GRAIN):
            multiply(&product, i, values[grain * GRAIN + i])
    for i in range(n % GRAIN):
        multiply(&product, i, values[n - 1 - i])
    return logarithm(&product)


cdef double count_below(const double* first, const double* second, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(n):
        count += first[i] < second[i]
    return count


cdef void add_nearer(const double* distances, Py_ssize_t stride, const double* amounts,
                     Py_ssize_t count, const double* limit, Py_ssize_t n,
                     double* out) noexcept nogil:
    cdef double lanes[GRAIN]
    cdef double amount
    cdef Py_ssize_t grain, start, k, i
    for grain in range(n // GRAIN):
        start = grain * GRAIN
        for i in range(GRAIN):
            lanes[i] = out[start + i]
        for k in range(count):
            amount = amounts[k]
            for i in range(GRAIN):
                lanes[i] += amount if distances[k * stride + start + i] < limit[start + i] else 0.0
        for i in range(GRAIN):
            out[start + i] = lanes[i]


cdef StickLoops loops = StickLoops(
    fractions, log_mixture, log_binomial, information, combine, distances, exponentiate, log_sum,
    fold, logs, log_product, count_below, add_nearer,
)
table = PyCapsule_New(&loops, NULL, NULL)


# For tests: an error in a proposal, or beyond the first few rows, would not show in the battery.


def evaluate_fractions(Shape shape, double c, const double[::1] index):
    """V, 1 - V and dV/dt."""
    cdef double[:, ::1] out = np.zeros((3, len(index)))
    fractions(shape, c, &index[0], len(index), &out[0, 0], &out[1, 0], &out[2, 0])
    return np.asarray(out)


def evaluate_information(const double[:, ::1] columns, const double[::1] score):
    """The gradient and the lower triangle of the information, for at most GRAIN columns."""
    cdef const double* pointers[GRAIN]
    cdef Py_ssize_t a, m = min(len(columns), GRAIN)
    cdef double[::1] gradient = np.zeros(m)
    cdef double[:, ::1] gram = np.zeros((m, m))
    for a in range(m):
        pointers[a] = &columns[a, 0]
    information(pointers, m, &score[0], len(score), &gradient[0], &gram[0, 0])
    return np.asarray(gradient), np.asarray(gram)


def evaluate_log_product(const double[::1] values):
    return log_product(&values[0], len(values))
