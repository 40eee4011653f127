"""Threads with names of every kind. Prints each one's tid and the name that it should go by."""

import ctypes
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

expected, began, release = {}, threading.Semaphore(0), threading.Event()


def tell_kernel(name):
    PR_SET_NAME = 15
    ctypes.CDLL(None).prctl(PR_SET_NAME, name.encode())


def work(new_name=None, early=None, late=None):
    if early:
        tell_kernel(early)
    began.release()
    release.wait()
    for _ in range(12):
        sum(range(200_000))
        time.sleep(0.02)
        if new_name:
            threading.current_thread().name = new_name
        if late:
            tell_kernel(late)
    expected[threading.get_native_id()] = early or late or threading.current_thread().name


class Subclass(threading.Thread):
    def __init__(self, name, attributes):
        for number in range(attributes):
            setattr(self, f"extra{number}", number)
        super().__init__(name=name, target=work)


class Slotted(threading.Thread):
    __slots__ = ("one", "two")


threads = [
    threading.Thread(target=work),
    threading.Thread(target=work, name="a name of more than fifteen bytes"),
    threading.Thread(target=work, name="Schätzer 計算"),
    threading.Thread(target=work, name="before", kwargs={"new_name": "after"}),
    threading.Thread(target=work, kwargs={"early": "by-library"}),
    threading.Thread(target=work, kwargs={"late": "by-library-late"}),
    threading.Thread(target=work, name="with its dictionary"),
    Subclass("few attributes", 3),
    Subclass("many attributes", 200),
    Slotted(target=work, name="slotted"),
]
vars(threads[6])
for thread in threads:
    thread.start()
    began.acquire()
print("ready", flush=True)
sys.stdin.read()
release.set()
with ThreadPoolExecutor(2, thread_name_prefix="started-later") as pool:
    pool.submit(work), pool.submit(work)
for thread in threads:
    thread.join()
for tid, name in expected.items():
    print(tid, name)
