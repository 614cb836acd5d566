/* dynaq.h: the runtime of a trading policy, for C99 and C++ hosts. MIT licence.
 *
 * It allocates nothing and needs only sqrt from the C library. dynaq's own extension calls these
 * functions, so a host gets the backtest's decisions bit for bit. With policy.h from
 * `dynaq export POLICY`:
 *
 *     double memory[POLICY_MEMORY], target;
 *     dynaq_trader trader;
 *     dynaq_start(&trader, &policy, memory);
 *     if (dynaq_on_bar(&trader, close, NULL, NULL, &target) == DYNAQ_OK) ...
 */
#ifndef DYNAQ_H
#define DYNAQ_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || FLT_EVAL_METHOD == 2 \
    || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "dynaq.h needs exact IEEE doubles: compile this file without fast-math or x87 arithmetic"
#endif

typedef enum {
    DYNAQ_INPUT, /* a value that the host supplies with each bar */
    DYNAQ_MOMENTUM,
    DYNAQ_PRICE_OVER_SMA,
    DYNAQ_PRICE_OVER_EMA,
    DYNAQ_BOLLINGER,
    DYNAQ_RSI,
    DYNAQ_VOLATILITY,
    DYNAQ_MACD
} dynaq_kind;

typedef enum { DYNAQ_OK, DYNAQ_BAD_CLOSE, DYNAQ_BAD_POSITION, DYNAQ_BAD_INPUT } dynaq_status;

typedef struct {
    int32_t kind;       /* a dynaq_kind */
    int32_t periods[3]; /* in bars; only MACD has more than one */
    int32_t relative;   /* compare prices by ratio (1) or by difference (0) */
    int32_t warmup;     /* the value is NaN for this many bars */
    int32_t n_memory;   /* doubles of memory that it owns */
    int32_t n_edges;    /* one fewer than its bins */
} dynaq_feature;

typedef struct {
    int32_t n_features;
    int32_t n_positions;
    int32_t needs_positive; /* whether a close at or below zero is refused */
    const dynaq_feature *features;
    const double *edges;     /* each feature's ascending bin edges, end to end */
    const double *positions; /* ascending, with 0 among them */
    const uint8_t *actions;  /* [market state][position held]: the position to take */
} dynaq_policy;

/* To snapshot a trader, keep `bars`, `held` and the contents of `memory`. */
typedef struct {
    const dynaq_policy *policy;
    double *memory; /* the last close, each feature's last value, then each feature's own */
    int64_t bars;   /* accepted so far */
    int32_t held;   /* index of the last target */
    int32_t before; /* index of the position that the last decision started from */
} dynaq_trader;

/* ---- Indicators ---- */

/* Use this wherever a product is added to something. It hides the product from the optimiser, so
 * that it rounds on its own, as in Python, whatever flags would let a compiler fuse the two. */
static inline double dynaq_times(double a, double b) {
#if defined(__GNUC__) && defined(__x86_64__)
    double product = a * b;
    __asm__("" : "+x"(product));
#else
    volatile double product = a * b;
#endif
    return product;
}

static inline double dynaq_change(double value, double base, int relative) {
    return relative ? value / base - 1.0 : value - base;
}

/* pandas' adjusted exponential mean, in `ema` = {mean, total weight}. */
static inline double dynaq_ema(double *ema, double value, double alpha) {
    ema[1] = dynaq_times(ema[1], 1.0 - alpha) + 1.0;
    ema[0] += dynaq_times(value - ema[0], 1.0 / ema[1]);
    return ema[0];
}

static inline double dynaq_alpha(int32_t span) { return 2.0 / (span + 1.0); }

/* A rolling window is {anchor, sum, sum of squares, n values}, with sums taken about the anchor.
 * Each lap starts them afresh, so that rounding errors never build up. */
