"""The Trainer's flags and UnifiedSKG's .cfg files, as people paste them."""

import json
import math
import re

from models import write_t5
from support import ProgramTest, checkpoints, log, snapshot, tensors
from texts import write_task, write_wikitq

PUBLISHED = """train t5 --nproc_per_node 4 --master_port 1234 --seed 2 --cfg Salesforce/T5_base_finetune_wikitq.cfg
--run_name T5_base_finetune_wikitq --logging_strategy steps --logging_first_step true --logging_steps 4
--evaluation_strategy steps --eval_steps 500 --metric_for_best_model avr --greater_is_better true --save_strategy steps
--save_steps 500 --save_total_limit 1 --load_best_model_at_end --gradient_accumulation_steps 8 --num_train_epochs 400
--adafactor true --learning_rate 5e-5 --do_train --do_eval --do_predict --predict_with_generate
--output_dir output/T5_base_finetune_wikitq --overwrite_output_dir --per_device_train_batch_size 4
--per_device_eval_batch_size 16 --generation_num_beams 4 --generation_max_length 128 --input_max_length 1024
--ddp_find_unused_parameters true""".split()
FACTORS = ["--nproc_per_node", "--per_device_train_batch_size", "--gradient_accumulation_steps"]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HOME": "no-cache", "HF_HUB_CACHE": "no-cache"}

EXPERIMENT = """\
; One task, and a model that is here.
[bert]
location: model

[special_tokens]
second = ' <='
First = "100%%"
[seq2seq]
constructor = seq2seq_construction.meta_tuning
patience = 7
[arg_paths]
wikitq = tasks/short.cfg
[dataset]
data_store_path = ./store"""
TASK = "[dataset]\nloader_path = ./tasks/wikitq.py\n[seq2seq]\ntable_truncation_max_length = 300\n"


def experiment(run):
    return json.loads((run / "run.json").read_text())["experiment"]


def without(words, flags):
    return [word for before, word in zip(["", *words], words) if word not in flags and before not in flags]


