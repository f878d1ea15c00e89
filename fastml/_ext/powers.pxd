# Powers of non-negative numbers. Loops over these vectorise, as those over pow do not.

from libc.math cimport INFINITY, M_LN2, M_LOG2E
from libc.stdint cimport uint64_t

from fastml._ext.dispatch cimport inlined

cdef union Bits:  # non-negative floats are in the order of their bits
    double value
    uint64_t order


cdef inline double whole_power(double x, int p) noexcept nogil:
    """Return x ** p for p below 8."""
    return (x if p & 1 else 1) * (x * x if p & 2 else 1) * ((x * x) * (x * x) if p & 4 else 1)


cdef inline inlined add_power(double* total, double x, double p) noexcept nogil:
    """Add x ** p, as 2 ** (p log2(x)), to 13 digits at worst. Its rounding is not monotone."""
    cdef double s, z, even, odd, whole, part, doublings, term
    cdef double rounder = 6755399441055744.  # 1.5 * 2 ** 52: a sum with it ends in an integer
    cdef Bits mantissa, exponent, scale
    mantissa.value, scale.value = x, rounder
    exponent.order = (mantissa.order + 0x95F619980C433ULL) >> 52  # carries from sqrt(2) on
    mantissa.order -= (exponent.order - 1023) << 52
    exponent.order += scale.order
    whole = p * (exponent.value - (rounder + 1023))

    # The mantissa's logarithm is 2 atanh(s), of which this is the series.
    s = (mantissa.value - 1) / (mantissa.value + 1)
    z = (s * s) * (s * s)
    even = 2 + z * (2. / 5 + z * (2. / 9 + z * (2. / 13 + z * (2. / 17))))
    odd = 2. / 3 + z * (2. / 7 + z * (2. / 11 + z * (2. / 15 + z * (2. / 19))))
    part = p * M_LOG2E * s * (even + s * s * odd)
    scale.value = whole + part + rounder
    doublings = scale.value - rounder
    scale.order = (scale.order + 1023) << 52

    # What the doublings leave is exp(s), by Pade's approximant of order six.
    s = M_LN2 * (whole - doublings + part)
    z = s * s
    even, odd = 665280 + z * (75600 + z * (840 + z)), s * (332640 + z * (10080 + z * 42))
    term = INFINITY if doublings > 1023 else scale.value * (1 + 2 * odd / (even - odd))
    total[0] += 0 if (x == 0) | (doublings < -1022) else term
