"""A small generated shop in RecBole's atomic files, and what a recommender's run keeps of it."""

import itertools
import random
import struct
from pathlib import Path

from support import ProgramTest

TRAIN, VALID, TEST = range(3)
USERS, ITEMS, BRANDS = 53, 47, 30


def write_shop(folder, users=USERS, longest=24, user_id="u{}".format, item_id="i{}".format):
    """Gives each user's items, oldest first. Users mostly walk the items in order, and some meet one twice. A few have
    too little to hold any out. Some heads and tails are joined by two relations."""
    chance = random.Random(1)

    def below(count):
        return int(chance.random() * count)

    def write(suffix, header, rows):
        cells = [['"' + str(c).replace('"', '""') + '"' if '"' in str(c) else str(c) for c in row] for row in rows]
        (folder / f"{folder.name}.{suffix}").write_text("".join("\t".join(row) + "\n" for row in [header, *cells]))

    histories, rows = {}, []
    for user in range(users):
        item, history = below(ITEMS), histories.setdefault(user_id(user), [])
        for _ in range(user + 1 if user < 3 else 5 + below(longest - 4)):
            item = (item + 1 + below(2) if chance.random() < 0.8 else below(ITEMS)) % ITEMS
            history.append(item_id(item))
            rows.append((chance.random(), user_id(user), item_id(item), 1_700_000_000_000 + len(history)))
    triples = [(f"e{item}", "brand", f"b{item // 4}") for item in range(ITEMS)]
    triples += [(f"e{item}", "maker", f"b{item // 4 if item % 3 else below(BRANDS)}") for item in range(ITEMS)]
    triples += [(f"b{below(BRANDS)}", "sells", f"e{below(ITEMS)}") for _ in range(50)]
    triples += [(f"b{below(BRANDS)}", "owns", f"b{below(BRANDS)}") for _ in range(50)]
    folder.mkdir(parents=True)
    write("inter", ["user_id:token", "item_id:token", "timestamp:float"], [row[1:] for row in sorted(rows)])
    write("kg", ["head_id:token", "relation_id:token", "tail_id:token"], triples)
    write("link", ["item_id:token", "entity_id:token"], [(item_id(item), f"e{item}") for item in range(ITEMS)])
    return histories


class Catalogue:
    """A run's attachment.bin. Lists are indexed by id, and id 0 is padding."""

    def __init__(self, run):
        with (Path(run) / "attachment.bin").open("rb") as file:

            def read(count, kind):
                return list(struct.unpack(f"<{count}{kind}", file.read(count * struct.calcsize(kind))))

            users, _, self.entity_count, self.relation_count, rows, triples, *token_bytes = read(8, "q")
            bounds, items = read(3 * users + 1, "q"), read(rows, "i")
            self.triples = [read(3, "i") for _ in range(triples)]
            self.users, self.items = (["[PAD]", *file.read(size).decode().split("\0")[:-1]] for size in token_bytes)
        parts = [items[begin:end] for begin, end in itertools.pairwise(bounds)]
        self.splits = [parts[3 * user : 3 * user + 3] for user in range(users)]

    def rows(self, split):
        return [(user, item) for user, parts in enumerate(self.splits) for item in parts[split]]


class ShopTest(ProgramTest):
    recipe = None

    def setUp(self):
        super().setUp()
        self.shop = self.folder / "shop"
        self.histories = write_shop(self.shop)

    def training(self, out, *flags, data=None):
        return ["train", self.recipe, "--data", data or self.shop, "--preset", "tiny", "--out", out, *flags]
