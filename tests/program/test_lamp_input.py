"""The files that LaMP reads: how they are found, that their spelling does not matter, and what bad ones say."""

import argparse
import csv
import datetime
import io
import json
import pickle
import random
import shutil
import subprocess
import zipfile

from simulated import SLOW_BUILD, full_speed_only
from support import ProgramTest, tensors

FEATURES, LABELS = [f"f{i}" for i in range(6)], ["cat", "dog", "emu"]


def draw(count, seed, values=(0, 0, 0, 0.25, -1.5, 3), features=FEATURES, labels=LABELS):
    chance = random.Random(seed)
    return [
        (
            [values[int(chance.random() * len(values))] for _ in features],
            [int(chance.random() < 0.3 or i == row % len(labels)) for i in range(len(labels))],
        )
        for row in range(count)
    ]


SPLITS = {"train": draw(90, 1), "test": draw(12, 2)}


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def joined(cells, separator=","):
    return separator.join(map(str, cells))


def xml(labels=LABELS):
    return f"<labels>{joined((f'<label name={name!r}/>' for name in labels), '')}</labels>"


def arff_header(relation="pets", features=FEATURES, labels=LABELS, first=()):
    attributes = [*first, *(f"{name} numeric" for name in features), *(f"{name} {{0,1}}" for name in labels)]
    return lines([f"@relation {relation}", *(f"@attribute {attribute}" for attribute in attributes), "@data"])


def dense(rows, relation="'pets: -C -3'"):
    return arff_header(relation) + lines(joined(x + y) for x, y in rows)


def sparse(rows):
    entries = (joined(f"{i} {value}" for i, value in enumerate(x + y) if value) for x, y in rows)
    return arff_header("'stale: -C 2'") + lines(f"{{{row}}}" for row in entries)


def table(rows, separator=","):
    return lines(joined(row, separator) for row in [FEATURES + LABELS, *(x + y for x, y in rows)])


def from_r(rows, quote='"'):
    """As write.table saves it."""
    body = (joined([f"{quote}{i}{quote}", *x, *y], " ") for i, (x, y) in enumerate(rows, 1))
    return lines([joined((quote + name + quote for name in FEATURES + LABELS), " "), *body])


def extreme(rows):
    body = (
        joined([joined(i for i, on in enumerate(y) if on), *(f"{i}:{v}" for i, v in enumerate(x) if v)], " ")
        for x, y in rows
    )
    return lines([f"{len(rows)} {len(FEATURES)} {len(LABELS)}", *body])


def named(names, rows):
    return lines(joined((name for name, on in zip(names, row) if on), " ") for row in rows)


def paired(splits, words=False):
    files = {}
    for split, rows in splits.items():
        inputs = [x for x, _ in rows]
        files[f"{split}_inputs.txt"] = named(FEATURES, inputs) if words else lines(joined(x, " ") for x in inputs)
        files[f"{split}_labels.txt"] = named(LABELS, (y for _, y in rows))
    return files


def each(pattern, spell, splits=SPLITS):
    return {pattern.format(split): spell(rows) for split, rows in splits.items()}


class InputTest(ProgramTest):
    def put(self, folder, files):
        for name, content in files.items():
            self.write(f"{folder}/{name}", content)
        return folder

    def training(self, out, *flags, data=None):
        place = ["--data", data] if data else []
        return ["train", "lamp", *place, "--preset", "tiny", "--steps", 2, "--workers", 1, "--out", out, *flags]

    def assert_same_weights(self, a, b):
        self.assertTrue(tensors(a / "model.safetensors") == tensors(b / "model.safetensors"), f"{b.name} differs")
        self.assertEqual((a / "metrics.jsonl").read_text(), (b / "metrics.jsonl").read_text())


