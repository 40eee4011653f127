/* Two threads pass a byte back and forth as fast as they can, for argv[1] milliseconds.
 * Among those brief waits, one now and then sleeps, from two callers of the same depth, unless
 * there is an argv[2]. */
#include "stopwatch.h"

static int to_pong[2], to_ping[2];
static long long born_ns;

FRAME int await_byte(int from) { char byte; int got = read(from, &byte, 1); KEEP_FRAME(); return got; }

static inline __attribute__((always_inline)) long long timed_sleep(int microseconds) {
    long long before = blocked_ns();
    usleep(microseconds);
    return blocked_ns() - before;
}
FRAME long long long_nap(void) { return timed_sleep(9000); }
FRAME long long short_nap(void) { return timed_sleep(3000); }

FRAME void *pong(void *unused) {
    pthread_setname_np(pthread_self(), "pong");
    while (await_byte(to_pong[0]) == 1 && write(to_ping[1], "", 1) == 1) {}
    print_thread("pong", born_ns);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t other;
    long long rounds = 0, long_ns = 0, short_ns = 0;
    if (pipe(to_pong) || pipe(to_ping)) abort();
    begin(argv);
    born_ns = clock_ns(CLOCK_MONOTONIC);
    pthread_create(&other, NULL, pong, NULL);
    while (clock_ns(CLOCK_MONOTONIC) < born_ns + budget_ns) {
        for (int i = 0; i < 10000; i++, rounds++) if (write(to_pong[1], "", 1) != 1 || await_byte(to_ping[0]) != 1) abort();
        if (argc == 2) {
            long_ns += long_nap();
            short_ns += short_nap();
        }
    }
    printf("round_ns %lld\n", (clock_ns(CLOCK_MONOTONIC) - born_ns) / rounds);
    close(to_pong[1]);
    pthread_join(other, NULL);
    printf("long_nap %lld\nshort_nap %lld\n", long_ns, short_ns);
    return finish();
}
