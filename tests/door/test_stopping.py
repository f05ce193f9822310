"""Signals, the ends of a loop, and what the run's folder allows afterwards."""

import json
import os
import signal
import subprocess
import sys

import forks
import loops
import safetensors.torch
import torch
from interrupted import Interrupted, signal_at
from lockstep import report, verify
from lockstep._library import program
from lockstep.torch import Run
from torch.utils.data import DataLoader


class Stopping(Interrupted):
    def test_sigterm_on_one_worker_saves_and_stops_all(self):
        stop = signal_at(5, signal.SIGTERM, rank=1)
        workers = forks.launch(lambda: self.train(after_step=stop, loading={"num_workers": 1}), 2)
        self.assertEqual([worker.code for worker in workers], [143, 143], workers[1].output)
        self.assertIn("stopped by SIGTERM after step 6", workers[0].output)
        self.assert_resumes(6, workers=3)

    def test_sigusr1_at_the_end_of_an_epoch(self):
        (worker,) = forks.launch(
            lambda: self.train(after_step=signal_at(7, signal.SIGUSR1), loading={"num_workers": 1})
        )
        self.assertEqual(worker.code, 128 + signal.SIGUSR1, worker.output)
        self.assert_resumes(8)

    def test_a_longer_run_goes_on_from_a_shorter_one(self):
        for length in {"steps": 6}, {"steps": 8}, {"epochs": 3}, {}:
            self.train(**length)
        self.assertEqual(self.said.getvalue().count("resuming"), 3)
        self.assert_same_run(self.whole, self.run_folder)

    def test_a_finished_run_is_loaded_and_left_alone(self):
        trained = self.train(steps=6).state_dict()
        before = forks.promised_files(self.run_folder)
        loaded = self.train(steps=6, after_step=lambda _: self.fail(), overwrite=True).state_dict()
        torch.testing.assert_close(loaded, trained, rtol=0, atol=0)
        self.assertEqual(forks.promised_files(self.run_folder), before)

    def test_a_kill_after_the_loop_loses_no_line(self):
        self.train()
        log = self.run_folder / "metrics.jsonl"
        log.write_text("".join(log.read_text().splitlines(keepends=True)[:-1]))
        self.train()
        self.assert_same_run(self.whole, self.run_folder)
        os.truncate(log, log.stat().st_size - 9)
        self.train()
        self.assert_same_run(self.whole, self.run_folder)

    def test_another_experiment_is_refused_by_name_unless_it_may_overwrite(self):
        self.train(steps=2, lr=0.5, config={"depth": 3})
        (self.run_folder / "notes.txt").write_text("mine")
        with self.refused(r"different experiment \(config.depth: 3 and unset; grain: 2 and 4; lr: 0.5 and 0.01\)"):
            self.train(grain=4)
        self.train(overwrite=True)
        self.assert_same_run(self.whole, self.run_folder)
        self.assertEqual((self.run_folder / "notes.txt").read_text(), "mine")

    def test_a_resume_in_another_environment_warns(self):
        self.train(steps=2)
        (worker,) = forks.launch(lambda: self.train(threads=2, quiet=True) and None)
        self.assertEqual(worker.code, 0)
        self.assertRegex(worker.output, r"^lockstep: warning: the bits may differ .* threads: 1 and 2\n$")

    def test_a_folder_that_is_not_ours_or_is_busy(self):
        self.run_folder.mkdir()
        (self.run_folder / "model.safetensors").write_text("precious")
        with self.refused("holds model.safetensors, but no run.json"):
            self.train(overwrite=True)
        busy, seen = self.folder / "busy", []
        loops.plain(busy, steps=1, after_step=lambda _: seen.extend(forks.launch(lambda: loops.plain(busy))))
        self.assertIn("is in use by another run", seen[0].output)

    def test_a_break_still_leaves_the_weights_and_an_exception_does_not(self):
        def script(leave):
            run, model = Run(self.folder / leave, grain=2), loops.perceptron()
            for batch in run.steps(run.prepare(DataLoader(loops.table(), batch_size=8), model), 9):
                run.backward(loops.cross_entropy_of(model), batch)
                if run.step == 2:
                    assert leave == "break"
                    break

        for leave, steps in ("break", [1, 2]), ("raise", [1]):
            forks.launch(lambda leave=leave: script(leave))
            self.assertEqual([line["step"] for line in forks.lines_of(self.folder / leave)], steps)
            self.assertEqual((self.folder / leave / "model.safetensors").exists(), leave == "break")

    def test_a_caught_exception_does_not_spoil_a_second_try(self):
        def twice():
            with self.assertRaises(ZeroDivisionError):
                self.train(after_step=lambda run: 1 / (5 - run.step), save_every=3)
            self.train()

        forks.results(twice)
        self.assert_same_run(self.whole, self.run_folder)

    def diff(self, first, second):
        return subprocess.run([program(), "diff", first, second], capture_output=True, text=True)

    def test_lockstep_diff_reads_the_folder(self):
        self.train()
        self.assertEqual(self.diff(self.whole, self.run_folder).returncode, 0)
        self.train(grain=4, overwrite=True)
        record = json.loads((self.run_folder / "run.json").read_text())
        record["environment"]["threads"] = 8
        (self.run_folder / "run.json").write_text(json.dumps(record))
        found = self.diff(self.whole, self.run_folder)
        self.assertEqual(found.returncode, 1)
        self.assertRegex(found.stdout, r"(?s)  grain: 2 and 4\n.*  threads: 1 and 8\n.*at step 1:.*0.bias: 16 of 16")

    def test_lockstep_report_reads_the_folder_and_verify_says_why_it_cannot(self):
        forks.launch(lambda: self.train(after_step=signal_at(5, signal.SIGTERM)))
        for folder, said, unsaid in (self.whole, "finished", "stopped"), (self.run_folder, "stopped", "finished"):
            page = report(folder, out=self.folder / "report.html").read_text()
            self.assertEqual((said in page.lower(), unsaid in page.lower()), (True, False))
        with self.refused("a run of torch"):
            verify(self.whole)

    def test_lockstep_diff_counts_values_of_any_type(self):
        self.train()
        for folder, last, kind in (self.whole, 2, torch.float16), (self.run_folder, 7, torch.bfloat16):
            values = torch.tensor([0, 1, last])
            tensors = {"long": values, "half": values.bfloat16(), "flag": values > 2, "kind": values.to(kind)}
            safetensors.torch.save_file(tensors, folder / "model.safetensors")
        lines = self.diff(self.whole, self.run_folder).stdout.splitlines()
        wanted = [f"  {name}: 1 of 3 values" for name in ("long", "half", "flag")]
        self.assertCountEqual(lines[1:], [*wanted, "  kind: in type"])

    def test_the_real_torchrun_agrees_with_plain_python_and_shows_an_exception(self):
        script = self.folder / "train.py"
        script.write_text(
            f"import os, loops\nloops.plain({str(self.run_folder)!r}, epochs=4)\n"
            "loops.plain(None, after_step=lambda run: 1 / (1 - run.rank))\n"
        )
        meeting = ["--master-addr", "127.0.0.1", "--master-port", forks.free_port()]
        command = [sys.executable, "-m", "torch.distributed.run", *meeting, "--nproc-per-node", "2", script]
        variables = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "GLOO_SOCKET_IFNAME": "lo",
        }
        found = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)
        self.assertEqual(found.returncode, 1)
        self.assertRegex(found.stderr, r"(?s)worker 0 stops, since worker 1 failed:.*ZeroDivisionError")
        self.assert_same_run(self.whole, self.run_folder)
