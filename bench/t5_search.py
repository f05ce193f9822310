"""Beam search with t5-small on WikiTableQuestions, beside transformers' `generate`. As a script, it is that peer."""

import json
import resource
import sys
import time
from pathlib import Path

from support import OURS, SHARED, Figures, medians, side_by_side, table

MODEL, WIKITQ = "google-t5/t5-small", SHARED / "data/wikitq"
QUESTIONS, BATCH, BEAMS, INPUT_TOKENS, ANSWER_TOKENS = 16, 16, 4, 1024, 32
THEIRS = "generate, 2 threads"


def cells(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in path.read_text("utf-8").removesuffix("\n").split("\n")]


def write_questions(path: Path) -> Path:
    """As plain text, so that both sides cut the same tokens."""
    lines = []
    for _, question, context, answer in cells(WIKITQ / "data/random-split-1-dev.tsv")[1 : QUESTIONS + 1]:
        header, *rows = (" | ".join(row) for row in cells((WIKITQ / context).with_suffix(".tsv")))
        body = " ".join(f"row {number} : {row}" for number, row in enumerate(rows, 1))
        text = f"{question} ; structured knowledge: col : {header} {body}"
        lines.append(json.dumps({"input": text.lower(), "target": answer.lower()}) + "\n")
    path.write_text("".join(lines))
    return path


def generate(questions: Path) -> Figures:
    import torch
    import transformers

    torch.set_num_threads(2)
    model = transformers.T5ForConditionalGeneration.from_pretrained(MODEL).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    texts = [json.loads(line)["input"] for line in questions.read_text().splitlines()]
    batches = [
        tokenizer(
            texts[first : first + BATCH], padding=True, truncation=True, max_length=INPUT_TOKENS, return_tensors="pt"
        )
        for first in range(0, len(texts), BATCH)
    ]
    model.generate(**tokenizer(["warm up"], return_tensors="pt"), num_beams=BEAMS, max_length=4)
    start = time.perf_counter()
    found = [row for batch in batches for row in model.generate(**batch, num_beams=BEAMS, max_length=ANSWER_TOKENS)]
    return {
        "samples_per_second": len(texts) / (time.perf_counter() - start),
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "answers": [tokenizer.decode(row, skip_special_tokens=True) for row in found],
    }


def search(build: Path, scratch: Path, rounds: int = 1) -> None:
    """Neither side's time has loading or tokenising. Ours also has the targets' loss, and packs the weights."""
    questions, run, answers = (
        write_questions(scratch / "questions.jsonl"),
        scratch / "untrained",
        scratch / "answers.json",
    )
    program, common = str(build / "lockstep"), "--device cpu --workers 2 --threads 1 --json --quiet".split()
    paths = ["--model", MODEL, "--data", str(questions), "--valid-data", str(questions), "--out", str(run)]
    sizes = f"--beams {BEAMS} --input-max-length {INPUT_TOKENS} --generation-max-length {ANSWER_TOKENS}".split()
    side_by_side([program, "train", "t5", *paths, *sizes, "--optimizer", "adafactor", "--stop-after", "0", *common])
    commands = {
        OURS: [
            program,
            "eval",
            str(run),
            "--valid-data",
            str(questions),
            "--micro-batch",
            str(BATCH),
            "--predictions",
            str(answers),
            *common,
        ],
        THEIRS: [sys.executable, "-B", "-W", "ignore", __file__, str(questions)],
    }
    found: dict[str, list[Figures]] = {}
    for _ in range(rounds):
        for name, command in commands.items():
            found.setdefault(name, []).extend(side_by_side(command))
    speed, memory = medians(found, "samples_per_second"), medians(found, "peak_mib")
    rows = [f"{name} | {1 / speed[name]:.3f} | {memory[name]:.0f}" for name in found]
    table(f"T5's search, {BEAMS} beams | Seconds a question | MiB", rows)
    ours = [row["prediction"] for row in json.loads(answers.read_text())]
    same = sum("".join(a.split()) == "".join(b.split()) for a, b in zip(ours, found[THEIRS][0]["answers"], strict=True))
    print(f"\nThe ratio is {speed[OURS] / speed[THEIRS]:.2f}, and {same} of {QUESTIONS} answers are the same.")


if __name__ == "__main__":
    print(json.dumps(generate(Path(sys.argv[1]))))
