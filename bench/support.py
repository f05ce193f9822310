"""What the parts of the benchmark share."""

import importlib
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

SHARED = Path(os.environ.get("LOCKSTEP_SHARED", "../shared"))
PEER = SHARED / "peers/time_pytorch.py"
MPIRUN = "timeout 300 mpirun --allow-run-as-root --mca btl self,vader --mca oob_tcp_if_include lo".split()
PEER_TESTS = Path(__file__).parents[1] / "tests/peer"
OURS, TWO_WORKERS = "lockstep, 2 workers", "--device cpu --workers 2 --threads 1"

Figures = dict[str, Any]


def side_by_side(*commands: list[str], env: dict[str, str] | None = None) -> list[Figures]:
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, env=env) for command in commands]
    outputs = [process.communicate()[0] for process in running]
    if any(process.returncode for process in running):
        sys.exit(f"failed: {' '.join(commands[0])}")
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def training(build: Path, recipe: str, data: Path, out: Path, flags: str) -> list[str]:
    paths = ["--data", str(data), "--out", str(out)]
    return [str(build / "lockstep"), "train", recipe, *paths, *f"--json --quiet {flags}".split()]


def from_peer_tests(module: str) -> ModuleType:
    sys.path.append(str(PEER_TESTS))
    return importlib.import_module(module)


def pytorch(workload: str, flags: str) -> list[str]:
    return ["timeout", "600", sys.executable, "-B", "-W", "ignore", str(PEER), workload, *flags.split()]


def table(heading: str, rows: list[str]) -> None:
    print(
        f"\n| {heading} |\n|{'---|' * (heading.count('|') + 1)}", *(f"| {row} |" for row in rows), sep="\n", flush=True
    )


def beside_pytorch(workload: str, ours: Callable[[int], list[str]], rounds: int) -> dict[str, list[Figures]]:
    """The contestants take turns. `ours` gives our command for a round."""
    found: dict[str, list[Figures]] = {}
    for number in range(rounds):
        commands = {OURS: ours(number)}
        for count in ["threads", "processes"] if PEER.exists() else []:
            commands[f"PyTorch, 2 {count}"] = pytorch(workload, f"--{count} 2")
        for name, command in commands.items():
            found.setdefault(name, []).extend(side_by_side(command))
    return found


def medians(found: dict[str, list[Figures]], key: str) -> dict[str, float]:
    return {name: statistics.median(run[key] for run in runs) for name, runs in found.items()}


def pytorch_ratio(figures: dict[str, float], ours: str = OURS) -> float:
    """The least of PyTorch's figures over ours, or 0 if it did not run."""
    return min((value for name, value in figures.items() if name.startswith("PyTorch")), default=0) / figures[ours]


def step_table(
    title: str, found: dict[str, list[Figures]], flops: Callable[[str], float], peak: float, places: int
) -> None:
    seconds, memory = medians(found, "step_seconds"), medians(found, "peak_mib")
    rows = []
    for name, runs in found.items():
        times = [run["step_seconds"] for run in runs]
        middle, least, most = (f"{value:.{places}f}" for value in (seconds[name], min(times), max(times)))
        share = f"{flops(name) / seconds[name] / (2e9 * peak):.0%}" if peak else "-"
        rows.append(f"{name} | {middle} | {least} to {most} | {share} | {memory[name]:.0f}")
    table(f"{title} | Seconds a step | Range | Share of the FMA peak | MiB", rows)
    if ratio := pytorch_ratio(seconds):
        print(f"\nThe PyTorch ratio is {ratio:.2f}, in {1 / pytorch_ratio(memory):.0%} of its smaller run's memory.")
