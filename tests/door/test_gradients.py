"""Equal runs can be equally wrong, so these compare with plain PyTorch on the whole batch."""

import copy
import random

import forks
import loops
import numpy
import torch
import torch.nn.functional as F
from lockstep.torch import Run
from torch import nn
from torch.utils.data import DataLoader, SubsetRandomSampler


def gradients(model):
    return {name: p.grad for name, p in model.named_parameters()}


def compare_steps(run, model, loader, ours, theirs, prepared=()):
    """One epoch, beside a twin in float64. Each tensor is within float32's rounding of the twin's."""
    twin = copy.deepcopy(model).double()
    shared = run.prepare(loader, model, *prepared)
    for _ in run.epochs(1):
        for batch, whole in zip(shared, loader):
            model.zero_grad()
            twin.zero_grad()
            loss, wanted = ours(batch), theirs(twin, whole)
            wanted.backward()
            torch.testing.assert_close(loss, wanted.float())
            for (name, found), exact in zip(gradients(model).items(), gradients(twin).values()):
                assert (found is None) == (exact is None), name
                if exact is not None:
                    assert found.layout == exact.layout, name
                    error = (found.to_dense() - exact.to_dense()).norm()
                    assert error <= 2e-6 * exact.to_dense().norm(), (name, error)
    assert run.step == len(loader)


def doubled(batch):
    return batch[0].double(), batch[1]


def unequal_token_counts():
    run, model = Run(grain=2), loops.Tagger(dropout=0)
    loader = DataLoader(loops.sentences(), batch_size=8, collate_fn=loops.pad)
    compare_steps(run, model, loader, lambda b: run.backward(model, b, count=loops.count_tags), lambda twin, b: twin(b))
    assert model.unused.weight.grad is None and model.frozen.weight.grad is None


def unequal_grains_and_two_calls():
    run, model = Run(grain=3), loops.perceptron().eval()

    def ours(batch):
        return run.backward(loops.cross_entropy_of(model), batch) + run.backward(lambda b: model(b[0]).mean(), batch)

    def theirs(twin, batch):
        return loops.cross_entropy_of(twin)(doubled(batch)) + twin(batch[0].double()).mean()

    compare_steps(run, model, DataLoader(loops.table(), batch_size=8), ours, theirs)


def a_loss_over_the_whole_batch():
    run, model = Run(grain=2), loops.Towers(loops.perceptron().eval())
    compare_steps(
        run,
        model,
        DataLoader(loops.table(), batch_size=8),
        lambda batch: run.backward(model.encode, batch, whole=model.contrast),
        lambda twin, batch: twin.contrast(*twin.encode(doubled(batch))),
    )


def carried_state():
    run, model, state = Run(grain=2), loops.Recurrent(dropout=0), [None]

    def theirs(twin, batch):
        loss, (hidden, cell) = twin(doubled(batch), state[0])
        state[0] = hidden.detach(), cell.detach()
        return loss

    loader = DataLoader(loops.table(), batch_size=8, drop_last=True)
    compare_steps(run, model, loader, lambda batch: run.backward(model, batch, carry=True), theirs)


def sparse_tables():
    run, model = Run(grain=2), loops.Factors().eval()
    loader = DataLoader(list(torch.randint(9, (25, 3))), batch_size=8)
    compare_steps(run, model, loader, lambda batch: run.backward(model, batch), lambda twin, batch: twin(batch))


def a_scaled_loss():
    run, model, scaler = Run(grain=2), loops.perceptron().eval(), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.SGD(model.parameters())

    def ours(batch):
        loss = run.backward(loops.cross_entropy_of(model), batch)
        scaler.unscale_(optimizer)
        scaler.update()
        return loss

    loader = DataLoader(loops.table(), batch_size=8)
    compare_steps(run, model, loader, ours, lambda t, b: loops.cross_entropy_of(t)(doubled(b)), [optimizer, scaler])


def check_batch_norm(differentiate):
    run, model, rows = Run(grain=3), nn.BatchNorm1d(6), torch.randn(8, 6)
    loader = run.prepare(DataLoader(list(rows), batch_size=8), model)
    for batch in run.steps(loader, 1):
        differentiate(run, model, batch)
    assert run._loop.line["redone"] and model.num_batches_tracked == 1
    torch.testing.assert_close(model.running_mean, 0.1 * rows.mean(0))
    torch.testing.assert_close(model.running_var, 0.9 + 0.1 * sum(g.var(0) * len(g) for g in rows.split(3)) / 8)


def batch_norm_moves_once_despite_a_redo():
    check_batch_norm(lambda run, model, batch: run.backward(lambda b: model(b).square().mean() * 1e9, batch))
    check_batch_norm(lambda run, model, batch: run.backward(model, batch, whole=lambda out: out.square().mean() * 1e9))


def batch_norm_that_only_one_grain_uses():
    run, model, rows = Run(grain=3), nn.BatchNorm1d(6), torch.randn(8, 6)
    for batch in run.steps(run.prepare(DataLoader(list(rows), batch_size=8), model), 1):
        run.backward(lambda b: (model(b) if len(b) == 2 else b).square().mean(), batch)
    assert model.num_batches_tracked == 1
    torch.testing.assert_close(model.running_mean, 0.1 * rows[6:].sum(0) / 8)


