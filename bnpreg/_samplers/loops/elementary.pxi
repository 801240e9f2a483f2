# Branch-free elementary functions, which vectorise where calls to libm would not.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from *:
    enum: VECTOR_BYTES  # set for each variant by setup.py


cdef inline double vector_exp(double x) noexcept nogil:
    """exp(x) to a relative 1e-14 for x < 700; exactly 0 below -600, to keep subnormals out."""
    # Adding 1.5 * 2^52 rounds x / log 2 to an integer, left in the low bits.
    cdef double shifted = x * 1.4426950408889634 + 6755399441055744.0
    cdef double whole = shifted - 6755399441055744.0
    cdef double r = (x - whole * 0.6931471803691238) - whole * 1.9082149292705877e-10
    cdef double r2 = r * r
    cdef double r4 = r2 * r2
    cdef double low = (1 + r) + r2 * (0.5 + r * (1.0 / 6))
    cdef double middle = (1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040))
    cdef double high = ((1.0 / 40320 + r * (1.0 / 362880))
                        + r2 * (1.0 / 3628800 + r * (1.0 / 39916800)))
    cdef double power
    cdef uint64_t bits  # the shift overflows, which is undefined for a signed type
    memcpy(&bits, &shifted, 8)
    bits = (bits + 1023) << 52
    memcpy(&power, &bits, 8)
    power *= low + r4 * (middle + r4 * high)
    return 0.0 if x < -600 else power


cdef inline float vector_expf(float x) noexcept nogil:
    """exp(x) to a relative 1e-5 for x < 80; exactly 0 below -40, so products stay normal."""
    cdef float shifted = x * <float>1.44269504 + <float>12582912.0
    cdef float r = x - (shifted - <float>12582912.0) * <float>0.693147181
    cdef float power
    cdef uint32_t bits
    memcpy(&bits, &shifted, 4)
    bits = (bits + 127) << 23
    memcpy(&power, &bits, 4)
    power *= <float>1 + r * (<float>1 + r * (<float>0.5 + r * (
        <float>(1.0 / 6) + r * (<float>(1.0 / 24) + r * <float>(1.0 / 120)))))
    return <float>0 if x < <float>-40 else power


cdef inline double vector_log(double x) noexcept nogil:
    """log(x) to an absolute 1e-13, for positive normal x."""
    cdef int64_t bits, exponent_bits
    cdef double mantissa, exponent
    memcpy(&bits, &x, 8)
    # Split x into 2^e * m with m between sqrt(1/2) and sqrt(2).
    bits = bits - 0x3FE6A09E667F3BCDLL + 0x3FF0000000000000LL
    exponent_bits = <int64_t>(<uint64_t>bits >> 52) | 0x4330000000000000LL
    bits = (bits & 0x000FFFFFFFFFFFFFLL) + 0x3FE6A09E667F3BCDLL
    memcpy(&mantissa, &bits, 8)
    memcpy(&exponent, &exponent_bits, 8)
    cdef double s = (mantissa - 1) / (mantissa + 1)
    cdef double t = s * s
    cdef double series = 1 + t * (1.0 / 3 + t * (1.0 / 5 + t * (1.0 / 7 + t * (
        1.0 / 9 + t * (1.0 / 11 + t * (1.0 / 13 + t * (1.0 / 15)))))))
    return (exponent - 4503599627371519.0) * 0.6931471805599453 + 2 * s * series


cdef inline float vector_logf(float x) noexcept nogil:
    """log(x) to single precision, for positive normal x."""
    cdef int32_t bits, exponent
    cdef float mantissa
    memcpy(&bits, &x, 4)
    bits -= 0x3F3504F3
    exponent = bits >> 23
    bits = (bits & 0x007FFFFF) + 0x3F3504F3
    memcpy(&mantissa, &bits, 4)
    cdef float s = (mantissa - <float>1) / (mantissa + <float>1)
    cdef float t = s * s
    return <float>exponent * <float>0.693147181 + s * (
        <float>2 + t * (<float>(2.0 / 3) + t * (<float>0.4 + t * <float>(2.0 / 7))))
