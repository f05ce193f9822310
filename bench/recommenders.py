"""BERT4Rec and KGAT: a step beside PyTorch, and evaluation beside RecBole."""

import random
import statistics
import subprocess
from pathlib import Path

from support import PEER, SHARED, TWO_WORKERS, Figures, pytorch, side_by_side, table, training

MOVIES = SHARED / "data/ml-100k"
HERE = Path(__file__).parent
LARGE, ROUNDS = 50_000, 3
MODELS = {"bert4rec": "BERT4Rec", "kgat": "KGAT"}

# Forward and both gradients for 2,048 samples of 50 items, of which 8.9 are scored on average: the first layer and the
# second's keys and values for every item, and the rest for those scored.
LAYER, ATTENTION = 4 * 64 * 64 + 2 * 64 * 256, 2 * 50 * 64
BERT_FLOPS = 6 * 2048 * (50 * (LAYER + ATTENTION + 2 * 64 * 64) + 8.9 * (LAYER + ATTENTION - 64 * 64 + 64 * 1683))


def write_atomic(folder: Path, suffix: str, header: str, rows: list[str]) -> None:
    folder.mkdir(exist_ok=True)
    (folder / f"{folder.name}.{suffix}").write_text("\n".join([header, *rows, ""]).replace(" ", "\t"))


def write_shop(folder: Path, items: int, lengths: list[int]) -> Path:
    """Every item occurs, and has two triples."""
    chance = random.Random(0)
    users = [user for user, length in enumerate(lengths) for _ in range(length)]
    bought = [*range(items), *(int(items * chance.random() ** 2) for _ in users[items:])]
    chance.shuffle(bought)
    rows = [f"{user} {item} {time}" for time, (user, item) in enumerate(zip(users, bought))]
    write_atomic(folder, "inter", "user_id:token item_id:token timestamp:float", rows)
    write_atomic(folder, "link", "item_id:token entity_id:token", [f"{item} e{item}" for item in range(items)])
    triples = [f"e{i // 2} r{chance.randrange(20)} t{chance.randrange(items // 5)}" for i in range(2 * items)]
    write_atomic(folder, "kg", "head_id:token relation_id:token tail_id:token", triples)
    return folder


class Recommenders:
    def __init__(self, build: Path, scratch: Path) -> None:
        self.build, self.scratch, self.runs = build, scratch, 0

    def train(self, recipe: str, data: Path, flags: str) -> tuple[Path, Figures]:
        self.runs += 1
        run = self.scratch / f"recommender-{self.runs}"
        return run, side_by_side(training(self.build, recipe, data, run, f"{TWO_WORKERS} {flags}"))[0]

    def steps(self, peak: float) -> None:
        """The peer's BERT4Rec has only full samples, and its KGAT only the phase of interactions."""
        if not PEER.exists():
            print(f"\nThe recommenders' steps are skipped: there is no {PEER}.")
            return
        full = write_shop(self.scratch / "full", 1682, [2000] * 50)
        cases = {
            "bert4rec": (full, "--ft-ratio 0 --stop-after 6", "--steps 2"),
            "kgat": (MOVIES, "--stop-after 39", "--steps 10"),
        }
        rows = []
        for recipe, (data, flags, peer_flags) in cases.items():
            ours: list[Figures] = []
            theirs: dict[str, list[Figures]] = {"--threads 2": [], "--processes 2": []}
            for placement in [*theirs] * (1 if recipe == "bert4rec" else 5):  # short steps are the noisier
                ours.append(self.train(recipe, data, flags)[1])
                theirs[placement] += side_by_side(pytorch(recipe, f"{placement} {peer_flags}"))
            step, *peers = (statistics.median(run["step_seconds"] for run in runs) for runs in (ours, *theirs.values()))
            cells = " | ".join(f"{seconds:.3f}" for seconds in (step, *peers))
            share = f"{BERT_FLOPS / step / (2e9 * peak):.0%}" if peak and recipe == "bert4rec" else "-"
            memory = f"{max(run['peak_mib'] for run in ours):.0f} | {theirs['--threads 2'][0]['peak_mib']}"
            rows.append(f"{recipe} | {cells} | {min(peers) / step:.1f} | {share} | {memory}")
        table(
            "A step, s | lockstep | PyTorch, 2 threads | 2 processes | Ratio | Of the FMA peak | MiB | PyTorch's", rows
        )

    def evaluation_seconds(self, run: Path, workers: int, copies: int) -> float:
        flags = f"--split test --device cpu --workers {workers} --threads 1 --json --quiet".split()
        found = side_by_side(*[[str(self.build / "lockstep"), "eval", str(run), *flags]] * copies)
        return 1 / float(sum(1 / figures["step_seconds"] for figures in found))  # the split is one batch

    def evaluation_row(self, recipe: str, data: Path, python: str) -> str:
        """The contestants take turns where that is quick, since short timings are the noisier."""
        small = data == MOVIES
        run, _ = self.train(recipe, data, "--stop-after 0")
        peer = [f"{python}/bin/python", "-B", str(HERE / "recbole_evaluation.py"), MODELS[recipe], str(data)]
        # KGAT's batch counts scores, not users. The default, 4096, is far slower on the large set.
        sizes = ["256" if recipe == "bert4rec" else str(1 << 22), *(["4096"] if small else [])]
        pairs, turns = [], []
        for _ in range(ROUNDS if small else 1):
            pairs += [(self.evaluation_seconds(run, 2, 1), self.evaluation_seconds(run, 1, 2)) for _ in range(ROUNDS)]
            turns.append(side_by_side([*peer, str(ROUNDS if small else 1), *sizes])[0]["seconds"])
        ours = statistics.median(together for together, _ in pairs)
        scaling = statistics.median(apart / together for together, apart in pairs)
        theirs = [statistics.median(seconds) for seconds in zip(*turns)]
        cells = f"{ours:.3f} | {theirs[0]:.3f} | {format(theirs[1], '.3f') if small else '-'}"
        return f"{cells} | {min(theirs) / ours:.1f} | {scaling:.0%}"

    def evaluation(self) -> None:
        python = subprocess.check_output([HERE.parent / "scripts/python-environment"], text=True).strip()
        chance = random.Random(1)
        large = write_shop(self.scratch / "large", LARGE, [10 + int(chance.expovariate(0.1)) for _ in range(LARGE)])
        sets = [*([("ml-100k", MOVIES)] if MOVIES.exists() else []), ("50,000 x 50,000", large)]
        rows = [
            f"{recipe} | {name} | {self.evaluation_row(recipe, data, python)}"
            for name, data in sets
            for recipe in MODELS
        ]
        table("Evaluation, s | Data | lockstep | RecBole, tuned | Default | Ratio | 2 workers over two runs", rows)
