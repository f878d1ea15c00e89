# The one definition of distance: from `width` rows at once, 1 or LANES, to a point or to a box.
#
# Searches compare reduced distances, such as squares. Each is summed in float64, feature by
# feature, so it has the same bits on every path and CPU. Rounding is monotone, so a box is never
# farther than a point inside it, except by a hair under POWER.

from cython cimport floating
from libc.math cimport INFINITY, asin, fabs, pow, sqrt

from fastml._ext.dispatch cimport inlined
from fastml._ext.powers cimport Bits, add_power, whole_power

cdef enum:
    LANES = 16

cdef enum Term:  # what a feature's gap contributes
    SQUARE, MAGNITUDE, GREATEST, WHOLE_POWER, POWER
    STEEP  # a power whose sums might leave float64, such as any above 7: distances are not reduced

cdef enum Finish:  # how a reduced distance becomes the distance
    ROOT, SAME, HALF, ARC

cdef struct Norm:
    Py_ssize_t n_features
    double p, unit
    Term term
    Finish finish
    const double* periods  # NULL in open space


cdef inline Norm norm_of(metric, Py_ssize_t n_features) except *:
    """Read a Metric, which must outlive the result."""
    cdef const double[::1] periods
    cdef Norm norm
    cdef double p = metric.p
    norm.n_features, norm.p, norm.finish, norm.periods = n_features, p, metric.finish, NULL
    norm.unit = metric.unit
    if not metric.is_reduced:
        norm.term = GREATEST if p == INFINITY else STEEP
    elif p == <int>p:
        norm.term = SQUARE if p == 2 else MAGNITUDE if p == 1 else WHOLE_POWER
    else:
        norm.term = POWER
    if metric.periods is not None:
        periods = metric.periods
        norm.periods = &periods[0]
    return norm


cdef inline double lesser(double a, double b) noexcept nogil:
    return a if a < b else b


cdef inline double greater(double a, double b) noexcept nogil:
    return a if a > b else b


cdef inline double finished(const Norm* norm, double reduced) noexcept nogil:
    if norm.finish == HALF:
        return lesser(reduced / 2, 2)
    if norm.finish == ARC:
        return 2 * asin(lesser(sqrt(reduced) / 2, 1))
    if norm.finish == SAME or norm.term in (MAGNITUDE, GREATEST, STEEP):
        return norm.unit * reduced
    return norm.unit * (sqrt(reduced) if norm.term == SQUARE else pow(reduced, 1 / norm.p))


cdef inline double reduced_radius(const Norm* norm, double radius) noexcept nogil:
    """Return the greatest reduced distance that is reported as at most `radius`, by bisection."""
    cdef Bits low, high, middle
    low.value, high.value = 0, INFINITY
    high.order += 1
    while high.order - low.order > 1:
        middle.order = low.order + (high.order - low.order) // 2
        if finished(norm, middle.value) <= radius:
            low = middle
        else:
            high = middle
    return low.value


cdef inline double* on_cache_line(double* room) noexcept nogil:
    """Skip fewer than LANES elements, so that no vector spans two cache lines."""
    return <double*>(<size_t>room + 63 & ~<size_t>63)


cdef inline inlined fill_lanes(
    const floating* rows, Py_ssize_t n_rows, Py_ssize_t n_features, double* lanes
) noexcept nogil:
    """Store rows feature by feature, repeating the last one in any spare lanes."""
    cdef Py_ssize_t feature, lane
    cdef (const floating*)[LANES] row
    for lane in range(LANES):
        row[lane] = rows + min(lane, n_rows - 1) * n_features
    for feature in range(n_features):
        for lane in range(LANES):
            lanes[feature * LANES + lane] = row[lane][feature]


