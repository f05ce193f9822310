"""Ranks that share no disk. Each stands in for a host by its own working folder."""

import shutil
import subprocess

from support import BUILD, MPIRUN, ProgramTest, checkpoints, needs_mpi, snapshot
from texts import write_task

STEPS = ["--steps", 60, "--eval-every", 15, "--save-every", 10]


@needs_mpi
class Keepers(ProgramTest):
    def launch(self, hosts, *flags, words=None, expect=0):
        command = [*MPIRUN]
        for host in hosts:
            (self.folder / host).mkdir(exist_ok=True)
            command += ["-n", 1, "-wdir", self.folder / host, BUILD / "lockstep"]
            command += [*(words or self.training("run", *STEPS)), *flags, ":"]
        done = subprocess.run(list(map(str, command[:-1])), capture_output=True, text=True, input="")
        self.assertEqual(done.returncode, expect, done.stderr)
        return done.stderr

    def assert_kept(self, hosts, direct):
        for host in hosts:
            self.assert_same_run(direct, self.folder / host / "run")
            self.assertEqual(list((self.folder / host).rglob("*.partial")), [])

    def test_each_disk_keeps_the_run_and_any_can_go_on(self):
        direct = self.train("direct", *STEPS)
        self.assertIn("2 of them each keep the run", self.launch("abab", "--stop-after", 30))
        said = self.launch("cb", "--stop-after", 42)  # the first host is lost, and its place goes to a new one
        self.assertIn("rank 1 has the checkpoint of step 30", said)
        self.assertIn("Resuming after step 30", said)
        self.assertIn("Resuming after step 42", self.launch("ac"))
        self.assert_kept("ac", direct)
        self.assert_same_run(direct, self.train("b/run", *STEPS))
        self.call("eval", "c/run")

    def test_a_new_first_host_that_gets_a_finished_run_knows_its_data(self):
        self.train("b/run", *STEPS)
        self.launch("ab")
        self.call("eval", "a/run")

    def test_a_shared_disk_has_one_keeper(self):
        self.assertNotIn("keep the run", self.launch("aaa"))
        self.assert_kept("a", self.train("direct", *STEPS))

    def test_one_host_mends_another(self):
        direct = self.train("direct", *STEPS)
        self.launch("ab", "--stop-after", 30)
        for path in checkpoints(self.folder / "a/run"):
            path.write_bytes(path.read_bytes()[:-1])
        self.launch("ab", "--stop-after", 45)
        log = self.folder / "b/run/metrics.jsonl"
        log.write_bytes(log.read_bytes()[:-5])  # only one of them has the validation of step 45
        self.launch("ab")
        self.assert_kept("ab", direct)

    def test_another_experiment_on_one_host_is_not_lost(self):
        before = snapshot(self.train("b/run", *STEPS, "--seed", 1, "--stop-after", 5))
        self.assertRegex(self.launch("ab", expect=2), "on rank 1.* holds a different experiment")
        self.assertEqual(snapshot(self.folder / "b/run"), before)
        self.launch("ab", "--seed", 1)  # nor has the refused command left its mark on the new host

    def test_a_host_that_missed_an_extension_gets_it_whole(self):
        self.launch("ab", words=self.training("run", "--steps", 30))
        direct = self.train("a/run", "--steps", 60)
        self.launch("ab", words=self.training("run", "--steps", 60))
        self.assert_kept("b", direct)

    def test_hosts_that_went_on_apart_must_agree(self):
        self.train("a/run", *STEPS, "--stop-after", 30, program="lockstep-no-nvcc", env={"FLIPPED_BIT": "0 12 w"})
        self.train("b/run", *STEPS, "--stop-after", 30)
        self.assertRegex(self.launch("ba", expect=2), "on rank 1.*checkpoint of step 30 differs from rank 0's")

    def test_a_host_that_cannot_write_still_trains(self):
        self.write("b/run", "a file")
        self.assertRegex(self.launch("ab"), "not every host keeps a copy of the run: on rank 1")
        self.assert_kept("a", self.train("direct", *STEPS))

    def answering(self, *flags):
        write_task(self.folder / "task", train=16, valid=3, test=2)
        words = ["train", "t5", "--data", self.folder / "task", "--preset", "tiny", "--out", "run", "--batch", 4]
        return [*words, "--generation-max-length", 4, "--schedule", "constant", *flags]

    def answers(self, host):
        return {path.name: path.read_bytes() for path in (self.folder / host / "run").glob("predictions*")}

    def test_no_host_keeps_the_closing_answers_of_a_shorter_run(self):
        def steps(count):
            return self.answering("--eval-every", 4, "--steps", count)

        self.call(*steps(9), "--final-test", "false")
        self.launch("ab", words=steps(3))
        self.launch("a", words=steps(5))
        self.launch("ac", "--final-test", "false", words=steps(9))
        self.launch("ab", "--final-test", "false", words=steps(9))
        self.assertEqual([self.answers(host) for host in "abc"], [self.answers(".")] * 3)

    def test_answers_go_along(self):
        words = self.answering("--steps", 4, "--eval-every", 1)
        self.call(*words)
        self.launch("ab", "--stop-after", 2, words=words)
        shutil.rmtree(self.folder / "a")
        self.launch("cb", words=words)
        self.assertEqual(len(self.answers(".")), 5)
        self.assertEqual([self.answers(host) for host in "bc"], [self.answers(".")] * 2)
        self.assert_kept("bc", self.folder / "run")
