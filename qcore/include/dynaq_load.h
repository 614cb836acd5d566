/* dynaq_load.h: a one-symbol strategy from the bytes of a .dynaq file, at run time. MIT licence.
 *
 *     dynaq_strategy strategy;
 *     if (dynaq_load(&strategy, bytes, n_bytes, room, n_room) != DYNAQ_OK) ...
 *     dynaq_resume(&trader, &strategy, memory);     (or dynaq_start, with &strategy.policy)
 *     ...
 *     dynaq_swap(&trader, &later.policy);           (after loading tonight's fit into other room)
 */
#ifndef DYNAQ_LOAD_H
#define DYNAQ_LOAD_H

#include "dynaq_file.h"

typedef struct {
    dynaq_policy policy;
    size_t n_memory;     /* doubles, for dynaq_start or dynaq_resume */
    int32_t n_inputs;    /* doubles, for dynaq_on_bar */
    const char *verdict; /* of its walk-forward test, such as "edge"; "" if none was saved */
    dynaq_trader saved;  /* a trader after the training bars; its `memory` is NULL if none was */
} dynaq_strategy;

/* Whether the indicator stays within the memory that it claims. */
static inline int dynaq_is_sound(const dynaq_feature *feature) {
    const int32_t n = feature->periods[0], size = feature->n_memory;
    if (feature->kind == DYNAQ_INPUT) return size == 0;
    if (n < 1 || n > 1000000) return 0;
    switch (feature->kind) {
    case DYNAQ_MOMENTUM: return size == n;
    case DYNAQ_PRICE_OVER_SMA:
    case DYNAQ_BOLLINGER:
    case DYNAQ_VOLATILITY: return size == n + 3;
    case DYNAQ_PRICE_OVER_EMA: return size == 2;
    case DYNAQ_RSI: return size == 4;
    case DYNAQ_MACD: return size == 6;
    default: return 0;
    }
}

/* Copy a small array of a known size to `out`. Return whether it is there. */
static inline int dynaq_read(dynaq_file *file, const char *name, const char *type, void *out,
                             size_t n_bytes) {
    dynaq_array array;
    const int found = dynaq_find(file, name, type, &array) && array.n_bytes == n_bytes;
    if (found) memcpy(out, array.bytes, n_bytes);
    return dynaq_require(file, found, DYNAQ_DAMAGED);
}

/* The features and their edges. Return the number of market states. */
static inline double dynaq_load_features(dynaq_file *file, dynaq_strategy *strategy) {
    dynaq_policy *policy = &strategy->policy;
    dynaq_array rows;
    double n_states = 1.0;
    int32_t i, n_edges;
    dynaq_require(file, dynaq_find(file, "c.features", "<i4", &rows), DYNAQ_UNSUPPORTED);
    policy->features = (const dynaq_feature *)dynaq_copy(file, "c.features", "<i4", &rows);
    dynaq_require(file, rows.n_bytes == rows.shape[0] * sizeof(dynaq_feature), DYNAQ_DAMAGED);
    if (!dynaq_require(file, rows.shape[0] >= 1 && rows.shape[0] <= 64, DYNAQ_DAMAGED)) return 0.0;
    policy->n_features = (int32_t)rows.shape[0];
    for (i = 0; i < policy->n_features; i++) {
        const dynaq_feature *feature = policy->features + i;
        const double *edges;
        char name[24];
        snprintf(name, sizeof name, "edges_%d", (int)i);
        edges = dynaq_copy_ascending(file, name, &n_edges);
        if (i == 0) policy->edges = edges;
        dynaq_require(file, dynaq_is_sound(feature) && feature->n_edges == n_edges, DYNAQ_DAMAGED);
        strategy->n_inputs += feature->kind == DYNAQ_INPUT;
        n_states *= n_edges + 1.0;
    }
    return n_states;
}

