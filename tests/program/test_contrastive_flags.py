"""The flags of simclr and moco, upstream's config.conf, and the sizes that are refused."""

import json
import math

from stripes import UNCHANGED, StripesTest, records, write_folder
from support import log, tensors

SMALL = ["--width", 1, "--image-size", 4, "--stop-after", 0]
CONF = """\
# In the form of upstream's file

--dataset=cifar10           # a comment
--dataset_path=None
--model=resnet34
--n_epochs=30
--finetune_epochs=7
--warmup_epochs=3
--batch_size=8
--learning_rate=0.25
--finetune_learning_rate=0.5 ; another
--weight_decay=1e-5
--finetune_weight_decay=0.0
--patience=100
--optimiser=sgd
--finetune_optimiser=sgd
--temperature=0.3
--jitter_d=0.5
--jitter_p=0.7
--blur_sigma=[0.2,1.5]
--blur_p=0.5
--grey_p=0.2
; --no_twocrop
--no_distributed
; --load_checkpoint_dir=<PATH>  # left out
"""


class FlagsTest(StripesTest):
    def bare(self, *flags, data=None):
        return ["train", self.recipe, "--data", data or self.cifar, "--out", "run", "--overwrite", *SMALL, *flags]

    def experiment(self, *flags, **options):
        self.last = self.call(*self.bare(*flags, **options))
        return json.loads((self.folder / "run" / "run.json").read_text())["experiment"]

    def assert_has(self, experiment, expected):
        self.assertEqual({name: experiment[name] for name in expected}, expected)


class Defaults(FlagsTest):
    def test_those_of_upstream(self):
        data = self.write("large/data_batch_1.bin", records(10, 1) * 460).parent
        common = {"arch": "resnet18", "batch": 512, "grain": 32, "momentum": 0.9, "schedule": "cosine", "knn-k": 200}
        simclr = {"steps": 8000, "warmup": 80, "lr": 1, "optimizer": "lars", "weight-decay": 1e-6, "temperature": 0.5}
        self.assert_has(self.experiment(data=data), common | simclr | {"eval-every": 400})
        self.assertIn("each view meets all 1022 negatives", self.last.stderr)
        self.recipe = "moco"
        moco = {"steps": 1600, "warmup": 0, "lr": 0.06, "optimizer": "sgd", "weight-decay": 5e-4, "temperature": 0.1}
        self.assert_has(self.experiment(data=data), common | moco | {"queue-size": 4096, "queue-momentum": 0.99})
        self.assertIn("each query meets all 4096 negatives", self.last.stderr)

    def test_a_small_set_lowers_the_batch_the_rate_and_the_queue(self):
        self.recipe = "moco"
        self.assert_has(self.experiment(), {"batch": 32, "lr": 0.06 / 16, "queue-size": 64})
        self.assert_has(self.experiment("--lr", 0.5, "--queue-size", 20), {"batch": 16, "lr": 0.5, "grain": 16})
        self.assert_has(self.experiment("--batch", 30), {"lr": 0.06, "queue-size": 60})
        self.assert_has(self.experiment(data=write_folder(self.folder / "three", 3)), {"batch": 2, "queue-size": 2})

    def test_a_short_run_warms_up_for_a_tenth(self):
        self.assertEqual(self.experiment("--steps", 150, "--batch", 2)["warmup"], 15)
        self.assertEqual(self.experiment("--steps", 150, "--warmup", 40)["warmup"], 40)
        self.assertNotIn("Notice", self.last.stderr)
        self.experiment("--epochs", 2, "--warmup-epochs", 3)
        self.assertIn("warm-up of 6 steps is longer than the run's 4", self.last.stderr)

    def test_a_constant_run_can_be_extended(self):
        flags = ["--schedule", "constant", "--width", 1, "--image-size", 4]
        self.train("run", *flags, "--epochs", 1)
        self.assert_same_run(self.train("direct", *flags, "--epochs", 22), self.train("run", *flags, "--epochs", 22))


