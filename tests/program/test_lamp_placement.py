"""The placement matrix for lamp."""

import shutil
from pathlib import Path

from matrix import Matrix
from support import log, needs_mpi
from tagged import TaggedTest

STEPS = ["--steps", 110, "--batch", 14]


class Checks(Matrix):
    """Each encoder gives `variants`: the name of some data, and flags."""

    def test_local_placements(self):
        reference = self.reference(*STEPS)
        scores = [line["valid_ebf1"] for line in log(reference) if "valid_ebf1" in line]
        self.assertGreater(max(scores), 0.8)
        self.assert_same_on(self.placements(), reference, STEPS)

    def test_variants(self):
        for kind, words in self.variants:
            self.kind = kind
            flags = [*words.split(), "--steps", 4, "--overwrite"]
            self.assert_same_on(
                [["--workers", 5, "--isa", "portable"], ["--workers", 2, "--threads", 3]], self.reference(*flags), flags
            )

    def test_32_rows_on_5_workers(self):
        flags = ["--batch", 32, "--grain", 4, "--steps", 25]
        found = self.result(*self.training("run", *flags, "--workers", 5))
        self.assertEqual((found["batch"], found["grain"], found["workers"]), (32, 4, 5))
        self.assert_same_run(self.reference(*flags), self.folder / "run")

    def test_pausing_and_resuming_elsewhere(self):
        flags = ["--steps", 40, "-lr_decay", 0.5]
        self.assert_same_after_pauses([0, 1, 9, 10, 11, 12, 13, 39], flags)

    @needs_mpi
    def test_mpi_ranks(self):
        self.assert_same_on_ranks(STEPS)


class MlpEncoder(Checks, TaggedTest):
    variants = [
        ("numbers", "-label_mask inveye -int_preds -n_head2 3"),
        ("numbers", "-label_mask none -n_head 1 -d_k 5"),
        ("numbers", "-d_model 70 -d_inner_hid -1 -d_v 9 -n_layers_dec 1 -batch_size 21"),
        ("wide", "-decoder mlp"),
        ("bag", "-encoder mlp -no_dec_self_att -int_preds"),
    ]


class GraphEncoder(Checks, TaggedTest):
    kind = "words"
    variants = [
        ("bag", "-int_preds -d_k 3 -n_head2 4"),
        ("words", "-enc_transform sum -label_mask inveye"),
        ("words", "-enc_transform mean -decoder mlp -n_head 1"),
    ]


class StoredRuns(TaggedTest):
    rows = 60

    def test_one_of_each_format_opens_and_resumes(self):
        """Each was made with these flags and --stop-after 9, which is just past the first validation."""
        sizes = "--steps 14 --batch 7 -d_model 4 -d_inner_hid 3 -n_layers_enc 1"
        for self.kind, words in [("numbers", f"{sizes} --standardize"), ("words", sizes)]:
            flags, data = words.split(), getattr(self, self.kind)
            direct = log(self.train(f"direct-{self.kind}", *flags))
            runs = list((Path(__file__).parent / "stored").glob(f"lamp-{self.kind}-format-*"))
            self.assertTrue(runs)
            for stored in runs:
                run = shutil.copytree(stored, self.folder / stored.name)
                self.assertIn("probability", self.call("predict", run, "--data", data, "--top-k", 1).stdout)
                scores = self.result("eval", run, "--data", data, "--split", "valid")["metrics"]
                first = next(line for line in direct if "valid_loss" in line)
                self.assertAlmostEqual(scores["valid_loss"], first["valid_loss"], places=4)
                for resumed, unbroken in zip(log(self.train(run, *flags)), direct, strict=True):
                    name = "loss" if "loss" in unbroken else "valid_loss"
                    self.assertAlmostEqual(resumed[name], unbroken[name], places=4)
                self.assertIn("Resuming after step 9", self.last.stderr)
