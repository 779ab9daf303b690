"""Jobs that can never go on. Usage: CASE [fixed] [tqdm]

With `fixed`, a case follows gpuprof's advice and prints `step` for each unit of work. Each has a logger's thread beside
it, and those whose deadlock is known by its holders have a heartbeat too. It runs on Python 3.8 and later.
"""

import ctypes
import io
import logging.handlers
import multiprocessing
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

FIXED = "fixed" in sys.argv
FORK = multiprocessing.get_context("fork")
cache_lock, index_lock = threading.Lock(), threading.Lock()
mutex = ctypes.create_string_buffer(64)


def background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, name=function.__name__, daemon=True)
    thread.start()
    return thread


def heartbeat():
    while True:
        time.sleep(0.05)


def in_child(context, function, *arguments):
    child = context.Process(target=function, args=arguments)
    child.start()
    child.join()
    assert child.exitcode == 0


def transfer(first, second, both_began):
    with first:
        both_began()
        with second:  # CROSSED
            pass


def crossed():
    both_began = (lambda: None) if FIXED else threading.Barrier(2).wait
    orders = [(cache_lock, index_lock), (cache_lock, index_lock) if FIXED else (index_lock, cache_lock)]
    for thread in [background(transfer, *order, both_began) for order in orders]:
        thread.join()


def transfer_by_hand(first, second, both_began):
    first.acquire()
    both_began()
    second.acquire()  # BY_HAND
    second.release()
    first.release()


def crossed_by_hand():
    both_began = (lambda: None) if FIXED else threading.Barrier(2).wait
    other = background(transfer_by_hand, cache_lock, index_lock, both_began)
    transfer_by_hand(*((cache_lock, index_lock) if FIXED else (index_lock, cache_lock)), both_began)
    other.join()


def crossed_reentrant():
    locks = [threading.RLock(), threading.RLock()]
    both_began = (lambda: None) if FIXED else threading.Barrier(2).wait
    other = background(transfer_by_hand, *locks, both_began)
    transfer_by_hand(*(locks if FIXED else locks[::-1]), both_began)
    other.join()


class Cache:
    def __init__(self):
        self.lock = threading.RLock() if FIXED else threading.Lock()

    def size(self):
        with self.lock:  # TWICE
            return 0

    def add(self, items):
        for _ in items:
            with self.lock:
                self.size()


def twice():
    Cache().add([1])


def leaked():
    def update():
        if FIXED:
            with cache_lock:
                return
        cache_lock.acquire()

    background(update).join()
    with cache_lock:  # LEAKED
        pass


def flush():
    with cache_lock:  # HELD
        pass


def join_under_lock():
    with cache_lock:
        flusher = background(flush)
        if not FIXED:
            flusher.join()
    flusher.join()


def own_pool():
    with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(2) as second:
        both_began = threading.Barrier(2)

        def load(name):
            both_began.wait()
            return (second if FIXED else pool).submit(len, name).result()  # OWN_POOL

        list(pool.map(load, ["a", "b"]))


def look_up():
    with cache_lock:  # FORKED_LOCK
        pass


def forked_lock():
    taken, forked = threading.Event(), threading.Event()

    def refresh():
        with cache_lock:
            taken.set()
            forked.wait()

    refresher = background(refresh)
    taken.wait()
    child = multiprocessing.get_context("spawn" if FIXED else "fork").Process(target=look_up)
    child.start()
    forked.set()
    refresher.join()
    child.join()


def forked_under_lock():
    with cache_lock:
        in_child(multiprocessing.get_context("spawn" if FIXED else "fork"), look_up)


def forked_pool():
    def decode():
        (ThreadPoolExecutor(1) if FIXED else pool).submit(len, "").result()  # FORKED_POOL

    with ThreadPoolExecutor(1) as pool:
        pool.submit(len, "").result()
        in_child(FORK, decode)


def lock_natively():
    assert ctypes.CDLL(None).pthread_mutex_lock(mutex) == 0  # FORKED_NATIVE


def forked_native():
    libc = ctypes.CDLL(None)
    libc.pthread_mutex_lock(mutex)
    in_child(multiprocessing.get_context("spawn" if FIXED else "fork"), lock_natively)
    libc.pthread_mutex_unlock(mutex)


def unread_pipe():
    child = subprocess.Popen("seq 200000 | cat", shell=True, stdout=subprocess.PIPE)
    if FIXED:
        child.communicate()
    child.wait()  # UNREAD


def produce(results):
    results.put(bytes(1 << 20))


def undrained_queue():
    results = multiprocessing.Queue()
    child = multiprocessing.Process(target=produce, args=(results,))
    child.start()
    if FIXED:
        results.get()
    child.join()  # UNDRAINED


def dead_producer():
    items = queue.Queue()

    def read():
        try:
            items.put(int("header"))
        finally:
            if FIXED:
                items.put(None)

    threading.excepthook = lambda _: None
    background(read)
    items.get()  # PRODUCER


def missing_task_done():
    tasks = queue.Queue()

    def work():
        while tasks.get():
            if FIXED:
                tasks.task_done()

    background(work)
    tasks.put("task")
    tasks.join()  # TASK_DONE
    tasks.put(None)


def consume(tasks):
    while tasks.get():  # SENTINEL
        pass


def missing_sentinel():
    tasks = FORK.Queue()
    child = FORK.Process(target=consume, args=(tasks,))
    child.start()
    tasks.put("task")
    if FIXED:
        tasks.put(None)
    child.join()


def dead_consumer():
    batches = queue.Queue(2)

    def upload():
        while batches.get() and FIXED:
            pass

    background(upload)
    for batch in "a", "b", "c", "d", None:
        batches.put(batch)  # CONSUMER


if __name__ == "__main__":
    case = globals()[sys.argv[1]]
    logging.handlers.QueueListener(queue.Queue()).start()
    if case in (crossed, crossed_reentrant, twice, join_under_lock, own_pool, forked_lock, forked_pool, unread_pipe):
        background(heartbeat)
    if "tqdm" in sys.argv:
        import tqdm

        progress = tqdm.tqdm(file=io.StringIO())
    print("ready", flush=True)
    while True:
        case()
        print("step", flush=True)
