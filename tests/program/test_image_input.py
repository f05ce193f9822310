"""Images as people keep them, down to each pixel."""

import gzip
import os
import shutil
import struct

from image_files import GREY, GREY_ALPHA, PALETTE, RGBA, ImageTest, chunk, idx, noise, png, png_start, thrice
from jpeg_files import grey_jpeg, segment

SIDE = 9
AREA = SIDE * SIDE
COLOURS, GREYS = noise(3 * AREA), noise(AREA, 2)
TRAIN, VALID, TEST = range(3)


def plain_png(seed, width=4, height=4):
    return png(width, height, noise(3 * width * height, seed))


def with_alpha(samples, channels):
    return [v for i in range(0, len(samples), channels) for v in [*samples[i : i + channels], i % 3 * 127]]


def deepened(samples):
    return [high << 8 | low for high, low in zip(samples, noise(len(samples), 3), strict=True)]


def with_orientation(jpeg, orientation, order):
    tiff = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HIH", 42, 8, 2)
    tiff += struct.pack(f"{order}HHIHxxHHIHxxI", 0x100, 3, 1, 7, 0x112, 3, 1, orientation, 0)
    return jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(tiff) + 8) + b"Exif\0\0" + tiff + jpeg[2:]


class Files(ImageTest):
    def read(self, content, name="image.png"):
        self.load(self.write(name, content))
        return self.levels()

    def assert_close(self, levels, wanted):
        self.assertLessEqual(max(abs(a - b) for a, b in zip(levels, wanted, strict=True)), 4)

    def test_every_kind_of_png(self):
        palette = chunk(b"PLTE", bytes(COLOURS))
        few, gamma = noise(AREA, 4, below=4), chunk(b"gAMA", struct.pack(">I", 100000))
        cases = {
            "colour": (COLOURS, COLOURS, {}),
            "interlaced": (COLOURS, COLOURS, {"interlaced": True}),
            "gamma": (COLOURS, COLOURS, {"chunks": gamma}),
            "a comment with a wrong checksum": (COLOURS, COLOURS, {"chunks": chunk(b"tEXt", b"a\0b")[:-4] + bytes(4)}),
            "RGBA": (COLOURS, with_alpha(COLOURS, 3), {"kind": RGBA}),
            "16 bits": (COLOURS, deepened(COLOURS), {"depth": 16}),
            "16 bits and alpha": (COLOURS, deepened(with_alpha(COLOURS, 3)), {"kind": RGBA, "depth": 16}),
            "a clear colour": (COLOURS, COLOURS, {"chunks": chunk(b"tRNS", struct.pack(">3H", *COLOURS[:3]))}),
            "palette": (COLOURS, range(AREA), {"kind": PALETTE, "chunks": palette}),
            "clear palette": (COLOURS, range(AREA), {"kind": PALETTE, "chunks": palette + chunk(b"tRNS", bytes(9))}),
            "palette of 2 bits": (
                [level for i in few for level in COLOURS[3 * i : 3 * i + 3]],
                few,
                {"kind": PALETTE, "depth": 2, "interlaced": True, "chunks": chunk(b"PLTE", bytes(COLOURS[:12]))},
            ),
            "grey": (thrice(GREYS), GREYS, {"kind": GREY}),
            "grey and alpha": (thrice(GREYS), with_alpha(GREYS, 1), {"kind": GREY_ALPHA}),
            "grey of 16 bits": (thrice(GREYS), deepened(GREYS), {"kind": GREY, "depth": 16}),
            "grey of 2 bits": (thrice(85 * v for v in few), few, {"kind": GREY, "depth": 2}),
        }
        for name, (wanted, samples, options) in cases.items():
            with self.subTest(name):
                self.assertEqual(self.read(png(SIDE, SIDE, samples, **options)), wanted)

    def test_every_kind_of_jpeg(self):
        baseline = self.jpeg(SIDE, SIDE, COLOURS)
        levels = self.read(baseline, "image.JPG")
        self.assert_close(levels, COLOURS)
        self.assertEqual(self.read(self.jpeg(SIDE, SIDE, COLOURS, "progressive"), "image.jpeg"), levels)
        self.assertEqual(self.read(baseline, "named wrongly.png"), levels)
        self.assertEqual(self.read(baseline + b"a phone's video", "image.jfif"), levels)
        self.assertEqual(self.read(baseline.replace(b"\xff\xda", b"\0\0\xff\xda", 1), "padded.jpg"), levels)
        self.assert_close(self.read(self.jpeg(SIDE, SIDE, GREYS)), thrice(GREYS))
        inks = with_alpha(COLOURS, 3)
        light = [inks[i + c] * inks[i + 3] / 255 for i in range(0, len(inks), 4) for c in range(3)]
        self.assert_close(self.read(self.jpeg(SIDE, SIDE, inks)), light)

    def test_a_photo_is_turned_upright(self):
        stored = self.jpeg(SIDE, SIDE, GREYS)
        levels, last = self.read(stored)[::3], SIDE - 1
        places = {0: "xy", 2: "Xy", 3: "XY", 4: "xY", 5: "yx", 6: "yX", 7: "YX", 8: "Yx", 9: "xy"}
        for orientation, (column, row) in places.items():
            seen = [{"x": x, "y": y, "X": last - x, "Y": last - y} for y in range(SIDE) for x in range(SIDE)]
            turned = self.read(with_orientation(stored, orientation, "<>"[orientation % 2]))
            self.assertEqual(turned[::3], [levels[at[row] * SIDE + at[column]] for at in seen], orientation)
        lying = self.write("lying.jpg", with_orientation(self.jpeg(60, 20, noise(1200)), 6, ">"))
        self.assertEqual(self.load(lying, image_size=4).views[0].source, [8, 24])

    def test_sizes(self):
        for i, (width, height) in enumerate([(1, 1), (300, 1), (6, 10), (12, 7), (31, 50)]):
            self.write(f"mixed/{i}.png", png(width, height, [10 * i, 99, 200] * width * height))
        found = self.load("mixed")
        self.assertIn("6 x 6", found.summary)
        self.assertEqual([view.source for view in found.views], [[1, 1], [300, 1], [6, 10], [12, 7], [12, 19]])
        self.assertEqual(found.views[3].crop, [2, 0, 7, 7])
        self.assertEqual(self.levels(), [level for i in range(5) for level in [10 * i, 99, 200] * 36])
        self.assertEqual(self.load("mixed", source_size=0).views[4].source, [31, 50])
        for style in ["simclr", "moco"]:  # a flat picture stays flat, whatever is cropped or blurred
            self.load("mixed", style=style, image_size=33, jitter_p=0, grey_p=0, blur_p=1, blur_sigma="[1, 20]")
            self.assertEqual(self.levels(), [level for i in range(5) for level in [10 * i, 99, 200] * 33 * 33])
        for sigma in ["[2, 1]", "[0.1]", "[1, 21]", "wide", "0"]:
            self.refuses("mixed", "--blur-sigma", blur_sigma=sigma)

    def test_bad_files_are_named_or_skipped(self):
        for i in range(3):
            self.write(f"photos/good {i}.png", plain_png(i, 4 + i, 4 + i))
        clean = self.load("photos")
        whole, jpeg = plain_png(9, 20, 20), self.jpeg(20, 20, noise(1200))
        progressive, frame = self.jpeg(20, 20, noise(1200), "progressive"), jpeg.index(b"\xff\xc0") + 5
        bad = {
            "cut.png": (whole[:-200], "is truncated"),
            "endless.png": (whole[:-12], "is truncated"),
            "cut.jpg": (jpeg[:-200], "is truncated"),
            "cut header.jpg": (jpeg[:100], "is truncated"),
            "cut progressive.jpg": (progressive[:-300], "is truncated"),
            "cut and closed.jpg": (jpeg[:-400] + jpeg[-2:], "is damaged"),
            "flipped.png": (whole[:99] + bytes([whole[99] ^ 1]) + whole[100:], "is damaged"),
            "huge.png": (png_start(20000, 20000) + whole[33:], "is too large: 20000 x 20000"),
            "vast.png": (png_start(2**31 - 1, 2**31 - 1) + whole[33:], "is too large"),
            "huge.jpg": (jpeg[:frame] + struct.pack(">HH", 30000, 40000) + jpeg[frame + 4 :], "is too large: 40000"),
            "vast.jpg": (jpeg[:frame] + b"\xff" * 4 + jpeg[frame + 4 :], "is too large"),
            "deep.jpg": (jpeg[: frame - 1] + b"\x0c" + jpeg[frame:], "is a rare kind of JPEG"),
            "empty.jpg": (b"", "is empty"),
            "page.jpg": (b"<html>404</html>", "is neither a JPEG nor a PNG"),
            "web.jpg": (b"RIFF\0\0\0\0WEBPVP8 ", "holds WebP"),
        }
        for name, (content, reason) in bad.items():
            with self.subTest(name):
                path = self.write(f"photos/{name}", content)
                self.refuses("photos", f"photos/{name} {reason}", "1 of the 4", "--skip-bad-images")
                path.unlink()
        for name, (content, _) in bad.items():
            self.write(f"photos/{name}", content)
        os.mkfifo(self.folder / "photos/a pipe.png")
        (self.folder / "photos/a link.png").symlink_to("nowhere")
        self.refuses("photos", "17 of the 20", "a pipe.png is not a file", "a link.png cannot be read", "and 7 more")
        skipped = self.load("photos", skip_bad_images=True)
        self.assertIn("skipped 17 images", skipped.notices)
        self.assertEqual((skipped.fingerprint, skipped.summary), (clean.fingerprint, clean.summary))
        self.refuses("photos/cut.png", "no image that can be used", skip_bad_images=True)

    def test_only_a_pictures_own_scans_count(self):
        most, lookalikes = grey_jpeg(8, 8, scans=500), segment(0xDA, b"") * 9
        self.write("photos/a.jpg", most[:2] + segment(0xE2, lookalikes) + most[2:] + lookalikes)
        self.load("photos")
        self.assertEqual(set(self.levels()), {128})
        self.write("photos/a.jpg", grey_jpeg(8, 8, scans=501))
        self.refuses("photos", "a.jpg has more than 500 scans")

    def test_streaming_keeps_to_its_memory(self):
        for i in range(8):
            self.write(f"photos/{i}.png", plain_png(i, 20, 20))
        held, levels = self.load("photos", style="moco"), self.levels()
        for settings, streamed in [({"image_memory": 0}, 8), ({"memory": 4 * 3700}, 5)]:
            found = self.load("photos", style="moco", **settings)
            self.assertIn(f"{streamed} are streamed", found.summary)
            self.assertEqual((found.fingerprint, found.bytes), (held.fingerprint, held.bytes - 1200 * streamed))
            self.assertEqual(self.levels(), levels)


