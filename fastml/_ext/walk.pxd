# Searching a k-d tree with a packet of nearby queries, one in each vector lane.
#
# The packet enters a node if any lane might gain from it, nearest box first by the lanes' vote, so
# each branch is paid for once and all arithmetic is vectorised. A scan is a tree of one leaf.
# Queries that lie far apart travel alone, through the same code compiled for a width of one lane.

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastml._ext.dispatch cimport cloned, inlined, prefetch, trailing_zeros
from fastml._ext.heap cimport heap_sort, offer
from fastml._ext.lanes cimport (
    LANES, POWER, Norm, finish_all, finished, greater, measure, on_cache_line,
)
from fastml._ext.ranks cimport Entry, clear, insert, merge, set_entry
from fastml._ext.shortlist cimport MOST_POINTS, Key, Keys, narrow, shortlist

cdef enum:
    STACK = 256  # deeper than any tree
    BATCH = 32  # points measured before any is kept
    MOST_INSERTED = 20  # for more neighbours, merging beats inserting
    FEWEST_WHOLE = 512  # smaller nodes are not worth trying to count at once
    NODE_WORK = 12  # a branch takes about as long as this many points
    PAUSE_TERMS = 1 << 26  # coordinates measured between two looks for Ctrl-C
    PAUSE_POWERS = 1 << 20  # the same, where each is raised to any power
    SPARE = 2  # points on a shortlist beyond the k wanted

cdef enum Goal:
    INSERT, MERGE, HEAP  # the k nearest: few, many, or for a lone query
    COUNT, COLLECT  # all within a radius

cdef struct Node:
    int32_t start, stop, right

cdef struct Search:
    Norm norm
    const Node* nodes  # NULL for a scan
    const int32_t* rows  # NULL for a scan
    Py_ssize_t n_points
    Goal goal
    Py_ssize_t k
    double slack  # a box is entered if its distance times this is within the limit
    double* distances
    Py_ssize_t* neighbors
    Py_ssize_t work, fewest_whole
    Py_ssize_t until_pause  # in coordinates
    void* checkpoint  # a function, which raises if the search should stop
    void* errors  # a list, for the exception that stops the search
    bint is_stopped
    # The present packet.
    double* lanes
    double* reaches  # from each lane to a place of its own, such as the far side of a box
    const double* zeros
    double[LANES] limit  # the greatest reduced distance still wanted
    Py_ssize_t[LANES] place  # in the output; the count so far under COUNT
    Entry* ranked
    Entry* pending  # under MERGE, up to half as many as are ranked
    Py_ssize_t n_ranked, n_pending
    # For shortlists: rows less the origin, in float32.
    const double* origin
    float* narrow_points
    float* narrow_queries
    float* narrow_lanes


cdef inline bint _any_within(
    const double* distances, Py_ssize_t width, const double* limit
) noexcept nogil:
    cdef int64_t found = 0
    cdef Py_ssize_t lane
    for lane in range(width):
        found |= distances[lane] <= limit[lane]
    return found != 0


cdef inline inlined _mark_wanted(
    const double* distances, Py_ssize_t n, Py_ssize_t width, const double* limit, uint64_t* wanted
) noexcept nogil:
    """Set bit i if any lane wants the ith of n points. The lanes are combined only once."""
    cdef uint64_t[LANES] marks
    cdef uint64_t bit = 1, union = 0
    cdef Py_ssize_t i, lane
    for lane in range(width):
        marks[lane] = 0
    for i in range(n):
        for lane in range(width):
            marks[lane] |= bit & -<uint64_t>(distances[i * width + lane] <= limit[lane])
        bit <<= 1
    for lane in range(width):
        union |= marks[lane]
    wanted[0] = union


cdef inline cloned _merge_pending(Search* s) noexcept nogil:
    cdef Py_ssize_t size = 1
    while size < s.n_pending:
        size *= 2
    clear(s.pending + s.n_pending, size - s.n_pending, s.n_points - 1)
    merge(s.ranked, s.n_ranked, s.pending, size)
    s.n_pending = 0


cdef inline inlined _keep(
    Search* s, Py_ssize_t width, const double* distances, Py_ssize_t row
) noexcept nogil:
    """Give one point to the lanes that want it."""
    cdef Py_ssize_t lane
    cdef Entry entry
    if width == 1 and s.goal == HEAP:
        offer(s.distances + s.place[0], s.neighbors + s.place[0], s.k, distances[0], row)
    elif width > 1 and s.goal == INSERT:
        set_entry(&entry, distances, row)
        insert(s.ranked, s.k, &entry)
    elif width > 1 and s.goal == MERGE:
        set_entry(s.pending + s.n_pending, distances, row)
        s.n_pending += 1
        if 2 * s.n_pending == s.n_ranked:
            _merge_pending(s)
    elif s.goal == COUNT:
        for lane in range(width):
            s.place[lane] += distances[lane] <= s.limit[lane]
    else:
        for lane in range(width):
            if distances[lane] <= s.limit[lane]:
                s.neighbors[s.place[lane]] = row
                s.distances[s.place[lane]] = finished(&s.norm, distances[lane])
                s.place[lane] += 1


