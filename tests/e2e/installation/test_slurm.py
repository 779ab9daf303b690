"""--slurm-job, against a real Slurm of one node in namespaces of its own."""

import json
import os
from pathlib import Path

import pytest
from namespaces import Network
from support import DEBIAN, gpuprof_command, report, wait_until
from tls_support import Authority, TlsDaemon

pytestmark = [pytest.mark.long, pytest.mark.alone]

CONFIGURATION = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node1 CPUs=8
PartitionName=all Nodes=node1 Default=YES State=UP
"""
NAP = "import os, time; open(f'up-{os.getpid()}', 'w'); time.sleep(1000)"


def start_slurm(processes, folder, node):
    node.run("hostname", "node1")
    node.set_names(f"{node.address} node1\n")
    Path("slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    Path("cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    Path("munge.key").write_bytes(os.urandom(128))
    Path("munge.key").chmod(0o600)
    files = [f"--{name}={folder}/munge.{name}" for name in ("socket", "pid-file", "seed-file", "log-file")]
    processes.start(node.prefix, "/usr/sbin/munged", "--foreground", "--force", f"--key-file={folder}/munge.key", files)
    wait_until(Path("munge.socket").exists)
    for daemon, place in ("slurmctld", "state"), ("slurmd", "spool"):
        os.mkdir(place)
        processes.start(node.prefix, f"/usr/sbin/{daemon}", "-D")
    wait_until(lambda: node.run("sinfo", "-ho", "%T", status=None).stdout == "idle\n")


def test_jobs_steps_and_arrays(processes, folder, root, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    node = Network(processes).add()
    start_slurm(processes, folder, node)
    authority = Authority()
    TlsDaemon(processes, authority, node.address, 1779, name="node1", prefix=node.prefix)
    Path("nap.py").write_text(NAP)

    def submit(script, *flags):
        return node.run("sbatch", "--parsable", flags, "--wrap", script).stdout.strip()

    def gpuprof(*arguments, **options):
        return node.run(gpuprof_command(*arguments, authority.flags()), **options)

    def found(job):
        return json.loads(gpuprof("dump", "--slurm-job", job, "--json").stdout)["processes"]

    step = f"srun --overlap -n $count {DEBIAN} nap.py &"
    job = submit(f"count=2; {step} until ls up-*; do sleep 0.1; done; count=1; {step} wait", "-n", 2)
    wait_until(lambda: len(list(Path().glob("up-*"))) == 3)
    array = submit(f"{DEBIAN} nap.py", "--array=4-5")
    waiting = submit("true", "--hold")
    wait_until(lambda: len(list(Path().glob("up-*"))) == 5)

    gpuprof("capture", "--slurm-job", job, "-d", 0.2, "-o", "job.gpuprof")
    labels = sorted((p["host"], p["job"], p["rank"]) for p in report("job.gpuprof")["processes"])
    assert labels == [("node1", job, 0), ("node1", job, 0), ("node1", job, 1)]
    assert [len(found(f"{job}.{number}")) for number in (0, 1)] == [2, 1]
    tasks = [[p["pid"] for p in found(f"{array}_{task}")] for task in (4, 5)]
    assert [len(pids) for pids in tasks] == [1, 1]
    assert sorted(p["pid"] for p in found(array)) == sorted(tasks[0] + tasks[1])

    for name, status, reason in [
        (waiting, 1, "is PENDING"),
        ("9999", 1, "Invalid job id"),
        (f"{job}.7", 1, "is not running"),
        ("1; true", 2, "no Slurm job id"),
    ]:
        assert reason in gpuprof("dump", "--slurm-job", name, status=status).stderr