class Upstream(FlagsTest):
    def test_config_conf(self):
        expected = self.experiment("-c", self.write("config.conf", CONF))
        values = {"arch": "resnet34", "batch": 8, "steps": 330, "warmup-epochs": 3, "lr": 0.25, "temperature": 0.3}
        self.assert_has(expected, values | {"finetune-epochs": 7, "finetune-lr": 0.5, "jitter-p": 0.7})
        flags = [line.split()[0] for line in CONF.splitlines() if line.startswith("--")]
        self.assertEqual(self.experiment(*flags), expected)
        for name, text in [
            ("windows.txt", "\ufeff" + CONF.replace("\n", "\r\n")),
            ("spaces", "; first\n" + CONF.replace("=", " ")),
            ("plain.conf", "[main]\n" + CONF.replace("--", "").replace("=", " = ").replace("sgd", '"sgd"')),
        ]:
            self.assertEqual(self.experiment("--my-config", self.write(name, text)), expected, name)

    def test_a_flag_beats_the_file(self):
        found = self.experiment("--config", self.write("config.conf", CONF), "--batch_size", 6, "--arch", "resnet18")
        self.assert_has(found, {"batch": 6, "arch": "resnet18"})

    def test_a_mistake_in_the_file_names_its_line(self):
        for line, phrase in [("--temprature=1", "--temperature"), ("--n_epochs", "takes a number"), ("=3", "--name=")]:
            self.refused(self.bare("-c", self.write("config.conf", f"# a\n--seed=1\n{line}\n")), "line 3", phrase)

    def test_no_distributed_changes_nothing(self):
        flags = ["--steps", 2, "--workers", 3]
        self.assertEqual(self.result(*self.training("flag", *flags, "--no_distributed"))["workers"], 3)
        self.assert_same_run(self.train("run", *flags), self.folder / "flag")

    def test_moco(self):
        self.recipe = "moco"
        found = self.experiment("--queue_size=48", "--queue_momentum=0.9", "--base_lr=0.0001", "--warmup_epochs=2")
        self.assert_has(found, {"queue-size": 48, "queue-momentum": 0.9, "warmup-lr": 0.0001, "mlp": False})
        self.assertIn("fc.weight", tensors(self.folder / "run" / "model.safetensors"))
        second = self.experiment("--mlp", "--moco-t", 0.2, "--aug-plus", "--cos")
        self.assertEqual(self.experiment("--moco-version", 2), second)
        self.assert_has(second, {"temperature": 0.2, "crop-area": 0.2, "blur-p": 0.5})
        self.assertIn("fc.2.weight", tensors(self.folder / "run" / "model.safetensors"))
        self.assertEqual(self.experiment("--batch-size", 24, "--bn-splits", 8)["grain"], 3)

    def test_what_we_lack(self):
        self.refused(self.bare("--finetune"), "lockstep eval")
        self.refused(self.bare("--load_checkpoint_dir", "checkpoint.pt"), "--init-from")
        self.refused(self.bare("--no_twocrop"), "--supervised")
        self.refused(self.bare("--model", "vgg16"), "--model", "resnet50")
        self.refused(self.bare("--model", "resnet34", "--arch", "resnet50"), "two different values")


