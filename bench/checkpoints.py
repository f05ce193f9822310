"""What checkpoints cost at the default interval."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import t5
from support import table

FEW_STEPS, ROUNDS = 10, 3


def cpu_seconds(command: list[str]) -> float:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime


def training(build: Path, run: Path, flags: str) -> list[str]:
    shutil.rmtree(run, ignore_errors=True)
    return [str(build / "lockstep"), "train", *flags.split(), "--out", str(run), "--device", "cpu", "--quiet"]


def cpu_seconds_to_save(build: Path, run: Path, flags: str) -> float:
    """With a step so small that its noise cannot hide them."""

    def extra() -> float:
        short = f"{flags} --stop-after {FEW_STEPS + 1} --workers 1 --threads 1"
        return cpu_seconds(training(build, run, f"{short} --save-every 1")) - cpu_seconds(training(build, run, short))

    return statistics.median(extra() for _ in range(ROUNDS)) / FEW_STEPS


def at_default_interval(build: Path, run: Path, flags: str) -> tuple[float, float, int]:
    """The seconds between its first two checkpoints, those for which one held up the steps, and its size."""
    process = subprocess.Popen(training(build, run, f"{flags} --keep 9"))
    while len(saved := sorted(run.glob("checkpoints/*.safetensors"))) < 2:
        if process.poll() is not None:
            sys.exit(f"failed: {flags}")
        time.sleep(1)
    time.sleep(25)  # for the line that counts it
    lines = [json.loads(line) for line in (run / "timing.jsonl").read_text().splitlines()]
    process.kill()
    process.wait()
    first, second = (path.stat() for path in saved)
    return second.st_mtime - first.st_mtime, sum(line.get("saving", 0) for line in lines) / 2, second.st_size


def cost(build: Path, scratch: Path, text: Path) -> None:
    lstm = f"char-lstm --data {text} --hidden 256 --layers 3 --eval-every 0 --epochs 1000"
    pairs = f"t5 --model {t5.SMALL} --data {t5.write_long_pairs(scratch / 'long.jsonl')} {t5.UNSCORED} --epochs 1000"
    pairs += " --optimizer adamw --generation-max-length"
    models = {
        "char-lstm": (f"{lstm} --batch 768 --seq-len 64", f"{lstm} --batch 1 --seq-len 2"),
        "t5-small with AdamW": (
            f"{pairs} 16 --batch 4 --input-max-length 512",
            f"{pairs} 2 --batch 1 --input-max-length 2",
        ),
    }
    rows = []
    for name, (real, small) in models.items():
        cpu = cpu_seconds_to_save(build, scratch / "saving", small)
        interval, held_up, size = at_default_interval(build, scratch / "saving", real)
        share = (held_up + cpu) / interval
        rows.append(f"{name} | {size / 2**20:.0f} | {interval:.0f} | {held_up:.3f} | {cpu:.3f} | {share:.2%}")
    table("Model | MiB | Seconds between | Steps held up, s | CPU time, s | Both, as a part of the time", rows)