def the_second_pass_has_the_first_one_s_dropout():
    run, model = Run(grain=2), nn.Sequential(nn.Linear(6, 4), nn.Dropout(0.5))
    loader, outputs = run.prepare(DataLoader(loops.table(8), batch_size=8), model), []
    for batch in run.steps(loader, 1):
        run.backward(lambda b: model(b[0]), batch, whole=lambda out: outputs.append(out) or out.sum())
    assert len(outputs) == 1
    assert torch.equal(model[0].bias.grad, 2.0 * (outputs[0] != 0).sum(0))


def evaluation_sees_each_sample_once():
    run, model, data = Run(grain=2), loops.perceptron(), loops.table()
    run.prepare(DataLoader(data, batch_size=8), model)

    def scores(batch):
        out = model(batch[0])
        assert not out.requires_grad
        right = (out.argmax(1) == batch[1]).sum()
        return {"loss": F.cross_entropy(out, batch[1]), "right": right, "out": out, "labels": batch[1].tolist()}

    found = run.evaluate(scores, DataLoader(data, batch_size=7, shuffle=True))
    single = run.evaluate(scores, DataLoader(data, batch_size=8, sampler=SubsetRandomSampler([4])))
    assert model[2].training
    with torch.no_grad():
        model.eval()
        wanted = scores(data.tensors)
    assert (found["right"], found["labels"]) == (wanted["right"], wanted["labels"])
    torch.testing.assert_close(found["out"], wanted["out"])
    torch.testing.assert_close(single["out"], wanted["out"][4:5])
    assert abs(found["loss"] - wanted["loss"]) < 1e-6


def evaluation_adds_exactly_and_by_tokens():
    run, model, data = Run(grain=1), loops.Tagger().eval(), loops.sentences()
    assert run.evaluate(lambda b: b[0], DataLoader([1e30, 1.0, -1e30, 1.0], batch_size=4)) == 0.5
    found = run.evaluate(model, DataLoader(data, batch_size=8, collate_fn=loops.pad), count=loops.count_tags)
    assert abs(found - model(loops.pad(data))) < 1e-5


CHECKS = [
    unequal_token_counts,
    unequal_grains_and_two_calls,
    a_loss_over_the_whole_batch,
    carried_state,
    sparse_tables,
    a_scaled_loss,
    batch_norm_moves_once_despite_a_redo,
    batch_norm_that_only_one_grain_uses,
    the_second_pass_has_the_first_one_s_dropout,
    evaluation_sees_each_sample_once,
    evaluation_adds_exactly_and_by_tokens,
]


class Draws(torch.utils.data.Dataset):
    def __len__(self):
        return 25

    def __getitem__(self, index):
        return torch.tensor([index, torch.rand(()), random.random(), numpy.random.rand()], dtype=torch.float64)


class Gradients(forks.Case):
    def test_on_one_worker(self):
        for check in CHECKS:
            with self.subTest(check.__name__):
                check()

    def test_on_three_workers(self):
        forks.results(lambda: [check() for check in CHECKS], 3)

    def draws(self, grain):
        run, weight, grains = Run(grain=grain, check=False), torch.ones((), requires_grad=True), {}
        loader = run.prepare(DataLoader(Draws(), batch_size=8, shuffle=True), weight=weight)

        def note(rows):
            grains[run.step, rows[0, 0].item()] = rows, torch.rand(()).item()
            return weight * 1

        for batch in run.steps(loader, 8):
            run.backward(note, batch)
        return torch.cat([rows for rows, _ in grains.values()]), [draw for _, draw in grains.values()]

    def test_each_epoch_has_each_sample_once_with_chance_of_its_own(self):
        samples, dropout = self.draws(grain=2)
        first, second = samples[:, 0].view(2, 25).tolist()
        self.assertEqual([sorted(first), sorted(second)], [list(range(25))] * 2)
        self.assertNotEqual(first, second)
        self.assertEqual(len(samples[:, 1:].unique()), 150)
        self.assertEqual(len(set(dropout)), 26)
        self.assertTrue(torch.equal(self.draws(grain=3)[0], samples))

    def test_a_batch_with_nothing_to_count_has_no_gradient(self):
        run, model = Run(grain=2), loops.perceptron()
        for batch in run.steps(run.prepare(DataLoader(loops.table(), batch_size=8), model), 1):
            self.assertEqual(run.backward(lambda b: model(b[0]).sum() * torch.nan, batch, count=lambda _: 0), 0)
        self.assertIsNone(model[0].weight.grad)

    def test_no_grain_s_gradient_outlives_its_hook(self):
        run, model, alive = Run(grain=2), loops.perceptron(), []
        model[0].weight.register_hook(lambda _: alive.append(model[3].weight.grad))
        for batch in run.steps(run.prepare(DataLoader(loops.table(), batch_size=8), model), 1):
            run.backward(loops.cross_entropy_of(model), batch)
        self.assertEqual(set(alive), {None})
