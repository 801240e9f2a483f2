from cpython.pycapsule cimport PyCapsule_GetPointer

# These loops work on a tile: up to TILE consecutive rows, innermost in memory. Its `width` is
# a multiple of GRAIN, so the last tile holds padding rows.
cdef enum:
    TILE = 128
    GRAIN = 32
    GRAM_GRAIN = 8


cdef struct TileLoops:
    # out[i] = Σ_j coef[j * coef_stride] · features[j * stride + i]
    void (*linear)(const double* coef, Py_ssize_t coef_stride, const double* features,
                   Py_ssize_t stride, Py_ssize_t d, Py_ssize_t width, double* out) noexcept nogil
    # log_w[i] += log N(y[i]; mean[i], variance), without the 2π
    void (*add_normal)(const double* y, const double* mean, double variance,
                       Py_ssize_t width, double* log_w) noexcept nogil
    # labels[i] ~ exp(log_w[k * TILE + i]) by inverting uniforms[i]; overwrites log_w
    void (*draw_labels)(double* log_w, Py_ssize_t n_components, const double* uniforms,
                        Py_ssize_t width, int* labels) noexcept nogil
    # lower triangle of gram += Σ v vᵀ over row-major vectors; d is a multiple of GRAM_GRAIN
    void (*add_gram)(const double* vectors, Py_ssize_t n_vectors, Py_ssize_t d,
                     double* gram) noexcept nogil


cdef inline TileLoops* tile_loops() except NULL:
    from bnpreg._samplers.loops import load
    return <TileLoops*>PyCapsule_GetPointer(load("tiles").table, NULL)
