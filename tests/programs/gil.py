"""One thread keeps the GIL in `crunch`, while another wants it after each nap and a third waits for a lock."""

import ctypes
import threading
import time

set_thread_name = lambda name: ctypes.CDLL(None).prctl(15, name)
end = time.monotonic() + 1.5
lock = threading.Lock()


def crunch():
    while time.monotonic() < end:
        sum(range(1000))


def hog():
    set_thread_name(b"hog")
    crunch()


def serve():
    set_thread_name(b"server")
    while time.monotonic() < end:
        time.sleep(0.001)


def locked_out():
    set_thread_name(b"locked")
    lock.acquire(timeout=1)


lock.acquire()
threads = [threading.Thread(target=it, name=name) for it, name in [(locked_out, "locked"), (serve, "server"), (hog, "hog")]]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
