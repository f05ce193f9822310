"""SimCLR with ResNet-18 on images of 32 x 32: a step beside PyTorch."""

import random
import statistics
from pathlib import Path

from support import PEER, Figures, pytorch, side_by_side, table

BATCH, WIDTH, SIDE, IMAGES, ROUNDS = 64, 64, 32, 200, 3
LARGE_BATCH = 4096
OURS = "lockstep, 2 workers"


def step_flops(products_for_nine: float) -> float:
    """Of the convolutions and both their gradients; the stem's input has none. Nine taps of stride 1 take so many
    products. Each stage has half the side and twice the width of the last, and so as much work."""
    tap = SIDE * SIDE * WIDTH * WIDTH
    blocks = 13 * products_for_nine * tap + 3 * (9 + 1) * tap / 2
    return 2 * BATCH * 2 * (3 * blocks + 2 * SIDE * SIDE * 27 * WIDTH)


def write_images(folder: Path, each: int = IMAGES) -> Path:
    """Noise, in the format of CIFAR-10."""
    chance = random.Random(0)
    folder.mkdir()
    for name in [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]:
        (folder / name).write_bytes(b"".join(bytes([i % 10]) + chance.randbytes(3 * SIDE * SIDE) for i in range(each)))
    return folder


def contestants(build: Path, data: Path, out: Path) -> dict[str, list[str]]:
    train = [str(build / "lockstep"), "train", "simclr", "--data", str(data), "--out", str(out)]
    train += (
        f"--batch {BATCH} --stop-after 6 --eval-every 0 --device cpu --workers 2 --threads 1 --json --quiet".split()
    )
    commands = {OURS: train}
    for count in ["threads", "processes"] if PEER.exists() else []:
        commands[f"PyTorch, 2 {count}"] = pytorch("simclr", f"--{count} 2")
    return commands


def report(found: dict[str, list[Figures]], peak: float) -> None:
    direct, winograd = step_flops(9), step_flops(36 / 16)
    seconds = {name: statistics.median(run["step_seconds"] for run in runs) for name, runs in found.items()}
    rows = []
    for name, runs in found.items():
        times, memory = [run["step_seconds"] for run in runs], statistics.median(run["peak_mib"] for run in runs)
        share = f"{(winograd if name == OURS else direct) / seconds[name] / (2e9 * peak):.0%}" if peak else "-"
        rows.append(f"{name} | {seconds[name]:.2f} | {min(times):.2f} to {max(times):.2f} | {share} | {memory:.0f}")
    table("SimCLR | Seconds a step | Range | Share of the FMA peak | MiB", rows)
    print(f"\nA step's products take {direct / 1e9:.0f} GFLOP directly, and {winograd / 1e9:.0f} with Winograd's.")
    peers = [seconds[name] for name in found if name != OURS]
    if peers:
        print(f"The PyTorch ratio is {min(peers) / seconds[OURS]:.2f}.")


def steps(build: Path, scratch: Path, peak: float) -> None:
    data = write_images(scratch / "images")
    found: dict[str, list[Figures]] = {}
    for number in range(ROUNDS):
        for name, command in contestants(build, data, scratch / f"simclr-{number}").items():
            found.setdefault(name, []).extend(side_by_side(command))
    report(found, peak)


def large_batch(build: Path, scratch: Path) -> None:
    """One step, which takes minutes."""
    data = write_images(scratch / "more-images", LARGE_BATCH // 4)
    paths = ["--data", str(data), "--out", str(scratch / "large-batch")]
    flags = f"--batch {LARGE_BATCH} --stop-after 1 --device cpu --json --quiet"
    (run,) = side_by_side([str(build / "lockstep"), "train", "simclr", *paths, *flags.split()])
    print(f"\nA step at a batch of {run['batch']} peaks at {run['peak_mib']:.0f} MiB.")
