"""The mixtures that draws of a product partition model give new rows, a register of rows at once.

Rows come as `cells`, [column, 2, ROWS]: the values with 0 where missing, then 1 where observed.
"""

import numpy as np

from libc.math cimport sqrt

from bnpreg._samplers.loops.clusters cimport CENTRE, CURVATURE, OFFSET

from bnpreg._samplers.sampler import aligned_zeros

include "elementary.pxi"
include "registers.pxi"

cdef enum:
    ROWS = 32

TILE_ROWS = ROWS


cdef inline void score(const float* cells, const float* terms, const float* tilts, Py_ssize_t p,
                       float* log_w, float* errors) noexcept nogil:
    """Add one cluster's quadratic terms to its log weights, and any tilts to their errors."""
    cdef Singles total = load(log_w), error = load(errors), observed, e
    cdef Py_ssize_t j
    for j in range(p):
        observed = load(cells + ROWS)
        e = load(cells) - observed * terms[CENTRE]
        total += observed * terms[OFFSET] - terms[CURVATURE] * e * e
        if tilts:
            error += tilts[j] * e
        cells += 2 * ROWS
        terms += 3
    store(log_w, total)
    store(errors, error)


cdef void weigh(float* w, float* errors, Py_ssize_t n_clusters, float negligible) noexcept nogil:
    """From log weights to weights, 0 where negligible, with their errors applied.

    A weight is multiplied by 1 + its error - the weighted mean error. Errors are symmetric and
    at most 1/2, so this keeps it positive, and keeps its expectation and the total.
    """
    cdef Singles top = load(w), total = filled(0), mean = filled(0)
    cdef Py_ssize_t k, i, last = (n_clusters - 1) * SINGLES
    for k in range(1, n_clusters):
        top = larger(load(w + k * SINGLES), top)
    for k in range(n_clusters):
        store(w + k * SINGLES, load(w + k * SINGLES) - top)
    for i in range(n_clusters * SINGLES):
        w[i] = vector_expf(w[i])
        errors[i] = min(max(errors[i], <float>-0.5), <float>0.5)
    for i in range(last):
        w[i] = w[i] if w[i] >= negligible else <float>0
    for k in range(n_clusters):
        total += load(w + k * SINGLES)
        mean += load(w + k * SINGLES) * load(errors + k * SINGLES)
    # Rounding must not take the factor to 0, which would drop the cluster.
    mean = <float>1.00001 - mean / total
    for k in range(n_clusters):
        store(w + k * SINGLES, load(w + k * SINGLES) * (load(errors + k * SINGLES) + mean))


cdef Py_ssize_t list_kept(const float* w, Py_ssize_t n_clusters, bint keep_all,
                          int* kept) noexcept nogil:
    """The places of the positive weights and of the last cluster's; returns how many."""
    cdef Py_ssize_t i, n_kept = 0, optional = 0 if keep_all else (n_clusters - 1) * SINGLES
    for i in range(optional):
        kept[n_kept] = i
        n_kept += w[i] > 0
    for i in range(optional, n_clusters * SINGLES):
        kept[n_kept] = i
        n_kept += 1
    return n_kept


cdef inline void regress(const float* cells, const float* slopes, const float* terms,
                         Py_ssize_t p, float* shifts, float* widenings) noexcept nogil:
    """What observed cells add to one cluster's mean, and missing ones to its variance."""
    cdef Singles shift = filled(0), widening = filled(0), observed
    cdef Py_ssize_t j
    for j in range(p):
        observed = load(cells + ROWS)
        shift += slopes[j] * (load(cells) - observed * terms[CENTRE])
        widening += (<float>1 - observed) * (<float>0.5 * slopes[j] * slopes[j] / terms[CURVATURE])
        cells += 2 * ROWS
        terms += 3
    store(shifts, shift)
    store(widenings, widening)


