"""Launchers, trackers, saving, and the settings that a Run fixes."""

import collections
import math
import os
import sys
import time
from multiprocessing import active_children
from unittest import mock

import forks
import loops
import numpy
import torch
from lockstep.torch import Run, _launch, _storage
from torch.utils.data import DataLoader

SRUN = {
    "SLURM_JOB_ID": "7",
    "SLURM_STEP_ID": "0",
    "SLURM_STEP_NUM_TASKS": "4",
    "SLURM_PROCID": "3",
    "SLURM_LOCALID": "1",
}


def gpus(count):
    return mock.patch.object(torch.cuda, "device_count", lambda: count)


class Launchers(forks.Case):
    def test_srun_s_tasks_meet_on_the_first_host_at_a_port_of_their_step(self):
        for hosts, first in ("a", "a"), ("n[07-09,12],b", "n07"), ("b,n[1-2]", "b"), ("r[2,4]n[01-04]", "r2n01"):
            place = _launch.find_place(SRUN | {"SLURM_STEP_NODELIST": hosts})
            self.assertEqual(place[:3], (3, 4, 1))
            self.assertRegex(place.meeting, rf"^tcp://{first}:\d+$")
        self.assertNotEqual(_launch.find_place(SRUN | {"SLURM_STEP_NODELIST": hosts, "SLURM_STEP_ID": "1"}), place)

    def test_a_batch_script_is_one_worker_and_torchrun_wins_over_srun(self):
        self.assertEqual(_launch.find_place({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}).workers, 1)
        self.assertEqual(_launch.find_place(SRUN | {"RANK": "9", "WORLD_SIZE": "16"})[:2], (9, 16))
        with self.refused("mpirun; use srun, or `torchrun --standalone --nproc-per-node 3"):
            _launch.find_place({"OMPI_COMM_WORLD_SIZE": "3"})

    def test_each_worker_gets_its_own_gpu(self):
        for launcher, count, index in ("torchrun", 2, 1), ("srun", 2, 1), ("srun", 1, 0):
            with gpus(count):
                self.assertEqual(_launch.choose_device("auto", _launch.Place(3, 4, 1, launcher)).index, index)
        with gpus(1), self.refused("more processes than its 1 GPUs"):
            _launch.choose_device("auto", _launch.Place(1, 2, 1, "torchrun"))
        with gpus(0), self.refused("sees no GPU"):
            _launch.choose_device("cuda", _launch.Place())

    def test_plain_python_is_told_how_to_use_the_other_gpus(self):
        alone, gpu = _launch.Place(), torch.device("cuda", 0)
        with gpus(8), mock.patch.object(sys, "argv", ["train.py", "my data"]):
            self.assertIn("torchrun --standalone --nproc-per-node 8 train.py 'my data'", _launch.hint(alone, gpu, 16))
            self.assertIn("--nproc-per-node 4 ", _launch.hint(alone, gpu, 4))
            self.assertIsNone(_launch.hint(alone, gpu, 1))
            self.assertIsNone(_launch.hint(_launch.Place(0, 2, 0, "torchrun"), gpu, 16))


class Services(forks.Case):
    def test_a_run_fixes_the_threads_and_the_algorithms(self):
        def settings():
            torch.set_num_threads(5)
            torch.use_deterministic_algorithms(False)
            Run(grain=1)
            return torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()

        self.assertEqual(forks.results(settings), [(1, True)])

    def test_one_worker_prints_saves_and_goes_first(self):
        def script():
            run, path = Run(grain=1), self.folder / "download"
            with run.main_first():
                if run.main:
                    time.sleep(0.1)
                    path.write_text(str(torch.rand(())))
                path.read_text()
            run.print("hello")
            run.save({"rank": run.rank}, self.folder / "saved.pt")
            time.sleep(run.rank / 2)  # worker 0 leaves first, and the store with it
            return torch.load(self.folder / "saved.pt"), torch.rand(()).item()

        first, second = forks.launch(script, 2)
        self.assertEqual([first.output, second.output], ["hello\n", ""])
        self.assertEqual(first.result, second.result)
        self.assertEqual(second.result[0], {"rank": 0})

    def test_a_loader_s_own_worker_init_fn_sees_its_data_set(self):
        def start(_):
            torch.utils.data.get_worker_info().dataset.tensors[0].fill_(3)

        def mean():
            loader = DataLoader(loops.table(), batch_size=8, num_workers=1, worker_init_fn=start)
            return Run(grain=2).evaluate(lambda batch: batch[0].mean(), loader)

        self.assertEqual(forks.results(mean), [3])

    def test_persistent_loading_processes_end_with_the_loop(self):
        def alive():
            during = []
            loading = {"num_workers": 1, "persistent_workers": True}
            loops.plain(None, epochs=2, loading=loading, after_step=lambda _: during.extend(active_children()))
            return len(set(during)), active_children()

        self.assertEqual(forks.results(alive), [(1, [])])

    def test_a_function_gets_each_line_and_a_failing_one_warns_once(self):
        def broken(_):
            raise OSError("no network")

        lines = []
        loops.plain(self.folder, epochs=2, trackers=[broken, lines.append])
        self.assertEqual(lines, forks.lines_of(self.folder))
        self.assertEqual(self.said.getvalue().count("without the tracker broken: OSError: no network"), 1)

    def test_tensorboard_shows_a_resumed_run_once(self):
        def curve():
            from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

            loops.plain(self.folder, steps=7, save_every=3, trackers=["tensorboard"])
            max(self.folder.glob("checkpoints/*")).unlink()
            loops.plain(self.folder, steps=9, trackers=["tensorboard"])
            events = EventAccumulator(str(self.folder / "tensorboard")).Reload().Scalars("loss")
            return [(event.step, event.value) for event in events]

        (found,) = forks.results(curve)
        wanted = [(line["step"], numpy.float32(line["loss"])) for line in forks.lines_of(self.folder) if "loss" in line]
        self.assertEqual(found, wanted)

    def test_wandb_continues_one_run(self):
        def offline():
            os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", HOME=str(self.folder))
            import wandb

            found = []
            for steps in 2, 3:
                loops.plain(self.folder, steps=steps, trackers=["wandb"])
                found.append((wandb.run.id, wandb.run.config["grain"], wandb.run.summary["loss"]))
                wandb.finish()
            return found

        ((first, second),) = forks.results(offline)
        last = [line["loss"] for line in forks.lines_of(self.folder) if "loss" in line][-1]
        self.assertEqual(second, (first[0], 2, last))

    def test_extra_state_comes_back_with_its_types(self):
        state = {
            "numbers": [1, -math.inf, None, True, "é", (2**70, 0.1)],
            "keys": {1: "one", "1": "text", (2, 3): collections.Counter([4, 4])},
            "arrays": [numpy.arange(3, dtype=numpy.int16), numpy.float32(0.1), numpy.float64(0.2)],
            "tensors": {1: torch.ones(2, 3).T.bfloat16(), "1": torch.empty(0), "2": torch.tensor(True)},
        }
        _storage.write_state(self.folder / "state", {"mine": state})
        self.assertEqual(repr(_storage.Stored(self.folder / "state").part("mine", torch.device("cpu"))), repr(state))
