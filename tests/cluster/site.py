"""A real Slurm with two nodes, played by one machine inside `scripts/with_slurm.sh`.

Each node has its own host name, boot id and four stand-in GPUs. Slurm tracks a job's processes by their parents only,
so it ends none that has left the job's tree.
"""

import os
import shlex
import stat
import subprocess
import uuid

from tests.support.machine import Machine
from tests.support.queue import eventually

NODES = ("node1", "node2")
GPUS = 4
KILL_WAIT_S = 10

CONFIGURATION = """\
ClusterName=testing
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={directory}/munge/socket
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool-%n
SlurmctldPidFile={directory}/slurmctld.pid
SlurmctldLogFile={directory}/controller.log
SlurmdPidFile={directory}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
ReturnToService=2
KillWait={kill_wait_s}
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=node1 Port=6821 CPUs=8 RealMemory=4000 Gres=gpu:{gpus}
NodeName=node2 Port=6822 CPUs=8 RealMemory=4000 Gres=gpu:{gpus}
PartitionName=main Nodes=ALL Default=YES MaxTime=60 PriorityTier=2
PartitionName=hidden Nodes=ALL Hidden=YES PriorityTier=2
PartitionName=spot Nodes=ALL PriorityTier=1 GraceTime=60
"""


def why_not():
    """Why no Slurm may be started here, if that is so."""
    verdict = os.environ.get("WITH_SLURM", "a real Slurm is started only by `make test-cluster`")
    return None if verdict == "yes" else verdict


class Site:
    def __init__(self, directory, library):
        assert why_not() is None, why_not()
        self.directory = directory
        # What a job finds in this place is its own node's. The login node has no GPU.
        self.login = Machine(directory / "machine", library)
        self.machines = {node: Machine(directory / node, library).add(GPUS) for node in NODES}
        self.env = {"SLURM_CONF": str(directory / "slurm.conf")}
        self.controller_log = directory / "controller.log"
        self._daemons = []

    def start(self):
        directory = self.directory
        for name in ("munge", "state", "dev"):
            (directory / name).mkdir()
        text = CONFIGURATION.format(directory=directory, gpus=GPUS, kill_wait_s=KILL_WAIT_S)
        (directory / "slurm.conf").write_text(text)
        for index in range(GPUS):  # Slurm wants character devices. These are copies of /dev/null
            os.mknod(directory / f"dev/gpu{index}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        (directory / "gres.conf").write_text(f"Name=gpu File={directory}/dev/gpu[0-{GPUS - 1}]\n")
        self._start_munge()
        self._spawn("slurmctld", "slurmctld", "-D")
        for node in NODES:
            self._start_node(node)
        eventually(lambda: self.run("sinfo", "-hN", "-p", "main", "-o", "%t", check=False).split() == ["idle"] * 2)

    def stop(self):
        for daemon in reversed(self._daemons):
            daemon.kill()
            daemon.wait()

    def run(self, *command, check=True):
        result = subprocess.run(list(map(str, command)), env=os.environ | self.env, capture_output=True, text=True)
        assert not (check and result.returncode), result.stderr
        return result.stdout

    def jobs(self, states="PENDING,RUNNING,SIGNALING,COMPLETING"):
        """The state of each job, by its id."""
        lines = self.run("squeue", "--noheader", "--all", f"--states={states}", "--format=%A %T").splitlines()
        return {int(job): state for job, state in map(str.split, lines)}

    def clear(self):
        if jobs := self.jobs():
            self.run("scancel", *jobs)
        eventually(lambda: not self.jobs())

    def _start_munge(self):
        munge = self.directory / "munge"
        (munge / "key").write_bytes(os.urandom(128))
        (munge / "key").chmod(0o600)
        files = [f"--{name}-file={munge}/{name}" for name in ("key", "pid", "seed")]
        self._spawn("munged", "munged", "--foreground", "--force", f"--socket={munge}/socket", *files)
        eventually((munge / "socket").exists)

    def _start_node(self, node):
        boot_id = self.directory / f"{node}.boot"
        boot_id.write_text(f"{uuid.uuid4()}\n")
        steps = [
            ["hostname", node],
            ["mount", "--bind", boot_id, "/proc/sys/kernel/random/boot_id"],
            ["mount", "--bind", self.machines[node].directory, self.login.directory],
            ["exec", "slurmd", "-D", "-N", node],
        ]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        self._spawn(node, "unshare", "--uts", "--mount", "sh", "-c", script)

    def _spawn(self, name, *command):
        with (self.directory / f"{name}.log").open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._daemons.append(subprocess.Popen(command, env=os.environ | self.env, cwd="/", **streams))
