"""What T5 makes of files as people save them, and of bad ones. text-tool shows the examples that the recipe gets."""

import csv
import io
import json
import os
import shlex
import shutil
import unittest

import models
import texts
from support import BUILD, ProgramTest

PAIRS = [('say "hi", twice', "hi; hi"), ("two\nlines", "NA"), ("é|ü", "3"), ('"so" he said', "a\\b")]
TRAIN, VALID, TEST = range(3)


def text_of(ids):
    return bytes(token - 3 for token in ids[:-1]).decode()


def delimited(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


class TextTest(ProgramTest):
    def show(self, command, *flags, pieces="bytes"):
        """Leaves what was said of the data in self.said."""
        self.last = self.call(command, pieces, *flags, program="text-tool")
        self.said, *examples = map(json.loads, self.last.stdout.split("\n")[:-1])
        return examples

    def load(self, data, *flags):
        """Each split's inputs and targets."""
        examples = self.show("load", "--data", data, *flags)
        return [[(text_of(e["input"]), text_of(e["target"])) for e in examples if e["split"] == s] for s in range(3)]

    def ask(self, *flags):
        return [text_of(example["input"]) for example in self.show("ask", *flags)]

    def training(self, out, *flags, data=None):
        return ["train", "t5", "--preset", "tiny", "--data", data, "--out", out, "--steps", 1, "--beams", 1, *flags]

    def assert_refused(self, data, *phrases, flags=()):
        self.refused(self.training("run", *flags, data=data), *phrases)
        self.assertFalse((self.folder / "run").exists())


class Pairs(TextTest):
    def test_every_form_gives_the_same_examples(self):
        rows = [("input", "target"), *PAIRS]
        objects = [{"input": a, "target": b} for a, b in PAIRS]
        lines = "".join(json.dumps(o) + "\n" for o in objects)
        forms = {
            "plain.jsonl": lines,
            "windows.jsonl": "\ufeff\r\n" + lines.replace("\n", "\r\n\r\n"),
            "capitals.jsonl": lines.replace('"input"', '"other": [1], "Input"').replace('"3"', "3"),
            "unnamed.txt": lines.strip(),
            "list.json": json.dumps(objects, indent=2, ensure_ascii=False),
            "plain.csv": delimited(rows),
            "quoted.csv": delimited(rows, quoting=csv.QUOTE_ALL),
            "excel.csv": "\ufeff" + delimited(rows, delimiter=";").replace("\n", "\r\n") + ";\r\n",
            "titled.csv": "My examples\n\n"
            + delimited([(" Target", "note", "INPUT"), *[(b, "", a) for a, b in PAIRS]]),
            "pandas.tsv": delimited(rows, delimiter="\t"),
            "typed.tsv": 'input\ttarget\nsay "hi", twice\thi; hi\n"two\nlines"\tNA\né|ü \t3\n"so" he said\ta\\b',
        }
        fingerprints = set()
        for name, content in forms.items():
            with self.subTest(name):
                self.assertEqual(self.load(self.write(name, content), "--val-frac", 0), [PAIRS, [], []])
                fingerprints.add(self.said["fingerprint"])
        self.assertEqual(len(fingerprints), 1)

    def test_named_columns(self):
        for name in ["a.jsonl", "a.csv", "a.tsv"]:
            data = texts.write_pairs(self.folder / name, PAIRS, ["utterance", "short answer"])
            flags = ["--input-column", "utterance", "--target-column", "short answer", "--val-frac", 0]
            self.assertEqual(self.load(data, *flags)[TRAIN], PAIRS)

    def test_the_fingerprint_follows_the_content(self):
        fingerprints = set()
        for pairs in [[("ab", "c"), ("d", "e")], [("a", "bc"), ("d", "e")], [("d", "e"), ("ab", "c")], [("ab", "c")]]:
            for flags in [["--seed", 1], ["--seed", 2, "--max-train-samples", 1, "--input-max-length", 2]]:
                self.load(texts.write_pairs(self.folder / "a.csv", pairs), *flags)
                fingerprints.add(self.said["fingerprint"])
        self.assertEqual(len(fingerprints), 4)

    def test_one_file_is_cut_by_the_seed(self):
        pairs = [(f"{number:02}", "x") for number in range(50)]
        data = texts.write_pairs(self.folder / "all.csv", pairs)
        train, valid, test = self.load(data)
        self.assertEqual((len(valid), sorted(train + valid), test), (5, pairs, []))
        self.assertEqual([train, valid], [sorted(train), sorted(valid)])
        self.assertNotEqual(self.load(data, "--seed", 1)[VALID], valid)

    def test_splits_are_found_by_name(self):
        splits = [texts.pairs(count, count) for count in [5, 3, 2]]
        for number, names in enumerate(["train.csv dev.jsonl test.tsv", "a_Train.csv a_valid.csv a_TEST.csv"]):
            files = [self.folder / str(number) / name for name in names.split()]
            for file, pairs in zip(files, splits, strict=True):
                texts.write_pairs(file, pairs)
            self.assertEqual(self.load(files[TRAIN].parent), splits)
        self.assertEqual(self.load(files[TRAIN]), splits)
        swapped = self.load(files[TRAIN].parent, "--valid-data", files[TEST], "--test-data", files[VALID])
        self.assertEqual(swapped, [splits[TRAIN], splits[TEST], splits[VALID]])
        limited = self.load(files[TRAIN], "--max-train-samples", 2, "--max-eval-samples", 1, "--max-predict-samples", 9)
        self.assertEqual(limited, [splits[TRAIN][:2], splits[VALID][:1], splits[TEST]])

    def test_the_run_says_what_was_cut(self):
        pairs = [("a" * 95, "b" * 15), ("a" * 96, "b"), ("a" * 500, "b" * 16), ("a", "")]
        self.train("run", data=texts.write_pairs(self.folder / "long.csv", pairs))
        for phrase in ["2 of 4 inputs at 96 tokens, and 1 target at 16", "empty in 1 example", "no test file"]:
            self.assertIn(phrase, self.last.stderr)

    def test_eval_remembers_the_held_out_files(self):
        a, b, c = (texts.write_pairs(self.folder / f"{n}.csv", texts.pairs(n + 2, n)) for n in range(3))
        run = self.train("run", "--valid-data", b, "--test-data", c, data=a)
        for split, file in [("valid", b), ("test", c)]:
            own, named = self.result("eval", run, "--split", split), self.result("eval", run, "--data", file)
            self.assertEqual(own["metrics"][f"{split}_loss"], named["metrics"]["test_loss"])
        self.assertEqual(self.result("eval", run, "--test-data", c)["metrics"], own["metrics"])
        self.assertEqual(
            self.result("eval", run, "--valid-data", c)["metrics"]["valid_loss"], own["metrics"]["test_loss"]
        )
        self.refused(["predict", run, "--prompt", "cat", "--out", b], "would overwrite")
        b.unlink()
        self.refused(["eval", run], b, "--valid-data")

    def test_bad_files_are_named(self):
        good = '{"input": "a", "target": "b"}\n'
        cases = [
            ("a.jsonl", "", "is empty"),
            ("a.jsonl", good + '\n{"input": "a"}', "line 3", "no key target", "--target-column"),
            ("a.jsonl", '{"text": "a", "label": "b"}', '"text", "label"', "--input-column"),
            ("a.jsonl", good + '{"input": "a", "target": null}', "line 2", "target is null"),
            ("a.jsonl", '{"input": ["a"], "target": "b"}', "input is a list"),
            ("a.jsonl", good + good[:20], "line 2", "one whole object"),
            ("a.jsonl", good + "[]", "line 2", "is an object"),
            ("a.jsonl", good.replace("target", "input"), "duplicate"),
            ("a.jsonl", good.replace('"a"', '"\\u0000"'), "\\u0000"),
            ("a.jsonl", good.replace('"a"', "[" * 100_000), "depth"),
            ("a.jsonl", good.replace('"a"', '"é"').encode("latin-1"), "not UTF-8"),
            ("a.json", f"[{good}, 3]", "example 2"),
            ("a.csv", "input,target\n", "no examples"),
            ("a.csv", "input,label\na,b\n", "no column target", '"input", "label"', "--target-column"),
            ("a.csv", "input\na\n", "no column target"),
            ("a.csv", "input,target\na,b\nwell, no,c\n", "line 3", "3 cells"),
            ("a.csv", 'input,target\n"a,b\nc,d\n', "line 2", "not closed"),
            ("a.csv", "input,target\né,b\n".encode("latin-1"), "line 2", "not UTF-8"),
            ("a.csv", "input,target\na,b\n".encode("utf-16"), "UTF-16"),
        ]
        for name, content, *phrases in cases:
            with self.subTest(phrases[-1]):
                self.assert_refused(self.write(name, content), name, *phrases)

    def test_bad_folders_are_named(self):
        data = texts.write_task(self.folder / "task")
        self.assert_refused(data, "nowhere.csv", flags=["--test-data", "nowhere.csv"])
        shutil.copy(data / "validation.jsonl", data / "dev.jsonl")
        self.assert_refused(data, "dev.jsonl", "validation.jsonl", "--valid-data")
        (data / "dev.jsonl").unlink()
        (data / "train.jsonl").unlink()
        self.assert_refused(data, "no file such as train.jsonl")
        os.mkfifo(self.folder / "pipe.csv")
        self.assert_refused("pipe.csv", "save it as a file")

    def test_predict_is_asked_what_training_read(self):
        inputs = [pair[0] for pair in PAIRS]
        for name in ["a.jsonl", "a.csv", "a.tsv"]:
            self.assertEqual(self.ask("--data", texts.write_pairs(self.folder / name, PAIRS)), inputs)
            self.assertEqual(self.ask("--data", texts.write_pairs(self.folder / name, zip(inputs), ["input"])), inputs)
        self.assertEqual(self.ask("--prompt", " Two\r\nlines\n"), ["Two\nlines"])
        self.assertEqual(self.ask("--prompt", "abcdef", "--input-max-length", 4), ["abc"])
        self.assertIn("1 of 1 input at 4 tokens", self.last.stderr)
        for flags in [[], ["--table", "a.csv"], ["--prompt", "a", "--data", "a.csv"]]:
            self.refused(["ask", "bytes", *flags], "--prompt", program="text-tool")


class Tables(TextTest):
    def questions(self, cells, *rows):
        texts.write_table(self.folder / "csv/1.csv", cells)
        lines = "".join(f"q\t{question}\tcsv/1.csv\t{answer}\n" for question, answer in rows)
        for name in texts.SPLIT_FILES[:2]:
            self.write(f"data/{name}", "id\tutterance\tcontext\ttargetValue\n" + lines)
        return self.folder

    def test_the_text_of_a_question(self):
        cells = [["A Very Long Header Stays", ""], ["İ|Σ\nΟΣ", '"Q"'], ["", ""], ["A Very Long Cell Is Cut", ""]]
        train, valid, _ = self.load(self.questions(cells, ('"Who" won?', '"Q"|A Very Long Cell Is Cut')))
        text = (
            '"who" won? ; structured knowledge: col : a very long header stays |  '
            'row 1 : i\u0307\\pς\\nος | "q" row 2 :  |  row 3 : a very long cel |'
        )
        self.assertEqual(train, [(text, '"q", a very long cel')])
        self.assertEqual(valid, [(text, '"q", a very long cell is cut')])

    def test_rows_near_key_words_are_kept(self):
        data = self.questions([["n"], *[[f"r{row}"] for row in range(100, 160)]], ("is it r101?", "R110"))
        kept = {}
        for seed in range(6):
            train, valid, _ = self.load(data, "--seed", seed, "--table-max-length", 250)
            kept[seed] = train[0][0], valid[0][0]
        for train, valid in kept.values():
            self.assertIn("row 1 : r100 row 2 : r101 row 3 : r102 row 4 : r103", valid)
            self.assertTrue(all(f": r{row}" in train for row in range(108, 113)), train)
        self.assertFalse(all(": r110" in valid for _, valid in kept.values()), "a held-out answer has kept its row")
        self.assertGreater(len(set(kept.values())), 3)

    def test_every_way_to_name_or_save_the_data(self):
        data = texts.write_wikitq(self.folder / "sets" / "WikiTableQuestions")
        expected, fingerprint = self.load(data, "--cores", 1), self.said["fingerprint"]
        self.assertEqual(list(map(len, expected)), [40, 8, 6])
        self.assertIn("8 questions lost rows", self.said["remarks"])
        for name in [data.parent, data / "data", data / "data" / texts.SPLIT_FILES[TRAIN]]:
            self.assertEqual(self.load(name, "--cores", 3), expected)
        questions = data / "data" / texts.SPLIT_FILES[TRAIN]
        rows = [line.replace('"', '""').split("\t") for line in questions.read_text().splitlines()]
        questions.write_text("".join("\t".join(f'"{cell}"' for cell in row) + "\n" for row in rows))
        self.assertEqual(self.load(data), expected)
        for file in data.rglob("*.?sv"):
            file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
        self.assertEqual(self.load(data), expected)
        for file in data.glob("csv/*/*.tsv"):
            file.unlink()
        self.assertEqual((self.load(data), self.said["fingerprint"]), (expected, fingerprint))
        texts.write_table(data / "csv/201-csv/0.csv", texts.table(2, seed=9))
        self.load(data)
        self.assertNotEqual(self.said["fingerprint"], fingerprint)

    def test_predict_is_asked_what_evaluation_read(self):
        cells = texts.table(90)
        data = self.questions(cells, ("Which year has rank 7?", "1990"))
        expected = [self.load(data)[VALID][0][0]]
        tables = ["csv/1.csv", "csv/1.tsv", self.write("plain.csv", delimited(cells))]
        tables.append(self.write("quoted.csv", delimited(cells, quoting=csv.QUOTE_ALL)))
        tables.append(
            self.write("excel.csv", "\ufeffTowns;;\r\n" + delimited(cells, delimiter=";", lineterminator="\r\n"))
        )
        tables.append(self.write("pandas.tsv", "Towns\n" + delimited([[*row, ""] for row in cells], delimiter="\t")))
        for table in tables:
            self.assertEqual(self.ask("--prompt", "Which year has rank 7?", "--table", table), expected, table)
        self.assertEqual(self.ask("--data", data), expected)
        own = self.write("mine.csv", "utterance,context\nWhich year has rank 7?,plain.csv\n")
        self.assertEqual(self.ask("--data", own), expected)

    def test_the_suggested_prediction_runs(self):
        self.train("run", data=self.questions(texts.table(2), ("who's $first?", "oslo")))
        words = shlex.split(self.last.stderr.split("Next:")[1].splitlines()[0])
        self.assertEqual(words[-1], f"--table={self.folder}/csv/1.tsv")
        self.assertEqual(self.result(*words[words.index("predict") :])["prompt"], "who's $first?")
        self.assertNotIn("--table", self.call(*words[words.index("predict") :]).stderr)
        self.assertIn("--table", self.call("predict", "run", "--prompt", "who?").stderr)

    def test_tables_of_words(self):
        for content, text in [
            ("Full name\nAda King\nAlan Turing\n", "col : full name row 1 : ada king row 2 : alan turing"),
            ("a,b,c\nx,,\n", "col : a | b | c row 1 : x |  |"),
            ("a,b,\nx,y,z\n", "col : a | b |  row 1 : x | y | z"),
        ]:
            asked = self.ask("--prompt", "q", "--table", self.write("t.csv", content))
            self.assertEqual(asked, [f"q ; structured knowledge: {text}"])
        for content, phrase in [("", "empty"), ('a,b\n"x,y\n', "not closed"), ("a,b\n1,2\n3,4\n5,6,7\n", "line 4")]:
            words = ["ask", "bytes", "--prompt", "q", "--table", self.write("t.csv", content)]
            self.refused(words, "t.csv", phrase, program="text-tool")

    def test_what_is_missing_is_named(self):
        source = "github.com/ppasupat/WikiTableQuestions"
        self.assert_refused("wikitq", "wikitq", source)
        data = texts.write_wikitq(self.folder / "wikitq", valid=0, test=0)
        self.assertEqual(list(map(len, self.load(data))), [36, 4, 0])
        for phrase in [*texts.SPLIT_FILES[1:], source]:
            self.assertIn(phrase, self.last.stderr)
        pairs = texts.write_pairs(self.folder / "pairs.csv", PAIRS)
        self.assert_refused(data, "same kind", flags=["--valid-data", pairs])
        for table in [9, 2]:
            self.write(f"wikitq/csv/200-csv/{table}.tsv", "a\tb\n1\t2\n3\n")
        self.assert_refused(data, "2.tsv, line 3", "1 cell,", flags=["--cores", 4])
        for file in data.glob("csv/*/1.*"):
            file.unlink()
        self.assert_refused(data, "train.tsv, line 6", "csv/200-csv/1.csv", source)
        questions = self.write(f"wikitq/data/{texts.SPLIT_FILES[TRAIN]}", "id\tutterance\ttargetValue\n1\tq\ta\n")
        self.assert_refused(data, "no column context")
        questions.rename(questions.with_name(texts.SPLIT_FILES[VALID]))
        self.assert_refused(data, texts.SPLIT_FILES[TRAIN], source)


@unittest.skipUnless((BUILD / "liblockstep-pieces.so").exists(), "no SentencePiece")
class Pieces(TextTest):
    def test_ids_and_their_text(self):
        names = ["<pad>", "</s>", "<unk>", "\u2581", "\u2581a", "4", "44", "b"]
        pieces = self.write("spiece.model", models.spiece(names))
        first_added = len(names) + 100
        for text, ids, back in [
            (" a\xa0 444\n", [4, 3, 5, 6], "a 444"),
            ("a中文b", [4, 2, 7], "ab"),
            ("a <= b <extra_id_1></s>", [4, first_added + 1, 3, 7, first_added - 2, 1], "a <= b"),
        ]:
            done = self.call(
                "encode", pieces, "--added-tokens", [" <", " <="], program="text-tool", input=json.dumps(text)
            )
            self.assertEqual(json.loads(done.stdout), {"ids": [*ids, 1], "text": back})
        self.show("load", "--data", texts.write_pairs(self.folder / "a.csv", [("a", "b"), ("a", "{")]), pieces=pieces)
        self.assertIn("lacks a character of 1 target", self.said["remarks"])

    def test_a_damaged_model_is_named(self):
        for content in [b"", b"version https://git-lfs", models.spiece()[:-40]]:
            self.refused(
                ["encode", self.write("spiece.model", content)], "spiece.model is damaged", program="text-tool"
            )
