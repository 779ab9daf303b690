"""A target that cannot be sampled gets a message with its true cause, and the fix for that cause."""

import os
import re
from pathlib import Path

import interpreters
import pytest
from support import (
    AS_NOBODY,
    DEBIAN,
    MISSING_PID,
    PROGRAMS,
    SLEEPER,
    SPINNER,
    folded,
    function_names,
    gpuprof,
    gpuprof_command,
    report,
    run,
    status_of,
    wait_until,
)

PTRACE, PROCESS_VM_READV, BPF = 101, 310, 321


def assert_refused(pid, cause, fix, prefix=(), binary=None):
    """Both `capture` and `doctor` say it, and no file is left."""
    chosen = {"binary": binary} if binary else {}
    said = run(prefix, gpuprof_command("capture", "-p", pid, "-o", "out.gpuprof", **chosen), status=1).stderr
    assert re.search(f"{cause}.*\n  fix: .*{fix}", said), said
    assert not Path("out.gpuprof").exists()
    said = run(prefix, gpuprof_command("doctor", "-p", pid, **chosen), status=1).stdout
    assert re.search(f"FAILED .*{cause}.*\n +fix: .*{fix}", said), said


UNDER_FILTER = """
import ctypes, os, struct, sys
program = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (0x06, 0, 0, 0x50001), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
prctl, no_new_privileges, seccomp = ctypes.CDLL(None).prctl, 38, 22
assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
assert prctl(seccomp, 2, struct.pack("HP", len(program), ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def forbid(syscall):
    """A prefix that makes one system call fail with EPERM, as a container's profile does."""
    return [DEBIAN, "-c", UNDER_FILTER, syscall]


def test_a_missing_pid():
    assert_refused(MISSING_PID, "there is no process", "gpuprof ps")


def test_a_process_that_is_not_python(processes):
    assert_refused(processes.start("sleep", 1000).pid, r"\(sleep\) is not a Python process", "gpuprof ps")


def test_a_process_that_has_exited(processes):
    zombie = processes.start("true")
    os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
    assert_refused(zombie.pid, "has exited", "gpuprof run")


def test_a_process_that_has_lost_its_main_thread(processes):
    source = "import ctypes, threading; threading.Timer(1000, id).start(); print('ready', flush=True); ctypes.CDLL(None).syscall(60)"
    target = processes.python(DEBIAN, source)
    wait_until(lambda: status_of(target.pid)["State"].startswith("Z"))
    assert_refused(target.pid, "the main thread of process .* has exited", "keep the main thread alive")


def test_a_thread_id(processes):
    target = processes.python(DEBIAN, "import threading; threading.Timer(1000, id).start(); print('ready', flush=True)")
    tid = max(set(map(int, os.listdir(f"/proc/{target.pid}/task"))) - {target.pid})
    assert_refused(tid, "is a thread of", f"--pid {target.pid}")


@pytest.mark.parametrize("series", ["2.7", "3.7"])
def test_a_python_that_is_too_old(processes, series):
    source = "import os, time; os.write(1, b'ready\\n'); time.sleep(1000)"
    assert_refused(
        processes.python(interpreters.find(f"pyenv-{series}"), source).pid, f"Python {series}", "3.8 to 3.15"
    )


def test_a_python_from_the_future(processes):
    target = processes.python(
        DEBIAN,
        """
        import ctypes, time
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(ctypes.addressof(ctypes.c_ulong.in_dll(ctypes.pythonapi, "Py_Version")))
            memory.write((0x036301F0).to_bytes(8, "little"))
        print("ready", flush=True); time.sleep(1000)
        """,
    )
    assert_refused(target.pid, r"Python 3\.99\.1", "newer gpuprof")


def test_another_user(processes, public_gpuprof):
    assert_refused(processes.python(DEBIAN, SLEEPER).pid, "another user", "sudo", AS_NOBODY, public_gpuprof)


def test_a_process_that_is_not_dumpable(processes, public_gpuprof):
    target = processes.python([*AS_NOBODY, DEBIAN], "    import ctypes; ctypes.CDLL(None).prctl(4, 0)" + SLEEPER)
    assert_refused(target.pid, "not dumpable", "sudo", AS_NOBODY, public_gpuprof)


def test_a_container_without_the_capability(processes, root):
    target = processes.python([*AS_NOBODY, DEBIAN], SLEEPER)
    without = ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]
    assert_refused(target.pid, "lacks CAP_SYS_PTRACE", "--cap-add SYS_PTRACE", without)


