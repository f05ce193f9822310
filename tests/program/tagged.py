"""Small multi-label sets in which each label follows from a few of the inputs."""

import random

from support import ProgramTest

LABELS, FEATURES, ROWS = 7, 14, 391


def labels_of(present):
    """Labels i and i + 1 share a feature. The last label has no company."""
    found = [label for label in range(LABELS - 1) if {2 * label, 2 * label + 2} & present]
    return found or [LABELS - 1]


def draw(rows, seed, features=FEATURES):
    chance = random.Random(seed)
    for _ in range(rows):
        words = [int(chance.random() * features) for _ in range(int(chance.random() * 5))]
        yield words, labels_of({word % FEATURES for word in words})


def write_features(path, rows=ROWS, value=1, features=FEATURES):
    """The Extreme Classification format. With a `value` of 1 it is a bag of words."""
    lines = [f"{rows} {features} {LABELS}"]
    for words, labels in draw(rows, 1, features):
        pairs = [f"{word}:{value}" for word in sorted(set(words))]
        lines.append(" ".join([",".join(map(str, labels)), *pairs]))
    path.write_text("\n".join(lines) + "\n")
    return path


def write_words(folder, rows=ROWS):
    folder.mkdir()
    for seed, (split, count) in enumerate([("train", rows), ("valid", rows // 10), ("test", rows // 10)]):
        drawn = list(draw(count, seed))
        inputs = [" ".join(["the", *(f"w{word}" for word in words)]) for words, _ in drawn]
        (folder / f"{split}_inputs.txt").write_text("\n".join(inputs) + "\n")
        names = [" ".join(f"tag{label}" for label in labels) for _, labels in drawn]
        (folder / f"{split}_labels.txt").write_text("\n".join(names) + "\n")
    return folder


class TaggedTest(ProgramTest):
    """`kind` names the data that a test trains on, unless it passes other."""

    kind, rows = "numbers", ROWS

    def setUp(self):
        super().setUp()
        self.numbers = write_features(self.folder / "numbers.txt", self.rows, 1.5)
        self.bag = write_features(self.folder / "bag.txt", self.rows)
        self.wide = write_features(self.folder / "wide.txt", self.rows, 0.5, 5000)
        self.words = write_words(self.folder / "words", self.rows)

    def training(self, out, *flags, data=None):
        return ["train", "lamp", "--data", data or getattr(self, self.kind), "--preset", "tiny", "--out", out, *flags]
