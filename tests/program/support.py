"""Drives the built programs as a user would."""

import json
import os
import random
import shutil
import signal
import struct
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ.get("LOCKSTEP_BUILD", Path(__file__).parents[2] / "build")).resolve()
EMULATOR = os.environ.get("LOCKSTEP_EMULATOR", "").split()
MPIRUN = ["timeout", "120", "mpirun", "--allow-run-as-root", "--oversubscribe"]
MPIRUN += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
needs_mpi = unittest.skipUnless(shutil.which("mpirun") and (BUILD / "liblockstep-mpi.so").exists(), "no MPI")

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # real cards are for `make gpu-check`

WORDS = "the results of a step are equal on every worker because whole units add in any order".split()


def prose(length, words=WORDS, seed=1):
    """The same text everywhere: random() alone is promised not to change between Python versions."""
    chance = random.Random(seed)
    text = ""
    while len(text) < length:
        text += words[int(chance.random() * len(words))] + (".\n" if chance.random() < 0.15 else " ")
    return text[: length - 1] + "\n"


def log(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def tensors(path):
    """Name to shape and bytes."""
    data = path.read_bytes()
    (size,) = struct.unpack("<Q", data[:8])
    header = json.loads(data[8 : 8 + size])
    del header["__metadata__"]
    return {name: (t["shape"], data[8 + size :][slice(*t["data_offsets"])]) for name, t in header.items()}


def checkpoints(run):
    return sorted((run / "checkpoints").glob("*.safetensors"))


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


class ProgramTest(unittest.TestCase):
    """Each test gets a folder with a text of 45 steps an epoch at --preset tiny."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.text = self.write("text.txt", prose(17_700))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def command(self, *words, program="lockstep", ranks=0):
        launcher = [*MPIRUN, "-n", str(ranks)] if ranks else EMULATOR
        return [*launcher, str(BUILD / program), *map(str, words)]

    def call(self, *words, expect=0, program="lockstep", ranks=0, env=None, **options):
        options.setdefault("input", "")
        done = subprocess.run(
            self.command(*words, program=program, ranks=ranks),
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
            **options,
        )
        self.assertEqual(done.returncode, expect, done.stderr)
        return done

    def training(self, out, *flags, data=None):
        return ["train", "char-lstm", "--data", data or self.text, "--preset", "tiny", "--out", out, *flags]

    def train(self, out, *flags, data=None, **options):
        """Leaves what it printed in self.last."""
        self.last = self.call(*self.training(out, *flags, data=data), **options)
        return self.folder / out

    def result(self, *words, **options):
        return json.loads(self.call(*words, "--json", **options).stdout.splitlines()[-1])

    def start(self, words, **options):
        process = subprocess.Popen(
            self.command(*words, **options),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # even if the tests run under nohup
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.terminate)
        return process

    def logged_steps(self, run):
        path = self.folder / run / "metrics.jsonl"
        return path.read_bytes().count(b'"fingerprint"') if path.exists() else 0

    def await_step(self, process, run, step):
        while self.logged_steps(run) < step:
            self.assertIsNone(process.poll(), "the run ended too soon")
            time.sleep(0.002)

    def refused(self, words, *phrases, **options):
        message = self.call(*words, expect=2, **options).stderr
        for phrase in phrases:
            self.assertIn(str(phrase), message)
        return message

    def assert_same_run(self, a, b):
        for name in ["metrics.jsonl", "model.safetensors", "run.json", "assets.json"]:
            self.assertTrue((a / name).read_bytes() == (b / name).read_bytes(), f"{name} of {b.name} differs")
        self.assertEqual(checkpoints(a)[-1].name, checkpoints(b)[-1].name)
        for path in checkpoints(b):
            twin = a / "checkpoints" / path.name
            self.assertTrue(not twin.exists() or twin.read_bytes() == path.read_bytes(), f"{path.name} differs")
