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
 *
 * dynaq_load.h gets a policy from the bytes of a .dynaq file instead, at run time.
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

/* dynaq_message puts each into words. */
typedef enum {
    DYNAQ_OK,
    DYNAQ_BAD_CLOSE,
    DYNAQ_BAD_POSITION,
    DYNAQ_BAD_INPUT,
    DYNAQ_BAD_TIME,
    /* The guards: dynaq_confirm lets these pass. */
    DYNAQ_JUMP,
    DYNAQ_FAR_POSITION,
    DYNAQ_OTHER_SPACING,
    /* Of swapping and loading. */
    DYNAQ_OTHER_FEATURES,
    DYNAQ_DAMAGED,
    DYNAQ_OTHER_VERSION,
    DYNAQ_UNSUPPORTED,
    DYNAQ_NO_ROOM
} dynaq_status;

typedef struct {
    int32_t kind;       /* a dynaq_kind */
    int32_t periods[3]; /* in bars; only MACD has more than one */
    int32_t relative;   /* compare prices by ratio (1) or by difference (0) */
    int32_t warmup;     /* the value is NaN for this many bars */
    int32_t n_memory;   /* doubles of memory that it owns */
    int32_t n_edges;    /* one fewer than its bins */
} dynaq_feature;

/* A close is a jump if it passes both limits. With a ratio of 0, none is. */
typedef struct {
    double ratio;  /* of the larger price to the smaller */
    double change; /* in money */
} dynaq_jump_limits;

/* The seconds between bars. With a usual gap of 0, any will do. */
typedef struct {
    double usual;
    double shortest;
    double most_odd; /* gaps in a row that may be unlike the usual one: weekends and holidays */
} dynaq_spacing;

typedef struct {
    double time;  /* of the last bar, in seconds; NaN if no bar had one */
    double n_odd; /* gaps in a row that were unlike the usual one */
} dynaq_clock;

/* What the training bars were like. */
typedef struct {
    dynaq_jump_limits jump;
    dynaq_spacing spacing;
    double bars_needed; /* to be warm, for a trader that starts later than training did */
    double first_close;
    double last_close;
} dynaq_baseline;

typedef struct {
    int32_t n_features;
    int32_t n_positions;
    int32_t needs_positive; /* whether a close at or below zero is refused */
    const dynaq_feature *features;
    const double *edges;     /* each feature's ascending bin edges, end to end */
    const double *positions; /* ascending, with 0 among them */
    const uint8_t *actions;  /* [market state][position held]: the position to take */
    dynaq_baseline baseline;
} dynaq_policy;

