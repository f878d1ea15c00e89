"""Python's strings and lists as codes, and alignments as Python's lists.

Through NumPy, either would take many times as long as comparing short sequences does.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cpython.unicode cimport (
    PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_GetLength, PyUnicode_KIND, PyUnicode_READ,
)
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(PyObject* text)

cdef enum:
    SHORT = 32  # no more than the header that such a string's letters follow


@cython.final
cdef class Coded:
    """Sequence i is codes[offsets[i]:offsets[i + 1]], and every code is below `n_codes`.

    The codes are the bytes of int32 if `is_wide`, or of uint8; the offsets are those of intp.
    """

    def __init__(self, bytes codes not None, bytes offsets not None, Py_ssize_t n_codes):
        """Take int32 codes."""
        _fill(self, codes, offsets, n_codes, True)


cdef Coded _fill(Coded coded, bytes codes, bytes offsets, Py_ssize_t n_codes, bint is_wide):
    cdef Py_ssize_t i, longest = 0, count = len(offsets) // sizeof(Py_ssize_t) - 1
    cdef const Py_ssize_t* starts = <const Py_ssize_t*><char*>offsets
    for i in range(count):
        longest = max(longest, starts[i + 1] - starts[i])
    coded.codes, coded.offsets, coded.n_codes, coded.is_wide = codes, offsets, n_codes, is_wide
    coded.starts, coded.n_tokens, coded.longest = starts, starts[count], longest
    coded.whole = Tokens(codes, coded.n_tokens, is_wide)
    return coded


cdef inline bint _is_listed(value) noexcept:
    return type(value) is list or type(value) is tuple


cdef struct Items:
    PyObject** left
    PyObject** right
    Py_ssize_t n_left


cdef inline PyObject* _item(Items items, Py_ssize_t i) noexcept:
    return items.left[i] if i < items.n_left else items.right[i - items.n_left]


def read(left, right=()):
    """Return `Coded` for two lists or tuples of strings, or of lists of str and int; or None."""
    if not (_is_listed(left) and _is_listed(right)):
        return None
    cdef Items items = Items(
        PySequence_Fast_ITEMS(left), PySequence_Fast_ITEMS(right), PySequence_Fast_GET_SIZE(left)
    )
    cdef Py_ssize_t i, n_codes = 128, count = items.n_left + PySequence_Fast_GET_SIZE(right)
    cdef bytes offsets = PyBytes_FromStringAndSize(NULL, (count + 1) * sizeof(Py_ssize_t))
    cdef Py_ssize_t* starts = <Py_ssize_t*><char*>offsets
    cdef bint is_text = count == 0 or isinstance(<object>_item(items, 0), str)
    cdef bint is_wide = not is_text
    cdef PyObject* item
    starts[0] = 0
    for i in range(count):
        item = _item(items, i)
        if not is_text and _is_listed(<object>item):
            starts[i + 1] = starts[i] + PySequence_Fast_GET_SIZE(<object>item)
        elif not (is_text and isinstance(<object>item, str)):
            return None
        elif PyUnicode_IS_COMPACT_ASCII(item):
            starts[i + 1] = starts[i] + PyUnicode_GET_LENGTH(<object>item)
        else:
            starts[i + 1] = starts[i] + PyUnicode_GetLength(<object>item)
            n_codes, is_wide = 0, is_wide or PyUnicode_KIND(<object>item) > 1

    cdef bytes codes = PyBytes_FromStringAndSize(NULL, starts[count] << 2 * is_wide)
    cdef uint8_t* letters = <uint8_t*><char*>codes
    cdef const char* source
    cdef Py_ssize_t length
    if is_wide:
        n_codes = _number(items, count, is_text, starts, <int32_t*>letters)
        return None if n_codes < 0 else _fill(Coded.__new__(Coded), codes, offsets, n_codes, True)
    for i in reversed(range(count)):
        source = <const char*>PyUnicode_DATA(<object>_item(items, i))
        length = starts[i + 1] - starts[i]
        # A copy of fixed size has no branch to mispredict. What it takes from the string's header
        # is overwritten by the strings before.
        if n_codes and length <= SHORT <= starts[i + 1]:
            memcpy(letters + starts[i + 1] - SHORT, source + length - SHORT, SHORT)
        else:
            memcpy(letters + starts[i], source, length)
    for i in range(0 if n_codes else starts[count]):
        n_codes = max(n_codes, letters[i] + 1)
    return _fill(Coded.__new__(Coded), codes, offsets, n_codes, False)


cdef struct Entry:
    Py_hash_t hash  # a letter's is its code point
    PyObject* token


cdef Py_ssize_t _number(
    Items items, Py_ssize_t count, bint is_text, const Py_ssize_t* starts, int32_t* codes
) except -2:
    """Number the tokens as they first appear, and return how many differ; -1 if one is unusual.

    Hashing or comparing str and int runs no Python code, which might change the lists.
    """
    cdef Py_ssize_t most = min(starts[count], 0x110000) if is_text else starts[count]
    if most >= INT32_MAX:
        return -1
    cdef bytes room = PyBytes_FromStringAndSize(NULL, most * sizeof(Entry))
    cdef Entry* known = <Entry*><char*>room
    cdef int n_bits = 4
    while <Py_ssize_t>1 << n_bits < 4 * most:
        n_bits += 1
    cdef bytes table = bytes(sizeof(int32_t) << n_bits)
    cdef int32_t* slots = <int32_t*><char*>table  # a code plus one, by open addressing
    cdef Py_ssize_t i, j, slot, n_codes = 0
    cdef Entry entry = Entry(0, NULL)
    for i in range(count):
        item = <object>_item(items, i)
        for j in range(starts[i + 1] - starts[i]):
            if is_text:
                entry.hash = PyUnicode_READ(PyUnicode_KIND(item), PyUnicode_DATA(item), j)
            else:
                entry.token = PySequence_Fast_ITEMS(item)[j]
                if type(<object>entry.token) is not str and type(<object>entry.token) is not int:
                    return -1
                entry.hash = hash(<object>entry.token)
            slot = <uint64_t>entry.hash * 0x9E3779B97F4A7C15ULL >> (64 - n_bits)
            while slots[slot] and not _are_equal(known[slots[slot] - 1], entry):
                slot = (slot + 1) & ((<Py_ssize_t>1 << n_bits) - 1)
            if not slots[slot]:
                known[n_codes] = entry
                n_codes += 1
                slots[slot] = n_codes
            codes[starts[i] + j] = slots[slot] - 1
    return n_codes


cdef inline bint _are_equal(Entry a, Entry b) except -1:
    return a.hash == b.hash and (a.token == b.token or <object>a.token == <object>b.token)


@cython.boundscheck(True)
def columns(bytes moves not None, Py_ssize_t i, Py_ssize_t j, a=None, b=None):
    """Return for each move the tokens of a and b from i and j on, or else their positions."""
    cdef list pairs = [None] * len(moves)
    cdef const char* move = moves
    cdef Py_ssize_t k
    for k in range(len(moves)):
        left = right = None
        if move[k] != INSERT:
            left, i = <object>i if a is None else a[i], i + 1
        if move[k] != DELETE:
            right, j = <object>j if b is None else b[j], j + 1
        pairs[k] = left, right
    return pairs
