"""Python that C calls, that calls C. It prints "ready", and runs for argv[1] ms of CPU time once
standard input has ended."""

import os
import sys
import threading
import time


def more():
    return time.process_time() < end


class Schätzer:
    def spin(self):
        while more():
            for _ in range(20000): _ * _  # line 17


def key(_):
    Schätzer().spin()


def generate():
    yield sorted([0], key=key)


def through_c():
    list(generate())


def descend(depth):
    return descend(depth - 1) if depth else Schätzer().spin()


def in_kernel():
    # A read must take far longer than the look at the clock, which is a system call too.
    zeros, room = open("/dev/zero", "rb", buffering=0), bytearray(10_000_000)
    while more():
        zeros.readinto(room)


def regenerate():
    """Each function takes the memory of the one before, and runs on a line that tells its name."""
    number = 0
    while more():
        number += 1
        scope = {}
        name = "odd" if number % 2 else "eve"
        exec(f"def {name}_{number}(work): work()", scope)
        scope.pop(f"{name}_{number}")(odd if number % 2 else even)


def odd():
    for _ in range(300000): pass


def even():
    for _ in range(300000): pass


def in_child():
    if os.fork() == 0:
        through_c()
        os._exit(0)
    os.wait()


def parked(event):
    event.wait()


def in_thread():
    thread = threading.Thread(target=through_c)
    thread.start()
    thread.join()


def nap():
    while more():
        time.sleep(0.01)
        odd()


def main():
    global end
    for _ in range(3):
        threading.Thread(target=parked, args=[threading.Event()], daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()
    start = time.process_time()
    end = start + int(sys.argv[1]) / 1000
    eval(sys.argv[2])
    print("cpu_ns", int(1e9 * (time.process_time() - start)))


main()
