from libc.stdint cimport int32_t, uint8_t

cdef enum:  # the moves of an alignment, numbered as in the kernel for any costs
    PAIR = 1
    DELETE, INSERT

cdef struct Tokens:
    const char* codes
    Py_ssize_t length
    bint is_wide  # int32 codes, or else bytes


cdef class Coded:
    cdef readonly bytes codes, offsets
    cdef readonly Py_ssize_t n_codes, n_tokens, longest
    cdef readonly bint is_wide
    cdef const Py_ssize_t* starts
    cdef Tokens whole


cdef inline Py_ssize_t code_at(Tokens tokens, Py_ssize_t i) noexcept nogil:
    if tokens.is_wide:
        return (<const int32_t*>tokens.codes)[i]
    return (<const uint8_t*>tokens.codes)[i]


cdef inline Tokens stretch(Tokens tokens, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    tokens.codes, tokens.length = tokens.codes + (start << 2 * tokens.is_wide), stop - start
    return tokens


cdef inline Tokens sequence(Coded coded, Py_ssize_t i) noexcept nogil:
    return stretch(coded.whole, coded.starts[i], coded.starts[i + 1])
