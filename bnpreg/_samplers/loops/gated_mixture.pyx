"""The components that draws of the gated mixture give new rows."""

import numpy as np

include "elementary.pxi"
include "registers.pxi"


cdef inline void combine(const double* features, const double* coef, Py_ssize_t d, Py_ssize_t K,
                         double* out) noexcept nogil:
    """out[k] = Σ_j features[j] · coef[j * K + k], for K a multiple of 4."""
    cdef Quad total
    cdef Py_ssize_t j, k
    for k in range(0, K, 4):
        total = zero_quad()
        for j in range(d):
            total += features[j] * load_quad(coef + j * K + k)
        store_quad(out + k, total)


cdef inline void softmax(double* logits, Py_ssize_t K) noexcept nogil:
    cdef double top = logits[0]
    cdef Quad total = zero_quad()
    cdef Py_ssize_t k
    for k in range(K):
        top = max(top, logits[k])
    for k in range(K):
        logits[k] = vector_exp(logits[k] - top)
    for k in range(0, K, 4):
        total += load_quad(logits + k)
    top = 1 / quad_sum(total)
    for k in range(K):
        logits[k] *= top


def components(
    const Py_ssize_t[:, ::1] source,
    const double[:, ::1] G, const double[:, ::1] E, const double[:, ::1] positions,
    const double[:, :, ::1] gate, const double[:, :, ::1] expert, const double[:, :, ::1] knots,
    const double[:, ::1] noise, const double[:, ::1] sds,
):
    """Weights, means and standard deviations, each of shape (rows, draws, components).

    In draw s, row i has the features in line `source[s, i]` of G, E and `positions`. The other
    arguments have one entry per draw: coefficients by (feature, component), additive functions
    by (term, knot), the slopes of the log precision, and each component's standard deviation.
    """
    cdef Py_ssize_t K = sds.shape[1]
    result = np.empty((3, source.shape[1], source.shape[0], K))
    cdef double[:, :, :, ::1] out = result
    cdef double* means
    cdef double offset, share, trend
    cdef Py_ssize_t s, i, j, k, row, knot
    with nogil:
        for s in range(source.shape[0]):
            for i in range(source.shape[1]):
                row, means, offset, trend = source[s, i], &out[1, i, s, 0], 0, 0
                combine(&G[row, 0], &gate[s, 0, 0], G.shape[1], K, &out[0, i, s, 0])
                combine(&E[row, 0], &expert[s, 0, 0], E.shape[1], K, means)
                for j in range(positions.shape[1]):
                    knot = <Py_ssize_t>positions[row, j]
                    share = positions[row, j] - knot
                    offset += (1 - share) * knots[s, j, knot] + share * knots[s, j, knot + 1]
                for j in range(noise.shape[1]):
                    trend += noise[s, j] * G[row, j + 1]
                trend = vector_exp(-0.5 * min(max(trend, -30), 30))
                softmax(&out[0, i, s, 0], K)
                for k in range(K):
                    means[k] += offset
                for k in range(K):
                    out[2, i, s, k] = trend * sds[s, k]
    return tuple(result)
