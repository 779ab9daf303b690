"""A daemon with its log in a file, and gRPC's own Python client for it."""

import contextlib
import functools
import importlib
import sys
import tempfile
from pathlib import Path

import grpc
import pytest
from support import GPUPROFD, ROOT, TIMEOUT, run, wait_until

AS_OTHER = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]

RANDOM_STACK = """
    import os, time
    def call_under_random_names(leaf):
        names = ["f" + os.urandom(100).hex() for _ in range(200)]
        scope = {"leaf": leaf}
        exec("".join(f"def {name}(): {callee}()\\n" for name, callee in zip(names, names[1:] + ["leaf"])), scope)
        scope[names[0]]()
"""
# Every capture of it takes a little over 20 KiB.
BULKY = RANDOM_STACK + '    call_under_random_names(lambda: (print("ready", flush=True), time.sleep(1000)))'
# Its captures grow by several hundred KiB a second.
GROWING = (
    RANDOM_STACK + '    print("ready", flush=True)\n    while True: call_under_random_names(lambda: time.sleep(0.03))'
)


@functools.cache
def generated():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}", "--python_out=.", "--grpc_python_out=."]
        run(protoc, "proto/capture.proto", "proto/control.proto", cwd=folder)
        patch.syspath_prepend(folder)
        return importlib.import_module("proto.control_pb2"), importlib.import_module("proto.control_pb2_grpc")


def refusal(call, *arguments, **fields):
    """The status of a call that must fail."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **fields)
    return caught.value.code().name, caught.value.details()


def data_of(events):
    return b"".join(event.data for event in events)


class Daemon:
    """`store` and `limits` are sections of its configuration."""

    def __init__(self, processes, prefix=(), **sections):
        self.socket = Path("gpuprofd.sock").absolute()
        self.state = Path("state").absolute()
        self.store = self.state / "captures"
        self.messages = generated()[0]
        Path("gpuprofd.toml").write_text(
            "".join(
                f"[{name}]\n" + "".join(f"{key} = {value!r}\n" for key, value in section.items())
                for name, section in sections.items()
            )
        )
        flags = ["--socket", self.socket, "--state-dir", self.state, *["--config", "gpuprofd.toml"] * bool(sections)]
        with open("gpuprofd.log", "w") as log:
            self.process = processes.start(prefix, GPUPROFD, flags, stderr=log)
        self.pid = self.process.pid
        wait_until(lambda: "listening" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.channel = self.connect()
        self.stub = generated()[1].ControlStub(self.channel)

    def connect(self):
        options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
        return grpc.insecure_channel(f"unix://{self.socket}", options=options)

    def log(self):
        return Path("gpuprofd.log").read_text()

    def call(self, method, **fields):
        return getattr(self.stub, method)(getattr(self.messages, f"{method}Request")(**fields), timeout=TIMEOUT)

    def begin(self, pid, seconds=0, **fields):
        """A capture's id, and the rest of its stream."""
        fields = {"no_native": True, "no_agent": True, "duration_ns": int(seconds * 1e9), **fields}
        events = self.call("Capture", **{"targets": {"pids": [pid]}, **fields})
        return next(events).capture_id, events

    def capture(self, pid, seconds=0.02, **fields):
        """Returns its id at the end of its stream."""
        capture_id, events = self.begin(pid, seconds, **fields)
        data_of(events)
        return capture_id

    def detach(self, pid, seconds=0, **fields):
        return self.capture(pid, seconds, detach=True, **fields)

    def fetch(self, capture_id, **fields):
        return data_of(self.call("FetchCapture", capture_id=capture_id, **fields))

    def fetch_to_file(self, capture_id):
        Path("fetched.gpuprof").write_bytes(self.fetch(capture_id))
        return "fetched.gpuprof"

    def stop(self, capture_id):
        self.call("StopCapture", capture_id=capture_id)

    def delete(self, capture_id):
        self.call("DeleteCapture", capture_id=capture_id)

    def listed(self):
        return {capture.id: capture for capture in self.call("ListCaptures").captures}

    def state_of(self, capture_id):
        return self.messages.StoredCapture.State.Name(self.listed()[capture_id].state)

    def wait_for_end(self, capture_id):
        wait_until(lambda: self.state_of(capture_id) != "RUNNING")
        return self.state_of(capture_id)

    def descriptors(self):
        targets = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):  # It has been closed since.
                targets.append(str(link.readlink()))
        return targets

    def holds(self, pid):
        return any(f"{link}/".startswith(f"/proc/{pid}/") for link in self.descriptors())

    def end(self, signal):
        self.process.send_signal(signal)
        self.process.wait(TIMEOUT)
        self.channel.close()
