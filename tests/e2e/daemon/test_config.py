"""gpuprofd's configuration file."""

import subprocess
from pathlib import Path

import pytest
from support import AS_NOBODY, DEBIAN, GPUPROFD, ROOT, SLEEPER, gpuprof, gpuprof_command, run
from tls_support import Authority, TlsDaemon

SAMPLE = ROOT / "packaging/gpuprofd.toml"


def check(text, status=1):
    Path("my.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    result = run(GPUPROFD, "--config", "my.toml", "--check", status=status)
    return result.stdout + result.stderr


def test_the_sample_is_valid_also_as_windows_saves_it():
    text = SAMPLE.read_text()
    for saved in text, "\ufeff" + text.replace("\n", "\r\n"), text.replace("4 GiB", "4\u00a0GiB"), "":
        assert check(saved, status=0) == "my.toml is valid: TCP is off\n"


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("[tcp]\n\nport = ", 3, "fix: write TOML"),
        ("[tcp]\nport = 1\nport = 2", 3, "redefine"),
        (b"\n\nsocket = '\xe9'\n", 3, "UTF-8"),
        ("[tcp]\nprot = 1", 2, "tcp.prot is not a setting\n  fix: did you mean port?"),
        ("\n[stroe]", 2, "did you mean store?"),
        ("[[clients]]", 1, "did you mean client?"),
        ("[tcp]\nstate_dir = 'x'", 2, "move it above the first table"),
        ("quota = '1G'", 1, "move it into the table store"),
        ("[local]\nsomething = 1", 2, "choose from inject"),
        ('"\\u001b[2J" = 1', 1, "is not a setting"),
        ("[tcp]\nport = '1779'", 2, "must be a whole number, not a string"),
        ("[tcp]\nenabled = 'yes'", 2, "true or false"),
        ("[tcp]\nport = 65536", 2, "choose from 0 to 65535"),
        ("[tcp]\naddress = '0.0.0.0:1779'", 2, "no IP address"),
        ("[limits]\ncaptures = 0", 2, "cannot be 0"),
        ("[store]\nquota = 4", 2, "with its unit"),
        ("[store]\nquota = '1,5 GiB'", 2, "with its unit"),
        ("[store]\nquota = 'nan GiB'", 2, "with its unit"),
        ("[store]\nmax_age = '1M'", 2, "with its unit"),
        ("[symbols]\nuser = 'root'", 2, "has every privilege"),
        ("[symbols]\ndebuginfod = ['example.org']", 2, "no URL"),
        ("[client]\nname = 'a'", 1, "write [[client]]"),
        ("\n[[client]]\nname = 'a'", 2, "client.user is missing"),
        ("[[client]]\nname = 'a'\nuser = 'no-such-user'", 3, "does not exist"),
        ("[[client]]\nname = 'a'\nuser = 4294967296", 3, "does not exist"),
        ("[[client]]\nname = 'a'\nuser = 54321", 3, "add group"),
        ("[[client]]\nname = 'a'\nuser = 0\n[[client]]\nname = 'a'\nuser = 1", 5, "second time"),
        ("[tcp]\nenabled = true\nca = 'gone.crt'", 3, "No such file"),
    ],
)
def test_an_error_names_its_line(text, line, said):
    printed = check(text)
    assert printed.startswith(f"gpuprofd: my.toml:{line}: ") and said in printed and "\x1b" not in printed


def test_a_file_that_was_asked_for_must_exist():
    assert "cannot read gone.toml" in run(GPUPROFD, "--config", "gone.toml", status=1).stderr


def test_certificates_are_checked():
    authority = Authority()
    authority.issue("server", "a", "b", "--days", 3)
    authority.issue("client", "c")

    def tcp(certificate, key):
        return f"[tcp]\nenabled = true\nca = 'certs/ca.crt'\ncertificate = 'certs/{certificate}'\nkey = 'certs/{key}'"

    assert "my.toml:5: cannot use certs/b.key as the key of certs/a.crt" in check(tcp("a.crt", "b.key"))
    assert "my.toml:4: certs/c.crt is not a server's" in check(tcp("c.crt", "c.key"))
    Path("certs/a.key").chmod(0o644)
    warned = check(tcp("a.crt", "a.key"), status=0)
    assert "expires within" in warned and "anyone may read" in warned and "refuses everyone" in warned


def test_flags_win_over_the_file(processes):
    Path("my.toml").write_text("socket = 'file.sock'\nstate_dir = 'file-state'")
    flags = ["--config", "my.toml", "--socket", "flag.sock", "--state-dir", "flag-state"]
    daemon = processes.start(GPUPROFD, flags, stderr=subprocess.PIPE)
    assert daemon.stderr.readline().endswith("listening on flag.sock\n")
    assert sorted(path.name for path in Path().iterdir()) == ["flag-state", "flag.sock", "my.toml"]


def test_the_default_file_is_read_if_it_is_there(root):
    script = f"mount -t tmpfs none /etc; {GPUPROFD} --check; mkdir /etc/gpuprof; echo sokcet = 1 > /etc/gpuprof/gpuprofd.toml; {GPUPROFD} --check"
    result = run("unshare", "-m", "sh", "-ec", script, status=1)
    assert "the defaults hold" in result.stdout and "/etc/gpuprof/gpuprofd.toml:1: sokcet" in result.stderr


def test_limits_follow_a_reload(processes):
    daemon = TlsDaemon(processes, Authority(), extra="[limits]\ncaptures = 1")
    target = processes.python(DEBIAN, SLEEPER)
    processes.profiler(target.pid, "--socket", daemon.socket)
    assert "at once" in gpuprof("dump", "-p", target.pid, "--socket", daemon.socket, status=1).stderr
    daemon.extra = "[limits]\ncaptures = 2"
    daemon.reload()
    assert "nap" in gpuprof("dump", "-p", target.pid, "--socket", daemon.socket).stdout


def test_injection_can_be_kept_from_local_users(processes, public_gpuprof):
    daemon = TlsDaemon(processes, Authority(), extra="[local]\ninject = false")
    target = processes.python([*AS_NOBODY, DEBIAN], SLEEPER)
    flags = ["--socket", daemon.socket, "-p", target.pid, "-d", "50ms"]
    command = gpuprof_command("capture", flags, binary=public_gpuprof)
    assert "may not inject" in run(AS_NOBODY, command, "--inject", status=1).stderr
    assert "memfd" not in Path(f"/proc/{target.pid}/maps").read_text()
    run(AS_NOBODY, command, "-o", "plain.gpuprof")
    run(command, "--inject", "-o", "roots.gpuprof")
