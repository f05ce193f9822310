"""Input past a limit is refused, with little memory and before anything is written."""

import tempfile
import unittest
from pathlib import Path

from limit_cases import CAPPED, all_cases


class Limits(unittest.TestCase):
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
