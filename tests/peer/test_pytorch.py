"""char-lstm against torch.nn.LSTM in float64, from the same weights, with dropout off."""

import json
import math

import machine
import torch
import torch.nn.functional as F
from gradients import gradient_errors, gradients_of
from safetensors.torch import load_file, save_file
from support import ProgramTest, checkpoints, log
from torch import nn

BATCH, WINDOW, HIDDEN = 22, 16, 16


class Model(nn.Module):
    def __init__(self, vocabulary, hidden, layers):
        super().__init__()
        self.lstm = nn.LSTM(vocabulary, hidden, layers, batch_first=True)
        self.fc = nn.Linear(hidden, vocabulary)

    def forward(self, ids, state=None):
        y, state = self.lstm(F.one_hot(ids, self.fc.out_features).double(), state)
        return self.fc(y), tuple(part.detach() for part in state)


class Lars(torch.optim.Optimizer):
    """As in Google's SimCLR: a group that is not `adapted` has no decay either."""

    def __init__(self, groups, lr, decay, trust=0.001, nesterov=False):
        super().__init__(groups, {"lr": lr, "adapted": True})
        self.decay, self.trust, self.nesterov = decay, trust, nesterov

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for w in group["params"]:
                g = w.grad
                if group["adapted"]:
                    g = g + self.decay * w
                    g = g * (self.trust * w.norm() / g.norm())
                v = self.state[w]["v"] = 0.9 * self.state[w].get("v", 0) + group["lr"] * g
                w -= 0.9 * v + group["lr"] * g if self.nesterov else v


def groups(parameters, is_exempt, **exemption):
    parameters = list(parameters)
    exempt = [p for p in parameters if is_exempt(p)]
    return [{"params": [p for p in parameters if not is_exempt(p)]}, {"params": exempt, **exemption}]


def windows(ids, batch=BATCH, window=WINDOW):
    count = (len(ids) - 1) // (batch * window)
    inputs, targets = (ids[ahead : ahead + count * batch * window].view(batch, -1).split(window, 1) for ahead in (0, 1))
    return list(zip(inputs, targets))


def cross_entropy(logits, targets):
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


