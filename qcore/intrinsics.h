/* What the learner's loops need from the compiler and cannot say in Cython. */
#ifndef DYNAQ_INTRINSICS_H
#define DYNAQ_INTRINSICS_H

#include <stdint.h>

/* The loops are specialised by inlining them with constant settings, so `inline` must be obeyed. */
#undef CYTHON_INLINE
#ifdef _MSC_VER
#include <intrin.h>
#define CYTHON_INLINE __forceinline
#ifdef _M_ARM64
#define dq_prefetch(address) __prefetch(address)
#else
#define dq_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#endif
#else
#define CYTHON_INLINE inline __attribute__((always_inline))
#define dq_prefetch(address) __builtin_prefetch(address)
#endif

/* The upper half of a 128-bit product. */
static CYTHON_INLINE uint64_t dq_multiply_high(uint64_t a, uint64_t b) {
#ifdef _MSC_VER
    return __umulh(a, b);
#else
    return (uint64_t)(((unsigned __int128)a * b) >> 64);
#endif
}

#endif
