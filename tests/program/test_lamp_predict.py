"""Using a trained lamp: predict, and the thresholds that eval and predict take."""

import csv
import json
import shlex
import shutil
import struct

from simulated import SLOW_BUILD, CardTest, full_speed_only, machine
from support import log, needs_mpi, snapshot
from tagged import FEATURES, LABELS, TaggedTest, draw

METRICS = ["acc", "ha", "ebf1", "mif1", "maf1"]
AWKWARD = ["=1+1", "+cmd", "-inf", "@sum", "-5", "a,b", 'say "hi"', "007", "мир 🙂", "two words", "a\tb"]
DEFUSED = {"=1+1": "'=1+1", "+cmd": "'+cmd", "-inf": "'-inf", "@sum": "'@sum", "a\tb": "a\\u0009b"}
NAMES = [f"tag{label}" for label in range(LABELS)]


def thresholds(scores, split="valid"):
    return {name: scores[f"{split}_{name}_threshold"] for name in METRICS}


def stored_thresholds(run):
    data = (run / "model.safetensors").read_bytes()
    metadata = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])["__metadata__"]
    return json.loads(metadata.get("lockstep_thresholds", "null"))


class Rows(TaggedTest):
    """Trains on a CSV file, so that its features and labels have names."""

    rows = 60 if SLOW_BUILD else TaggedTest.rows

    def setUp(self):
        super().setUp()
        self.kind, self.table = "table", self.write_table("table.csv", 200, 1)
        self.new = self.write_table("new.csv", 40, 2, names=[])

    def cells(self, rows, seed):
        """Some of the labels are wrong, so that no threshold is perfect."""
        for number, (words, labels) in enumerate(draw(rows, seed)):
            present = [int((label in labels) != ((number + label) % 9 == 0)) for label in range(LABELS)]
            yield [1.5 * (feature in words) for feature in range(FEATURES)], present

    def write_table(self, name, rows, seed, names=NAMES):
        with (self.folder / name).open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([*(f"f{feature}" for feature in range(FEATURES)), *names])
            writer.writerows([*features, *(2 * labels)[: len(names)]] for features, labels in self.cells(rows, seed))
        return self.folder / name

    def training(self, out, *flags, data=None):
        return super().training(out, *flags, *([] if data else ["--labels", "tag*"]), data=data)

    def answers(self, *flags, run="run", data=None, **options):
        self.last = self.call("predict", run, "--data", data or self.new, "--json", *flags, **options)
        lines = [json.loads(line) for line in self.last.stdout.splitlines()]
        self.assertEqual([line["row"] for line in lines], list(range(1, len(lines) + 1)))
        return [line["labels"] for line in lines]

    def assert_predicts_at(self, threshold, *flags, **options):
        labels = [label for answer in self.answers("--top-k", LABELS, *flags, **options) for label in answer]
        self.assertIn(f"a probability of {threshold:g},", self.last.stderr)
        for label in labels:
            self.assertEqual(label["predicted"], label["probability"] >= threshold)


