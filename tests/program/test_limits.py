"""Input past a limit is refused, with little memory and before anything is written."""

import tempfile
from pathlib import Path

from limit_cases import CAPPED, all_cases
from support import ProgramTest, prose


class Limits(ProgramTest):
    def test_each_limit_is_named(self):
        for case in all_cases():
            if case.needs_cap and not CAPPED:
                continue
            with self.subTest(case.name), tempfile.TemporaryDirectory() as folder:
                case.prepare(Path(folder))
                before = set(Path(folder).iterdir())
                done = case.run(folder)
                self.assertEqual(done.returncode, 2, done.stderr)
                for phrase in case.phrases:
                    self.assertIn(phrase, done.stderr)
                self.assertEqual(set(Path(folder).iterdir()), before)

    def test_large_input_within_the_limits_is_taken(self):
        attributes = "".join(f"@attribute a{n} real\n" for n in range(70_000))
        wide = self.write("wide.arff", "@relation '-C 1'\n" + attributes + "@data\n" + "{0 1,69999 0.5}\n" * 20)
        said = self.call("train", "lamp", "--data", wide, "--preset", "tiny", "--batch", 2, "--stop-after", 0).stderr
        self.assertIn("69999 features", said)
        self.write("links/0/a.txt", prose(100))
        for n in range(1, 1000):
            (self.folder / f"links/{n}").symlink_to("0")
        self.train("run", "--stop-after", 0, data="links")
        self.assertIn("in 1000 files", self.last.stderr)