/* To snapshot a trader, keep `bars`, `held`, `whole`, `clock` and the contents of `memory`. */
typedef struct {
    const dynaq_policy *policy;
    double *memory; /* the last close, each feature's last value, then each feature's own */
    int64_t bars;   /* accepted so far */
    int32_t held;   /* index of the last target */
    int32_t before; /* index of the position that the last decision started from */
    int32_t whole;  /* whether it has had every bar since training began */
    int32_t confirmed; /* whether the next call passes the guards */
    dynaq_clock clock;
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

/* ---- Guards ---- */

#define DYNAQ_UNLIKE 1.9 /* one spacing over another */

static inline int dynaq_is_jump(const dynaq_jump_limits *limits, double last, double close) {
    const double a = fabs(last), b = fabs(close);
    return (b > a * limits->ratio || a > b * limits->ratio) && limits->ratio > 0.0
           && fabs(close - last) > limits->change;
}

static inline int dynaq_are_unlike(double gap, double usual) {
    return usual > 0.0 && (gap > usual * DYNAQ_UNLIKE || gap * DYNAQ_UNLIKE < usual);
}

/* Move `clock` on to a bar's time, unless that is refused. */
static inline dynaq_status dynaq_tick(dynaq_clock *clock, const dynaq_spacing *spacing,
                                      double seconds, int confirmed) {
    const double gap = seconds - clock->time;
    const double n_odd = dynaq_are_unlike(gap, spacing->usual) ? clock->n_odd + 1.0 : 0.0;
    if (!(fabs(seconds) <= DBL_MAX) || gap <= 0.0) return DYNAQ_BAD_TIME;
    if (!confirmed && (gap < spacing->shortest || n_odd > spacing->most_odd))
        return DYNAQ_OTHER_SPACING;
    clock->time = seconds;
    clock->n_odd = confirmed ? 0.0 : n_odd;
    return DYNAQ_OK;
}

/* Whether a position lies outside the policy's by more than the largest of them. */
static inline int dynaq_is_far(const dynaq_policy *policy, double position) {
    const double low = policy->positions[0], high = policy->positions[policy->n_positions - 1];
    const double margin = high > -low ? high : -low;
    return position < low - margin || position > high + margin;
}

/* ---- The trader ---- */

/* How many doubles of memory a trader needs. An exported header calls it NAME_MEMORY. */
static inline size_t dynaq_memory(const dynaq_policy *policy) {
    size_t size = 1 + (size_t)policy->n_features;
    int32_t i;
    for (i = 0; i < policy->n_features; i++) size += (size_t)policy->features[i].n_memory;
    return size;
}

/* Start flat, with no history. */
static inline void dynaq_start(dynaq_trader *trader, const dynaq_policy *policy, double *memory) {
    size_t i, size = dynaq_memory(policy);
    for (i = 0; i < size; i++) memory[i] = 0.0;
    trader->whole = trader->confirmed = 0;
    trader->clock.time = (double)NAN;
    trader->clock.n_odd = 0.0;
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
    const int guarded = !trader->confirmed;
    int32_t i, n_inputs = 0, state = 0;

    trader->confirmed = 0;
    if (!(fabs(close) <= DBL_MAX) || (policy->needs_positive && close <= 0.0))
        return DYNAQ_BAD_CLOSE;
    if (position && !(fabs(*position) <= DBL_MAX)) return DYNAQ_BAD_POSITION;
    for (i = 0; i < policy->n_features; i++)
        if (policy->features[i].kind == DYNAQ_INPUT)
            if (!inputs || fabs(inputs[n_inputs++]) > DBL_MAX) return DYNAQ_BAD_INPUT;
    if (guarded && position && dynaq_is_far(policy, *position)) return DYNAQ_FAR_POSITION;
    if (trader->bars == 0)
        trader->whole = close == policy->baseline.first_close;
    else if (guarded && dynaq_is_jump(&policy->baseline.jump, trader->memory[0], close))
        return DYNAQ_JUMP;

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

/* dynaq_on_bar for a bar with a time, in seconds since 1970. It also refuses a repeated or late
 * bar, and bars of another spacing than training's. */
static inline dynaq_status dynaq_on_bar_at(dynaq_trader *trader, double seconds, double close,
                                           const double *inputs, const double *position,
                                           double *target) {
    dynaq_clock clock = trader->clock;
    dynaq_status status =
        dynaq_tick(&clock, &trader->policy->baseline.spacing, seconds, trader->confirmed);
    if (status == DYNAQ_OK) status = dynaq_on_bar(trader, close, inputs, position, target);
    if (status == DYNAQ_OK) trader->clock = clock;
    trader->confirmed = 0;
    return status;
}

/* Let the next bar or swap pass the guards, once you have checked that it is meant. */
static inline void dynaq_confirm(dynaq_trader *trader) { trader->confirmed = 1; }

/* Whether the trader has had enough bars for its decisions to be those of the backtest. */
static inline int dynaq_is_warm(const dynaq_trader *trader) {
    const dynaq_policy *policy = trader->policy;
    int32_t i;
    for (i = 1; i <= policy->n_features; i++)
        if (trader->memory[i] != trader->memory[i]) return 0;
    return trader->bars > 0
           && (trader->whole || (double)trader->bars >= policy->baseline.bars_needed);
}

/* Keep the last decision from `low` to `high`, which must hold 0, and return the new target.
 * For no shorts, pass 0 and INFINITY. */
static inline double dynaq_restrict(dynaq_trader *trader, double low, double high) {
    const double *levels = trader->policy->positions;
    while (levels[trader->held] < low && levels[trader->held] < 0.0) trader->held++;
    while (levels[trader->held] > high && levels[trader->held] > 0.0) trader->held--;
    return levels[trader->held];
}

/* Go on under a later fit with the same features, keeping the indicators. The position becomes the
 * nearest of the new policy's. After DYNAQ_OK, the old policy's memory may be used again. */
static inline dynaq_status dynaq_swap(dynaq_trader *trader, const dynaq_policy *policy) {
    const dynaq_policy *old = trader->policy;
    const dynaq_baseline *baseline = &policy->baseline;
    const int guarded = !trader->confirmed;
    int32_t i;
    trader->confirmed = 0;
    if (policy->n_features != old->n_features) return DYNAQ_OTHER_FEATURES;
    for (i = 0; i < policy->n_features; i++) {
        const dynaq_feature *a = old->features + i, *b = policy->features + i;
        if (a->kind != b->kind || a->relative != b->relative || a->n_memory != b->n_memory
            || a->periods[0] != b->periods[0] || a->periods[1] != b->periods[1]
            || a->periods[2] != b->periods[2])
            return DYNAQ_OTHER_FEATURES;
    }
    if (guarded && old->baseline.spacing.usual > 0.0
        && dynaq_are_unlike(old->baseline.spacing.usual, baseline->spacing.usual))
        return DYNAQ_OTHER_SPACING;
    if (guarded && trader->bars > 0 && baseline->last_close != 0.0
        && dynaq_is_jump(&baseline->jump, baseline->last_close, trader->memory[0]))
        return DYNAQ_JUMP;
    trader->held = dynaq_nearest(policy, old->positions[trader->held]);
    trader->before = dynaq_nearest(policy, old->positions[trader->before]);
    trader->policy = policy;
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

static inline const char *dynaq_message(dynaq_status status) {
    switch (status) {
    case DYNAQ_OK: return "no error";
    case DYNAQ_BAD_CLOSE: return "the close is not finite, or must be above zero";
    case DYNAQ_BAD_POSITION: return "the position is not finite";
    case DYNAQ_BAD_INPUT: return "a feature's value is missing or infinite";
    case DYNAQ_BAD_TIME: return "the bar is repeated or late, or its time is not finite";
    case DYNAQ_JUMP: return "the price jumps far beyond any move in training";
    case DYNAQ_FAR_POSITION: return "the position is far outside the policy's positions";
    case DYNAQ_OTHER_SPACING: return "the bars are not spaced as in training";
    case DYNAQ_OTHER_FEATURES: return "the policy has other features than the trader";
    case DYNAQ_DAMAGED: return "the bytes are damaged, or are not a .dynaq file";
    case DYNAQ_OTHER_VERSION: return "the file has another format version; load and save it again";
    case DYNAQ_UNSUPPORTED: return "the file holds something that this call cannot serve";
    case DYNAQ_NO_ROOM: return "the memory given is too small";
    }
    return "unknown status";
}

#endif