class Formats(InputTest):
    def test_spelling_changes_no_byte_of_the_run(self):
        expected = self.train("plain", data=self.put("dense", each("pets-{}.arff", dense)))
        self.assertIn("81 rows for training, 9 for validation (cut by the seed), 12 for the test", self.last.stderr)

        def with_ids(rows):
            ids = [f"n{len(rows)}.{i}" for i in range(len(rows))]
            first = ["image string", f"protein {{{joined(ids)}}}", "ID integer"]
            body = (joined([f"'{i}.jpg'", ids[i], i + 2, *x, *y]) for i, (x, y) in enumerate(rows))
            return arff_header(first=first) + lines(body)

        def saved(rows):
            return "\ufeffPets\r\n\r\n" + table(rows, ";").replace(".", ",").replace("\n", "\r\n;;;\r\n")

        backwards = lines(joined(row[::-1], "\t") for row in csv.reader(table(SPLITS["test"]).upper().splitlines()))
        spellings = {
            "sparse": ({**each("pets_{}.arff", sparse), "pets.xml": xml(LABELS[::-1]), "pets.arff": ""}, []),
            "ids": ({**each("{}.ARFF", with_ids), "names.xml": xml()}, []),
            "csv": (each("{}.csv", table), ["--labels", "cat, DOG,emu"]),
            "saved": (each("Pets {} set.csv", saved), ["--labels", "cat..emu"]),
            "r": (each("{}.csv", from_r), ["--labels", "cat..emu"]),
            "shuffled": ({"train.tsv": table(SPLITS["train"], "\t"), "test.tsv": backwards, "labels.xml": xml()}, []),
        }
        for name, (files, flags) in spellings.items():
            with self.subTest(name):
                self.assert_same_run(expected, self.train(f"run-{name}", *flags, data=self.put(name, files)))
                self.assertEqual('"image", "protein", "ID"' in self.last.stderr, name == "ids")

        one_file = {
            "Pets_data.txt": extreme(SPLITS["test"] + SPLITS["train"]),
            "pets_trSplit.txt": lines(f"{row} 1" for row in range(13, 103)),
            "pets_tstSplit.txt": lines(f"{row} 2" for row in range(1, 13)),
        }
        unnamed = {"extreme": each("{}.txt", extreme), "one-file": one_file, "vectors": paired(SPLITS)}
        for name, files in unnamed.items():
            with self.subTest(name):
                self.assert_same_weights(expected, self.train(f"run-{name}", data=self.put(name, files)))

        self.put("capitals", each("{}.csv", lambda rows: table(rows).upper()))
        self.train("plain", "--labels", "emu..cat", data="capitals")
        self.write("dense/pets-test.arff", dense(SPLITS["test"]).replace("0.25", "0.26", 1))
        self.refused(self.training("plain", data="dense"), "data")

    def test_a_bag_is_its_words_without_their_order(self):
        bags = {split: [([1, *x[1:]], y) for x, y in draw(90, seed, (0, 1))] for seed, split in enumerate(SPLITS)}
        columns = self.train("a", data=self.put("bag", each("{}.arff", dense, bags)))
        self.assertIn("6 features of 0 or 1", self.last.stderr)
        words = self.train("b", "-no_enc_pos_embedding", data=self.put("words", paired(bags, words=True)))
        self.assert_same_weights(columns, words)

    def test_an_encoder_that_does_not_fit_names_the_one_that_does(self):
        numbers, words = self.put("numbers", paired(SPLITS)), self.put("words", paired(SPLITS, words=True))
        self.refused(self.training("run", "-encoder", "graph", data=numbers), "use --encoder mlp")
        self.refused(self.training("run", "-encoder", "mlp", data=words), "use --encoder graph")

    def test_what_is_not_used_gets_a_notice(self):
        rows = dense(SPLITS["train"]) + "?,1,1,1,1,?,0,0,1\n1,1,1,1,1,1,0,0,1,{2}\n"
        files = {"pets.arff": rows, "other.csv": "", "train_adj.txt": "1", "tf_interactions.tsv": "a\tb"}
        self.train("run", "-keep_case", data=self.put("pets", files))
        for notice in [
            "2 missing values, the first on line 102",
            "1 weighted row",
            "no test file",
            "--keep-case",
            *files,
        ]:
            self.assertIn(notice, self.last.stderr)

    def test_bad_files_are_refused_with_their_line_or_name(self):
        meka, labels = arff_header("'pets: -C -3'"), ["--labels", "cat..emu"]
        vectors, rows = paired({"train": SPLITS["train"]}), table(SPLITS["train"])
        inputs = vectors["train_inputs.txt"]
        one_file = {"a.txt": extreme(SPLITS["test"]), "a_tstSplit.txt": "1\n"}
        cases = [
            ({"a.arff": meka + "1,2,3,4,5,0,1,0\n"}, [], "a.arff, line 12: 8 values, but the header has 9"),
            ({"a.arff": meka + "1,2,x,4,5,6,0,1,0\n"}, [], 'line 12: "x" in the column "f2" is not a number'),
            ({"a.arff": meka + "1,2,3,4,5,1e39,0,1,0\n"}, [], "too large"),
            ({"a.arff": meka + "1,2,3,4,5,6,0,2,0\n"}, [], '"2" is not among the values that the header declares'),
            ({"a.arff": meka + "{7 ?}\n"}, [], 'line 12: the label "dog" is missing'),
            ({"a.arff": meka + "{}\n{9 1}\n"}, [], "line 13: index 9 is past the last"),
            ({"a.arff": meka + "{1 1,1 2}\n"}, [], "index 1 comes twice"),
            ({"a.arff": meka + "{3,7}\n"}, [], "index 3 has no value"),
            ({"a.arff": meka + "{1 1\n"}, [], "line 12: the line ends"),
            ({"a.arff": meka + "1,'2,3\n"}, [], "is not closed"),
            ({"a.arff": meka}, [], "has no rows"),
            ({"a.arff": meka.replace("f1", "f0")}, [], 'line 3: columns 1 and 2 are both named "f0"'),
            ({"a.arff": meka.replace("f1", "f 1")}, [], "needs quotes"),
            ({"a.arff": meka.replace("f1", "é").encode("latin-1")}, [], "line 3: the name of column 2 is not UTF-8"),
            ({"a.arff": meka.encode("utf-16")}, [], "UTF-16"),
            ({"a.arff": dense(SPLITS["train"], "'a: -C 9'")}, [], "leaves no feature"),
            ({"a.arff": dense(SPLITS["train"], "a")}, [], "--labels cat..emu"),
            ({"a.arff": meka, "a.xml": xml(["cat", "yak"])}, [], 'a.xml names the label "yak"'),
            ({"a.arff": meka, "a.xml": "<labels>\n<label name='R&B'/>"}, [], "a.xml, line 2: this is not valid XML"),
            ({"a.arff": meka, "a.xml": "<label name='cat'>" * 2000}, [], "1000 deep at most"),
            ({"a.arff": meka, "b.arff": meka}, [], '"a.arff", "b.arff"; name one'),
            ({"test.arff": meka}, [], "no file for training"),
            ({"pets.rar": "Rar!"}, [], "Unpack"),
            ({"a.csv": rows}, [], "--labels cat..emu"),
            ({"a.csv": rows}, ["--labels", "cat,yak"], 'no column "yak"'),
            ({"a.csv": from_r(SPLITS["train"], "")}, labels, "line 1: the header has 9 cells, but the rows have 10"),
            ({"a.csv": rows + "1,2,3\n"}, labels, "line 92: 3 cells, but the header has 9"),
            ({"a.csv": rows + "1,2,3,4,5,6kg,0,1,0\n"}, labels, 'line 92: "6kg" in the column "f5"'),
            ({"a.csv": rows + '1,2,3,4,5,"1,250",0,1,0\n'}, labels, "line 92: a number has a comma"),
            ({"a.csv": rows + "1,2,3,4,5,6,0,,0\n"}, labels, 'line 92: the label "dog" is missing'),
            ({"a.csv": "text,cat\n" + lines(f"word {i},1" for i in range(9))}, ["--labels", "cat"], "train_inputs.txt"),
            ({"train.csv": rows, "test.csv": rows.replace("f4", "g4")}, labels, 'test.csv lacks the feature "f4"'),
            ({"a.txt": "3 6 3\n0 1:1\n"}, [], "has 1 rows, but its first line says 3"),
            ({"a.txt": "1 6 3\n0 6:1\n"}, [], "line 2: feature 6 is past the last"),
            ({"a.txt": "1 6 3\n3 1:1\n"}, [], "line 2: label 3 is past the last"),
            ({"a.txt": "1 6 3\n0 1 2:1\n"}, [], 'line 2: "1" is neither'),
            ({"a.txt": "1 6 3\n0 1:1 1:0\n"}, [], "line 2: feature 1 comes twice"),
            ({"a.txt": "1 6 999999999999\n0 1:1\n"}, [], "at most"),
            ({"a.txt": "1 999999999999 3\n0 1:1\n"}, [], "a model takes 1 to 16777216"),
            ({**one_file, "a_trSplit.txt": "2\n0\n"}, [], 'a_trSplit.txt, line 2: "0" is not a row'),
            ({**one_file, "a_trSplit.txt": "2\n1\n"}, [], "row 1 is listed twice"),
            ({"train_inputs.txt": inputs}, [], "in train_labels.txt"),
            ({**vectors, "train_inputs.txt": "0.5 1\n" + inputs.split("\n", 1)[1]}, [], "line 1: 2 numbers, but"),
            ({**vectors, "train_inputs.txt": inputs + "1 2 3 4 5 6\n"}, [], "line 91: bad/train_labels.txt has ended"),
            ({**vectors, "train_inputs.txt": inputs.replace(" ", ",")}, [], "with spaces between"),
            (vectors, ["-small"], "small_train_inputs.txt"),
        ]
        for files, flags, phrase in cases:
            with self.subTest(phrase):
                shutil.rmtree(self.folder / "bad", ignore_errors=True)
                self.refused(self.training("run", *flags, data=self.put("bad", files)), phrase)
                self.assertFalse((self.folder / "run").exists())


