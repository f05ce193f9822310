"""Flags, configuration files, help and what a run prints."""

import json
import os
import pty
import shutil
import subprocess

from support import BUILD, ProgramTest, log


def experiment(run):
    return json.loads((run / "run.json").read_text())["experiment"]


class Flags(ProgramTest):
    def test_spellings(self):
        plain = self.train("plain", "--steps", 2, "--seq-len", 8, "--batch", 6, "--optimizer", "sgd")
        spellings = [
            "--steps=2 --seq_len=8 -batch 6 --optimizer SGD",
            "-steps 2 -n_steps 8 --n_seqs 6 --batch-size=6 --optimiser sgd --overwrite false",
        ]
        for number, flags in enumerate(spellings):
            self.assert_same_run(plain, self.train(str(number), *flags.split()))

    def test_bad_flags(self):
        cases = {
            "--hiden 8": "unknown setting --hiden; did you mean --hidden?",
            "--hid 8": "did you mean --hidden?",
            "--batch 0": "--batch must be at least 1, not 0",
            "--batch 1.5": "whole number",
            "--batch": "--batch needs a value",
            "--batch --lr 1": "--batch needs a value",
            "--lr 0,01": "takes a number",
            "--lr nan": "takes a number",
            "--dropout 1": "at most",
            "--workers 0": "at least 1",
            "--batch 4 --n_seqs 6": "--batch 4 and --n_seqs 6",
            "--optimizer lion": "adam|adamw|sgd",
            "--exempt fc.bais": 'no weight\'s name matches "fc.bais"',
            "--lr-milestones 2,x": "as in 120,160",
            "--lr-milestones 1.5": "as in 120,160",
            "--lr-milestones 2 --lr-step-size 2": "give one",
            "--best-metric bleu": "loss|accuracy",
            "--memory lots": "such as 512MiB",
            "--top-k 3": "a setting of `predict`",
            "--device cuda:1": "there is no GPU to use",
            "--model large": "no named sizes",
            "stray": "belongs to no flag",
        }
        for flags, cause in cases.items():
            with self.subTest(flags):
                self.refused(self.training("run", *flags.split()), cause)
        absent = {"avx2", "neon"} - set(self.result("devices")["cpu"]["isa"])
        self.refused(self.training("run", "--isa", absent.pop()), "cannot run --isa")
        self.refused(["train", "gpt", "--data", self.text], "char-lstm", "lockstep.torch")
        self.refused(["trian"], "unknown command")
        self.assertFalse((self.folder / "run").exists())

    def test_schedules_by_epoch(self):
        cases = {
            "--lr-milestones [1,3]": [1, 0.1, 0.1, 0.01],
            "--lr-milestones 2 --lr-decay 0.5": [1, 1, 0.5, 0.5],
            "--schedule cosine --schedule-unit epoch-end": [0.5 + 0.125**0.5, 0.5, 0.5 - 0.125**0.5, 0],
            "--schedule cosine --schedule-unit epoch --warmup-epochs 2 --warmup-lr 0.2 --final-lr 0.4": [
                0.2,
                0.6,
                1,
                0.7,
            ],
        }
        for number, (flags, rates) in enumerate(cases.items()):
            with self.subTest(flags):
                common = "--epochs 4 --batch 200 --hidden 2 --lr 1 --optimizer sgd --eval-every 0"
                steps = log(self.train(str(number), *common.split(), *flags.split()))
                self.assertGreater(len(steps), 4)
                for step in steps:
                    self.assertAlmostEqual(step["lr"], rates[step["epoch"] - 1], places=12)

    def test_model_names_the_recipe_and_the_folder_has_a_default(self):
        done = self.call("train", "--model=Char-LSTM", "--data", self.text, "--preset", "tiny", "--steps", 1)
        self.assertIn("runs/char-lstm-text", done.stderr)
        self.assertTrue((self.folder / "runs/char-lstm-text/model.safetensors").exists())

    def test_config_loses_to_flags_and_beats_the_preset(self):
        text = "\ufeff# mine\r\n---\r\nn_hidden: 8\r\nLR: 1e-2  # fast\r\nsteps: 900\r\nseed: '4'\r\nclip: ~\r\n\r\n"
        found = experiment(self.train("run", "--config", self.write("my.yaml", text), "--seed", 5, "--epochs", 1))
        self.assertEqual([found[key] for key in ["hidden", "lr", "seed", "steps", "clip"]], [8, 0.01, 5, 45, 5])

    def test_config_may_name_the_recipe(self):
        self.call(
            "train",
            "--config",
            self.write("c.yaml", "data: text.txt\nhidden: 4\nmodel: char-lstm\nsteps: 1\nout: run\n"),
        )
        self.assertEqual(experiment(self.folder / "run")["hidden"], 4)

    def test_a_piped_config_is_read_once(self):
        self.call("train", "--config", "/dev/stdin", input="model: char-lstm\ndata: text.txt\nhidden: 4\nsteps: 1\n")
        self.assertEqual(experiment(self.folder / "runs/char-lstm-text")["hidden"], 4)

    def test_a_later_config_wins(self):
        self.write("a.yaml", "hidden: 4\nlr: 0.5\nseed: 1\nclip: 1\nsteps: 1\n")
        self.write("b.yaml", "hidden: 8\nseed: 2\nclip: ~\n")
        found = experiment(self.train("run", "--config_files", "a.yaml b.yaml", "--seed", 3))
        self.assertEqual([found[key] for key in ["hidden", "lr", "seed", "clip"]], [8, 0.5, 3, 5])

    def test_bad_config(self):
        cases = {
            "seed: 1\nhiden: 8\n": "line 2); did you mean --hidden?",
            "batch: 0\n": "line 1) must be at least 1",
            "batch: 4\nn_seqs: 6\n": "two different values",
            "model:\n  hidden: 8\n": "no list, nested map",
            "lr: " + "[" * 100_000: "line 1",
            "- lr\n": "line 1: expected `name: value`",
            "seed: &a 1\nbatch: *a\n": "line 2: an alias",
            "seed: 1\nlr: [5,inf)\nbatch: 2\n": "line 2: not YAML",
            "batch:4\n": "a space after the colon",
            "lr: 'open\n": "not YAML",
            "#" * 2_000_000: "over 1 MiB",
        }
        for text, cause in cases.items():
            with self.subTest(text[:20]):
                self.refused(self.training("run", "--config", self.write("my.yaml", text)), "my.yaml", cause)

    def test_help_lists_every_recorded_setting(self):
        text = self.call("train", "char-lstm", "--help").stdout
        for name in [*experiment(self.train("run", "--steps", 1)), "workers", "stop-after", "n-seqs"]:
            self.assertIn(f"--{name}", text)
        for name in ["--temperature", "--all-users"]:
            self.assertIn(name, self.call("predict", "--help").stdout)
        self.assertIn("lockstep diff RUN RUN", self.call("--help").stdout)

    def test_output(self):
        done = self.call(*self.training("run", "--steps", 3, "--workers", 3, "--json"))
        for phrase in [
            "global batch 22 = 11 grains of 2",
            "3 workers",
            "45 per epoch",
            "Best:    step 3",
            "predict run",
        ]:
            self.assertIn(phrase, done.stderr)
        result = json.loads(done.stdout)
        self.assertEqual([result[key] for key in ["steps", "batch", "grain", "workers"]], [3, 22, 2, 3])
        self.assertLessEqual({"fingerprint", "step_seconds", "samples_per_second", "peak_mib"}, result.keys())
        timing = json.loads((self.folder / "run/timing.jsonl").read_text().splitlines()[-1])
        self.assertLessEqual({"data", "compute", "communication", "waiting"}, timing.keys())
        self.train("quiet", "--steps", 3, "--quiet")
        self.assertEqual(self.last.stdout + self.last.stderr, "")

    def test_a_terminal_gets_a_bar(self):
        screen, terminal = pty.openpty()
        subprocess.run(self.command(*self.training("run", "--steps", 2)), cwd=self.folder, stderr=terminal, check=True)
        self.assertRegex(os.read(screen, 4096).decode(), r"\r\[=* *\] step 1/2 .*loss.*samples/s.*left")
        os.close(screen)
        os.close(terminal)

    def test_the_program_runs_without_the_mpi_module(self):
        alone = shutil.copy(BUILD / "lockstep", self.folder)
        self.assertNotIn(b"libmpi.so", (BUILD / "lockstep").read_bytes())
        self.assertFalse(self.result("devices", program=alone)["mpi"])
        self.train("run", "--steps", 1, program=alone)
        self.refused(self.training("run"), "MPI module", program=alone, env={"OMPI_COMM_WORLD_SIZE": "2"})
