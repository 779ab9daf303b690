"""Healthy jobs that stand still, and look like those of deadlocks.py. Usage: CASE. It runs on Python 3.8 and later."""

import asyncio
import contextlib
import multiprocessing
import os
import queue
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

LONG = 1000
FORK = multiprocessing.get_context("fork")
lock = threading.Lock()


def background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def consume(tasks):
    while tasks.get():
        pass


def take_lock_after(holder):
    background(holder)
    while not lock.locked():
        time.sleep(0.01)
    with lock:
        pass


def parked():
    threads, processes, tasks = ThreadPoolExecutor(2), ProcessPoolExecutor(2), queue.Queue()
    for pool in processes, threads:
        pool.submit(len, "").result()
    background(consume, tasks)
    threading.Event().wait()


def parked_on_a_pipe():
    reader, writer = os.pipe()
    signal.signal(signal.SIGTERM, lambda *_: os.write(writer, b"x"))
    os.read(reader, 1)


def event_loop():
    async def serve():
        await asyncio.get_running_loop().run_in_executor(None, len, "")
        await (await asyncio.start_server(lambda *_: None, "127.0.0.1", 0)).serve_forever()

    asyncio.run(serve())


def socket_server():
    requests = queue.Queue()
    server = socketserver.TCPServer(("127.0.0.1", 0), lambda *request: requests.put(request))
    background(server.serve_forever)
    consume(requests)


def socket_feeds_workers():
    tasks = FORK.Queue()
    FORK.Process(target=consume, args=(tasks,), daemon=True).start()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        background(lambda: tasks.put(listener.accept()[1])).join()


def standard_input():
    lines = queue.Queue()
    reader, _ = os.pipe()
    os.dup2(reader, 0)
    background(lambda: lines.put(input()))
    consume(lines)


def signals_bring_work():
    tasks = queue.SimpleQueue()
    signal.signal(signal.SIGUSR1, lambda *_: tasks.put("reload"))
    consume(tasks)


def timer():
    tasks = queue.Queue()
    threading.Timer(LONG, tasks.put, [None]).start()
    consume(tasks)


def holder_sleeps():
    def hold():
        lock.acquire()
        time.sleep(LONG)
        lock.release()

    take_lock_after(hold)


def holder_works():
    def hold():
        with lock:
            while True:
                sum(range(1000))
                time.sleep(0.01)

    # The frame below is left with a stale pointer to the lock's __exit__.
    with contextlib.suppress(KeyError), lock:
        raise KeyError
    take_lock_after(hold)


def holder_waits_for_child():
    def hold():
        with lock:
            subprocess.run(["sleep", str(LONG)])

    take_lock_after(hold)


def lock_lent_out():
    def hold():
        lock.acquire()
        time.sleep(LONG)

    with lock:
        lock.release()
        background(hold)
        while not lock.locked():
            time.sleep(0.01)
        lock.acquire()


def nested_pools():
    with ThreadPoolExecutor(1) as outer, ThreadPoolExecutor(1) as inner:
        inner.submit(time.sleep, LONG)
        outer.submit(lambda: inner.submit(len, "").result()).result()


def pool_with_a_busy_thread():
    with ThreadPoolExecutor(2) as pool:
        pool.submit(time.sleep, LONG)
        pool.submit(lambda: pool.submit(len, "").result()).result()


def slow_child():
    subprocess.Popen(f"sleep {LONG} | cat", shell=True, stdout=subprocess.PIPE).wait()


def slow_reader():
    child = subprocess.Popen(["seq", "2000000"], stdout=subprocess.PIPE)

    def forward():
        for _ in child.stdout:
            time.sleep(0.05)

    background(forward)
    child.wait()


def slow_task():
    with multiprocessing.Pool(2) as pool:
        pool.map(time.sleep, [LONG])


def slow_consumer():
    def drain():
        time.sleep(LONG)
        consume(batches)

    batches = FORK.Queue()
    child = FORK.Process(target=drain)
    child.start()
    batches.put(bytes(1 << 20))
    child.join()


def pool_after_fork():
    child = FORK.Process(target=lambda: ThreadPoolExecutor(1).submit(time.sleep, LONG).result())
    child.start()
    child.join()


if __name__ == "__main__":
    print("ready", flush=True)
    globals()[sys.argv[1]]()
