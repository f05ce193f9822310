"""Beam search with t5-small on WikiTableQuestions, beside transformers' `generate`. As a script, it is that peer."""

import json
import resource
import sys
import time
from pathlib import Path

from support import OURS, TWO_WORKERS, Figures, from_peer_tests, side_by_side, table
from t5 import SMALL, WIKITQ, tuning

QUESTIONS, BATCH, BEAMS, INPUT_TOKENS, ANSWER_TOKENS = 16, 16, 4, 1024, 32


def write_questions(path: Path) -> Path:
    """As plain text, so that both sides cut the same tokens."""
    skg, lines = from_peer_tests("unified_skg"), []
    for _, question, context, answer in skg.tab_separated(WIKITQ / "data/random-split-1-dev.tsv")[1 : QUESTIONS + 1]:
        header, *rows = skg.tab_separated((WIKITQ / context).with_suffix(".tsv"))
        body = " ".join(skg.row_text(number, row) for number, row in enumerate(rows, 1))
        text = f"{question} ; structured knowledge: col : {' | '.join(header)} {body}"
        lines.append(json.dumps({"input": text.lower(), "target": answer.lower()}) + "\n")
    path.write_text("".join(lines))
    return path


def generate(questions: Path) -> Figures:
    import torch
    import transformers

    torch.set_num_threads(2)
    model = transformers.T5ForConditionalGeneration.from_pretrained(SMALL).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL)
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


def search(build: Path, scratch: Path) -> None:
    """Neither side's time has loading or tokenising. Ours also has the targets' loss, and packs the weights."""
    questions = write_questions(scratch / "questions.jsonl")
    run, answers = scratch / "untrained", scratch / "answers.json"
    sizes = f"--beams {BEAMS} --input-max-length {INPUT_TOKENS} --generation-max-length {ANSWER_TOKENS}"
    flags = f"--model {SMALL} --valid-data {questions} {sizes} --optimizer adafactor --stop-after 0 {TWO_WORKERS}"
    side_by_side(tuning(build, questions, run, flags))
    flags = f"--micro-batch {BATCH} --predictions {answers} {TWO_WORKERS} --json --quiet"
    (ours,) = side_by_side([str(build / "lockstep"), "eval", str(run), *flags.split()])
    (theirs,) = side_by_side([sys.executable, "-B", "-W", "ignore", __file__, str(questions)])
    rows = [
        f"{name} | {1 / found['samples_per_second']:.3f} | {found['peak_mib']:.0f}"
        for name, found in [(OURS, ours), ("generate, 2 threads", theirs)]
    ]
    table(f"T5's search, {BEAMS} beams | Seconds a question | MiB", rows)
    pairs = zip(json.loads(answers.read_text()), theirs["answers"], strict=True)
    same = sum("".join(row["prediction"].split()) == "".join(text.split()) for row, text in pairs)
    ratio = ours["samples_per_second"] / theirs["samples_per_second"]
    print(f"\nThe ratio is {ratio:.2f}, and {same} of {QUESTIONS} answers are the same.")


if __name__ == "__main__":
    print(json.dumps(generate(Path(sys.argv[1]))))
