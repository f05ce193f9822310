"""Drives the programs whose cards are those of tests/stand_in."""

import json
import os
import unittest
from unittest import mock

from support import BUILD, ProgramTest, prose

SLOW_BUILD = os.environ.get("LOCKSTEP_SLOW_BUILD") == "1"
full_speed_only = unittest.skipIf(SLOW_BUILD, "too long for this build")

SIMULATED = "lockstep-simulated"
# Four grains, the last a short one, and 12 steps an epoch.
SMALL = ["--hidden", 8, "--layers", 1, "--seq-len", 4, "--batch", 7]
STEPS = ["--steps", 3 if SLOW_BUILD else 14]
OVER_NCCL, THROUGH_HOST = "Sums:    over NCCL", "Sums:    through host memory"


def machine(cards="ok,ok,ok", *, order="shuffled", fault="", **variables):
    return {
        "STAND_IN_CARDS": cards,
        "STAND_IN_ORDER": order,
        "STAND_IN_NCCL": fault,
        "LOCKSTEP_NCCL": str(BUILD / "stand-in" / "libnccl.so.2"),
        "FAKE_CLOCK": "grain=1e-6 startup=1000",  # too little is at stake for the planner to act
        **variables,
    }


@unittest.skipUnless((BUILD / SIMULATED).exists(), "built without the stand-in")
class CardTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.text = self.write("text.txt", prose(400))
        self.report = self.folder / "report.jsonl"
        environment = mock.patch.dict(os.environ, machine(), STAND_IN_REPORT=str(self.report))
        environment.start()
        self.addCleanup(environment.stop)
        del os.environ["CUDA_VISIBLE_DEVICES"]

    def command(self, *words, program=SIMULATED, ranks=0):
        return super().command(*words, program=program, ranks=ranks)

    def call(self, *words, program=SIMULATED, **options):
        """Leaves each card's counts in self.counts."""
        self.report.write_text("")
        self.last = super().call(*words, program=program, **options)
        self.counts = [json.loads(line) for line in self.report.read_text().splitlines()]
        self.assertFalse([card for card in self.counts if card["leaked"]])
        return self.last

    def on_cpu(self, *flags, out="cpu", **options):
        return self.train(out, *flags, "--device", "cpu", program="lockstep", **options)

    def two_stage(self, out, *flags, width=12, **options):
        self.call("train", "--out", out, "--width", width, *flags, program="two-stage-simulated", **options)
        return self.folder / out

    def assert_said(self, *phrases):
        for phrase in phrases:
            self.assertIn(phrase, self.last.stderr)

    def assert_worked(self, *cards):
        self.assertEqual(sorted(card["card"] for card in self.counts if card["kernels"]), list(cards))