static inline void dynaq_roll(double *window, int32_t n, int64_t count, double value) {
    double *values = window + 3;
    int32_t i, slot = (int32_t)(count % n);
    double leaving = values[slot] - window[0], entering = value - window[0];
    values[slot] = value;
    if (slot < n - 1) {
        window[1] += entering - leaving;
        window[2] += dynaq_times(entering - leaving, entering + leaving);
        return;
    }
    window[0] = value;
    window[1] = window[2] = 0.0;
    for (i = 0; i < n; i++) {
        window[1] += values[i] - value;
        window[2] += dynaq_times(values[i] - value, values[i] - value);
    }
}

static inline double dynaq_deviation(const double *window, int32_t n) {
    double variance = (window[2] - window[1] * window[1] / n) / (n - 1);
    return variance > 0.0 ? sqrt(variance) : 0.0;
}

static inline double dynaq_value(const dynaq_feature *feature, double *memory, int64_t bars,
                                 double previous, double close) {
    const int32_t n = feature->periods[0], relative = feature->relative;
    double a, b;
    switch (feature->kind) {
    case DYNAQ_MOMENTUM:
        a = memory[bars % n];
        memory[bars % n] = close;
        return bars < n ? 0.0 : dynaq_change(close, a, relative);
    case DYNAQ_PRICE_OVER_SMA:
        dynaq_roll(memory, n, bars, close);
        return dynaq_change(close, memory[0] + memory[1] / n, relative);
    case DYNAQ_PRICE_OVER_EMA:
        return dynaq_change(close, dynaq_ema(memory, close, dynaq_alpha(n)), relative);
    case DYNAQ_BOLLINGER:
        dynaq_roll(memory, n, bars, close);
        a = dynaq_deviation(memory, n);
        return a > 0.0 ? (close - memory[0] - memory[1] / n) / (2.0 * a) : 0.0;
    case DYNAQ_RSI:
        if (bars == 0) return 0.0;
        a = dynaq_ema(memory, close - previous, 1.0 / n);
        b = dynaq_ema(memory + 2, fabs(close - previous), 1.0 / n);
        return b > 0.0 ? 50.0 + 50.0 * a / b : 50.0;
    case DYNAQ_VOLATILITY:
        if (bars == 0) return 0.0;
        dynaq_roll(memory, n, bars - 1, dynaq_change(close, previous, relative));
        return dynaq_deviation(memory, n);
    default:
        a = dynaq_ema(memory, close, dynaq_alpha(n));
        b = dynaq_ema(memory + 2, close, dynaq_alpha(feature->periods[1]));
        a = dynaq_change(a, b, relative);
        if (feature->periods[2] == 0) return a;
        return a - dynaq_ema(memory + 4, a, dynaq_alpha(feature->periods[2]));
    }
}

/* Feed an indicator the close that follows `bars` earlier ones. `memory` starts as zeros. */
static inline double dynaq_update(const dynaq_feature *feature, double *memory, int64_t bars,
                                  double previous, double close) {
    double value = dynaq_value(feature, memory, bars, previous, close);
    return bars < feature->warmup ? (double)NAN : value;
}

static inline void dynaq_rescale(const dynaq_feature *feature, double *memory, double factor) {
    const int32_t kind = feature->kind;
    const int averages = kind == DYNAQ_PRICE_OVER_EMA || kind == DYNAQ_RSI || kind == DYNAQ_MACD;
    int32_t i, n_in_prices = feature->n_memory;
    if (feature->relative && kind == DYNAQ_VOLATILITY) return;
    if (feature->relative && kind == DYNAQ_MACD) n_in_prices = 4;
    for (i = 0; i < n_in_prices; i += averages ? 2 : 1) memory[i] *= factor;
    if (n_in_prices > 0 && !averages && kind != DYNAQ_MOMENTUM) memory[2] *= factor;
}

/* ---- Binning and look-up ---- */

