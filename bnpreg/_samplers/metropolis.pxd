from libc.math cimport exp
from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport exponential, uniform


cdef inline bint accept(bitgen_t* rng, double log_ratio) noexcept nogil:
    """The Metropolis decision; a ratio that is NaN is refused."""
    return log_ratio > -exponential(rng)


cdef inline double step_size(bitgen_t* rng) noexcept nogil:
    """Log-uniform from 0.03 to 1.6, so that some steps suit the posterior without any tuning."""
    return exp(4 * uniform(rng) - 3.5)


cdef inline double normal_log_ratio(double new, double old, double mean,
                                    double sd) noexcept nogil:
    return 0.5 * (old - new) * (old + new - 2 * mean) / (sd * sd)
