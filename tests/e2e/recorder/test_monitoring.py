"""Metrics, as Prometheus scrapes them, and the push of OTLP profiles."""

import json
import os
import re
import shutil
import signal
import urllib.parse
from pathlib import Path

import pytest
from readers import otlp_samples
from recorder_support import RecordedHost
from support import DEBIAN, GPUPROFD, WORKLOADS, run, unavailable, wait_until
from tls_support import Authority, toml_table

pytestmark = pytest.mark.usefixtures("root")

SECRET = "--password=hunter2"
NAPPER = """
    import os, time
    def nap():
        print("ready", os.getpid(), flush=True); time.sleep(1000)  # private words
    nap()
"""
# It keeps each body in a file. While a file `deaf` exists, it reads nothing.
RECEIVER = """
    import http.server, itertools, os, pathlib, ssl, sys, time
    numbers = itertools.count()
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            while os.path.exists("deaf"): time.sleep(0.1)
            assert (self.path, self.headers["Content-Type"]) == ("/v1development/profiles", "application/x-protobuf")
            pathlib.Path("body").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
            os.rename("body", f"{next(numbers):03}.otlp")
            self.send_response(200); self.send_header("Content-Length", "0"); self.end_headers()
    server = http.server.HTTPServer(("127.0.0.1", 4318), Handler)
    if "CA" in os.environ:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=os.environ["CA"])
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(os.environ["CERTIFICATE"], os.environ["KEY"])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print("ready", os.getpid(), flush=True)
    server.serve_forever()
"""
GET = """
import ssl, sys, urllib.request
url, *files = sys.argv[1:]
context = ssl.create_default_context(cafile=files[0]) if files else None
if files[1:]: context.load_cert_chain(*files[1:])
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
sys.stdout.buffer.write(opener.open(url).read())
"""


def get(host, url="http://127.0.0.1:1780/metrics", *files, **options):
    return host.run(DEBIAN, "-c", GET, url, files, **options)


def value_of(text, series):
    return float(re.search(rf"^{re.escape(series)} (\S+)$", text, re.MULTILINE)[1])


def test_prometheus_scrapes_each_ranks_figures_under_mutual_tls(processes, folder, torch_python):
    if not shutil.which("prometheus"):
        unavailable("needs the package prometheus")
    authority = Authority()
    certificate, key = authority.files("server", "127.0.0.1")
    scraper = authority.files("client", "scraper")
    extra = toml_table("[metrics]", {"enabled": True, "address": "0.0.0.0"})
    extra += toml_table("[tcp]", {"ca": authority.ca, "certificate": certificate, "key": key})
    host = RecordedHost(processes, extra=extra + toml_table("[[client]]", {"name": "scraper", "user": "nobody"}))
    job_id = 'a"b\\c\n' + "x" * 200
    rank = {"RANK": 0, "WORLD_SIZE": 1, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500, "GLOO_SOCKET_IFNAME": "lo"}
    job = host.start(
        torch_python, WORKLOADS / "recorder/night_job.py", "--seconds", "987.654", SLURM_JOB_ID=job_id, **rank
    )

    tls = {"ca_file": str(authority.ca), "cert_file": str(scraper[0]), "key_file": str(scraper[1])}
    scrape = {"job_name": "gpuprof", "scheme": "https", "tls_config": tls, "scrape_interval": "1s"}
    scrape["static_configs"] = [{"targets": ["127.0.0.1:1780"]}]
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    processes.start(host.prefix, "prometheus", flags, "--web.listen-address=127.0.0.1:9090", "--log.level=error")

    def query(expression):
        answer = get(host, "http://127.0.0.1:9090/api/v1/query?query=" + urllib.parse.quote(expression), status=None)
        return json.loads(answer.stdout)["data"]["result"] if answer.returncode == 0 else []

    wait_until(lambda: query("gpuprof_steps_total > 70"), pause=0.5)
    (step,) = query("gpuprof_step_seconds")
    assert float(step["value"][1]) == pytest.approx(0.1, rel=0.2)
    labels = step["metric"]
    assert (labels["rank"], labels["pid"], labels["uid"]) == ("0", str(job.inner_pid), "0")
    assert labels["job_id"].startswith('a"b\\c') and len(labels["job_id"]) < 80
    assert query('gpuprof_phase_seconds_total{phase="other"} > 3') and query("gpuprof_resident_bytes > 1e8")
    assert query("gpuprof_recorder_ticks_total > 100") and len(query("gpuprof_incidents_total == 0")) == 5

    url = "https://127.0.0.1:1780/metrics"
    text = get(host, url, authority.ca, *scraper).stdout
    run("promtool", "check", "metrics", input=text)
    assert "987.654" not in text and "night_job" not in text
    assert "403" in get(host, url, authority.ca, *authority.files("client", "stranger"), status=1).stderr
    for refused in [url, authority.ca], [url, authority.ca, *Authority("other").files("client", "scraper")], []:
        assert get(host, *refused, status=1).stdout == ""