class Predicting(Rows):
    def setUp(self):
        super().setUp()
        self.final = self.result(*self.training("run", "--epochs", 1 if SLOW_BUILD else 6))["metrics"]

    def sheet(self, name, *flags, run="run"):
        self.assertEqual(self.call("predict", run, "--data", self.new, "--out", name, *flags).stdout, "")
        with (self.folder / name).open(newline="") as file:
            header, *rows = csv.reader(file, delimiter="," if name.endswith(".csv") else "\t")
        self.assertEqual(header, ["row", "rank", "label", "probability", "predicted"])
        return rows

    def test_the_likeliest_labels_come_first(self):
        everything = self.answers("--top-k", 1000)
        self.assertEqual(len(everything), 40)
        for answer in everything:
            self.assertCountEqual([label["label"] for label in answer], NAMES)
            self.assertEqual(answer, sorted(answer, key=lambda label: -label["probability"]))
        for k in [2] if SLOW_BUILD else [1, 2, 5, 6]:
            self.assertEqual(self.answers("--top-k", k), [answer[:k] for answer in everything])
        predicted = [[label for label in answer if label["predicted"]] for answer in everything]
        self.assertGreater(max(map(len, predicted)), 1)
        self.assertEqual(self.answers(), [some or answer[:1] for some, answer in zip(predicted, everything)])
        self.assert_predicts_at(self.final["valid_ebf1_threshold"])

    def test_a_row_with_no_predicted_label_keeps_its_likeliest(self):
        expected = [[{**answer[0], "predicted": False}] for answer in self.answers()]
        self.assertEqual(self.answers("-br_threshold", 1), expected)
        self.assert_predicts_at(0.123, "-br_threshold", 0.123)

    def test_tables(self):
        rows = [
            [str(row), str(rank), label["label"], f"{label['probability']:.6g}", str(int(label["predicted"]))]
            for row, answer in enumerate(self.answers("--top-k", 3), 1)
            for rank, label in enumerate(answer, 1)
        ]
        self.assertEqual(self.sheet("labels.csv", "--top-k", 3), rows)
        self.assertEqual(self.sheet("labels.tsv", "--top-k", 3), rows)
        printed = self.call("predict", "run", "--data", self.new, "--top-k", 3).stdout
        self.assertEqual(printed, (self.folder / "labels.tsv").read_text())

    def test_a_name_that_ends_in_json_gets_json(self):
        self.answers()
        for name in ["labels.json", "labels.JSONL"]:
            self.call("predict", "run", "--data", self.new, "--out", name)
            self.assertEqual((self.folder / name).read_text(), self.last.stdout)

    def test_empty_rows_move_no_other(self):
        header, *rows = self.new.read_text().splitlines()
        rows, empty, unknown = rows[:3], "," * (FEATURES - 1), ",".join("?" * FEATURES)
        arff = "@relation new\n,,\n" + "".join(f"@attribute f{i} numeric\n" for i in range(FEATURES)) + "@data"

        def answers(name, *lines):
            return self.answers("--top-k", LABELS, data=self.write(name, "\n".join(lines) + "\n"))

        expected = answers("marked.csv", header, rows[0], unknown, unknown, *rows[1:])
        for name, top, between in [("gaps.arff", arff, ["% a, b"]), ("gaps.csv", header, ["", header])]:
            self.assertEqual(answers(name, top, rows[0], empty, *between, empty, *rows[1:], empty, ""), expected)
            self.assertIn("2 empty rows, the first being row 2;", self.last.stderr)
            self.assertIn("1 empty row at the end", self.last.stderr)
        self.assertIn("pass over 2 lines", self.last.stderr)
        vectors = [row.replace(",", " ") for row in rows]
        self.assertEqual(answers("new_inputs.txt", vectors[0], "", *vectors[1:], ""), [expected[0], *expected[3:]])
        self.assertIn("pass over 1 blank line ", self.last.stderr)

    def test_label_names_stay_text(self):
        data = self.write_table("awkward.csv", 40, 1, AWKWARD)
        self.train("odd", "--labels", f"{AWKWARD[0]}..{AWKWARD[-1]}", data=data)
        self.assertCountEqual([label["label"] for label in self.answers("--top-k", 99, run="odd")[0]], AWKWARD)
        for name in ["odd.csv", "odd.tsv"]:
            found = [row[2] for row in self.sheet(name, "--top-k", 99, run="odd")[: len(AWKWARD)]]
            self.assertCountEqual(found, [DEFUSED.get(label, label) for label in AWKWARD])

    def test_any_format_gives_the_same_answer(self):
        rows = [features for features, _ in self.cells(40, 2)]
        header = "@relation new\n" + "".join(f"@attribute f{i} numeric\n" for i in range(FEATURES)) + "@data\n"
        pairs = [[(i, value) for i, value in enumerate(row) if value] for row in rows]
        files = {
            "dense.arff": header + "".join(",".join(map(str, row)) + "\n" for row in rows),
            "sparse.arff": header + "".join("{" + ",".join(f"{i} {x}" for i, x in row) + "}\n" for row in pairs),
            "extreme.txt": f"40 {FEATURES} {LABELS}\n"
            + "".join(" " + " ".join(f"{i}:{x}" for i, x in row) + "\n" for row in pairs),
            "new_inputs.txt": "".join(" ".join(map(str, row)) + "\n" for row in rows),
        }
        expected = self.answers()
        self.assertEqual(self.answers(data=self.write_table("labelled.csv", 40, 2)), expected)
        for name, text in files.items():
            with self.subTest(name):
                self.assertEqual(self.answers(data=self.write(name, text)), expected)

    def test_new_words_and_empty_or_long_lines(self):
        self.train("text", "--epochs", 3, data=self.words)
        lines = self.write("lines.txt", "the w2 w4\n\nthe zebra\nthe yak\nTHE W2 W4\n" + "w2 " * 999 + "\n")
        answers = self.answers("--top-k", LABELS, run="text", data=lines)
        self.assertEqual((len(answers), answers[2], answers[4]), (6, answers[3], answers[0]))
        self.assertNotEqual(answers[0], answers[2])

    def test_every_placement_gives_the_same_bytes(self):
        self.train("text", data=self.words)
        many = self.write_table("many.csv", 20 if SLOW_BUILD else 600, 3)
        for run, data in [("run", many), ("text", self.words)]:
            expected = self.answers("--top-k", LABELS, run=run, data=data)
            for placement in [
                ["--workers", 3],
                ["--threads", 2, "--micro-batch", 7],
                ["--isa", "portable", "--micro-batch", 1],
            ]:
                self.assertEqual(self.answers("--top-k", LABELS, *placement, run=run, data=data), expected)

    def test_the_folder_is_enough(self):
        expected, moved = self.answers(), self.folder / "moved"
        moved.mkdir()
        for name in ["run.json", "assets.json", "model.safetensors"]:
            shutil.copy(self.folder / "run" / name, moved)
        shutil.rmtree(self.folder / "run")
        self.table.unlink()
        before = snapshot(moved)
        self.assertEqual(self.answers(run=moved), expected)
        self.assertNotIn("Notice", self.last.stderr)
        self.assertEqual(snapshot(moved), before)

    def test_unclear_requests(self):
        self.refused(["predict", "run"], "--data")
        self.refused(["predict", "run", "--data", "absent.csv"], "absent.csv")
        self.refused(["predict", "run", "--data", self.new, "--top-k", 0], "--top-k")
        self.refused(["predict", "run", "--data", self.write("few.csv", "f0,f1\n1,2\n")], "f2")
        for data in [self.new, self.table]:
            self.refused(["predict", "run", "--data", self.new, "--out", data], "would overwrite")

    def test_values_that_overflow_name_their_row(self):
        huge = self.write("huge.csv", self.new.read_text() + ",".join(["3e38"] * FEATURES) + "\n")
        self.assertIn("row 41", self.call("predict", "run", "--data", huge, "--out", "out.csv", expect=1).stderr)
        self.assertFalse((self.folder / "out.csv").exists())

    @full_speed_only
    def test_the_suggested_command_works(self):
        for number, data in enumerate([None, shutil.copytree(self.words, self.folder / "it's here")]):
            said = self.call(*self.training(f"r{number}", data=data)).stderr
            self.assertTrue(self.call(*shlex.split(said.partition("Next:")[2])[1:]).stdout)


