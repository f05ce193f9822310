"""T5: a step beside PyTorch, real questions beside transformers' Trainer, and a larger model's memory."""

import json
import random
import sys
from pathlib import Path

from support import OURS, PEER_TESTS, SHARED, TWO_WORKERS, beside_pytorch, side_by_side, step_table, table, training

SMALL, BASE, WIKITQ = "google-t5/t5-small", "google/flan-t5-base", SHARED / "data/wikitq"
BATCH, INPUT, TARGET, WIDTH, BLOCKS, VOCABULARY, ROUNDS = 4, 512, 16, 512, 6, 32128, 3
UNSCORED = "--eval-every 0 --generate false"
COMMON = f"--model {SMALL} --do_train --optim adafactor --save_strategy no --generation_max_length"
# The command of docs/t5.md.
FINE_TUNE = (
    f"{COMMON} 32 --input_max_length 256 --table_max_length 256 --per_device_train_batch_size 16 --learning_rate 1e-3"
    " --num_train_epochs 1 --do_eval --predict_with_generate --generation_num_beams 4"
)


def step_flops() -> float:
    """Of the products and both their gradients. A block's weights are 12 squares of the width, and 4 more to cross."""
    weights = BLOCKS * WIDTH * WIDTH * (14 * INPUT + 14 * TARGET) + TARGET * WIDTH * VOCABULARY
    attention = BLOCKS * 2 * WIDTH * (INPUT * INPUT + TARGET * INPUT + TARGET * TARGET / 2)
    return 6 * BATCH * (weights + attention)


def write_long_pairs(path: Path) -> Path:
    """Each is long enough to be cut, whatever the limit."""
    chance = random.Random(0)
    texts = [" ".join(str(chance.randrange(1000)) for _ in range(1100)) for _ in range(128)]
    path.write_text("".join(json.dumps({"input": a, "target": b}) + "\n" for a, b in zip(texts[::2], texts[1::2])))
    return path


def tuning(build: Path, data: Path, out: Path, flags: str) -> list[str]:
    return training(build, "t5", data, out, f"{flags} --overwrite")


def trainer(out: Path, flags: str) -> list[str]:
    paths = [str(PEER_TESTS / "t5_trainer.py"), "--data", str(WIKITQ), "--output_dir", str(out)]
    quiet = "--use_cpu --disable_tqdm true --logging_strategy no"
    return [sys.executable, "-B", "-W", "ignore", *paths, *f"{flags} {quiet}".split()]


def steps(build: Path, scratch: Path, peak: float) -> None:
    data = write_long_pairs(scratch / "long.jsonl")
    sizes = f"--batch {BATCH} --input-max-length {INPUT} --generation-max-length {TARGET}"
    flags = f"--model {SMALL} {sizes} --optimizer adafactor {UNSCORED} --stop-after 6 {TWO_WORKERS}"
    found = beside_pytorch("t5", lambda number: tuning(build, data, scratch / f"t5-{number}", flags), ROUNDS)
    step_table("T5", found, lambda _: step_flops(), peak, places=2)
    print(f"\nA step's products take {step_flops() / 1e9:.0f} GFLOP.")


def questions(build: Path, scratch: Path) -> None:
    """Padded steps are all alike, so a few are enough."""
    flags = f"{COMMON} 128 --per_device_train_batch_size 8 --max_train_samples 96 --num_train_epochs 1"
    commands = {
        OURS: tuning(build, WIKITQ, scratch / "t5", f"{flags} {TWO_WORKERS}"),
        "Trainer, padding to the longest": trainer(scratch / "trainer", flags),
        "Trainer, padding to 1,024 and 128": trainer(
            scratch / "trainer", f"{flags} --padding max_length --max_steps 3"
        ),
    }
    found = {name: side_by_side(command)[0] for name, command in commands.items()}
    ours = found[OURS]["step_seconds"]
    rows = [
        f"{name} | {run['step_seconds']:.2f} | {run['step_seconds'] / ours:.2f} | {run['peak_mib']:.0f}"
        for name, run in found.items()
    ]
    table("t5-small on real questions, batch 8 | Seconds a step | Over lockstep's | MiB", rows)
    print(f"\nAn input has {list(found.values())[1]['mean_tokens']:.0f} tokens on average.")


def base_model(build: Path, scratch: Path) -> None:
    """Each run validates, searches and saves."""
    data = write_long_pairs(scratch / "long.jsonl")
    sizes = "--batch 4 --input-max-length 1024 --generation-max-length 16 --steps 2 --max-eval-samples 2"
    rows = []
    for flags in ["--optimizer adafactor", "--optimizer adamw --memory 8G"]:
        words = f"--model {BASE} {sizes} {flags} --device cpu"
        (run,) = side_by_side(tuning(build, data, scratch / "t5", words))
        rows.append(f"`{flags}` | {run['step_seconds']:.1f} | {run['peak_mib']:.0f}")
    table("flan-t5-base, 4 inputs of 1,024 tokens | Seconds a step | MiB", rows)


def accuracy(build: Path, scratch: Path) -> None:
    def row(name: str, command: list[str]) -> str:
        (run,) = side_by_side(command)
        return f"{name} | {run['metrics']['valid_accuracy']:.1%}"

    rows = [
        row("untrained", tuning(build, WIKITQ, scratch / "t5-untrained", f"{FINE_TUNE} --score-only")),
        row("lockstep", tuning(build, WIKITQ, scratch / "t5", FINE_TUNE)),
        row("Trainer", trainer(scratch / "trainer", FINE_TUNE)),
    ]
    table("t5-small, fine-tuned on WikiTableQuestions | Validation accuracy", rows)
