"""The placement matrix for simclr and moco, with their running statistics, key encoder and queue."""

import shutil
from pathlib import Path

from matrix import Matrix
from stripes import StripesTest
from support import checkpoints, log, needs_mpi, tensors

SMALL = ["--image-size", 6]  # at which the second layer still uses Winograd
STEPS = [*SMALL, "--steps", 100, "--batch", 11, "--eval-every", 45]
CACHING = [["--gradient-caching", "on", "--workers", 3], ["--gradient-caching", "off", "--workers", 2]]


class Checks(Matrix):
    """Each recipe gives `variants`, and the `state` that its checkpoints must hold."""

    more_placements = CACHING

    def test_local_placements(self):
        reference = self.reference(*STEPS)
        self.assertEqual([line["step"] for line in log(reference) if "valid_linear_accuracy" in line], [45, 90, 100])
        self.assertLessEqual(set(self.state), set(tensors(checkpoints(reference)[-1])))
        self.assert_same_on(self.placements(), reference, STEPS)

    def test_variants(self):
        placements = [["--workers", 5, "--isa", "portable"], ["--workers", 2, "--threads", 3, *CACHING[0][:2]]]
        for words in self.variants:
            flags = [*words.split(), "--steps", 2, "--probe-images", 20, "--overwrite"]
            self.assert_same_on(placements, self.reference(*flags), flags)

    def test_batch_64_on_1_3_and_4_workers(self):
        flags = [*SMALL, "--batch", 64, "--bn-group", 32, "--steps", 5]
        reference = self.reference(*flags)
        for workers in [3, 4]:
            for caching in ["on", "off"]:
                out = f"run-{workers}-{caching}"
                found = self.result(*self.training(out, *flags, "--workers", workers, "--gradient-caching", caching))
                self.assertEqual((found["batch"], found["grain"], found["workers"]), (64, 32, workers))
                self.assert_same_run(reference, self.folder / out)

    def test_pausing_and_resuming_elsewhere(self):
        flags = [*SMALL, "--steps", 24, "--batch", 11]
        self.assert_same_after_pauses([0, 1, 7, 8, 9, 17, 23], flags)

    def test_scores_on_any_placement(self):
        trained = self.result(*self.training("run", *SMALL))["metrics"]
        for split, placement in zip(["valid", "test"] * 2, [*self.placements()[:3], ["--isa", "portable"]]):
            scores = self.result("eval", "run", "--split", split, *placement)["metrics"]
            self.assertEqual(scores, {name: value for name, value in trained.items() if name.startswith(split)})

    @needs_mpi
    def test_mpi_ranks(self):
        self.assert_same_on_ranks(STEPS, *CACHING[0][:2])


class SimClr(Checks, StripesTest):
    state = ["weights/layer4.1.bn2.running_var", "weights/projection_head.BN2.running_mean"]
    variants = [
        "--model resnet50 --width 2 --stem imagenet --image-size 21 --batch 7",
        "--width 17 --image-size 12 --batch 6 --optimizer sgd --lr 0.1 --blur-p 0.5",
        "--supervised --model resnet34 --width 3 --batch 14 --finetune-optimizer adam",
    ]


class MoCo(Checks, StripesTest):
    recipe = "moco"
    state = ["weights/layer4.1.bn2.running_var", "state/queue", "state/encoder_k.conv1.weight"]
    variants = [
        "--moco-version 2 --batch 14 --queue-size 20 --optimizer lars --finetune-lr 0.3",
        "--symmetric --batch 9",
    ]


class StoredRuns(StripesTest):
    images = (50, 10)

    def test_one_of_each_format_opens_and_resumes(self):
        """Each was made with these flags and --stop-after 4, which is just past the first validation."""
        flags = (
            "--steps 6 --eval-every 3 --batch 8 --width 1 --image-size 8 --projection-dim 4 --lr 0.01 --keep 1".split()
        )
        for self.recipe in ["simclr", "moco"]:
            direct = log(self.train(f"direct-{self.recipe}", *flags))
            runs = list((Path(__file__).parent / "stored").glob(f"{self.recipe}-format-*"))
            self.assertTrue(runs)
            for stored in runs:
                run = shutil.copytree(stored, self.folder / stored.name)
                self.call("predict", run, "--data", self.cifar, "--out", "features.npy")
                scores = self.result("eval", run, "--data", self.cifar, "--split", "valid")["metrics"]
                self.assertLessEqual(scores.items(), next(line for line in direct if "loss" not in line).items())
                for resumed, unbroken in zip(log(self.train(run, *flags)), direct, strict=True):
                    name = "loss" if "loss" in unbroken else "valid_knn_accuracy"
                    self.assertAlmostEqual(resumed[name], unbroken[name], places=4)
                self.assertIn("Resuming after step 4", self.last.stderr)