class Thresholds(Rows):
    """Five steps make an epoch."""

    FLAGS = ["--epochs", 12, "--lr", 0.05]

    def validations(self, run):
        return {line["step"]: line for line in log(run) if "valid_ebf1" in line}

    def test_each_set_of_weights_has_its_own(self):
        final, run = self.result(*self.training("run", *self.FLAGS)), self.folder / "run"
        logged = self.validations(run)
        best, last = logged[final["best_step"]], logged[final["steps"]]
        self.assertEqual(best["valid_ebf1"], max(line["valid_ebf1"] for line in logged.values()))
        self.assertNotEqual(best["valid_ebf1_threshold"], last["valid_ebf1_threshold"])
        self.assertEqual(stored_thresholds(run), thresholds(best))
        other = self.write_table("other.csv", 50, 4)
        for weights, line in [("best", best), ("last", last)]:
            self.assertLessEqual(self.result("eval", run, "--weights", weights)["metrics"].items(), line.items())
            scores = self.result("eval", run, "--weights", weights, "--data", other)["metrics"]
            self.assertEqual(thresholds(scores, "test"), thresholds(line))
            self.assert_predicts_at(line["valid_ebf1_threshold"], "--weights", weights)
        self.assertIn(
            f"valid_ebf1 {best['valid_ebf1']:.4f} at {best['valid_ebf1_threshold']:g},", self.call("eval", run).stdout
        )

    @full_speed_only
    def test_another_validation_split_tunes_nothing(self):
        final = self.result(*self.training("run", "--epochs", 2, data=self.words))["metrics"]
        self.assertEqual(thresholds(final, "test"), thresholds(final))
        other = shutil.copytree(self.words, self.folder / "other")
        labels = (other / "valid_labels.txt").read_text().splitlines()
        (other / "valid_labels.txt").write_text("\n".join(reversed(labels)) + "\n")
        for split in ["valid", "test"]:
            scores = self.result("eval", "run", "--data", other, "--split", split)["metrics"]
            self.assertEqual(thresholds(scores, split), thresholds(final))
            self.assertEqual(scores.items() <= final.items(), split == "test")

    @full_speed_only
    def test_the_best_metric_chooses_the_threshold_of_predict(self):
        final = self.result(*self.training("run", *self.FLAGS, "--best-metric", "maF1"))["metrics"]
        self.assertNotEqual(final["valid_maf1_threshold"], final["valid_ebf1_threshold"])
        self.assert_predicts_at(final["valid_maf1_threshold"])

    def test_a_fixed_one(self):
        final = self.result(*self.training("run", "-br_threshold", 0.33))["metrics"]
        self.assertEqual(set(thresholds(final).values()), {0.33})
        self.assert_predicts_at(0.33)
        self.assertEqual(set(thresholds(self.result("eval", "run", "-br_threshold", 0.6)["metrics"]).values()), {0.6})

    def test_weights_between_validations(self):
        flags = ["--epochs", 3] if SLOW_BUILD else self.FLAGS
        run = self.train("run", *flags, "--stop-after", 3)
        self.assertIsNone(stored_thresholds(run))
        self.assert_predicts_at(0.5)
        self.assertIn("no validation has tuned", self.last.stderr)
        self.train("run", *flags, "--stop-after", 12)
        self.assert_predicts_at(self.validations(run)[10]["valid_ebf1_threshold"], "--weights", "last")
        self.assertIn("validation before them", self.last.stderr)
        self.assert_same_run(self.train("whole", *flags), self.train("run", *flags))

    def test_a_model_that_was_saved_before_its_validation_gets_them_later(self):
        """As after a signal during the first validation."""
        early = self.train("early", *self.FLAGS, "--stop-after", 5, "--eval-every", 0)
        run = self.train("run", *self.FLAGS, "--stop-after", 5)
        expected = (run / "model.safetensors").read_bytes()
        shutil.copy(early / "model.safetensors", run)
        self.train("run", *self.FLAGS, "--stop-after", 5)
        self.assertEqual((run / "model.safetensors").read_bytes(), expected)

    @full_speed_only
    def test_a_new_run_does_not_inherit_them(self):
        start = self.train("start") / "model.safetensors"
        self.assertIsNone(stored_thresholds(self.train("run", "--init-from", start, "--eval-every", 0)))

    @needs_mpi
    def test_mpi_ranks_agree(self):
        self.train("run", "--epochs", 2, data=self.words)
        words = ["eval", "run", "--split", "test"]
        self.assertEqual(self.result(*words, ranks=3)["metrics"], self.result(*words)["metrics"])


