cimport cython
from numpy.random cimport bitgen_t


@cython.final
cdef class Horseshoe:
    cdef double[::1] variances
    cdef double[::1] scale  # the one global scale
    cdef double prior_scale

    cdef void observe(self, Py_ssize_t j, double count, double squares,
                      bitgen_t* rng) noexcept nogil
    cdef double stretch(self, Py_ssize_t j, double score, double information,
                        bitgen_t* rng) noexcept nogil
    cdef void pool(self, bitgen_t* rng) noexcept nogil
    cdef double mixing_variance(self, Py_ssize_t j, bitgen_t* rng) noexcept nogil
