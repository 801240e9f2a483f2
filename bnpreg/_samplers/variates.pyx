"""Random variates, drawn without the GIL from a NumPy bit generator."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport exp, fabs, fmax, fmin, hypot, log, log1p
from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport (
    random_standard_exponential,
    random_standard_gamma,
    random_standard_normal,
)


cdef bitgen_t* bit_generator(rng) except NULL:
    """The raw stream of a Generator, which the caller must keep alive and not share."""
    return <bitgen_t*>PyCapsule_GetPointer(rng.bit_generator.capsule, "BitGenerator")


cdef Py_ssize_t random_index(bitgen_t* rng, Py_ssize_t size) noexcept nogil:
    return <Py_ssize_t>(uniform(rng) * size)


cdef double normal(bitgen_t* rng) noexcept nogil:
    return random_standard_normal(rng)


cdef double exponential(bitgen_t* rng) noexcept nogil:
    return random_standard_exponential(rng)


cdef double gamma(bitgen_t* rng, double shape) noexcept nogil:
    """Gamma(shape, rate 1)."""
    return random_standard_gamma(rng, shape)


cdef double log_gamma(bitgen_t* rng, double shape) noexcept nogil:
    """The log of Gamma(shape, rate 1), finite even where the variate itself underflows."""
    if shape >= 1:
        return log(gamma(rng, shape))
    cdef double boosted = log(gamma(rng, shape + 1))
    return boosted - exponential(rng) / shape


cdef void log_beta(bitgen_t* rng, double a, double b,
                   double* log_v, double* log_rest) noexcept nogil:
    """Set log v and log(1 - v) for v ~ Beta(a, b)."""
    cdef double first = log_gamma(rng, a)
    cdef double second = log_gamma(rng, b)
    cdef double total = fmax(first, second) + log1p(exp(-fabs(first - second)))
    log_v[0] = first - total
    log_rest[0] = second - total


cdef double truncated_normal(bitgen_t* rng, double mean, double sd,
                             double lower, double upper) noexcept nogil:
    """N(mean, sd²) within [lower, upper], by rejection from the best-fitting envelope."""
    cdef double a = (lower - mean) / sd
    cdef double b = (upper - mean) / sd
    cdef double z, rate, nearest, excess, u
    if not a < b:  # a point, to working precision; this also keeps NaN out of the loops
        return fmin(fmax(mean, lower), upper)
    if a + b < 0:
        a, b, sd = -b, -a, -sd
    nearest = fmax(a, 0)
    if (b - a) * (nearest + 0.5) < 1.5:
        while True:
            z = a + (b - a) * uniform(rng)
            excess = 0.5 * (z - nearest) * (z + nearest)
            u = uniform(rng)
            if u < 1 - excess or u < exp(-excess):
                break
    elif a < 0:
        while True:
            z = normal(rng)
            if a <= z <= b:
                break
    else:
        rate = 0.5 * a + 0.5 * hypot(a, 2)
        while True:
            z = a + exponential(rng) / rate
            if z <= b and 2 * exponential(rng) >= (z - rate) * (z - rate):
                break
    return fmin(fmax(mean + sd * z, lower), upper)


cdef double half_cauchy_variance(bitgen_t* rng, double variance, double scale,
                                 double count, double squares) noexcept nogil:
    """Update the variance of `count` centred normals, given their sum of squares.

    Its square root is half-Cauchy(scale): an inverse gamma whose own scale, drawn here
    first, is gamma (Makalic and Schmidt, 2016).
    """
    cdef double mixing = exponential(rng) / (1 / (scale * scale) + 1 / variance)
    return fmax((mixing + squares / 2) / gamma(rng, (count + 1) / 2), 1e-16 * scale * scale)


cdef double dp_concentration(bitgen_t* rng, double concentration, double shape, double rate,
                             double n_clusters, double n_rows) noexcept nogil:
    """Update a DP mass with a Gamma(shape, rate) prior, given the number of clusters.

    Γ(M) / Γ(M + n) is a beta integral; given its variable the mass is gamma.
    """
    cdef double log_v, log_rest
    log_beta(rng, concentration + 1, n_rows, &log_v, &log_rest)
    rate -= log_v
    shape += n_clusters - 1
    if uniform(rng) * (shape + n_rows * rate) < shape:
        shape += 1
    return fmax(gamma(rng, shape) / rate, 1e-12)


def sample_truncated_normal(rng, double mean, double sd, double lower, double upper):
    """One draw of `truncated_normal`."""
    return truncated_normal(bit_generator(rng), mean, sd, lower, upper)
