"""Which surface each site takes: the first whose latent Gaussian process is positive there."""

import numpy as np

from libc.math cimport INFINITY, M_SQRT1_2, erfc, exp, fmax, log, sqrt
from numpy.random cimport bitgen_t

from bnpreg._samplers.linalg cimport dot
from bnpreg._samplers.variates cimport bit_generator, normal, truncated_normal, uniform


def redraw_choices(
    rng,
    double[:, :, ::1] latent,
    const double[::1] latent_means,
    const double[:, ::1] latent_precision,
    double[:, ::1] noise,
    const double[:, ::1] noise_precision,
    const double[:, ::1] surfaces,
    const unsigned char[:, ::1] observed,
):
    """Redraw each site's choice and latent values together, given those of the other sites.

    `latent` is (replicates, surfaces - 1, sites) and `noise` is (replicates, sites); both are
    changed in place. A reading stays the sum of its surface and its noise. Where there is no
    reading, the noise stays.
    """
    cdef bitgen_t* stream = bit_generator(rng)
    cdef Py_ssize_t r, s, h, old, new, last = latent.shape[1], d = noise.shape[1]
    cdef double[::1] means = np.empty(last + 1), odds = np.empty(last + 1)
    cdef double[::1] totals = np.sum(latent_precision, axis=1)
    cdef double sd, rest, tail, top, total, pull, shift
    with nogil:
        for r in range(noise.shape[0]):
            for s in range(d):
                old = 0
                while old < last and latent[r, old, s] <= 0:
                    old += 1
                sd, rest = 1 / sqrt(latent_precision[s, s]), 1
                for h in range(last):
                    means[h] = latent[r, h, s] - sd * sd * (
                        dot(&latent_precision[s, 0], &latent[r, h, 0], d)
                        - totals[s] * latent_means[h]
                    )
                    tail = erfc(abs(means[h]) / sd * M_SQRT1_2) / 2
                    odds[h] = rest * (1 - tail if means[h] > 0 else tail)
                    rest *= tail if means[h] > 0 else 1 - tail
                odds[last] = rest

                pull, top = dot(&noise_precision[s, 0], &noise[r, 0], d), -INFINITY
                for h in range(last + 1):
                    shift = (surfaces[old, s] - surfaces[h, s]) * observed[r, s]
                    odds[h] = log(fmax(odds[h], 1e-300))
                    odds[h] -= shift * (pull + shift * noise_precision[s, s] / 2)
                    top = fmax(top, odds[h])
                total, new = 0, old
                for h in range(last + 1):
                    if odds[h] > top - 40:
                        odds[h] = exp(odds[h] - top)
                        total += odds[h]
                        if uniform(stream) * total < odds[h]:
                            new = h

                noise[r, s] += (surfaces[old, s] - surfaces[new, s]) * observed[r, s]
                for h in range(last):
                    if h < new:
                        latent[r, h, s] = truncated_normal(stream, means[h], sd, -INFINITY, 0)
                    elif h == new:
                        latent[r, h, s] = truncated_normal(stream, means[h], sd, 1e-30, INFINITY)
                    else:
                        latent[r, h, s] = means[h] + sd * normal(stream)
