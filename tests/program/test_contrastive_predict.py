"""Scores, embeddings and neighbours of simclr and moco."""

import ast
import json
import math
import shutil
import struct
from collections import Counter

from stripes import CLASSES, StripesTest, records, write_cifar, write_folder
from support import log, snapshot

SMALL = ["--image-size", 8, "--width", 2]


def read_npy(path):
    data = path.read_bytes()
    start = 10 + struct.unpack("<H", data[8:10])[0]
    rows, cols = ast.literal_eval(data[10:start].decode())["shape"]
    found = list(struct.iter_unpack(f"<{cols}f", data[start:]))
    assert len(found) == rows
    return found


def unit(row):
    return [value / math.hypot(*row) for value in row]


def nearest(query, gallery):
    """Cosines and places, of unit rows."""
    cosines = [sum(map(float.__mul__, query, row)) for row in gallery]
    return sorted(zip(cosines, range(len(gallery))), key=lambda pair: -pair[0])


class PredictTest(StripesTest):
    def embeddings(self, data, *flags):
        self.call("predict", "run", "--data", data, "--out", "features.npy", *flags)
        return read_npy(self.folder / "features.npy")


class Scores(PredictTest):
    def test_each_test_image_is_scored_once(self):
        """There are more of them than a held-out batch takes, and the last grain is short."""
        data = write_cifar(self.folder / "many", 40, 1061)
        self.train("run", *SMALL, "--val-frac", 0, "--stop-after", 1, "--steps", 2, data=data)
        rows = [unit(row) for row in self.embeddings(data)]
        hits = 0
        for number, query in enumerate(rows[40:]):
            votes = Counter()
            for cosine, place in nearest(query, rows[:40])[:7]:
                votes[place % CLASSES] += math.exp(cosine / 0.05)
            hits += votes.most_common(1)[0][0] == number % CLASSES
        scores = self.result("eval", "run", "--workers", 3, "--knn-k", 7, "--knn-t", 0.05)["metrics"]
        self.assertAlmostEqual(scores["test_knn_accuracy"] * 1061, hits, places=6)
        self.assertGreater(hits, 1061 / CLASSES)

    def test_the_test_split_chooses_nothing(self):
        other = write_cifar(self.folder / "other", self.images[0], 1)
        (other / "test_batch.bin").write_bytes(records(30, 9))
        runs = [self.train(data.name + "-run", *SMALL, "--epochs", 4, data=data) for data in [self.cifar, other]]
        for name in ["metrics.jsonl", "model.safetensors"]:
            self.assertEqual(*((run / name).read_bytes() for run in runs))
        scores = [line["valid_knn_accuracy"] for line in log(runs[0]) if "loss" not in line]
        self.assertEqual(self.result("eval", runs[0])["metrics"]["valid_knn_accuracy"], max(scores))

    def test_eval_prints_both_and_changes_no_file(self):
        before = snapshot(self.train("run", *SMALL))
        self.assertRegex(self.call("eval", "run").stdout, r"valid_knn_accuracy 0\.\d+, valid_linear_accuracy 0\.\d+")
        self.assertEqual(snapshot(self.folder / "run"), before)

    def test_the_baseline_learns_the_labels(self):
        flags = ["--supervised", "--epochs", 25, "--crop-area", 1, "--flip-p", 0, "--bn-group", 16, "--eval-every", 50]
        scores = self.result(*self.training("run", *flags, "--optimizer", "adam", "--lr", 0.01))["metrics"]
        self.assertGreater(scores["test_accuracy"], 0.6)

    def test_unlabelled_images_train_and_are_scored_on_others(self):
        self.recipe = "moco"
        run = self.train("run", *SMALL, data=write_folder(self.folder / "photos", 40))
        self.assertIn("none, since the images have no labels", self.last.stderr)
        self.assertTrue(all("loss" in line for line in log(run)))
        self.refused(["eval", "run"], "need labels", "--data")
        self.assertIn("test_knn_accuracy", self.call("eval", "run", "--data", self.cifar).stdout)
        classes = write_folder(self.folder / "classes", 40, 2)
        self.assertIn("valid_linear_accuracy", self.call("eval", "run", "--data", classes).stdout)

    def test_held_out_images_without_labels_are_left_out(self):
        for split in ["train", "val", "test"]:
            write_folder(self.folder / "splits" / split, 8)
        flags = [*SMALL, "--steps", 2, "--batch", 4, "--patience", 1, "--overwrite"]
        for self.recipe, data, more, count in [
            ("simclr", "cifar", ["--unlabelled"], 20),
            ("moco", "splits", ["--best-metric", "loss"], 16),
            ("simclr", "splits/train", ["--val-frac", 0.25], 2),
        ]:
            self.assertEqual(["loss" in line for line in log(self.train("run", *flags, *more, data=data))], [True] * 2)
            self.assertIn(f"left out {count} held-out images", self.last.stderr)
            self.assertIn("--patience does nothing", self.last.stderr)

    def test_a_named_set_is_scored_whatever_the_run_held_out(self):
        classes = write_folder(self.folder / "classes", 40, 2)
        self.train("run", *SMALL, "--steps", 1, "--unlabelled", "--val-frac", 0)
        self.refused(["eval", "run"], "--unlabelled", "--data")
        self.assertIn("100 training, 0 validation and 20 test", self.call("eval", "run", "--data", self.cifar).stderr)
        self.assertIn("36 training, 4 validation", self.call("eval", "run", "--data", classes).stderr)
        for path in [self.cifar / "test_batch.bin", self.write("t10k-images-idx3-ubyte.gz", "")]:
            self.refused(["eval", "run", "--data", path], "only a set's test images")


