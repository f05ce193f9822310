"""LaMP at the sizes of NUS-WIDE: a step beside PyTorch, and the loading of all its rows."""

import random
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from support import TWO_WORKERS, beside_pytorch, side_by_side, step_table, table, training

BATCH, WIDTH, LAYERS, LABELS, FEATURES = 32, 512, 2, 81, 128
ROWS, ALL_ROWS, ROUNDS = 2000, 269_648, 3
# Forward and both gradients. In a layer, each label goes through four feed-forward matrices, four of the attention
# between labels, and that attention's two products. The input's one node needs only its value, and each head's part of
# the output matrix.
LAYER = LABELS * (8 * WIDTH * WIDTH + 2 * LABELS * WIDTH) + 2 * WIDTH * WIDTH
STEP_FLOPS = BATCH * (6 * LAYERS * LAYER + 4 * FEATURES * WIDTH)


def draw() -> Iterator[tuple[list[str], list[int]]]:
    """Each row's numbers, and its two labels."""
    chance = random.Random(0)
    for _ in range(ROWS):
        yield [f"{chance.gauss(0, 1):.6f}" for _ in range(FEATURES)], sorted(chance.sample(range(LABELS), 2))


def spellings(count: int) -> dict[str, dict[str, tuple[str, list[str]]]]:
    """For each format, its files' headers and rows."""
    rows = list(draw())
    features, labels = [f"v{i}" for i in range(FEATURES)], [f"tag{i}" for i in range(LABELS)]
    attributes = [f"{name} numeric" for name in features] + [f"{name} {{0,1}}" for name in labels]
    arff = "".join([f"@relation 'tags: -C -{LABELS}'\n", *(f"@attribute {a}\n" for a in attributes), "@data\n"])
    dense = [",".join(x + [str(int(label in y)) for label in range(LABELS)]) for x, y in rows]
    sparse = [[*enumerate(x), *((FEATURES + label, "1") for label in y)] for x, y in rows]
    extreme = [" ".join([",".join(map(str, y)), *(f"{i}:{value}" for i, value in enumerate(x))]) for x, y in rows]
    return {
        "dense ARFF": {"train.arff": (arff, dense)},
        "sparse ARFF": {"train.arff": (arff, ["{" + ",".join(f"{i} {v}" for i, v in row) + "}" for row in sparse])},
        "CSV": {"train.csv": (",".join(features + labels) + "\n", dense)},
        "Extreme Classification": {"train.txt": (f"{count} {FEATURES} {LABELS}\n", extreme)},
        "LaMP's text files": {
            "train_inputs.txt": ("", [" ".join(x) for x, _ in rows]),
            "train_labels.txt": ("", [" ".join(labels[label] for label in y) for _, y in rows]),
        },
    }


def write(folder: Path, files: dict[str, tuple[str, list[str]]], count: int) -> Path:
    folder.mkdir()
    for name, (header, rows) in files.items():
        with (folder / name).open("w") as file:
            file.write(header)
            file.writelines(f"{rows[i % len(rows)]}\n" for i in range(count))
    return folder


def loading(build: Path, scratch: Path) -> None:
    """The model is tiny and takes no step, so nearly all is the data's."""
    rows = []
    for name, files in spellings(ALL_ROWS).items():
        data = write(scratch / "all-rows", files, ALL_ROWS)
        flags = "--preset tiny --stop-after 0 --device cpu --workers 1 --overwrite" + " --labels tag*" * (name == "CSV")
        times = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            (run,) = side_by_side(training(build, "lamp", data, scratch / "loaded", flags))
            times.append(time.perf_counter() - start)
        size = sum(path.stat().st_size for path in data.iterdir()) / (1 << 20)
        rows.append(f"{name} | {size:.0f} | {statistics.median(times):.1f} | {run['peak_mib']:.0f}")
        shutil.rmtree(data)
    table("Format | Text, MiB | Start, s | Peak, MiB", rows)


def steps(build: Path, scratch: Path, peak: float) -> None:
    """The run validates in mid-course, so that the best weights take their memory too."""
    data = write(scratch / "vectors", spellings(ROWS)["Extreme Classification"], ROWS)
    flags = f"--stop-after 10 --eval-every 6 --val-frac 0.02 {TWO_WORKERS}"
    found = beside_pytorch(
        "lamp", lambda number: training(build, "lamp", data, scratch / f"lamp-{number}", flags), ROUNDS
    )
    step_table("LaMP", found, lambda _: STEP_FLOPS, peak, places=3)
    print(f"\nA step needs {STEP_FLOPS / 1e9:.1f} GFLOP.")
