"""lamp against its PyTorch twin in float64, from the same weights, and its scores against scikit-learn's."""

import json
import math
from dataclasses import replace
from itertools import product

import draws
import lamp_twin as twin
import machine
import numpy as np
import torch
from gradients import gradient_errors, gradients_of
from lamp_twin import Settings
from safetensors.torch import load_file
from sklearn import metrics
from support import ProgramTest, checkpoints, log
from torch import nn

FEATURES, LABELS, BATCH = 20, 9, 7
ROWS = {"train": 60, "valid": 90, "test": 110}
FOR_DROPOUT = 2 << 28
FEATURE_NAMES, LABEL_NAMES = [f"w{i}" for i in range(FEATURES)], [f"tag{i}" for i in range(LABELS)]


class Data:
    """Label i goes with feature i. The upper labels never meet the lower ones, so the prior mask forbids something.
    Some rows have no label, and no held-out row has the last one."""

    def __init__(self, folder, kind):
        self.folder, self.kind, self.features, self.labels = folder / kind, kind, {}, {}
        self.folder.mkdir()
        self.chance = np.random.RandomState(1)
        for split, count in ROWS.items():
            present = self.chance.rand(count, FEATURES) < 0.3
            side = (np.arange(LABELS) < 4) == present[:, -1:]
            labels = side & (present[:, :LABELS] ^ (self.chance.rand(count, LABELS) < 0.1))
            labels[:, -1] &= split == "train"
            (self.write_words if kind == "words" else self.write_arff)(split, present, labels)

    def write_arff(self, split, present, labels):
        noise = self.chance.randn(*present.shape).round(1) / 4 if self.kind == "numbers" else 0
        self.features[split], self.labels[split] = present + noise, labels
        lines = [f"@relation 'made: -C {LABELS}'", *(f"@attribute {name} {{0,1}}" for name in LABEL_NAMES)]
        lines += [*(f"@attribute {name} numeric" for name in FEATURE_NAMES), "@data"]
        lines += [",".join(f"{value:g}" for value in row) for row in np.hstack([labels, self.features[split]])]
        (self.folder / f"{split}.arff").write_text("\n".join(lines) + "\n")

    def write_words(self, split, present, labels):
        """Here every row has a word and a label, as upstream's files do, and words repeat."""
        kept = present.any(1) & labels.any(1)
        self.features[split] = [self.chance.choice(np.flatnonzero(row), row.sum() + 2) for row in present[kept]]
        self.labels[split] = labels[kept]
        files = [
            ("inputs", FEATURE_NAMES, self.features[split]),
            ("labels", LABEL_NAMES, map(np.flatnonzero, labels[kept])),
        ]
        for file, names, rows in files:
            lines = (" ".join(names[i] for i in row) + "\n" for row in rows)
            (self.folder / f"{split}_{file}.txt").write_text("".join(lines))

    def batch(self, s, split, rows=None):
        rows = range(len(self.labels[split])) if rows is None else rows
        features, labels = [self.features[split][row] for row in rows], torch.tensor(self.labels[split][list(rows)])
        if s.standardize:
            features = (features - self.features["train"].mean(0)) / self.features["train"].std(0)
        if s.encoder == "mlp":
            return torch.tensor(np.array(features), dtype=torch.float64), labels
        return twin.padded(features if self.kind == "words" else map(np.flatnonzero, features)), labels


