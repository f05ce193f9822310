"""Our random draws, as src/numerics/random.c defines them."""

FOR_ORDER, FOR_SAMPLE = 1 << 28, 3 << 28
WORD = 0xFFFFFFFF


def word(seed, step, site, sample, element):
    """Philox4x32-10."""
    a, b, c, d, key0, key1 = element // 4, sample, step, site, seed & WORD, seed >> 32
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = second >> 32 ^ b ^ key0, second & WORD, first >> 32 ^ d ^ key1, first & WORD
        key0, key1 = key0 + 0x9E3779B9 & WORD, key1 + 0xBB67AE85 & WORD
    return (a, b, c, d)[element % 4]


def place(seed, epoch, phase, count, index, site=0):
    half = max(3, ((count - 1).bit_length() + 1) // 2)
    while True:
        left, right = divmod(index, 1 << half)
        for turn in range(8):
            left, right = right, left ^ word(seed, epoch, FOR_ORDER | phase << 20 | site, turn, right) % (1 << half)
        index = left << half | right
        if index < count:
            return index


class Step:
    """The batch of a step, counted from 1, in a run whose phases have `counts` samples."""

    def __init__(self, settings, counts, step):
        self.seed, self.step, size = settings["seed"], step, settings["batch"]
        batches = [(phase, first) for phase, count in enumerate(counts) for first in range(0, count, size)]
        epoch, number = divmod(step - 1, len(batches))
        self.phase, first = batches[number]
        self.ends_epoch = number == len(batches) - 1
        count = counts[self.phase]
        self.samples = [place(self.seed, epoch, self.phase, count, i) for i in range(first, min(first + size, count))]

    def uniform(self, site, sample, element):
        return (word(self.seed, self.step, FOR_SAMPLE | site, sample, element) >> 8) / (1 << 24)

    def id_below(self, count, site, sample, element):
        return 1 + (word(self.seed, self.step, FOR_SAMPLE | site, sample, element) * (count - 1) >> 32)
