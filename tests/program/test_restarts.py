"""--max-restarts."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

from processes import await_ends, await_true, children
from simulated import SMALL, THROUGH_HOST, CardTest, full_speed_only, machine
from support import BUILD, ProgramTest, checkpoints, needs_mpi, prose, snapshot

LONG = ["--steps", 10**8, "--patience", 0, "--workers", 1, "--threads", 1]
ENDLESS = [*LONG, "--save-every", 3]


class Crashes(ProgramTest):
    def launch(self, *flags, restarts=5, **options):
        """In a group of its own, as a shell would."""
        process = subprocess.Popen(
            self.command(*self.training("run", *flags, "--max-restarts", restarts)),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            env=os.environ | {"ASAN_OPTIONS": "handle_segv=0:handle_sigbus=0"},
            **options,
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def working_child(self, process, besides=None):
        """Gives it once it has logged some steps."""
        await_true(lambda: process.poll() is not None or set(children(process.pid)) - {besides}, "no child came")
        self.await_step(process, "run", self.logged_steps("run") + 5)
        (child,) = children(process.pid)
        return child

    def assert_ends_as_unbroken(self, process, *flags):
        """Stops it by a signal, and gives what it said."""
        process.terminate()
        out, said = process.communicate()
        self.assertEqual(process.returncode, 143, said)
        steps = json.loads(out)["steps"]  # one object
        flags = [*LONG, *flags, "--stop-after", steps + 1]
        self.assert_same_run(self.train("direct", *flags), self.train("run", *flags))
        return said

    def test_each_crash_is_named_and_the_result_is_the_same(self):
        reader, writer = os.pipe()  # which cannot be read twice
        os.write(writer, b"seed: 7\n")
        os.close(writer)
        process, child = self.launch(*ENDLESS, "--json", "--config", "/dev/stdin", stdin=reader), None
        os.close(reader)
        for number in (signal.SIGKILL, signal.SIGSEGV, signal.SIGBUS):
            child = self.working_child(process, child)
            resource.prlimit(child, resource.RLIMIT_CORE, (0, 0))
            os.kill(child, number)
        self.working_child(process, child)
        said = self.assert_ends_as_unbroken(process, "--seed", 7)
        for restart, number in enumerate((9, 11, 7), 1):
            self.assertRegex(said, rf"Restart {restart} of 5.*, since it .*\(signal {number}, .*\) at step \d+\.")
        self.assertNotIn("Restart 4", said)

    def test_it_gives_up(self):
        process, child = self.launch(*ENDLESS, "--json", "--quiet", restarts=1), None
        for _ in range(2):
            os.kill(child := self.working_child(process, child), signal.SIGKILL)
        out, said = process.communicate()
        self.assertEqual((process.returncode, out), (1, ""))
        self.assertIn("giving up after 1 restart, since it was killed", said)

    def test_a_stopped_child_is_replaced(self):
        process = self.launch(*ENDLESS, "--json", "--rank-timeout", 1)
        os.kill(child := self.working_child(process), signal.SIGSTOP)
        self.working_child(process, child)
        self.assertIn("stood still for 1 s", self.assert_ends_as_unbroken(process))

    def test_a_full_disk_is_waited_for(self):
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        process = self.launch(
            *ENDLESS,
            "--json",
            restarts=100,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, unlimited[1])),
        )
        said = []
        while not said or not said[-1].startswith("Restart 2"):
            said.append(process.stderr.readline())
            self.assertTrue(said[-1], said)
        self.assertRegex(
            "".join(said), r"(?s)cannot write .*Restart 1 of 100 in 1 s, .*cannot write .*Restart 2 of 100 in"
        )
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
        await_true(lambda: checkpoints(self.folder / "run"), "it never saved")
        self.assert_ends_as_unbroken(process)

    def test_signals_stop_it_for_good(self):
        senders = {
            signal.SIGINT: lambda pid, child: os.killpg(pid, signal.SIGINT),  # as a terminal does
            signal.SIGUSR1: lambda pid, child: os.kill(pid, signal.SIGUSR1),
            signal.SIGTERM: lambda pid, child: os.kill(child, signal.SIGTERM),
        }
        for number, send in senders.items():
            process = self.launch(*ENDLESS, "--json")
            send(process.pid, self.working_child(process))
            out, said = process.communicate()
            self.assertEqual((process.returncode, json.loads(out)["signal"]), (128 + number, number), said)
            self.assertNotIn("Restart", said)

    def test_a_stopped_child_still_saves_on_a_signal(self):
        process = self.launch(*ENDLESS, "--json", "--rank-timeout", 3600)
        os.kill(self.working_child(process), signal.SIGSTOP)
        self.assertNotIn("Restart", self.assert_ends_as_unbroken(process))

    def test_nothing_outlives_a_killed_supervisor(self):
        self.write("modules/wandb.py", "import signal\nopen('importing', 'w')\nsignal.pause()")
        with mock.patch.dict(os.environ, PYTHONPATH="modules"):
            process = self.launch(*ENDLESS, "--report-to", "wandb", "--wandb-python", sys.executable)
        child = self.working_child(process)
        await_true((self.folder / "importing").exists, "the client never started")
        (client,) = children(child)
        os.kill(child, signal.SIGSTOP)
        process.kill()
        await_ends([child, client])

    def test_the_time_limit_covers_all_attempts(self):
        """The child stands still for longer than the limit, so its successor has no time for a step."""
        process = self.launch(*ENDLESS, "--json", "--max-time", 3, "--rank-timeout", 3)
        await_true(lambda: process.poll() is not None or children(process.pid), "no child came")
        os.kill(children(process.pid)[0], signal.SIGSTOP)
        out, said = process.communicate()
        self.assertEqual(process.returncode, 0, said)
        self.assertIn("Restart 1", said)
        self.assertEqual((json.loads(out)["finished"], json.loads(out)["samples_per_second"]), (False, 0))

    def test_a_restart_never_overwrites_its_own_run(self):
        process = self.launch(*ENDLESS, "--overwrite", "--rank-timeout", 3600)
        child = self.working_child(process)
        self.write("text.txt", prose(9000))
        record = (self.folder / "run" / "run.json").read_bytes()
        os.kill(child, signal.SIGKILL)
        said = process.communicate()[1]
        self.assertEqual((process.returncode, said.count("Restart")), (1, 1), said)
        self.assertIn("different experiment", said)
        self.assertEqual((self.folder / "run" / "run.json").read_bytes(), record)

    def test_what_is_never_retried(self):
        self.train("nan", "--lr", 1e38, "--max-restarts", 3, expect=1)
        self.assertIn("would fail there again", self.last.stderr)
        self.assertNotIn("Restart", self.last.stderr)
        before = snapshot(self.train("run", "--stop-after", 2, "--max-restarts", 3))
        self.assertNotIn("Restart", self.last.stderr)
        said = self.refused(self.training("run", "--seed", 1, "--max-restarts", 3))
        self.assertEqual((said.count("different experiment"), snapshot(self.folder / "run")), (1, before))

    def test_nor_is_a_nan_in_the_closing_scores(self):
        self.write("rows/train.csv", "x,y,wide\n" + "".join(f"{n % 3},{n % 5},{n % 2}\n" for n in range(60)))
        self.write("rows/test.csv", "x,y,wide\n3e38,3e38,1\n-3e38,3e38,0\n")
        words = ["train", "lamp", "--data", "rows", "--labels", "wide", "--preset", "tiny", "--steps", 2, "--batch", 8]
        said = self.call(*words, "--max-restarts", 2, expect=1).stderr
        self.assertEqual(said.count("test_loss is NaN or infinite"), 1, said)

    def test_data_from_a_pipe_is_refused(self):
        self.refused(self.training("run", "--max-restarts", 1, data="/dev/stdin"), "--data /dev/stdin is a pipe")

    def test_python_shows_each_restart_as_it_happens(self):
        call = "lockstep.train('char-lstm', 'text.txt', out='run', preset='tiny', max_restarts=1, quiet=True)"
        done = subprocess.run(
            [sys.executable, "-B", "-c", f"import lockstep; {call}"],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2] / "python"), "LOCKSTEP_BUILD": str(BUILD)},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)),
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertRegex(done.stderr, r"(?s)^lockstep: cannot write .*\nRestart 1 of 1 .*\nTraceback .*giving up")

    @needs_mpi
    def test_under_a_launcher_the_scheduler_restarts(self):
        self.train("run", "--steps", 2, "--max-restarts", 1, ranks=2)
        self.assertEqual(self.last.stderr.count("scheduler's requeue"), 1)


@full_speed_only
class Cards(CardTest):
    FLAGS = (*SMALL, "--steps", 8, "--save-every", 1)

    def setUp(self):
        super().setUp()
        self.train("count", *self.FLAGS, "--stop-after", 2)
        self.kernel, self.collective = (max(card[n] for card in self.counts) + 2 for n in ("kernels", "collectives"))

    def survives(self, env, *flags, restarts=1, last):
        """Each attempt meets the same fault, since the stand-in counts from the start of a process."""
        self.runs = getattr(self, "runs", 0) + 1
        run = self.train(f"run{self.runs}", *self.FLAGS, *flags, "--max-restarts", restarts, env=env)
        said = self.last.stderr
        self.assertIn(last, said.partition(f"Restart {restarts} of {restarts}")[2], said)
        self.assert_same_run(self.on_cpu(*self.FLAGS), run)
        return said

    def test_a_broken_card_is_left_out(self):
        env = machine(f"ok,fail={self.kernel},ok,ok")
        for flags, last in [
            ([], "Devices: cuda:0,2,3 (Stand-in GPU), 3 workers"),
            (["--device", "cuda:1,2"], "Devices: cuda:2 (Stand-in GPU), 1 worker"),
            (["--device", "cuda:0,1,2", "--workers", 3], "Devices: cuda:0,2 (Stand-in GPU), 2 workers"),
            (["--workers", 2], "Devices: cuda:0,2 (Stand-in GPU), 2 workers"),
        ]:
            said = self.survives(env, *flags, last=last)
            self.assertIn("since cuda:1 (Stand-in GPU) failed at step", said)

    def test_the_last_card_gets_another_chance(self):
        self.survives(machine(f"fail={self.kernel}"), restarts=2, last="Devices: cpu")
        self.train("named", *self.FLAGS, "--device", "cuda", "--max-restarts", 2, env=machine("fail=1"), expect=1)
        self.assert_said("giving up after 2 restarts, since cuda:0")

    def test_a_hung_card_is_left_out(self):
        said = self.survives(machine(f"ok,hang={self.kernel},ok"), "--exchange-timeout", 3, last="Devices: cuda:0,2 (")
        self.assertIn("cuda:1 (Stand-in GPU) has not answered for 3 s", said)

    def test_nccl_is_given_up_after_two_failures(self):
        env = machine(fault=f"error={self.collective // 2}")
        self.survives(env, restarts=2, last=THROUGH_HOST)
