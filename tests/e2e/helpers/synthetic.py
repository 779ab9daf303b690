"""Writes captures of an imagined job, through the real schema, so that their truth is known and never varies."""

import functools
import itertools
import random
import struct
import sys
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from support import ROOT, run

PYTHON, RUNNING, BLOCKED, KERNEL, WINDOW_OVER = 1, 1, 2, 1, 1
START = 10**12


@functools.cache
def chunk_class():
    with tempfile.NamedTemporaryFile() as file:
        run(sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}", f"-o{file.name}", "proto/capture.proto")
        pool = descriptor_pool.DescriptorPool()
        pool.Add(descriptor_pb2.FileDescriptorSet.FromString(file.read()).file[0])
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("gpuprof.v1.Chunk"))


def zstd_frame(data):
    """Of blocks that are stored as they are."""
    size = 1 << 16
    frame = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data))
    for at in range(0, len(data), size):
        block = data[at : at + size]
        frame += struct.pack("<I", len(block) << 3 | (at + size >= len(data)))[:3] + block
    return frame


class Capture:
    """A frame is (function, file, line, the function's first line), and times are in milliseconds."""

    def __init__(self, seed, seconds=20, rate=100, pid=100):
        self.random = random.Random(seed)
        self.length = 1000 * seconds
        self.pid = pid
        self.chunk = chunk_class()(producer=seed + 1, reset=True, begin_ns=START)
        self.chunk.info.rate_hz = rate
        self.chunk.end.reason = WINDOW_OVER
        self.chunk.processes.add(id=1, pid=pid, namespace_pid=pid, command=["python"], python_version="3.12.0")
        self.ticks = [0]
        while self.ticks[-1] < self.length:
            self.ticks.append(self.ticks[-1] + 1000 / rate * self.random.uniform(0.5, 1.5))
        self.changes = []
        self.strings, self.frames, self.stacks, self.kernels = {}, {}, {}, {}
        self.events = None
        self.last_start = 0

    def string(self, text):
        if text not in self.strings:
            self.strings[text] = len(self.strings) + 1
            self.chunk.strings.append(text.encode(errors="surrogateescape"))
        return self.strings[text]

    def stack(self, frames):
        if frames and frames not in self.stacks:
            parent = self.stack(frames[:-1])
            if frames[-1] not in self.frames:
                self.frames[frames[-1]] = len(self.frames) + 1
                name, file, line, first = frames[-1]
                name, file = self.string(name), self.string(file)
                self.chunk.frames.add(
                    kind=PYTHON, name=name, qualified_name=name, file=file, line=line, function_line=first
                )
            self.stacks[frames] = len(self.stacks) + 1
            self.chunk.stack_parents.append(parent)
            self.chunk.stack_frames.append(self.frames[frames[-1]])
        return self.stacks.get(frames, 0)

    def thread(self, name, loop, activity=RUNNING, jitter=0.2):
        """Repeats `loop`, of (stack, time) or (stack, time, kernel, its time). The first thread is the main one."""
        number = len(self.chunk.threads) + 1
        tid = self.pid + number - 1
        self.chunk.threads.add(id=number, process=1, tid=tid, namespace_tid=tid, name=name)
        time, tick = -self.random.uniform(0, 100), 1
        for frames, length, *kernel in itertools.cycle(loop) if isinstance(loop, list) else loop:
            if kernel and time >= 0:
                self.launch(tid, frames, time, kernel[0], kernel[1] * self.random.lognormvariate(0, jitter))
            time += length * self.random.lognormvariate(0, jitter)
            if self.ticks[tick] <= time:
                self.changes.append((tick - 1, number, self.stack(frames), activity))
            while self.ticks[tick] <= time:
                tick += 1
                if tick == len(self.ticks):
                    return self
        return self

    def launch(self, tid, frames, time, name, length):
        events = self.events = self.events or self.chunk.events.add(process=1)
        if name not in self.kernels:
            self.kernels[name] = len(self.kernels)
            events.types.add(kind=KERNEL, name=self.string(name))
        start = START + round(time * 1e6)
        events.type.append(self.kernels[name])
        events.stack.append(self.stack(frames))
        events.tid.append(tid)
        events.start_delta.append(start - self.last_start)
        events.duration_ns.append(round(length * 1e6))
        events.id_delta.append(1)
        events.amount.append(0)
        self.last_start = start

    def save(self, name, unsampled=0):
        """`unsampled` is the share of the time before each tick that it does not stand for."""
        samples = self.chunk.samples
        intervals = [round((end - start) * 1e6) for start, end in itertools.pairwise(self.ticks)]
        samples.unsampled_ns.extend(round(interval * unsampled) for interval in intervals)
        samples.weight_ns.extend(interval - round(interval * unsampled) for interval in intervals)
        self.chunk.end_ns = START + sum(intervals)
        last = 0
        for tick, thread, stack, activity in sorted(self.changes):
            samples.tick_delta.append(tick - last)
            samples.thread.append(thread)
            samples.stack.append(stack)
            samples.activity.append(activity)
            samples.holds_gil.append(False)
            samples.syscall.append(0)
            last = tick
        frame = zstd_frame(self.chunk.SerializeToString())
        Path(name).write_bytes(b"\x89GPUPROF" + struct.pack("<I4sI", 1, b"CHNK", len(frame)) + frame)
        return name
