/* A C or C++ host. It reads one bar a line (the close, then any features of the user's own), and
 * prints the target and each feature's exact value.
 *
 *     dynaq export policy.dynaq --out policy.h
 *     cc -O2 -I. -I"$(python -c 'import dynaq; print(dynaq.get_include())')" host.c -lm -o host
 */
#include <stdio.h>

#include "policy.h"

int main(void) {
    static double memory[POLICY_MEMORY];
    double close, target, inputs[POLICY_INPUTS + 1] = {0};
    dynaq_trader trader;
    int i;

    dynaq_start(&trader, &policy, memory);
    while (scanf("%lf", &close) == 1) {
        for (i = 0; i < POLICY_INPUTS; i++)
            if (scanf("%lf", &inputs[i]) != 1) return 1;
        if (dynaq_on_bar(&trader, close, inputs, NULL, &target) != DYNAQ_OK) {
            fprintf(stderr, "refused the bar that closed at %g\n", close);
            continue;
        }
        printf("%.17g", target);
        for (i = 0; i < policy.n_features; i++) printf(" %.17g", memory[1 + i]);
        printf("\n");
    }
    return 0;
}
