/* What the core's loops need from the compiler and cannot say in Cython. */
#ifndef DYNAQ_INTRINSICS_H
#define DYNAQ_INTRINSICS_H

#include <stdint.h>

/* The loops are specialised by inlining them with constant settings, so `inline` must be obeyed. */
#undef CYTHON_INLINE

#ifdef _MSC_VER
#include <intrin.h>
#define CYTHON_INLINE __forceinline
#define dq_rare(condition) (condition)
#define dq_multiply_high(a, b) __umulh(a, b)
#ifdef _M_ARM64
#define dq_prefetch(address) __prefetch(address)
#else
#define dq_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#endif
static __forceinline int dq_lowest_bit(uint64_t bits) {
    unsigned long index;
    _BitScanForward64(&index, bits);
    return (int)index;
}
#else
#define CYTHON_INLINE inline __attribute__((always_inline, unused))
/* Keeps a branch a branch: a conditional move would chain each pass of a loop to the last. */
#define dq_rare(condition) __builtin_expect_with_probability(condition, 1, 0.001)
#define dq_multiply_high(a, b) ((uint64_t)(((unsigned __int128)(a) * (b)) >> 64))
#define dq_prefetch(address) __builtin_prefetch(address)
#define dq_lowest_bit(bits) __builtin_ctzll(bits)
#endif

/* Two doubles at once. dq_reach sets bit i if lane i is at least `level`. */
#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
typedef __m128d dq_lanes;
#define dq_lanes_of(a, b) _mm_setr_pd(a, b)
#define dq_lanes_at(address) _mm_loadu_pd(address)
#define dq_lanes_max(x, y) _mm_max_pd(x, y)
#define dq_top(x) _mm_cvtsd_f64(_mm_max_sd(x, _mm_unpackhi_pd(x, x)))
#define dq_reach(x, level) (uint64_t)_mm_movemask_pd(_mm_cmpge_pd(x, _mm_set1_pd(level)))
#else
typedef struct { double a, b; } dq_lanes;
static CYTHON_INLINE dq_lanes dq_lanes_of(double a, double b) {
    dq_lanes x = {a, b};
    return x;
}
#define dq_lanes_at(address) dq_lanes_of((address)[0], (address)[1])
static CYTHON_INLINE dq_lanes dq_lanes_max(dq_lanes x, dq_lanes y) {
    return dq_lanes_of(x.a > y.a ? x.a : y.a, x.b > y.b ? x.b : y.b);
}
static CYTHON_INLINE double dq_top(dq_lanes x) { return x.a > x.b ? x.a : x.b; }
static CYTHON_INLINE uint64_t dq_reach(dq_lanes x, double level) {
    return (x.a >= level) | (x.b >= level) << 1;
}
#endif

#endif
