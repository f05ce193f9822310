"""examples/train.sbatch, under a real Slurm."""

import contextlib
import os
import signal
import unittest
from pathlib import Path

from cluster import ENDLESS, ClusterTest
from slurm import Slurm, has_slurm
from support import BUILD, checkpoints

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "train.sbatch"


@unittest.skipUnless(has_slurm(), "no Slurm")
class Batch(ClusterTest):
    def setUp(self):
        super().setUp()
        (self.host,) = self.make_hosts("alpha")
        self.slurm = Slurm(self.host, BUILD)
        self.out = self.host.disk / "run"

    def submit(self, *flags, data="text.txt", minutes=60):
        shape = ["--nodes=1", "--ntasks-per-node=2", "--cpus-per-task=1", f"--time={minutes}"]
        words = self.training("run", *flags, data=data)[1:]
        self.job = self.slurm.run("sbatch", "--parsable", *shape, EXAMPLE, *words)

    def said(self):
        path = self.host.disk / f"slurm-{self.job}.out"
        return path.read_text() if path.exists() else ""

    def field(self, name):
        return self.slurm.job(self.job)[name]

    def await_that(self, condition):
        super().await_that(condition, self.said)

    def await_end(self):
        self.await_that(lambda: self.field("JobState") in ("COMPLETED", "FAILED"))
        return self.field("ExitCode")

    def ranks(self):
        return [process for process, name in self.host.processes().items() if name == "lockstep"]

    def have_open(self, path):
        with contextlib.suppress(OSError):
            return sum(any(map(path.samefile, Path(f"/proc/{rank}/fd").iterdir())) for rank in self.ranks())

    @contextlib.contextmanager
    def requeued(self):
        ranks, restarts = self.ranks(), int(self.field("Restarts"))
        yield
        self.await_that(lambda: int(self.field("Restarts")) > restarts and not set(ranks) & set(self.ranks()))

    def await_progress(self):
        self.await_that(self.ranks)
        step = self.logged_steps(self.out) + 20
        self.await_that(lambda: self.logged_steps(self.out) >= step)

    def test_a_job_that_is_warned_preempted_and_loses_a_rank(self):
        data, settings = self.host.disk / "data.txt", self.host.disk / "settings.yaml"
        settings.write_text("save-every: 100\nrank-timeout: 2\n")
        os.mkfifo(data)
        with open(data, "r+b", buffering=0):
            # Slurm's own warning is due at once, and finds the ranks waiting for their data.
            self.submit(*ENDLESS, "--config", settings.name, data=data.name, minutes=5)
            self.await_that(lambda: self.have_open(data) == 2)
            with self.requeued():
                (self.host.disk / "text.txt").rename(data)
        self.slurm.run("scontrol", "update", f"JobId={self.job}", "TimeLimit=60")
        self.assertIn("User defined signal 1", self.said())

        self.await_progress()
        with self.requeued():
            self.slurm.run("scancel", "--signal=USR1", self.job)
        self.assertIn("exit code 138", self.said())
        warned = self.logged_steps(self.out)
        self.assertEqual(int(checkpoints(self.out)[-1].stem.removeprefix("step-")), warned)

        self.await_progress()
        self.assertRegex(self.said(), rf"(?i)resum.* step {warned}\b")
        with self.requeued():
            self.slurm.run("scontrol", "requeue", self.job)

        self.await_progress()
        with self.requeued():
            os.kill(self.ranks()[0], signal.SIGSTOP)
            last = self.logged_steps(self.out) + 50
            settings.write_text(f"stop-after: {last}\n")
        self.assertRegex(self.said(), "rank [01] on alpha is lost")

        self.assertEqual(self.await_end(), "0:0", self.said())
        self.assert_same_run(self.reference(last), self.out)
        self.assertFalse(self.ranks())

    def test_what_is_not_requeued(self):
        for flags, code, phrase in [(["--lr", 3e38], "1:0", "NaN"), (["--batch", 0], "2:0", "--batch")]:
            self.submit(*flags)
            self.assertEqual((self.await_end(), self.field("Restarts")), (code, "0"), self.said())
            self.assertIn(phrase, self.said())

    def test_both_commands_that_a_plain_srun_is_told_to_use(self):
        words = ["lockstep", *self.training("run", "--steps", 5, data="text.txt")]
        for kind in ("none", "pmi2"):
            refusal = self.slurm.call("srun", "--ntasks=2", f"--mpi={kind}", *words)
            self.assertEqual(refusal.returncode, 2, refusal.stderr)
            self.assertIn("`srun --mpi=pmix lockstep train ...`, or `mpirun lockstep train ...`", refusal.stderr)
        script = " ".join(map(str, ["mpirun", "--allow-run-as-root", "--bind-to", "none", *words]))
        self.job = self.slurm.run("sbatch", "--parsable", "--ntasks=2", "--wrap", script)
        self.assertEqual(self.await_end(), "0:0", self.said())
        self.assertIn("in 2 MPI ranks", self.said())
