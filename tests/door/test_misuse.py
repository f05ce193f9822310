"""Each mistake gets a message that says what to do."""

import itertools
import random

import forks
import loops
import numpy
import torch
from lockstep import InputError
from lockstep.torch import Run
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler, IterableDataset, WeightedRandomSampler


def rows(**options):
    return DataLoader(loops.table(), **{"batch_size": 8} | options)


def step(model, function=None, loader=None, prepared=(), **how):
    run = Run(grain=2)
    for batch in run.steps(run.prepare(loader or rows(), model, *prepared), 1):
        run.backward(function or loops.cross_entropy_of(model), batch, **how)


def complaint(work):
    try:
        work()
    except InputError as error:
        return str(error)
    return "none"


class Misuse(forks.Case):
    def setUp(self):
        super().setUp()
        self.model = loops.perceptron()
        self.loss_of = loops.cross_entropy_of(self.model)

    def check(self, cases):
        for advice, work in cases.items():
            with self.subTest(advice):
                self.assertRegex(complaint(work), advice)

    def test_settings(self):
        self.check(
            {
                "grain must be a whole number from 1": lambda: Run(grain=0),
                "seed must be a whole number from 0": lambda: Run(grain=1, seed=-1),
                "choose GPUs with CUDA_VISIBLE_DEVICES": lambda: Run(grain=1, device="cuda:1"),
                "no tracker 'mlflow'; use": lambda: Run(grain=1, trackers=["mlflow"]),
                "in the run's folder; give Run one": lambda: Run(grain=1, trackers=["wandb"]),
                "say how long to train": lambda: next(Run(grain=1).epochs()),
                "first call `loader = run.prepare": lambda: next(Run(grain=1).epochs(1)),
                "takes numbers and strings.*shape": lambda: Run(grain=1).log(weights=torch.ones(2)),
            }
        )

    def test_kernels_that_are_chosen_by_the_clock(self):
        run = Run(grain=2)
        run.prepare(rows(), self.model)
        with torch.backends.cudnn.flags(benchmark=True), self.refused("cudnn.benchmark.*leave it False"):
            next(run.epochs(1))

    def test_data(self):
        class Stream(IterableDataset):
            def __iter__(self):
                return iter([])

        class Endless(Dataset):
            pass

        class Special(DataLoader):
            def __iter__(self):
                return iter([])

        generator = numpy.random.default_rng(0)
        loaders = {
            "a Stream, needs a length.*__len__ and __getitem__": DataLoader(Stream()),
            "a Endless, needs a length": DataLoader(Endless()),
            "the data set is empty": DataLoader([]),
            "pass a plain DataLoader": Special([1]),
            "set batch_size to the global batch": rows(batch_size=None),
            "remove the DistributedSampler": rows(sampler=DistributedSampler(range(25), 2, 0)),
            "takes the DataLoader first, not a Sequential": self.model,
            "collate_fn is not repeatable.*global generators": rows(collate_fn=lambda _: generator.random()),
        }

        def start(loader):
            run = Run(grain=2)
            run.prepare(loader, self.model)
            next(run.epochs(1))

        self.check({advice: lambda loader=loader: start(loader) for advice, loader in loaders.items()})

    def test_what_is_prepared(self):
        scheduled = torch.optim.SGD(self.model.parameters())
        torch.optim.lr_scheduler.StepLR(scheduled, 1)
        waiting = torch.optim.lr_scheduler.ReduceLROnPlateau(torch.optim.SGD(self.model.parameters()))
        things = {
            "is a DataParallel; pass the module itself": [nn.DataParallel(nn.Linear(1, 1))],
            "model2.0 is a SyncBatchNorm; use plain BatchNorm": [nn.Sequential(nn.SyncBatchNorm(2))],
            "weight is lazy.*one sample": [nn.LazyLinear(2)],
            r"weight is torch.float64.*model.float\(\)": [nn.Linear(1, 1).double()],
            "takes one GradScaler": [torch.amp.GradScaler("cpu"), torch.amp.GradScaler("cpu")],
            "cannot save a DataLoader": [rows()],
            "cannot hold state/seen, a set": [{"seen": set()}],
            r"shape \(7,\) that run.prepare does not know": [torch.optim.SGD([nn.Parameter(torch.ones(7))])],
            "has a scheduler.*give it to run.prepare": [scheduled],
            "has a scheduler, which a resume would reset": [waiting.optimizer],
        }
        self.check({advice: lambda these=these: step(self.model, prepared=these) for advice, these in things.items()})

    def test_the_function(self):
        model, loss_of = self.model, self.loss_of
        calls = {
            r"scalar tensor, but it is a float32 tensor of shape \(2, 3\).*mean": (lambda b: model(b[0]), {}),
            "scalar tensor, but it is a float;": (lambda b: loss_of(b).item(), {}),
            "a state beside it needs carry=True": (lambda b: (loss_of(b), None), {}),
            "logits beside the loss.*output.loss": (lambda b: {"loss": loss_of(b), "logits": b[0]}, {}),
            "depends on no parameter.*no_grad": (lambda b: loss_of(b).detach(), {}),
            r"calls backward\(\) itself; just return": (lambda b: loss_of(b).backward(), {}),
            r"must return \(loss, state\)": (lambda b, _: loss_of(b), {"carry": True}),
            "count= must give one number": (loss_of, {"count": lambda b: b[1]}),
            "0 or more.*it gave -1": (loss_of, {"count": lambda _: -1}),
            "2 samples.*as a tuple": (lambda b: model(b[0]).repeat(2, 1), {"whole": torch.sum}),
            "neither count= nor carry=": (loss_of, {"whole": torch.sum, "count": len}),
        }
        self.check({advice: lambda call=call: step(model, call[0], **call[1]) for advice, call in calls.items()})

    def test_the_loop(self):
        def loop(body, listed=iter):
            run = Run(grain=2)
            loader = run.prepare(rows(), self.model)
            for _ in run.epochs(steps=9):
                for batch in listed(loader):
                    body(run, batch)

        def good(run, batch):
            run.backward(self.loss_of, batch)

        kept, optimizer = [], torch.optim.Adam(self.model.parameters())

        def one_iterator(loader):
            kept.append(kept[0] if kept else iter(loader))
            return itertools.islice(kept[0], 1)

        self.check(
            {
                "inside `for epoch in run.epochs": lambda: list(Run(grain=2).prepare(rows(), self.model)),
                "unpack it in the function": lambda: loop(lambda _, batch: [*batch]),
                "cannot look into it": lambda: loop(lambda _, batch: batch.to("cpu")),
                "takes a function from a grain": lambda: loop(lambda run, batch: run.backward(torch.ones(()), batch)),
                "a batch of `loader = run.prepare": lambda: loop(lambda run, _: good(run, next(iter(rows())))),
                "from an earlier step.*prefetcher": lambda: loop(good, list),
                "outlived its epoch.*run.steps": lambda: loop(good, one_iterator),
                "an epoch took no step": lambda: loop(lambda *_: None),
                "a Run has one loop": lambda: loop(lambda run, _: next(run.epochs(1))),
                "call run.prepare before run.epochs": lambda: loop(lambda run, _: run.prepare(rows())),
                "lose this Adam's state; give it to run.prepare": lambda: loop(lambda *_: optimizer.step()),
            }
        )

    def test_evaluation(self):
        norm = nn.BatchNorm1d(6)

        def evaluate(function, **options):
            run = Run(grain=5)
            run.prepare(rows(), norm)
            run.evaluate(function, rows(**{"batch_size": 7} | options))

        self.check(
            {
                "weighted sampler repeats": lambda: evaluate(len, sampler=WeightedRandomSampler([1] * 25, 25)),
                "leave out drop_last": lambda: evaluate(len, batch_size=99, drop_last=True),
                "6 rows for 5 samples": lambda: evaluate(lambda b: b[0].T),
                "pad them to one size": lambda: evaluate(lambda b: b[0] @ b[0].T),
                "is a tuple; return a scalar": lambda: evaluate(tuple),
                "only some grains return 2": lambda: evaluate(lambda b: {str(len(b[0])): 1}),
                "evaluation changes running_mean": lambda: evaluate(lambda b: norm.train()(b[0])),
            }
        )

    def test_the_self_check_names_the_parameter(self):
        own = random.Random(0)
        self.model[0].bias.register_hook(lambda gradient: gradient * (1 + own.random() / 1e4))
        with self.refused(r"differs in the gradient of 0.bias; look for a generator of its own"):
            step(self.model)

    def test_a_forward_pass_that_changes_the_model(self):
        model, table = self.model, nn.Embedding(3, 4, max_norm=0.1)
        model.register_buffer("seen", torch.tensor(0))

        def with_effect(effect):
            return lambda: step(model, lambda batch: (effect(batch), self.loss_of(batch))[1])

        self.check(
            {
                "changes the parameter weight.*in the loop": lambda: step(table, lambda b: table(b[1]).sum()),
                "changes the parameter 3.bias": with_effect(lambda _: model[3].bias.data.add_(1)),
                "integer buffer seen.*in the loop": with_effect(lambda b: model.seen.add_(b[1].sum())),
                "shape of the buffer seen.*persistent=False": with_effect(lambda b: setattr(model, "seen", b[1])),
            }
        )

    def test_workers_that_do_not_agree(self):
        def wrapped():
            Run(grain=2).prepare(rows(), nn.parallel.DistributedDataParallel(self.model))

        def sharded():
            from torch.distributed.fsdp import fully_shard

            Run(grain=2).prepare(rows(), fully_shard(loops.perceptron()))

        def sharded_optimizer():
            from torch.distributed.optim import ZeroRedundancyOptimizer

            Run(grain=2).prepare(rows(), ZeroRedundancyOptimizer(self.model.parameters(), torch.optim.Adam))

        def seeded_by_rank():
            run = Run(grain=2)
            torch.manual_seed(run.rank)
            run.prepare(rows(), loops.perceptron())
            next(run.epochs(1))

        def update_on_one(run):
            run._prepared.modules()[0][3].bias.data += run.rank

        def evaluate_on_one(run):
            if run.main:
                run.evaluate(len, rows())

        def own_order():
            step(self.model, loader=rows(sampler=numpy.random.default_rng(Run(grain=1).rank).permutation(25)))

        cases = {
            "is a DistributedDataParallel; pass the module itself": wrapped,
            "leave out fully_shard": sharded,
            "is a ZeroRedundancyOptimizer; use the plain": sharded_optimizer,
            "different experiments.*initial-weights.*make the Run before": seeded_by_rank,
            "disagree about 3.bias after step 1": lambda: loops.plain(None, after_step=update_on_one),
            "run.evaluate while worker 1 is at step 2.*`if run.main:`": lambda: loops.plain(
                None, after_step=evaluate_on_one
            ),
            "sampler's order differs between workers": own_order,
            "cannot write to the folder": lambda: loops.plain(self.folder / "file" / "run"),
        }
        (self.folder / "file").touch()
        for complaints in forks.results(lambda: [complaint(work) for work in cases.values()], 2):
            for advice, found in zip(cases, complaints):
                self.assertRegex(found, advice)