class Published(ProgramTest):
    def setUp(self):
        super().setUp()
        write_t5(self.folder / "model", pieces=True)
        write_wikitq(self.folder / "tables", train=140, rows=(2,))
        self.small = ["--model", "model", "--data", "tables"]

    def spelt(self, batch, out, steps):
        flags = [word for pair in zip(FACTORS, batch) for word in pair] if batch else ["--batch", 128]
        words = [*without(PUBLISHED, [*FACTORS, "--output_dir"]), *flags, "--output_dir", out, *self.small]
        return self.call(*words, "--stop-after", steps).stderr

    def test_the_command_runs_as_pasted_and_each_spelling_of_its_batch_is_the_same_experiment(self):
        said = self.call(*PUBLISHED, *self.small, "--stop-after", 4).stderr
        self.assertRegex(said, r"(?s)global batch 128 = 4 x 4 x 8.*\nBatch:   global batch 128 = 128 grains")
        self.assertRegex(said, "--nproc_per_node sets the batch only.*--workers 2 or --device cuda:2 chooses GPUs")
        self.assertIn("add --report-to tensorboard", said)
        self.assertEqual(re.findall(r"^step (\d+)/800", said, re.M), ["1", "4"])
        run = self.folder / "output/T5_base_finetune_wikitq"
        wanted = {"batch": 128, "seed": 2, "lr": 5e-5, "optimizer": "adafactor", "schedule": "linear", "clip": 1}
        wanted |= {"steps": 800, "eval-every": 500, "best-metric": "accuracy", "patience": 50, "beams": 4}
        wanted |= {"added-tokens": [" <", " <="], "final-weights": None, "reverse-best": None}
        self.assertEqual({name: experiment(run)[name] for name in wanted}, wanted)

        spellings = [(4, 4, 8), (2, 8, 8), (1, 1, 128), None]
        for steps, batch in enumerate(spellings, 1):
            said = self.spelt(batch, "relay", steps)
            self.assertEqual(f"Resuming after step {steps - 1}." in said, steps > 1)
            self.assertEqual("sets the batch only" in said, batch is not None)
        self.assert_same_run(run, self.folder / "relay")
        self.assertEqual(len(checkpoints(self.folder / "relay")), 1)
        for number, batch in enumerate(spellings[1:]):
            self.spelt(batch, f"run{number}", 4)
            self.assert_same_run(run, self.folder / f"run{number}")

    def test_a_batch_that_differs_from_the_product_is_refused(self):
        self.refused([*PUBLISHED, *self.small, "--batch", 64], "--batch 64", "128 = 4 x 4 x 8", "--workers 2")
        self.assertFalse((self.folder / "output").exists())
        self.call(*PUBLISHED, *self.small, "--batch", 128, "--stop-after", 0)

    def test_fewer_processes_do_not_overwrite_a_run_but_another_rate_does(self):
        self.spelt((4, 4, 8), "output/T5_base_finetune_wikitq", 1)
        before = snapshot(self.folder / "output")
        fewer = [*without(PUBLISHED, ["--nproc_per_node"]), "--nproc_per_node", 2, *self.small, "--stop-after", 0]
        self.refused(fewer, "only --overwrite itself", "--batch: 128 and 64", "--workers 2")
        self.call("plan", *fewer[1:], "--workers", 1)
        self.refused([*without(PUBLISHED, ["--nproc_per_node"]), *self.small, "--stop-after", 0], "--batch: 128 and 32")
        self.assertEqual(snapshot(self.folder / "output"), before)
        slower = [*without(PUBLISHED, ["--learning_rate"]), "--lr", 1e-5, *self.small, "--stop-after", 1]
        self.assertIn("Replacing the different experiment", self.call(*slower).stderr)
        self.assertIn("Replacing the different experiment", self.call(*fewer, "--overwrite").stderr)

    def test_repeating_the_command_never_loses_trained_weights(self):
        command = [*PUBLISHED, *self.small, "--stop-after", 1]
        run = self.folder / "output/T5_base_finetune_wikitq"
        test_split = self.folder / "tables/data/pristine-unseen-tables.tsv"
        test_split.unlink()
        self.call(*command)

        def kept(words, *phrases):
            before = snapshot(run)
            self.refused(words, *phrases)
            self.assertEqual(snapshot(run), before)

        write_wikitq(self.folder / "tables", train=140, rows=(2,))
        kept(command, "only --overwrite itself", "6 for the test")
        test_split.unlink()
        write_t5(self.folder / "model", pieces=True, seed=2)
        kept(command, "only --overwrite itself", "--model")
        write_t5(self.folder / "model", pieces=True)
        (run / "checkpoints/step-00000001.safetensors").unlink()
        kept(command, "checkpoints are gone")
        kept([*command, "--score-only", "--overwrite"], "checkpoints are gone")
        (run / "run.json").unlink()
        kept(command, "weights but no run.json")
        kept([*command, "--score-only", "--overwrite"], "weights but no run.json")
        self.call(*command, "--overwrite")

    def test_what_is_missing_is_named_first(self):
        self.refused([*PUBLISHED, "--data", "tables"], "t5-base", env=OFFLINE)
        self.refused(PUBLISHED, "github.com/ppasupat/WikiTableQuestions", env=OFFLINE)
        write_wikitq(self.folder / "data/wikitq", test=0)
        said = self.call(*PUBLISHED, "--preset", "tiny", "--stop-after", 0).stderr
        self.assertIn("--do_predict has no test split", said)
        self.assertIn("pristine-unseen-tables.tsv", said)

    def cfg(self, name, *flags):
        return ["train", "t5", "--cfg", name, "--out", "run", "--overwrite", "--stop-after", 0, *flags]

    def test_a_cfg_is_sought_as_given_then_under_configure_and_flags_win(self):
        def found(*words):
            self.call(*self.cfg(*words), env=OFFLINE)
            return [experiment(self.folder / "run")[name] for name in ["patience", "table-max-length", "added-tokens"]]

        write_wikitq(self.folder / "store/wikitq")
        name = "Salesforce/T5_base_finetune_wikitq.cfg"
        self.write(f"configure/{name}", EXPERIMENT)
        self.write("configure/tasks/short.cfg", TASK)
        self.assertEqual(found(name), [7, 300, ["100%", " <="]])
        self.write(name, "\ufeff" + EXPERIMENT.replace("patience = 7\n", "").replace("\n", " \r\n\r\n"))
        self.assertEqual(found(name), [5, 300, ["100%", " <="]])
        self.write(name, EXPERIMENT.replace(": model", ": gone").replace("./store", "gone"))
        self.assertEqual(found(name, *self.small, "--patience", 1, "--added-tokens", "[]"), [1, 300, None])

    def test_a_cfg_that_cannot_be_honoured_is_named_by_its_line(self):
        self.write("tasks/short.cfg", TASK)
        self.write("tasks/spider.cfg", "[dataset]\nloader_path = ./tasks/spider.py")
        self.write("tasks/twice.cfg", TASK + "expansion = 2")
        described = "[model]\nuse_description = True\nconcatenate_description = True\n[bert]"
        for old, new, *phrases in [
            ("[bert]", "[model]\nname = unified.prefixtuning\n[bert]", "model.name (a.cfg, line 3)"),
            ("[bert]", "[model]\nknowledge_usage = separate\n[bert]", "model.knowledge_usage", "cannot be honoured"),
            ("[bert]", described, "model.concatenate_description (a.cfg, line 4)"),
            ("patience", "pateince", "seq2seq.pateince (a.cfg, line 10)"),
            ("= 7", "= 7 # soon", "seq2seq.patience", "whole number"),
            ("patience", "  patience", "seq2seq.constructor", "indented"),
            ("= 7", "= 7\nPatience = 7", "a.cfg, line 11", "twice"),
            ("patience = 7", "patience 7", "a.cfg, line 10", "key = value"),
            ("[bert]\n", "", "a.cfg, line 2", "[section]"),
            ("%%", "%", "a.cfg, line 7", "percent"),
            ("short", "spider", "dataset.loader_path (tasks/spider.cfg, line 2)"),
            ("short", "twice", "seq2seq.expansion"),
            ("short", "gone", "arg_paths.wikitq", "tasks/gone.cfg"),
            ("[dataset]", "other = tasks/short.cfg\n[dataset]", "arg_paths.other", "one task"),
            ("[dataset]", "\n" * 5000, "4096 lines"),
            ("./store", "x" * 5000, "4096 bytes"),
            (EXPERIMENT, "", "a.cfg has no"),
        ]:
            with self.subTest(new=new[:40]):
                self.write("a.cfg", EXPERIMENT.replace(old, new))
                self.refused(self.cfg("a.cfg", *self.small), *phrases)
        self.refused(self.cfg("Salesforce/T5_base_finetune_spider.cfg"), "no such file", "configure/", "built in")
        self.assertFalse((self.folder / "run").exists())


