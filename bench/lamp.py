"""LaMP at the sizes of NUS-WIDE: a step beside PyTorch."""

import random
import statistics
from pathlib import Path

from support import PEER, Figures, pytorch, side_by_side, table

BATCH, WIDTH, HEADS, LAYERS, LABELS, FEATURES = 32, 512, 4, 2, 81, 128
ROWS, ROUNDS = 2000, 3
# Forward and both gradients. In a layer, each label goes through four feed-forward matrices, four of the attention
# between labels, and that attention's two products. The input's one node needs only its value, and each head's part of
# the output matrix.
LAYER = LABELS * (8 * WIDTH * WIDTH + 2 * LABELS * WIDTH) + 2 * WIDTH * WIDTH
STEP_FLOPS = BATCH * (6 * LAYERS * LAYER + 4 * FEATURES * WIDTH)


def write_vectors(path: Path, rows: int = ROWS) -> Path:
    """The Extreme Classification format, with two labels in a row."""
    chance = random.Random(0)
    lines = [f"{rows} {FEATURES} {LABELS}"]
    for _ in range(rows):
        labels = ",".join(map(str, sorted(chance.sample(range(LABELS), 2))))
        lines.append(" ".join([labels, *(f"{feature}:{chance.gauss(0, 1):.4f}" for feature in range(FEATURES))]))
    path.write_text("\n".join(lines) + "\n")
    return path


def steps(build: Path, scratch: Path, peak: float) -> None:
    """The run validates once, so that the best weights take their memory too."""
    data = write_vectors(scratch / "vectors.txt")
    flags = "--stop-after 10 --eval-every 10 --val-frac 0.02 --device cpu --workers 2 --json --quiet"
    found: dict[str, list[Figures]] = {}
    for number in range(ROUNDS):
        paths = ["--data", str(data), "--out", str(scratch / f"lamp-{number}")]
        contestants = {"lockstep, 2 workers": [str(build / "lockstep"), "train", "lamp", *paths, *flags.split()]}
        for count in ["threads", "processes"] if PEER.exists() else []:
            contestants[f"PyTorch, 2 {count}"] = pytorch("lamp", f"--{count} 2")
        for name, command in contestants.items():
            found.setdefault(name, []).extend(side_by_side(command))
    seconds = {name: statistics.median(run["step_seconds"] for run in runs) for name, runs in found.items()}
    memory = {name: statistics.median(run["peak_mib"] for run in runs) for name, runs in found.items()}
    rows = []
    for name, runs in found.items():
        times = [run["step_seconds"] for run in runs]
        share = f"{STEP_FLOPS / seconds[name] / (2e9 * peak):.0%}" if peak else "-"
        rows.append(
            f"{name} | {seconds[name]:.3f} | {min(times):.3f} to {max(times):.3f} | {share} | {memory[name]:.0f}"
        )
    table("LaMP | Seconds a step | Range | Share of the FMA peak | MiB", rows)
    print(f"\nA step needs {STEP_FLOPS / 1e9:.1f} GFLOP.")
    ours, *peers = found
    if peers:
        ratio = min(seconds[name] for name in peers) / seconds[ours]
        part = memory[ours] / min(memory[name] for name in peers)
        print(f"The PyTorch ratio is {ratio:.2f}, in {part:.0%} of the memory of PyTorch's smaller run.")