def fill_components(
    double[:, :, :, :] out,
    const float[:, :, :, ::1] similar,
    const float[:, :, :, ::1] regressors,
    const float[:, :, ::1] extra,
    *,
    const Py_ssize_t[::1] views,
    const Py_ssize_t[::1] counts,
    const float[:, ::1] log_weights,
    const float[:, :, :, ::1] terms,
    const float[:, ::1] weight_errors,
    const float[:, :, ::1] weight_tilts,
    const double[:, ::1] means,
    const double[:, ::1] variances,
    const float[:, :, ::1] slopes,
    const float[:, :, :, ::1] slope_terms,
    float negligible,
):
    """Write the weights, means and sds that matter to `out`, [3, row, draw, component].

    Returns the most components that any row needs; those beyond the room in `out` are lost.
    `similar` and `regressors` hold the cells of each view. Each draw takes one of the `views`
    and has `counts` clusters, the last a new one that is always kept. The rest lead with
    [draw, cluster], and are None if unused. `extra` holds the log similarities, by row, that
    the quadratic `terms` leave out, and `slope_terms` the laws of the regressors.
    """
    cdef float[:, :, ::1] work = aligned_zeros((2, log_weights.shape[1], SINGLES), np.float32)
    cdef int[::1] kept = np.empty(log_weights.shape[1] * SINGLES, np.int32)
    cdef bint has_extra = extra is not None
    cdef bint has_errors = weight_errors is not None, has_tilts = weight_tilts is not None
    cdef float shifts[ROWS]
    cdef float widenings[ROWS]
    cdef double totals[ROWS]
    cdef Py_ssize_t places[ROWS]
    cdef Py_ssize_t room = out.shape[3], p = similar.shape[1], n_slopes = regressors.shape[1]
    cdef Py_ssize_t draw, group, first, n_rows, k, i, c, regressed, most = 0
    cdef float* w = &work[0, 0, 0]
    cdef float* errors = &work[1, 0, 0]
    with nogil:
        store(shifts, filled(0))
        store(widenings, filled(0))
        for draw in range(counts.shape[0]):
            for group in range((out.shape[1] + SINGLES - 1) // SINGLES):
                first = group * SINGLES
                n_rows = min(<Py_ssize_t>SINGLES, out.shape[1] - first)
                for k in range(counts[draw]):
                    c = k * SINGLES
                    store(w + c, filled(log_weights[draw, k]))
                    store(errors + c, filled(weight_errors[draw, k] if has_errors else 0))
                    if has_extra:
                        store(w + c, load(w + c) + load(&extra[draw, k, first]))
                    if p:
                        score(
                            &similar[views[draw], 0, 0, first], &terms[draw, k, 0, 0],
                            &weight_tilts[draw, k, 0] if has_tilts else NULL, p, w + c, errors + c,
                        )
                weigh(w, errors, counts[draw], negligible)

                for i in range(SINGLES):
                    totals[i], places[i] = 0, 0
                regressed = -1
                for c in range(list_kept(w, counts[draw], negligible == 0, &kept[0])):
                    k, i = <unsigned>kept[c] // SINGLES, <unsigned>kept[c] % SINGLES
                    if n_slopes and k != regressed:
                        regressed = k
                        regress(
                            &regressors[views[draw], 0, 0, first], &slopes[draw, k, 0],
                            &slope_terms[draw, k, 0, 0], n_slopes, shifts, widenings,
                        )
                    if i < n_rows and places[i] < room:
                        out[0, first + i, draw, places[i]] = w[kept[c]]
                        out[1, first + i, draw, places[i]] = means[draw, k] + shifts[i]
                        out[2, first + i, draw, places[i]] = sqrt(variances[draw, k] + widenings[i])
                    totals[i] += w[kept[c]]
                    places[i] += 1
                for i in range(n_rows):
                    most, totals[i] = max(most, places[i]), 1 / totals[i]
                    for c in range(min(places[i], room)):
                        out[0, first + i, draw, c] *= totals[i]
    return most