cdef inline inlined finish_all(Norm norm, double* reduced, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    if norm.term == SQUARE and norm.finish == ROOT:  # apart, so that it vectorises
        for i in range(n):
            reduced[i] = norm.unit * sqrt(reduced[i])
    else:
        for i in range(n):
            reduced[i] = finished(&norm, reduced[i])


cdef inline inlined add_term(double* total, Term term, double gap, double p) noexcept nogil:
    if term == SQUARE:
        total[0] += gap * gap
    elif term == MAGNITUDE:
        total[0] += fabs(gap)
    elif term == GREATEST:
        total[0] = greater(total[0], fabs(gap))
    elif term == WHOLE_POWER:
        total[0] += whole_power(fabs(gap), <int>p)
    else:
        add_power(total, fabs(gap), p)


cdef inline inlined _sum_terms(
    const Norm* norm, Term term, bint is_box, bint is_periodic, Py_ssize_t d, Py_ssize_t width,
    const double* lanes, const floating* items, Py_ssize_t n_items, double* out,
) noexcept nogil:
    """Under STEEP, `out` holds the greatest gaps, and the others are taken as shares of those."""
    cdef double[LANES] total, unit
    cdef double value, gap, around, root, start, end, period = 0, p = norm.p
    cdef Py_ssize_t feature, lane
    for _ in range(n_items):
        for lane in range(width):
            total[lane] = 0
            if term == STEEP:
                unit[lane] = out[lane] if (out[lane] > 0) & (out[lane] < INFINITY) else 1
        for feature in range(d):
            start, end = items[feature], items[feature + d * is_box]
            if is_periodic:
                period = norm.periods[feature]
            for lane in range(width):
                value = lanes[feature * width + lane]
                gap = value - (lesser(greater(value, start), end) if is_box else start)
                if is_periodic:  # coordinates lie less than one and a half periods apart
                    around = period - greater(end - value, value - start)
                    gap = lesser(fabs(gap), greater(greater(around, fabs(gap) - period), 0))
                add_term(&total[lane], term, gap / unit[lane] if term == STEEP else gap, p)
        for lane in range(width):
            if term == STEEP:
                root = 0
                add_power(&root, total[lane], 1 / p)
                total[lane] = out[lane] * root
            out[lane] = total[lane]
        items += d + d * is_box
        out += width


cdef inline inlined _sum_any_terms(
    const Norm* norm, bint is_box, bint is_periodic, Py_ssize_t width,
    const double* lanes, const floating* items, Py_ssize_t n, double* out,
) noexcept nogil:
    cdef Py_ssize_t d = norm.n_features
    if norm.term == SQUARE:
        _sum_terms(norm, SQUARE, is_box, is_periodic, d, width, lanes, items, n, out)
    elif norm.term == MAGNITUDE:
        _sum_terms(norm, MAGNITUDE, is_box, is_periodic, d, width, lanes, items, n, out)
    elif norm.term == WHOLE_POWER:
        _sum_terms(norm, WHOLE_POWER, is_box, is_periodic, d, width, lanes, items, n, out)
    elif norm.term == POWER:
        _sum_terms(norm, POWER, is_box, is_periodic, d, width, lanes, items, n, out)
    else:
        _sum_terms(norm, GREATEST, is_box, is_periodic, d, width, lanes, items, n, out)
        if norm.term == STEEP and not is_box:  # for a box, the greatest gap is bound enough
            _sum_terms(norm, STEEP, False, is_periodic, d, width, lanes, items, n, out)


cdef inline inlined measure(
    const Norm* norm, bint is_box, Py_ssize_t width,
    const double* lanes, const floating* items, Py_ssize_t n, double* out,
) noexcept nogil:
    """Set out[i * width + lane] to the reduced distance from the ith of n points or boxes."""
    if norm.periods != NULL:
        _sum_any_terms(norm, is_box, True, width, lanes, items, n, out)
    elif norm.term == SQUARE and norm.n_features == 3:
        _sum_terms(norm, SQUARE, is_box, False, 3, width, lanes, items, n, out)
    else:
        _sum_any_terms(norm, is_box, False, width, lanes, items, n, out)
