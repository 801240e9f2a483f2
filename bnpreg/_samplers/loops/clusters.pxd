from cpython.pycapsule cimport PyCapsule_GetPointer

# These loops score one row against all clusters. Clusters come in blocks of LANES, and a table
# of `terms` is laid out as [block, field, lane]. Vectors over one cluster's coefficients are
# padded to a multiple of PAD, and those over its columns to a multiple of COLUMNS.
cdef enum:
    LANES = 16
    PAD = 4
    COLUMNS = 8

# A quadratic or Student term has three fields in a row; a Student term has a fourth.
cdef enum:
    CENTRE = 0
    CURVATURE = 1
    OFFSET = 2
    EXPONENT = 3

# A local regression has LEVEL and NOISE, then three fields for each covariate.
cdef enum:
    LEVEL = 0
    NOISE = 1
    SLOPE = 2
    SLOPE_VARIANCE = 3
    CELL_VARIANCE = 4


cdef struct Table:
    float* terms
    Py_ssize_t n_fields


cdef struct NormalPrior:
    # x ~ N(ξ, noise), ξ ~ N(mean, spread), with the marginal raised to `power`
    Py_ssize_t size
    const float* mean
    const float* noise
    const float* spread
    const float* power


cdef struct ClusterLoops:
    # log_w[k] += Σ_observed offset - curvature · (x - centre)²
    void (*add_quadratics)(const double* x, Py_ssize_t p, Table table, Py_ssize_t n_blocks,
                           float* log_w) noexcept nogil
    # log_w[k] += Σ_observed offset - exponent · log(1 + curvature · (x - centre)²)
    void (*add_students)(const double* x, Py_ssize_t p, Table table, Py_ssize_t n_blocks,
                         float* log_w) noexcept nogil
    # log_w[k] += log N(y; level + Σ_observed slope · e, noise[k] + inflation),
    # where e = x - centre, inflation = Σ_missing cell_variance · slope², and noise[k] is set to
    # the table's noise plus
    # Σ_observed slope_variance · e² + Σ_missing slope_variance · cell_variance.
    # p is at most 32, and `noise` goes on with each slot's residual, then its total variance.
    void (*add_regressions)(const double* x, Py_ssize_t p, float y, Table centres, Table table,
                            Py_ssize_t n_blocks, float* noise, float* log_w) noexcept nogil
    # weights[k] = exp(log_w[k] - max); sums them by lane, and returns the total
    float (*exponentiate)(const float* log_w, Py_ssize_t n_blocks, float* weights,
                          float* lane_totals) noexcept nogil
    # List the slots whose value exceeds `limit` in size; returns how many
    Py_ssize_t (*list_large)(const float* values, Py_ssize_t n_blocks, float limit,
                             int* slots) noexcept nogil
    # One cluster's quadratic terms, given each column's count and sum
    void (*normal_terms)(const NormalPrior* prior, const double* counts, const double* sums,
                         float* terms) noexcept nogil
    # gradient[j] += weight · ∂ log N(x[j]; m, s²) / ∂ logit ρ[j], for spread ρ and noise 1 - ρ
    void (*add_gradient)(const NormalPrior* prior, const double* counts, const double* sums,
                         const double* x, float weight, double* gradient) noexcept nogil
    # out = matrix · u for a symmetric matrix padded both ways; returns u · out
    double (*product)(const double* matrix, const double* u, Py_ssize_t d,
                      double* out) noexcept nogil
    # matrix += weight · u uᵀ
    void (*add_outer)(double* matrix, const double* u, double weight, Py_ssize_t d) noexcept nogil


cdef inline Py_ssize_t padded(Py_ssize_t d) noexcept nogil:
    return (d + PAD - 1) & ~(PAD - 1)


cdef inline ClusterLoops* cluster_loops() except NULL:
    from bnpreg._samplers.loops import load
    return <ClusterLoops*>PyCapsule_GetPointer(load("clusters").table, NULL)
