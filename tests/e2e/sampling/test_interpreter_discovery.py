"""The interpreter is found by what is mapped and alive, wherever it is."""

import json
import os
import shutil
import sys
import textwrap
from pathlib import Path

import interpreters
import pytest
from support import (
    AS_NOBODY,
    DEBIAN,
    GPUPROF,
    PROGRAMS,
    SLEEPER,
    children_of,
    dump,
    folded,
    function_names,
    gpuprof,
    gpuprof_command,
    names,
    report,
    run,
    stack_of,
    wait_asleep,
)

NAP = textwrap.dedent(SLEEPER)


def config(python, *keys):
    return json.loads(
        run(python, "-c", f"import sysconfig as s, json; print(json.dumps(s.get_config_vars(*{keys})))").stdout
    )


def assert_naps(pid):
    wait_asleep(pid)
    stack = stack_of(dump(pid), pid)
    assert names(stack, "python") == ["<module>", "nap"]
    assert "[unwind failed]" not in names(stack)


def test_a_renamed_stripped_and_deleted_binary(processes, python):
    (prefix,) = config(python, "prefix")
    run("strip", "-o", "renamed", python.resolve())
    environment = {**os.environ, "PYTHONHOME": prefix, "LD_LIBRARY_PATH": f"{prefix}/lib"}
    target = processes.ready("./renamed", "-c", NAP, env=environment)
    assert_naps(target.pid)
    os.unlink("renamed")
    assert_naps(target.pid)


@pytest.mark.parametrize("linking", ["shared", "static"])
@pytest.mark.parametrize("name", ["debian", "pyenv-3.8", "pyenv-3.10", "pyenv-3.12", "pyenv-3.13"])
def test_python_embedded_with_its_own_allocator(processes, name, linking):
    keys = "prefix", "LIBPL", "LIBRARY", "LIBDIR", "LDLIBRARY"
    prefix, static_folder, static, shared_folder, shared = config(interpreters.find(name), *keys)
    if linking == "shared":
        flags = [f"{shared_folder}/{shared}", f"-Wl,-rpath,{shared_folder}"]
    else:
        # Stripped and exporting nothing, it has not one symbol of Python's.
        flags = [f"{static_folder}/{static}", "-no-pie", "-s", "-lexpat", "-lz"]
    run("g++", "-o", "host", PROGRAMS / "libembedder.a", flags)
    target = processes.ready("./host", NAP, env={**os.environ, "PYTHONHOME": prefix, "LD_PRELOAD": "libjemalloc.so.2"})
    assert "jemalloc" in Path(f"/proc/{target.pid}/maps").read_text()
    assert_naps(target.pid)


def test_a_library_replaced_since_the_start(processes, folder, public_gpuprof):
    library_folder, soname = config(DEBIAN, "LIBDIR", "INSTSONAME")
    shutil.copy(f"{library_folder}/{soname}", folder)
    run("g++", "-o", "host", PROGRAMS / "libembedder.a", soname, f"-Wl,-rpath,{folder}")
    target = processes.ready(AS_NOBODY, "./host", NAP)
    os.unlink(soname)
    shutil.copy(PROGRAMS / "libcallbacks.so", soname)
    assert_naps(target.pid)

    # Without privileges the old file is out of reach, and its memory has to do.
    printed = run(AS_NOBODY, gpuprof_command("dump", "-p", target.pid, "--json", binary=public_gpuprof)).stdout
    stack = stack_of(json.loads(printed), target.pid)
    assert names(stack, "python") == ["<module>", "nap"]
    assert "[unwind failed]" not in names(stack)


def test_a_second_libpython_that_was_never_initialised(processes, python):
    library_folder, soname = config(DEBIAN, "LIBDIR", "INSTSONAME")
    shutil.copy(f"{library_folder}/{soname}", "second.so")
    assert_naps(processes.ready(python, "-c", "import ctypes; ctypes.CDLL('./second.so')" + NAP).pid)


def test_a_pyinstaller_bundle(processes):
    Path("app.py").write_text(NAP)
    run(
        sys.executable,
        "-m",
        "PyInstaller",
        "--onefile",
        "app.py",
        env={**os.environ, "PYINSTALLER_CONFIG_DIR": "cache"},
    )
    loader = processes.ready("dist/app")
    (pid,) = children_of(loader.pid)
    wait_asleep(pid)
    dumped = dump(loader.pid)
    assert [process["pid"] for process in dumped["processes"]] == [pid]
    assert names(stack_of(dumped, pid), "python") == ["<module>", "nap"]


def test_a_target_in_other_namespaces_has_both_pids(processes, root, python):
    """Its library exists only in its own mount namespace."""
    os.mkdir("private")
    source = (
        "import ctypes, threading; threading.Thread(target=threading.Event().wait, name='second').start()\n"
        "def nap(sleep=ctypes.CDLL('private/hidden.so').native_sleep): print('ready', flush=True); sleep()\nnap()"
    )
    script = f'mount -t tmpfs none private && cp {PROGRAMS}/libcallbacks.so private/hidden.so && exec {python} -c "$0"'
    outer = processes.ready("unshare", "-mpnUf", "--map-root-user", "--mount-proc", "sh", "-c", script, source)
    (pid,) = children_of(outer.pid)
    wait_asleep(pid)

    dumped = dump(outer.pid)
    assert [(p["pid"], p["namespace_pid"]) for p in dumped["processes"]] == [(pid, 1)]
    assert {"nap", "native_sleep"} <= set(names(stack_of(dumped, pid)))
    assert "wait" in names(stack_of(dumped, "second"))
    assert f"Process {pid}:" in (text := gpuprof("dump", "-p", pid).stdout) and "pid 1 in its namespace" in text


