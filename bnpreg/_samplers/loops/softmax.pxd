from cpython.pycapsule cimport PyCapsule_GetPointer

# Single-precision loops of the softmax gate and its experts. A tile holds K × TILE values, of
# which the first `width` rows count; K is a multiple of BUNDLE. Coefficients are d × K, and
# feature j of row i is features[j * stride + i].
cdef enum:
    BUNDLE = 4
    PARTIALS = 16  # room for the widest vector


cdef struct SoftmaxLoops:
    # tile[k, i] = Σ_j coef[j, k] · feature[j, i]
    void (*project)(const float* coef, const float* features, Py_ssize_t stride, Py_ssize_t d,
                    Py_ssize_t K, Py_ssize_t width, float* tile) noexcept nogil
    # Σ_p sums[j, k, p] += Σ_i tile[k, i] · feature[j, i], over p ≤ PARTIALS packed lanes
    void (*accumulate)(const float* tile, const float* features, Py_ssize_t stride, Py_ssize_t d,
                       Py_ssize_t K, Py_ssize_t width, float* sums) noexcept nogil
    # totals[i] += Σ_p sums[i, p] for i < n, and those sums return to zero.
    void (*drain)(float* sums, Py_ssize_t n, double* totals) noexcept nogil
    # Means become densities of target[i] with variance[k] / precision[i], scaled to peak at 1.
    void (*likelihoods)(float* tile, const float* target, const float* precision,
                        const double* variance, Py_ssize_t K, Py_ssize_t width) noexcept nogil
    # Logits become responsibilities minus weights; returns Σ_i log Σ_k weight · likelihood.
    double (*contrast)(float* tile, const float* likelihood, Py_ssize_t K,
                       Py_ssize_t width) noexcept nogil
    # Logits become weight · (1 - weight).
    void (*curvatures)(float* tile, Py_ssize_t K, Py_ssize_t width) noexcept nogil
    # labels[i] ~ exp(logit) · likelihood, by inverting uniforms[i]; overwrites the logits.
    void (*draw_labels)(float* tile, const float* likelihood, const float* uniforms,
                        Py_ssize_t K, Py_ssize_t width, int* labels) noexcept nogil
    # out = values · exp(rate · feature) over n rows; returns Σ (out - values).
    double (*tilt)(const float* values, const float* feature, float rate, Py_ssize_t n,
                   float* out) noexcept nogil


cdef inline SoftmaxLoops* softmax_loops() except NULL:
    from bnpreg._samplers.loops import load
    return <SoftmaxLoops*>PyCapsule_GetPointer(load("softmax").table, NULL)