def test_yama(processes, public_gpuprof, folder):
    target = processes.python([*AS_NOBODY, DEBIAN], SLEEPER)
    prefix = AS_NOBODY
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if not scope.exists() or scope.read_text() != "1\n":
        simulate = f"""mount -t tmpfs none /proc/sys/kernel && mkdir {scope.parent} && echo 1 > {scope} &&
            cp {PROGRAMS}/libyama_shim.so . && LD_PRELOAD={folder}/libyama_shim.so exec "$@" """
        prefix = ["unshare", "-m", "sh", "-c", simulate, "sh", *AS_NOBODY]
    assert_refused(target.pid, "Yama's ptrace_scope is 1", "gpuprof run", prefix, public_gpuprof)


def test_seccomp_against_reading(processes):
    target = processes.python(DEBIAN, SLEEPER)
    assert_refused(target.pid, "seccomp filter forbids process_vm_readv", "allow", forbid(PROCESS_VM_READV))


def assert_python_stacks_only(pid, cause, prefix=()):
    assert cause in run(prefix, gpuprof_command("capture", "-p", pid, "-d", 0.3, "-o", "out.gpuprof")).stderr
    assert [function_names(stack) for stack in folded("out.gpuprof")] == [["<module>", "spin", "[no native stack]"]]
    quality = report("out.gpuprof")["quality"]
    assert quality["native_missing"] == quality["samples"]
    assert re.search(f"limited .*{re.escape(cause)}", run(prefix, gpuprof_command("doctor", "-p", pid)).stdout)


def test_seccomp_against_stopping(processes, ptrace):
    target = processes.python(DEBIAN, SPINNER)
    assert_python_stacks_only(target.pid, "seccomp filter forbids ptrace", forbid(PTRACE))


def test_another_tracer(processes, ptrace):
    target = processes.python(DEBIAN, SPINNER)
    seize = f"    import ctypes; assert ctypes.CDLL(None).ptrace(0x4206, {target.pid}, None, None) == 0"
    tracer = processes.python(DEBIAN, seize + SLEEPER)
    assert_python_stacks_only(target.pid, f"(pid {tracer.pid}) is tracing it")


def test_a_refusal_of_bpf_falls_back_on_ptrace_with_a_note(processes, bpf):
    target, filtered = processes.python(DEBIAN, SPINNER), forbid(BPF)
    flags = ["-p", target.pid, "-d", 0.3, "-o", "out.gpuprof"]
    said = run(filtered, gpuprof_command("capture", flags, "--sampler", "bpf"), status=1).stderr
    assert re.search("refused the BPF sampler.*\n  fix: allow bpf", said) and not Path("out.gpuprof").exists()

    assert re.search("refused the BPF sampler.* are stopped", run(filtered, gpuprof_command("capture", flags)).stderr)
    quality = report("out.gpuprof")["quality"]
    assert quality["sampler"] == "ptrace" and quality["stops"] > 0 and quality["native_rooted"] > 0
    assert re.search("limited +BPF .*refused.*\n +fix: allow bpf", run(filtered, gpuprof_command("doctor")).stdout)


@pytest.mark.parametrize("capabilities", ["", "+bpf", "+bpf,+perfmon"])
def test_bpf_takes_two_capabilities(processes, public_gpuprof, bpf, capabilities):
    target = processes.python([*AS_NOBODY, DEBIAN], SPINNER)
    prefix = AS_NOBODY + [f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"] * bool(capabilities)
    run(prefix, gpuprof_command("capture", "-p", target.pid, "-d", 0.3, "-o", "out.gpuprof", binary=public_gpuprof))
    result, has_both = report("out.gpuprof"), "perfmon" in capabilities
    assert (result["quality"]["sampler"], result["warnings"]) == ("bpf" if has_both else "ptrace", [])
    said = run(prefix, gpuprof_command("doctor", binary=public_gpuprof)).stdout
    assert re.search("ok +BPF" if has_both else "limited +BPF .*CAP_BPF and CAP_PERFMON.*\n +fix: .*gpuprofd", said)


def test_some_targets_failing_is_partial(processes):
    target = processes.python(DEBIAN, SLEEPER)
    said = gpuprof("capture", "-p", f"{target.pid},{MISSING_PID}", "-d", 0.2, "-o", "out.gpuprof", status=3).stderr
    assert "there is no process" in said
    assert report("out.gpuprof")["quality"]["samples"] > 0


def test_doctor_on_a_healthy_target(processes):
    target = processes.python(DEBIAN, SLEEPER)
    assert re.search(f"ok .*process {target.pid} runs Python 3", gpuprof("doctor", "-p", target.pid).stdout)
