"""Long runs: what their checkpoints cost, and whether their memory grows."""

import importlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import t5
from support import table

FEW_STEPS, ROUNDS = 10, 3
MANY_STEPS = 100_000
TESTS = Path(__file__).parents[1] / "tests"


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


def checkpoints(build: Path, scratch: Path, text: Path) -> None:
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


def memory(build: Path, scratch: Path) -> None:
    """The smallest model of each recipe, where a leak would show the most."""
    sys.path += [str(TESTS / "program"), str(TESTS / "faults")]
    experiments = importlib.import_module("experiments")
    experiments.write_data(scratch / "tiny")
    rows = []
    for recipe, variants in experiments.EXPERIMENTS.items():
        flags = re.sub(r"--(steps|eval-every|patience) \d+", "", variants[0]).replace("@", str(scratch / "tiny"))
        flags += f" --steps {MANY_STEPS} --eval-every 500 --patience 0 --save-every 1000"
        flags += " --log-every 1000 --workers 1 --threads 1"
        subprocess.run(training(build, scratch / "long", f"{recipe} {flags}"), check=True)
        lines = map(json.loads, (scratch / "long/timing.jsonl").read_text().splitlines())
        peaks = {line["step"]: line["peak_mib"] for line in lines if "peak_mib" in line}
        rows.append(" | ".join([recipe, *(f"{peaks[MANY_STEPS // part]:.0f}" for part in (20, 2, 1))]))
    table("Peak MiB after | 5,000 steps | 50,000 | 100,000", rows)