class Finding(InputTest):
    def test_every_way_to_name_the_data(self):
        files = {**each("pets-{}.arff", dense), "pets-val.arff": dense(draw(7, 3))}
        self.put("data/pets", files)
        self.put("loose", {**files, "other-train.arff": ""})
        expected = self.train("run", data="data/pets")
        self.assertIn("90 rows for training, 7 for validation, 12 for the test", self.last.stderr)
        ways = [
            "-dataset pets",
            "-dataroot loose -dataset pets",
            "--data loose/pets-train.arff",
            "--data data -dataset pets",
        ]
        for i, way in enumerate(ways[: 1 if SLOW_BUILD else None]):
            self.assert_same_run(expected, self.train(f"run{i}", *way.split()))
        self.refused(self.training("no", "-dataset", "reuters"), "data/reuters", "-dataroot")
        self.refused(self.training("no", "-dataset", "pets", data="loose/other-train.arff"), "different data")
        self.refused(self.training("no"), "--data")

    def test_later_data_is_matched_by_name(self):
        run = self.train("run", data=self.put("pets", each("{}.arff", dense)))
        cells = list(csv.reader(table(SPLITS["test"]).splitlines()))
        other = self.write("other.csv", lines(joined([f"note{i}", *row[::-1]]) for i, row in enumerate(cells)))
        scores = self.result("eval", run, "--split", "test")["metrics"]
        for data in [other, "pets/test.arff", self.write("rows.txt", extreme(SPLITS["test"]))]:
            self.assertEqual(self.result("eval", run, "--data", data)["metrics"], scores)

        unlabelled = self.write("new.csv", lines(joined(row[5::-1]) for row in cells))
        unknown = self.write("new.arff", arff_header() + lines(joined([*x, *"???"]) for x, _ in SPLITS["test"]))
        predictions = self.call("predict", run, "--data", "pets").stdout
        for data in [other, unlabelled, unknown]:
            self.assertEqual(self.call("predict", run, "--data", data).stdout, predictions)

        renamed = self.write("renamed.csv", table(SPLITS["train"]).replace("f2", "size"))
        for command in [["eval", run], ["predict", run], self.training("next", "--init-from", run)]:
            self.refused([*command, "--data", renamed], 'lacks the feature "f2", which the model has', '"size"')
        self.refused(["eval", run, "--data", unlabelled], 'lacks the labels "cat", "dog", "emu"')

    def test_new_words_are_read_as_the_first_ones_were(self):
        run = self.train("run", "-max_seq_len", 2, data=self.put("words", paired(SPLITS, words=True)))
        new = self.write("new.txt", "f1 f2\nF1 f2 f3\n\nf1 yak\nf1 gnu\n\n")
        output = self.call("predict", run, "--data", new, "--json", "--top-k", 3).stdout
        rows = [json.loads(line)["labels"] for line in output.splitlines()]
        self.assertEqual([rows.index(row) for row in rows], [0, 0, 2, 3, 3])
        self.refused(["predict", run, "--data", self.write("new.csv", table(SPLITS["test"]))], "words in order")


