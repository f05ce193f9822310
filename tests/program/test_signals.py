"""Crashes, signals and runs that share a folder."""

import json
import os
import random
import signal
import subprocess
import time

from processes import await_ends, children
from support import BUILD, ProgramTest, checkpoints, log, needs_mpi, prose, snapshot

ENDLESS = ["--steps", 10**8, "--patience", 0]


class Interruptions(ProgramTest):
    def test_kill_at_random_moments(self):
        flags = ["--steps", 400, "--eval-every", 7, "--patience", 0]
        direct, chance, kills = self.train("direct", *flags), random.Random(5), 0
        for step in sorted(chance.sample(range(400), 25)):
            placement = ["--workers", chance.choice([1, 2, 3, 5]), "--save-every", chance.choice([1, 1, 3, 50])]
            process = self.start(self.training("run", *flags, *placement))
            while process.poll() is None and self.logged_steps("run") < step:
                time.sleep(0.001)
            time.sleep(chance.random() * 0.01)
            process.kill()
            self.assertIn(process.wait(), (0, -signal.SIGKILL))
            kills += process.returncode != 0
        self.assertGreater(kills, 0)
        self.assert_same_run(direct, self.train("run", *flags, "--workers", 4))

    def test_signals_save_and_stop(self):
        steps = 0
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP):
            process = self.start(self.training("run", *ENDLESS, "--eval-every", 1, "--json"))
            self.await_step(process, "run", steps + 5)
            process.send_signal(number)
            steps = json.loads(process.stdout.read())["steps"]
            self.assertEqual(process.wait(), 128 + number)
            self.assertEqual(checkpoints(self.folder / "run")[-1].stem, f"step-{steps:08}")
        flags = [*ENDLESS, "--eval-every", 1, "--stop-after", steps + 3]
        self.assert_same_run(self.train("direct", *flags, "--save-every", steps), self.train("run", *flags))

    def test_ctrl_c_does_not_wait_for_a_validation(self):
        text = self.write("long.txt", prose(20_000) * 500)
        flags = ["--val-frac", 0.99, "--eval-every", 1, "--hidden", 64]
        process = self.start(self.training("run", *flags, data=text))
        self.await_step(process, "run", 1)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(), 130)
        self.assertEqual([sorted(line)[-1] for line in log(self.folder / "run")], ["step"])

    def test_ctrl_c_in_a_repeated_validation_keeps_the_best_model(self):
        text = self.write("long.txt", prose(20_000) * 100)
        flags = ["--val-frac", 0.99, "--eval-every", 1, "--hidden", 64]
        model = self.train("run", *flags, "--stop-after", 2, data=text) / "model.safetensors"
        self.assertIn("Best:    step 2", self.last.stderr)
        best = model.read_bytes()
        process = self.start(self.training("run", *flags, "--stop-after", 2, data=text))
        next(line for line in process.stderr if "Resuming" in line)
        process.send_signal(signal.SIGINT)
        self.assertIn(process.wait(), [0, 130, -signal.SIGINT])
        self.assertEqual(model.read_bytes(), best)

    def test_ctrl_c_while_loading_is_in_time_to_prevent_an_overwrite(self):
        before = snapshot(self.train("run", "--steps", 2))
        os.mkfifo(self.folder / "pipe")
        process = self.start(self.training("run", "--overwrite", data="pipe"))
        with open(self.folder / "pipe", "w"):
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(), -signal.SIGINT)
        self.assertEqual(snapshot(self.folder / "run"), before)

    @needs_mpi
    def test_a_warning_while_one_rank_loads_ends_all_ranks(self):
        for number in (signal.SIGUSR1, signal.SIGTERM):
            os.mkfifo(pipe := self.folder / f"pipe{number}")
            second = [":", "-n", 1, BUILD / "lockstep", *self.training("run", data=pipe)]
            process = self.start([*self.training("run"), *second], ranks=1)
            with open(pipe, "w"):
                (launcher,) = children(process.pid)
                ranks = children(launcher)
                os.kill(launcher, number)
                self.assertNotIn(process.wait(), (0, 124), "it ran into its timeout")
                await_ends(ranks)
            self.assertFalse((self.folder / "run").exists())

    def test_a_closed_log_does_not_end_the_run(self):
        reader, writer = os.pipe()
        os.close(reader)
        subprocess.run(self.command(*self.training("run", "--steps", 5)), cwd=self.folder, stderr=writer, check=True)
        os.close(writer)

    def test_a_running_run_refuses_a_second_but_serves_eval_and_predict(self):
        process = self.start(self.training("run", *ENDLESS, "--save-every", 2, "--workers", 1, "--threads", 1))
        self.await_step(process, "run", 5)
        self.refused(self.training("run", *ENDLESS), "in use by another")
        for weights in ["best", "last"] * 3:
            self.call("eval", "run", "--weights", weights)
            self.call("predict", "run", "--weights", weights, "--prompt", "the")
        self.assertIsNone(process.poll())

    @needs_mpi
    def test_a_failure_on_the_first_rank_ends_all_ranks_with_one_message(self):
        self.train("run", "--steps", 2)
        message = self.refused(self.training("run", "--seed", 1), ranks=3)
        self.assertEqual(message.count("different experiment"), 1)
        self.refused(self.training("other", "--workers", 2), "fewer than the 3 ranks", ranks=3)

    def test_launchers_that_cannot_join(self):
        self.refused(self.training("run"), "torchrun", "--workers 4", env={"RANK": "1", "WORLD_SIZE": "4"})
        self.refused(self.training("run"), "--mpi=pmix", env={"SLURM_STEP_NUM_TASKS": "2"})
        self.assertFalse((self.folder / "run").exists())
        self.train("run", "--steps", 1, env={"SLURM_NTASKS": "4"})
