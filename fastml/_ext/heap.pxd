# A query's nearest rows so far: a max-heap by (distance, row), so that ties go to the lowest row.

cdef inline bint precedes(double a, Py_ssize_t a_row, double b, Py_ssize_t b_row) noexcept nogil:
    return (a < b) | ((a == b) & (a_row < b_row))


cdef inline void sift_down(
    double* distances, Py_ssize_t* rows, Py_ssize_t size, Py_ssize_t hole,
    double distance, Py_ssize_t row,
) noexcept nogil:
    """Overwrite the entry at `hole` and restore the heap below it."""
    cdef Py_ssize_t child = 2 * hole + 1
    while child < size:
        if child + 1 < size:
            child += precedes(distances[child], rows[child], distances[child + 1], rows[child + 1])
        if not precedes(distance, row, distances[child], rows[child]):
            break
        distances[hole], rows[hole] = distances[child], rows[child]
        hole, child = child, 2 * child + 1
    distances[hole], rows[hole] = distance, row


cdef inline void offer(
    double* distances, Py_ssize_t* rows, Py_ssize_t size, double distance, Py_ssize_t row
) noexcept nogil:
    if distance <= distances[0] and precedes(distance, row, distances[0], rows[0]):
        sift_down(distances, rows, size, 0, distance, row)


cdef inline void heap_sort(double* distances, Py_ssize_t* rows, Py_ssize_t size) noexcept nogil:
    """Sort any entries, nearest first."""
    cdef Py_ssize_t i, row
    cdef double distance
    for i in range(size // 2 - 1, -1, -1):
        sift_down(distances, rows, size, i, distances[i], rows[i])
    for i in range(size - 1, 0, -1):
        distance, row = distances[i], rows[i]
        distances[i], rows[i] = distances[0], rows[0]
        sift_down(distances, rows, i, 0, distance, row)
