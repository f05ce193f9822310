"""Scripts as people write them: schedules, early stopping, the best weights, and files that open on first use."""

import copy
import math
import os
import shutil

import forks
import loops
import torch
import torch.nn.functional as F
from lockstep.torch import Run, _optimizers, _trees
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, Dataset, random_split


def stopping_early(folder, epochs=30):
    """A schedule by steps, an average model, loading processes, and a test of the best weights."""
    run = Run(folder, grain=3, save_every=4, keep=100)
    train, valid = random_split(loops.table(40), [33, 7])
    model = loops.perceptron()
    average = copy.deepcopy(model).requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters())
    loader = DataLoader(train, batch_size=10, shuffle=True, drop_last=True, num_workers=int(run.workers == 2))
    scheduler = lr_scheduler.OneCycleLR(optimizer, 0.5, epochs=epochs, steps_per_epoch=len(loader))
    best, valid = {"loss": math.inf, "epoch": 0}, DataLoader(valid, batch_size=4)
    loader = run.prepare(loader, model, optimizer, scheduler, average=average, best=best)
    for epoch in run.epochs(epochs):
        for batch in loader:
            run.backward(loops.cross_entropy_of(model), batch)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            for slow, fast in zip(average.parameters(), model.parameters()):
                slow.lerp_(fast.detach(), 0.5)
        loss = run.evaluate(loops.cross_entropy_of(average), valid)
        if loss < best["loss"]:
            best.update(loss=loss, epoch=epoch)
            run.save(average.state_dict(), folder / "best.pt")
        elif epoch - best["epoch"] == 2:
            break
    model.load_state_dict(torch.load(folder / "best.pt", map_location=run.device))
    run.log({"test/loss": run.evaluate(loops.cross_entropy_of(model), valid, name=None)})


def validating_first(folder, steps=10):
    """It saves at the top of each epoch. The weights are bfloat16, and NAdam keeps a float32 beside each."""
    run = Run(folder, grain=3, save_every=4, keep=100)
    model, data = loops.perceptron().bfloat16(), DataLoader(loops.table(), batch_size=10)
    optimizer = torch.optim.NAdam(model.parameters(), 0.01)
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.5)
    loader = run.prepare(data, model, optimizer, scheduler)

    def loss_of(batch):
        return F.cross_entropy(model(batch[0].bfloat16()), batch[1])

    for epoch in run.epochs(steps=steps):
        scheduler.step(run.evaluate(loss_of, data))
        run.save(model.state_dict(), folder / f"before-{epoch}.pt")
        for batch in loader:
            optimizer.zero_grad()
            run.backward(loss_of, batch)
            optimizer.step()


class OpenedOnFirstUse(Dataset):
    opener = None

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.opener = self.opener or os.getpid()
        assert self.opener == os.getpid(), "two processes share one file's position"
        return torch.ones(6), index % 3


def first_step(model, function, loader=None, after_step=lambda run: None):
    run, optimizer = Run(grain=2), torch.optim.SGD(model.parameters())
    loader = run.prepare(loader or DataLoader(loops.table(), batch_size=8), model, optimizer)
    loops.train(run, loader, optimizer, function, steps=1, after_step=lambda _: after_step(optimizer))
    return run.step


