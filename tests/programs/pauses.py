"""Python's side of the benchmark: 30 frames deep, it times its own loop.

`gaps` prints the start and length of each pause in a loop that reads the clock. `work` prints how
long a fixed amount of work took."""

import sys
import time

SHORTEST_PAUSE_NS = 3000


def gaps():
    pauses = []
    last = time.perf_counter_ns()
    end = last + 3_000_000_000
    while last < end:
        now = time.perf_counter_ns()
        if now - last > SHORTEST_PAUSE_NS:
            pauses.append((last, now - last))
        last = now
    for pause in pauses:
        print("pause", *pause)


def work():
    time.sleep(0.5)
    start = time.perf_counter_ns()
    for _ in range(100_000_000):
        pass
    print("work_ns", time.perf_counter_ns() - start)


# Each level is a function of its own, because a repeated one costs less.
level_0 = globals()[sys.argv[1]]
for depth in range(1, 29):
    exec(f"def level_{depth}(): level_{depth - 1}()")
globals()["level_28"]()
