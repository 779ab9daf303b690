"""`gpuprof certs`, and gpuprofd over TCP."""

import importlib
import json
import shutil
import signal
import socket
import ssl
import sys
from pathlib import Path

import grpc
import pytest
from support import (
    AS_NOBODY,
    DEBIAN,
    GPUPROF,
    ROOT,
    SLEEPER,
    SPINNER,
    TIMEOUT,
    gpuprof,
    report,
    run,
    status_of,
    wait_until,
)
from tls_support import Authority, TlsDaemon, grpcurl, shifted_clock

DENIED, UNAVAILABLE = grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAVAILABLE


@pytest.fixture
def authority():
    return Authority()


@pytest.fixture
def daemon(processes, authority):
    return TlsDaemon(processes, authority)


@pytest.fixture(scope="module")
def stubs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stubs")
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    run(sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}", outputs, "proto/capture.proto", "proto/control.proto")
    return folder


@pytest.fixture
def messages(stubs, monkeypatch):
    monkeypatch.syspath_prepend(stubs)
    return importlib.import_module("proto.control_pb2")


@pytest.fixture
def connect(authority, messages):
    """A stub on a connection of its own. `who` is a client's name, or a certificate and a key."""
    channels = []

    def stub(daemon, who="admin", options=()):
        files = authority.files("client", who) if isinstance(who, str) else who
        credentials = grpc.ssl_channel_credentials(*(path.read_bytes() for path in [authority.ca, *files[::-1]]))
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0), *options]
        channels.append(grpc.secure_channel(daemon.host, credentials, options))
        return importlib.import_module("proto.control_pb2_grpc").ControlStub(channels[-1])

    yield stub
    for channel in channels:
        channel.close()


def failure_of(call):
    with pytest.raises(grpc.RpcError) as failure:
        call()
    return failure.value


def described(certificate):
    return run("openssl", "x509", "-in", certificate, "-noout", "-text").stdout


def grpcurl_flags(authority, client="admin"):
    certificate, key = authority.files("client", client)
    return ["-cacert", authority.ca, "-cert", certificate, "-key", key]


def test_certificates_suit_their_hosts_and_roles(authority):
    authority.issue("server", "node[08-10]", "10.0.0.5,[::1]:1779", "--also", "*.gpu.test", "--also", "10.0.0.9")
    authority.issue("client", "alice", "bob@site")
    names = ["10.0.0.5", "::1", "alice", "bob@site", "ca", "node08", "node09", "node10"]
    assert sorted(path.name for path in authority.folder.iterdir()) == [
        f"{n}.{e}" for n in names for e in ("crt", "key")
    ]
    assert {path.stat().st_mode & 0o777 for path in authority.folder.glob("*.key")} == {0o600}

    def passes(name, *flags, prefix=()):
        command = ["openssl", "verify", "-x509_strict", "-CAfile", authority.ca, *flags, f"certs/{name}.crt"]
        return run(prefix, command, status=None).returncode == 0

    assert passes("node09", "-purpose", "sslserver", "-verify_hostname", "node09")
    assert passes("node09", "-verify_hostname", "any.gpu.test") and passes("node09", "-verify_ip", "10.0.0.9")
    assert passes("::1", "-verify_ip", "::1") and not passes("node09", "-verify_hostname", "node10")
    assert passes("alice", "-purpose", "sslclient", prefix=shifted_clock("-1d"))
    assert not passes("alice", "-purpose", "sslserver") and not passes("node09", "-purpose", "sslclient")


def test_a_renewal_keeps_the_key_and_the_names(authority):
    authority.issue("server", "node", "--also", "10.0.0.5", "--days", 1)
    certificate, key = authority.files("server", "node")
    before = key.read_bytes()
    assert authority.issue("server", "node").stdout.startswith("Renewed")
    assert key.read_bytes() == before and "IP Address:10.0.0.5" in described(certificate)
    run("openssl", "x509", "-in", certificate, "-checkend", 300 * 86400)


def test_nothing_is_overwritten_by_accident(authority):
    authority.issue("server", "node")
    for path in Authority("other").files("client", "stranger"):
        shutil.copy(path, authority.folder)
    before = {path: path.read_bytes() for path in authority.folder.iterdir()}
    for arguments, status, said in [
        (["init"], 1, "has an authority already"),
        (["client", "new", "node"], 1, "is not a client's"),
        (["client", "stranger"], 1, "another authority's"),
        (["server", "ca"], 2, "name of the authority"),
        (["client", "../alice"], 2, "cannot be a client's name"),
        (["client"], 2, "needs a name"),
    ]:
        assert said in gpuprof("certs", arguments, "--dir", authority.folder, status=status).stderr
    assert {path: path.read_bytes() for path in authority.folder.iterdir()} == before
    assert "certs init" in gpuprof("certs", "client", "alice", status=1).stderr


