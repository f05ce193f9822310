"""The benchmark: lockstep beside PyTorch, OpenBLAS and MKL, in one run. Prints the tables of docs/performance.md.

python bench/run.py BUILD [PART...]

The parts: products, steps, exactness, size, recommenders, evaluation, lamp, loading, simclr, large-batch,
t5, t5-questions, t5-search, t5-base, t5-accuracy, planner, slow-worker, door, checkpoints, memory, limits.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import checkpoints
import lamp
import simclr
import t5
import t5_search
from planner import Planner
from recommenders import Recommenders
from support import MPIRUN, PEER, pytorch, pytorch_ratio, side_by_side, table

HIDDEN, LAYERS, BATCH, WINDOW, VOCABULARY = 256, 3, 768, 64, 65
SIZES = f"--hidden {HIDDEN} --layers {LAYERS} --batch {BATCH} --seq-len {WINDOW}".split()
# Forward and both gradients, of every product but the first layer's input, which is a look-up.
STEP_FLOPS = 6 * BATCH * WINDOW * ((2 * LAYERS - 1) * 4 * HIDDEN * HIDDEN + HIDDEN * VOCABULARY)
ROUNDS, FEW_ROUNDS = 9, 3
MIB = 1 << 20


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


class Bench:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.build, self.scratch, self.runs = build, scratch, 0
        self.letters = "".join(map(chr, range(48, 48 + VOCABULARY)))
        self.text = self.write_text("small.txt", self.letters, 1)
        self.peak = 0.0

    def write_text(self, name: str, alphabet: str, megabytes: int) -> Path:
        """Mostly the first 65 characters, as in real text; the others are rare."""
        chance = random.Random(0)
        block = chance.choices(alphabet[:VOCABULARY], k=1_000_000)
        for character in alphabet[VOCABULARY:]:
            block[chance.randrange(len(block))] = character
        path = self.scratch / name
        path.write_bytes("".join(block).encode() * megabytes)
        return path

    def training(self, flags: str, data: Path | None = None, program: str = "lockstep") -> list[str]:
        self.runs += 1
        paths = ["--data", str(data or self.text), "--out", str(self.scratch / str(self.runs))]
        return [
            str(self.build / program),
            "train",
            "char-lstm",
            *paths,
            *f"--json --quiet --device cpu {flags}".split(),
        ]

    def big(self, flags: str, data: Path | None = None, program: str = "lockstep") -> list[str]:
        return self.training(flags, data, program) + SIZES

    def products(self) -> None:
        mkl = Path(sys.base_prefix) / "lib/libmkl_rt.so"
        peers = {"OpenBLAS": "libopenblas.so.0"} | ({"MKL": str(mkl)} if mkl.exists() else {})
        # A pinned core type would hold OpenBLAS back.
        env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        env |= {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        (found,) = side_by_side([str(self.build / "bench-kernels"), *peers.values()], env=env)
        self.peak = found["peak"]
        print(f"\nThe FMA peak of one core ({found['isa']}) is {self.peak:.1f} GFLOP/s.")
        rows = []
        for product in found["products"]:
            rates, shape = product["gflops"], " x ".join(map(str, product["shape"]))
            cells = " | ".join(f"{rate:.1f}" for rate in rates)
            rows.append(f"{product['name']} | {shape} | {cells} | {rates[0] / max(rates[1:]):.2f}")
        table(f"Product, GFLOP/s | m x n x k | lockstep | {' | '.join(peers)} | Over the better", rows)
        rows = [f"{a['name']} | {a['shape'][0]} x {a['shape'][1]} | {a['gflops']:.1f}" for a in found["attention"]]
        table("Tiled attention, forward and backward | Queries x keys | GFLOP/s", rows)

    def contestants(self) -> dict[str, Callable[[], list[list[str]]]]:
        brief = "--stop-after 2 --workers"
        entries: dict[str, Callable[[], list[list[str]]]] = {
            "2 workers": lambda: [self.big(f"{brief} 2 --threads 1")],
            "two independent 1-thread runs": lambda: [self.big(f"{brief} 1 --threads 1") for _ in range(2)],
            "1 worker x 2 threads": lambda: [self.big(f"{brief} 1 --threads 2")],
        }
        if (self.build / "liblockstep-mpi.so").exists():
            entries["2 MPI ranks"] = lambda: [[*MPIRUN, "-n", "2", *self.big(f"{brief} 2 --threads 1")]]
        if not PEER.exists():
            print(f"\nPyTorch is skipped: there is no {PEER}.")
            return entries
        entries["PyTorch, 2 threads"] = lambda: [pytorch("char-lstm", "--threads 2")]
        entries["PyTorch, 2 processes"] = lambda: [pytorch("char-lstm", "--processes 2")]
        return entries

    def steps(self) -> None:
        """Rounds alternate between the contestants, so that a noisy spell hits them alike."""
        contestants = self.contestants()
        times: dict[str, list[float]] = {name: [] for name in contestants}
        for number in range(ROUNDS):
            for name, commands in list(contestants.items())[:: -1 if number % 2 else 1]:
                if "PyTorch" in name and number % (ROUNDS // FEW_ROUNDS):
                    continue
                times[name].append(1 / sum(1 / run["step_seconds"] for run in side_by_side(*commands())))
        median = {name: statistics.median(found) for name, found in times.items()}
        rows = []
        for name, found in times.items():
            share = f"{STEP_FLOPS / median[name] / (2e9 * self.peak):.0%}" if self.peak else "-"
            rows.append(f"{name} | {median[name]:.2f} | {min(found):.2f} to {max(found):.2f} | {share}")
        table("Placement | Seconds a step | Range | Share of the FMA peak", rows)
        ratio = pytorch_ratio(median, "2 workers")
        ratios = [f"The PyTorch ratio | {ratio:.2f}"] if ratio else []
        pairs = zip(times["two independent 1-thread runs"], times["2 workers"])
        ratios.append(f"2 workers over two independent runs | {statistics.median(a / b for a, b in pairs):.1%}")
        table("Ratio | Value", ratios)

    def exactness(self) -> None:
        """The difference is far below the noise between runs, so both share one core and CPU times are compared."""
        core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
        rows = []
        for _ in range(FEW_ROUNDS):
            commands = [core + self.big("--stop-after 3", program=name) for name in ("lockstep", "lockstep-float-sum")]
            running = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
            endings = [os.wait4(process.pid, 0) for process in running]
            if any(status for _, status, _ in endings):
                sys.exit(f"failed: {' '.join(commands[0])}")
            exact, plain = (usage.ru_utime / 3 for _, _, usage in endings)
            rows.append(f"{exact:.2f} | {plain:.2f} | {exact / plain - 1:+.1%}")
        table("Exact sums, CPU seconds a step | Plain float sum | Cost of exactness", rows)

    def door(self) -> None:
        root = Path(__file__).parents[1]
        env = os.environ | {"PYTHONPATH": str(root / "python"), "LOCKSTEP_BUILD": str(self.build)}
        subprocess.run(["timeout", "900", sys.executable, "-B", str(root / "bench/door.py")], env=env, check=True)

    def apart(self, script: str) -> None:
        """For those that use the tests' data, and so the tests' own `support`."""
        subprocess.run([sys.executable, "-B", str(Path(__file__).with_name(script)), str(self.build)], check=True)

    def size(self) -> None:
        validating = "--stop-after 2 --eval-every 1 --val-frac 0.0003"  # so that the best weights take their memory too
        rows = []
        wide = self.letters + "".join(map(chr, range(0x4E00, 0x4E00 + 2000)))
        for name, alphabet, width in [("ASCII", self.letters, 1), ("2,000 more characters", wide, 2)]:
            data = self.write_text("large.txt", alphabet, 200)
            hashing = statistics.median(seconds(["sha256sum", str(data)]) for _ in range(FEW_ROUNDS))
            start = statistics.median(seconds(self.big("--stop-after 0", data)) for _ in range(FEW_ROUNDS))
            runs = [side_by_side(self.big(f"{validating} --workers {count}", data))[0] for count in (2, 16)]
            peaks = " | ".join(f"{run['peak_mib']:.0f}" for run in runs)
            cells = f"{start:.2f} | {hashing:.2f} | {runs[0]['step_seconds']:.2f} | {peaks}"
            rows.append(f"{name} | {cells} | {300 + width * 200e6 / MIB:.0f}")
        table(
            "200 million characters | Start, s | sha256sum, s | Step, s | MiB, 2 workers | MiB, 16 workers | Budget",
            rows,
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(sys.argv[1]).resolve(), Path(scratch))
        parts = {"products": bench.products, "steps": bench.steps, "exactness": bench.exactness, "size": bench.size}
        recommenders = Recommenders(bench.build, bench.scratch)
        parts |= {"recommenders": lambda: recommenders.steps(bench.peak), "evaluation": recommenders.evaluation}
        parts["lamp"] = lambda: lamp.steps(bench.build, bench.scratch, bench.peak)
        parts["loading"] = lambda: lamp.loading(bench.build, bench.scratch)
        parts["simclr"] = lambda: simclr.steps(bench.build, bench.scratch, bench.peak)
        parts["large-batch"] = lambda: simclr.large_batch(bench.build, bench.scratch)
        parts["t5"] = lambda: t5.steps(bench.build, bench.scratch, bench.peak)
        parts["t5-questions"] = lambda: t5.questions(bench.build, bench.scratch)
        parts["t5-search"] = lambda: t5_search.search(bench.build, bench.scratch)
        parts["t5-base"] = lambda: t5.base_model(bench.build, bench.scratch)
        parts["t5-accuracy"] = lambda: t5.accuracy(bench.build, bench.scratch)
        planner = Planner(bench.build, bench.scratch, bench.text)
        parts |= {"planner": planner.never_slower, "slow-worker": planner.slow_worker}
        parts["door"] = bench.door
        parts["checkpoints"] = lambda: checkpoints.cost(bench.build, bench.scratch, bench.text)
        parts |= {"memory": lambda: bench.apart("memory.py"), "limits": lambda: bench.apart("limits.py")}
        for name in sys.argv[2:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
