"""Rows whose responses are an onset and a duration, seen through the onset and their sum."""

import numpy as np

from libc.math cimport exp, fmax, fmin, isfinite, log
from numpy.random cimport bitgen_t

from bnpreg._samplers.linalg cimport dot
from bnpreg._samplers.metropolis cimport accept
from bnpreg._samplers.variates cimport uniform
from bnpreg._samplers.vector_rows cimport VectorRows


cdef class DoublyCensoredRows(VectorRows):
    """The two responses are (log(onset, event - onset) - location) / scale (Jara et al., 2010).

    Each line of `times` holds the ends of the onset's interval, then those of the event's.
    Chains start from `y`, moved as little as is needed to agree with them.
    """

    cdef const double[:, ::1] times
    cdef const double[::1] location, scale

    def __init__(self, n_components, y, times, location, scale):
        self.times, self.location, self.scale = np.ascontiguousarray(times), location, scale
        first, last, earliest, latest = times.T
        onset, duration = np.exp(location + scale * y).T
        onset = onset.clip(first, last)
        onset = np.where(onset < latest, onset, (first + np.minimum(last, latest)) / 2)
        duration = duration.clip(earliest - onset, latest - onset)
        y = (np.log(np.column_stack([onset, duration])) - location) / scale
        super().__init__(n_components, y, times[:, ::2], times[:, 1::2])

    cdef double decode(self, Py_ssize_t row, Py_ssize_t j) noexcept nogil:
        return exp(self.location[j] + self.scale[j] * self.responses[row, j])

    cdef double encode(self, double time, Py_ssize_t j) noexcept nogil:
        return (log(fmax(time, 0)) - self.location[j]) / self.scale[j]

    cdef void interval(self, Py_ssize_t row, Py_ssize_t j, double* lower,
                       double* upper) noexcept nogil:
        cdef double other = fmin(self.decode(row, 1 - j), 1e300)
        cdef double low = self.times[row, 2] - other, high = self.times[row, 3] - other
        if j == 0:
            low, high = fmax(low, self.times[row, 0]), fmin(high, self.times[row, 1])
        lower[0], upper[0] = self.encode(low, j), self.encode(high, j)

    cdef void redraw(self, bitgen_t* rng, Py_ssize_t row, const double* precision, double* error,
                     Py_ssize_t d) noexcept nogil:
        """Also move the onset with the event fixed, which alone works if the event is exact."""
        VectorRows.redraw(self, rng, row, precision, error, d)
        cdef double event = self.decode(row, 0) + self.decode(row, 1)
        cdef double low = self.times[row, 0], high = fmin(self.times[row, 1], event)
        if low >= high:
            return
        cdef double onset = low + (high - low) * uniform(rng), log_ratio = 0
        cdef double step[2]
        cdef Py_ssize_t i, j
        step[0] = self.encode(onset, 0) - self.responses[row, 0]
        step[1] = self.encode(event - onset, 1) - self.responses[row, 1]
        for j in range(2):
            # The scale is the Jacobian from times to their logarithms.
            log_ratio -= step[j] * (self.scale[j] + dot(precision + (d - 2 + j) * d, error, d))
            for i in range(2):
                log_ratio -= step[i] * step[j] * precision[(d - 2 + j) * d + d - 2 + i] / 2
        if isfinite(log_ratio) and accept(rng, log_ratio):
            for j in range(2):
                self.responses[row, j] += step[j]
                error[d - 2 + j] += step[j]
