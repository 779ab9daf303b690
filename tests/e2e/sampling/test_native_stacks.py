"""Native frames, in their true order among Python's."""

import os
import platform
import sys
from pathlib import Path

import pytest
from support import (
    DEBIAN,
    PROGRAMS,
    capture,
    dump,
    folded,
    function_names,
    interrupt,
    is_subsequence,
    names,
    report,
    run,
    stack_of,
    syscall,
    wait_asleep,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("sampler")

CALLBACKS = PROGRAMS / "libcallbacks.so"


def native_samples(processes, pid):
    """At least one. A thread that waits long for a CPU is late for its stop, and that sample says so instead."""

    def stacks():
        return [stack for stack in map(function_names, folded("capture.gpuprof")) if "[no native stack]" not in stack]

    profiler = processes.profiler(pid)
    wait_until(stacks)
    interrupt(profiler)
    return stacks()


@pytest.mark.parametrize("leaf", ["native_spin", "native_sleep"])
def test_callbacks_alternate_with_python(processes, python, leaf):
    target = processes.python(
        python,
        f"""
        import ctypes
        library, Callback = ctypes.CDLL("{CALLBACKS}"), ctypes.CFUNCTYPE(None)
        def outer(): library.first_hop(Callback(middle))
        def middle(): helper()
        def helper(): library.second_hop(Callback(inner))
        def inner():
            print("ready", flush=True)
            library.{leaf}()
        outer()
        """,
    )
    expected = ["<module>", "outer", "first_hop", "middle", "helper", "second_hop", "inner", leaf]
    stack = wait_until(lambda: leaf in (found := names(stack_of(dump(target.pid), target.pid))) and found)
    assert [name for name in stack if name in expected] == expected
    assert "[unwind failed]" not in stack
    for sampled in native_samples(processes, target.pid):
        assert [name for name in sampled if name in expected] == expected


@pytest.mark.alone
def test_a_thread_without_python_is_included(processes):
    target = processes.python(
        DEBIAN,
        f"""
        import ctypes, time
        ctypes.CDLL("{CALLBACKS}").start_native_thread()
        time.sleep(0.1); print("ready", flush=True); time.sleep(1000)
        """,
    )
    stack = stack_of(dump(target.pid), "pure-native")
    assert is_subsequence(["pure_native_thread", "native_sleep"], names(stack))
    assert (stack["state"], stack["syscall"]) == ("blocked", syscall("pause"))
    assert names(stack_of(dump(target.pid, "--no-native"), "pure-native")) == ["[no Python frames]"]


def test_a_signal_handler_sits_on_what_it_interrupted(processes):
    target = processes.python(
        DEBIAN,
        f"""
        import ctypes
        spin = ctypes.CDLL("{CALLBACKS}").spin_in_handler
        print("ready", flush=True); spin()
        """,
    )
    stack = wait_until(lambda: "native_spin" in (found := names(stack_of(dump(target.pid), target.pid))) and found)
    assert is_subsequence(["<module>", "spin_in_handler", "spinning_handler", "native_spin"], stack)
    assert "[gap]" not in stack
    assert {tuple(found[-3:]) for found in native_samples(processes, target.pid)} == {tuple(stack[-3:])}


@pytest.mark.parametrize("through_pointer", [False, True])
@pytest.mark.alone
def test_code_without_an_unwind_entry_gets_its_true_caller(processes, through_pointer):
    # A link register tells the caller for certain, where a scan of the stack can only find one that fits.
    between = ["[gap]"] if through_pointer and platform.machine() != "aarch64" else []
    target = processes.python(
        DEBIAN,
        f"""
        import ctypes
        drive = ctypes.CDLL("{PROGRAMS / "libno_unwind_entry.so"}").drive
        print("ready", flush=True); drive({through_pointer})
        """,
    )
    stacks = [function_names(stack) for stack in folded(capture(target.pid))]
    in_kernel = [stack for stack in stacks if stack[-1] == "bare_kernel"]
    assert in_kernel
    for stack in in_kernel:
        assert stack[stack.index("drive") :] == ["drive", "true_caller", *between, "bare_kernel"]


def test_cython_frames_lie_between_pythons(processes):
    Path("compiled.pyx").write_text("def hop(callback):\n    return [callback()]\n")
    run(Path(sys.executable).with_name("cythonize"), "-3", "-i", "compiled.pyx", env={**os.environ, "CFLAGS": "-O1 -g"})
    target = processes.python(
        DEBIAN,
        """
        import time, compiled
        def inner(): print("ready", flush=True); time.sleep(1000)
        def outer(): compiled.hop(inner)
        outer()
        """,
    )
    wait_asleep(target.pid)
    assert is_subsequence(["outer", "compiled.hop", "inner"], names(stack_of(dump(target.pid), target.pid)))


def test_a_library_loaded_during_the_capture_is_named(processes):
    target = processes.python(
        DEBIAN, f"import ctypes; print('ready', flush=True); input(); ctypes.CDLL('{CALLBACKS}').native_spin()"
    )
    processes.profiler(target.pid)
    target.stdin.write("\n")
    target.stdin.flush()
    wait_until(lambda: any(row["name"] == "native_spin" for row in report("capture.gpuprof")["rows"]))


def test_a_damaged_library_gives_question_marks(processes):
    library = bytearray(CALLBACKS.read_bytes())
    library[40:48] = (2**40).to_bytes(8, "little")  # Where the section headers are. The loader ignores them.
    Path("damaged.so").write_bytes(library)
    target = processes.python(
        DEBIAN, "import ctypes; nap = ctypes.CDLL('./damaged.so').native_sleep; print('ready', flush=True); nap()"
    )
    wait_asleep(target.pid)
    (stack,) = folded(capture(target.pid))
    assert is_subsequence(["<module>", "??"], function_names(stack))
    assert "?? (damaged.so)" in stack
