"""Small images whose class is the direction and width of their stripes, whatever their colours."""

import random

from image_files import png
from support import ProgramTest

CLASSES, SIDE = 10, 32
UNCHANGED = ["--crop-area", 1, "--flip-p", 0, "--jitter-p", 0, "--grey-p", 0, "--blur-p", 0]


def planes(label, chance, side=SIDE):
    """Red, green and blue, each row by row."""
    across, down = [(1, 0), (0, 1), (1, 1), (1, -1), (0, 0)][label % 5]
    width, shift = (4, 8)[label // 5] * side // SIDE or 1, int(chance.random() * side)
    lit = bytes((across * x + down * y + shift) // width % 2 for y in range(side) for x in range(side))
    shades = [bytes([int(chance.random() * 110), 145 + int(chance.random() * 110)]) for _ in range(3)]
    return [lit.translate(pair.ljust(256)) for pair in shades]


def records(count, seed):
    chance = random.Random(seed)
    return b"".join(bytes([n % CLASSES]) + b"".join(planes(n % CLASSES, chance)) for n in range(count))


def write_cifar(folder, train, test):
    folder.mkdir()
    (folder / "data_batch_1.bin").write_bytes(records(train, 1))
    (folder / "test_batch.bin").write_bytes(records(test, 2))
    return folder


def write_folder(folder, count, classes=0, side=16):
    """With no classes, the files have no labels."""
    chance = random.Random(3)
    for n in range(count):
        path = folder / (f"class{n % classes}" if classes else "") / f"{n:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = zip(*planes(n % (classes or CLASSES) % CLASSES, chance, side))
        path.write_bytes(png(side, side, [level for pixel in pixels for level in pixel]))
    return folder


class StripesTest(ProgramTest):
    """A tenth of the training images go to validation."""

    recipe, images = "simclr", (100, 20)

    def setUp(self):
        super().setUp()
        self.cifar = write_cifar(self.folder / "cifar", *self.images)

    def training(self, out, *flags, data=None):
        return ["train", self.recipe, "--data", data or self.cifar, "--preset", "tiny", "--out", out, *flags]
