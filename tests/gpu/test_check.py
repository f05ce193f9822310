"""The GPU check from end to end, as a bundle of simulated cards."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", HERE.parents[1] / "build")).resolve()
HIDDEN = ("CUDA_VISIBLE_DEVICES", "LOCKSTEP_NCCL", "LD_LIBRARY_PATH")
# It has a CUDA PyTorch but no RecBole, and its T5 depends on the launcher.
MOCK_PYTHON = r"""#!/bin/sh
case "$*" in
*sasrec.py*) echo "ModuleNotFoundError: No module named 'recbole'" >&2; exit 1 ;;
*t5.py*) weights=$# ;;
esac
for word; do
    case $word in --out=*) mkdir -p "${word#*=}"; echo "$weights" >"${word#*=}/model.safetensors" ;; esac
done
"""


class Check(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.bundle = self.folder / "a bundle"
        subprocess.run([HERE / "bundle", BUILD, self.bundle, "--simulated"], check=True, stdout=subprocess.DEVNULL)

    def check(self, code, cards, **variables):
        env = {name: value for name, value in os.environ.items() if name not in HIDDEN}
        env |= {"STAND_IN_CARDS": cards} | variables
        command = ["timeout", "480", "sh", "a bundle/check", "--small"]
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stderr), (code, ""), done.stdout)
        return (self.folder / "gpu-report.md").read_text()

    def replace(self, name, script):
        """The script finds the program that it replaces at "$0.real"."""
        path = self.bundle / "bin" / name
        path.rename(f"{path}.real")
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def test_three_cards_pass(self):
        report = self.check(0, "old,ok,ok,ok")
        for words in ("timings mean nothing", "Skipped: the cards that", "Skipped: PyTorch", "TF32 off", "**Passed**"):
            self.assertIn(words, report)
        self.assertIn("| cuda:1 | identical |", report)
        self.assertIn("Skipped: the examples, since python3 has no torch that can use", report)
        self.assertIn("resumed with --device cuda | identical |", report)
        for recipe, count in [
            ("char-lstm", 2),
            ("char-lstm", 3),
            ("bert4rec", 3),
            ("kgat", 3),
            ("lamp", 3),
            ("simclr", 3),
            ("moco", 3),
            ("t5", 3),
        ]:
            self.assertRegex(report, rf"\| {recipe} \| {count} \| [\d.]+ \| [\d.]+ \| identical \| over NCCL")

    def test_other_bytes_fail(self):
        self.replace("unit-kernels", 'echo "shown $CUDA_VISIBLE_DEVICES"; exit 1')
        self.replace("lockstep", 'case "$*" in *"--device cuda:"*) set -- "$@" --seed 9 ;; esac\nexec "$0.real" "$@"')
        report = self.check(1, "ok,ok", CUDA_VISIBLE_DEVICES="1")
        for words in ("| cuda:0 | **FAILED** |", "shown 1", "3 steps on cuda:0 | **FAILED** |", "only one card"):
            self.assertIn(words, report)
        self.assertNotIn("Passed", report)

    def test_the_pytorch_examples_are_compared(self):
        python = self.folder / "python3"
        python.write_text(MOCK_PYTHON)
        python.chmod(0o755)
        self.replace("unit-kernels", "exit 0")
        (self.bundle / "recipes.sh").write_text("recipes=\n")
        report = self.check(1, "ok,ok", PATH=f"{self.folder}:{os.environ['PATH']}")
        self.assertIn("| lstm, stopped on 1 card and resumed on 2 | identical |", report)
        self.assertIn("| t5, stopped on 1 card and resumed on 2 | **FAILED** |", report)
        self.assertIn("| sasrec | skipped: No module named 'recbole' |", report)

    def test_a_hang_fails_in_time(self):
        self.replace("unit-kernels", "exec sleep 400")
        script = self.bundle / "check"
        script.write_text(script.read_text().replace("'Op suite' 80", "'Op suite' -27"))
        report = self.check(1, "ok")
        self.assertIn("did not finish", report)
        self.assertIn("3 steps on cuda:0 | identical |", report)

    def test_no_gpu_is_no_pass(self):
        self.assertIn("driver is not installed", self.check(2, "no-driver"))
        self.assertIn("too old for CUDA", self.check(2, "old"))

    def test_the_glibc_of_the_bundle_serves_where_the_hosts_cannot(self):
        for name in ("lockstep", "unit-kernels", "bench-gpu-kernels"):
            (self.bundle / "bin" / name).chmod(0o644)  # only a loader can start them now
        report = self.check(2, "no-driver")
        self.assertIn("glibc of the bundle", report)
        self.assertIn("driver is not installed", report)
