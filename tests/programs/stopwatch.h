/* Ground truth for off-CPU time. Each figure is printed as "NAME NANOSECONDS". */
#pragma once
#include "workload.h"
#include <pthread.h>

/* How long this thread has stood in the run queue, by the scheduler's own count. */
static inline long long runnable_ns(void) {
    long long run, runnable = 0;
    FILE *schedstat = fopen("/proc/thread-self/schedstat", "r");
    if (fscanf(schedstat, "%lld %lld", &run, &runnable) != 2) abort();
    fclose(schedstat);
    return runnable;
}

/* Time that is neither on a CPU nor in the run queue. Only differences mean anything. */
static inline long long blocked_ns(void) {
    return clock_ns(CLOCK_MONOTONIC) - clock_ns(CLOCK_THREAD_CPUTIME_ID) - runnable_ns();
}

static inline __attribute__((always_inline)) void work_for(long long nanoseconds) {
    long long until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until) SPIN(20000);
}

/* For the end of a thread that started at `born_ns`. */
static inline void print_thread(const char *name, long long born_ns) {
    printf("%s_life %lld\n%s_cpu %lld\n%s_runnable %lld\n", name, clock_ns(CLOCK_MONOTONIC) - born_ns,
           name, clock_ns(CLOCK_THREAD_CPUTIME_ID), name, runnable_ns());
}
