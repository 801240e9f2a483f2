from libc.math cimport lgamma, log
from numpy.random cimport bitgen_t

from bnpreg._samplers.blocked cimport Block, Rows

cdef enum:
    NEGLIGIBLE = -100  # the log of a weight that no likelihood makes up for


cdef struct Positive:
    # A positive parameter, either fixed or with a Gamma(shape, rate) prior.
    double* value
    bint learned
    double shape, rate


cdef class GroupGate(Block):
    cdef readonly Py_ssize_t n_groups, n_units, n_shared, n_own, n_local
    cdef Py_ssize_t n_known  # rows of unknown group come after these
    cdef int[::1] group  # of each row; latent where unknown
    cdef int[::1] unit  # of each group
    cdef const double[::1] shares  # the probability of each group, where it is unknown
    cdef double[:, ::1] log_weights, counts  # (unit, local component)
    cdef double[::1] sizes  # rows in each unit
    cdef double[::1] pooled  # rows in each shared component
    cdef double[::1] log_average  # of each component, over groups
    cdef double[::1] odds  # scratch, one for each group
    cdef unsigned char[::1] present  # the units that `activate` keeps

    cdef Positive declare(self, name, prior)
    cdef void tally(self, Rows rows, bitgen_t* rng) noexcept nogil
    cdef double log_weight(self, Py_ssize_t unit, Py_ssize_t k) noexcept nogil
    cdef void narrow(self, Rows rows, Py_ssize_t start) noexcept nogil
    cdef void activate(self, Rows rows) noexcept nogil
    cdef void resample(self, Positive* parameter, bitgen_t* rng) noexcept nogil
    cdef double log_posterior(self, Positive* parameter, double log_value) noexcept nogil

    # Draw `log_weights` and whatever lies behind them, given `counts`.
    cdef void draw_weights(self, Rows rows, bitgen_t* rng) noexcept nogil
    # The log probability of `counts` with the weights integrated out, up to terms free of
    # the parameter.
    cdef double log_marginal(self, Positive* parameter) noexcept nogil


cdef inline double log_rising(double base, double count) noexcept nogil:
    """log Γ(base + count) / Γ(base), for a whole count."""
    cdef double product = 1
    cdef int i
    if count == 0:
        return 0
    if count > 12:
        return lgamma(base + count) - lgamma(base)
    for i in range(<int>count):
        product *= base + i
    return log(product)


cdef void widen(Rows rows) noexcept nogil
cdef void log_dirichlet(bitgen_t* rng, double mass, const double* counts, Py_ssize_t size,
                        double* out) noexcept nogil
cdef double dirichlet_evidence(double mass, const double* counts, Py_ssize_t size) noexcept nogil
