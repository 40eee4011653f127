"""A greenlet works on after the calls that started it have returned."""

import sys
import time

import greenlet


def work():
    greenlet.getcurrent().parent.switch()
    while time.process_time() < start + 0.5:
        sum(range(1000))


def begin(depth):
    return list(map(begin, [depth - 1])) if depth else worker.switch()


worker = greenlet.greenlet(work)
begin(5)
print("ready", flush=True)
sys.stdin.read()
start = time.process_time()
worker.switch()
print("cpu_ns", int(1e9 * (time.process_time() - start)))
