"""What tools/package writes, and `cmake --install`, used outside the checkout."""

import json
import os
import re
import sys
from pathlib import Path

import interpreters
import pytest
import yaml
from installations import check_capture, kubernetes_objects, packages, run_without_timeout, start_cuda_job
from support import DEBIAN, GPUPROF, GPUPROFD, ROOT, gpuprof, gpuprof_command, report, run, wait_until

# The first test to need the packages builds them.
pytestmark = [pytest.mark.long, pytest.mark.alone, pytest.mark.timeout(900)]

AGENT = "lib/gpuprof/libgpuprof_agent.so"
# What Ubuntu 22.04 has.
NEWEST = {"GLIBC": (2, 35), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13)}
SYSTEM_LIBRARIES = {"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "libstdc++.so.6", "libgcc_s.so.1"}


@pytest.fixture(scope="module")
def archive():
    return packages()["bundle"]


@pytest.fixture(scope="module")
def bundle(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked").resolve()
    run("tar", "-C", folder, "-xf", archive)
    (top,) = folder.iterdir()
    return top


def test_its_name_and_size(archive, bundle):
    version = run(GPUPROF, "--version").stdout.split()[-1]
    assert archive.name == f"gpuprof-{version}-linux-x86_64.tar.gz" == f"{bundle.name}.tar.gz"
    assert archive.stat().st_size < 40_000_000
    notices = bundle / "share/doc/gpuprof"
    assert all(
        (notices / name).exists() for name in ("LICENSE", "NOTICE", "licenses/libssl3", "licenses/libnghttp2-dev")
    )
    assert "libssl3: openssl 3." in (notices / "licenses/SOURCES").read_text()


def test_no_symbol_is_newer_than_ubuntu_22_04(bundle):
    files = [file for file in bundle.rglob("*") if file.is_file() and file.read_bytes()[:4] == b"\x7fELF"]
    assert {"gpuprof", "gpuprofd", "libgpuprof_agent.so"} < {file.name for file in files}
    symbols = run("objdump", "-T", files).stdout
    needed = set(re.findall(r"\b(GLIBC|GLIBCXX|CXXABI)_([\d.]+)\)? +(\S+)", symbols))
    assert {family for family, _, _ in needed} == set(NEWEST)
    assert [need for need in needed if tuple(map(int, need[1].split("."))) > NEWEST[need[0]]] == []


@pytest.mark.parametrize("file", ["bin/gpuprof", "bin/gpuprofd", AGENT])
def test_other_libraries_come_from_the_bundle(bundle, file):
    # Even where a job's environment names other copies.
    listing = run("ldd", bundle / file, env=os.environ | {"LD_LIBRARY_PATH": "/usr/lib/x86_64-linux-gnu"}).stdout
    found = dict(re.findall(r"(\S+) => (\S+)", listing))
    outside = {name for name, path in found.items() if not Path(path).resolve().is_relative_to(bundle)}
    assert "libc.so.6" in outside and outside <= SYSTEM_LIBRARIES


def test_the_agent_needs_no_glibc_newer_than_2_28(bundle):
    needed = re.findall(r"\bGLIBC_([\d.]+)", run("objdump", "-T", bundle / AGENT).stdout)
    assert max(tuple(map(int, version.split("."))) for version in needed) <= (2, 28)
    assert "PATH" not in run("objdump", "-p", bundle / AGENT).stdout


def test_the_agent_works_in_a_job_on_glibc_2_28(bundle, processes):
    libraries = interpreters.CACHE / "glibc-2.28/x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    source = "import os; print('ready', os.confstr('CS_GNU_LIBC_VERSION'), flush=True); input(); print('alive')"
    job = processes.start(loader, interpreters.find("conda-3.9"), "-c", source)
    assert job.stdout.readline() == "ready glibc 2.28\n"
    flags = ["-p", job.pid, "--inject", "-d", 0.2, "-o", "job.gpuprof"]
    run(gpuprof_command("capture", flags, binary=bundle / "bin/gpuprof"))
    assert [process["agent"] for process in report("job.gpuprof")["processes"]] == ["ready"]
    assert job.communicate("\n")[0] == "alive\n"


def test_it_injects_its_own_agent(bundle, processes):
    check_capture(processes, start_cuda_job(processes), bundle / "bin/gpuprof")
    assert run(bundle / "bin/gpuprof", "agent-path").stdout == f"{bundle / AGENT}\n"


def test_its_libraries_stay_out_of_the_job(bundle):
    source = "import os; print(os.environ.get('LD_LIBRARY_PATH'), open('/proc/self/maps').read())"
    printed = run(gpuprof_command("run", "--", DEBIAN, "-c", source, binary=bundle / "bin/gpuprof")).stdout
    assert printed.startswith(f"{os.environ.get('LD_LIBRARY_PATH')} ")
    assert set(re.findall(rf"{re.escape(str(bundle))}/(\S+)", printed)) == {AGENT}


def test_its_check_starts_under_python_3_9(bundle):
    check = bundle / "bin/gpu-check"
    assert "cannot import PyTorch" in run(check, "--python", interpreters.find("conda-3.9"), status=1).stderr
    assert "needs a checkout" in run(check, "--simulated", status=2).stderr


def test_the_wheel_installs_and_leaves_nothing_behind(processes, folder):
    run(DEBIAN, "-m", "venv", "venv")
    assert packages()["wheel"].name.startswith("gpuprofd-")
    run("venv/bin/pip", "install", "--no-index", packages()["wheel"])
    check_capture(processes, start_cuda_job(processes, folder / "venv/bin/python"), "venv/bin/gpuprof")
    assert run("venv/bin/gpuprof", "agent-path").stdout == f"{folder / 'venv' / AGENT}\n"
    run("venv/bin/pip", "uninstall", "--yes", "gpuprofd")
    assert [file for file in Path("venv").rglob("*") if "gpuprof" in str(file) and file.is_file()] == []


def test_cmake_installs_to_any_prefix(processes):
    run("cmake", "--install", ROOT / "build", "--prefix", "somewhere")
    Path("somewhere").rename("moved")
    Path("link").symlink_to("moved/bin/gpuprof")
    check_capture(processes, start_cuda_job(processes), "./link")


def test_the_deb_passes_lintian_and_holds_the_service():
    deb = packages()["deb"]
    run_without_timeout("lintian", "--allow-root", "--fail-on", "error", deb)
    run("dpkg-deb", "--raw-extract", deb, "deb")
    assert Path("deb/DEBIAN/conffiles").read_text() == "/etc/gpuprof/gpuprofd.toml\n"
    for name in f"usr/{AGENT}", "lib/systemd/system/gpuprofd.socket", "usr/share/man/man8/gpuprofd.8.gz":
        assert Path("deb", name).exists()


def test_each_man_page_has_the_flags_of_its_help(bundle):
    pages = list(bundle.glob("share/man/man?/*"))
    assert {"gpuprof.1", "gpuprofd.8", "gpuprof-capture.1", "gpuprof-agent-path.1"} < {page.name for page in pages}
    for page in pages:
        program, *command = page.stem.split("-", 1)
        shown = run("man", "--warnings", "--no-hyphenation", "-l", page, env=os.environ | {"MANWIDTH": "200"})
        flags = re.findall(r"--[a-z-]+", run(bundle / "bin" / program, command, "--help").stdout)
        assert flags and [flag for flag in flags if flag not in shown.stdout] == []
        assert "EXAMPLE" in shown.stdout and "warning" not in shown.stderr


@pytest.mark.parametrize(
    "shell, setup",
    [
        ("bash --norc", "source {}/bash-completion/completions/gpuprof"),
        ("zsh -f", "fpath+={}/zsh/site-functions; autoload compinit; compinit -uD"),
        ("fish --no-config --private", "source {}/fish/vendor_completions.d/gpuprof.fish"),
    ],
)
def test_shells_complete_commands_flags_and_files(bundle, processes, folder, shell, setup):
    variables = os.environ | {"PATH": f"{bundle}/bin:{os.environ['PATH']}", "HOME": str(folder), "SHELL": "/bin/sh"}
    tmux = ["tmux", "-S", "tmux.sock"]
    processes.start(tmux, "-D", env=variables)
    wait_until(Path("tmux.sock").exists)
    run(tmux, "new-session", "-d", "-x", 200, shell, env=variables)
    Path("slow.gpuprof").touch()
    run(tmux, "send-keys", setup.format(bundle / "share") + "; touch ready", "Enter")
    wait_until(Path("ready").exists)
    for typed, rest in ("sna", "pshot"), ("capture --inj", "ect"), ("captures fe", "tch"), ("report slo", "w.gpuprof"):
        run(tmux, "send-keys", "C-u", f"gpuprof {typed}", "Tab")
        wait_until(lambda whole=typed + rest: whole in run(tmux, "capture-pane", "-p").stdout)


def test_the_kubernetes_objects_fit_their_schemas_and_the_daemon():
    manifest = Path("objects.yaml")
    manifest.write_text(yaml.safe_dump_all(kubernetes_objects()))
    run(Path(sys.executable).with_name("kubernetes-validate"), "--strict", manifest)
    objects = {item["kind"]: item for item in kubernetes_objects()}
    plain, pod = (item["spec"]["template"] for item in kubernetes_objects() if item["kind"] == "DaemonSet")
    for each in plain, pod:
        assert objects["Service"]["spec"]["selector"].items() <= each["metadata"]["labels"].items()
    # Each node gets one of them, and only those with GPUs need NVIDIA's runtime.
    assert json.dumps(plain["spec"]["affinity"]).replace("NotIn", "In") == json.dumps(pod["spec"]["affinity"])
    assert "runtimeClassName" not in plain["spec"] and plain["spec"]["containers"] == pod["spec"]["containers"]
    assert pod["spec"]["runtimeClassName"] == objects["RuntimeClass"]["metadata"]["name"]

    (container,) = pod["spec"]["containers"]
    assert container["image"] == ":".join(run(GPUPROF, "--version").stdout.split())
    unit = re.sub("#.*", "", (ROOT / "packaging/systemd/gpuprofd.service").read_text())
    assert container["securityContext"]["capabilities"]["add"] == re.findall(r"CAP_(\w+)", unit)

    Path("gpuprofd.toml").write_text(objects["ConfigMap"]["data"]["gpuprofd.toml"])
    gpuprof("certs", "init", "--dir", ".")
    gpuprof("certs", "server", "gpuprofd.gpuprof.svc", "--dir", ".")
    run(GPUPROFD, "--check", "--config", "gpuprofd.toml")
