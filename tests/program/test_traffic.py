"""The bytes that many workers exchange, as the simulated cards count them. tests/cluster counts those on a network."""

import os
import re

from simulated import THROUGH_HOST, CardTest, full_speed_only, machine
from support import prose

MOST_WORKERS = int(os.environ.get("LOCKSTEP_MOST_WORKERS", 16))  # 16 share a card


@full_speed_only
class Traffic(CardTest):
    def test_12_bytes_a_parameter_at_any_count_of_workers(self):
        """Without NCCL, all that a worker exchanges crosses its card's bus. Two lengths leave out the start and end."""
        self.text = self.write("text.txt", prose(3000))
        flags = ["--hidden", 48, "--layers", 1, "--seq-len", 1, "--grain", 1, "--eval-every", 0]
        flags += ["--batch", MOST_WORKERS]
        for workers in (2, MOST_WORKERS):
            env = machine(",".join(["ok"] * max(workers // 16, 1)))
            moved = []
            for steps in (1, 2):
                run = self.train(f"{workers}-{steps}", *flags, "--steps", steps, "--workers", workers, env=env)
                self.assert_said(THROUGH_HOST, f"{workers} workers")
                moved.append(sum(card["bytes_up"] + card["bytes_down"] for card in self.counts))
            parameters = int(re.search(r"(\d+) parameters", self.last.stderr)[1])
            each = (moved[1] - moved[0]) / workers / parameters
            print(f"\n{workers} workers, {parameters} parameters: {each:.2f} bytes each", end="")
            self.assertAlmostEqual(each, 12, delta=0.5)
        self.assert_same_run(self.on_cpu(*flags, "--steps", 2, "--workers", 1), run)
