# A kernel for covariates that are independent within a cluster. Its log density is
# coef · features, where the features are (1, x, x²) for each numeric covariate and then the
# indicators of each categorical one, all 0 where a cell is missing.

from libc.math cimport log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.discrete cimport normalize
from bnpreg._samplers.variates cimport gamma, log_gamma, normal


cdef struct KernelPrior:
    # σ² ~ InvGamma(variance_shape, variance_rate) and μ ~ N(0, σ² / mean_count) for a numeric
    # covariate, and Dirichlet(level_count) for a categorical one.
    double mean_count, variance_shape, variance_rate, level_count


cdef inline KernelPrior read_kernel_prior(values):
    return KernelPrior(values[0], values[1], values[2], values[3])


cdef inline void draw_kernel(bitgen_t* rng, KernelPrior prior, Py_ssize_t n_numeric,
                             const Py_ssize_t[::1] n_levels, const double* sums,
                             double* coef) noexcept nogil:
    """Draw one cluster's kernel, given the sums of its rows' features."""
    cdef Py_ssize_t j, level, _column
    cdef double count, mean, precision
    for _column in range(n_numeric):
        count = prior.mean_count + sums[0]
        mean = sums[1] / count
        precision = gamma(rng, prior.variance_shape + sums[0] / 2) / (
            prior.variance_rate + (sums[2] - mean * sums[1]) / 2
        )
        mean += normal(rng) / sqrt(count * precision)
        coef[0] = (log(precision) - precision * mean * mean) / 2
        coef[1], coef[2] = precision * mean, -precision / 2
        sums, coef = sums + 3, coef + 3
    for j in range(n_levels.shape[0]):
        for level in range(n_levels[j]):
            coef[level] = log_gamma(rng, prior.level_count + sums[level])
        normalize(coef, n_levels[j])
        sums, coef = sums + n_levels[j], coef + n_levels[j]
