/* dynaq_limit_orders.h: serves a limit-order policy in C99 and C++ hosts. MIT licence.
 *
 * It allocates nothing, keeps no state, and names the same orders as `policy.order` in Python.
 * The policy comes from a .dynaq file's bytes, or from the policy.h of `dynaq export POLICY`.
 *
 *     dynaq_limit_policy policy;
 *     dynaq_quote quote = {49.03, 49.05, 300, 900, 0};
 *     dynaq_order order;
 *     if (dynaq_load_limit_orders(&policy, bytes, n_bytes, room, n_room) != DYNAQ_OK) ...
 *     if (dynaq_limit_order(&policy, period, remaining, quote, &order) == DYNAQ_OK) ...
 */
#ifndef DYNAQ_LIMIT_ORDERS_H
#define DYNAQ_LIMIT_ORDERS_H

#include "dynaq_file.h"

typedef enum {
    DYNAQ_WAIT,
    DYNAQ_BEHIND,
    DYNAQ_JOIN,
    DYNAQ_IMPROVE,
    DYNAQ_MIDDLE,
    DYNAQ_TAKE,
    DYNAQ_SWEEP
} dynaq_placement;

typedef struct {
    int32_t sign; /* 1 to buy, -1 to sell */
    int32_t n_periods;
    int32_t n_levels;
    int32_t n_bins[3];         /* of the spread, the imbalance and the signed volume */
    double ticks_per_unit;     /* 100 for a tick of 0.01 */
    double depth;              /* the shares at each tick beyond the best quote */
    const double *edges;       /* each variable's ascending bin edges, end to end */
    const double *levels;      /* amounts left, ascending from 0 to the whole order */
    const int32_t *actions;    /* [period][market state][level]: the level left after a fill */
    const int32_t *placements; /* likewise: a dynaq_placement */
} dynaq_limit_policy;

typedef struct {
    double bid, ask, bid_size, ask_size;
    double signed_volume; /* over the last period, shares traded above the mid less those below */
} dynaq_quote;

typedef struct {
    double price;
    int64_t shares; /* 0 means to cancel and wait */
} dynaq_order;

/* As dynaq_load. */
static inline dynaq_status dynaq_load_limit_orders(dynaq_limit_policy *policy, const void *bytes,
                                                   size_t n_bytes, void *room, size_t n_room) {
    static const char *const edges[] = {"edges_0", "edges_1", "edges_2"};
    dynaq_limit_policy loaded;
    dynaq_file file;
    dynaq_array placements;
    double n_cells, shares;
    size_t i;
    if (!dynaq_open(&file, "limit_orders", bytes, n_bytes, room, n_room)) return file.status;
    loaded.sign = dynaq_json_starts(dynaq_setting(&file, "terms.side"), "\"buy\"") ? 1 : -1;
    n_cells = loaded.n_periods = (int32_t)dynaq_number(&file, "terms.periods", 1.0, 1e3);
    shares = dynaq_number(&file, "terms.shares", 1.0, 1e9);
    loaded.ticks_per_unit = dynaq_number(&file, "ticks_per_unit", 1e-6, 1e12);
    loaded.depth = dynaq_number(&file, "terms.depth", 1e-9, 1e15);
    for (i = 0; i < 3; i++) {
        const double *cuts = dynaq_copy_ascending(&file, edges[i], &loaded.n_bins[i]);
        if (i == 0) loaded.edges = cuts;
        n_cells *= ++loaded.n_bins[i];
    }
    loaded.levels = dynaq_copy_ascending(&file, "levels", &loaded.n_levels);
    n_cells *= loaded.n_levels;
    loaded.actions = dynaq_copy_actions(&file, n_cells, loaded.n_levels);
    loaded.placements = (const int32_t *)dynaq_copy(&file, "placements", "<i4", &placements);
    if (!dynaq_require(&file, (double)placements.n_items == n_cells, DYNAQ_DAMAGED))
        return file.status;
    if (loaded.levels[0] != 0.0 || loaded.levels[loaded.n_levels - 1] != shares)
        return DYNAQ_DAMAGED;
    for (i = 0; i < placements.n_items; i++)
        if (loaded.placements[i] < DYNAQ_WAIT || loaded.placements[i] > DYNAQ_SWEEP)
            return DYNAQ_DAMAGED;
    *policy = loaded;
    return DYNAQ_OK;
}

