"""Stored fingerprints. Every compiler, optimisation level and CPU must give these.

A change that moves them raises LS_NUMERICS_VERSION.
"""

import hashlib
import json

from models import write_t5
from shop import ShopTest
from stripes import StripesTest
from support import ProgramTest
from tagged import TaggedTest
from texts import write_task

NUMERICS_VERSION = 1
STORED = {
    "--steps 100": "8848b263060b4022",
    "--steps 8 --optimizer adamw --weight-decay 0.1 --schedule cosine --warmup 2 --clip 0.1 --hidden 37": (
        "f0b088ae6ab7a9d0"
    ),
    "--steps 8 --optimizer sgd --momentum 0.9 --lr 0.5 --schedule linear --seed 7 --layers 3": "0e236ee00e80062f",
}
BERT4REC = {
    "--steps 16": "d1b82d30122e61f3",
    "--steps 4 --loss-type bpr --hidden-act swish --hidden-size 21 --n-heads 3"
    " --eval-args {'order':'TO','mode':'pop5'}": ("27b0d24f3a12bc67"),
}
KGAT = {
    "--steps 19": "7fe5f4cf31ec0d53",
    "--steps 4 --batch 300 --aggregator-type gcn --layers [17] --reg-weight 0.1 --eval-args {'mode':'uni5'}": (
        "a46c2d07b8898cc5"
    ),
    "--steps 4 --batch 300 --aggregator-type graphsage --layers [5,4,3] --kg-reverse-r --topk [1,20]": (
        "56f51216c8aa714b"
    ),
}
LAMP = {
    "numbers": {
        "--steps 12 --batch 8": "394ff7b11dbfab73",
        "--steps 2 --batch 6 -label_mask inveye -int_preds -n_head2 3 -d_v 5 --standardize": "223a75f144cf5e4f",
    },
    "words": {"--steps 4 --batch 8 -d_k 3": "7b723176697009df"},
    "wide": {"--steps 5 -decoder mlp -d_model 4 -lr_decay 0.5": "359f6a7453becfc1"},
}
CONTRASTIVE = {
    "simclr": {
        "--steps 4 --batch 5 --width 2 --image-size 12": "f1e97b5b18825260",
        "--steps 2 --batch 4 --width 1 --image-size 33 --model resnet50 --stem imagenet --supervised": (
            "5715226de685ef29"
        ),
    },
    "moco": {"--steps 4 --batch 9 --width 1 --image-size 8 --queue-size 20 --moco-version 2": "937497143a7b3125"},
}
T5 = {
    "--steps 3 --preset tiny --batch 3": "26b290c77cfa1da9",
    "--steps 4 --model flan --optimizer adafactor --lr 0.01 --warmup 1 --batch 5 --grain 2": "31a9ca6be6b69f31",
}


def digest(run):
    return hashlib.sha256((run / "metrics.jsonl").read_bytes() + (run / "model.safetensors").read_bytes()).hexdigest()[
        :16
    ]


class Checks:
    def check(self, cases):
        fastest = self.result("devices")["cpu"]["isa"][-1]
        for number, (flags, stored) in enumerate(cases.items()):
            for isa, workers, threads in [("portable", 2, 1), (fastest, 3, 2)]:
                with self.subTest(flags=flags, isa=isa):
                    placement = ["--isa", isa, "--workers", workers, "--threads", threads]
                    run = self.train(f"{number}-{isa}", *flags.split(), *placement, "--overwrite")
                    self.assertEqual(json.loads((run / "run.json").read_text())["numerics_version"], NUMERICS_VERSION)
                    self.assertEqual(digest(run), stored)


class Fingerprints(Checks, ProgramTest):
    def test_char_lstm(self):
        self.check(STORED)

    def test_sampling(self):
        self.train("run", "--steps", 50)
        suggestions = self.call("predict", "run", "--prompt", "the ", "--max-length", 20, "--json").stdout
        self.assertEqual(hashlib.sha256(suggestions.encode()).hexdigest()[:16], "7d59e10a2514bc99")


class Recommenders(Checks, ShopTest):
    def test_bert4rec(self):
        self.recipe = "bert4rec"
        self.check(BERT4REC)

    def test_kgat(self):
        self.recipe = "kgat"
        self.check(KGAT)


class Lamp(Checks, TaggedTest):
    rows = 60

    def test_lamp(self):
        for self.kind, cases in LAMP.items():
            self.check(cases)


class Contrastive(Checks, StripesTest):
    images = (20, 1)

    def training(self, out, *flags, data=None):
        return super().training(out, *flags, "--val-frac", 0.5, "--eval-every", 4)

    def test_simclr_and_moco(self):
        for self.recipe, cases in CONTRASTIVE.items():
            self.check(cases)


class T5s(Checks, ProgramTest):
    def training(self, out, *flags, data=None):
        return ["train", "t5", "--data", "task", "--out", out, "--generation-max-length", 6, *flags]

    def test_t5(self):
        write_task(self.folder / "task", train=16, valid=3, test=0)
        write_t5(self.folder / "flan", flan=True)
        self.check(T5)
