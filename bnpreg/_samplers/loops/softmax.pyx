"""Loops of the softmax gate and its experts; softmax.pxd says what each computes."""

from cpython.pycapsule cimport PyCapsule_New

from bnpreg._samplers.loops.softmax cimport BUNDLE, SoftmaxLoops
from bnpreg._samplers.loops.tiles cimport GRAIN, TILE

include "elementary.pxi"


cdef extern from *:
    """
    typedef float floats __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
    """
    # One register of floats: compilers keep arrays of plain accumulators in memory.
    ctypedef float floats

cdef enum:
    LANES = VECTOR_BYTES // 4
    LINES = 3  # features at a time: with a bundle, their sums fill the registers


cdef void project(const float* coef, const float* features, Py_ssize_t stride, Py_ssize_t d,
                  Py_ssize_t K, Py_ssize_t width, float* tile) noexcept nogil:
    cdef floats left[BUNDLE]
    cdef floats right[BUNDLE]
    cdef const floats* x
    cdef const float* c
    cdef floats* out
    cdef Py_ssize_t pair, bundle, k, _j
    for pair in range(width // (2 * LANES)):
        for bundle in range(K // BUNDLE):
            x = <const floats*>features + 2 * pair
            c = coef + bundle * BUNDLE
            for k in range(BUNDLE):
                left[k] = c[k] * x[0]
                right[k] = c[k] * x[1]
            for _j in range(1, d):
                x = <const floats*>(<const float*>x + stride)
                c += K
                for k in range(BUNDLE):
                    left[k] += c[k] * x[0]
                    right[k] += c[k] * x[1]
            for k in range(BUNDLE):
                out = <floats*>(tile + (bundle * BUNDLE + k) * TILE) + 2 * pair
                out[0] = left[k]
                out[1] = right[k]


cdef void accumulate(const float* tile, const float* features, Py_ssize_t stride, Py_ssize_t d,
                     Py_ssize_t K, Py_ssize_t width, float* sums) noexcept nogil:
    cdef floats totals[LINES][BUNDLE]
    cdef const floats* x[LINES]
    cdef floats* targets[LINES]
    cdef floats value
    cdef Py_ssize_t band, bundle, line, j, i, k
    for band in range((d + LINES - 1) // LINES):
        for line in range(LINES):
            j = min(band * LINES + line, d - 1)  # the last may be summed again, to the same place
            x[line] = <const floats*>(features + j * stride)
            targets[line] = <floats*>sums + j * K
        for bundle in range(K // BUNDLE):
            for line in range(LINES):
                for k in range(BUNDLE):
                    totals[line][k] = targets[line][bundle * BUNDLE + k]
            for i in range(width // LANES):
                for k in range(BUNDLE):
                    value = (<const floats*>(tile + (bundle * BUNDLE + k) * TILE))[i]
                    for line in range(LINES):
                        totals[line][k] += value * x[line][i]
            for line in range(LINES):
                for k in range(BUNDLE):
                    targets[line][bundle * BUNDLE + k] = totals[line][k]


cdef void drain(float* sums, Py_ssize_t n, double* totals) noexcept nogil:
    cdef float* s
    cdef float total
    cdef Py_ssize_t i, p
    for i in range(n):
        s, total = sums + i * LANES, 0
        for p in range(LANES // 4):
            total += (s[4 * p] + s[4 * p + 1]) + (s[4 * p + 2] + s[4 * p + 3])
        totals[i] += total
        for p in range(LANES):
            s[p] = 0


cdef inline void find_top(const float* tile, Py_ssize_t K, Py_ssize_t width,
                          float* top) noexcept nogil:
    cdef const float* t
    cdef Py_ssize_t bundle, i
    for i in range(width):
        top[i] = tile[i]
    for bundle in range(K // BUNDLE):
        t = tile + bundle * BUNDLE * TILE
        for i in range(width):
            top[i] = max(top[i], max(t[i], t[TILE + i]), max(t[2 * TILE + i], t[3 * TILE + i]))


cdef void likelihoods(float* tile, const float* target, const float* precision,
                      const double* variance, Py_ssize_t K, Py_ssize_t width) noexcept nogil:
    cdef float top[TILE]
    cdef float peak, curvature, error
    cdef Py_ssize_t i, k
    for k in range(K):
        peak = -0.5 * vector_log(variance[k])
        curvature = 0.5 / variance[k]
        for i in range(width):
            error = target[i] - tile[k * TILE + i]
            tile[k * TILE + i] = peak - curvature * precision[i] * error * error
    find_top(tile, K, width, top)
    for k in range(K):
        for i in range(width):
            # The floor keeps a row's total positive whatever the gate does.
            tile[k * TILE + i] = vector_expf(max(tile[k * TILE + i] - top[i], <float>-36))


cdef double contrast(float* tile, const float* likelihood, Py_ssize_t K,
                     Py_ssize_t width) noexcept nogil:
    cdef float top[TILE]
    cdef float total[TILE]
    cdef float joint[TILE]
    cdef double logs[GRAIN]
    cdef float weight
    cdef double result = 0
    cdef Py_ssize_t grain, i, k
    find_top(tile, K, width, top)
    for i in range(width):
        total[i] = joint[i] = 0
    for k in range(K):
        for i in range(width):
            weight = vector_expf(tile[k * TILE + i] - top[i])
            tile[k * TILE + i] = weight
            total[i] += weight
            joint[i] += weight * likelihood[k * TILE + i]
    for i in range(width):
        total[i] = <float>1 / total[i]
        top[i] = joint[i] * total[i]
        joint[i] = <float>1 / joint[i]
    for k in range(K):
        for i in range(width):
            tile[k * TILE + i] *= likelihood[k * TILE + i] * joint[i] - total[i]
    for i in range(GRAIN):
        logs[i] = 1
    for grain in range(width // GRAIN):  # so few factors cannot underflow a double
        for i in range(GRAIN):
            logs[i] *= top[grain * GRAIN + i]
    for i in range(GRAIN):
        logs[i] = vector_log(logs[i])
    for i in range(GRAIN):
        result += logs[i]
    return result


cdef void curvatures(float* tile, Py_ssize_t K, Py_ssize_t width) noexcept nogil:
    cdef float top[TILE]
    cdef float total[TILE]
    cdef float weight
    cdef Py_ssize_t i, k
    find_top(tile, K, width, top)
    for i in range(width):
        total[i] = 0
    for k in range(K):
        for i in range(width):
            tile[k * TILE + i] = vector_expf(tile[k * TILE + i] - top[i])
            total[i] += tile[k * TILE + i]
    for k in range(K):
        for i in range(width):
            weight = tile[k * TILE + i] / total[i]
            tile[k * TILE + i] = weight * (<float>1 - weight)


cdef void draw_labels(float* tile, const float* likelihood, const float* uniforms,
                      Py_ssize_t K, Py_ssize_t width, int* labels) noexcept nogil:
    cdef float top[TILE]
    cdef float total[TILE]
    cdef Py_ssize_t i, k
    find_top(tile, K, width, top)
    for i in range(width):
        total[i] = 0
        labels[i] = 0
    for k in range(K):
        for i in range(width):
            total[i] += vector_expf(tile[k * TILE + i] - top[i]) * likelihood[k * TILE + i]
            tile[k * TILE + i] = total[i]
    for i in range(width):
        total[i] *= uniforms[i]
    for k in range(K - 1):
        for i in range(width):
            labels[i] += tile[k * TILE + i] < total[i]


cdef double tilt(const float* values, const float* feature, float rate, Py_ssize_t n,
                 float* out) noexcept nogil:
    cdef double change[GRAIN]
    cdef double result = 0
    cdef Py_ssize_t grain, i
    for i in range(n):
        out[i] = values[i] * vector_expf(min(max(rate * feature[i], <float>-30), <float>30))
    for i in range(GRAIN):
        change[i] = 0
    for grain in range(n // GRAIN):
        for i in range(GRAIN):
            change[i] += out[grain * GRAIN + i] - values[grain * GRAIN + i]
    for i in range(GRAIN):
        result += change[i]
    return result


cdef SoftmaxLoops loops = SoftmaxLoops(
    project, accumulate, drain, likelihoods, contrast, curvatures, draw_labels, tilt
)
table = PyCapsule_New(&loops, NULL, NULL)
