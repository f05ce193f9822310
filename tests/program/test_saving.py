"""Checkpoints beside a disk that is slow or full, and runs beside each other. tests/faults has the random faults."""

import os
import resource
import signal
from unittest import mock

from simulated import full_speed_only
from support import ProgramTest, checkpoints, snapshot

STEPS = ["--steps", 60, "--eval-every", 0]


class Saving(ProgramTest):
    def test_the_run_goes_on_while_a_checkpoint_is_flushed(self):
        flags = [*STEPS, "--save-every", 40]
        sign = self.write("slow", "")
        with mock.patch.dict(os.environ, SLOW_DISK=str(sign)):
            process = self.start(self.training("run", *flags), program="lockstep-no-nvcc")
        self.addCleanup(sign.unlink, missing_ok=True)
        self.await_step(process, "run", 60)
        self.assertEqual([path.name for path in (self.folder / "run").rglob("*.safetensors")], [])
        sign.unlink()
        self.assertEqual(process.wait(), 0)
        self.assert_same_run(self.train("direct", *flags), self.folder / "run")
        self.train("paused", *flags, "--stop-after", 40)
        self.assertEqual(
            checkpoints(self.folder / "run")[0].read_bytes(), checkpoints(self.folder / "paused")[0].read_bytes()
        )

    def test_a_file_that_does_not_fit_leaves_the_last_checkpoint_whole(self):
        def limit():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (size - 1, size - 1))

        run = self.train("run", *STEPS, "--stop-after", 10, "--keep", 1)
        before, size = snapshot(run / "checkpoints"), checkpoints(run)[0].stat().st_size
        for flags in [["--save-every", 20], []]:  # in the middle of the run, and at its end
            self.train("run", *STEPS, "--keep", 1, *flags, expect=1, preexec_fn=limit, restore_signals=False)
            self.assertRegex(self.last.stderr, r"cannot write run/checkpoints/step-\d+.safetensors: File too large")
            self.assertIn("The checkpoint of step 10 is whole", self.last.stderr)
            self.assertEqual(snapshot(run / "checkpoints"), before)
        self.assert_same_run(self.train("direct", *STEPS), self.train("run", *STEPS))

    def test_a_damaged_checkpoint_never_takes_a_good_ones_place(self):
        run = self.train("run", *STEPS, "--save-every", 10, "--stop-after", 50)
        os.truncate(checkpoints(run)[-1], 100)
        self.train("run", *STEPS)
        self.assertIn("passing over the checkpoint of step 50", self.last.stderr)
        self.assertEqual([path.stem for path in checkpoints(run)], ["step-00000040", "step-00000060"])

    def test_a_crash_after_overwrite_does_not_need_it_again(self):
        run = self.train("run", "--steps", 10**6, "--eval-every", 0, "--stop-after", 1)
        checkpoints(run)[0].unlink()
        process = self.start(self.training("run", "--steps", 10**6, "--eval-every", 0, "--overwrite"))
        self.await_step(process, "run", 2)
        process.kill()
        self.train("run", "--steps", 10**6, "--eval-every", 0, "--stop-after", 1)

    def test_a_checkpoint_past_the_end_is_refused(self):
        record = (self.train("run", "--steps", 3) / "run.json").read_text()
        (self.train("run", "--steps", 6) / "run.json").write_text(record)
        self.refused(self.training("run", "--steps", 3), "a checkpoint of step 6, past this command's 3 steps")

    def test_what_a_kill_left_half_written_is_removed(self):
        self.train("run", *STEPS)
        ours = [
            self.write(f"run/{name}.partial", "")
            for name in ["model.safetensors", "checkpoints/step-00000070.safetensors"]
        ]
        theirs = self.write("run/notes.partial", "")
        self.train("run", *STEPS)
        self.assertEqual([path.exists() for path in [*ours, theirs]], [False, False, True])

    @full_speed_only
    def test_memory_is_flat_over_100_000_steps(self):
        def peak(steps):
            flags = ["--hidden", 2, "--layers", 1, "--seq-len", 2, "--batch", 2, "--workers", 1, "--val-frac", 0.01]
            flags += ["--eval-every", 100, "--save-every", 1000, "--log-every", 100, "--patience", 0, "--quiet"]
            return self.result(*self.training(str(steps), "--steps", steps, *flags))["peak_mib"]

        self.assertLessEqual(peak(100_000) - peak(5_000), 1)  # it is rounded; any block a step would add 2.9

    def test_runs_started_together_do_not_disturb_each_other(self):
        flags = {"a": ["--seed", 1], "b": ["--seed", 2], "c": ["--seed", 1, "--workers", 3]}
        running = [self.start(self.training(f"new/{out}", *STEPS, "--save-every", 2, *flags[out])) for out in flags]
        self.assertEqual([process.wait() for process in running], [0, 0, 0])
        for out in flags:
            self.assert_same_run(self.train(f"alone/{flags[out][1]}", *STEPS, *flags[out]), self.folder / "new" / out)
