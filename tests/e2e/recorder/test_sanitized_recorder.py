"""Keeps the recorder's threads busy. tools/sanitize runs this on its builds with ASan and with TSan."""

import os
import signal

import pytest
from recorder_support import RecordedHost
from support import DEBIAN, WORKLOADS, wait_until

pytestmark = [pytest.mark.sanitized, pytest.mark.usefixtures("root")]

MONITORING = """
[metrics]
enabled = true
[otlp]
endpoint = "http://127.0.0.1:4318"
interval = "1s"
"""
SCRAPE = """
import http.client
daemon = http.client.HTTPConnection("127.0.0.1:1780")
daemon.request("GET", "/metrics")
print(daemon.getresponse().read())
"""
SLEEPER = "import os, time; print('ready', os.getpid(), flush=True); time.sleep(1000)"


def test_the_recorder_with_scrapes_an_incident_and_a_reload(processes, torch_python):
    host = RecordedHost(processes, extra=MONITORING, on_incident="exit 3")

    def metrics():
        scrape = host.run(DEBIAN, "-c", SCRAPE, status=None)
        if scrape.returncode != 0:
            pytest.fail(host.log(), pytrace=False)
        return scrape.stdout

    job = host.start(torch_python, WORKLOADS / "recorder/night_job.py", "--seconds", 1000)
    wait_until(lambda: "gpuprof_steps_total{" in metrics(), pause=0.5)
    host.run("kill", "-KILL", job.inner_pid)
    wait_until(lambda: metrics() and host.incidents() and "on_incident failed" in host.log())
    host.wait_for(job, "main")
    host.configure(enabled=True, processes="python", rate=10)
    os.kill(host.daemon_pid, signal.SIGHUP)
    host.wait_for(host.python(SLEEPER), "<module>")
    assert [incident["findings"][0]["kind"] for incident in host.incidents()] == ["death"]
    host.end_daemon()
    if host.daemon.returncode != 0 or "Sanitizer" in host.log():
        pytest.fail(host.log(), pytrace=False)
