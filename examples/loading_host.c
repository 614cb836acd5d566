/* A C or C++ host that loads its policies at run time. It starts where the policy's training ended,
 * and reads commands, one a line:
 *
 *     bar SECONDS CLOSE    prints the target
 *     confirm              lets the next bar or policy pass the guards
 *     load FILE            goes on under a later fit, with the same indicators
 *
 *     cc -O2 -I"$(python -c 'import dynaq; print(dynaq.get_include())')" loading_host.c -lm -o host
 *     ./host policy.dynaq
 */
#include "dynaq_load.h"

enum { MOST_BYTES = 1 << 20, MOST_DOUBLES = 4096 };

/* There are two, so that a file that is refused never touches the policy in use. */
static struct {
    dynaq_strategy strategy;
    unsigned char room[MOST_BYTES];
} slots[2];

static dynaq_status load(int slot, const char *path) {
    static unsigned char bytes[MOST_BYTES];
    FILE *file = fopen(path, "rb");
    size_t n_bytes = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    if (file) fclose(file);
    return dynaq_load(&slots[slot].strategy, bytes, n_bytes, slots[slot].room, MOST_BYTES);
}

int main(int argc, char **argv) {
    static double memory[MOST_DOUBLES];
    char line[512], path[512];
    double seconds, close, target;
    dynaq_trader trader;
    dynaq_status status = load(0, argc == 2 ? argv[1] : "");
    int slot = 0;

    if (status == DYNAQ_OK && slots[0].strategy.n_memory > MOST_DOUBLES) status = DYNAQ_NO_ROOM;
    if (status != DYNAQ_OK) {
        printf("refused: %s\n", dynaq_message(status));
        return 1;
    }
    dynaq_resume(&trader, &slots[0].strategy, memory);
    printf("verdict '%s', warm %d\n", slots[0].strategy.verdict, dynaq_is_warm(&trader));

    while (fgets(line, sizeof line, stdin)) {
        status = DYNAQ_OK;
        if (sscanf(line, "bar %lf %lf", &seconds, &close) == 2) {
            status = dynaq_on_bar_at(&trader, seconds, close, NULL, NULL, &target);
            if (status == DYNAQ_OK) printf("%g\n", target);
        } else if (sscanf(line, "load %511[^\n]", path) == 1) {
            status = load(!slot, path);
            if (status == DYNAQ_OK) status = dynaq_swap(&trader, &slots[!slot].strategy.policy);
            if (status == DYNAQ_OK) slot = !slot;
        } else if (strcmp(line, "confirm\n") == 0) {
            dynaq_confirm(&trader);
        }
        if (status != DYNAQ_OK) printf("refused: %s\n", dynaq_message(status));
    }
    return 0;
}
