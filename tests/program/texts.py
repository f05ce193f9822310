"""Made-up data for T5: a task that a tiny model can learn, and questions about tables in WikiTableQuestions' layout."""

import csv
import json
import random

SOUNDS = {"cat": "mew", "dog": "woof", "cow": "moo", "bee": "buzz", "owl": "hoot", "hen": "cluck", "mule": "hee-haw"}
FILLERS = ["old", "red", "shy", "big", "wet", "café"]
TOWNS = ["Oslo", "İzmir", "ΒΟΛΟΣ", "Lima", "St. John's", 'The "Rock"', "A|B", "C:\\D", "Two\nLines", "<5 km", "Nice"]
SPLIT_FILES = ["random-split-1-train.tsv", "random-split-1-dev.tsv", "pristine-unseen-tables.tsv"]


def pick(chance, things):
    """The same everywhere: random() alone is promised not to change between Python versions."""
    return things[int(chance.random() * len(things))]


def pairs(count, seed=1):
    """An animal after up to three other words, and its sound. Both vary in length, and fit --preset tiny."""
    chance = random.Random(seed)
    examples = []
    for _ in range(count):
        words = [pick(chance, FILLERS) for _ in range(pick(chance, range(4)))] + [pick(chance, list(SOUNDS))]
        examples.append((" ".join(words), SOUNDS[words[-1]]))
    return examples


def write_pairs(path, examples, columns=("input", "target")):
    """As JSON Lines, CSV or TSV, by the name's ending."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(dict(zip(columns, example, strict=True))) + "\n" for example in examples)
        else:
            writer = csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t", lineterminator="\n")
            writer.writerows([columns, *examples])
    return path


def write_task(folder, train=64, valid=12, test=10, ending="jsonl"):
    """A folder for --data. A count of 0 leaves that file out."""
    for seed, (name, count) in enumerate({"train": train, "validation": valid, "test": test}.items(), 1):
        if count:
            write_pairs(folder / f"{name}.{ending}", pairs(count, seed))
    return folder


def table(rows, seed=1):
    """The header comes first."""
    chance = random.Random(seed)
    body = [[str(row + 1), pick(chance, TOWNS), str(1990 + pick(chance, range(30)))] for row in range(rows)]
    return [["Rank", "Town", "Year"], *body]


def escaped(cell):
    return cell.replace("\\", "\\\\").replace("\n", "\\n").replace("|", "\\p")


def write_table(path, cells):
    """Both of WikiTableQuestions' forms: the .csv at `path`, and the .tsv beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    quoted = [['"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"' for cell in row] for row in cells]
    path.write_text("".join(",".join(row) + "\n" for row in quoted), "utf-8")
    path.with_suffix(".tsv").write_text("".join("\t".join(map(escaped, row)) + "\n" for row in cells), "utf-8")
    return path


def write_wikitq(folder, train=40, valid=8, test=6, rows=(2, 3, 5, 80)):
    """A folder for --data, with four questions about each table. A count of 0 leaves that split out."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for split, (name, count) in enumerate(zip(SPLIT_FILES, [train, valid, test], strict=True)):
        chance = random.Random(split)
        lines = ["id\tutterance\tcontext\ttargetValue\n"]
        for number in range(count):
            context = f"csv/20{split}-csv/{number // 4}.csv"
            cells = table(rows[number // 4 % len(rows)], 1000 * split + number // 4)
            write_table(folder / context, cells)
            rank, town, year = pick(chance, cells[1:])
            question, answer = [
                (f"which year has rank {rank}?", year),
                ("how many rows are there?", str(len(cells) - 1)),
                (f"which town is ranked {rank}?", escaped(town)),
                ("which are the first two years?", f"{cells[1][2]}|{cells[2][2]}"),
            ][number % 4]
            lines.append(f"n{split}-{number}\t{question}\t{context}\t{answer}\n")
        if count:
            (folder / "data" / name).write_text("".join(lines), "utf-8")
    return folder
