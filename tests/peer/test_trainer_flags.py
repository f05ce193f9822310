"""Every flag of the installed Trainer has a fate here, and its default is never refused."""

import dataclasses
import subprocess

from support import ProgramTest
from texts import write_task
from transformers import Seq2SeqTrainingArguments


class TrainerFlags(ProgramTest):
    def test_each_is_known_and_all_their_defaults_are_taken(self):
        words = ["train", "t5", "--preset", "tiny", "--data", write_task(self.folder / "task"), "--stop-after", 0]
        defaults = {field.name: field.default for field in dataclasses.fields(Seq2SeqTrainingArguments) if field.init}
        self.assertGreater(len(defaults), 100)
        negations = [f"no_{name}" for name, value in defaults.items() if value is True]
        for name in [*defaults, *negations]:
            done = subprocess.run(self.command(*words, f"--{name}=1", "--last"), capture_output=True, text=True)
            self.assertNotIn(f"unknown setting --{name};", done.stderr)
        typed = {name: value for name, value in defaults.items() if isinstance(value, int | float | str)}
        self.call(*words, *[f"--{name}={value}" for name, value in (typed | {"do_train": True}).items()])
