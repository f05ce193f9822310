"""Writes image files, and reads them back through image-tool."""

import json
import random
import struct
import subprocess
import zlib
from array import array
from types import SimpleNamespace

from support import ProgramTest

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]


def noise(count, seed=1, below=256):
    chance = random.Random(seed)
    return [int(chance.random() * below) for _ in range(count)]


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_start(width, height, depth=8, kind=RGB, interlaced=False):
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, interlaced))


def png(width, height, samples, kind=RGB, depth=8, interlaced=False, chunks=b""):
    channels, rows = CHANNELS[kind], b""
    for left, top, across, down in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for y in range(top, height if left < width else 0, down):
            row = [samples[(y * width + x) * channels + c] for x in range(left, width, across) for c in range(channels)]
            bits = "".join(f"{sample:0{depth}b}" for sample in row)
            bits += "0" * (-len(bits) % 8)
            rows += b"\0" + int(bits, 2).to_bytes(len(bits) // 8, "big")
    start = png_start(width, height, depth, kind, interlaced)
    return start + chunks + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND")


def idx(values, *sizes, kind=8):
    return struct.pack(f">xxBB{len(sizes)}I", kind, len(sizes), *sizes) + bytes(values)


def thrice(levels):
    return [level for level in levels for _ in range(3)]


class ImageTest(ProgramTest):
    def jpeg(self, width, height, samples, mode="baseline"):
        path = self.folder / "made"
        words = self.command("jpeg", path, width, height, len(samples) // (width * height), mode, program="image-tool")
        subprocess.run(words, input=bytes(samples), check=True)
        return path.read_bytes()

    def tool(self, data, style="plain", views=1, **settings):
        settings = {"data": data, "normalize": "none", **settings}
        return [
            style,
            views,
            "views.npy",
            *(f"{name}={value}" for name, value in settings.items() if value is not None),
        ]

    def load(self, data, **settings):
        done = self.call(*self.tool(data, **settings), program="image-tool")
        facts, *views = map(json.loads, done.stdout.splitlines())
        return SimpleNamespace(**facts, views=[SimpleNamespace(**view) for view in views], notices=done.stderr)

    def levels(self):
        """Of the latest load's views, from 0 to 255."""
        return [round(value * 255) for value in array("f", (self.folder / "views.npy").read_bytes()[128:])]

    def refuses(self, data, *phrases, **settings):
        return self.refused(self.tool(data, **settings), *phrases, program="image-tool")