class OurDropout(nn.Module):
    """Drops what ls_dropout_args in kernels.h defines, for up to 64 columns. The sites count up in the order of use."""

    def __init__(self, rate, place):
        super().__init__()
        self.rate, self.place = rate, place

    def forward(self, x):
        if not self.training:
            return x
        rows = x.transpose(1, 2) if x.dim() == 4 else x  # attention has a row for each query and head
        samples, cols = len(x), rows.shape[-1]
        site = FOR_DROPOUT | self.place["site"]
        self.place["site"] += 1
        words = [
            draws.word(0, self.place["step"], site, sample, 4 * (16 * row + col % 16) + col // 16)
            for sample, row, col in product(range(samples), range(rows[0].numel() // cols), range(cols))
        ]
        kept = (torch.tensor(words).view(rows.shape) >> 8) / (1 << 24) >= self.rate
        return x * (kept.transpose(1, 2) if x.dim() == 4 else kept) / (1 - self.rate)


class OneKeyDropout(OurDropout):
    """Where a label has one key, its row has a column for each head."""

    def forward(self, weights):
        return weights * super().forward(torch.ones_like(weights[..., 0]).mT).mT[..., None]


def use_our_dropout(model, step):
    s = model.s
    one_key = s.encoder == "mlp" or bool(s.enc_transform)
    place = {"step": step, "site": (s.decoder == "graph" and not one_key) << 20}  # the first queries have a stage
    for path, module in list(model.named_modules()):
        if isinstance(module, (nn.Dropout, OurDropout)):
            parent, name = path.rsplit(".", 1)
            alone = one_key if "enc_attn" in path else "decoder" in path and s.label_mask == "inveye"
            kind = OneKeyDropout if alone and name == "drop_weights" else OurDropout
            rate = module.p if isinstance(module, nn.Dropout) else module.rate
            setattr(model.get_submodule(parent), name, kind(rate, place))


BAG = Settings("graph", no_enc_pos_embedding=True)
DROPOUT = {"dropout": 0.25, "dec_dropout": 0.375}


class AgainstTheTwin(ProgramTest):
    def setUp(self):
        super().setUp()
        machine.be_frugal()
        self.data = {kind: Data(self.folder, kind) for kind in ["numbers", "bag", "words"]}

    def training(self, out, s, *flags, data):
        command = ["train", "lamp", "--data", data.folder, "--out", out, *s.flags(), "--batch", BATCH, "--grain", 2]
        return [*command, "--workers", 3, *flags]

    def load(self, s, data, path, prefix=""):
        model = twin.Lamp(s, FEATURES, torch.tensor(data.labels["train"])).double()
        weights = {name.removeprefix(prefix): t for name, t in load_file(path).items() if name.startswith(prefix)}
        positions = weights.pop("encoder.position_enc.weight", None)
        if positions is not None:
            self.assertLess((positions[1:] - twin.sinusoids(len(positions) - 1, s.d_model)).abs().max(), 1e-6)
        model.load_state_dict({name: t.squeeze(2) if t.dim() == 3 else t for name, t in weights.items()})
        return model

    def samples(self, data, step):
        return draws.Step({"seed": 0, "batch": BATCH}, [len(data.labels["train"])], step).samples

    def check_gradient(self, kind, s):
        """From trained weights, so that the norms' are not all 1 and 0. SGD's first moment is the gradient."""
        data, name = self.data[kind], f"run{len(list(self.folder.iterdir()))}"
        start = self.train(f"{name}-start", s, "--steps", 5, "--lr", 0.02, "--eval-every", 0, data=data)
        flags = ["--init-from", start, "--optimizer", "sgd", "--lr", 0, "--momentum", 0.5, "--stop-after", 1]
        run = self.train(name, s, *flags, data=data)
        model = self.load(s, data, start / "model.safetensors")
        if s.dropout:
            use_our_dropout(model, 1)
        loss = model.loss(*data.batch(s, "train", self.samples(data, 1)))
        loss.backward()
        errors, whole = gradient_errors(load_file(checkpoints(run)[-1]), gradients_of(model))
        self.assertLess(max(errors.values()), 1e-4, errors)
        self.assertAlmostEqual(log(run)[0]["loss"], loss.item(), places=5)
        self.assertAlmostEqual(log(run)[0]["grad_norm"] / whole, 1, places=5)
        return max(errors.values())

    def check_gradients(self, cases):
        errors = []
        for kind, s in cases:
            with self.subTest(kind=kind, flags=" ".join(s.flags())):
                errors.append(self.check_gradient(kind, s))
        print(f"{len(errors)} models: the worst tensor's error is {max(errors, default=math.nan):.1e}")

    def test_gradient_check(self):
        encoders = [("numbers", Settings("mlp")), ("words", Settings("graph")), ("bag", BAG)]
        cases = [(kind, replace(s, label_mask=mask)) for kind, s in encoders for mask in ["prior", "none", "inveye"]]
        for change in [
            {"int_preds": True},
            {"int_preds": True, "int_pred_weight": 0.7, "no_dec_self_att": True, "n_layers_dec": 3},
            {"n_head": 1},
            {"n_head": 1, "label_mask": "inveye"},
            {"n_head": 3, "n_head2": 5, "d_model": 37, "d_inner_hid": 70},
        ]:
            cases += [(kind, replace(s, **change)) for kind, s in encoders[:2]]
        for pooling, decoder in product(["sum", "mean"], ["graph", "mlp"]):
            cases.append(("words", Settings("graph", decoder, enc_transform=pooling)))
        self.check_gradients([*cases, ("numbers", Settings("mlp", "mlp")), ("bag", Settings("mlp", standardize=True))])

    def test_gradient_check_with_our_dropout(self):
        """The twin decides where dropout acts and at which rate, and takes only the draws from us."""
        self.check_gradients(
            [
                ("words", Settings("graph", int_preds=True, **DROPOUT)),
                ("bag", replace(BAG, enc_transform="mean", label_mask="none", **DROPOUT)),
                ("numbers", Settings("mlp", label_mask="inveye", **DROPOUT)),
                ("numbers", Settings("mlp", n_head=1, **DROPOUT)),
                ("numbers", Settings("mlp", "mlp", **DROPOUT)),
            ]
        )

    def test_initial_values_are_drawn_alike(self):
        """A tensor's spread shows its scale, and its fourth moment tells uniform from normal."""
        data = self.data["bag"]
        torch.manual_seed(0)
        for s in [replace(BAG, d_model=256, d_inner_hid=400, n_head=4), Settings("mlp", "mlp", d_model=600)]:
            run = self.train(s.decoder, s, "--stop-after", 0, data=data)
            ours = self.load(s, data, run / "model.safetensors").state_dict()
            for name, theirs in twin.Lamp(s, FEATURES, torch.tensor(data.labels["train"])).state_dict().items():
                for power in [2, 4] if theirs.numel() > 100 else []:
                    a, b = (float((t**power).mean() ** (1 / power)) for t in [ours[name], theirs])
                    self.assertAlmostEqual(a, b, delta=3 * b / math.sqrt(theirs.numel()), msg=name)

    def test_an_epoch_of_adam(self):
        data, s, steps = self.data["bag"], replace(BAG, int_preds=True), ROWS["train"] // BATCH
        flags = ["--epochs", 1, "--lr", 0.01]
        model = self.load(s, data, self.train("run", s, *flags, "--stop-after", 0, data=data) / "model.safetensors")
        ours = log(self.train("run", s, *flags, data=data))
        optimizer = torch.optim.Adam(model.parameters(), 0.01, (0.9, 0.98))
        for step in range(steps):
            optimizer.zero_grad()
            loss = model.loss(*data.batch(s, "train", self.samples(data, step + 1)))
            loss.backward()
            optimizer.step()
            self.assertAlmostEqual(ours[step]["loss"], loss.item(), delta=1e-5)
        model.s = replace(s, int_preds=False)
        self.assertAlmostEqual(ours[steps]["valid_loss"], model.loss(*data.batch(s, "valid")).item(), delta=1e-5)

    def predicted(self, file, *flags):
        lines = self.call("predict", "run", "--data", file, "--top-k", LABELS, "--json", *flags).stdout.splitlines()
        rows = [{item["label"]: item["probability"] for item in json.loads(line)["labels"]} for line in lines]
        return np.array([[row[name] for name in LABEL_NAMES] for row in rows], np.float32)

    def test_predicted_probabilities(self):
        for kind, s, file in [
            ("numbers", Settings("mlp", **DROPOUT), "test.arff"),
            ("numbers", Settings("mlp", "mlp", standardize=True, **DROPOUT), "test.arff"),
            ("bag", replace(BAG, int_preds=True, **DROPOUT), "test.arff"),
            ("words", Settings("graph", **DROPOUT), "test_inputs.txt"),
        ]:
            data = self.data[kind]
            run = self.train("run", s, "--epochs", 12, "--lr", 0.01, "--overwrite", data=data)
            logits, _ = self.load(s, data, run / "model.safetensors").eval()(data.batch(s, "test")[0])
            ours = self.predicted(data.folder / file, "--micro-batch", 13)
            self.assertLess(abs(ours - logits.sigmoid().detach().numpy()).max(), 1e-5, kind)
            self.assertGreater(ours.std(0).max(), 0.01)

    def test_scores_and_thresholds(self):
        data = self.data["numbers"]
        flags = ["--epochs", 30, "--lr", 0.02]
        trained = self.result(*self.training("run", Settings("mlp"), *flags, data=data))
        self.assertLess(trained["best_step"], trained["steps"])
        chosen = {}
        for weights in ["best", "last"]:
            found = {split: self.predicted(data.folder / f"{split}.arff", "--weights", weights) for split in ROWS}
            chosen[weights] = thresholds = twin.tuned_thresholds(found["valid"], data.labels["valid"])
            for split in ["valid", "test"]:
                ours = self.result("eval", "run", "--split", split, "--weights", weights)["metrics"]
                self.assertEqual(ours.items() <= trained["metrics"].items(), weights == "best")
                for name, expected in twin.scores(found[split], data.labels[split], thresholds).items():
                    self.assertEqual(ours[f"{split}_{name}_threshold"], thresholds[name])
                    self.assertAlmostEqual(ours[f"{split}_{name}"], expected, places=13)
                    said = found[split] >= np.float32(thresholds[name])
                    self.assertAlmostEqual(
                        ours[f"{split}_{name}"], scikit_learn(name, data.labels[split], said), places=13
                    )
        self.assertNotEqual(chosen["best"], chosen["last"])
        self.assertGreater(len(set(chosen["best"].values())), 1)
        self.assertEqual(
            trained["metrics"]["valid_ebf1"], max(line.get("valid_ebf1", 0) for line in log(self.folder / "run"))
        )


def scikit_learn(name, truth, said):
    """With NaN for an F1 of 0 / 0, it too leaves that row or label out of the mean."""
    if name == "acc":
        return metrics.accuracy_score(truth, said)
    if name == "ha":
        return 1 - metrics.hamming_loss(truth, said)
    average = {"ebf1": "samples", "mif1": "micro", "maf1": "macro"}[name]
    return metrics.f1_score(truth, said, average=average, zero_division=np.nan)