class Folders(ImageTest):
    def fill(self, root, *names):
        for i, name in enumerate(names):
            self.write(f"{root}/{name}", plain_png(i))

    def layout(self, root, **settings):
        self.found = self.load(root, **settings)
        return [(view.split, view.label) for view in self.found.views]

    def test_classes_and_clutter(self):
        self.fill("set", "10/a.png", "2/b.PNG", "Zé bra/deep/er/c.png", "train/d.png")
        self.assertEqual(self.layout("set"), [(TRAIN, name) for name in ["10", "2", "Zé bra", "train"]])
        clean = self.found.fingerprint
        for name in [".DS_Store", "2/._b.PNG", "2/Thumbs.db", "notes.txt", "__MACOSX/2/b.png", "run/.lockstep"]:
            self.write(f"set/{name}", "not an image")
        self.fill("set", ".ipynb_checkpoints/a.png", "run/plot.png", "2/@eaDir/b.png")
        (self.folder / "set/empty").mkdir()
        (self.folder / "set/2/loop").symlink_to("..")
        (self.folder / "set/10").rename(self.folder / "elsewhere")
        (self.folder / "set/10").symlink_to("../elsewhere")
        for path in ["set", "set/", "./set//", self.folder / "set"]:
            found = self.load(path)
            self.assertEqual((found.fingerprint, found.notices), (clean, ""))
        self.write("set/2/e.heic", "")
        self.assertIn("1 image in other formats than JPEG and PNG, such as set/2/e.heic", self.load("set").notices)
        self.assertEqual(self.layout("set", unlabelled=True), [(TRAIN, None)] * 4)
        self.fill("set", "loose.png")
        self.assertEqual(self.layout("set"), [(TRAIN, None)] * 5)
        self.assertIn("set/loose.png is in no class's folder", self.found.notices)
        self.refuses("set", "needs labels", style="cropped")

    def test_splits(self):
        self.fill("set", "Train/a/1.png", "Train/b/1.png", "validation/b/1.png", "test/a/1.png", "other/1.png")
        self.assertEqual(self.layout("set"), [(TRAIN, "a"), (TRAIN, "b"), (VALID, "b"), (TEST, "a")])
        self.assertIn("set/other/1.png", self.found.notices)
        self.fill("set", "test/c/1.png")
        self.refuses("set", "set/test/c/1.png is in none of the training images' classes")
        shutil.rmtree(self.folder / "set/test/a")
        self.assertEqual(self.layout("set"), [(TRAIN, "a"), (TRAIN, "b"), (VALID, "b")])
        self.assertIn("set/test/c/1.png", self.found.notices)
        self.fill("flat", "train/1.png", "train/2.png", "test/1.png")
        self.assertEqual(self.layout("flat"), [(TRAIN, None), (TRAIN, None), (TEST, None)])
        self.fill("vehicles", "car/1.png", "train/old/1.png", "tram/1.png")
        self.assertEqual(self.layout("vehicles"), [(TRAIN, "car"), (TRAIN, "train"), (TRAIN, "tram")])

    def test_each_class_gives_its_share_to_validation(self):
        self.fill("set", *(f"{name}/{i}.png" for name, count in [("a", 20), ("b", 10), ("c", 1)] for i in range(count)))
        self.assertEqual([label for split, label in self.layout("set") if split == VALID], ["a", "a", "b"])
        first = self.found
        self.assertEqual(len({view.name for view in first.views}), 31)
        self.assertEqual(self.load("set", seed=5).fingerprint, first.fingerprint)
        self.assertEqual([label for split, label in self.layout("set", val_frac=0.99) if split == TRAIN], [*"abc"])
        self.assertNotEqual(self.found.fingerprint, first.fingerprint)

    def test_no_images(self):
        self.refuses("absent", "absent", "No such file")
        self.refuses(None, "--data")
        self.write("empty/notes.txt", "")
        self.refuses("empty", "empty has no images")
        self.write("empty/a.tif", "")
        self.refuses("empty", "convert", "empty/a.tif")
        self.fill("deep", "d/" * 70 + "a.png")
        self.refuses("deep", "64 folders deep")


