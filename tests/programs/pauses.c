/* Reads the clock in a loop below DEPTH frames, and prints the start and length of each gap that an
 * interrupt leaves. */
#include "workload.h"

#ifndef DEPTH
#define DEPTH 30
#endif

enum { SHORTEST_PAUSE_NS = 1500, MOST_PAUSES = 1 << 16 };
static struct { long long start, length; } pauses[MOST_PAUSES];
static int count;

FRAME void watch_clock(void) {
    long long last = clock_ns(CLOCK_MONOTONIC), end = last + budget_ns;
    while (last < end && count < MOST_PAUSES) {
        long long now = clock_ns(CLOCK_MONOTONIC);
        if (now - last > SHORTEST_PAUSE_NS) pauses[count].start = last, pauses[count++].length = now - last;
        last = now;
    }
}

FRAME void descend(int depth) {
    if (depth > 1) descend(depth - 1); else watch_clock();
    KEEP_FRAME();
}

int main(int argc, char **argv) {
    begin(argv);
    /* The start-up code, main, watch_clock and the clock's own two are the rest. */
    descend(DEPTH - 7);
    for (int i = 0; i < count; i++) printf("pause %lld %lld\n", pauses[i].start, pauses[i].length);
    return 0;
}
