/* Serves a limit-order policy. Each line of input gets a line with a price and a size:
 *
 *     cc -I"$(python -c 'import dynaq; print(dynaq.get_include())')" limit_orders.c -lm
 *     echo "0 100 49.03 49.05 300 900 0" | ./a.out limits.dynaq
 *
 * A line holds the period, the shares left, the bid, the ask, their sizes and the signed volume.
 * To compile the policy in, run `dynaq export limits.dynaq --out policy.h` and add -DEXPORTED.
 */
#include "dynaq_limit_orders.h"

static int serve(const dynaq_limit_policy *policy) {
    long period, remaining;
    dynaq_quote quote;
    dynaq_order order;
    while (scanf("%ld %ld %lf %lf %lf %lf %lf", &period, &remaining, &quote.bid, &quote.ask,
                 &quote.bid_size, &quote.ask_size, &quote.signed_volume) == 7) {
        if (dynaq_limit_order(policy, period, remaining, quote, &order) == DYNAQ_OK)
            printf("%.15g %ld\n", order.price, (long)order.shares);
        else
            puts("refused");
    }
    return 0;
}

#ifdef EXPORTED
#include "policy.h"

int main(void) { return serve(&policy); }
#else
int main(int argc, char **argv) {
    static unsigned char bytes[1 << 24], room[1 << 24];
    static dynaq_limit_policy policy;
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    const size_t n_bytes = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    if (file) fclose(file);
    if (dynaq_load_limit_orders(&policy, bytes, n_bytes, room, sizeof room) == DYNAQ_OK)
        return serve(&policy);
    fputs("give the path of a saved limit-order policy\n", stderr);
    return 1;
}
#endif
