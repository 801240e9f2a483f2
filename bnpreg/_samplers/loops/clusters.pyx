"""The urn driver's loops over clusters; clusters.pxd says what each computes."""

from cpython.pycapsule cimport PyCapsule_New

from bnpreg._samplers.loops.clusters cimport (
    CELL_VARIANCE,
    CENTRE,
    COLUMNS,
    CURVATURE,
    EXPONENT,
    LANES,
    LEVEL,
    NOISE,
    OFFSET,
    PAD,
    SLOPE,
    SLOPE_VARIANCE,
    ClusterLoops,
    NormalPrior,
    Table,
    padded,
)

include "elementary.pxi"


cdef void add_quadratics(const double* x, Py_ssize_t p, Table table, Py_ssize_t n_blocks,
                         float* log_w) noexcept nogil:
    cdef float total[LANES]
    cdef const float* term = table.terms
    cdef Py_ssize_t block, j, i
    cdef float value, e
    for block in range(n_blocks):
        for i in range(LANES):
            total[i] = log_w[block * LANES + i]
        for j in range(p):
            value = <float>x[j]
            if value == value:
                for i in range(LANES):
                    e = value - term[CENTRE * LANES + i]
                    total[i] += term[OFFSET * LANES + i] - term[CURVATURE * LANES + i] * e * e
            term += 3 * LANES
        for i in range(LANES):
            log_w[block * LANES + i] = total[i]


cdef void add_students(const double* x, Py_ssize_t p, Table table, Py_ssize_t n_blocks,
                       float* log_w) noexcept nogil:
    cdef const float* term = table.terms
    cdef Py_ssize_t block, j, i
    cdef double e
    for block in range(n_blocks):
        for j in range(p):
            if x[j] == x[j]:
                for i in range(LANES):
                    # Doubles, since the exponent is as large as the cluster.
                    e = x[j] - term[CENTRE * LANES + i]
                    log_w[block * LANES + i] += <float>(
                        term[OFFSET * LANES + i] - term[EXPONENT * LANES + i]
                        * vector_log(1 + term[CURVATURE * LANES + i] * e * e)
                    )
            term += 4 * LANES


cdef void add_regressions(const double* x, Py_ssize_t p, float y, Table centres, Table table,
                          Py_ssize_t n_blocks, float* noise, float* log_w) noexcept nogil:
    cdef float residual[LANES]
    cdef float variance[LANES]
    cdef float inflation[LANES]
    cdef const float* term
    cdef const float* centre
    cdef Py_ssize_t block, j, i
    cdef float value, e
    for block in range(n_blocks):
        term = table.terms + block * table.n_fields * LANES
        centre = centres.terms + (block * centres.n_fields + CENTRE) * LANES
        for i in range(LANES):
            residual[i] = y - term[LEVEL * LANES + i]
            variance[i] = term[NOISE * LANES + i]
            inflation[i] = 0
        for j in range(p):
            value = <float>x[j]
            if value == value:
                for i in range(LANES):
                    e = value - centre[i]
                    residual[i] -= term[SLOPE * LANES + i] * e
                    variance[i] += term[SLOPE_VARIANCE * LANES + i] * e * e
            else:
                for i in range(LANES):
                    e = term[CELL_VARIANCE * LANES + i]
                    variance[i] += term[SLOPE_VARIANCE * LANES + i] * e
                    inflation[i] += term[SLOPE * LANES + i] * term[SLOPE * LANES + i] * e
            term += 3 * LANES
            centre += 3 * LANES
        for i in range(LANES):
            noise[block * LANES + i] = variance[i]
        for i in range(LANES):
            value = variance[i] + inflation[i]
            log_w[block * LANES + i] -= <float>0.5 * (
                vector_logf(value) + residual[i] * residual[i] / value
            )


cdef float exponentiate(const float* log_w, Py_ssize_t n_blocks, float* weights,
                        float* lane_totals) noexcept nogil:
    cdef float lanes[LANES]
    cdef Py_ssize_t block, i
    cdef float top
    for i in range(LANES):
        lanes[i] = log_w[i]
    for block in range(1, n_blocks):
        for i in range(LANES):
            lanes[i] = max(lanes[i], log_w[block * LANES + i])
    top = largest(lanes)
    for i in range(n_blocks * LANES):
        weights[i] = vector_expf(log_w[i] - top)
    for i in range(LANES):
        lanes[i] = weights[i]
    for block in range(1, n_blocks):
        for i in range(LANES):
            lanes[i] += weights[block * LANES + i]
    for i in range(LANES):
        lane_totals[i] = lanes[i]
    for i in range(4):
        lanes[i] = (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12])
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef inline float largest(const float* lanes) noexcept nogil:
    cdef float top[4]
    cdef Py_ssize_t i
    for i in range(4):
        top[i] = max(max(lanes[i], lanes[i + 8]), max(lanes[i + 4], lanes[i + 12]))
    return max(max(top[0], top[2]), max(top[1], top[3]))


