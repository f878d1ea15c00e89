# A guess in float32 at each lane's nearest points, among few enough for the cache.
#
# A key is a lower bound on a squared distance, with the point's number in its last bits. Keys are
# kept in order as integers, by minima and maxima alone.

from cython cimport floating
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t

from fastml._ext.dispatch cimport inlined
from fastml._ext.lanes cimport LANES

cdef enum:
    MOST_POINTS = 1 << 12
    TILE = 4  # points measured together

cdef union Key:
    float value
    int32_t order

ctypedef int32_t[LANES] Keys


cdef inline inlined narrow(
    const floating* rows, Py_ssize_t n, Py_ssize_t d, const double* origin, float* out, bint* fits
) noexcept nogil:
    """Store each row less the origin, then its squared norm less all that rounding could add."""
    cdef Py_ssize_t feature
    cdef float total, share = 1 - (d + 4) * 2.0**-22
    for _ in range(n):
        total = 0
        for feature in range(d):
            out[feature] = rows[feature] - origin[feature]
            total += out[feature] * out[feature]
        out[d] = total * share - <float>1e-30
        fits[0] &= total < 1e37
        rows += d
        out += d + 1


cdef inline int32_t _key(float bound, int32_t point) noexcept nogil:
    cdef Key key
    key.value = bound
    return key.order & -MOST_POINTS | point


cdef inline inlined _rank(int32_t* held, int32_t* before, int32_t key) noexcept nogil:
    """Take one step of an insertion: update a place, given what the one before it held."""
    before[0], held[0] = held[0], min(held[0], max(before[0], key))


cdef inline inlined shortlist(
    const float* lanes, const float* points, Py_ssize_t n_points, Py_ssize_t d,
    Keys* least, Py_ssize_t size,
) noexcept nogil:
    """Set each lane's least keys, in order. Infinite norms pad the points to whole tiles.

    The lanes hold -2 times the queries' features, and then their norms.
    """
    cdef float[LANES] a, b, c, e
    cdef Keys w, x, y, z, before_w, before_x, before_y, before_z
    cdef float value
    cdef int32_t held, first = 0
    cdef Py_ssize_t i, feature, lane, step = d + 1
    for i in range(size):
        for lane in range(LANES):
            least[i][lane] = INT32_MAX
    while first < n_points:
        for lane in range(LANES):
            value = lanes[d * LANES + lane]
            a[lane], b[lane] = value + points[d], value + points[step + d]
            c[lane], e[lane] = value + points[2 * step + d], value + points[3 * step + d]
        for feature in range(d):
            for lane in range(LANES):
                value = lanes[feature * LANES + lane]
                a[lane] += value * points[feature]
                b[lane] += value * points[step + feature]
                c[lane] += value * points[2 * step + feature]
                e[lane] += value * points[3 * step + feature]
        for lane in range(LANES):
            w[lane], x[lane] = _key(a[lane], first), _key(b[lane], first + 1)
            y[lane], z[lane] = _key(c[lane], first + 2), _key(e[lane], first + 3)
            before_w[lane] = before_x[lane] = before_y[lane] = before_z[lane] = INT32_MIN
        for i in range(size):
            for lane in range(LANES):
                held = least[i][lane]
                _rank(&held, &before_w[lane], w[lane])
                _rank(&held, &before_x[lane], x[lane])
                _rank(&held, &before_y[lane], y[lane])
                _rank(&held, &before_z[lane], z[lane])
                least[i][lane] = held
        first += TILE
        points += TILE * step
