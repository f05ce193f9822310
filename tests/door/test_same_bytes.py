"""Every script on 1, 2 and 3 workers, and resumed on another count. Each count is one launch."""

import shutil
import tempfile
from pathlib import Path
from unittest import mock

import forks
import loops
import safetensors.torch
import torch
from lockstep.torch import _sums


def run_all(folder):
    with mock.patch.object(_sums, "_BUCKET_VALUES", 20):  # so that small models have several buckets too
        for script in loops.ALL:
            script(folder / script.__name__, save_every=5, keep=100)


class SameBytes(forks.Case):
    @classmethod
    def setUpClass(cls):
        cls.runs = runs = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        forks.results(lambda: run_all(runs / "1"))
        shutil.copytree(runs / "1", runs / "resumed")
        for path in (runs / "resumed").glob("*/checkpoints/*"):
            if path.name != "step-00000005.safetensors":
                path.unlink()
        forks.results(lambda: run_all(runs / "3"), 3)
        cls.two = forks.launch(lambda: [run_all(runs / name) for name in ("2", "resumed")], 2, forks.as_srun)

    def compare(self, name):
        for script in loops.ALL:
            with self.subTest(script.__name__):
                self.assert_same_run(self.runs / "1" / script.__name__, self.runs / name / script.__name__)

    def lines(self, script):
        return forks.lines_of(self.runs / "1" / script)

    def test_two_workers_under_srun(self):
        self.assertEqual([worker.code for worker in self.two], [0, 0], self.two[0].output)
        self.assertIn("on 2 workers", self.two[0].output)
        self.assertNotIn("lockstep:", self.two[1].output)
        self.compare("2")

    def test_three_workers(self):
        self.compare("3")

    def test_a_resume_in_mid_epoch_on_another_count(self):
        self.assertEqual(self.two[0].output.count("resuming after step 5"), len(loops.ALL))
        self.compare("resumed")

    def test_the_comparison_fails_with_a_sum_that_depends_on_the_workers(self):
        def rounded_on_each_worker():
            start = _sums.Workers.start_sum
            with mock.patch.object(_sums.Workers, "start_sum", lambda self, t: start(self, t.copy_(t.float()))):
                loops.plain(self.folder, epochs=13)

        forks.results(rounded_on_each_worker, 2)
        with self.assertRaises(AssertionError):
            self.assert_same_run(self.runs / "1" / "plain", self.folder)

    def test_the_scripts_do_what_they_are_there_for(self):
        steps = [line for line in self.lines("plain") if "loss" in line]
        self.assertEqual([line["step"] for line in steps], list(range(1, 53)))
        self.assertEqual(len({line["fingerprint"] for line in steps}), 52)
        self.assertLessEqual({7, 11}, {line["step"] for line in self.lines("recomputed") if "redone" in line})
        scales = [line["scale"] for line in self.lines("half_precision") if "scale" in line]
        self.assertLess(scales[0], 2.0**20)
        self.assertTrue(any(later > earlier for earlier, later in zip(scales, scales[1:])))
        self.assertIn("loss_2", self.lines("adversarial")[0])
        self.assertIn(self.lines("augmented")[0]["right"], range(9))

    def test_the_weights_load_into_the_plain_model(self):
        for script, model in ("compiled", loops.perceptron()), ("tokens", loops.Tagger()):
            weights = safetensors.torch.load_file(self.runs / "3" / script / "model.safetensors")
            model.load_state_dict(weights, strict=True)
        self.assertTrue(torch.equal(weights["out.weight"], weights["embed.weight"]))