class AgainstPyTorch(ProgramTest):
    def setUp(self):
        super().setUp()
        machine.be_frugal()
        text = self.text.read_text()
        self.vocabulary = sorted(set(text))
        ids = torch.tensor([self.vocabulary.index(character) for character in text])
        self.training_ids, self.validation_ids = ids[: int(len(ids) * 0.9)], ids[int(len(ids) * 0.9) :]

    def load(self, run, hidden=HIDDEN, layers=2):
        model = Model(len(self.vocabulary), hidden, layers).double()
        model.load_state_dict(load_file(run / "model.safetensors"))
        return model

    def test_gradient_check(self):
        """At the third step, so that carried state counts. With next to no momentum, SGD's moment is the gradient."""
        for hidden, layers, batch, window, grain in [(16, 2, 22, 16, 2), (37, 3, 7, 50, 3), (270, 1, 12, 100, 12)]:
            flags = ["--hidden", hidden, "--layers", layers, "--batch", batch, "--seq-len", window, "--grain", grain]
            flags += ["--dropout", 0, "--clip", 0, "--optimizer", "sgd", "--lr", 0, "--momentum", 1e-20, "--workers", 3]
            run = self.train(f"run{hidden}", *flags, "--stop-after", 3)
            model, state = self.load(run, hidden, layers), None
            for inputs, targets in windows(self.training_ids, batch, window)[:3]:
                logits, state = model(inputs, state)
                loss = cross_entropy(logits, targets)
            loss.backward()
            ours = load_file(checkpoints(run)[-1])
            errors, whole = gradient_errors(ours, gradients_of(model))
            print(f"hidden {hidden}: the worst tensor's error is {max(errors.values()):.1e}")
            self.assertLess(max(errors.values()), 1e-4, errors)
            self.assertAlmostEqual(log(run)[2]["grad_norm"] / whole, 1, places=5)

    def follow(self, name, flags, make_optimizer, clip=5.0, factor=lambda done: 1):
        flags = [*flags.split(), "--steps", 50, "--dropout", 0, "--clip", clip, "--eval-every", 50, "--workers", 3]
        model = self.load(self.train(name, *flags, "--stop-after", 0))
        ours = log(self.train(name, *flags))
        optimizer = make_optimizer(model.parameters())
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        epoch, gaps = windows(self.training_ids), []
        for step in range(50):
            if step % len(epoch) == 0:
                state = None
            inputs, targets = epoch[step % len(epoch)]
            logits, state = model(inputs, state)
            loss = cross_entropy(logits, targets)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
            schedule.step()
            gaps.append(abs(loss.item() - ours[step]["loss"]))
        print(f"{name}: the losses part by {max(gaps):.1e} at most")
        self.assertLess(max(gaps), 1e-4)
        self.assertLess(ours[49]["loss"], ours[0]["loss"] - 0.2)

        inputs, targets = (torch.cat(parts, 1) for parts in zip(*windows(self.validation_ids)))
        logits, _ = model(inputs)
        self.assertAlmostEqual(ours[50]["valid_loss"], cross_entropy(logits, targets).item(), delta=1e-4)
        self.assertAlmostEqual(
            ours[50]["valid_accuracy"], (logits.argmax(2) == targets).double().mean().item(), delta=1e-3
        )

    def test_adam(self):
        self.follow("adam", "", lambda p: torch.optim.Adam(p, 0.01))

    def test_adam_with_decay_and_clipping(self):
        flags = "--weight-decay 0.001 --beta1 0.8 --beta2 0.98 --epsilon 1e-5"
        self.follow("clipped", flags, lambda p: torch.optim.Adam(p, 0.01, (0.8, 0.98), 1e-5, 0.001), clip=0.1)

    def test_adamw_with_warm_up_and_cosine(self):
        self.follow(
            "adamw",
            "--optimizer adamw --weight-decay 0.1 --warmup 5 --schedule cosine",
            lambda p: torch.optim.AdamW(p, 0.01, weight_decay=0.1),
            factor=lambda done: done / 5 if done < 5 else (1 + math.cos(math.pi * (done - 5) / 45)) / 2,
        )

    def test_sgd_with_momentum_clipping_and_a_linear_fall(self):
        self.follow(
            "sgd",
            "--optimizer sgd --lr 0.5 --momentum 0.9 --weight-decay 0.001 --schedule linear",
            lambda p: torch.optim.SGD(p, 0.5, momentum=0.9, weight_decay=0.001),
            clip=0.2,
            factor=lambda done: 1 - done / 50,
        )

    def test_nesterov_with_undecayed_vectors(self):
        self.follow(
            "nesterov",
            "--optimizer sgd --lr 0.5 --momentum 0.9 --nesterov --weight-decay 0.01 --exempt vectors",
            lambda p: torch.optim.SGD(
                groups(p, lambda w: w.dim() == 1, weight_decay=0), 0.5, 0.9, weight_decay=0.01, nesterov=True
            ),
        )

    def test_lars_with_warm_up_and_cosine(self):
        self.follow(
            "lars",
            "--optimizer lars --lr 2 --momentum 0.9 --weight-decay 0.01 --warmup 5 --schedule cosine",
            lambda p: Lars(groups(p, lambda w: w.dim() == 1, adapted=False), 2, 0.01),
            factor=lambda done: done / 5 if done < 5 else (1 + math.cos(math.pi * (done - 5) / 45)) / 2,
        )

    def test_lars_with_nesterov_clipping_and_an_exempt_classifier(self):
        classes = len(self.vocabulary)
        self.follow(
            "lars-nesterov",
            "--optimizer lars --lr 0.5 --momentum 0.9 --nesterov --trust 0.02 --weight-decay 0.01 --exempt fc.*",
            lambda p: Lars(groups(p, lambda w: len(w) == classes, adapted=False), 0.5, 0.01, 0.02, nesterov=True),
            clip=0.1,
        )

    def test_dropout_gradient_matches_the_slope_of_its_own_loss(self):
        """PyTorch cannot draw our masks, but a step's masks are fixed, so the loss can be probed along the gradient."""
        flags = ["--dropout", 0.5, "--clip", 0, "--optimizer", "sgd", "--lr", 0, "--momentum", 0.5, "--steps", 1]
        saved = load_file(checkpoints(self.train("run", *flags))[-1])
        for name in ["lstm.weight_ih_l0", "lstm.weight_hh_l1", "fc.weight"]:
            gradient, losses = saved[f"first_moment/{name}"], []
            for sign in (1, -1):
                weights = load_file(self.folder / "run/model.safetensors")
                weights[name] += sign * 0.05 * gradient / gradient.norm()
                save_file(weights, self.folder / "moved.safetensors")
                losses.append(log(self.train(f"{name}{sign}", *flags, "--init-from", "moved.safetensors"))[0]["loss"])
            self.assertAlmostEqual((losses[0] - losses[1]) / 0.1 / float(gradient.norm()), 1, delta=0.01)

    def test_prediction(self):
        run = self.train("run", "--steps", 100)
        model, prompt = self.load(run), "the res"
        self.assertEqual(json.loads((run / "assets.json").read_text())["vocabulary"], "".join(self.vocabulary))
        found = self.result("predict", "run", "--prompt", prompt, "--lines", 0, "--max-length", 30)["suggestions"]
        for rank, suggestion in enumerate(found):
            ids = torch.tensor([[self.vocabulary.index(c) for c in prompt + suggestion["text"]]])
            scores, targets = model(ids[:, :-1])[0][0, len(prompt) - 1 :].log_softmax(1), ids[0, len(prompt) :]
            self.assertAlmostEqual(suggestion["log_probability"], scores[range(30), targets].sum().item(), delta=1e-3)
            self.assertEqual(scores.argmax(1).equal(targets), rank == 0)
