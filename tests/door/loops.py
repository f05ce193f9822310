"""Small training scripts that between them use every feature. Each has dropout, and 25 rows at a batch of 8."""

import random

import numpy
import torch
import torch.nn.functional as F
from lockstep.torch import Run
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, TensorDataset, WeightedRandomSampler

ROWS = 25


def table(rows=ROWS):
    return TensorDataset(torch.randn(rows, 6), torch.randint(3, (rows,)))


def perceptron(outputs=3):
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, outputs))


def cross_entropy_of(model):
    return lambda batch: F.cross_entropy(model(batch[0]), batch[1])


def train(run, loader, optimizer, function, epochs=4, steps=None, after_step=lambda run: None, **how):
    for _ in run.epochs(epochs, steps=steps):
        for batch in loader:
            optimizer.zero_grad()
            run.backward(function, batch, **how)
            optimizer.step()
            after_step(run)


def plain(folder, epochs=13, steps=None, after_step=lambda run: None, lr=0.01, loading=None, **options):
    run = Run(folder, **{"grain": 2} | options)
    model, valid = perceptron(), DataLoader(table(1), batch_size=8)
    optimizer = torch.optim.AdamW(model.parameters(), lr=lr)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5], 0.5)
    seen = {"loss": 0.0}
    loader = DataLoader(table(), batch_size=8, shuffle=True, **loading or {})
    loader = run.prepare(loader, model, optimizer, scheduler, seen=seen)
    run.evaluate(cross_entropy_of(model), valid)
    for _ in run.epochs(epochs, steps=steps):
        seen["loss"] = 0.0
        for batch in loader:
            optimizer.zero_grad()
            seen["loss"] += run.backward(cross_entropy_of(model), batch).item()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            after_step(run)
        scheduler.step()
        run.evaluate(cross_entropy_of(model), valid)
        run.log(train_loss=seen["loss"], luck=random.random() + torch.rand(()).item())
    run.evaluate(cross_entropy_of(model), valid, name="test")
    return model


class Pictures(Dataset):
    def __init__(self):
        self.pixels = torch.randn(ROWS, 2, 4, 4)

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        return self.pixels[index] * random.uniform(0.8, 1.2) + torch.randn(2, 4, 4) * numpy.random.rand(), index % 3


def mix_up(samples):
    pictures, labels = torch.utils.data.default_collate(samples)
    return {"pictures": pictures.lerp(pictures.flip(0), random.random() / 4), "labels": labels}


