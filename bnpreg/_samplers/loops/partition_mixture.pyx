"""The mixtures that draws of a product partition model give new rows, vectorised across rows."""

import numpy as np

from libc.math cimport INFINITY, sqrt

from bnpreg._samplers.loops.clusters cimport CENTRE, CURVATURE, OFFSET

include "elementary.pxi"

cdef enum:
    ROWS = 32

TILE_ROWS = ROWS


cdef void add_quadratics(const float* x, const float* terms, Py_ssize_t p,
                         float* log_w) noexcept nogil:
    cdef float total[ROWS]
    cdef Py_ssize_t i, j
    cdef float e, term
    for i in range(ROWS):
        total[i] = log_w[i]
    for j in range(p):
        for i in range(ROWS):
            e = x[j * ROWS + i] - terms[3 * j + CENTRE]
            term = terms[3 * j + OFFSET] - terms[3 * j + CURVATURE] * e * e
            total[i] += term if e == e else <float>0
    for i in range(ROWS):
        log_w[i] = total[i]


cdef void regress(const float* x, const float* slopes, const float* centres,
                  Py_ssize_t centre_stride, const float* inflations, Py_ssize_t p,
                  float* shifts, float* widenings) noexcept nogil:
    cdef float shift[ROWS]
    cdef float widening[ROWS]
    cdef Py_ssize_t i, j
    cdef float e, inflation
    for i in range(ROWS):
        shift[i] = widening[i] = 0
    for j in range(p):
        inflation = inflations[j]
        for i in range(ROWS):
            e = slopes[j] * (x[j * ROWS + i] - centres[j * centre_stride])
            shift[i] += e if e == e else <float>0
            widening[i] += <float>0 if e == e else inflation
    for i in range(ROWS):
        shifts[i], widenings[i] = shift[i], widening[i]


def fill_components(
    double[:, :, :, :] out,
    const float[:, :, ::1] similar,
    const float[:, :, ::1] regressors,
    const Py_ssize_t[::1] views,
    const Py_ssize_t[::1] counts,
    const float[:, ::1] log_weights,
    const double[:, :, ::1] extra,
    const float[:, :, :, ::1] terms,
    const double[:, ::1] means,
    const double[:, ::1] variances,
    const float[:, :, ::1] slopes,
    const float[:, :, :] centres,
    const float[:, :, ::1] inflations,
    float negligible,
):
    """Write the weights, means and sds that matter to `out`, [3, row, draw, component].

    Returns the most components that any row needs; those beyond the room in `out` are lost.
    `similar` and `regressors` are [view, column, ROWS] with NaN where missing. Each draw takes
    one of the `views` and has `counts` clusters, the last a new one that is always kept. The
    rest lead with [draw, cluster], and are None if unused. `extra` holds the log similarities,
    by row, that the quadratic `terms` leave out.
    """
    cdef float[:, ::1] log_w = np.empty((log_weights.shape[1], ROWS), np.float32)
    cdef bint has_extra = extra is not None
    cdef float top[ROWS]
    cdef float shifts[ROWS]
    cdef float widenings[ROWS]
    cdef double totals[ROWS]
    cdef Py_ssize_t kept[ROWS]
    cdef int chosen[ROWS]
    cdef Py_ssize_t n_rows = out.shape[1], room = out.shape[3], p = regressors.shape[1]
    cdef Py_ssize_t draw, k, i, n_chosen, c, most = 0
    cdef float* line
    cdef float threshold
    cdef double weight
    with nogil:
        for i in range(ROWS):
            shifts[i] = widenings[i] = 0
        for draw in range(counts.shape[0]):
            for i in range(ROWS):
                top[i], totals[i], kept[i] = -INFINITY, 0, 0
            for k in range(counts[draw]):
                line = &log_w[k, 0]
                for i in range(ROWS):
                    line[i] = log_weights[draw, k]
                for i in range(n_rows if has_extra else 0):
                    line[i] += extra[draw, k, i]
                if similar.shape[1]:
                    add_quadratics(
                        &similar[views[draw], 0, 0], &terms[draw, k, 0, 0], similar.shape[1], line
                    )
                for i in range(ROWS):
                    top[i] = max(top[i], line[i])
            for k in range(counts[draw]):
                line = &log_w[k, 0]
                for i in range(ROWS):
                    line[i] = vector_expf(line[i] - top[i])
                threshold = negligible if k + 1 < counts[draw] else 0
                n_chosen = 0
                for i in range(n_rows):
                    chosen[n_chosen] = i
                    n_chosen += line[i] >= threshold
                if n_chosen and p:
                    regress(
                        &regressors[views[draw], 0, 0], &slopes[draw, k, 0], &centres[draw, k, 0],
                        centres.strides[2] // sizeof(float), &inflations[draw, k, 0], p,
                        shifts, widenings,
                    )
                for c in range(n_chosen):
                    i = chosen[c]
                    if kept[i] < room:
                        out[0, i, draw, kept[i]] = line[i]
                        out[1, i, draw, kept[i]] = means[draw, k] + shifts[i]
                        out[2, i, draw, kept[i]] = sqrt(variances[draw, k] + widenings[i])
                    totals[i] += line[i]
                    kept[i] += 1
            for i in range(n_rows):
                most, weight = max(most, kept[i]), 1 / totals[i]
                for c in range(min(kept[i], room)):
                    out[0, i, draw, c] *= weight
    return most
