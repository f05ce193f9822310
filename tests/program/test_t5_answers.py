"""T5's answers: in evaluation, in the run's files, and from `predict`."""

import csv
import json
import math
import shutil
import struct

import test_placement
from models import write_t5
from simulated import SLOW_BUILD, CardTest, full_speed_only, machine
from support import ProgramTest, log, needs_mpi, snapshot
from texts import pairs, table, write_pairs, write_table, write_task, write_wikitq


def records(path):
    return json.loads(path.read_text())


def predictions(run):
    return {path.name: path.read_bytes() for path in run.glob("predictions_*")}


def replace_weights(run, value):
    data = (run / "model.safetensors").read_bytes()
    start = 8 + struct.unpack("<Q", data[:8])[0]
    (run / "model.safetensors").write_bytes(data[:start] + struct.pack("<f", value) * ((len(data) - start) // 4))


class AnswerTest(ProgramTest):
    sizes = {"train": 64, "valid": 13, "test": 10}

    def setUp(self):
        super().setUp()
        self.task = write_task(self.folder / "task", **self.sizes)

    def training(self, out, *flags, data=None):
        start = [] if "--model" in flags else ["--preset", "tiny"]
        return ["train", "t5", *start, "--data", data or self.task, "--out", out, *flags]

    def answers(self, run, *flags, **options):
        lines = self.call("predict", run, "--json", *flags, **options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def scored(self, run, *flags, **options):
        metrics = self.result("eval", run, "--predictions", "answers.json", *flags, **options)["metrics"]
        return metrics, (self.folder / "answers.json").read_bytes()


class Evaluation(AnswerTest):
    placements = test_placement.PlacementMatrix.placements

    def test_a_run_lists_its_answers_in_the_order_of_the_file(self):
        found = self.result(*self.training("run", "--steps", 160, "--eval-every", 52))["metrics"]
        run = self.folder / "run"
        epochs = ["6.5", "13.0", "19.5", "20.0"]
        names = [f"predictions_eval_{epoch}.json" for epoch in epochs]
        self.assertEqual(set(predictions(run)), {*names, "predictions_predict.json"})
        scores = [line["valid_accuracy"] for line in log(run) if "valid_loss" in line]
        self.assertLess(scores[0], scores[-1])
        files = [
            *zip(names, scores, [pairs(13, 2)] * 4),
            ("predictions_predict.json", found["test_accuracy"], pairs(10, 3)),
        ]
        for name, accuracy, examples in files:
            rows = records(run / name)
            self.assertEqual([(row["input"], row["target"]) for row in rows], examples)
            self.assertEqual([row["right"] for row in rows], [row["prediction"] == row["target"] for row in rows])
            self.assertAlmostEqual(accuracy, sum(row["right"] for row in rows) / len(rows), places=12)

        before = snapshot(run)
        self.train("run", "--steps", 160, "--eval-every", 52)
        self.assertEqual(self.scored(run, "--split", "test")[1], (run / "predictions_predict.json").read_bytes())
        self.assertEqual(snapshot(run), before)
        self.train("run", "--steps", 1, "--overwrite")
        self.assertEqual(set(predictions(run)), {"predictions_eval_0.125.json", "predictions_predict.json"})

    def test_no_placement_or_batch_changes_a_score_or_an_answer(self):
        write_task(self.task, valid=261, test=0)  # more than are divided at once
        run = self.train("run", "--steps", 30, "--eval-every", 0, "--generation-max-length", 6)
        reference = self.scored(run, "--workers", 1, "--threads", 1)
        self.assertGreater(len({row["prediction"] for row in json.loads(reference[1])}), 1)
        for placement in [*self.placements(), ["--micro-batch", 300]]:
            with self.subTest(placement):
                self.assertEqual(self.scored(run, *placement), reference)

    def test_the_batch_of_training_does_not_enter_evaluation(self):
        found = [self.scored(self.train(f"run{n}", "--batch", n, "--stop-after", 0)) for n in [1, 5, 64]]
        self.assertEqual(found, found[:1] * 3)

    def test_runs_have_the_same_files_across_workers_and_pauses(self):
        flags = ["--steps", 24]
        reference = self.train("reference", *flags, "--workers", 1)
        for pause, workers in [(8, 5), (9, 2), (23, 16), (99, 3)]:
            run = self.train("run", *flags, "--stop-after", pause, "--workers", workers)
        self.assertEqual(len(predictions(run)), 4)
        self.assertEqual(predictions(run), predictions(reference))

    def test_an_extended_run_has_the_files_of_one_that_was_long_from_the_start(self):
        flags = ["--schedule", "constant", "--eval-every", 8]
        for steps in [8, 11, 20]:
            run = self.train("run", *flags, "--steps", steps)
        self.assertEqual(predictions(run), predictions(self.train("reference", *flags, "--steps", 20)))

    def test_the_tests_answers_never_outlast_their_weights(self):
        flags = ["--schedule", "constant", "--steps"]
        for out, earlier in [("extended", [3]), ("scored", [20, "--score-only"])]:
            path = self.train(out, *flags, *earlier) / "predictions_predict.json"
            self.train(out, *flags, 20, "--stop-after", 0)
            self.assertTrue(path.exists())
            self.train(out, *flags, 20, "--final-test", "false")  # as when it is killed during the test
            self.assertFalse(path.exists())
            self.train(out, *flags, 20)
            (path.parent / "model.safetensors").unlink()
            self.train(out, *flags, 20, "--final-test", "false")
            self.assertEqual(path.read_bytes(), predictions(self.train("reference", *flags, 20))[path.name])

    def test_verify_sees_other_answers_with_the_same_scores(self):
        run = self.train("run", "--steps", 24)
        for name, step in [("predictions_eval_2.0.json", 16), ("predictions_predict.json", 24)]:
            path = run / name
            text = path.read_text()
            for wrong in [text.replace('"prediction": "', '"prediction": "x', 1), text[:-9], "[]"]:
                path.write_text(wrong)
                before = snapshot(run)
                verdict = self.result("verify", run, "--from", 0, expect=1)
                self.assertEqual((verdict["step"], verdict["differs"]), (step, name))
                self.assertEqual(snapshot(run), before)
            self.assertIn("has other answers", self.call("verify", run, "--from", 0, expect=1).stdout)
            path.unlink()
            self.assertEqual(self.result("verify", run, "--from", 0)["validations"], 3)

    def test_verify_takes_the_same_examples_under_other_ids(self):
        run = self.train("run", "--steps", 24, "--best-metric", "loss", "--reverse-best")
        for path in self.task.glob("*.jsonl"):
            path.write_text(path.read_text().replace("{", '{"id": "new", '))
        self.assertEqual(json.loads(self.scored(run)[1])[0]["id"], "new")
        self.assertTrue(self.result("verify", run, "--from", 0)["confirmed"])

    @needs_mpi
    def test_mpi_ranks(self):
        write_task(self.task, valid=261, test=2)
        flags = ["--steps", 30, "--eval-every", 30, "--generation-max-length", 6]
        reference, run = self.train("reference", *flags), self.train("run", *flags, ranks=3)
        self.assert_same_run(reference, run)
        self.assertEqual(predictions(run), predictions(reference))
        self.assertEqual(self.scored(run, "--workers", 4, ranks=3), self.scored(run))
        self.assertTrue(self.result("verify", run, ranks=2)["confirmed"])
        self.assertEqual(self.answers(run, "--prompt", "owl", ranks=2), self.answers(run, "--prompt", "owl"))

    def test_a_search_that_is_short_of_memory_takes_fewer_examples(self):
        run = self.train("run", "--steps", 30, "--eval-every", 0)
        wide = ["--beams", 32, "--generation-max-length", 200, "--workers", 1]
        self.assertEqual(self.scored(run, *wide, "--memory", "12MiB"), self.scored(run, *wide))

    def test_without_generate_there_is_only_the_loss(self):
        found = self.result(*self.training("run", "--steps", 2, "--generate", "false"))["metrics"]
        run = self.folder / "run"
        self.assertEqual((set(found), predictions(run)), ({"train_loss", "valid_loss", "test_loss"}, {}))
        self.refused(["eval", run, "--predictions", "a.json"], "add --generate")
        metrics, _ = self.scored(run, "--generate")
        self.assertEqual((metrics["valid_loss"], metrics["valid_accuracy"]), (found["valid_loss"], 0))
        self.assertEqual(len(self.answers(run, "--prompt", "cat")), 1)

    def test_nothing_is_lost_to_predictions(self):
        run = self.train("run", "--steps", 1)
        other = write_pairs(self.folder / "other.jsonl", pairs(3))
        before = snapshot(self.folder)
        for path in [run / "run.json", run / "predictions_predict.json", self.task / "test.jsonl", other]:
            self.refused(
                ["eval", run, "--valid-data", other, "--predictions", path], "--predictions", "would overwrite"
            )
        self.refused(["eval", run, "--predictions", "nowhere/a.json"], "cannot write nowhere/a.json")
        self.refused(["eval", run, "--predictions", run], "a plain file")
        for name in ["a.csv", "a.TSV", "a.jsonl"]:
            self.refused(["eval", run, "--predictions", name], "one JSON list", f"--out {name}")
        self.assertEqual(snapshot(self.folder), before)
        self.write("theirs/predictions_eval_5.62.json", "[]")
        self.refused(self.training("theirs"), "predictions that lockstep did not write")


class Predict(AnswerTest):
    def test_a_prompt_and_a_file(self):
        run = self.train("run", "--steps", 240, "--eval-every", 0)
        shutil.move(self.task, self.folder / "gone")
        self.assertEqual(self.call("predict", run, "--prompt", "big cow").stdout, "moo\n")
        (best,) = self.answers(run, "--prompt", "big cow", "--top-k", 6)
        texts, scores = ([answer[key] for answer in best["answers"]] for key in ["text", "score"])
        self.assertEqual((best["prompt"], texts[0], len(set(texts))), ("big cow", "moo", 6))
        self.assertEqual(scores, sorted(scores, reverse=True))
        self.assertEqual(self.call("predict", run, "--prompt", "big cow", "--top-k", 6).stdout.splitlines(), texts)

        examples = pairs(270, 9)
        data = write_pairs(self.folder / "new.csv", [example[:1] for example in examples], ["input"])
        reference = self.answers(run, "--data", data, "--workers", 1)
        self.assertEqual([row["prompt"] for row in reference], [text for text, _ in examples])
        right = [row["answers"][0]["text"] == target for row, (_, target) in zip(reference, examples)]
        self.assertGreater(sum(right), 240)
        self.assertEqual(self.answers(run, "--data", data, "--workers", 5, "--micro-batch", 3), reference)
        self.assertEqual(self.answers(run, "--prompt", examples[260][0])[0]["answers"], reference[260]["answers"])

        self.call("predict", run, "--data", data, "--out", "answers.csv")
        with (self.folder / "answers.csv").open() as file:
            rows = [(row["id"], row["rank"], row["answer"]) for row in csv.DictReader(file)]
        self.assertEqual(rows, [(row["id"], "1", row["answers"][0]["text"]) for row in reference])

    def test_a_question_about_a_table_is_answered_as_in_evaluation(self):
        data = write_wikitq(self.folder / "wikitq", rows=[2, 3])
        run = self.train("run", "--steps", 40, data=data)
        asked = self.answers(run, "--data", data / "data/pristine-unseen-tables.tsv")
        rows = records(run / "predictions_predict.json")
        self.assertEqual(
            [(row["id"], row["prediction"]) for row in rows], [(a["id"], a["answers"][0]["text"]) for a in asked]
        )
        (alone,) = self.answers(run, "--prompt", rows[0]["question"], "--table", data / rows[0]["table"])
        self.assertEqual(alone["answers"], asked[0]["answers"])
        other = write_table(self.folder / "other.csv", table(1, 77))
        self.assertNotEqual(self.answers(run, "--prompt", rows[0]["question"], "--table", other), [alone])
        self.refused(["predict", run, "--prompt", "why?", "--table", other, "--out", other], "would overwrite")

    def test_an_untrained_model_ties_and_scores_that_are_not_finite(self):
        write_t5(self.folder / "model")
        run = self.train("run", "--model", "model", "--stop-after", 0, "--generation-max-length", 5)
        self.assertEqual(len(self.answers(run, "--prompt", "cat", "--top-k", 4)[0]["answers"]), 4)
        replace_weights(run, 0)
        # Ids 0 to 2 are no text. The end token is second at each step, and the first to finish stays ahead.
        (found,) = self.answers(run, "--prompt", "cat", "--top-k", 4)
        self.assertEqual([answer["text"] for answer in found["answers"]], [""] * 4)
        for answer in found["answers"]:
            self.assertAlmostEqual(answer["score"], -math.log(259), places=5)
        replace_weights(run, 1e12)
        self.assertIn("NaN or infinite", self.call("predict", run, "--prompt", "cat", expect=1).stderr)
        self.assertIn("NaN or infinite", self.call("eval", run, "--predictions", "a.json", expect=1).stderr)
        self.assertFalse((self.folder / "a.json").exists())

    def test_bad_requests(self):
        run = self.train("run", "--stop-after", 0)
        self.refused(["predict", run], "--prompt", "--data")
        self.refused(["predict", run, "--prompt", "cat", "--top-k", 33], "--top-k", "32")
        self.refused(["predict", run, "--prompt", "cat", "--table", "absent.csv"], "absent.csv")


class Cards(AnswerTest, CardTest):
    sizes = {"train": 16, "valid": 5, "test": 0}

    def setUp(self):
        super().setUp()
        write_t5(
            self.folder / "model", flan=True, vocab_size=259, d_model=8, d_ff=8, num_layers=1, num_decoder_layers=2
        )
        self.flags = ["--model", "model", "--input-max-length", 8, "--generation-max-length", 3 if SLOW_BUILD else 5]
        self.flags += ["--lr", 0.1, "--batch", 2, "--beams", 2]

    def test_evaluation_and_predict_are_divided_among_cards(self):
        run = self.on_cpu(*self.flags, "--steps", 40, "--eval-every", 0)
        self.assertEqual(self.scored(run, "--device", "cpu"), self.scored(run, "--workers", 3))
        self.assert_worked(0, 1, 2)
        ask = ["--data", self.task / "validation.jsonl", "--top-k", 2]
        on_cpu = self.answers(run, *ask, "--device", "cpu")
        self.assertEqual(self.answers(run, *ask, "--workers", 2, env=machine(order="reverse")), on_cpu)
        self.assert_worked(0, 1)

    @full_speed_only
    def test_a_search_between_steps(self):
        flags = [*self.flags, "--steps", 2, "--eval-every", 1]
        reference, run = self.on_cpu(*flags), self.train("run", *flags, "--workers", 2)
        self.assert_same_run(reference, run)
        self.assertEqual(predictions(run), predictions(reference))
