"""LaMP's test scores on Mulan's bibtex or emotions: ours, our MLP baseline's, and the PyTorch twin's.

    python lamp_scores.py DATA_FOLDER WORK_FOLDER [--program PATH] [--only NAME]

All use one thread and one split, in which every tenth training row validates. WORK_FOLDER keeps finished runs."""

import argparse
import copy
import json
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import lamp_twin as twin
import numpy as np
import torch

BATCH = 32


@dataclass
class Experiment:
    settings: twin.Settings
    lr: float
    epochs: int
    seeds: int


SMALL = {"d_model": 64, "d_inner_hid": 64, "n_layers_enc": 1, "dropout": 0.1, "dec_dropout": 0.1}
EXPERIMENTS = {
    "bibtex": Experiment(twin.Settings("graph", n_layers_dec=1, no_enc_pos_embedding=True, **SMALL), 0.004, 10, 3),
    "emotions": Experiment(twin.Settings("mlp", standardize=True, **SMALL), 0.001, 50, 10),
}


def read_arff(path):
    header, rows = re.split(r"(?m)^@data\s*", path.read_text())
    return header + "@data\n", rows.splitlines()


def split_data(data, folder):
    """Writes the three splits for lockstep, and returns each one's features and labels. The labels come last."""
    header, rows = read_arff(data / f"{data.name}-train.arff")
    splits = {
        "train": [row for i, row in enumerate(rows) if i % 10],
        "valid": rows[::10],
        "test": read_arff(data / f"{data.name}-test.arff")[1],
    }
    names = (data / f"{data.name}.xml").read_text()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{data.name}.xml").write_text(names)
    tables = {}
    for split, rows in splits.items():
        (folder / f"{data.name}-{split}.arff").write_text(header + "".join(f"{row}\n" for row in rows))
        table = np.zeros((len(rows), header.count("@attribute")), np.float32)
        for values, row in zip(table, rows):
            for column, entry in enumerate(row.strip("{}").split(",")):
                values[int(entry.split()[0]) if row[0] == "{" else column] = float(entry.split()[-1])
        features, labels = np.hsplit(table, [-names.count("<label ")])
        tables[split] = features, labels > 0
    return tables


def standardized(tables):
    training = tables["train"][0]
    return {split: ((x - training.mean(0)) / training.std(0), y) for split, (x, y) in tables.items()}


def train_twin(e, tables, seed):
    torch.manual_seed(seed)
    tables = standardized(tables) if e.settings.standardize else tables
    features, labels = tables["train"]
    model = twin.Lamp(e.settings, features.shape[1], torch.tensor(labels))
    optimizer = torch.optim.Adam(model.parameters(), e.lr, (0.9, 0.98))

    def inputs(rows):
        return torch.tensor(rows) if e.settings.encoder == "mlp" else twin.padded(map(np.flatnonzero, rows))

    @torch.no_grad()
    def predict(model, split):
        rows, truth = tables[split]
        batches = (inputs(rows[first : first + BATCH]) for first in range(0, len(rows), BATCH))
        return torch.cat([model.eval()(batch)[0] for batch in batches]).sigmoid().numpy(), truth

    parts = 4 if e.settings.encoder == "graph" else 1  # rows of like length need less padding
    best_score = -1
    for epoch in range(e.epochs):
        for batch in torch.randperm(len(labels))[: len(labels) // BATCH * BATCH].view(-1, BATCH).numpy():
            optimizer.zero_grad()
            for part in np.split(batch[np.count_nonzero(features[batch], 1).argsort()], parts):
                (model.train().loss(inputs(features[part]), torch.tensor(labels[part])) / parts).backward()
            optimizer.step()
        validation = predict(model, "valid")
        thresholds = twin.tuned_thresholds(*validation)
        score = twin.scores(*validation, thresholds)["ebf1"]
        print(f"seed {seed}, epoch {epoch + 1}: valid_ebf1 {score:.4f}", file=sys.stderr)
        if score > best_score:
            best_score, best, best_thresholds = score, copy.deepcopy(model), thresholds
    return twin.scores(*predict(best, "test"), best_thresholds)


def train_ours(e, program, data, run, seed):
    scaling = [] if e.settings.standardize else ["--standardize", "false"]
    command = [program, "train", "lamp", "--data", data, "--out", run, "--seed", seed, "--batch", BATCH, "--lr", e.lr]
    command += ["--epochs", e.epochs, *e.settings.flags(), *scaling]
    command += ["--workers", 1, "--threads", 1, "--quiet", "--json"]
    metrics = json.loads(subprocess.check_output([str(word) for word in command]))["metrics"]
    return {name: metrics[f"test_{name}"] for name in twin.METRICS}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--program", default=Path(__file__).parents[2] / "build/lockstep")
    parser.add_argument("--only", choices=["lockstep", "PyTorch", "MLP"])
    given = parser.parse_args()
    if given.data.name not in EXPERIMENTS:
        parser.error(f"the data's folder must be named {' or '.join(EXPERIMENTS)}")
    torch.set_num_threads(1)
    e, work = EXPERIMENTS[given.data.name], given.work / given.data.name
    baseline = replace(e, settings=replace(e.settings, encoder="mlp", decoder="mlp"))
    tables = split_data(given.data, work / "data")
    trainers = {
        "lockstep": lambda run, seed: train_ours(e, given.program, work / "data", run, seed),
        "PyTorch": lambda run, seed: train_twin(e, tables, seed),
        "MLP": lambda run, seed: train_ours(baseline, given.program, work / "data", run, seed),
    }
    if e.settings.standardize:
        unscaled = replace(e, settings=replace(e.settings, standardize=False))
        trainers["unscaled"] = lambda run, seed: train_ours(unscaled, given.program, work / "data", run, seed)
    print(f"Mean (lowest to highest) of {e.seeds} seeds\n\n| | {' | '.join(twin.METRICS)} |\n|---|---|---|---|---|---|")
    for name in [given.only] if given.only else trainers:
        kept = [work / f"{name}-{seed}.json" for seed in range(e.seeds)]
        for seed, path in enumerate(kept):
            if not path.exists():
                path.write_text(json.dumps(trainers[name](path.with_suffix(""), seed)))
        columns = [[json.loads(path.read_text())[metric] for path in kept] for metric in twin.METRICS]
        cells = [f"{statistics.mean(column):.4f} ({min(column):.4f} to {max(column):.4f})" for column in columns]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
