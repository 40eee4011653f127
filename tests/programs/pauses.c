/* Reads the clock in a loop below 30 frames, and prints the median of the gaps that interrupts
 * leave. At 997 Hz most of those gaps are samples. */
#include "workload.h"

enum { SHORTEST_PAUSE_NS = 1500, MOST_PAUSES = 1 << 16 };
static long long pauses[MOST_PAUSES];
static int count;

FRAME void watch_clock(void) {
    long long last = clock_ns(CLOCK_MONOTONIC), end = last + budget_ns;
    while (last < end && count < MOST_PAUSES) {
        long long now = clock_ns(CLOCK_MONOTONIC);
        if (now - last > SHORTEST_PAUSE_NS) pauses[count++] = now - last;
        last = now;
    }
}

FRAME void descend(int depth) {
    if (depth > 1) descend(depth - 1); else watch_clock();
    KEEP_FRAME();
}

static int ascending(const void *a, const void *b) {
    return (*(long long *)a > *(long long *)b) - (*(long long *)a < *(long long *)b);
}

int main(int argc, char **argv) {
    begin(argv);
    /* With the start-up code, main, watch_clock and the clock's own two, that makes 30. */
    descend(23);
    qsort(pauses, count, sizeof *pauses, ascending);
    printf("median_pause_ns %lld\n", pauses[count / 2]);
    return 0;
}