def test_a_target_in_a_chroot(processes, root):
    os.makedirs("jail/usr")
    for name in ("lib", "lib64"):
        os.symlink(f"usr/{name}", f"jail/{name}")
    script = f'mount --bind -o ro /usr jail/usr && exec chroot jail {DEBIAN} -c "$0"'
    assert_naps(processes.ready("unshare", "-m", "sh", "-c", script, NAP).pid)


def test_a_process_that_is_still_starting(processes):
    target = processes.start("sh", "-c", f'sleep 0.5; exec {DEBIAN} -c "$0"', NAP)
    gpuprof("capture", "-p", target.pid, "-d", 1, "-o", "job.gpuprof")
    assert any("nap" in function_names(stack) for stack in folded("job.gpuprof"))


def test_from_start_through_an_exec_to_the_end(python):
    Path("second.py").write_text("import atexit, time\ndef goodbye(): time.sleep(0.3)\natexit.register(goodbye)\n")
    first = f"import os, time\ndef hello(): time.sleep(0.3)\nhello()\nos.execv('{python}', ['python', 'second.py'])"
    gpuprof("run", "-r", 2000, "--max-pause", 100, "-o", "job.gpuprof", "--", DEBIAN, "-c", first)

    one, two = report("job.gpuprof")["processes"]
    assert one["pid"] == two["pid"] and two["command"] == ["python", "second.py"]
    stacks = [function_names(stack) for stack in folded("job.gpuprof", "--no-native")]
    assert ["<module>", "hello"] in stacks and ["goodbye"] in stacks


def test_a_process_that_execs_all_the_time_gives_no_false_refusal():
    Path("again.sh").write_text(
        '[ "$1" = 0 ] && exec "$2" -c "import time; time.sleep(0.3)"; exec sh again.sh $(($1 - 1)) "$2"'
    )
    said = gpuprof("run", "-r", 5000, "-o", "job.gpuprof", "--", "sh", "again.sh", 3000, DEBIAN).stderr
    assert said == "Saved job.gpuprof\n"
    assert len(report("job.gpuprof")["processes"]) == 1


def test_a_rank_that_is_set_late_and_its_launcher():
    Path("rank.py").write_text("import os, time; time.sleep(0.6); os.environ['RANK'] = '2'; os.fork(); time.sleep(1.5)")
    gpuprof(
        "run", "-o", "job.gpuprof", "--", DEBIAN, "-c", f"import subprocess; subprocess.run(['{DEBIAN}', 'rank.py'])"
    )
    ranks = [(p["role"], p["rank"]) for p in report("job.gpuprof")["processes"] if p["command"][-1] == "rank.py"]
    assert ranks[-2:] == [("rank", 2), ("rank", 2)]
    assert report("job.gpuprof")["processes"][0]["role"] == "launcher"


def test_the_whole_tree_is_followed(python):
    Path("job.py").write_text(
        textwrap.dedent("""
        import multiprocessing, os, time
        def fork(): time.sleep(0.4)
        def spawn(): time.sleep(0.4)
        def forkserver(): time.sleep(0.4)
        if __name__ == "__main__":
            os.system("sleep 0.1")
            children = [multiprocessing.get_context(f.__name__).Process(target=f) for f in (fork, spawn, forkserver)]
            for child in children: child.start()
            for child in children: child.join()
        """)
    )
    # On a full machine one long pause can put off the next sample for longer than a child lives.
    printed = gpuprof(
        "run", "--no-native", "-o", "job.gpuprof", "--", "sh", "-c", f"sleep 0.1; sh -c '{python} job.py; true'; true"
    )
    assert "warning" not in printed.stderr
    leaves = {function_names(stack)[-1] for stack in folded("job.gpuprof", "--no-native")}
    assert {"fork", "spawn", "forkserver"} <= leaves
    assert all("python" in process["command"][0] for process in report("job.gpuprof")["processes"])


def test_no_subprocesses(processes):
    target = processes.python(
        DEBIAN, "import os, time\nif os.fork() == 0: print('ready', flush=True)\ntime.sleep(1000)"
    )
    assert len(dump(target.pid)["processes"]) == 2
    assert len(dump(target.pid, "--no-subprocesses")["processes"]) == 1


def test_ps_and_all(root):
    """In a pid namespace, so that they see only what the test started."""
    script = f"""
        mkfifo ready
        RANK=3 SLURM_JOB_ID=77 {DEBIAN} -c "$0" > ready & read line < ready
        {DEBIAN} -c "import os; os.environ['OMPI_COMM_WORLD_RANK'] = '4'$0" > ready & read line < ready
        sleep 1000 &
        {GPUPROF} ps --no-daemon --json > ps.json && {GPUPROF} ps --no-daemon > ps.txt &&
        {GPUPROF} capture --no-daemon --all -d 0.3 -o all.gpuprof
    """
    run("unshare", "-pf", "--mount-proc", "sh", "-c", script, NAP)
    listed = json.loads(Path("ps.json").read_text())["processes"]
    assert [(p["rank"], p["job"], p["role"]) for p in listed] == [(3, "77", "rank"), (4, "", "rank")]
    header, first, _ = (line.split() for line in Path("ps.txt").read_text().splitlines())
    assert dict(zip(header, first, strict=False))["JOB"] == "77"
    assert {row["name"] for row in report("all.gpuprof", "--by", "rank")["rows"]} == {"rank 3", "rank 4"}