class Habits(forks.Case):
    def test_other_counts_and_a_resume_leave_the_same_files(self):
        scripts = stopping_early, validating_first

        def run_all(*names):
            for name in names:
                for script in scripts:
                    script(self.folder / name / script.__name__)

        run_all("1")
        shutil.copytree(self.folder / "1", self.folder / "resumed")
        for path in self.folder.glob("resumed/*/checkpoints/*"):
            if path.name != "step-00000004.safetensors":
                path.unlink()
        forks.results(lambda: run_all("2"), 2)
        forks.results(lambda: run_all("3", "resumed"), 3)
        for name in "2", "3", "resumed":
            for script in scripts:
                with self.subTest(name=name, script=script.__name__):
                    ours, theirs = (self.folder / count / script.__name__ for count in ("1", name))
                    self.assert_same_run(ours, theirs)
                    for path in ours.glob("*.pt"):
                        self.assertTrue(path.read_bytes() == (theirs / path.name).read_bytes(), path.name)
        *lines, last, test = forks.lines_of(self.folder / "1" / "stopping_early")
        self.assertLess(last["epoch"], 30)
        best = min(line.get("valid_loss", math.inf) for line in lines)
        self.assertEqual(test, {"step": last["step"], "epoch": last["epoch"], "test/loss": best})

    def test_a_schedule_of_another_length_is_another_experiment(self):
        stopping_early(self.folder, epochs=2)
        with self.refused("scheduler.total_steps: 6 and 9"):
            stopping_early(self.folder, epochs=3)

    def test_a_script_that_asks_for_less_than_was_trained_is_warned(self):
        for length, warnings in ({"epochs": 2}, 0), ({"steps": 8}, 0), ({"epochs": 1}, 1), ({"steps": 7}, 2):
            loops.plain(self.folder, **length)
            self.assertEqual(self.said.getvalue().count("warning: loaded step 8, which is past the end"), warnings)

    def test_a_finished_run_remembers_the_end_of_an_epoch_that_was_cut_short(self):
        def script(steps):
            run, model, best = Run(self.folder, grain=2), loops.perceptron(), {"steps": []}
            loader = run.prepare(DataLoader(loops.table(), batch_size=8), model, best=best)
            for _ in run.epochs(steps=steps):
                for batch in loader:
                    run.backward(loops.cross_entropy_of(model), batch)
                best["steps"].append(run.step)
            return best["steps"]

        self.assertEqual([script(6), script(6), script(9)], [[4, 6], [4, 6], [4, 8, 9]])

    def test_only_the_loading_processes_open_the_data(self):
        model, loader = loops.perceptron(), DataLoader(OpenedOnFirstUse(), batch_size=4, num_workers=1)
        self.assertEqual(forks.results(lambda: first_step(model, loops.cross_entropy_of(model), loader)), [1])

    def test_a_collate_fn_may_return_a_column(self):
        model = nn.Linear(5, 1)
        loader = DataLoader(list(torch.randn(3, 6)), batch_size=3, collate_fn=lambda rows: torch.stack(rows).unbind(1))
        self.assertEqual(first_step(model, lambda columns: model(torch.stack(columns[:5], 1)).mean(), loader), 1)

    def test_a_head_with_its_own_optimiser_must_be_prepared_but_a_probe_need_not(self):
        model, head, probe = loops.perceptron(), nn.Linear(3, 1), nn.Linear(3, 1)

        def stepping(module):
            other = torch.optim.SGD(module.parameters())
            return first_step(model, lambda batch: head(model(batch[0])).mean(), after_step=lambda _: other.step())

        self.assertEqual(stepping(probe), 1)
        with self.refused("SGD updates parameters whose gradients are not summed"):
            stepping(head)

    def test_a_group_that_a_resume_could_not_restore_is_refused(self):
        def grow(optimizer):
            optimizer.add_param_group({"params": [nn.Parameter(torch.ones(1))]})
            optimizer.step()

        model = loops.perceptron()
        with self.refused("all its groups at the start"):
            first_step(model, loops.cross_entropy_of(model), after_step=grow)


class OnAnotherDevice(forks.Case):
    """What a GPU would do, with the meta device in its place."""

    def test_a_packed_sequence_keeps_its_sizes_on_the_host(self):
        packed = pack_sequence([torch.ones(1), torch.ones(2)], enforce_sorted=False)
        (moved,) = _trees.fresh([packed], torch.device("meta"))
        self.assertEqual([part.device.type for part in moved], ["meta", "cpu", "meta", "meta"])

    def test_moments_follow_their_parameter(self):
        parameter = nn.Parameter(torch.ones(3, device="meta"))
        optimizer = torch.optim.Adagrad([parameter])
        optimizer.state[parameter]["sum"] = torch.zeros(3)
        _optimizers.follow_parameters(optimizer)
        devices = {key: moment.device.type for key, moment in optimizer.state[parameter].items()}
        self.assertEqual(devices, {"step": "cpu", "sum": "meta"})

    def test_a_recurrent_layer_may_flatten_its_parameters_in_each_pass(self):
        model = loops.Recurrent()

        def loss_of(batch):
            with torch.no_grad():
                for parameter in model.parameters():
                    parameter.set_(parameter.clone())
            return model(batch, None)[0]

        self.assertEqual(first_step(model, loss_of), 1)
