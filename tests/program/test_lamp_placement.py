"""The placement matrix for lamp."""

import shutil
from pathlib import Path

import test_placement
from support import log, needs_mpi
from tagged import TaggedTest

STEPS = ["--steps", 110, "--batch", 14]


class Checks:
    """Each encoder gives `variants`: the name of some data, and flags."""

    placements = test_placement.PlacementMatrix.placements

    def reference(self, *flags):
        return self.train("reference", *flags, "--workers", 1, "--threads", 1)

    def test_local_placements(self):
        reference = self.reference(*STEPS)
        scores = [line["valid_ebf1"] for line in log(reference) if "valid_ebf1" in line]
        self.assertGreater(max(scores), 0.8)
        for number, placement in enumerate(self.placements()):
            with self.subTest(placement):
                self.assert_same_run(reference, self.train(f"run{number}", *STEPS, *placement))

    def test_variants(self):
        for kind, words in self.variants:
            self.kind = kind
            flags = [*words.split(), "--steps", 4, "--overwrite"]
            reference = self.reference(*flags)
            for number, placement in enumerate(
                [["--workers", 5, "--isa", "portable"], ["--workers", 2, "--threads", 3]]
            ):
                with self.subTest(flags=words, placement=placement):
                    self.assert_same_run(reference, self.train(f"run{number}", *flags, *placement))

    def test_32_rows_on_5_workers(self):
        flags = ["--batch", 32, "--grain", 4, "--steps", 25]
        found = self.result(*self.training("run", *flags, "--workers", 5))
        self.assertEqual((found["batch"], found["grain"], found["workers"]), (32, 4, 5))
        self.assert_same_run(self.reference(*flags), self.folder / "run")

    def test_pausing_and_resuming_elsewhere(self):
        flags = ["--steps", 40, "-lr_decay", 0.5]
        for pause, placement in zip([0, 1, 9, 10, 11, 12, 13, 39], reversed(self.placements())):
            self.train("run", *flags, *placement, "--stop-after", pause)
        self.assert_same_run(self.reference(*flags), self.train("run", *flags, "--workers", 5))

    @needs_mpi
    def test_mpi_ranks(self):
        reference = self.reference(*STEPS)
        self.assert_same_run(reference, self.train("three", *STEPS, ranks=3))
        self.train("mixed", *STEPS, "--stop-after", 15, "--workers", 5, ranks=3)
        self.assert_same_run(reference, self.train("mixed", *STEPS))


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
