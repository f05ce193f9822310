"""Lost workers, damaged files, a full disk and silent faults: none hangs, and a resume gives the unbroken run."""

import os
import random
import resource
import signal
import time

import forks
import safetensors.torch
import torch
from interrupted import Interrupted, signal_at
from lockstep import Error
from lockstep.torch._storage import Damaged, Stored


class Faults(Interrupted):
    def test_a_killed_worker_ends_the_others_and_the_run_resumes_on_another_count(self):
        workers = forks.launch(lambda: self.train(after_step=signal_at(11, signal.SIGKILL, rank=2), save_every=3), 3)
        self.assertEqual([worker.code for worker in workers], [1, 1, -signal.SIGKILL])
        self.assert_resumes(9, workers=2)

    def test_an_exception_ends_every_worker_with_its_traceback(self):
        def misbehave(run):
            if run.step == 2 and run.rank == 1:
                raise KeyError("a row is missing")
            if run.step == 2 and run.rank == 2:
                time.sleep(1000)  # as deaf as a worker that waits for NCCL

        for worker in forks.launch(lambda: self.train(after_step=misbehave), 3):
            self.assertEqual(worker.code, 1)
            self.assertRegex(worker.output, r"(?s)Traceback.*in misbehave.*KeyError: 'a row is missing'")
            self.assertEqual(worker.output.count("Traceback"), 1, worker.output)
            self.assertTrue(worker.output.endswith("is missing'\n"), worker.output)

    def test_a_damaged_checkpoint_gives_way_to_the_one_before(self):
        self.train(steps=11, save_every=3)
        _, newest = self.checkpoints()
        newest.write_bytes(newest.read_bytes()[:-1] + b"?")
        self.assertIn("its checksum does not match", self.assert_resumes(9))
        for path in self.checkpoints():
            path.write_bytes(path.read_bytes()[:100])
        with self.refused("no usable checkpoint; pass overwrite=True"):
            self.train()

    def test_a_kill_while_saving_leaves_the_last_checkpoint(self):
        def die_in_the_second():
            write = safetensors.torch.save_file

            def cut_short(tensors, path, metadata):
                write(tensors, path, metadata)
                if "step-00000006" in path.name:
                    os.truncate(path, 500)
                    os.kill(os.getpid(), signal.SIGKILL)

            safetensors.torch.save_file = cut_short
            self.train(save_every=3)

        self.assertEqual(forks.launch(die_in_the_second)[0].code, -signal.SIGKILL)
        self.assertNotIn("warning", self.assert_resumes(3))
        self.assertEqual([path.name for path in self.checkpoints()], [f"step-{n:08d}.safetensors" for n in (3, 16)])

    def test_a_nan_names_the_step_and_the_parameter(self):
        def poison(run):
            if run.step == 5:
                run._prepared.modules()[0][3].bias.data[0] = torch.nan

        with self.assertRaisesRegex(Error, r"step 6: the gradient of 3.bias is not finite"):
            self.train(after_step=poison, save_every=3)
        self.assert_resumes(3)

    def test_a_stopped_worker_is_named_and_a_slow_or_finished_one_is_not(self):
        def stumble(run):
            if (run.step, run.rank) == (1, 1):
                time.sleep(3)
            signal_at(5, signal.SIGSTOP, rank=2)(run)

        def outlive_the_others():
            self.train(timeout=2)
            time.sleep(3 * (os.environ["RANK"] == "0"))

        workers = forks.launch(lambda: self.train(after_step=stumble, save_every=3, timeout=2), 3)
        self.assertEqual([worker.code for worker in workers], [1, 1, "stopped"])
        for worker in workers[:2]:
            self.assertIn("since worker 2 has given no sign of life for 2 s", worker.output)
        forks.results(outlive_the_others, 2)
        self.assert_same_run(self.whole, self.run_folder)

    def test_a_lost_first_worker_ends_the_others(self):
        workers = forks.launch(lambda: self.train(after_step=signal_at(5, signal.SIGSTOP), save_every=3, timeout=2), 2)
        self.assertEqual([worker.code for worker in workers], ["stopped", 1])
        self.assertIn("since worker 0 has given no sign of life for 2 s", workers[1].output)
        workers = forks.launch(lambda: self.train(after_step=signal_at(8, signal.SIGKILL), save_every=3), 2)
        self.assertEqual([worker.code for worker in workers], [-signal.SIGKILL, 1])
        self.assert_resumes(6)

    def test_no_cut_and_no_flipped_bit_passes_for_a_checkpoint(self):
        sound, path, chance = max(self.whole.glob("checkpoints/*")).read_bytes(), self.folder / "bad", random.Random(0)
        for _ in range(200):
            at, bit = chance.randrange(len(sound)), 1 << chance.randrange(8)
            for content in sound[:at], sound[:at] + bytes([sound[at] ^ bit]) + sound[at + 1 :]:
                path.write_bytes(content)
                self.assertRaises(Damaged, Stored, path)

    def fill_the_disk(self, room):
        """After step 4, no file can grow past `room()` bytes."""
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)

        def fill(run):
            if run.step == 4 and run.main:
                resource.setrlimit(resource.RLIMIT_FSIZE, (room(), usual[1]))

        def script():
            try:
                self.train(after_step=fill, save_every=3)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, usual)

        return script

    def test_a_full_disk_leaves_the_last_checkpoint_whole(self):
        for name, room in {
            "step-00000006.safetensors": lambda: self.checkpoints()[0].stat().st_size - 100,
            "metrics.jsonl": lambda: (self.run_folder / "metrics.jsonl").stat().st_size + 9,
        }.items():
            for worker in forks.launch(self.fill_the_disk(room), 2):
                self.assertEqual(worker.code, 1)
                self.assertRegex(worker.output, rf"cannot write \S+/{name}: .*File too large.*repeat the command\n$")
                self.assertEqual(worker.output.count("Traceback"), 1, worker.output)
            self.assertEqual([path.name for path in self.checkpoints()], ["step-00000003.safetensors"])
            self.assertEqual(list(self.run_folder.rglob("*.partial")), [])
        self.assert_resumes(3)

    def test_a_flipped_weight_is_caught_before_it_is_saved(self):
        for step, saved in (6, 3), (16, 15):  # with a checkpoint due, and at the very end

            def flip(run, step=step):
                if (run.step, run.rank) == (step, 0):
                    run._prepared.modules()[0][3].bias.data.view(torch.int32)[0] ^= 1

            for worker in forks.launch(lambda flip=flip: self.train(after_step=flip, save_every=3), 3):
                self.assertEqual(worker.code, 1)
                self.assertIn(f"about 3.bias after step {step} (worker 0 differs from worker 1)", worker.output)
            self.assertEqual(self.checkpoints()[-1].name, f"step-{saved:08d}.safetensors")
        self.assert_resumes(15)
