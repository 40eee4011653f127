/* Ground truth for probes. At its end a program prints "calls NAME N" for each function. */
#pragma once
#include "workload.h"

#define CALLED(counter) __atomic_fetch_add(&(counter), 1, __ATOMIC_RELAXED)
#define REPORT(name, counter) printf("calls %s %ld\n", name, (long)(counter))

static inline __attribute__((always_inline)) void spin_for(long long nanoseconds) {
    long long until = clock_ns(CLOCK_MONOTONIC) + nanoseconds;
    while (clock_ns(CLOCK_MONOTONIC) < until) {}
}
