"""Simulated cards give the CPU's bytes for simclr and moco."""

from simulated import OVER_NCCL, CardTest, full_speed_only, machine
from stripes import StripesTest, write_folder

SMALL = ["--width", 1, "--image-size", 4, "--projection-dim", 3, "--finetune-epochs", 2, "--probe-images", 17]
STEPS = [*SMALL, "--batch", 6, "--bn-group", 2, "--steps", 2]


class Contrastive(StripesTest, CardTest):
    images = (50, 3)

    def test_three_cards(self):
        for self.recipe in ["simclr", "moco"]:
            with self.subTest(self.recipe):
                flags = [*STEPS, "--overwrite"]
                self.assert_same_run(self.on_cpu(*flags), self.train("run", *flags, "--workers", 3))
                self.assert_worked(0, 1, 2)
                self.assert_said(OVER_NCCL)

    @full_speed_only
    def test_caching_and_the_large_stem(self):
        flags = [*STEPS, "--stem", "imagenet", "--val-frac", 0]
        run = self.train("run", *flags, "--gradient-caching", "on", env=machine("ok", order="reverse"))
        self.assert_worked(0)
        self.assert_same_run(self.on_cpu(*flags), run)

    @full_speed_only
    def test_the_probe_takes_its_memory_at_the_start(self):
        """With this many classes, it needs more than any spare room would hold."""
        data = write_folder(self.folder / "classes", 400, 200, side=4)
        flags = [*STEPS, "--val-frac", 0.5]
        peaks = []
        for pause in [["--stop-after", 0], []]:
            self.train("run", *flags, *pause, data=data, env=machine("ok"))
            peaks.append(self.counts[0]["peak"])
        self.assertEqual(*peaks)

    @full_speed_only
    def test_scores_and_neighbours(self):
        self.on_cpu(*STEPS, "--supervised")
        for words in [["eval", "cpu"], ["predict", "cpu", "--data", self.cifar / "test_batch.bin", "--top-k", 2]]:
            on_cards = self.call(*words).stdout
            self.assertTrue([card for card in self.counts if card["kernels"]])
            self.assertEqual(on_cards, self.call(*words, "--device", "cpu").stdout)
