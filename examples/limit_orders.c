/* Serves a limit-order policy. Each line of input gets a line with a price and a size:
 *
 *     dynaq export limits.dynaq --out policy.h
 *     cc -I. -I"$(python -c 'import dynaq; print(dynaq.get_include())')" limit_orders.c -lm
 *     echo "0 100 49.03 49.05 300 900 0" | ./a.out
 *
 * A line holds the period, the shares left, the bid, the ask, their sizes and the signed volume.
 */
#include <stdio.h>

#include "policy.h"

int main(void) {
    long period, remaining;
    dynaq_quote quote;
    dynaq_order order;
    while (scanf("%ld %ld %lf %lf %lf %lf %lf", &period, &remaining, &quote.bid, &quote.ask,
                 &quote.bid_size, &quote.ask_size, &quote.signed_volume) == 7) {
        if (dynaq_limit_order(&policy, period, remaining, quote, &order) == DYNAQ_OK)
            printf("%.15g %ld\n", order.price, (long)order.shares);
        else
            puts("refused");
    }
    return 0;
}
