"""The mean of a normal variable after a map that is sinh between two knots, and straight beyond."""

import numpy as np

from libc.math cimport exp, fabs, sinh

include "elementary.pxi"
include "mills.pxi"


cdef inline double part_below(double t, double scaled_height, double whole) noexcept nogil:
    """whole · Φ(t), given whole · exp(−t² / 2), which is finite even where `whole` is not."""
    cdef double tail = scaled_height * mills(min(fabs(t), 1e6))
    return tail if t < 0 else whole - tail


def means(const double[::1] centres, const double[::1] sds, double low, double high,
          double low_slope, double high_slope):
    """For each normal, with the knots and the slopes of the map beyond them."""
    cdef double[::1] out = np.empty(centres.shape[0])
    cdef double up_low = exp(low), up_high = exp(high), down_low = exp(-low), down_high = exp(-high)
    cdef double at_low = sinh(low), at_high = sinh(high)
    cdef double m, s, a, b, g, h, up, down, below, above
    cdef Py_ssize_t i
    with nogil:
        for i in range(centres.shape[0]):
            m, s = centres[i], max(sds[i], 1e-100)
            a, b = (low - m) / s, (high - m) / s
            g, h = vector_exp(-0.5 * a * a), vector_exp(-0.5 * b * b)
            up = vector_exp(min(0.5 * s * s + m, 600))
            down = vector_exp(min(0.5 * s * s - m, 600))
            up = part_below(b - s, up_high * h, up) - part_below(a - s, up_low * g, up)
            down = part_below(-a - s, down_low * g, down) - part_below(-b - s, down_high * h, down)
            below, above = part_below(a, g, 1), part_below(-b, h, 1)
            out[i] = (
                0.5 * (up - down) + at_low * below + at_high * above
                + high_slope * (s * PEAK * h + (m - high) * above)
                - low_slope * (s * PEAK * g + (low - m) * below)
            )
    return out.base