cdef inline void _pause(Search* s) noexcept with gil:
    """Look for Ctrl-C, as one packet may take seconds. A stopped packet wants no more points."""
    s.until_pause = PAUSE_POWERS if s.norm.term >= POWER else PAUSE_TERMS
    try:
        PyErr_CheckSignals()
        (<object>s.checkpoint)()
    except BaseException as error:
        (<list>s.errors).append(error)
        s.is_stopped = True
        for lane in range(LANES):
            s.limit[lane] = -1


cdef inline inlined _scan(
    Search* s, Py_ssize_t width, const floating* points, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef double[(BATCH + 1) * LANES] room
    cdef double* distances = on_cache_line(room)
    cdef uint64_t wanted
    cdef Py_ssize_t i, n, row
    s.work += stop - start
    if width == 1 and s.rows != NULL:
        prefetch(s.rows + start)
        prefetch(s.rows + stop - 1)
    while start < stop:
        n = min(stop - start, <Py_ssize_t>BATCH)
        measure(&s.norm, False, width, s.lanes, points + start * s.norm.n_features, n, distances)
        _mark_wanted(distances, n, width, s.limit, &wanted)
        while wanted:
            i = trailing_zeros(wanted)
            wanted &= wanted - 1
            row = start + i if s.rows == NULL else s.rows[start + i]
            _keep(s, width, distances + i * width, row)
        if s.k and width == 1:
            s.limit[0] = s.distances[s.place[0]]
        elif s.k:
            memcpy(s.limit, s.ranked[s.k - 1].distance, sizeof(s.limit))
        start += n
        s.until_pause -= n * s.norm.n_features
        if s.until_pause < 0:
            _pause(s)
            if s.is_stopped:
                break


cdef inline bint _is_point(const floating* box, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t feature
    for feature in range(d):
        if box[feature] != box[d + feature]:
            return False
    return True


cdef inline bint _count_whole(
    Search* s, Py_ssize_t width, Node node, const floating* box
) noexcept nogil:
    """Count a large node's points at once, if each lane wants all of them or none."""
    cdef double[LANES] near, far
    cdef Py_ssize_t i, feature, lane, d = s.norm.n_features
    for feature in range(d):
        for i in range(feature * width, (feature + 1) * width):
            s.reaches[i] = greater(s.lanes[i] - box[feature], box[d + feature] - s.lanes[i])
    measure(&s.norm, True, width, s.lanes, box, 1, near)
    measure(&s.norm, False, width, s.reaches, s.zeros, 1, far)
    for lane in range(width):
        if near[lane] <= s.limit[lane] < far[lane]:
            return False
    for lane in range(width):
        s.place[lane] += (node.stop - node.start) * (far[lane] <= s.limit[lane])
    return True


cdef inline inlined _walk(
    Search* s, Py_ssize_t width, const floating* points, const floating* boxes
) noexcept nogil:
    """Show the packet every point that it may want."""
    cdef int32_t[STACK] waiting
    cdef double[STACK][LANES] waiting_gaps
    cdef double[LANES] left_gaps, right_gaps
    cdef Py_ssize_t lane, stop, node = 0, n_waiting = 0, d = s.norm.n_features
    cdef int64_t votes, wants_left, wants_right
    cdef double left, right
    cdef bint is_large
    cdef Node here = Node(0, s.n_points, 0)
    while True:
        if s.nodes != NULL:
            here = s.nodes[node]
        is_large = here.stop - here.start >= s.fewest_whole
        if is_large and _count_whole(s, width, here, boxes + 2 * d * node):
            s.work += NODE_WORK
        elif here.right:
            s.work += NODE_WORK
            prefetch(s.nodes + here.right)
            measure(&s.norm, True, width, s.lanes, boxes + 2 * d * (node + 1), 1, left_gaps)
            measure(&s.norm, True, width, s.lanes, boxes + 2 * d * here.right, 1, right_gaps)
            # Four tallies, a byte each, share one sum across the lanes.
            votes = 0
            for lane in range(width):
                left, right = left_gaps[lane] * s.slack, right_gaps[lane] * s.slack
                wants_left, wants_right = left <= s.limit[lane], right <= s.limit[lane]
                votes += wants_left | wants_right << 8
                votes += (wants_left & (left <= right)) << 16 | (wants_right & (right < left)) << 24
            if votes >> 24 > (votes >> 16 & 255):
                waiting[n_waiting], node = node + 1, here.right
                for lane in range(width):
                    waiting_gaps[n_waiting][lane] = left_gaps[lane] * s.slack
                n_waiting += votes & 255 != 0
                continue
            if votes:
                waiting[n_waiting], node = here.right, node + 1
                for lane in range(width):
                    waiting_gaps[n_waiting][lane] = right_gaps[lane] * s.slack
                n_waiting += votes >> 8 & 255 != 0
                continue
        else:
            stop = here.stop
            if s.k and stop - here.start > max(s.k, BATCH) and boxes != NULL:
                if _is_point(boxes + 2 * d * node, d):
                    stop = here.start + s.k  # identical points, lowest rows first
            _scan(s, width, points, here.start, stop)
        while True:
            if n_waiting == 0:
                return
            n_waiting -= 1
            if _any_within(waiting_gaps[n_waiting], width, s.limit):
                break
        node = waiting[n_waiting]


cdef inline cloned walk_packet(
    Search* s, const floating* points, const floating* boxes
) noexcept nogil:
    _walk(s, LANES, points, boxes)


cdef inline void walk_alone(
    Search* s, const floating* points, const floating* boxes
) noexcept nogil:
    _walk(s, 1, points, boxes)


cdef inline cloned try_shortlist(
    Search* s, const floating* points, const double* queries, Py_ssize_t n, bint* is_sure
) noexcept nogil:
    """Rank the lanes' shortlists until all other points are surely farther, if they ever are."""
    cdef Keys[MOST_INSERTED + SPARE + 1] least
    cdef double[LANES] distances
    cdef Entry entry
    cdef Key others
    cdef Py_ssize_t i, lane, feature, d = s.norm.n_features
    cdef float* lanes = s.narrow_lanes
    is_sure[0] = True
    narrow(queries, n, d, s.origin, s.narrow_queries, is_sure)
    for lane in range(LANES):
        for feature in range(d + 1):
            lanes[feature * LANES + lane] = s.narrow_queries[min(lane, n - 1) * (d + 1) + feature]
    if not is_sure[0]:
        return
    for i in range(d * LANES):
        lanes[i] *= -2
    shortlist(lanes, s.narrow_points, s.n_points, d, least, s.k + SPARE + 1)
    for i in range(s.k + SPARE):
        for lane in range(LANES):
            entry.row[lane] = least[i][lane] & MOST_POINTS - 1
            for feature in range(d):
                s.reaches[feature * LANES + lane] = (
                    s.lanes[feature * LANES + lane] - points[entry.row[lane] * d + feature]
                )
        measure(&s.norm, False, LANES, s.reaches, s.zeros, 1, distances)
        memcpy(entry.distance, distances, sizeof(distances))
        insert(s.ranked, s.k, &entry)
        if i + 1 >= s.k:
            memcpy(distances, s.ranked[s.k - 1].distance, sizeof(distances))
            is_sure[0] = True
            for lane in range(n):
                others.order = least[i + 1][lane] & -MOST_POINTS
                is_sure[0] &= distances[lane] < others.value
            if is_sure[0]:
                return


cdef inline cloned begin_nearest(Search* s, const int32_t* slots, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t lane, j
    clear(s.ranked, s.n_ranked, s.n_points - 1)
    for lane in range(n):
        s.limit[lane], s.place[lane] = INFINITY, slots[lane] * s.k
        # The answers are scattered, and can be fetched during the search.
        for j in range(0, s.k + 7, 8):
            prefetch(s.distances + s.place[lane] + min(j, s.k - 1))
            prefetch(s.neighbors + s.place[lane] + min(j, s.k - 1))
    if s.goal == HEAP:
        for j in range(s.place[0], s.place[0] + s.k):
            s.distances[j], s.neighbors[j] = INFINITY, s.n_points - 1


cdef inline cloned end_nearest(Search* s, Py_ssize_t n) noexcept nogil:
    cdef double[LANES] distances
    cdef Py_ssize_t lane, j
    if s.goal == HEAP:
        heap_sort(s.distances + s.place[0], s.neighbors + s.place[0], s.k)
        finish_all(s.norm, s.distances + s.place[0], s.k)
        return
    if s.n_pending:
        _merge_pending(s)
    for j in range(s.k):
        memcpy(distances, s.ranked[j].distance, sizeof(distances))
        finish_all(s.norm, distances, LANES)
        for lane in range(n):
            s.distances[s.place[lane] + j] = distances[lane]
            s.neighbors[s.place[lane] + j] = s.ranked[j].row[lane]
