# What Cython has no syntax for. The two return types carry C attributes, and stand for void.

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __has_attribute(target_clones)
    #define FASTML_CLONES __attribute__((target_clones("avx512f", "avx2", "default")))
    #else
    #define FASTML_CLONES
    #endif
    """
    # Compiled for each vector width; the loader picks the widest that the CPU has.
    ctypedef void cloned "FASTML_CLONES void"
    # Compiled into each caller, so that it shares the caller's width and constant arguments.
    ctypedef void inlined "__attribute__((always_inline)) void"

    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil
    int trailing_zeros "__builtin_ctzll"(unsigned long long bits) noexcept nogil