class Sizes(FlagsTest):
    def test_those_that_cannot_work_together_are_refused_at_the_start(self):
        for self.recipe, words, phrase in [
            ("simclr", "--batch 1", "--batch must be at least 2"),
            ("simclr", "--batch 91", "90 training images"),
            ("simclr", "--bn-group 1", "--bn-group must be at least 2"),
            ("simclr", "--batch 8 --bn-group 17", "the 16 views"),
            ("moco", "--batch 8 --bn-group 9", "the 8 views"),
            ("moco", "--batch 8 --bn-splits 3", "must divide"),
            ("moco", "--batch 8 --bn-splits 2 --bn-group 2", "disagree"),
            ("moco", "--batch 16 --queue-size 15", "--queue-size"),
            ("moco", "--batch 16 --queue-size 31 --symmetric", "32 keys"),
            ("moco", "--batch 90", "smaller than the 90 training images"),
        ]:
            with self.subTest(words):
                self.refused(self.bare(*words.split()), phrase)
                self.assertFalse((self.folder / "run").exists())

    def test_the_smallest_batch_is_not_to_be_lowered(self):
        self.recipe = "moco"
        two = write_folder(self.folder / "two", 2)
        for words in [self.bare(data=two), self.bare("--queue-size", 1)]:
            self.assertNotIn("--batch", self.refused(words, "--queue-size"))

    def test_a_queue_as_large_as_the_data_is_a_warning(self):
        self.recipe = "moco"
        self.experiment("--queue-size", 96)
        self.assertIn("own older keys", self.last.stderr)


class EarlierRuns(FlagsTest):
    def begin(self, out, *flags, data=None):
        """At a rate of 0, the trained weights are the first ones."""
        words = ["--width", 1, "--lr", 0, "--batch", 4, "--steps", 1, "--probe-images", 4]
        self.last = self.call("train", self.recipe, "--data", data or self.cifar, "--out", out, *words, *flags)
        found = tensors(self.folder / out / "model.safetensors")
        return {name: value for name, value in found.items() if name.endswith((".weight", ".bias"))}

    def test_another_head_starts_afresh(self):
        renamed = write_folder(self.folder / "renamed", 20, 10)
        runs = {"simclr": self.begin("simclr", "--image-size", 4, "--seed", 1)}
        for seed, (self.recipe, out, start, flags, data, afresh) in enumerate(
            [
                ("simclr", "again", "simclr", [], None, False),
                ("simclr", "narrow", "simclr", ["--projection-dim", 5], None, True),
                ("moco", "moco", "simclr", ["--projection-dim", 10], None, True),
                ("moco", "classifier", "moco", ["--supervised"], None, True),
                ("simclr", "same-classes", "classifier", ["--supervised"], None, False),
                ("simclr", "other-classes", "classifier", ["--supervised"], renamed, True),
            ],
            2,
        ):
            with self.subTest(out):
                runs[out] = self.begin(out, *flags, "--seed", seed, "--init-from", start, data=data)
                self.assertEqual("head starts afresh" in self.last.stderr, afresh)
                self.assertRegex(self.last.stderr, "--image-size is 4, as in .*\n.*--normalize is cifar, as in")
                fresh = (
                    self.begin(f"{out}-fresh", *flags, "--seed", seed, "--image-size", 4, data=data) if afresh else {}
                )
                head = {name: value for name, value in fresh.items() if name.startswith(("fc.", "projection_head."))}
                self.assertEqual(runs[out], {name: (runs[start] | head)[name] for name in runs[out]})
                self.assertNotEqual(runs[out], fresh)
        self.refused(self.bare("--init-from", "simclr", "--model", "resnet34"), "has no tensor layer1.2")


class Batches(FlagsTest):
    def test_identical_embeddings_give_the_log_of_all_candidates(self):
        data = self.write("same/data_batch_1.bin", records(1, 1) * 70).parent
        for batch, workers in [(64, 4), (12, 3)]:
            flags = [*UNCHANGED, "--image-size", 4, "--val-frac", 0, "--batch", batch, "--workers", workers]
            run = self.train(f"run{batch}", *flags, "--steps", 1, data=data)
            self.assertAlmostEqual(log(run)[0]["loss"], math.log(2 * batch - 1), places=5)
            self.assertIn(f"meets all {2 * batch - 2} negatives", self.last.stderr)

    def test_each_epoch_has_a_new_order(self):
        """Here a step's loss depends only on which images it has, in which groups."""
        flags = [*UNCHANGED, "--supervised", "--lr", 0, "--image-size", 4, "--epochs", 3, "--eval-every", 0]
        losses = [line["loss"] for line in log(self.train("run", *flags))]
        self.assertEqual((len(losses), len(set(losses))), (15, 15))