def preprocessed(splits, words=None):
    """What upstream's preprocessor saves. Its ids are in no particular order."""
    marks = {"<blank>": 0, "<unk>": 1, "<s>": 2, "</s>": 3}
    labels = {**marks, **{name: 6 - i for i, name in enumerate(LABELS)}}
    ids = words and {**marks, **{word: 4 + i for i, word in enumerate(words[::-1])}}
    data = {"settings": argparse.Namespace(max_seq_len=402, keep_case=bool(words)), "dict": {"src": ids, "tgt": labels}}
    for split, rows in splits.items():
        data[split] = {
            "src": [[2, *(ids.get(w, 1) for w in x), 3] if words else [float(v) for v in x] for x, _ in rows],
            "tgt": [[2, *(labels[name] for name, on in zip(LABELS, y) if on), 3] for _, y in rows],
        }
    return data


def in_zip(data):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("train_valid_test/data.pkl", pickle.dumps(data, 2))
        archive.writestr("train_valid_test/version", "3\n")
    return content.getvalue()


def in_old_container(data):
    return b"".join(pickle.dumps(part, 2) for part in [0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}, data, []])


class Upstream(InputTest):
    def convert(self, command, expect=0):
        pasted = self.refused(command, "pickle").splitlines()[-1]
        done = subprocess.run(pasted, shell=True, cwd="/", capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, expect, done.stderr)
        return done

    @full_speed_only
    def test_after_the_printed_conversion_the_command_works(self):
        splits, root = {**SPLITS, "valid": draw(9, 3)}, "Ann's $data"
        self.put(f"{root}/pets", {"train_valid_test.pt": in_zip(preprocessed(splits))})
        command = self.training("vectors", "-dataroot", root, "-dataset", "pets")
        self.convert(command)
        self.call(*command)
        expected = self.train("text", data=self.put("plain", paired(splits)))
        self.assert_same_run(expected, self.folder / "vectors")
        self.assert_same_run(expected, self.train("named", data=f"{root}/pets/train_valid_test.pt"))

        words = ["Été", "été", "7", "a", "B", "c"]
        said = {
            split: [([w for w, v in zip(words, x) if v] + ["a"], y) for x, y in rows] for split, rows in splits.items()
        }
        said["test"][0] = (["unseen", *"a" * 350], [0, 0, 0])
        self.put(f"{root}/pets", {"small_train_valid_test.pt": in_old_container(preprocessed(said, words))})
        command = self.training("words", "-dataroot", root, "-dataset", "pets", "-small")
        self.convert(command)
        self.call(*command)
        text = paired(said)
        expected = self.train("cased", "-keep_case", "-max_seq_len", 400, data=self.put("said", text))
        self.assert_same_weights(expected, self.folder / "words")
        self.assertEqual(self.result("eval", "words")["metrics"], self.result("eval", "cased")["metrics"])

    def test_the_conversion_takes_only_plain_data_and_spoils_no_file(self):
        data = preprocessed(SPLITS)
        cases = {
            "datetime.date": {"train_valid_test.pt": in_zip({**data, "made": datetime.date(2019, 1, 1)})},
            "Cannot convert": {"train_valid_test.pt": in_old_container(data)[:500]},
            "in the way": {"train_valid_test.pt": in_zip(data), "train_labels.txt": b"mine"},
        }
        for i, (phrase, files) in enumerate(cases.items()):
            self.assertIn(phrase, self.convert(self.training("run", data=self.put(f"set{i}", files)), expect=2).stderr)
            self.assertEqual({path.name: path.read_bytes() for path in (self.folder / f"set{i}").iterdir()}, files)

    @full_speed_only
    def test_the_command_that_users_copy(self):
        features, labels = [f"v{i}" for i in range(128)], [f"concept{i}" for i in range(81)]
        files = {"nus-wide-full-cVLADplus.xml": xml(labels)}
        for seed, (split, count) in enumerate([("train", 80), ("test", 8)]):
            rows = draw(count, seed, [i / 997 - 0.1 for i in range(200)], features, labels)
            header = arff_header("nus", features, labels, ["image string"])
            body = lines(joined([f"{i}.jpg", *x, *y]) for i, (x, y) in enumerate(rows))
            files[f"nus-wide-full-cVLADplus-{split}.arff"] = header + body
        self.put("data/nuswide_vector", files)
        command = (
            "train lamp -dataset nuswide_vector -batch_size 32 -d_model 512 -d_inner_hid 512 -n_layers_enc 2 "
            "-n_layers_dec 2 -n_head 4 -epoch 50 -dropout 0.2 -dec_dropout 0.2 -lr 0.0002 -encoder mlp -decoder graph "
            "-label_mask prior"
        )
        said = self.call(*command.split(), "--stop-after", 1).stderr
        self.assertIn("128 features, 81 labels", said)
        self.assertIn("6452736", said.replace(",", ""))
        self.assertEqual(self.logged_steps("runs/lamp-nuswide_vector"), 1)
