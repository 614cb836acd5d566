/* Reads files from standard input, each after its length, and prints what the loaders make of each.
 * Every buffer is allocated at its exact size, so that a sanitizer sees any step outside it. */
#include "dynaq_execution.h"
#include "dynaq_load.h"

static void use_strategy(const dynaq_strategy *strategy) {
    double *memory = (double *)malloc(strategy->n_memory * sizeof(double));
    double inputs[64] = {0}, target, position = 0.5;
    dynaq_trader trader;
    int bar;
    dynaq_resume(&trader, strategy, memory);
    for (bar = 0; bar < 60; bar++) {
        const double *held = bar % 9 ? NULL : &position;
        dynaq_confirm(&trader);
        dynaq_on_bar_at(&trader, 4e9 + bar, 100 + bar % 7, inputs, held, &target);
        dynaq_restrict(&trader, bar % 2 ? 0.0 : -1.0, 0.0);
    }
    dynaq_adjust(&trader, 0.5);
    dynaq_swap(&trader, &strategy->policy);
    free(memory);
}

/* Every period, against 20 amounts left and 7 signals. */
static void use_execution(const dynaq_execution *policy) {
    int64_t period, step, shares;
    int i;
    for (period = 0; period < policy->periods; period++)
        for (step = 0; step < 20; step++)
            for (i = -3; i <= 3; i++) {
                const double signal = 0.37 * i;
                const int64_t left = policy->shares * step / 19;
                const int refused = dynaq_trade(policy, period, left, i ? &signal : NULL, &shares);
                printf(" %lld", refused ? -1LL : (long long)shares);
            }
}

int main(void) {
    uint64_t n;
    while (fread(&n, sizeof n, 1, stdin) == 1) {
        char *bytes = (char *)malloc(n), *room = (char *)malloc(n + 1);
        dynaq_strategy strategy;
        dynaq_execution execution;
        dynaq_status status;
        if (fread(bytes, 1, n, stdin) != n) return 1;
        status = dynaq_load(&strategy, bytes, n, room + 1, n); /* not aligned */
        printf("%d", (int)status);
        if (status == DYNAQ_OK) use_strategy(&strategy);
        status = dynaq_load_execution(&execution, bytes, n, room + 1, n);
        printf(" %d", (int)status);
        if (status == DYNAQ_OK) use_execution(&execution);
        printf(" %d\n", (int)dynaq_load(&strategy, bytes, n, room, n / 100));
        free(bytes);
        free(room);
    }
    return 0;
}