/* How many edges lie below `value`, by a binary search whose only branch is on the count. */
static inline int32_t dynaq_bin(const double *edges, int32_t n_edges, double value) {
    int32_t low = 0, span = n_edges + 1;
    while (span > 1) {
        int32_t half = span / 2;
        low += half * (edges[low + half - 1] < value);
        span -= half;
    }
    return low;
}

/* Append one feature's bin to a market state. The state is -1 once any feature is NaN. */
static inline int32_t dynaq_extend(int32_t state, const double *edges, int32_t n_edges,
                                   double value) {
    if (state < 0 || value != value) return -1;
    return state * (n_edges + 1) + dynaq_bin(edges, n_edges, value);
}

/* The index of the nearest position; a tie goes to the lower. */
static inline int32_t dynaq_nearest(const dynaq_policy *policy, double position) {
    const double *levels = policy->positions;
    int32_t i = 0;
    while (i + 1 < policy->n_positions && position - levels[i] > levels[i + 1] - position) i++;
    return i;
}

/* ---- The trader ---- */

/* Start flat, with no history. `memory` holds the exported NAME_MEMORY doubles. */
static inline void dynaq_start(dynaq_trader *trader, const dynaq_policy *policy, double *memory) {
    int32_t i, size = 1 + policy->n_features;
    for (i = 0; i < policy->n_features; i++) size += policy->features[i].n_memory;
    for (i = 0; i < size; i++) memory[i] = 0.0;
    trader->policy = policy;
    trader->memory = memory;
    trader->bars = 0;
    trader->held = trader->before = dynaq_nearest(policy, 0.0);
}

/* Take a bar and write the position wanted after it to `target`. A refused bar changes nothing.
 * `inputs` holds the DYNAQ_INPUT features in order (NaN where unknown), or is NULL if there are
 * none. `position` points to the position really held, or is NULL for the last target. */
static inline dynaq_status dynaq_on_bar(dynaq_trader *trader, double close, const double *inputs,
                                        const double *position, double *target) {
    const dynaq_policy *policy = trader->policy;
    const double *edges = policy->edges;
    double *values = trader->memory + 1, *memory = values + policy->n_features;
    int32_t i, n_inputs = 0, state = 0;

    if (!(fabs(close) <= DBL_MAX) || (policy->needs_positive && close <= 0.0))
        return DYNAQ_BAD_CLOSE;
    if (position && !(fabs(*position) <= DBL_MAX)) return DYNAQ_BAD_POSITION;
    for (i = 0; i < policy->n_features; i++)
        if (policy->features[i].kind == DYNAQ_INPUT)
            if (!inputs || fabs(inputs[n_inputs++]) > DBL_MAX) return DYNAQ_BAD_INPUT;

    for (i = 0; i < policy->n_features; i++) {
        const dynaq_feature *feature = policy->features + i;
        values[i] = feature->kind == DYNAQ_INPUT
                        ? *inputs++
                        : dynaq_update(feature, memory, trader->bars, trader->memory[0], close);
        state = dynaq_extend(state, edges, feature->n_edges, values[i]);
        memory += feature->n_memory;
        edges += feature->n_edges;
    }
    trader->memory[0] = close;
    trader->bars++;
    trader->before = position ? dynaq_nearest(policy, *position) : trader->held;
    trader->held = trader->before;
    if (state >= 0) trader->held = policy->actions[state * policy->n_positions + trader->before];
    *target = policy->positions[trader->held];
    return DYNAQ_OK;
}

/* Multiply all remembered prices by `factor` (above zero): 0.5 before the first bar after a
 * two-for-one split. */
static inline void dynaq_adjust(dynaq_trader *trader, double factor) {
    const dynaq_policy *policy = trader->policy;
    double *memory = trader->memory + 1 + policy->n_features;
    int32_t i;
    trader->memory[0] *= factor;
    for (i = 0; i < policy->n_features; i++) {
        dynaq_rescale(policy->features + i, memory, factor);
        memory += policy->features[i].n_memory;
    }
}

#endif
