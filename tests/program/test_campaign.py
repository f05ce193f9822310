"""A short fault campaign, and the proof that one can fail. tests/faults has the campaign itself."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

from support import BUILD, ProgramTest, needs_mpi

CAMPAIGN = Path(__file__).parents[1] / "faults" / "campaign.py"
UNSUPPORTED = 77


@unittest.skipUnless((BUILD / "libstrike.so").exists(), "a sanitizer has an allocator of its own")
class Campaign(ProgramTest):
    def campaign(self, *words, expect=0):
        done = subprocess.run(
            [sys.executable, "-B", CAMPAIGN, *map(str, words)],
            env=os.environ | {"TMPDIR": str(self.folder)},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode == UNSUPPORTED:
            self.skipTest(done.stdout)
        self.assertEqual(done.returncode, expect, done.stdout + done.stderr)
        return done.stdout

    def faulty(self, body, *kinds):
        """Runs a campaign on a script that has the real program as $real and the run's folder as $run."""
        script = f'#!/bin/bash\nreal={BUILD}/lockstep\n[[ "$*" =~ --out\\ ([^ ]*) ]] && run=${{BASH_REMATCH[1]}}\n'
        program = self.write("faulty", f'{script}{body}\nexec $real "$@"\n')
        program.chmod(0o755)
        return self.campaign("--faults", 1, "--recipes", "char-lstm", "--program", program, *kinds, expect=1)

    def test_every_recipe_survives(self):
        self.campaign("--faults", 120, "--kinds", "kill -9", "checkpoint", "full disk", "tmpfs", "failed", "memory")

    @needs_mpi
    def test_ranks_are_lost(self):
        self.campaign("--faults", 1, "--recipes", "char-lstm", "--kinds", "rank")

    @unittest.skipUnless((BUILD / "lockstep-float-sum").exists(), "built without the float sum")
    def test_it_fails_with_an_ordinary_sum(self):
        words = ["--faults", 10, "--recipes", "char-lstm", "--kinds", "file call"]
        self.assertIn(" is wrong", self.campaign(*words, "--program", BUILD / "lockstep-float-sum", expect=1))

    def test_it_fails_if_a_resume_loses_its_checkpoints(self):
        said = self.faulty('[[ $run =~ run- ]] && rm -f "$run"/checkpoints/*', "--kinds", "full disk")
        self.assertRegex(said, "is lost|with no fault")

    def test_it_fails_if_a_launch_hangs(self):
        said = self.faulty("exec sleep 600", "--patience", 0.1)
        self.assertIn("it hangs", said)
