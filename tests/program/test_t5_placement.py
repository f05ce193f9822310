"""The placement matrix for t5."""

import shutil
from pathlib import Path

from matrix import Matrix
from models import write_t5
from simulated import OVER_NCCL, SLOW_BUILD, CardTest, full_speed_only, machine
from support import ProgramTest, log, needs_mpi, prose
from texts import pairs, write_pairs, write_task

STEPS = ["--steps", 110, "--lr", 0.01, "--max-eval-samples", 5, "--max-predict-samples", 2]


class T5Test(ProgramTest):
    def setUp(self):
        super().setUp()
        self.task = write_task(self.folder / "task", train=299)
        self.model = self.folder / "model"

    def training(self, out, *flags, data=None):
        return ["train", "t5", "--data", data or self.task, "--preset", "tiny", "--out", out, *flags]

    def ragged(self, *lengths):
        """Flags for a step that holds inputs of these lengths."""
        examples = [(prose(length, seed=length).strip(), prose(2 + length % 13)) for length in lengths]
        data = write_pairs(self.folder / "ragged.jsonl", examples)
        self.task = data
        return ["--valid-data", data, "--max-eval-samples", 2, "--batch", len(lengths), "--input-max-length", 5000]


class Placements(Matrix, T5Test):
    more_placements = [["--recompute", "on"], ["--recompute", "on", "--workers", 3, "--micro-batch", 1]]

    def test_local_placements(self):
        reference = self.reference(*STEPS)
        self.assertEqual({line["epoch"] for line in log(reference)}, {1, 2, 3})
        losses = [line["loss"] for line in log(reference) if "loss" in line]
        self.assertLess(losses[-1], losses[0] / 5)
        self.assert_same_on(self.placements(), reference, STEPS)

    def test_flan_with_adafactor_on_lengths_that_differ_much(self):
        write_t5(self.model, flan=True, d_model=72, d_kv=20, d_ff=100, num_layers=1, num_decoder_layers=1)
        flags = [*self.ragged(3, 1100, 64, 2, 2, 300, 65, 9, 17), "--model", self.model, "--optimizer", "adafactor"]
        for grain, placement in [(1, ["--workers", 5]), (4, ["--workers", 2, "--threads", 3, "--recompute", "on"])]:
            words = [*flags, "--steps", 2, "--grain", grain, "--overwrite"]
            with self.subTest(grain=grain):
                self.assert_same_run(self.reference(*words), self.train("run", *words, *placement))

    def test_pausing_and_resuming_elsewhere(self):
        flags = [*STEPS, "--optimizer", "adafactor", "--warmup", 5]
        self.assert_same_after_pauses([0, 1, 37, 38, 39, 76, 109], flags)

    @needs_mpi
    def test_mpi_ranks(self):
        self.assert_same_on_ranks(STEPS, "--recompute", "on")

    def test_a_short_last_batch_is_divided_by_what_it_holds(self):
        """All the examples are alike and nothing is learned, so every step has one loss and one gradient."""
        data = write_pairs(self.folder / "alike.jsonl", pairs(1) * 11)
        flags = ["--valid-data", data, "--epochs", 1, "--lr", 0, "--dropout", 0, "--workers", 3]
        full, short, validation, *_ = log(self.train("run", *flags, data=data))
        self.assertAlmostEqual(short["loss"], full["loss"], places=5)
        self.assertAlmostEqual(short["grad_norm"] / full["grad_norm"], 1, places=5)
        self.assertAlmostEqual(validation["valid_loss"], full["loss"], places=5)


class StoredRuns(T5Test):
    flags = "--model model --optimizer adafactor --steps 8 --eval-every 3 --max-eval-samples 2 --beams 2".split()

    def setUp(self):
        super().setUp()
        write_t5(self.model, flan=True, d_model=4, d_kv=2, d_ff=3, num_layers=1)

    def test_one_of_each_format_opens_and_resumes(self):
        """Each was made with these flags and --stop-after 4, which is just past the first validation."""
        direct = log(self.train("direct", *self.flags))
        shutil.rmtree(self.model)
        runs = list((Path(__file__).parent / "stored").glob("t5-format-*"))
        self.assertTrue(runs)
        for stored in runs:
            run = shutil.copytree(stored, self.folder / stored.name)
            self.assertIn("answers", self.result("predict", run, "--prompt", "old cat"))
            scores = self.result("eval", run, "--data", self.task, "--split", "valid")["metrics"]
            self.assertAlmostEqual(scores["valid_loss"], direct[3]["valid_loss"], places=4)
            for resumed, unbroken in zip(log(self.train(run, *self.flags)), direct, strict=True):
                name = next(key for key in unbroken if key.endswith("loss"))
                self.assertAlmostEqual(resumed[name], unbroken[name], places=4)
            self.assertIn("Resuming after step 4", self.last.stderr)


class Memory(T5Test):
    def setUp(self):
        super().setUp()
        write_t5(self.model, d_ff=2000, num_layers=12, num_decoder_layers=1)
        self.flags = [
            *self.ragged(5, 7, 600, 9),
            "--model",
            self.model,
            "--steps",
            2,
            "--workers",
            1,
            "--generate",
            "false",
        ]

    def test_activations_are_recomputed_only_when_they_do_not_fit(self):
        roomy = self.train("roomy", *self.flags)
        self.assertNotIn("recomputed", self.last.stderr)
        message = self.refused(self.training("off", *self.flags, "--memory", "56M", "--recompute", "off"), "--memory")
        self.assertRegex(message, r"\d+ MiB")
        self.assert_same_run(roomy, self.train("tight", *self.flags, "--memory", "56M"))
        self.assertIn("activations are recomputed", self.last.stderr)

    def test_a_test_input_that_will_not_fit_is_found_before_training(self):
        test = write_pairs(self.folder / "test.jsonl", [(prose(5000), "long")])
        self.refused(self.training("run", *self.flags, "--memory", "56M", "--test-data", test), "MiB")

    def test_that_saves_memory(self):
        kept, recomputed = (
            self.result(*self.training(choice, *self.flags, "--recompute", choice))["peak_mib"]
            for choice in ["off", "on"]
        )
        self.assertLess(recomputed, kept - 30)


class Cards(T5Test, CardTest):
    def small(self, **sizes):
        write_t5(self.model, d_model=6, d_kv=4, d_ff=5, num_layers=1, num_decoder_layers=1, **sizes)
        lengths = [3, 9, 2] if SLOW_BUILD else [3, 70, 2, 9, 5]
        return [*self.ragged(*lengths), "--model", self.model, "--steps", 2, "--generate", "false"]

    def test_three_cards(self):
        flags = [*self.small(), "--optimizer", "adafactor"]
        self.assert_same_run(self.on_cpu(*flags), self.train("run", *flags, "--workers", 3))
        self.assert_worked(0, 1, 2)
        self.assert_said(OVER_NCCL)

    @full_speed_only
    def test_flan_recomputed_on_two_cards(self):
        flags = self.small(flan=True)
        run = self.train("run", *flags, "--recompute", "on", "--workers", 2, env=machine("ok,ok", order="reverse"))
        self.assert_worked(0, 1)
        self.assert_same_run(self.on_cpu(*flags), run)
