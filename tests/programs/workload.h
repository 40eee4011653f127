/* What every test program shares. It says "ready", waits for standard input to end, uses
 * argv[1] milliseconds of CPU and prints "cpu_ns N": the ground truth for its samples. */
#pragma once
#define _GNU_SOURCE 1
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A real frame with its own name: not inlined, cloned or merged. */
#define FRAME __attribute__((noipa))
/* After a call, so that it is not a tail call. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static long long budget_ns, started_ns;

static inline long long clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline void begin(char **argv) {
    char byte;
    budget_ns = atoll(argv[1]) * 1000000;
    puts("ready");
    fflush(stdout);
    while (read(0, &byte, 1) > 0) {}
    started_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

static inline long long used_ns(void) { return clock_ns(CLOCK_PROCESS_CPUTIME_ID) - started_ns; }

static inline int finish(void) {
    printf("cpu_ns %lld\n", used_ns());
    return fflush(stdout);
}

#ifdef __aarch64__
#define SPIN(rounds) \
    for (long spun = 0; spun < (rounds); spun++) __asm__ volatile("mul w9, w9, w9" ::: "x9")
#else
#define SPIN(rounds) \
    for (long spun = 0; spun < (rounds); spun++) __asm__ volatile("imul %%eax, %%eax" ::: "eax")
#endif

FRAME __attribute__((unused)) static void burn(void) {
    while (used_ns() < budget_ns) SPIN(1000000);
}
