"""simclr and moco against torchvision's ResNet in float64, in one process that has the whole batch."""

import copy
import json
import math
from collections import OrderedDict
from itertools import pairwise

import draws
import machine
import numpy as np
import torch
import torch.nn.functional as F
from gradients import gradient_errors, gradients_of
from safetensors.torch import load_file, save_file
from support import ProgramTest, checkpoints, log
from torch import nn
from torchvision import models

IMAGES, HELD_OUT, CLASSES, SIDE = 48, 70, 10, 32
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
FLIP_SITE, FLIP_ELEMENT = (1 << 16) + 1, 0
FLIPS_ONLY = ["--crop-area", 1, "--jitter-p", 0, "--grey-p", 0, "--blur-p", 0, "--normalize", "imagenet"]


def encoder(s):
    """torchvision's own, with its layers made again at our width."""
    with torch.device("meta"):
        net = getattr(models, s["arch"])()
    block, net.inplanes = type(net.layer1[0]), s["width"]
    if s["stem"] == "imagenet":
        net.conv1 = nn.Conv2d(3, s["width"], 7, 2, 3, bias=False)
    else:
        net.conv1, net.maxpool = nn.Conv2d(3, s["width"], 3, 1, 1, bias=False), nn.Identity()
    net.bn1, net.fc = nn.BatchNorm2d(s["width"]), nn.Identity()
    for i in range(4):
        blocks = len(getattr(net, f"layer{i + 1}"))
        setattr(net, f"layer{i + 1}", net._make_layer(block, s["width"] << i, blocks, 2 if i else 1))
    return net


def twin(recipe, s, tensors, prefix=""):
    net = encoder(s)
    d, out = net.inplanes, s["projection-dim"]
    if s["supervised"] or recipe == "moco" and not s["mlp"]:
        net.fc = nn.Linear(d, CLASSES if s["supervised"] else out)
    elif recipe == "moco":
        net.fc = nn.Sequential(nn.Linear(d, d), nn.ReLU(), nn.Linear(d, out))
    else:
        layers = {"W1": nn.Linear(d, d), "BN1": nn.BatchNorm1d(d), "relu": nn.ReLU()}
        net.fc = nn.Sequential(OrderedDict(layers | {"W2": nn.Linear(d, out), "BN2": nn.BatchNorm1d(out)}))
    net.double().load_state_dict(part(tensors, prefix))
    return net


