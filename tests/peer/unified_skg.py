"""WikiTableQuestions as UnifiedSKG turns it into text, with whole strings counted by a transformers tokenizer."""

import functools
import zlib

import draws

CELL_PIECES = 15


def tab_separated(path):
    return [line.split("\t") for line in path.read_text("utf-8").removesuffix("\n").split("\n")]


def row_text(number, cells):
    return f"row {number} : " + " | ".join(cells)


class Lineariser:
    """`tokenizer` has no added tokens."""

    def __init__(self, tokenizer, folder, seed, limit=1024):
        self.tokenizer, self.folder, self.seed, self.limit = tokenizer, folder, seed, limit
        self.pieces = functools.cache(tokenizer.tokenize)
        self.table = functools.cache(self.read_table)

    def count(self, text):
        return len(self.pieces(text))

    def shortened(self, cell):
        if self.count(cell) < CELL_PIECES:
            return cell
        return self.tokenizer.convert_tokens_to_string(self.pieces(cell)[:CELL_PIECES]).strip()

    def read_table(self, context):
        cells = tab_separated((self.folder / context).with_suffix(".tsv"))
        header, *rows = [[cell.strip() for cell in row] for row in cells]
        short = {cell: self.shortened(cell) for row in rows for cell in row}
        return "col : " + " | ".join(header), [[short[cell] for cell in row] for row in rows], short

    def dropped(self, question, answers, rows, budget):
        total = self.count("".join(row_text(100, row) + " " for row in rows))
        if total < budget:
            return set()
        keys = {*question.split(), *question.strip("?!.,").split(" "), *map(str.lower, answers)}
        matches = [number for number, row in enumerate(rows) if keys & set(map(str.lower, row))]
        loose = sorted(set(range(len(rows))) - {number + step for number in matches for step in range(-2, 3)})
        address = self.seed, 0, draws.FOR_SAMPLE | 255 << 20, zlib.crc32(question.encode())
        count = min(len(loose), int(len(rows) * (1 - budget / total)))
        return {loose[draws.word(*address, draw) * len(loose) >> 32] for draw in range(count)}

    def example(self, question, context, answers, training):
        header, rows, short = self.table(context)
        if training:
            answers = [short.get(answer, answer) for answer in answers]
        budget = self.limit - self.count(question) - self.count(header)
        dropped = self.dropped(question, answers if training else [], rows, budget)
        parts = [header]
        for row in (row for number, row in enumerate(rows) if number not in dropped):
            text = row_text(len(parts), row)
            budget -= self.count(text)
            if budget < 0:
                break
            parts.append(text)
        table = " ".join(parts).strip()
        return f"{question} ; structured knowledge: {table}".lower(), ", ".join(answers).lower()

    def split(self, name, training):
        """The input and the target of each question."""
        _, *lines = tab_separated(self.folder / "data" / name)
        return [
            self.example(asked.strip(), table, answers.strip().split("|"), training)
            for _, asked, table, answers in lines
        ]
