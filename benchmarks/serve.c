/* Serves a file of raw doubles as closes, and prints the sum of the targets. */
#include <stdio.h>

#include "policy.h"

int main(int argc, char **argv) {
    static double memory[POLICY_MEMORY], closes[4096];
    double target = 0.0, total = 0.0;
    dynaq_trader trader;
    size_t i, n;
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) return 1;
    dynaq_start(&trader, &policy, memory);
    while ((n = fread(closes, sizeof(double), 4096, file)) > 0)
        for (i = 0; i < n; i++) {
            if (dynaq_on_bar(&trader, closes[i], NULL, NULL, &target) != DYNAQ_OK) return 1;
            total += target;
        }
    printf("%.17g\n", total);
    return 0;
}