def part(tensors, prefix):
    named = {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
    return {name.replace("projection_head", "fc"): t for name, t in named.items()}


def in_groups(net, views, group):
    """Also gives each buffer's mean over the groups, each of which moves it from where it was."""
    bounds = [*range(0, len(views) - group + 1, group), len(views)]
    before, outputs, moved = dict(net.named_buffers()), [], []
    for first, end in pairwise(bounds):
        moved.append(copy.deepcopy(before))
        outputs.append(torch.func.functional_call(net, moved[-1], views[first:end]))
    return torch.cat(outputs), {name: sum(buffers[name] for buffers in moved) / len(moved) for name in before}


def view_order(seed, step, stage, view, count):
    return torch.tensor([draws.place(seed, step, stage, count, i, site=view) if view else i for i in range(count)])


class Twins(ProgramTest):
    def setUp(self):
        super().setUp()
        machine.be_frugal()
        chance, count = np.random.RandomState(1), IMAGES + HELD_OUT
        self.labels = torch.arange(count) % CLASSES
        coarse = chance.rand(CLASSES, 3, 4, 4)[self.labels] * 60 + chance.rand(count, 3, 4, 4) * 100
        pixels = (coarse.repeat(8, 2).repeat(8, 3) + chance.rand(count, 3, SIDE, SIDE) * 95).astype(np.uint8)
        rows = np.hstack([self.labels.numpy().astype(np.uint8)[:, None], pixels.reshape(count, -1)])
        self.write("cifar/data_batch_1.bin", rows[:IMAGES].tobytes())
        self.write("cifar/test_batch.bin", rows[IMAGES:].tobytes())
        self.images = ((torch.tensor(pixels) / 255 - MEAN[:, None, None]) / DEVIATION[:, None, None]).double()

    def training(self, out, recipe, *flags, data=None):
        return ["train", recipe, "--data", "cifar", "--val-frac", 0, "--out", out, *FLIPS_ONLY, *flags]

    def settings(self, run):
        return json.loads((run / "run.json").read_text())["experiment"]

    def views(self, s, step, samples, view):
        key = s["seed"] ^ view << 53
        flips = [draws.word(key, step, draws.FOR_SAMPLE | FLIP_SITE, n, FLIP_ELEMENT) < 1 << 31 for n in samples]
        return torch.stack([self.images[n].flip(2) if flip else self.images[n] for n, flip in zip(samples, flips)])


class Gradients(Twins):
    def step_of_the_twin(self, recipe, s, state, step):
        """Gives the net with its gradients, the loss, the running statistics, and MoCo's keys."""
        batch, net, keys = s["batch"], twin(recipe, s, state, "weights/"), None
        epoch, number = divmod(step - 1, IMAGES // batch)
        samples = [draws.place(s["seed"], epoch, 0, IMAGES, number * batch + i) for i in range(batch)]

        def encode(net, stage, views):
            order = [view_order(s["seed"], step, stage, view, batch) + i * batch for i, view in enumerate(views)]
            images = torch.cat([self.views(s, step, samples, view) for view in views])
            z, statistics = in_groups(net, images[torch.cat(order)], s["grain"])
            return z[torch.cat(order).argsort()], statistics

        if s["supervised"]:
            z, statistics = encode(net, 0, [0])
            loss = F.cross_entropy(z, self.labels[samples])
        elif recipe == "simclr":
            z, statistics = encode(net, 0, [0, 1])
            logits = F.normalize(z) @ F.normalize(z).T / s["temperature"]
            logits = logits.masked_fill(torch.eye(2 * batch, dtype=torch.bool), -math.inf)
            loss = F.cross_entropy(logits, torch.arange(2 * batch).roll(batch))
        else:
            other, copied = copy.deepcopy(net), part(state, "state/encoder_k.")
            self.assertLessEqual(dict(net.named_parameters()).keys(), copied.keys())
            other.load_state_dict(copied, strict=False)
            keys = F.normalize(encode(other, 0, [0, 1] if s["symmetric"] else [1])[0]).detach()
            z, statistics = encode(net, 1, [0, 1] if s["symmetric"] else [0])
            positives = (F.normalize(z) * keys.roll(batch, 0)).sum(1, True)
            logits = torch.cat([positives, F.normalize(z) @ state["state/queue"].double().T], 1) / s["temperature"]
            loss = F.cross_entropy(logits, torch.zeros(len(z), dtype=torch.long), reduction="sum") / batch
        loss.backward()
        return net, loss.item(), statistics, keys

    def start(self, recipe, flags):
        """No norm is left at 1 and 0. Each block's last is small, or a deep net would magnify float32's errors."""
        weights = load_file(self.train("start", recipe, *flags, 0) / "model.safetensors")
        last, chance = "bn3" if "layer1.0.bn3.bias" in weights else "bn2", torch.Generator().manual_seed(0)
        for name, t in sorted(weights.items()):
            layer, kind = name.rsplit(".", 1)
            if kind in ("weight", "bias") and f"{layer}.running_var" in weights:
                t += torch.rand(len(t), generator=chance) * 0.4 - 0.2
                t *= 0.25 if last in name else 1
        save_file(weights, self.folder / "start.safetensors")
        return ["--init-from", "start.safetensors"]

    def check_step(self, recipe, words, step):
        """With next to no momentum, SGD's moment is the gradient."""
        flags = [*words.split(), "--optimizer", "sgd", "--momentum", 1e-20, "--lr", 0.003, "--weight-decay", 0]
        flags += ["--projection-dim", 10, "--warmup", 0, "--workers", 4, "--overwrite", "--stop-after"]
        flags = [*self.start(recipe, flags), *flags]
        before = load_file(checkpoints(self.train("run", recipe, *flags, step - 1))[-1])
        run = self.train("run", recipe, *flags, step)
        s, after = self.settings(run), load_file(checkpoints(run)[-1])
        net, loss, statistics, keys = self.step_of_the_twin(recipe, s, before, step)
        errors, _ = gradient_errors(part(after, ""), gradients_of(net))
        self.assertLess(max(errors.values()), 1e-4, max(errors, key=errors.get))
        self.assertAlmostEqual(log(run)[-1]["loss"], loss, delta=2e-5)
        for name, expected in statistics.items():
            torch.testing.assert_close(part(after, "weights/")[name].double(), expected.double(), atol=1e-5, rtol=1e-5)
        self.assertEqual(after["weights/bn1.num_batches_tracked"], step)
        if keys is not None:
            self.check_moco_state(s, before, after, keys, step)
        return max(errors.values())

    def check_moco_state(self, s, before, after, keys, step):
        queue, m = before["state/queue"].clone(), s["queue-momentum"]
        queue[(torch.arange(len(keys)) + (step - 1) * len(keys)) % len(queue)] = keys.float()
        torch.testing.assert_close(after["state/queue"], queue, atol=2e-5, rtol=0)
        for name in part(after, "first_moment/"):
            key = f"state/encoder_k.{name}"
            expected = m * before[key] + (1 - m) * after[f"weights/{name}"]
            torch.testing.assert_close(after[key], expected, atol=1e-7, rtol=1e-6)

    def test_gradient_check(self):
        """Each case is one in which no ReLU or pooling chooses otherwise in float32."""
        errors = []
        for recipe, words, step in [
            ("simclr", "--width 4 --batch 16 --bn-group 8 --stem imagenet", 5),
            ("simclr", "--width 5 --batch 16 --bn-group 8 --stem imagenet --gradient-caching on --temperature 0.1", 2),
            ("simclr", "--width 9 --batch 11 --bn-group 8 --stem imagenet", 2),
            ("simclr", "--width 3 --batch 32 --bn-group 16 --stem imagenet --model resnet34", 2),
            ("simclr", "--width 2 --batch 32 --bn-group 16 --stem imagenet --model resnet50", 2),
            ("simclr", "--width 2 --batch 18 --bn-group 4 --supervised", 3),
            ("moco", "--width 2 --batch 16 --bn-group 4 --queue-momentum 0.5", 4),
            ("moco", "--width 2 --batch 18 --bn-group 4 --queue-size 41 --queue-momentum 0.7 --mlp", 3),
            ("moco", "--width 2 --batch 10 --bn-group 4 --symmetric", 3),
        ]:
            with self.subTest(recipe=recipe, flags=words):
                errors.append(self.check_step(recipe, words, step))
        print(f"{len(errors)} models: the worst tensor's error is {max(errors, default=math.nan):.1e}")


class Encoders(Twins):
    def embeddings(self, data="cifar"):
        self.call("predict", "run", "--data", data, "--out", "features.npy")
        return torch.tensor(np.load(self.folder / "features.npy")).double()

    def test_the_encoder_loads_into_torchvision(self):
        """As docs/contrastive.md does it."""
        few = self.write("few/test_batch.bin", (self.folder / "cifar/data_batch_1.bin").read_bytes()[: 3 * 3073])
        for recipe, model, stem in [("simclr", "resnet18", "small"), ("moco", "resnet50", "imagenet")]:
            flags = ["--model", model, "--stem", stem, "--batch", 4, "--lr", 1e-5, "--stop-after", 1, "--overwrite"]
            weights = load_file(self.train("run", recipe, *flags) / "model.safetensors")
            net = getattr(models, model)()
            spread = weights["layer3.0.conv1.weight"].std() / net.layer3[0].conv1.weight.std()
            self.assertAlmostEqual(spread.item(), 1, delta=0.02)
            if stem == "small":
                net.conv1, net.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
            net.fc = nn.Identity()
            net.load_state_dict({name: t for name, t in weights.items() if not name.startswith(("fc.", "projection"))})
            expected = net.eval()(self.images[:3].float())
            self.assertLess((self.embeddings(few) - expected).norm() / expected.norm(), 1e-5)

    def probe(self, known, optimiser, epochs):
        """Here an epoch is one batch, which is short."""
        layer = nn.Linear(known.shape[1], CLASSES).double()
        nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)
        optimiser = optimiser(layer.parameters())
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
        for _ in range(epochs):
            optimiser.zero_grad()
            (F.cross_entropy(layer(known), self.labels[:IMAGES], reduction="sum") / 256).backward()
            optimiser.step()
            schedule.step()
        return layer

    def test_the_scores(self):
        self.train("run", "simclr", "--width", 3, "--batch", 12, "--steps", 40, "--lr", 0.1)
        features, labels = self.embeddings(), self.labels[IMAGES:]
        spread = features[:IMAGES].var(0, False)
        standard = (features - features[:IMAGES].mean(0)) / (spread + 1e-4 * spread.mean()).sqrt()
        cosines, places = (F.normalize(features[IMAGES:]) @ F.normalize(features[:IMAGES]).T).topk(20)
        votes = (F.one_hot(self.labels[places]) * (cosines / 0.1).exp()[..., None]).sum(1)
        for words, x, optimiser in [
            ("", standard, lambda p: torch.optim.SGD(p, 0.1, 0.9, nesterov=True)),
            (
                "--finetune-lr 2 --finetune-weight-decay 0.01",
                features,
                lambda p: torch.optim.SGD(p, 2, 0.9, 0, 0.01, True),
            ),
            ("--finetune-optimiser adam", standard, lambda p: torch.optim.Adam(p, 0.001)),
        ]:
            top = self.probe(x[:IMAGES], optimiser, 100)(x[IMAGES:]).topk(5).indices == labels[:, None]
            hits = {"knn_accuracy": votes.argmax(1) == labels, "linear_accuracy": top[:, 0], "linear_top5": top.any(1)}
            ours = self.result("eval", "run", "--split", "test", "--knn-k", 20, "--workers", 4, *words.split())[
                "metrics"
            ]
            for name, hit in hits.items():
                self.assertAlmostEqual(ours[f"test_{name}"], hit.double().mean().item(), msg=f"{name} {words}")
            self.assertTrue(0.15 < ours["test_linear_accuracy"] < 1, ours)