def test_bad_certificates_are_refused_and_logged(processes, authority, connect, messages):
    listed = {name: {"user": "root"} for name in ("admin", "old", "early", "node")}
    daemon = TlsDaemon(processes, authority, clients=listed)
    authority.issue("client", "old", "--days", 1, prefix=shifted_clock("-2d"))
    authority.issue("client", "early", prefix=shifted_clock("+9d"))
    for who, code, logged in [
        ((), UNAVAILABLE, "it has no certificate"),
        ("old", UNAVAILABLE, "'old' has expired"),
        ("early", UNAVAILABLE, "'early' is not valid yet"),
        (Authority("other").files("client", "admin"), UNAVAILABLE, "'admin' is from another authority"),
        (authority.files("server", "node"), UNAVAILABLE, "'node' is not a client's"),
        ("unlisted", DENIED, "'unlisted' from 127.0.0.1"),
    ]:
        stub = connect(daemon, who)
        assert failure_of(lambda stub=stub: stub.ReadClock(messages.ReadClockRequest())).code() == code
        wait_until(lambda logged=logged: logged in daemon.log())
    with socket.create_connection(("127.0.0.1", daemon.port)) as plain:
        plain.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        wait_until(lambda: "does not speak TLS" in daemon.log())
    assert connect(daemon).ReadClock(messages.ReadClockRequest()).version


def test_a_certificate_has_its_users_rights(processes, authority, connect, messages, root):
    clients = {"plain": {"user": "nobody"}, "trusted": {"user": 65534, "group": 65534, "inject": True}}
    daemon = TlsDaemon(processes, authority, clients=clients)
    own, roots = processes.python([*AS_NOBODY, DEBIAN], SLEEPER), processes.python(DEBIAN, SLEEPER)

    def capture(who, target, inject=False):
        request = messages.CaptureRequest(targets={"pids": [target.pid]}, duration_ns=10**8, inject=inject)
        Path("out.gpuprof").write_bytes(b"".join(event.data for event in connect(daemon, who).Capture(request)))
        return report("out.gpuprof")["processes"][0]

    assert capture("plain", own)["pid"] == own.pid
    assert "another user" in failure_of(lambda: capture("trusted", roots)).details()
    assert "may not inject" in failure_of(lambda: capture("plain", own, inject=True)).details()
    assert capture("trusted", own, inject=True)["agent"] == "ready"
    assert "uid 65534 (certificate 'trusted' from 127.0.0.1:" in daemon.log()


def test_a_reload_removes_a_client_and_keeps_the_others_captures(processes, daemon, connect, messages):
    request = messages.CaptureRequest(targets={"pids": [processes.python(DEBIAN, SPINNER).pid]})
    daemon.clients["leaver"] = {"user": "root"}
    daemon.reload()
    stays, leaves = connect(daemon), connect(daemon, "leaver")
    kept, cut = stays.Capture(request), leaves.Capture(request, timeout=TIMEOUT)
    capture_id, data = next(kept).capture_id, next(kept).data + next(kept).data
    next(cut)

    del daemon.clients["leaver"]
    daemon.reload()
    assert failure_of(lambda: leaves.ReadClock(messages.ReadClockRequest())).code() in (
        DENIED,
        UNAVAILABLE,
        grpc.StatusCode.CANCELLED,
    )
    assert failure_of(lambda: list(cut)).code() != grpc.StatusCode.DEADLINE_EXCEEDED
    assert failure_of(lambda: connect(daemon, "leaver").ReadClock(messages.ReadClockRequest())).code() == DENIED

    stays.StopCapture(messages.StopCaptureRequest(capture_id=capture_id))
    Path("out.gpuprof").write_bytes(data + b"".join(event.data for event in kept))
    assert report("out.gpuprof", "--by", "line")["rows"][0]["name"] == "spin"


def test_a_reload_renews_the_certificate_and_replaces_the_authority(authority, daemon, connect, messages):
    def presented():
        context = ssl.create_default_context(cafile=authority.ca)
        context.load_cert_chain(*authority.files("client", "admin"))
        with context.wrap_socket(socket.socket(), server_hostname="127.0.0.1") as connection:
            connection.connect(("127.0.0.1", daemon.port))
            return connection.getpeercert()["serialNumber"]

    first = presented()
    authority.issue("server", "127.0.0.1")
    assert presented() == first
    daemon.reload()
    assert presented() != first

    stub = connect(daemon)
    stub.ReadClock(messages.ReadClockRequest())
    other = Authority("other")
    daemon.tcp["ca"] = other.ca
    daemon.reload()
    failure_of(lambda: stub.ReadClock(messages.ReadClockRequest()))
    assert connect(daemon, other.files("client", "admin")).ReadClock(messages.ReadClockRequest()).version