class Trainer(ProgramTest):
    """An epoch has 4 steps, and a run 12."""

    def setUp(self):
        super().setUp()
        write_task(self.folder / "task", train=30, valid=4, test=3)

    def training(self, out, *flags, data=None):
        words = [word for flag in flags for word in flag.split()]
        return ["train", "t5", "--preset", "tiny", "--data", data or "task", "--output_dir", out, "--beams", 1, *words]

    def resolved(self, flags):
        return experiment(self.train("resolved", flags, "--stop-after 0 --overwrite"))

    def validated(self, run):
        return [line["step"] for line in log(run) if "valid_loss" in line]

    def test_each_flag_gives_its_setting(self):
        for flags, wanted in {
            "": {"optimizer": "adamw", "schedule": "linear", "clip": 1, "steps": 12, "seed": 42, "eval-every": 4},
            "--adafactor": {"optimizer": "adafactor"},
            "--adafactor=YES --optim adafactor": {"optimizer": "adafactor"},
            "--adafactor F": {"optimizer": "adamw"},
            "--optim adamw_torch_fused --adam_beta2 0.98": {"optimizer": "adamw", "beta2": 0.98},
            "--max_grad_norm 0 --num-train-epochs 1.3": {"clip": 0, "steps": 6},
            "--max_steps -1": {"steps": 12},
            "--max_steps 7 --num_train_epochs 9": {"steps": 7},
            "--dataloader_drop_last": {"steps": 9},
            "--gradient_accumulation_steps 2": {"batch": 16},
            "--nnodes 2 --nproc-per-node 3 --per_gpu_train_batch_size 1": {"batch": 6},
            "--warmup_steps 3 --lr_scheduler_type constant_with_warmup": {"warmup": 3, "schedule": "constant"},
            "--warmup_steps 3 --lr_scheduler_type constant": {"warmup": 0, "schedule": "constant"},
            "--warmup_steps 0.25": {"warmup": 0, "warmup-ratio": 0.25},
            '--lr_scheduler_type polynomial --lr_scheduler_kwargs {"power":2}': {"schedule-power": 2},
            '--lr 1 --lr_scheduler_type cosine_with_min_lr --lr_scheduler_kwargs {"min_lr_rate":0.5}': {
                "final-lr": 0.5
            },
            "--eval_strategy epoch": {"eval-every": 4},
            "--eval_strategy steps --eval_steps 0.4": {"eval-every": 5},
            "--evaluation_strategy steps --logging_steps 3": {"eval-every": 3},
            "--evaluation_strategy no": {"eval-every": 0},
            "--do_train": {"eval-every": 0, "final-weights": "last"},
            "--metric_for_best_model eval_loss --greater_is_better n": {"best-metric": "loss", "reverse-best": None},
            "--metric_for_best_model eval_avr --greater_is_better 0": {"best-metric": "accuracy", "reverse-best": True},
            "--predict_with_generate false --added-tokens <sep>": {"generate": False, "added-tokens": ["<sep>"]},
        }.items():
            with self.subTest(flags):
                found = self.resolved(flags)
                self.assertEqual({name: found[name] for name in wanted}, wanted)

    def test_harmless_flags_change_nothing_and_are_listed(self):
        plain = self.train("plain", "--max_steps 2")
        idle = "--per_device_eval_batch_size 1 --no_remove_unused_columns --label_names a b --ddp_backend nccl"
        allowed = "--fp16 false --label_smoothing_factor 0.0 --local_rank=-1 --use_cpu --gradient_checkpointing"
        self.assert_same_run(plain, self.train("run", "--max_steps 2", idle, allowed, "--data_seed 42"))
        self.assertRegex(
            self.last.stderr, "no effect: ddp_backend, no_remove_unused_columns, label_names, per_dev.*e\\."
        )

    def test_flags_that_cannot_be_honoured_are_named_before_any_work(self):
        for flags in [
            "--fp16",
            "--bf16 True",
            "--deepspeed ds.json",
            "--label_smoothing_factor 0.1",
            "--group_by_length",
            "--push_to_hub",
            "--node_rank 1",
            "--nproc_per_node gpu",
            "--optim adamw_bnb_8bit",
            "--optim sgd --adafactor",
            "--lr_scheduler_type reduce_lr_on_plateau",
            '--lr_scheduler_kwargs {"num_cycles":2}',
            "--data_seed 1",
            "--metric_for_best_model rouge1",
            "--metric_for_best_model avr --predict_with_generate no",
            "--eval_steps 2.5",
            "--save_steps 0",
            "--eval_steps 2 --eval-every 3",
            "--eval_strategy epoch --evaluation_strategy steps",
            "--do_train false",
            "--report_to mlflow",
            "--resume_from_checkpoint true",
            "--added-tokens [1]",
        ]:
            with self.subTest(flags):
                self.refused(self.training("run", flags), flags.split()[0])
        write_task(self.folder / "bare", valid=0)
        self.refused(self.training("run", "--do_train --do_eval --val-frac 0", data="bare"), "--validation_file")
        self.assertFalse((self.folder / "run").exists())

    def test_strategies_say_when_to_log_validate_and_save(self):
        run = self.train("a", "--logging_strategy epoch --eval_steps 5 --save_strategy epoch --save_total_limit 0")
        self.assertEqual(re.findall(r"^step (\d+)/.*samples/s", self.last.stderr, re.M), ["4", "8", "12"])
        self.assertEqual(self.validated(run), [5, 10, 12])
        self.assertEqual([int(path.stem[5:]) for path in checkpoints(run)], [4, 8, 12])
        self.assertIn("Test:", self.last.stderr)
        run = self.train("b", "--do_train --do_eval --logging_strategy no --save_steps 5 --save_total_limit 2")
        self.assertNotIn("samples/s", self.last.stderr)
        self.assertEqual(self.validated(run), [12])
        self.assertEqual([int(path.stem[5:]) for path in checkpoints(run)], [10, 12])
        self.assertNotIn("Test:", self.last.stderr)

    def test_the_best_model_is_kept_only_if_asked_for(self):
        worst = "--do_train --do_predict --eval_steps 2 --greater_is_better --patience 2"
        kept = self.result(*self.training("best", worst, "--load_best_model_at_end"))
        last = self.result(*self.training("last", worst))
        self.assertEqual([(each["best_step"], each["steps"]) for each in [kept, last]], [(2, 6)] * 2)
        self.assertLess(last["metrics"]["test_loss"], kept["metrics"]["test_loss"])
        for name, steps in {"best": 2, "last": 6}.items():
            paused = self.train(f"paused-{name}", f"--do_train --stop-after {steps}")
            self.assertTrue(tensors(self.folder / name / "model.safetensors") == tensors(paused / "model.safetensors"))

    def test_without_do_train_a_model_is_only_scored(self):
        untrained = self.result(*self.training("run", "--do_eval --do_predict"))
        self.assertEqual(untrained["steps"], 0)
        self.assertGreater(untrained["metrics"]["valid_loss"], math.log(259) - 1)
        self.assertEqual(len(json.loads((self.folder / "run/predictions_predict.json").read_text())), 3)
        trained = self.result(*self.training("run", "--do_train --do_eval --do_predict"))
        self.assertLess(trained["metrics"]["test_loss"], untrained["metrics"]["test_loss"])
        self.assertEqual(self.result(*self.training("run", "--do_eval --do_predict"))["metrics"], trained["metrics"])
        before = snapshot(self.folder / "run")
        self.refused(self.training("run", "--do_eval --overwrite_output_dir --seed 1"), "eval run` scores it")
        self.assertEqual(snapshot(self.folder / "run"), before)

    def test_resume_from_checkpoint_takes_each_name_of_the_runs_own(self):
        run = self.train("run", "--stop-after 1")
        names = ["True", "run/", "run/checkpoint-2", "run/checkpoints/step-00000004.safetensors"]
        for step, name in enumerate(names, 1):
            self.train("run", f"--resume_from_checkpoint {name} --stop-after {step + 1}")
            self.assertIn(f"Resuming after step {step}.", self.last.stderr)
        self.assert_same_run(self.train("whole", "--stop-after 5"), run)
        self.refused(self.training("other", "--resume_from_checkpoint run"), "its own folder", "--model")
        self.refused(self.training("run", "--resume_from_checkpoint run --overwrite_output_dir --seed 1"), "different")
