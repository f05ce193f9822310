"""Stored fingerprints. Every compiler, optimisation level and CPU must give these.

A change that moves them raises LS_NUMERICS_VERSION.
"""

import hashlib
import json

from support import ProgramTest

NUMERICS_VERSION = 1
STORED = {
    "--steps 100": "8848b263060b4022",
    "--steps 8 --optimizer adamw --weight-decay 0.1 --schedule cosine --warmup 2 --clip 0.1 --hidden 37": (
        "f0b088ae6ab7a9d0"
    ),
    "--steps 8 --optimizer sgd --momentum 0.9 --lr 0.5 --schedule linear --seed 7 --layers 3": "0e236ee00e80062f",
}


def digest(run):
    return hashlib.sha256((run / "metrics.jsonl").read_bytes() + (run / "model.safetensors").read_bytes()).hexdigest()[
        :16
    ]


class Fingerprints(ProgramTest):
    def test_char_lstm(self):
        fastest = self.result("devices")["cpu"]["isa"][-1]
        for number, (flags, stored) in enumerate(STORED.items()):
            for isa, workers, threads in [("portable", 2, 1), (fastest, 3, 2)]:
                with self.subTest(flags=flags, isa=isa):
                    placement = ["--isa", isa, "--workers", workers, "--threads", threads]
                    run = self.train(f"{number}-{isa}", *flags.split(), *placement)
                    self.assertEqual(json.loads((run / "run.json").read_text())["numerics_version"], NUMERICS_VERSION)
                    self.assertEqual(digest(run), stored)

    def test_sampling(self):
        self.train("run", "--steps", 50)
        suggestions = self.call("predict", "run", "--prompt", "the ", "--max-length", 20, "--json").stdout
        self.assertEqual(hashlib.sha256(suggestions.encode()).hexdigest()[:16], "7d59e10a2514bc99")