def test_a_bad_reload_changes_nothing(daemon, connect, messages):
    good, daemon.clients = dict(daemon.tcp), {}
    for change, said in ({"prot": 1}, "did you mean port"), ({"key": "gone.key"}, "gone.key"):
        daemon.tcp = good | change
        logged = daemon.reload()
        assert "[error] not reloaded" in logged and "gpuprofd.toml:" in logged and said in logged
        assert connect(daemon).ReadClock(messages.ReadClockRequest()).version


def test_a_reload_switches_tcp_off_and_on(daemon, connect, messages):
    stub = connect(daemon)
    stub.ReadClock(messages.ReadClockRequest())
    daemon.tcp["enabled"] = False
    assert "(TLS)" not in daemon.reload()
    failure_of(lambda: stub.ReadClock(messages.ReadClockRequest()))
    daemon.tcp["enabled"] = True
    daemon.reload()
    assert connect(daemon).ReadClock(messages.ReadClockRequest()).version


def test_silent_connections_shut_nobody_out_and_leave_nothing(daemon, connect, messages):
    def descriptors():
        return len(list(Path(f"/proc/{daemon.pid}/fd").iterdir()))

    before, threads = descriptors(), int(status_of(daemon.pid)["Threads"])
    silent = [socket.create_connection(("127.0.0.1", daemon.port), timeout=TIMEOUT) for _ in range(200)]
    assert silent[0].recv(1) == b""
    for connection in silent:
        connection.close()
    wait_until(lambda: descriptors() <= before and int(status_of(daemon.pid)["Threads"]) <= threads)
    silent = [socket.create_connection(("127.0.0.1", daemon.port)) for _ in range(200)]
    assert connect(daemon).ReadClock(messages.ReadClockRequest()).version
    huge = messages.StopCaptureRequest(capture_id="x" * 10**6)
    assert failure_of(lambda: connect(daemon).StopCapture(huge)).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "refused" not in daemon.log()
    daemon.process.terminate()
    assert daemon.process.wait(TIMEOUT) == 0
    for connection in silent:
        connection.close()


def test_grpcurl_works_on_both_transports(authority, daemon):
    for target in [*grpcurl_flags(authority), daemon.host], ["-plaintext", f"unix://{daemon.socket}"]:
        assert {"gpuprof.v1.Control", "grpc.health.v1.Health"} < set(grpcurl(target, "list").stdout.split())
        assert json.loads(grpcurl(target, "grpc.health.v1.Health/Check").stdout) == {"status": "SERVING"}
        assert json.loads(grpcurl(target, "gpuprof.v1.Control/ReadClock").stdout)["version"]
    unknown = grpcurl("-d", '{"service": "other"}', target, "grpc.health.v1.Health/Check", status=None)
    assert "NotFound" in unknown.stderr
    assert grpcurl(grpcurl_flags(authority, "unlisted"), daemon.host, "list", status=1).stdout == ""


def test_a_health_watch_sees_the_daemon_stop(daemon):
    serving, not_serving = b"\x08\x01", b"\x08\x02"
    with grpc.insecure_channel(f"unix://{daemon.socket}", [("grpc.default_authority", "localhost")]) as channel:
        states = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=TIMEOUT)
        assert next(states) == serving
        daemon.process.terminate()
        assert next(states) == not_serving
    assert daemon.process.wait(TIMEOUT) == 0


def test_the_example_client(processes, authority, daemon, stubs, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(stubs))
    target = processes.python(DEBIAN, SPINNER)
    client = [sys.executable, ROOT / "docs/client.py"]
    tls = [authority.ca, *authority.files("client", "admin")]
    for address, files in (f"unix://{daemon.socket}", []), (daemon.host, tls):
        run(client, address, target.pid, "out.gpuprof", files)
        assert report("out.gpuprof", "--by", "line")["rows"][0]["name"] == "spin"
    unlisted = [authority.ca, *authority.files("client", "unlisted")]
    assert "add a [[client]]" in run(client, daemon.host, target.pid, "out.gpuprof", unlisted, status=1).stderr


@pytest.mark.long
def test_pings_are_allowed_and_a_silent_client_is_dropped(processes, authority, daemon, connect, messages):
    target = processes.python(DEBIAN, SLEEPER)
    pinging = [("grpc.keepalive_time_ms", 2000), ("grpc.http2.max_pings_without_data", 0)]
    request = messages.CaptureRequest(targets={"pids": [target.pid]}, delay_ns=20 * 10**9, duration_ns=10**8)
    quiet = connect(daemon, options=pinging).Capture(request)

    stub = connect(daemon)

    def states():
        return [c.state for c in stub.ListCaptures(messages.ListCapturesRequest()).captures]

    next(quiet)
    flags = ["--hosts", daemon.host, *authority.flags(), "-p", target.pid, "-d", "unlimited", "-o", "lost.gpuprof"]
    lost = processes.start(GPUPROF, "capture", flags)
    wait_until(lambda: len(states()) == 2)
    lost.send_signal(signal.SIGSTOP)
    assert any(event.data for event in list(quiet))
    wait_until(lambda: states() == [messages.StoredCapture.DONE] * 2)
