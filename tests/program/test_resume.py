"""Repeating, extending, replacing and comparing runs."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from support import ProgramTest, checkpoints, log, prose, snapshot, tensors

STEPS = ["--steps", 60]


class Resuming(ProgramTest):
    def test_a_finished_run_is_left_alone(self):
        for number, flags in enumerate([STEPS, ["--epochs", 1], [*STEPS, "--val-frac", 0]]):
            first = self.result(*self.training(number, *flags))
            before = snapshot(self.folder / str(number))
            again = self.result(*self.training(number, *flags, "--workers", 3))
            self.assertEqual(snapshot(self.folder / str(number)), before)
            for key in ["steps", "fingerprint", "metrics", "finished"]:
                self.assertEqual(again[key], first[key])
            self.assertEqual(
                first["fingerprint"], [x for x in log(self.folder / str(number)) if "loss" in x][-1]["fingerprint"]
            )

    def test_an_extended_run_equals_one_that_was_long_from_the_start(self):
        self.train("run", "--steps", 30)
        self.train("run", "--epochs", 1)
        self.assert_same_run(self.train("direct", "--steps", 90), self.train("run", "--epochs", 2))

    def test_scoring_does_not_extend_a_run(self):
        before = snapshot(self.train("run", "--steps", 5))
        self.refused(self.training("run", "--steps", 9, "--score-only"), "scores it as it is")
        self.assertEqual(snapshot(self.folder / "run"), before)

    def test_a_falling_schedule_cannot_be_extended_nor_any_run_shortened(self):
        self.train("cosine", "--steps", 5, "--schedule", "cosine")
        self.refused(self.training("cosine", "--steps", 6, "--schedule", "cosine"), "cannot be extended")
        self.train("steady", "--steps", 5)
        self.refused(self.training("steady", "--steps", 4), "--steps: 5 and 4")

    def test_a_change_is_refused_with_a_command_that_works(self):
        run = self.train("it's a run", *STEPS)
        before = snapshot(run)
        message = self.refused(
            self.training(run, *STEPS, "--lr", 0.02, "--seed", 3), "--lr: 0.01 and 0.02", "--seed: 0 and 3"
        )
        self.assertEqual(snapshot(run), before)
        subprocess.run(shlex.split(message.splitlines()[-1]), check=True, capture_output=True)
        self.assertLess(log(self.folder / "it's a run-2")[0]["loss"], log(run)[0]["loss"] - 0.5)

    def test_data_is_known_by_content(self):
        self.train("run", *STEPS, "--stop-after", 10)
        self.refused(self.training("run", *STEPS, data=self.write("other.txt", prose(17_700, seed=2))), "data")
        moved = shutil.copy(self.text, self.folder / "moved.txt")
        self.assert_same_run(self.train("direct", *STEPS), self.train("run", *STEPS, data=moved))

    def test_overwrite_replaces_only_a_different_experiment_and_only_our_files(self):
        run = self.train("run", *STEPS, "--stop-after", 50)
        notes = [self.write("run/notes.txt", "mine"), self.write("run/checkpoints/step-1.txt", "mine")]
        self.train("run", *STEPS, "--overwrite")
        self.assertIn("Resuming after step 50", self.last.stderr)
        self.train("run", "--steps", 5, "--seed", 1, "--overwrite")
        self.assert_same_run(self.train("direct", "--steps", 5, "--seed", 1), run)
        self.assertEqual([path.read_text() for path in notes], ["mine", "mine"])
        self.refused(self.training("run", "--init-from", "run", "--overwrite"), "would lose")

    def test_another_tools_files_are_never_replaced(self):
        theirs = self.write("run/model.safetensors", "theirs")
        self.refused(self.training("run", "--overwrite"), "lockstep did not write")
        self.assertEqual(list(theirs.parent.iterdir()), [theirs])
        self.write("other/checkpoints/step-00000100.safetensors", "theirs")
        self.refused(self.training("other", "--overwrite"), "lockstep did not write")

    def test_saving_and_logging_change_nothing(self):
        run = self.train("run", *STEPS, "--save-every", 7, "--keep", 3, "--log-every", 1)
        self.assertEqual([path.stem for path in checkpoints(run)], [f"step-{s:08}" for s in (49, 56, 60)])
        self.assert_same_run(self.train("direct", *STEPS), run)

    def test_max_time_pauses(self):
        result = self.result(*self.training("run", *STEPS, "--max-time", 0))
        self.assertEqual((result["steps"], result["finished"]), (0, False))

    def test_a_damaged_checkpoint_falls_back_to_the_one_before(self):
        direct = self.train("direct", *STEPS)
        damages = [
            lambda b: b[:-9],
            lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:],
            lambda b: b.replace(b"units", b"unitz"),
        ]
        for number, damage in enumerate(damages):
            newest = checkpoints(self.train(str(number), *STEPS, "--save-every", 10, "--stop-after", 50))[-1]
            newest.write_bytes(damage(newest.read_bytes()))
            self.assert_same_run(direct, self.train(str(number), *STEPS))
            self.assertIn("Resuming after step 40", self.last.stderr)

    def test_a_model_that_cannot_resume_is_kept_until_overwrite(self):
        direct = self.train("direct", *STEPS)
        damages = {
            "gone": lambda run: shutil.rmtree(run / "checkpoints"),
            "damaged": lambda run: [path.write_bytes(path.read_bytes()[:-1]) for path in checkpoints(run)],
            "cut or": lambda run: (run / "metrics.jsonl").write_text(""),
            "changed": lambda run: (run / "metrics.jsonl").write_text(
                (run / "metrics.jsonl").read_text().replace("\n", "\r\n")
            ),
        }
        for number, (cause, damage) in enumerate(damages.items()):
            run = shutil.copytree(direct, self.folder / str(number))
            damage(run)
            before = snapshot(run)
            self.refused(self.training(run, *STEPS), "cannot resume", cause)
            self.assertEqual(snapshot(run), before)
            self.assert_same_run(direct, self.train(run, *STEPS, "--overwrite"))

    def test_a_wrong_score_in_the_log_never_chooses_the_weights(self):
        last = ["--final-weights", "last", "--patience", 1]
        for number, (pause, digit, more) in enumerate([(30, "0", []), (60, "9", []), (30, "9", last)]):
            flags = [*STEPS, "--eval-every", 15, *more]
            direct = self.train(f"direct{number}", *flags)
            path = self.train(str(number), *flags, "--stop-after", pause) / "metrics.jsonl"
            text, changes = re.subn(r'("valid_loss": )\d(?=.*\n\Z)', rf"\g<1>{digit}", path.read_text())
            self.assertEqual(changes, 1)
            path.write_text(text)
            self.assert_same_run(direct, self.train(str(number), *flags))

    def test_another_runs_checkpoint_is_passed_over(self):
        flags = ["--steps", 2, "--save-every", 1]
        direct = self.train("direct", *flags)

        def length(run):
            return tensors(checkpoints(run)[-1])["counts"]

        others = (self.train(str(seed), *flags, "--seed", seed) for seed in range(1, 99))
        other = next(run for run in others if length(run) == length(direct))
        shutil.copy(checkpoints(other)[-1], shutil.copytree(direct, self.folder / "run") / "checkpoints")
        self.assert_same_run(direct, self.train("run", *flags))
        self.assertIn("the checkpoint is another run's", self.last.stderr)

    def test_damaged_assets_are_named_and_restored(self):
        flags = [*STEPS, "--init-from", self.train("source", "--steps", 1)]
        direct = self.train("direct", *flags)
        assets = shutil.copytree(direct, self.folder / "run") / "assets.json"
        edited = json.dumps({"vocabulary": json.loads(assets.read_text())["vocabulary"][:-1] + "~"})
        assets.write_text(edited)
        self.assertIn("differs from its copy", self.call("predict", "run", "--prompt", "the").stderr)
        self.assertEqual(self.result("verify", "run", "--init-from", "source", expect=1)["differs"], "assets.json")
        self.assert_same_run(direct, self.train("run", *flags))
        shutil.rmtree(self.folder / "source")
        for damage in [lambda: assets.write_text(edited), lambda: assets.write_text(""), assets.unlink]:
            damage()
            self.assert_same_run(direct, self.train("run", *flags))

    def test_a_damaged_record_or_log_says_so(self):
        run = self.train("run", "--steps", 2)
        (run / "metrics.jsonl").write_bytes(bytes(512))
        for command in [["diff", run, run], ["report", run]]:
            self.refused(command, "metrics.jsonl is damaged")
        (run / "run.json").write_text("")
        self.refused(self.training("run"), "run.json is damaged", "remove it, and train again with --overwrite")
        (run / "run.json").unlink()
        self.train("run", "--steps", 2, "--overwrite")

    def test_a_missing_model_is_restored_and_not_passed_off(self):
        run = self.train("run", *STEPS)
        (run / "model.safetensors").unlink()
        self.refused(["eval", "run"], "model.safetensors is missing")
        self.assert_same_run(self.train("direct", *STEPS), self.train("run", *STEPS))

    def test_a_run_outlives_the_weights_that_it_started_from(self):
        self.train("source", "--steps", 5)
        flags = [*STEPS, "--init-from", "source"]
        direct = self.train("direct", *flags)
        self.train("run", *flags, "--stop-after", 10)
        self.train("source", "--steps", 6)
        fingerprint = re.search(r"pass --init-from (\w+)", self.refused(self.training("run", *flags)))[1]
        self.train("run", *STEPS, "--init-from", fingerprint, "--stop-after", 20)
        shutil.rmtree(self.folder / "source")
        self.refused(self.training("run", *flags, "--seed", 1, "--overwrite"), "is not there")
        self.assert_same_run(direct, self.train("run", *flags))

    def test_a_stored_run_of_each_format_opens_and_resumes(self):
        flags = [*STEPS, "--hidden", 4]  # each was made with these, and --stop-after 50
        direct = log(self.train("direct", *flags))
        for stored in (Path(__file__).parent / "stored").glob("format-*"):
            run = shutil.copytree(stored, self.folder / stored.name)
            self.assertAlmostEqual(
                self.result("eval", run, "--data", self.text)["metrics"]["valid_loss"],
                direct[45]["valid_loss"],
                places=4,
            )
            self.call("predict", run, "--prompt", "the")
            self.assertAlmostEqual(log(self.train(run, *flags))[-1]["valid_loss"], direct[-1]["valid_loss"], places=4)
            self.assertIn("Resuming after step 50", self.last.stderr)

    def test_other_versions(self):
        record = self.train("run", *STEPS, "--stop-after", 5) / "run.json"
        stored = json.loads(record.read_text())
        record.write_text(json.dumps({**stored, "format_version": 99}))
        self.refused(self.training("run", *STEPS, "--overwrite"), "newer lockstep")
        record.write_text(json.dumps({**stored, "numerics_version": 0}))
        self.train("run", *STEPS)
        self.assertIn("bits will differ", self.last.stderr)

    def test_a_record_cannot_say_where_to_write(self):
        record = self.train("run", "--steps", 1) / "run.json"
        stored = json.loads(record.read_text())
        record.write_text(json.dumps({**stored, "experiment": {**stored["experiment"], "out": "theirs"}}))
        self.refused(["predict", "run", "--prompt", "a"], "out in run/run.json is no setting of an experiment")

    def test_early_stopping_keeps_the_best_weights_across_pauses(self):
        flags = ["--steps", 400, "--lr", 0.3, "--eval-every", 3, "--patience", 4]
        result = self.result(*self.training("direct", *flags))
        scores = [line for line in log(self.folder / "direct") if "valid_loss" in line]
        best = min(scores, key=lambda line: line["valid_loss"])
        self.assertEqual((result["best_step"], result["steps"]), (best["step"], best["step"] + 12))
        self.assertEqual(self.result("eval", "direct")["metrics"]["valid_loss"], best["valid_loss"])
        self.assertEqual(
            self.result("eval", "direct", "--weights", "last")["metrics"]["valid_loss"], scores[-1]["valid_loss"]
        )
        for after_best in (0, 1, 6, 11):
            self.train("run", *flags, "--stop-after", best["step"] + after_best)
        self.assert_same_run(self.folder / "direct", self.train("run", *flags))
        before = snapshot(self.folder / "run")
        self.train("run", "--steps", 500, *flags[2:])
        self.assertIn("--patience ran out", self.last.stderr)
        self.assertEqual(snapshot(self.folder / "run"), before)

    def test_best_metric(self):
        result = self.result(*self.training("run", *STEPS, "--eval-every", 2, "--best-metric", "valid_accuracy"))
        self.assertEqual(
            result["metrics"]["valid_accuracy"], max(x.get("valid_accuracy", 0) for x in log(self.folder / "run"))
        )

    def test_divergence_names_the_step_and_tensor_and_keeps_the_checkpoint(self):
        flags = [*STEPS, "--optimizer", "sgd", "--lr", 1e6, "--weight-decay", 1e6, "--clip", 0, "--save-every", 1]
        run = self.train("run", *flags, expect=1)
        self.assertRegex(self.last.stderr, r"step \d+: .*(lstm|fc)\.\w+.* is NaN or infinite")
        self.assertIn("--init-from run", self.last.stderr)
        self.call("eval", run, "--weights", "last")

    def test_init_from(self):
        source = self.train("source", *STEPS)
        shutil.copy(source / "model.safetensors", self.folder / "bare.safetensors")
        for number, start in enumerate(["source", "bare.safetensors", checkpoints(source)[-1]]):
            run = self.train(str(number), "--init-from", start, "--stop-after", 0)
            self.assertEqual(tensors(run / "model.safetensors"), tensors(source / "model.safetensors"))
        self.refused(self.training("no", "--init-from", "source", "--hidden", 8), "lstm.weight_ih_l0", "[64, ", "[32, ")
        self.refused(self.training("no", "--init-from", "source", "--layers", 1), "which this model lacks")
        self.refused(self.training("no", "--init-from", self.text), "not a safetensors file")

    def test_init_from_keeps_the_vocabulary(self):
        source = self.train("source", "--steps", 2)
        copy = shutil.copy(source / "model.safetensors", self.folder / "copy.safetensors")
        text = self.write("new.txt", prose(9000).replace("y", "#"))
        run = self.train("run", "--init-from", "source", "--steps", 2, data=text)
        self.assertIn("outside the model's vocabulary, such as U+0023", self.last.stderr)
        self.assertEqual((run / "assets.json").read_text(), (source / "assets.json").read_text())
        self.assert_same_run(run, self.train("from-copy", "--init-from", copy, "--steps", 2, data=text))
        foreign = self.write("foreign.txt", prose(9000, ["да", "нет"]))
        self.refused(self.training("no", "--init-from", "source", data=foreign), "outside the model's vocabulary")
        self.refused(["eval", "source", "--data", foreign], "outside the model's vocabulary")

    def test_diff(self):
        for out, flags in {"a": [], "b": ["--workers", 3], "c": ["--lr", 0.02], "d": ["--stop-after", 3]}.items():
            self.train(out, "--steps", 5, *flags)
        self.assertIn("identical", self.call("diff", "a", "b").stdout)
        self.assertRegex(self.call("diff", "a", "c", expect=1).stdout, r"(?s)--lr: 0.01 and 0.02.*step 1:.*fc.bias")
        self.assertIn("first differ at step 4", self.call("diff", "a", "d", expect=1).stdout)
        copy = shutil.copytree(self.folder / "a", self.folder / "e") / "metrics.jsonl"
        copy.write_bytes(copy.read_bytes().replace(b"\n", b"\r\n"))
        self.assertIn("not the same bytes", self.call("diff", "a", "e", expect=1).stdout)
        model = self.folder / "b/model.safetensors"
        data = model.read_bytes()
        model.write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])
        self.assertIn("fc.bias: 1 of", self.call("diff", "a", "b", expect=1).stdout)
        self.refused(["diff", "a", "nowhere"], "nowhere is not a run")
