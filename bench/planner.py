"""The planner: `auto` beside each fixed placement, and a run with one slow worker."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import lamp
import simclr
from recommenders import MOVIES, write_shop
from support import MPIRUN, side_by_side, table, training

ROUNDS = 5
FIXED = [(1, 1), (1, 2), (2, 1)]  # workers and threads
TINY = "char-lstm --hidden 16 --layers 1 --seq-len 4 --batch 5 --grain 1 --steps 30000"
NARROW = "--width 8 --batch 64 --stop-after 40"
SLOWED = "char-lstm --hidden 256 --layers 2 --seq-len 64 --batch 128 --stop-after 13 --threads 1"


@contextlib.contextmanager
def two_busy_loops(core: int) -> Iterator[None]:
    """They leave a third of the core."""
    loops = [subprocess.Popen(["taskset", "-c", str(core), sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def seconds_with_pinned_threads(command: list[str], cores: list[int]) -> float:
    """Pins them only once the second has started, so that the run sees both cores."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while len(threads := sorted(map(int, os.listdir(f"/proc/{process.pid}/task")))) < 2 and process.poll() is None:
            time.sleep(0.001)
        for thread, core in zip(threads, cores, strict=True):
            os.sched_setaffinity(thread, {core})
        return float(json.loads(process.communicate()[0])["step_seconds"])


class Planner:
    def __init__(self, build: Path, scratch: Path, text: Path) -> None:
        self.build, self.scratch, self.text, self.runs = build, scratch, text, 0

    def training(self, words: str, data: Path) -> list[str]:
        self.runs += 1
        recipe, _, flags = words.partition(" ")
        return training(self.build, recipe, data, self.scratch / f"planner-{self.runs}", f"{flags} --device cpu")

    def compare(self, name: str, words: str, data: Path, offered: int = 2) -> str:
        """A run's time is that of all its steps but the first, trials included."""
        fixed = FIXED + [(offered, 1)] * (offered > 2)
        placements = [f"--cores {offered}", *(f"--workers {workers} --threads {threads}" for workers, threads in fixed)]
        times: dict[str, list[float]] = {placement: [] for placement in placements}
        for number in range(ROUNDS):
            for placement in placements[:: -1 if number % 2 else 1]:
                (run,) = side_by_side(self.training(f"{words} --eval-every 0 {placement}", data))
                times[placement].append(1000 * run["step_seconds"])
        auto, *others = times.values()
        best = min(others, key=statistics.median)
        cells = [f"{statistics.median(found):.3g}" for found in times.values()] + [""] * (offered == 2)
        over = statistics.median(auto) / statistics.median(best) - 1
        noise = (max(best) - min(best)) / 2 / statistics.median(best)
        return f"{name} | {' | '.join(cells)} | {over:+.1%} | {noise:.1%}"

    def never_slower(self) -> None:
        shop = MOVIES if MOVIES.exists() else write_shop(self.scratch / "planner-shop", 1682, [106] * 943)
        vectors = lamp.write(
            self.scratch / "planner-vectors", lamp.spellings(lamp.ROWS)["Extreme Classification"], lamp.ROWS
        )
        images = simclr.write_images(self.scratch / "planner-images")
        cases = [
            ("char-lstm", "char-lstm --steps 100", self.text, 2),
            ("bert4rec", "bert4rec --batch 256 --stop-after 40", shop, 2),
            ("kgat", "kgat --epochs 3 --stop-after 180", shop, 2),
            ("lamp", "lamp -d_model 192 -d_inner_hid 192 --steps 40", vectors, 2),
            ("simclr", f"simclr {NARROW}", images, 2),
            ("moco", f"moco {NARROW}", images, 2),
            ("char-lstm, a tiny batch", TINY, self.text, 2),
            ("the tiny batch, 5 offered", TINY, self.text, 5),
            ("char-lstm, 5 offered", "char-lstm --steps 100", self.text, 5),
        ]
        table(
            "A step, ms | auto | 1 worker | 1 x 2 threads | 2 workers | 5 workers | auto over the best | Noise",
            [self.compare(*case) for case in cases],
        )

    def slow_worker(self) -> None:
        cores = sorted(os.sched_getaffinity(0))[:2]

        def pinned(flags: str, one_folder: bool) -> list[list[str]]:
            first = self.training(f"{SLOWED} {flags}", self.text)
            second = first if one_folder else self.training(f"{SLOWED} {flags}", self.text)
            return [["taskset", "-c", str(core), *command] for core, command in zip(cores, [first, second])]

        rates: dict[str, list[float]] = {}
        with two_busy_loops(cores[1]):
            for _ in range(ROUNDS):
                fast, slow = pinned("--workers 1", one_folder=False)
                slow[slow.index("--stop-after") + 1] = "5"  # so that both end together
                alone = [1 / run["step_seconds"] for run in side_by_side(fast, slow)]
                rates.setdefault("the slow core alone, over the fast one", []).append(alone[1] / alone[0])
                seconds = seconds_with_pinned_threads(self.training(f"{SLOWED} --workers 2", self.text), cores)
                rates.setdefault("2 workers, over both alone", []).append(1 / seconds / sum(alone))
                if (self.build / "liblockstep-mpi.so").exists():
                    first, second = pinned("--workers 2", one_folder=True)
                    (run,) = side_by_side([*MPIRUN, "--bind-to", "none", "-n", "1", *first, ":", "-n", "1", *second])
                    rates.setdefault("2 MPI ranks, over both alone", []).append(1 / run["step_seconds"] / sum(alone))
        table(
            "With one core slowed | Rate | Range",
            [f"{name} | {statistics.median(r):.0%} | {min(r):.0%} to {max(r):.0%}" for name, r in rates.items()],
        )