static inline void dynaq_load_table(dynaq_file *file, dynaq_policy *policy, double n_states) {
    int32_t i, *actions;
    policy->positions = dynaq_copy_ascending(file, "levels", &policy->n_positions);
    actions = dynaq_copy_actions(file, n_states * policy->n_positions, policy->n_positions);
    if (!dynaq_require(file, policy->n_positions <= 256, DYNAQ_DAMAGED)) return;
    dynaq_require(file, policy->positions[dynaq_nearest(policy, 0.0)] == 0.0, DYNAQ_DAMAGED);
    for (i = 0; i < n_states * policy->n_positions; i++) /* narrowed in place */
        ((uint8_t *)actions)[i] = (uint8_t)actions[i];
    policy->actions = (const uint8_t *)actions;
}

static inline void dynaq_load_memory(dynaq_file *file, dynaq_strategy *strategy) {
    dynaq_trader *saved = &strategy->saved;
    dynaq_array array;
    int64_t held = 0;
    if (!dynaq_setting(file, "baseline.time").at) return;
    saved->memory = (double *)dynaq_copy(file, "baseline.memory.memory", "<f8", &array);
    dynaq_read(file, "baseline.memory.bars", "<i8", &saved->bars, sizeof saved->bars);
    dynaq_read(file, "baseline.memory.held", "<i8", &held, sizeof held);
    dynaq_read(file, "baseline.memory.clock", "<f8", &saved->clock, sizeof saved->clock);
    dynaq_require(file, array.n_items == strategy->n_memory, DYNAQ_DAMAGED);
    dynaq_require(file, saved->bars >= 0 && saved->bars <= INT64_MAX / 2, DYNAQ_DAMAGED);
    if (dynaq_require(file, held >= 0 && held < strategy->policy.n_positions, DYNAQ_DAMAGED))
        saved->held = saved->before = (int32_t)held;
    saved->whole = 1;
}

/* Fill `strategy` from a file's bytes, which are not needed afterwards. It points into `room`, of
 * which `n_bytes` is always enough. On failure `strategy` is left as it was, but `room` is not.
 * A panel, a pair, sizing by risk and a session are DYNAQ_UNSUPPORTED. */
static inline dynaq_status dynaq_load(dynaq_strategy *strategy, const void *bytes, size_t n_bytes,
                                      void *room, size_t n_room) {
    static const char *const verdicts[] = {"edge", "no edge", "suspect", "too little data"};
    dynaq_strategy loaded;
    dynaq_policy *policy = &loaded.policy;
    dynaq_file file;
    size_t i;
    memset(&loaded, 0, sizeof loaded);
    if (!dynaq_open(&file, "strategy", bytes, n_bytes, room, n_room)) return file.status;
    dynaq_load_table(&file, policy, dynaq_load_features(&file, &loaded));
    policy->needs_positive = dynaq_number(&file, "needs_positive", 0.0, 1.0) != 0.0;
    if (!dynaq_read(&file, "c.baseline", "<f8", &policy->baseline, sizeof policy->baseline))
        return file.status;
    loaded.n_memory = dynaq_memory(policy);
    dynaq_load_memory(&file, &loaded);
    loaded.verdict = "";
    for (i = 0; i < sizeof verdicts / sizeof *verdicts; i++)
        if (dynaq_json_is(dynaq_setting(&file, "record.verdict"), verdicts[i], strlen(verdicts[i])))
            loaded.verdict = verdicts[i];
    if (file.status == DYNAQ_OK) *strategy = loaded;
    return file.status;
}

/* Start warm, from where training ended: the next bar must be the one after `saved.clock.time`.
 * If the file has no saved memory, this is dynaq_start. Return whether it has. */
static inline int dynaq_resume(dynaq_trader *trader, const dynaq_strategy *strategy,
                               double *memory) {
    dynaq_start(trader, &strategy->policy, memory);
    if (!strategy->saved.memory) return 0;
    *trader = strategy->saved;
    trader->policy = &strategy->policy;
    trader->memory = (double *)memcpy(memory, trader->memory, strategy->n_memory * sizeof *memory);
    return 1;
}

#endif
