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
include "registers.pxi"

cdef enum:
    PARTS = LANES // SINGLES  # registers in a block
    MAX_PARTS = 4
    BATCH = 32  # columns sorted into observed and missing at a time


cdef struct Cells:
    # Listing a row's cells first keeps unpredictable branches out of the loops over clusters.
    Py_ssize_t n_observed, n_missing
    float values[BATCH]
    int observed[BATCH]  # offsets of the columns' first fields
    int missing[BATCH]


cdef inline void list_cells(const double* x, Py_ssize_t start, Py_ssize_t stop,
                            Cells* cells) noexcept nogil:
    cdef Py_ssize_t j, n_observed = 0, n_missing = 0
    for j in range(start, stop):
        cells.values[n_observed] = <float>x[j]
        cells.observed[n_observed] = cells.missing[n_missing] = 3 * LANES * j
        n_observed += x[j] == x[j]
        n_missing += x[j] != x[j]
    cells.n_observed, cells.n_missing = n_observed, n_missing


cdef void add_quadratics(const double* x, Py_ssize_t p, Table table, Py_ssize_t n_blocks,
                         float* log_w) noexcept nogil:
    cdef Singles total[MAX_PARTS]
    cdef Singles e
    cdef Cells cells
    cdef const float* term
    cdef Py_ssize_t batch, block, cell, i
    for batch in range((p + BATCH - 1) // BATCH):
        list_cells(x, batch * BATCH, min(p, (batch + 1) * BATCH), &cells)
        for block in range(n_blocks):
            for i in range(PARTS):
                total[i] = load(log_w + block * LANES + i * SINGLES)
            for cell in range(cells.n_observed):
                term = table.terms + block * table.n_fields * LANES + cells.observed[cell]
                for i in range(PARTS):
                    e = load(term + CENTRE * LANES) - cells.values[cell]
                    total[i] += load(term + OFFSET * LANES) - load(term + CURVATURE * LANES) * e * e
                    term += SINGLES
            for i in range(PARTS):
                store(log_w + block * LANES + i * SINGLES, total[i])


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
    cdef Singles residual[MAX_PARTS]
    cdef Singles variance[MAX_PARTS]
    cdef Singles inflation[MAX_PARTS]
    cdef Singles e, slope
    cdef Cells cells
    cdef const float* first
    cdef const float* term
    cdef const float* centre
    cdef float* residuals = noise + n_blocks * LANES
    cdef float* totals = residuals + n_blocks * LANES
    cdef Py_ssize_t block, cell, i, k
    list_cells(x, 0, p, &cells)
    for block in range(n_blocks):
        first = table.terms + block * table.n_fields * LANES
        for i in range(PARTS):
            residual[i] = load(first + LEVEL * LANES + i * SINGLES) - y
            variance[i] = load(first + NOISE * LANES + i * SINGLES)
            inflation[i] = filled(0)
        for cell in range(cells.n_observed):
            term = first + cells.observed[cell]
            centre = centres.terms + block * centres.n_fields * LANES + cells.observed[cell]
            for i in range(PARTS):
                e = load(centre + CENTRE * LANES + i * SINGLES) - cells.values[cell]
                residual[i] -= load(term + SLOPE * LANES + i * SINGLES) * e
                variance[i] += load(term + SLOPE_VARIANCE * LANES + i * SINGLES) * e * e
        for cell in range(cells.n_missing):
            term = first + cells.missing[cell]
            for i in range(PARTS):
                e = load(term + CELL_VARIANCE * LANES + i * SINGLES)
                slope = load(term + SLOPE * LANES + i * SINGLES)
                variance[i] += load(term + SLOPE_VARIANCE * LANES + i * SINGLES) * e
                inflation[i] += slope * slope * e
        for i in range(PARTS):
            k = block * LANES + i * SINGLES
            store(noise + k, variance[i])
            store(residuals + k, -residual[i])
            store(totals + k, variance[i] + inflation[i])
    for k in range(n_blocks * LANES):
        log_w[k] -= <float>0.5 * (vector_logf(totals[k]) + residuals[k] * residuals[k] / totals[k])


cdef float exponentiate(const float* log_w, Py_ssize_t n_blocks, float* weights,
                        float* lane_totals) noexcept nogil:
    cdef Singles lanes
    cdef Py_ssize_t block, i
    cdef float top
    for i in range(PARTS):
        lanes = load(log_w + i * SINGLES)
        for block in range(1, n_blocks):
            lanes = larger(load(log_w + block * LANES + i * SINGLES), lanes)
        store(lane_totals + i * SINGLES, lanes)
    top = largest(lane_totals)
    for i in range(n_blocks * LANES):
        weights[i] = vector_expf(log_w[i] - top)
    for i in range(PARTS):
        lanes = load(weights + i * SINGLES)
        for block in range(1, n_blocks):
            lanes += load(weights + block * LANES + i * SINGLES)
        store(lane_totals + i * SINGLES, lanes)
    return added(lane_totals)


cdef inline float added(const float* lanes) noexcept nogil:
    cdef float total[4]
    cdef Py_ssize_t i
    for i in range(4):
        total[i] = (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12])
    return (total[0] + total[2]) + (total[1] + total[3])


cdef inline float largest(const float* lanes) noexcept nogil:
    cdef float top[4]
    cdef Py_ssize_t i
    for i in range(4):
        top[i] = max(max(lanes[i], lanes[i + 8]), max(lanes[i + 4], lanes[i + 12]))
    return max(max(top[0], top[2]), max(top[1], top[3]))


cdef Py_ssize_t list_large(const float* values, Py_ssize_t n_blocks, float limit,
                           int* slots) noexcept nogil:
    cdef Py_ssize_t part, k, n_listed = 0
    for part in range(n_blocks * PARTS):
        if any_beyond(load(values + part * SINGLES), limit):
            for k in range(part * SINGLES, (part + 1) * SINGLES):
                slots[n_listed] = k
                n_listed += values[k] * values[k] > limit * limit
    return n_listed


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
    cdef Py_ssize_t width = padded(d), group
    cdef const double* line
    cdef const double* v
    cdef Quad a, b, total = zero_quad()
    for group in range(width // PAD):
        line, v, a, b = matrix + group * PAD, u, zero_quad(), zero_quad()
        for _ in range(width // PAD):
            a += load_quad(line) * v[0] + load_quad(line + width) * v[1]
            b += load_quad(line + 2 * width) * v[2] + load_quad(line + 3 * width) * v[3]
            line += PAD * width
            v += PAD
        store_quad(out + group * PAD, a + b)
        total += (a + b) * load_quad(u + group * PAD)
    return quad_sum(total)


cdef void add_outer(double* matrix, const double* u, double weight, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t width = padded(d), step, group, i
    cdef double scaled[PAD]
    cdef double* line
    cdef Quad v
    for step in range(width // PAD):
        for i in range(PAD):
            scaled[i] = weight * u[step * PAD + i]
        for group in range(width // PAD):
            v, line = load_quad(u + group * PAD), matrix + (step * width + group) * PAD
            for i in range(PAD):
                store_quad(line + i * width, load_quad(line + i * width) + v * scaled[i])


cdef ClusterLoops loops = ClusterLoops(
    add_quadratics, add_students, add_regressions, exponentiate, list_large, normal_terms,
    add_gradient, product, add_outer,
)
table = PyCapsule_New(&loops, NULL, NULL)