def test_metrics_are_off_until_asked_for_and_count_incidents(processes):
    host = RecordedHost(processes)
    get(host, status=1)
    host.extra = "[metrics]\nenabled = true\n"
    host.configure(enabled=True, processes="python")
    os.kill(host.daemon_pid, signal.SIGHUP)
    wait_until(lambda: "metrics are at 127.0.0.1:1780" in host.log())
    job = host.python(NAPPER)
    host.wait_for(job, "nap")
    assert f'pid="{job.inner_pid}"' in get(host).stdout
    host.run("kill", "-SEGV", job.inner_pid)
    wait_until(lambda: value_of(get(host).stdout, "gpuprof_recorder_jobs") == 0, pause=0.3)
    text = get(host).stdout
    assert value_of(text, 'gpuprof_incidents_total{trigger="death"}') == 1 and "pid=" not in text


def pushed_seconds(pid, bodies):
    samples = [sample for body in bodies for sample in otlp_samples(body.read_bytes())]
    return sum(value for name, labels, _, value in samples if (name, labels["process.pid"]) == ("wall", pid)) / 1e9


def test_the_pushed_profiles_add_up_to_the_capture(processes):
    authority = Authority()
    certificate, key = authority.files("client", "otlp")
    otlp = {"endpoint": "https://127.0.0.1:4318", "interval": "1s", "ca": authority.ca}
    host = RecordedHost(processes, extra=toml_table("[otlp]", otlp | {"certificate": certificate, "key": key}))
    files = dict(zip(("CERTIFICATE", "KEY"), authority.files("server", "127.0.0.1"), strict=True))
    host.python(RECEIVER, GPUPROF_RECORDER=0, CA=authority.ca, **files)
    Path("job.py").write_text(re.sub("(?m)^    ", "", NAPPER))
    job = host.start(DEBIAN, "job.py", SECRET)
    wait_until(lambda: len([*Path().glob("*.otlp")]) >= 2)
    host.run("kill", job.inner_pid)
    wait_until(lambda: "has ended" in host.log())
    whole = host.past("-p", job.inner_pid, "--last", "1h")["total"] / 1e6
    wait_until(lambda: pushed_seconds(job.inner_pid, Path().glob("*.otlp")) > whole - 1e-4, pause=0.5)
    assert pushed_seconds(job.inner_pid, Path().glob("*.otlp")) == pytest.approx(whole, abs=1e-4)
    sent = b"".join(body.read_bytes() for body in Path().glob("*.otlp"))
    assert b"nap" in sent and b"hunter2" not in sent and b"private words" not in sent


def test_a_receiver_that_is_down_or_deaf_costs_only_its_own_data(processes):
    extra = '[metrics]\nenabled = true\n[otlp]\nendpoint = "http://127.0.0.1:4318"\ninterval = "1s"\n'
    host = RecordedHost(processes, extra=extra)
    job = host.python(NAPPER)
    wait_until(lambda: "are lost" in host.log())
    host.python(RECEIVER, GPUPROF_RECORDER=0)
    wait_until(lambda: "takes profiles again" in host.log())
    Path("deaf").touch()
    wait_until(lambda: "took too long" in host.log(), pause=0.3)
    assert value_of(get(host).stdout, 'gpuprof_otlp_profiles_total{result="lost"}') >= 2
    past = host.past("-p", job.inner_pid, "--last", "1h")
    assert past["total"] > 0.8 * past["duration_us"] > 8e6
    host.end_daemon()
    assert host.daemon.returncode == 0


@pytest.mark.parametrize(
    "text, cause",
    [
        ('[otlp]\nendpoint = "http://10.0.0.5:4318"', "in the clear"),
        ('[otlp]\nendpoint = "collector:4318"', "is no URL"),
        ('[otlp]\nendpoint = "https://collector"', "ca.crt"),
        ('[otlp]\ninterval = "1d"', "ten minutes"),
        ('[metrics]\nenabled = true\naddress = "0.0.0.0"', "ca.crt"),
        ('[metrics]\naddress = "localhost"', "no IP address"),
    ],
)
def test_nothing_leaves_the_host_without_mutual_tls(text, cause):
    Path("gpuprofd.toml").write_text(text)
    assert cause in run(GPUPROFD, "--config", "gpuprofd.toml", "--check", status=1).stderr
