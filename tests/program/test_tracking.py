"""Trackers without their libraries: what reaches them, and that none can harm a run. tests/peer has the real ones."""

import json
import os
import sys

from support import ProgramTest, log, needs_mpi

FIRST_LINES = f"""#!{sys.executable}
import json, os, signal, sys
open("client.pid", "w").write(str(os.getpid()))
"""
RECORDING = """
for line in open(3, closefd=False):
    open("heard.jsonl", "a").write(line)
    if "exit_code" in line:
        os.write(3, b"=Curves: here\\n.\\n")
        break
"""


class Tracking(ProgramTest):
    def client(self, body):
        self.write("client", FIRST_LINES + body).chmod(0o755)
        return ["--report-to", "wandb", "--wandb-python", "./client"]

    def heard(self):
        path = self.folder / "heard.jsonl"
        job, *steps, end = map(json.loads, path.read_text().splitlines())
        path.unlink()
        self.assertEqual(end, {"exit_code": 0})
        return job, {line["step"]: line["figures"] for line in steps}

    def warning(self):
        (line,) = [line for line in self.last.stderr.splitlines() if line.startswith("Warning: reporting")]
        return line

    def test_none_is_on_unless_asked_for(self):
        run = self.train("run", "--steps", 2, "--run_name", "first")
        self.assertIn("add --report-to tensorboard or --report-to wandb", self.last.stderr)
        self.train("run", "--steps", 2, "--run_name", "first", "--report_to", "none")
        self.assertNotIn("--report-to", self.last.stderr)
        self.assertFalse([path for path in run.iterdir() if path.name.startswith(("tracking", "tensorboard", "wandb"))])

    def test_a_resume_reports_what_one_sitting_would_under_the_same_id(self):
        flags = ["--steps", 9, "--eval-every", 6, "--log-every", 4, "--log-first-step", *self.client(RECORDING)]
        run = self.train("whole", *flags)
        job, whole = self.heard()
        self.assertEqual(sorted(job), ["folder", "id", "record", "seconds"], "no account is built in")
        losses = [line["loss"] for line in log(run) if "loss" in line]
        self.assertEqual(list(whole), [1, 4, 6, 8, 9])
        self.assertAlmostEqual(whole[8]["train/loss"], sum(losses[4:8]) / 4, 12)
        self.assertEqual(whole[9]["eval/loss"], log(run)[-1]["valid_loss"])

        self.train("run", *flags, "--stop-after", 7)
        first, _ = self.heard()
        self.train("run", *flags, "--wandb-entity", "team", "--run-name", 'a "b"\n')
        second, resumed = self.heard()
        self.assertEqual((second["id"], second["entity"], second["name"]), (first["id"], "team", 'a "b"\n'))
        self.assertEqual(resumed, whole)
        self.train("run", *flags, "--seed", 1, "--overwrite")
        self.assertNotIn(self.heard()[0]["id"], [job["id"], first["id"]])

    def test_a_signal_lets_the_client_finish(self):
        process = self.start(
            self.training("run", "--steps", 10**6, "--eval-every", 0, "--log-every", 1, *self.client(RECORDING))
        )
        self.await_step(process, "run", 3)
        process.terminate()
        self.assertNotIn("Warning: reporting", process.communicate()[1])
        self.assertEqual(process.returncode, 143)
        self.assertEqual(list(self.heard()[1]), list(range(1, self.logged_steps("run"))), "the last waits for a resume")

    def test_a_failure_is_told_even_under_quiet(self):
        self.train("run", "--steps", 1, "--report-to", "wandb", "--wandb-python", "./absent", "--quiet")
        self.assertEqual(self.last.stderr, self.warning() + "\n")

    def test_trackers_are_listed_in_any_form(self):
        self.client(RECORDING)
        self.write("both.yaml", "report_to: [wandb, tensorboard]")
        forms = [
            "--report_to wandb tensorboard",
            "--report-to=TensorBoard,wandb",
            "--report_to all",
            "--config both.yaml",
        ]
        for form in forms:
            self.train("run", *form.split(), "--steps", 1, "--wandb-python", "./client")
            self.assertEqual(self.last.stderr.count("Curves:"), 2, form)

    def test_a_tracker_that_fails_gives_one_warning_and_changes_nothing(self):
        steps = ["--steps", 6]
        plain = self.train("plain", *steps)
        for number, (body, phrases) in enumerate(
            {
                "sys.exit(3)": ["--wandb-python", "wandb-client.log"],
                "os.write(3, b'=open\\n'); os.kill(os.getpid(), signal.SIGKILL)": ["ended too soon"],
                "os.write(3, b'!refused; check --wandb-entity\\n'); signal.pause()": ["check --wandb-entity"],
                "os.execv(sys.executable, [sys.executable, '-I', '-S', *sys.argv[1:]])": ["cannot import wandb"],
            }.items()
        ):
            with self.subTest(body):
                self.assert_same_run(plain, self.train(f"run{number}", *steps, *self.client(body)))
                for phrase in phrases:
                    self.assertIn(phrase, self.warning())
                self.assertRaises(ProcessLookupError, os.kill, int((self.folder / "client.pid").read_text()), 0)
        self.assert_same_run(plain, self.train("a", *steps, "--report-to", "wandb", "--wandb-python", "./gone"))
        self.assertIn("--wandb-python", self.warning())
        self.assert_same_run(plain, self.train("b", *steps, "--report-to", "tensorboard", "--logging_dir", self.text))
        self.assertIn("--logging-dir", self.warning())

    def test_a_client_that_never_reads_holds_nothing_up(self):
        flags = ["--steps", 2500, "--batch", 1, "--workers", 1, "--log-every", 1, "--eval-every", 0]  # fills a socket
        self.train("run", *flags, *self.client("signal.pause()"), "--tracker-timeout", 1)
        self.assertIn("Finished 2500 steps", self.last.stderr)
        self.assertIn("--tracker-timeout", self.warning())

    @needs_mpi
    def test_only_the_first_rank_reports(self):
        self.train("run", "--steps", 3, *self.client(RECORDING), ranks=2)
        self.assertEqual(list(self.heard()[1]), [1, 2, 3])
