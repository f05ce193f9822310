"""`lockstep verify`, and the replicas' comparison: the two ways in which a silent fault is caught."""

import json
import re
import shutil
from pathlib import Path

import test_fingerprints as stored
from simulated import SMALL, CardTest
from stripes import write_folder
from support import ProgramTest, checkpoints, needs_mpi, prose, snapshot

STEPS = ["--steps", 60, "--eval-every", 15, "--save-every", 20]
FAULTY = "lockstep-no-nvcc"


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


class Verifying(ProgramTest):
    def verdict(self, *words, **options):
        return self.result("verify", *words, **options)

    def test_it_confirms_from_the_oldest_checkpoint_on_any_placement_and_writes_nothing(self):
        before = snapshot(self.train("run", *STEPS))
        said = self.call("verify", "run", "--workers", 3, "--isa", "portable").stdout
        self.assertIn("Confirmed: steps 41 to 60, 2 validations, 1 checkpoint and model.safetensors.", said)
        self.assertIn("--from 0", said)
        whole = {"confirmed": True, "from": 0, "step": 60, "validations": 4, "checkpoints": 2, "model": True}
        self.assertEqual(self.verdict("run", "--from", 0), {**whole, "differs": None})
        self.assertEqual(self.verdict("run", "--to", 7)["step"], 7)
        self.assertEqual(snapshot(self.folder / "run"), before)

    @needs_mpi
    def test_under_mpi(self):
        self.train("run", *STEPS)
        self.assertEqual(self.verdict("run", "--from", 0, ranks=2)["checkpoints"], 2)

    def test_it_names_the_step_at_which_memory_failed(self):
        for number, (fault, step) in enumerate([("0 47 w", 47), ("0 52 g", 52), ("0 60 m", 60), ("0 9 w", 9)]):
            self.train(str(number), *STEPS, program=FAULTY, env={"FLIPPED_BIT": fault})
            said = self.call("verify", number, *(["--from", 0] if step < 40 else []), expect=1).stdout
            self.assertIn(f"Step {step} is the first that differs", said)
            self.assertIn("step-00000060.safetensors" if "m" in fault else "recomputed: {", said)

    def test_it_sees_a_change_to_any_file(self):
        def edit(pattern, text):
            return lambda path: path.write_text(re.sub(pattern, text, path.read_text()))

        source = self.train("source", *STEPS)
        changes = [
            ("metrics.jsonl", 50, edit(r'("step": 50, .*"fingerprint": ")', r"\g<1>0")),
            ("metrics.jsonl", 45, edit(r'("step": 45, .*"valid_loss": )', r"\g<1>1")),
            ("metrics.jsonl", 44, edit(r'\{"step": 44,.*\n', "")),
            ("metrics.jsonl", 60, edit(r"\Z", '{"step": 61}\n')),
            ("checkpoints/step-00000060.safetensors", 60, flip_last_byte),
            ("model.safetensors", 60, flip_last_byte),
            ("model.safetensors", 60, Path.unlink),
            ("assets.json", 40, edit(r"\{", '{"more": "", ')),
            ("metrics.jsonl", 49, edit(r'(?s)\{"step": 50,.*', "")),
            ("metrics.jsonl", 49, edit(r'\{("step": 50,)', "\0\\1")),
        ]
        for number, (name, step, change) in enumerate(changes):
            change(shutil.copytree(source, self.folder / str(number)) / name)
            verdict = self.verdict(number, expect=1)
            self.assertEqual((verdict["step"], verdict["differs"]), (step, name.split("/")[-1]))

    def test_a_run_that_was_paused_or_killed(self):
        log = self.train("run", *STEPS, "--stop-after", 33, "--keep", 1) / "metrics.jsonl"
        self.assertEqual([self.verdict("run")[key] for key in ["from", "step", "model"]], [0, 33, False])
        log.write_bytes(log.read_bytes() + b'{"step": 34, "ep')
        self.assertIn("steps 1 to 33", self.call("verify", "run").stdout)
        self.assertIn("model.safetensors was not compared", self.call("verify", "run").stdout)

    def test_early_stopping(self):
        steps = self.result(*self.training("run", "--steps", 400, "--lr", 0.3, "--eval-every", 3, "--patience", 4))
        self.assertEqual([self.verdict("run")[key] for key in ["step", "model"]], [steps["steps"], True])

    def test_first_weights_from_elsewhere(self):
        self.train("source", "--steps", 5)
        self.train("run", *STEPS, "--init-from", "source")
        self.assertEqual(self.verdict("run")["from"], 40)
        self.refused(["verify", "run", "--from", 0], "--init-from")
        self.assertTrue(self.verdict("run", "--from", 0, "--init-from", "source")["model"])
        self.refused(["verify", "run", "--from", 0, "--init-from", "run"], "--init-from: ")

    def test_what_cannot_be_verified_is_refused(self):
        record = self.train("run", *STEPS) / "run.json"
        self.refused(["verify", "run", "--from", 41], "no checkpoint of step 41")
        self.refused(["verify", "run", "--from", 60], "no step after 60")
        self.refused(["verify", "run", "--from", 40, "--to", 40], "--to must be after")
        self.refused(["verify", "run", "--lr", 1], "does not apply")
        self.refused(["verify", "run", "--data", self.write("other.txt", prose(17_700, seed=2))], "of the data")
        moved = self.text.rename(self.folder / "moved.txt")
        self.refused(["verify", "run"], "no longer at", "--data")
        self.assertTrue(self.verdict("run", "--data", moved)["confirmed"])
        record.write_text(json.dumps({**json.loads(record.read_text()), "numerics_version": 0}))
        self.refused(["verify", "run", "--data", moved], "numerics version 0")