static inline int dynaq_quotable(double value) { return value > 0 && value <= 1e15; }

static inline int dynaq_on_tick(const dynaq_limit_policy *policy, double price) {
    double ticks = dynaq_times(price, policy->ticks_per_unit);
    return dynaq_quotable(price) && fabs(ticks - rint(ticks)) <= 0.02;
}

/* The quote in ticks as a buyer sees it, widened until it is neither locked nor crossed. */
static inline dynaq_quote dynaq_as_buyer(const dynaq_limit_policy *policy, dynaq_quote quote) {
    int buying = policy->sign > 0;
    double bid = rint(dynaq_times(buying ? quote.bid : -quote.ask, policy->ticks_per_unit));
    double ask = rint(dynaq_times(buying ? quote.ask : -quote.bid, policy->ticks_per_unit));
    dynaq_quote seen;
    seen.bid = fmin(bid, ask - 1);
    seen.ask = fmax(bid, ask);
    seen.bid_size = buying ? quote.bid_size : quote.ask_size;
    seen.ask_size = buying ? quote.ask_size : quote.bid_size;
    seen.signed_volume = policy->sign * quote.signed_volume;
    return seen;
}

static inline int32_t dynaq_quote_state(const dynaq_limit_policy *policy, dynaq_quote seen) {
    const double *edges = policy->edges;
    double values[3];
    int32_t state = 0, i;
    values[0] = seen.ask - seen.bid;
    values[1] = (seen.bid_size - seen.ask_size) / (seen.bid_size + seen.ask_size);
    values[2] = seen.signed_volume;
    for (i = 0; i < 3; i++) {
        state = dynaq_extend(state, edges, policy->n_bins[i] - 1, values[i]);
        edges += policy->n_bins[i] - 1;
    }
    return state;
}

static inline double dynaq_limit_price(dynaq_quote seen, int placement, double shares,
                                       double depth) {
    double spread = seen.ask - seen.bid;
    switch (placement) {
    case DYNAQ_BEHIND: return seen.bid - floor((spread + 1) / 2);
    case DYNAQ_IMPROVE: return seen.bid + (spread > 1);
    case DYNAQ_MIDDLE: return seen.bid + floor(spread / 2);
    case DYNAQ_TAKE: return seen.ask;
    case DYNAQ_SWEEP: return seen.ask + ceil(fmax(shares - seen.ask_size, 0) / depth);
    default: return seen.bid;
    }
}

/* Name the order that replaces the last one. From period n_periods on, all that is left crosses.
 * `order` is untouched unless the result is DYNAQ_OK. */
static inline dynaq_status dynaq_limit_order(const dynaq_limit_policy *policy, int64_t period,
                                             int64_t remaining, dynaq_quote quote,
                                             dynaq_order *order) {
    double shares = (double)remaining, ticks;
    int placement = DYNAQ_SWEEP;
    if (remaining < 0 || shares > policy->levels[policy->n_levels - 1]) return DYNAQ_BAD_POSITION;
    if (period < 0) return DYNAQ_BAD_TIME;
    if (!dynaq_on_tick(policy, quote.bid) || !dynaq_on_tick(policy, quote.ask)
        || !dynaq_quotable(quote.bid_size) || !dynaq_quotable(quote.ask_size)
        || !isfinite(quote.signed_volume))
        return DYNAQ_BAD_INPUT;
    quote = dynaq_as_buyer(policy, quote);
    if (period < policy->n_periods) {
        int64_t n_states = policy->n_bins[0] * policy->n_bins[1] * policy->n_bins[2];
        int64_t cell = (period * n_states + dynaq_quote_state(policy, quote)) * policy->n_levels
                       + dynaq_bin(policy->levels, policy->n_levels, shares);
        placement = policy->placements[cell];
        shares = fmax(shares - policy->levels[policy->actions[cell]], 0);
    }
    ticks = policy->sign * dynaq_limit_price(quote, placement, shares, policy->depth);
    order->price = fmax(ticks, 1) / policy->ticks_per_unit;
    order->shares = (int64_t)shares;
    return DYNAQ_OK;
}

#endif
