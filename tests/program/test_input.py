"""Texts as people save them, and texts that cannot be used."""

import gzip
import json
import os
import re
import shutil
import subprocess
import unittest

from support import BUILD, ProgramTest, prose

STEPS = ["--steps", 3]


def vocabulary(run):
    return json.loads((run / "assets.json").read_text(encoding="utf-8"))["vocabulary"]


class Texts(ProgramTest):
    def test_line_endings_and_marks_change_nothing(self):
        # Long enough that line ends and characters straddle the reader's blocks, whichever way it is shifted.
        texts = {"ascii": prose(3000) * 50, "wide": prose(3000, ["ж", "🙂", "é\n"]) * 50, "lines": "ab\n" * 50_000}
        for name, text in texts.items():
            flags = [*STEPS, "--val-frac", 0.01]
            clean = self.train(name, *flags, data=self.write("clean.txt", text))
            self.assertEqual(vocabulary(clean), "".join(sorted(set(text))))
            self.assertIn(f"{len(text)} characters", self.last.stderr)
            variants = [text.replace("\n", "\r\n"), text.replace("\n", "\r"), "\ufeff" + text.replace("\n", "\r\n")]
            for number, variant in enumerate(variants):
                with self.subTest(name, variant=number):
                    self.assert_same_run(
                        clean, self.train(f"{name}{number}", *flags, data=self.write("v.txt", variant))
                    )

    def test_a_folder_reads_as_its_files_in_order(self):
        parts = [prose(6000, seed=seed) for seed in range(3)]
        self.write("corpus/a.txt", "\ufeff" + parts[0].rstrip("\n"))
        self.write("corpus/b/inner.md", "\ufeff" + parts[1])
        self.write("corpus/b/empty.txt", "")
        self.write("corpus/c.txt", parts[2])
        self.write("corpus/.DS_Store", b"\0\1")
        whole = self.train("whole", *STEPS, data=self.write("whole.txt", "".join(parts)))
        self.train("corpus/run", *STEPS, "--stop-after", 1, data="corpus")
        self.assert_same_run(whole, self.train("corpus/run", *STEPS, data="corpus"))

    def test_a_pipe(self):
        self.assert_same_run(
            self.train("file", *STEPS), self.train("pipe", *STEPS, data="/dev/stdin", input=self.text.read_text())
        )

    def test_thousands_of_characters(self):
        text = prose(100_000) + "".join(map(chr, range(0x4E00, 0x4E00 + 2100))) + prose(5000)
        run = self.train("run", *STEPS, "--val-frac", 0.03, data=self.write("wide.txt", text))
        self.assertEqual(vocabulary(run), "".join(sorted(set(text))))
        # Scoring a narrow copy of the held-out part agrees, so widening kept every character in its place.
        held_out = self.write("held.txt", text[int(len(text) * 0.97) :])
        self.assertEqual(
            self.result("eval", "run", "--data", held_out)["metrics"]["test_loss"],
            self.result("eval", "run")["metrics"]["valid_loss"],
        )

    def test_unusable_files(self):
        text = prose(9000).encode()
        too_many = "".join(map(chr, range(0x10000, 0x10000 + 66_000)))
        cases = {
            "empty": (b"", "is empty"),
            "only-a-mark": ("\ufeff", "is empty"),
            "nul": (b"one\ntwo\0", "line 2: a NUL byte"),
            "packed": (gzip.compress(text), "binary file"),
            "latin1": (b"one\r\ntwo\r\ncaf\xe9 " + text, "line 3: the byte 0xE9 is not UTF-8"),
            "utf16": (text.decode().encode("utf-16"), "UTF-16"),
            "cut": (text + "ж".encode()[:1], "not UTF-8"),
            "overlong": (b"\xc0\xaf" + text, "not UTF-8"),
            "surrogate": (b"\xed\xa0\x80" + text, "not UTF-8"),
            "beyond": (b"\xf4\x90\x80\x80" + text, "not UTF-8"),
            "alphabet": (too_many, "65535 distinct"),
        }
        for name, (content, cause) in cases.items():
            with self.subTest(name):
                self.refused(self.training("run", data=self.write(name, content)), name, cause)
        self.refused(self.training("run", data="missing.txt"), "missing.txt", "No such file")
        (self.folder / "hollow").mkdir()
        self.refused(self.training("run", data="hollow"), "hollow", "no text file")
        self.refused(self.training("run", data=self.write("mixed/b.png", b"\x89PNG\0").parent), "mixed/b.png")
        self.refused(["train", "char-lstm"], "needs --data")
        self.assertFalse((self.folder / "run").exists() or (self.folder / "runs").exists())

    def test_a_short_text_says_exactly_what_would_do(self):
        message = self.refused(self.training("run", data=self.write("short.txt", prose(300))), "too short")
        needed, batch = map(int, re.search(r"needs (\d+).*Lower --batch to (\d+)", message).groups())
        self.train("fewer", *STEPS, "--batch", batch, data="short.txt")
        self.refused(self.training("run", data=self.write("short.txt", prose(needed - 1))), "too short")
        self.train("run", *STEPS, data=self.write("short.txt", prose(needed)))
        self.refused(self.training("no", "--val-frac", 0.0001), "too short to validate")

    def test_unusable_folders(self):
        self.refused(self.training(self.text), "not a folder")
        self.refused(self.training(self.text / "run"), "cannot create")
        self.refused(self.training("/proc/run"), "/proc/run")
        self.refused(self.training(".", data="."), "its own data")

    @unittest.skipIf(os.getuid() == 0 and not shutil.which("setpriv"), "root may write anywhere")
    def test_a_read_only_folder(self):
        (self.folder / "locked").mkdir(mode=0o555)
        drop = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []
        done = subprocess.run(
            [*drop, BUILD / "lockstep", *self.training("locked")], cwd=self.folder, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertIn("cannot write to the folder locked", done.stderr)
