"""The examples of examples/pytorch, as they stand: 50 steps with dropout."""

import contextlib
import difflib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import example_launcher
import torch

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/pytorch"
PATIENCE = 600
os.environ |= {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}


def kill(job):
    with contextlib.suppress(ProcessLookupError):
        if job.is_alive():
            os.killpg(job.pid, signal.SIGKILL)
    job.join()


def steps_logged(run):
    path = run / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def losses(printed):
    return [float(loss) for loss in re.findall(r"^epoch \d: loss (\S+)$", printed, re.MULTILINE)]


class Example:
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        cls.script, cls.original = EXAMPLES / f"{cls.name}.py", EXAMPLES / f"{cls.name}_original.py"
        cls.plain = cls.folder / "plain"
        command = [sys.executable, cls.script, f"--out={cls.plain}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        cls.losses = losses(done.stdout)

    def start(self, out, script=None, **options):
        job = example_launcher.start(script or self.script, self.folder / out, **options)
        self.addCleanup(kill, job)
        return job

    def printed(self, out):
        return (self.folder / f"{out}.log").read_text()

    def finish(self, out, **options):
        job = self.start(out, **options)
        job.join(PATIENCE)
        self.assertEqual(job.exitcode, 0, self.printed(out))
        return self.folder / out

    def assert_like_plain_python(self, run):
        self.assertEqual(steps_logged(run), 50)
        for name in ["metrics.jsonl", "model.safetensors"]:
            self.assertTrue((run / name).read_bytes() == (self.plain / name).read_bytes(), f"{name} differs")

    def test_at_most_8_lines_differ_from_the_original(self):
        lines = [path.read_text().splitlines() for path in (self.original, self.script)]
        edits = [edit for edit in difflib.SequenceMatcher(None, *lines).get_opcodes() if edit[0] != "equal"]
        self.assertIn(sum(max(a_end - a, b_end - b) for _, a, a_end, b, b_end in edits), range(1, 9))

    def test_it_learns_as_the_original_does(self):
        self.finish("original", script=self.original)
        theirs = losses(self.printed("original"))
        self.assertEqual((len(self.losses), len(theirs)), (5, 5))
        self.assertLess(self.losses[-1], self.losses[0])
        self.assertAlmostEqual(self.losses[-1], theirs[-1], delta=(theirs[0] - theirs[-1]) / 2)

    def test_torchrun_gives_the_same_bytes(self):
        for processes in (2, 3):
            self.assert_like_plain_python(self.finish(f"on-{processes}", processes=processes))
            self.assertEqual(losses(self.printed(f"on-{processes}")), self.losses)

    def test_a_kill_and_a_resume_on_another_count_give_the_same_bytes(self):
        job, run, deadline = self.start("killed", processes=3), self.folder / "killed", time.monotonic() + PATIENCE
        while steps_logged(run) < 17:
            self.assertTrue(job.is_alive() and time.monotonic() < deadline)
            time.sleep(0.002)
        kill(job)
        self.assertLess(steps_logged(run), 50)
        (self.folder / "killed.log").unlink()
        self.assert_like_plain_python(self.finish("killed", processes=2))
        self.assertNotIn("epoch 0:", self.printed("killed"))

    def test_plain_ddp_does_not(self):
        runs = [self.finish(f"ddp-{processes}", processes=processes, ddp=True) for processes in (1, 2)]
        (first, on_one), (same_first, on_two) = (torch.load(run / "weights.pt") for run in runs)
        self.assertTrue(torch.equal(first, same_first))
        gap = float((on_two - on_one).norm() / (on_one - first).norm())
        print(f"DDP on 1 and 2 processes ends {gap:.0%} of the way travelled apart", end=" ... ", file=sys.stderr)
        self.assertGreater(gap, 0.01)


class T5(Example, unittest.TestCase):
    name = "t5"


class ResNet(Example, unittest.TestCase):
    name = "resnet"


class RecBole(Example, unittest.TestCase):
    name = "sasrec"


class Lstm(Example, unittest.TestCase):
    name = "lstm"