cdef void normal_terms(const NormalPrior* prior, const double* counts, const double* sums,
                       float* terms) noexcept nogil:
    cdef float centre[COLUMNS]
    cdef float curvature[COLUMNS]
    cdef float offset[COLUMNS]
    cdef float inverse, variance
    cdef Py_ssize_t group, start, i, j
    for group in range((prior.size + COLUMNS - 1) // COLUMNS):
        start = group * COLUMNS
        for i in range(COLUMNS):
            j = start + i
            inverse = <float>1 / (prior.noise[j] + <float>counts[j] * prior.spread[j])
            variance = prior.noise[j] * (<float>1 + prior.spread[j] * inverse)
            centre[i] = inverse * (
                prior.mean[j] * prior.noise[j] + prior.spread[j] * <float>sums[j]
            )
            curvature[i] = <float>0.5 * prior.power[j] / variance
            offset[i] = <float>-0.5 * prior.power[j] * vector_logf(variance)
        for i in range(min(<Py_ssize_t>COLUMNS, prior.size - start)):
            terms[CENTRE * LANES] = centre[i]
            terms[CURVATURE * LANES] = curvature[i]
            terms[OFFSET * LANES] = offset[i]
            terms += 3 * LANES


cdef void add_gradient(const NormalPrior* prior, const double* counts, const double* sums,
                       const double* x, float weight, double* gradient) noexcept nogil:
    cdef float change[COLUMNS]
    cdef float c, rho, rest, inverse, precision, e, widening
    cdef Py_ssize_t group, i, j
    for group in range((prior.size + COLUMNS - 1) // COLUMNS):
        for i in range(COLUMNS):
            j = group * COLUMNS + i
            c, rho, rest = <float>counts[j], prior.spread[j], prior.noise[j]
            inverse = <float>1 / (rest + c * rho)
            precision = <float>1 / (rest * (<float>1 + rho * inverse))
            e = <float>x[j] - rho * <float>sums[j] * inverse
            # (1 - ρ) · ∂ log s² / ∂ρ, with its three terms over one denominator
            widening = -c * rho * (<float>1 + rest + c * rho) * inverse * inverse * precision * rest
            change[i] = weight * rho * (
                rest * e * <float>sums[j] * precision * inverse * inverse
                + <float>0.5 * (e * e * precision - <float>1) * widening
            )
        for i in range(COLUMNS):
            gradient[group * COLUMNS + i] += change[i] if change[i] == change[i] else <float>0


cdef double product(const double* matrix, const double* u, Py_ssize_t d,
                    double* out) noexcept nogil:
    cdef double even[PAD]
    cdef double odd[PAD]
    cdef double total[PAD]
    cdef Py_ssize_t width = padded(d), group, pair, i
    cdef const double* line
    for i in range(PAD):
        total[i] = 0
    for group in range(width // PAD):
        line = matrix + group * PAD
        for i in range(PAD):
            even[i] = odd[i] = 0
        for pair in range((d + 1) // 2):
            for i in range(PAD):
                even[i] += u[2 * pair] * line[i]
            for i in range(PAD):
                odd[i] += u[2 * pair + 1] * line[width + i]
            line += 2 * width
        for i in range(PAD):
            even[i] += odd[i]
            total[i] += even[i] * u[group * PAD + i]
        for i in range(PAD):
            out[group * PAD + i] = even[i]
    return (total[0] + total[2]) + (total[1] + total[3])


cdef void add_outer(double* matrix, const double* u, double weight, Py_ssize_t d) noexcept nogil:
    cdef double scaled[PAD]
    cdef Py_ssize_t width = padded(d), group, j, i
    cdef double* line
    cdef double value
    for group in range(width // PAD):
        line = matrix + group * PAD
        for i in range(PAD):
            scaled[i] = weight * u[group * PAD + i]
        for j in range(d):
            value = u[j]
            for i in range(PAD):
                line[i] += value * scaled[i]
            line += width


cdef ClusterLoops loops = ClusterLoops(
    add_quadratics, add_students, add_regressions, exponentiate, normal_terms, add_gradient,
    product, add_outer,
)
table = PyCapsule_New(&loops, NULL, NULL)