class Predictions(PredictTest):
    def setUp(self):
        super().setUp()
        self.photos = write_folder(self.folder / "photos", 37)
        self.train("run", *SMALL, data=self.photos)

    def test_embeddings_and_their_names(self):
        rows = self.embeddings(self.photos, "--names", "names.txt")
        self.assertEqual((len(rows), len(rows[0])), (37, 16))
        names = (self.folder / "names.txt").read_text().splitlines()
        self.assertEqual(names, sorted(map(str, self.photos.iterdir())))
        self.assertEqual(self.embeddings(names[20]), [rows[20]])
        self.assertEqual(self.embeddings(self.photos, "--micro-batch", 5, "--workers", 3, "--isa", "portable"), rows)

    def test_neighbours_are_the_nearest_others(self):
        rows = [unit(row) for row in self.embeddings(self.photos)]
        lines = self.call("predict", "run", "--data", "photos", "--top-k", 3, "--json").stdout.splitlines()
        for number, line in enumerate(map(json.loads, lines)):
            expected = [pair for pair in nearest(rows[number], rows) if pair[1] != number][:3]
            self.assertEqual(line["image"], f"photos/{number:03}.png")
            for found, (cosine, _) in zip(line["neighbours"], expected, strict=True):
                self.assertAlmostEqual(found["cosine"], cosine, places=5)
                twin = rows[int(found["image"][-7:-4])]
                self.assertAlmostEqual(nearest(rows[number], [twin])[0][0], cosine, places=5)
        self.assertEqual(len(lines), 37)

    def test_a_new_image_among_others(self):
        shutil.copy(self.photos / "011.png", self.folder / "=new.png")
        self.call("predict", "run", "--data", "=new.png", "--out", "near.csv")
        lines = (self.folder / "near.csv").read_text().splitlines()
        self.assertEqual((lines[0], len(lines)), ("image,rank,neighbour,cosine", 6))
        self.assertEqual(lines[1], f"'=new.png,1,{self.photos}/011.png,1")
        self.photos.rename(self.folder / "moved")
        self.refused(["predict", "run", "--data", "=new.png"], "--among")
        found = self.call("predict", "run", "--data", "=new.png", "--among", "moved", "--top-k", 50).stdout
        self.assertEqual(len(found.splitlines()), 1 + 37)

    def test_unclear_requests(self):
        self.refused(["predict", "run"], "--data")
        self.refused(["predict", "run", "--data", "photos", "--out", "a.npy", "--top-k", 2], "--top-k")
        self.refused(["predict", "run", "--data", "photos", "--names", "names.txt"], ".npy")
        self.refused(["predict", "run", "--data", "photos", "--out", "a.npy", "--names", "run/run.json"], "exists")
        for name in ["a.npz", "a.npy.gz", "a.XLSX"]:
            self.refused(["predict", "run", "--data", "photos", "--out", name], ".npy for embeddings")
        self.assertFalse(list(self.folder.glob("a.*")))
