"""SimCLR with ResNet-18 on images of 32 x 32: a step beside PyTorch."""

import random
from pathlib import Path

from support import OURS, TWO_WORKERS, beside_pytorch, side_by_side, step_table, training

BATCH, WIDTH, SIDE, IMAGES, ROUNDS = 64, 64, 32, 200, 3
LARGE_BATCH = 4096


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


def steps(build: Path, scratch: Path, peak: float) -> None:
    data = write_images(scratch / "images")
    flags = f"--batch {BATCH} --stop-after 6 --eval-every 0 {TWO_WORKERS}"
    found = beside_pytorch("simclr", lambda n: training(build, "simclr", data, scratch / f"simclr-{n}", flags), ROUNDS)
    direct, winograd = step_flops(9), step_flops(36 / 16)
    step_table("SimCLR", found, lambda name: winograd if name == OURS else direct, peak, places=2)
    print(f"\nA step's products take {direct / 1e9:.0f} GFLOP directly, and {winograd / 1e9:.0f} with Winograd's.")


def large_batch(build: Path, scratch: Path) -> None:
    """One step, which takes minutes."""
    data = write_images(scratch / "more-images", LARGE_BATCH // 4)
    flags = f"--batch {LARGE_BATCH} --stop-after 1 --device cpu"
    (run,) = side_by_side(training(build, "simclr", data, scratch / "large-batch", flags))
    print(f"\nA step at a batch of {run['batch']} peaks at {run['peak_mib']:.0f} MiB.")
