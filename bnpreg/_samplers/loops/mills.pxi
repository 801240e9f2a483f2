# The tail of the normal distribution, without branches.

cdef double PEAK = 0.3989422804014327  # of the standard normal density


cdef inline double mills(double z) noexcept nogil:
    """Φ(−z) · exp(z² / 2) for z in [0, 40], to a relative 3e-12, by a Chebyshev fit.

    Beyond, only its logarithm is needed, and it is good to 1e-6.
    """
    cdef double t = 5 / (5 + z)
    cdef double s = t - 0.5
    cdef double s2 = s * s
    cdef double s4 = s2 * s2
    cdef double a = ((0.1538386099500793 + s * 0.2661530011507)
                     + s2 * (0.3962444927378271 + s * 0.5016530518816812))
    cdef double b = ((0.5280651748992085 + s * 0.44235920725649375)
                     + s2 * (0.26617678331862893 + s * 0.07663283786711166))
    cdef double c = ((-0.04085113198633827 - s * 0.05583447103594158)
                     + s2 * (-0.012131887612516245 + s * 0.020686451853888392))
    cdef double d = ((0.013268269963164343 - s * 0.007778295437468883)
                     + s2 * (-0.006736464846809879 + s * 0.004075473501155346))
    return t * (a + s4 * (b + s4 * (c + s4 * d)))