class Scaling(Rows):
    def shifted(self, name, rows, seed):
        """The same rows in other units, which float32 holds exactly. The last feature never varies."""
        lines = [",".join([*(f"f{feature}" for feature in range(FEATURES)), "constant", *NAMES])]
        for features, labels in self.cells(rows, seed):
            lines.append(",".join(map(str, [*(x * 2**i + 100 * i for i, x in enumerate(features)), 7, *labels])))
        return self.write(name, "\n".join(lines) + "\n")

    def is_scaled(self, run):
        return json.loads((run / "run.json").read_text())["experiment"]["standardize"]

    @full_speed_only
    def test_large_values_are_scaled_and_others_are_not(self):
        flags, data = ["--labels", "tag*", "--epochs", 12], self.shifted("large.csv", 200, 1)
        run = self.train("run", *flags, data=data)
        self.assertIn("--standardize false", self.last.stderr)
        raw = self.train("raw", *flags, "--standardize", "false", data=data)
        self.assertEqual([self.is_scaled(each) for each in [run, raw, self.train("plain")]], [True, False, False])
        scaled_loss, raw_loss = (self.result("eval", each)["metrics"]["valid_loss"] for each in [run, raw])
        self.assertLess(scaled_loss, raw_loss - 0.05)
        self.assert_same_run(run, self.train("asked", *flags, "--standardise", "--workers", 3, data=data))
        self.assertEqual(self.answers(data=self.shifted("first.csv", 3, 1)), self.answers(data=data)[:3])
        self.refused(self.training("no", "--standardize", data=self.words), "--encoder mlp")

    def test_weights_keep_the_scales_that_they_know(self):
        flags, data, more = ["--labels", "tag*"], self.shifted("large.csv", 200, 1), self.shifted("more.csv", 90, 5)
        for name, given in [("scaled", []), ("raw", ["--standardize", "false"])]:
            start = self.train(name, *flags, *given, data=data)
            self.train(f"{name}-on", *flags, "--init-from", start / "model.safetensors", "--lr", 0, data=more)
            first, second = (
                self.answers("--top-k", 1, "-br_threshold", 1, run=run, data=more) for run in [name, f"{name}-on"]
            )
            self.assertEqual(first, second)
        assets = self.folder / "scaled/assets.json"
        assets.write_text(json.dumps({**json.loads(assets.read_text()), "feature-scales": "[[0, 1]]"}))
        self.refused(["predict", "scaled", "--data", more], "damaged")


class OnCards(Rows, CardTest):
    def test_eval_and_predict(self):
        self.on_cpu("-d_model", 6, "-d_inner_hid", 5, "-n_layers_enc", 1, out="run")
        new = self.write_table("few.csv", 5, 2)
        expected = self.answers("--top-k", LABELS, data=new, program="lockstep")
        self.assertEqual(self.answers("--top-k", LABELS, "--device", "cuda", data=new, env=machine("ok")), expected)
        self.assert_worked(0)
        words = ["eval", "run", "--data", new]
        scores = self.result(*words, program="lockstep")["metrics"]
        self.assertEqual(self.result(*words, "--workers", 3)["metrics"], scores)
        self.assert_worked(0, 1, 2)