def convolutions():
    layers = (
        nn.Conv2d(2, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Flatten(),
        nn.Linear(64, 3),
    )
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def augmented(folder, **options):
    """Loading processes for some worker counts, a weighted sampler, batch norm, dict batches and an average model."""
    run = Run(folder, grain=3, **options)
    model = convolutions()
    average = torch.optim.swa_utils.AveragedModel(model)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    sampler = WeightedRandomSampler(torch.arange(ROWS) + 1.0, ROWS, generator=torch.Generator())
    loading = {"num_workers": 2, "persistent_workers": True} if run.workers == 2 else {}
    loader = DataLoader(Pictures(), batch_size=8, sampler=sampler, collate_fn=mix_up, **loading)
    loader = run.prepare(loader, optimizer, model=model, average=average)

    def loss_of(batch):
        labels, scores = batch.pop("labels"), model(batch["pictures"].mul_(2))
        return {"loss": F.cross_entropy(scores, labels), "right": (scores.argmax(1) == labels).sum()}

    train(run, loader, optimizer, loss_of, after_step=lambda _: average.update_parameters(model))


class Tagger(nn.Module):
    """With tied, frozen, unused and seldom used parameters."""

    def __init__(self, dropout=0.2):
        super().__init__()
        self.embed, self.frozen, self.out = nn.Embedding(12, 8), nn.Linear(8, 8), nn.Linear(8, 12)
        self.unused, self.seldom, self.dropout = nn.Linear(8, 8), nn.Parameter(torch.ones(8)), nn.Dropout(dropout)
        self.out.weight = self.embed.weight
        self.frozen.requires_grad_(False)

    def forward(self, batch):
        hidden = self.dropout(self.frozen(self.embed(batch["words"])).tanh())
        rare = batch["words"] == 11
        if rare.any():
            hidden = hidden + rare[..., None] * self.seldom
        return F.cross_entropy(self.out(hidden).flatten(0, 1), batch["tags"].flatten())


def sentences():
    """Of unequal lengths. Several have no tag at all, so that a grain's mean is 0 / 0."""
    words = [torch.randint(11 + (row % 8 == 0), (1 + row * 5 % 9,)) for row in range(ROWS)]
    return [(some, some * 7 % 12 if row % 4 < 2 else torch.full_like(some, -100)) for row, some in enumerate(words)]


def pad(samples):
    words, tags = zip(*samples)
    return {"words": nn.utils.rnn.pad_sequence(words, True), "tags": nn.utils.rnn.pad_sequence(tags, True, -100)}


def count_tags(batch):
    return (batch["tags"] != -100).sum()


def tokens(folder, **options):
    run = Run(folder, grain=2, **options)
    model = Tagger()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    loader = run.prepare(DataLoader(sentences(), batch_size=8, shuffle=True, collate_fn=pad), model, optimizer)
    train(run, loader, optimizer, model, count=count_tags)


class Towers(nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder, self.sharpness = encoder, nn.Parameter(torch.tensor(2.0))
        self.register_buffer("queue", torch.randn(5, 3))

    def encode(self, batch):
        return self.encoder(batch[0]), self.encoder(batch[0].flip(1))

    def contrast(self, first, second):
        loss = F.cross_entropy(first @ torch.cat([second, self.queue]).T * self.sharpness, torch.arange(len(first)))
        self.queue = torch.cat([second.detach(), self.queue])[:5]
        return loss


def contrastive(folder, **options):
    run = Run(folder, grain=2, **options)
    model = Towers(convolutions())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    loader = run.prepare(DataLoader(Pictures(), batch_size=8, shuffle=True), model, optimizer)
    train(run, loader, optimizer, model.encode, whole=model.contrast)


class Recurrent(nn.Module):
    def __init__(self, dropout=0.2):
        super().__init__()
        self.lstm = nn.LSTM(2, 4, 2, dropout=dropout, batch_first=True)

    def forward(self, batch, state):
        out, state = self.lstm(batch[0].view(-1, 3, 2), state)
        return (out[:, -1, 0] - batch[1]).square().mean(), state


def stateful(folder, **options):
    run = Run(folder, grain=2, **options)
    model, windows = Recurrent(), DataLoader(table(), batch_size=8, drop_last=True)
    optimizer = torch.optim.RMSprop(model.parameters())

    def validate(run):
        if run.step % 4 == 0:
            run.evaluate(model, windows, carry=True)

    train(run, run.prepare(windows, model, optimizer), optimizer, model, after_step=validate, carry=True)


class Factors(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(40, 4, sparse=True), nn.EmbeddingBag(9, 4, sparse=True)
        self.mixed, self.out = nn.Embedding(9, 4, sparse=True), nn.Linear(4, 9)
        self.out.weight = self.mixed.weight

    def forward(self, ids):
        hidden = F.dropout(self.users(ids[:, 0]) * self.items(ids[:, 1:]), 0.2, self.training) + self.mixed(ids[:, 1])
        return F.cross_entropy(self.out(hidden), ids[:, 2])


def sparse(folder, **options):
    run = Run(folder, grain=2, **options)
    model = Factors()
    tables, rest = torch.optim.SparseAdam([model.users.weight]), torch.optim.SGD(model.out.parameters(), 0.1)
    items = torch.optim.SGD(model.items.parameters(), 0.1, momentum=0.5)
    loader = DataLoader(list(torch.randint(9, (ROWS, 3))), batch_size=8, shuffle=True)
    loader = run.prepare(loader, model, tables, rest, items)
    for batch in run.steps(loader, 14):
        run.backward(model, batch)
        for optimizer in (tables, rest, items):
            optimizer.step()
            optimizer.zero_grad()


def adversarial(folder, **options):
    """Two losses a step, parameters that are frozen by turns, spectral norm, and a second loader."""
    run = Run(folder, grain=2, **options)
    maker, critic = perceptron(6), nn.utils.parametrizations.spectral_norm(nn.Linear(6, 1))
    making, judging = torch.optim.Adam(maker.parameters()), torch.optim.Adam(critic.parameters())
    real = run.prepare(DataLoader(table(), batch_size=8, shuffle=True), maker, critic, making, judging)
    extra = run.prepare(DataLoader(table(10), batch_size=4, shuffle=True))

    def realism(batch):
        return critic(maker(torch.randn_like(batch[0]))).mean()

    for _ in run.epochs(2):
        for batch in real:
            for optimizer, function in (judging, lambda b: realism(b) - critic(b[0]).mean()), (making, realism):
                critic.requires_grad_(optimizer is judging)
                optimizer.zero_grad()
                run.backward(function, batch)
                optimizer.step()
        for batch in extra:
            making.zero_grad()
            run.backward(lambda b: F.mse_loss(maker(b[0]), b[0]), batch)
            making.step()


def half_precision(folder, **options):
    """The first scale overflows."""
    run = Run(folder, grain=2, **options)
    model, scaler = perceptron(), torch.amp.GradScaler("cpu", init_scale=2.0**20, growth_interval=3)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    loader = run.prepare(DataLoader(table(), batch_size=8, shuffle=True), model, optimizer, scaler)
    for batch in run.steps(loader, 14):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            run.backward(cross_entropy_of(model), batch)
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        run.log(scale=scaler.get_scale())


def accumulating(folder, **options):
    """bfloat16 weights, an update for every third batch, and a layer that thaws."""
    run = Run(folder, grain=2, **options)
    model = perceptron().bfloat16()
    model[0].requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    loader = run.prepare(DataLoader(table(), batch_size=8, shuffle=True), model, optimizer)
    for batch in run.steps(loader, 14):
        run.backward(lambda b: F.cross_entropy(model(b[0].bfloat16()), b[1]), batch)
        if run.step == 2:
            model.requires_grad_(True)
        if run.step % 3 == 0:
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)


def recomputed(folder, **options):
    """Reentrant checkpoints give the shared layer two terms in each pass. The loss leaps, so the units must change."""
    run = Run(folder, grain=2, **options)
    model = nn.ModuleList([perceptron(6)])
    optimizer = torch.optim.Adam(model.parameters())

    def loss_of(batch):
        hidden = batch[0].requires_grad_()
        for _ in range(2):
            hidden = checkpoint(model[0], hidden, use_reentrant=True)
        return F.cross_entropy(hidden, batch[1]) * {7: 1e6, 11: 1e-9}.get(run.step, 1)

    train(run, run.prepare(DataLoader(table(), batch_size=8), model, optimizer), optimizer, loss_of)


def compiled(folder, backend="aot_eager", **options):
    run = Run(folder, grain=2, **options)
    model = torch.compile(perceptron(), backend=backend)
    optimizer = torch.optim.AdamW(model.parameters())
    loader = run.prepare(DataLoader(table(), batch_size=8, shuffle=True), model, optimizer)
    train(run, loader, optimizer, cross_entropy_of(model))


ALL = (
    plain,
    augmented,
    tokens,
    contrastive,
    stateful,
    sparse,
    adversarial,
    half_precision,
    accumulating,
    recomputed,
    compiled,
)
