"""Slurm and munge, as their packages have them, on one host of network.py. All their files are that host's own."""

import os
import shutil
import subprocess
import time

CONFIGURATION = """
ClusterName=test
SlurmctldHost={name}
SlurmUser=root
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
AuthInfo=cred_expire=5  # a requeued job waits this long
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MailProg=/bin/true
TmpFS={home}/tmp
NodeName={name} CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


def has_slurm():
    return all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"]))


class Slurm:
    """Its daemons end with the host. Jobs find their programs in the folder `programs`."""

    def __init__(self, host, programs):
        self.host = host
        self.environment = [f"SLURM_CONF={host.home}/slurm.conf", f"PATH={programs}:{os.environ['PATH']}"]
        self.environment += ["OMPI_MCA_mpi_yield_when_idle=1"]
        (host.disk / "slurm.conf").write_text(CONFIGURATION.format(name=host.name, home=host.home))
        (host.disk / "state").mkdir()
        self.run("mkdir", "/run/munge")
        self.run("mungekey", "--keyfile=/run/munge/key")
        files = [f"--{kind}-file=/run/munge/{kind}" for kind in ("key", "log", "pid", "seed")]
        self.run("munged", *files)
        for daemon in ("slurmctld", "slurmd"):
            self.run(daemon, "-L", host.home / f"{daemon}.log")
        deadline = time.monotonic() + 60
        while self.run("sinfo", "--noheader", "--format=%t") != "idle":
            assert time.monotonic() < deadline, (host.disk / "slurmd.log").read_text()
            time.sleep(0.2)

    def call(self, *words):
        command = self.host.command(*self.environment, "timeout", 120, *words)
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def run(self, *words):
        done = self.call(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def job(self, number):
        """What scontrol shows of it, such as JobState and Restarts."""
        fields = self.run("scontrol", "--oneliner", "show", "job", number).split()
        return dict(field.split("=", 1) for field in fields if "=" in field)
