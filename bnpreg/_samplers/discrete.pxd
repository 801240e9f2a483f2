# Distributions on 0, ..., size - 1, given by log weights. Weights below exp(-40) of the largest
# vanish in a sum, so their exponentials are spared.

from libc.math cimport INFINITY, exp, log
from numpy.random cimport bitgen_t

from bnpreg._samplers.variates cimport uniform

cdef enum:
    IMPOSSIBLE = -1000000000  # the log of a weight that is exactly zero


cdef inline double largest(const double* log_w, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t k
    cdef double top = -INFINITY
    for k in range(size):
        top = max(top, log_w[k])
    return top


cdef inline double normalize(double* log_w, Py_ssize_t size) noexcept nogil:
    """Shift log weights so that the weights sum to 1, and return the log of their old sum."""
    cdef Py_ssize_t k
    cdef double top = largest(log_w, size), total = 0
    for k in range(size):
        if log_w[k] > top - 40:
            total += exp(log_w[k] - top)
    total = log(total)
    for k in range(size):
        log_w[k] = max(log_w[k] - top - total, IMPOSSIBLE)
    return top + total


cdef inline Py_ssize_t draw_index(bitgen_t* rng, double* log_w, Py_ssize_t size) noexcept nogil:
    """Draw k with probability proportional to exp(log_w[k]), which is overwritten."""
    cdef Py_ssize_t k
    cdef double top = largest(log_w, size), total = 0
    for k in range(size):
        if log_w[k] > top - 40:
            total += exp(log_w[k] - top)
        log_w[k] = total
    total *= uniform(rng)
    for k in range(size - 1):
        if total < log_w[k]:
            return k
    return size - 1
