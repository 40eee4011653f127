"""The main thread, which is the last in the interpreter's list, works behind 2,100 others."""

import os
import sys
import threading
import time


def work():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        sum(range(1000))


threading.stack_size(128 << 10)
never = threading.Event()
for _ in range(2100):
    threading.Thread(target=never.wait, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
start = time.process_time()
work()
print("cpu_ns", int(1e9 * (time.process_time() - start)), flush=True)
os._exit(0)
