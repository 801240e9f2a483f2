cimport cython
from numpy.random cimport bitgen_t

from bnpreg._samplers.urn.factors cimport Expert
from bnpreg._samplers.urn.priors cimport MeanPrior, NoisePrior

cdef enum:  # parameters
    VARIANCE = 0
    MEAN = 1


@cython.final
cdef class ConstantExpert(Expert):
    cdef NoisePrior noise
    cdef MeanPrior means
    cdef double origin

    cdef double scatter(self, Py_ssize_t k) noexcept nogil
    # For moves of whole clusters; these read a slot's statistics, but not its parameters.
    cdef double rough_odds(self, Py_ssize_t i, Py_ssize_t k, Py_ssize_t other, double spread,
                           double log_odds) noexcept nogil
    cdef double propose_variance(self, Py_ssize_t k, bitgen_t* rng) noexcept nogil
    cdef double log_evidence(self, Py_ssize_t k, double variance) noexcept nogil
