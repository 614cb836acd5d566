/* dynaq_execution.h: an execution policy from the bytes of a .dynaq file. MIT licence.
 *
 * dynaq_trade gives what `ExecutionPolicy.trade` does in Python.
 *
 *     dynaq_execution policy;
 *     if (dynaq_load_execution(&policy, bytes, n_bytes, room, n_room) != DYNAQ_OK) ...
 *     if (dynaq_trade(&policy, period, remaining, NULL, &shares) == DYNAQ_OK) ...
 */
#ifndef DYNAQ_EXECUTION_H
#define DYNAQ_EXECUTION_H

#include "dynaq_file.h"

typedef struct {
    int64_t shares, periods, lot;
    int64_t cap; /* the most shares that one period can trade */
    int32_t buys;
    int32_t n_signals, n_levels;
    const double *signals;  /* that each market state stands for, ascending */
    const double *levels;   /* shares left, from 0 to `shares` */
    const int32_t *actions; /* [period][signal][level]: the level to go to */
} dynaq_execution;

/* As dynaq_load. */
static inline dynaq_status dynaq_load_execution(dynaq_execution *policy, const void *bytes,
                                                size_t n_bytes, void *room, size_t n_room) {
    const double most_shares = 1e14, most_periods = 1e4; /* their product fits in an int64_t */
    dynaq_execution loaded;
    dynaq_file file;
    if (!dynaq_open(&file, "execution", bytes, n_bytes, room, n_room)) return file.status;
    loaded.shares = loaded.cap = (int64_t)dynaq_number(&file, "order.shares", 1.0, most_shares);
    loaded.periods = (int64_t)dynaq_number(&file, "order.periods", 1.0, most_periods);
    loaded.lot = (int64_t)dynaq_number(&file, "order.lot", 1.0, most_shares);
    if (!dynaq_json_starts(dynaq_setting(&file, "order.max_trade"), "null"))
        loaded.cap = (int64_t)fmin(dynaq_number(&file, "order.max_trade", 1.0, DBL_MAX),
                                   (double)loaded.shares);
    loaded.buys = dynaq_json_starts(dynaq_setting(&file, "order.side"), "\"buy\"");
    loaded.signals = dynaq_copy_ascending(&file, "signals", &loaded.n_signals);
    loaded.levels = dynaq_copy_ascending(&file, "levels", &loaded.n_levels);
    loaded.actions = dynaq_copy_actions(
        &file, (double)loaded.periods * loaded.n_signals * loaded.n_levels, loaded.n_levels);
    if (file.status != DYNAQ_OK) return file.status;
    if (loaded.levels[0] != 0.0 || loaded.levels[loaded.n_levels - 1] != (double)loaded.shares)
        return DYNAQ_DAMAGED;
    *policy = loaded;
    return DYNAQ_OK;
}

/* The points on either side of a value, with their weights in a linear interpolation. */
typedef struct {
    int32_t places[2];
    double weights[2];
} dynaq_neighbours;

static inline dynaq_neighbours dynaq_between(const double *points, int32_t n, double value) {
    const int32_t above = dynaq_bin(points, n, value);
    double place = above < n ? above : n - 1;
    dynaq_neighbours found;
    if (above > 0 && above < n && points[above] != value) {
        const double slope = 1.0 / (points[above] - points[above - 1]);
        place = fmin(dynaq_times(slope, value - points[above - 1]) + (above - 1), place);
    }
    found.places[0] = (int32_t)place;
    found.weights[1] = place - found.places[0];
    found.weights[0] = 1.0 - found.weights[1];
    found.places[1] = found.places[0] + (found.weights[1] > 0.0);
    return found;
}

static inline double dynaq_wanted(const dynaq_execution *policy, int64_t period, double remaining,
                                  double signal) {
    const dynaq_neighbours states = dynaq_between(policy->signals, policy->n_signals, signal);
    const dynaq_neighbours held = dynaq_between(policy->levels, policy->n_levels, remaining);
    double wanted = 0.0;
    int i, j;
    for (i = 0; i < 2; i++)
        for (j = 0; j < 2; j++) {
            const int64_t row = period * policy->n_signals + states.places[i];
            const int32_t next = policy->actions[row * policy->n_levels + held.places[j]];
            const double trade = policy->levels[held.places[j]] - policy->levels[next];
            wanted += dynaq_times(states.weights[i] * held.weights[j], trade);
        }
    return wanted;
}

static inline int64_t dynaq_least(int64_t a, int64_t b) { return a < b ? a : b; }

/* Whether whole lots within the cap are enough, if one trade takes the odd shares too. */
static inline int dynaq_can_finish(const dynaq_execution *policy, int64_t shares, int64_t periods) {
    const int64_t lot = policy->lot, cap = policy->cap;
    const int64_t lots = periods * (cap / lot) - (shares % lot > cap % lot);
    return shares == 0 || (periods > 0 && shares / lot <= lots);
}

/* Write the shares to trade in `period`, counted from 0, with `remaining` really left. `signal`
 * may be NULL for an average one. It is DYNAQ_BAD_POSITION if the cap cannot finish the order. */
static inline dynaq_status dynaq_trade(const dynaq_execution *policy, int64_t period,
                                       int64_t remaining, const double *signal, int64_t *shares) {
    const int64_t lot = policy->lot, cap = policy->cap;
    int64_t later, odd, whole, with_odd, most, trade, needed;
    double wanted;
    if (period < 0 || period >= policy->periods) return DYNAQ_BAD_TIME;
    later = policy->periods - period - 1;
    if (remaining < 0 || remaining > dynaq_least(policy->shares, (later + 1) * cap))
        return DYNAQ_BAD_POSITION;
    if (signal && !(fabs(*signal) <= DBL_MAX)) return DYNAQ_BAD_INPUT;

    wanted = dynaq_wanted(policy, period, (double)remaining,
                          signal ? *signal : policy->signals[policy->n_signals / 2]);
    odd = remaining % lot;
    whole = (int64_t)rint(fmax(wanted, 0.0) / (double)lot) * lot;
    with_odd = (int64_t)rint(fmax(wanted - (double)odd, 0.0) / (double)lot) * lot + odd;
    trade = fabs((double)with_odd - wanted) < fabs((double)whole - wanted) ? with_odd : whole;
    most = dynaq_least(remaining, cap);
    trade = dynaq_least(trade, most - dynaq_least(most % lot, (most - odd + lot) % lot));
    /* Off the table's points the deadline comes first, then the cap, and whole lots last. */
    needed = dynaq_least(remaining - dynaq_least(later * (cap / lot) * lot, policy->shares), cap);
    *shares = dynaq_can_finish(policy, remaining - trade, later) ? trade : needed;
    return DYNAQ_OK;
}

#endif
