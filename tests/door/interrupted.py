"""A run that something befalls, beside the unbroken one that it must end as."""

import os
import subprocess

import forks
import loops


def signal_at(step, number, rank=0):
    """To the worker's own process group, which holds its loading processes too, as a scheduler would send it."""

    def send(run):
        if (run.step, run.rank) == (step, rank):
            command = f"kill -{number.value} -{os.getpid()}"
            subprocess.run(["sh", "-c", command], start_new_session=True, check=True)

    return send


class Interrupted(forks.Case):
    def setUp(self):
        super().setUp()
        self.whole, self.run_folder = self.folder / "whole", self.folder / "run"
        loops.plain(self.whole, epochs=4)

    def train(self, **options):
        return loops.plain(self.run_folder, **{"epochs": 4} | options)

    def checkpoints(self):
        return sorted((self.run_folder / "checkpoints").iterdir())

    def assert_resumes(self, step, workers=1):
        first, *_ = forks.launch(lambda: self.train() and None, workers)
        self.assertIn(f"resuming after step {step},", first.output)
        self.assert_same_run(self.whole, self.run_folder)
        return first.output