class EveryRecipe:
    """The record alone must bring back each experiment whose fingerprint is stored."""

    def check(self, cases):
        for number, flags in enumerate(cases):
            with self.subTest(flags=flags):
                run = self.train(str(number), *flags.split(), "--save-every", 1, "--overwrite")
                for start in [[], ["--from", 0]]:
                    done = self.call("verify", run, *start, "--workers", 1, "--json")
                    self.assertTrue(json.loads(done.stdout)["model"])
                    self.assertRegex(done.stderr, r"\ADevices: ")


class Recommenders(EveryRecipe, stored.Recommenders):
    def test_a_damaged_attachment_is_named_and_restored(self):
        self.recipe = "bert4rec"
        flip_last_byte(self.train("run", "--steps", 2) / "attachment.bin")
        self.assertEqual(self.result("verify", "run", expect=1)["differs"], "attachment.bin")
        self.train("run", "--steps", 2)
        self.assertTrue(self.result("verify", "run")["confirmed"])


class Lamp(EveryRecipe, stored.Lamp):
    pass


class Contrastive(EveryRecipe, stored.Contrastive):
    def test_a_run_keeps_the_names_that_its_classes_had(self):
        images, flags = write_folder(self.folder / "images", 24, 2), ["--supervised", "--steps", 8, "--batch", 4]
        words = ["train", "simclr", "--preset", "tiny", "--data", images, *flags, "--out"]
        self.call(*words, "direct")
        self.call(*words, "run", "--stop-after", 3)
        (images / "class1").rename(images / "class2")
        self.call(*words, "run")
        self.assert_same_run(self.folder / "direct", self.folder / "run")
        for start in [[], ["--from", 0]]:
            self.assertTrue(self.result("verify", "run", *start)["confirmed"])


class T5s(EveryRecipe, stored.T5s):
    pass


class Replicas(CardTest):
    flags = (*SMALL, "--steps", 9, "--save-every", 3)

    def caught(self, out, fault, *flags, saved, **options):
        run = self.train(out, *self.flags, *flags, env={"FLIPPED_BIT": fault}, expect=1, **options)
        self.assertEqual(checkpoints(run)[-1].stem, f"step-{saved:08}")
        self.assert_said(f"The checkpoint of step {saved} is whole")
        said = self.last.stderr
        self.assert_same_run(self.on_cpu(*self.flags), self.on_cpu(*self.flags, out=out))
        return said

    def test_the_faulty_card_is_named_and_nothing_of_it_is_saved(self):
        for out, fault, tensor in [
            ("a", "2 4 w", "weights/"),
            ("b", "0 6 w", "weights/"),
            ("c", "0 6 m", "second_moment/"),
        ]:
            said = self.caught(out, fault, "--workers", 3, saved=3)
            self.assertRegex(said, f"the replica on cuda:{fault[0]} of .* differs from 2 others in {tensor}lstm")

    @needs_mpi
    def test_between_mpi_ranks(self):
        said = self.caught("three", "1 7 w", "--device", "cpu", ranks=3, saved=6)
        self.assertRegex(said, "on rank 1.*step 7: the replica on the CPU")
        self.assertIn("no majority", self.caught("two", "0 7 w", "--device", "cpu", ranks=2, saved=6))