def cifar(labels, seed, coarse=b""):
    """The file, and its pictures with each pixel's colours together."""
    planes = [noise(3072, seed + i) for i in range(len(labels))]
    content = b"".join(coarse + bytes([label, *own]) for label, own in zip(labels, planes, strict=True))
    return content, [own[c * 1024 + i] for own in planes for i in range(1024) for c in range(3)]


class Records(ImageTest):
    def test_cifar_10(self):
        batches = {"data_batch_1": cifar([3, 9], 1), "data_batch_2": cifar([0], 3), "test_batch": cifar([1], 4)}
        folder = "data/cifar-10-batches-bin"
        for name, (content, _) in batches.items():
            self.write(f"{folder}/{name}.bin", content)
        self.assertEqual([view.label for view in self.load(folder).views], ["3", "9", "0", "1"])
        self.write(f"{folder}/batches.meta.txt", "\ufeff" + "".join(f"{name} \r\n" for name in "abcdefghij") + "\r\n")
        found = self.load(folder)
        self.assertEqual([(v.split, v.label) for v in found.views], [(0, "d"), (0, "j"), (0, "a"), (TEST, "b")])
        self.assertEqual(found.views[1].name, f"{folder}/data_batch_1.bin#1")
        self.assertEqual(self.levels(), [level for _, levels in batches.values() for level in levels])
        self.write("data/cifar-10-binary.tar.gz", "")
        self.write(f"{folder}/data_batch_2.bin.gz", gzip.compress(batches["data_batch_2"][0]))
        self.assertEqual(self.load("data").fingerprint, found.fingerprint)
        (self.folder / folder / "data_batch_2.bin").unlink()
        for path in ["data", folder]:
            self.assertEqual(self.load(None, dataset="CIFAR10", dataset_path=path).fingerprint, found.fingerprint)
            self.refuses(None, "another set than cifar100", dataset="cifar100", dataset_path=path)
        self.assertEqual(self.load("data", dataset="cifar10", dataset_path="None").fingerprint, found.fingerprint)
        self.refuses(None, "--dataset_path", "Nothing is downloaded", dataset="cifar10", dataset_path="None")
        self.refuses("data", "different data", dataset_path=".")
        self.assertEqual(len(self.load(f"{folder}/data_batch_1.bin").views), 2)
        self.refuses(folder, "raise --memory", memory=7000)

        self.write(f"{folder}/batches.meta.txt", "a\nb\n")
        self.refuses(folder, "batches.meta.txt has 2 different names")
        self.write(f"{folder}/test_batch.bin", cifar([1, 10], 1)[0])
        self.refuses(folder, "test_batch.bin, record 1: the label is 10")
        self.write(f"{folder}/data_batch_1.bin", batches["data_batch_1"][0][:-1])
        self.refuses(folder, "data_batch_1.bin is truncated")

    def test_cifar_100(self):
        (train, levels), (test, more) = cifar([99, 20], 1, b"\x13"), cifar([7], 3, b"\x02")
        self.write("data/cifar-100-binary/train.bin", train)
        self.write("data/cifar-100-binary/test.bin", test)
        self.write("data/cifar-100-binary/fine_label_names.txt", "".join(f"c{i}\n" for i in range(100)))
        self.write("data/cifar-10-batches-bin/data_batch_1.bin", cifar([0], 1)[0])
        self.refuses("data", "different sets")
        found = self.load("data", dataset="cifar100")
        self.assertEqual([(v.split, v.label) for v in found.views], [(TRAIN, "c99"), (TRAIN, "c20"), (TEST, "c7")])
        self.assertEqual(self.levels(), levels + more)

    def test_other_forms_get_advice(self):
        self.write("ten/train/cifar-10-batches-py/data_batch_1", b"\x80\x02}")
        self.write("hundred/cifar-100-python/train", b"\x80\x02}")
        self.write("packed/cifar-10-binary.tar.gz", "")
        self.refuses(None, "Python version", "cifar-10-binary.tar.gz", dataset="cifar10", dataset_path="ten")
        self.refuses("hundred/cifar-100-python", "Python version")
        for path in ["packed", "packed/cifar-10-binary.tar.gz"]:
            self.refuses(path, "tar xf packed/cifar-10-binary.tar.gz")

    def test_idx(self):
        train, test = noise(3 * 20), noise(20, 2)
        files = {
            "train-images-idx3-ubyte": idx(train, 3, 4, 5),
            "train-labels-idx1-ubyte": idx([2, 0, 1], 3),
            "t10k-images-idx3-ubyte": idx(test, 1, 4, 5),
            "t10k-labels-idx1-ubyte": idx([1], 1),
        }
        for name, content in files.items():
            self.write(f"plain/{name}", content)
            self.write(f"dotted/{name.replace('-idx', '.idx')}", content)
            self.write(f"zipped/{name}.gz", gzip.compress(content))
            self.write(f"torch/FashionMNIST/raw/{name}", content)
            self.write(f"torch/FashionMNIST/raw/{name}.gz", gzip.compress(content))
            self.write(f"emnist/emnist-digits-{name.replace('t10k', 'test')}", content)
            self.write(f"emnist/emnist-letters-{name.replace('t10k', 'test')}", "")
        found = self.load("plain")
        self.assertEqual([(v.split, v.label) for v in found.views], [(0, "2"), (0, "0"), (0, "1"), (TEST, "1")])
        self.assertEqual(self.levels(), thrice(level for i, level in enumerate(train + test) if i % 5 < 4))
        for path in ["dotted", "zipped", "torch", "emnist/emnist-digits-train-images-idx3-ubyte"]:
            self.assertEqual(self.load(path).fingerprint, found.fingerprint, path)
        self.refuses("emnist", "different sets")

        name, images = "zipped/train-images-idx3-ubyte.gz", files["train-images-idx3-ubyte"]
        packed = gzip.compress(images)
        for content, reason in [
            (packed[:-3], "is truncated"),
            (packed[:-8] + bytes(8), "is damaged"),
            (images[:-1], "is truncated: its header promises 76 bytes"),
            (images[:9], "is truncated"),
            (images + b"\0", "is damaged"),
            (idx(train, 2**32 - 1, 2**32 - 1, 2**32 - 1), "a side is from 1 to"),
            (idx(train, 3, 1, 5, kind=13), "type 0D"),
            (b"<html>", "not an IDX file"),
            (idx(train[:40], 2, 4, 5), "3 labels for the 2 images"),
        ]:
            self.write(name, content)
            self.refuses("zipped", name, reason)
        (self.folder / "plain/t10k-labels-idx1-ubyte").unlink()
        self.refuses("plain", "t10k-images-idx3-ubyte has no file of labels")
        (self.folder / "plain/train-labels-idx1-ubyte").unlink()
        self.assertIn("unlabelled", self.load("plain").notices)
