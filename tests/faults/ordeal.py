"""One run, struck again and again until it finishes, and held against the unbroken one after each fault."""

import mmap
import random
import re
import shlex
import signal
from dataclasses import dataclass

from launches import Broken, Launch, other_disk

UNPROMISED = {"timing.jsonl", "data-path.txt", "model-name.txt", ".lockstep"}
REWRITTEN = {"model.safetensors", "published.json"}  # so only their last form is compared
LOG = "metrics.jsonl"
MOST_FAULTS = 12

# A kind of fault: its share of the draws, its harm, and the events that it is aimed by.
KINDS = {
    "kill -9 at a file call": (18, "kill", ["file-call"]),
    "kill -9 while computing": (8, "kill", ["clock", "clock", "allocation"]),
    "kill -9 by the time": (8, "kill", ["microsecond"]),
    "killed rank 0": (5, "kill", ["file-call", "file-call", "clock", "new-site"]),
    "killed other rank": (3, "kill", ["clock", "file-call"]),
    "stopped rank": (5, "stop", ["clock", "clock", "file-call"]),
    "a rank's disk is full": (2, "refuse-all", ["file-call"]),
    "a rank's allocation fails": (2, "refuse-one", ["new-site"]),
    "cut checkpoint": (11, None, None),
    "flipped checkpoint": (11, None, None),
    "full disk": (10, "refuse-all", ["file-call"]),
    "full disk, for one call": (7, "refuse-one", ["file-call"]),
    "full tmpfs": (5, None, None),
    "failed allocation": (16, "refuse-one", ["new-site", "new-site", "allocation"]),
    "no more memory": (5, "refuse-all", ["new-site", "allocation"]),
}
NO_MEMORY = re.compile("memory|cannot start \\w+ thread|does not load", re.IGNORECASE)


def files_of(run):
    return {str(path.relative_to(run)): path.read_bytes() for path in run.rglob("*") if path.is_file()}


def is_checkpoint(name):
    return name.startswith("checkpoints/") and name.endswith(".safetensors")


class Unbroken:
    """An experiment's files, with every step's checkpoint, and how many events of each kind a whole run has."""

    def __init__(self, recipe, words, folder, patience):
        self.recipe, self.words = recipe, words
        plain = Launch([*words, "--out", folder, "--workers", 1, "--save-every", 1, "--keep", 1000]).go(
            folder, patience
        )
        counted = folder.with_name(folder.name + "-counted")
        flags = ["--out", counted, "--workers", 2, "--save-every", 2]
        count = Launch([*words, *flags], strike="none clock 0").go(counted, patience)
        for launch in (plain, count):
            if launch.code:
                raise Broken(f"{shlex.join(map(str, launch.words))} exits {launch.code} with no fault:\n{launch.said}")
        self.files = {name: content for name, content in files_of(folder).items() if name not in UNPROMISED}
        self.events = {aim: int(number) for aim, number in map(str.split, count.report.splitlines())}
        self.events["microsecond"] = int(plain.seconds * 1e6)
        self.last_checkpoint = max(filter(is_checkpoint, self.files))


@dataclass
class Machine:
    """What can be done here."""

    patience: float
    kinds: list = ()
    isas: list = ()
    last_placements: list = ()  # too slow for every launch


class Ordeal:
    def __init__(self, unbroken, folder, seed, machine):
        self.unbroken, self.run, self.chance = unbroken, folder, random.Random(seed)
        self.machine, self.most_faults = machine, self.chance.randint(2, MOST_FAULTS)
        self.damaged = {}  # checkpoints, as they were left
        self.files = {}
        self.faults, self.story = [], []

    def placement(self, ranks, cards):
        pick = self.chance.choice
        flags = [
            "--threads",
            pick([1, 1, 2]),
            "--isa",
            "auto" if cards else pick(self.machine.isas),
            "--save-every",
            pick([1, 2, 2, 3, 1000]),
        ]
        flags += pick([[], *(["--workers", max(ranks, 1) + more] for more in (0, 0, 1, 2, 4))])
        flags += pick([[], [], ["--micro-batch", 1], ["--micro-batch", 5]])
        return flags + pick([[], ["--keep", 3], ["--gradient-caching", "on"], ["--recompute", "on"]])

    def whole_checkpoints(self):
        return sorted(n for n in self.files if is_checkpoint(n) and self.files[n] == self.unbroken.files.get(n))

    def launch(self, *flags, ranks=0, **fault):
        # With every checkpoint damaged, a run keeps its weights until it is told to start again.
        lost = self.damaged and not self.whole_checkpoints()
        words = [
            *self.unbroken.words,
            "--out",
            self.run,
            *self.placement(ranks, fault.get("cards")),
            *flags,
            *["--overwrite"] * bool(lost),
        ]
        apart = self.chance.choice([None, self.chance.randrange(ranks)]) if ranks else None
        launch = Launch(words, ranks, apart, **fault)
        self.story.append(launch)
        launch.go(self.run, self.machine.patience)
        before = self.whole_checkpoints()
        self.look()
        if before and self.whole_checkpoints()[-1:] < before[-1:]:
            raise Broken(f"{before[-1]} is lost, and there is no newer one")
        excused = launch.struck and "not every host keeps a copy" in launch.said
        if launch.code == 0 and not excused:
            self.check_finished(self.files)
            if apart is not None:
                self.check_finished(files_of(other_disk(self.run)))
        elif not launch.struck:
            raise Broken(f"it exits {launch.code} with no fault")
        return launch

    def look(self):
        """Whatever is there must be right, if not yet complete."""
        self.files = files_of(self.run)
        for name, content in [*self.files.items(), *files_of(other_disk(self.run)).items()]:
            right = self.unbroken.files.get(name)
            if name in UNPROMISED | REWRITTEN or name.endswith(".partial") or content == self.damaged.get(name):
                continue
            if right is None or not (right.startswith(content) if name == LOG else right == content):
                raise Broken(f"{name} is wrong")

    def check_finished(self, files):
        for name, right in self.unbroken.files.items():
            if files.get(name) != right and (not is_checkpoint(name) or name == self.unbroken.last_checkpoint):
                raise Broken(f"the run has finished, and {name} is {'wrong' if name in files else 'missing'}")

    def damage(self, kind):
        if not self.whole_checkpoints():
            return False
        name = self.chance.choice([self.whole_checkpoints()[-1]] * 3 + self.whole_checkpoints())
        content = bytearray(self.files[name])
        header = 8 + int.from_bytes(content[:8], "little")
        at = self.chance.randrange(self.chance.choice([8, header, header, len(content), len(content), len(content)]))
        if kind == "cut checkpoint":
            del content[at:]
        else:
            content[at] ^= 1 << self.chance.randrange(8)
        (self.run / name).write_bytes(content)
        self.files[name] = self.damaged[name] = bytes(content)
        self.story.append(f"{kind}: {name}, at byte {at}")
        return True

    def fill_tmpfs(self):
        def pages(content):
            return -(-len(content) // mmap.PAGESIZE)

        self.run.mkdir(exist_ok=True)
        room = self.chance.randrange(3 * pages(self.unbroken.files[self.unbroken.last_checkpoint]))
        return self.launch(disk_bytes=(sum(map(pages, self.files.values())) + room + 1) * mmap.PAGESIZE)

    def strike(self, kind):
        _, harm, aims = KINDS[kind]
        aim = self.chance.choice(aims)
        moment = 1 + int(self.chance.random() * self.unbroken.events[aim] * self.chance.choice([0.3, 0.6, 1]))
        ranks = self.chance.choice([2, 2, 3]) if "rank" in kind else 0
        victim = self.chance.randrange(kind == "killed other rank", ranks) if ranks and kind != "killed rank 0" else 0
        flags = ["--rank-timeout", 2] if harm == "stop" else []
        return self.launch(*flags, ranks=ranks, strike=f"{harm} {aim} {moment}", victim=victim)

    def check_end(self, kind, launch):
        """A refusal may be borne, or else is named."""
        if kind.startswith("kill -9"):
            fitting = launch.code in (-signal.SIGKILL, 0)  # the time may run out as it exits
        elif kind == "stopped rank":
            fitting = launch.code != 0 and re.search(rf"rank {launch.victim} .*lost", launch.said)
        elif kind.startswith("killed"):
            fitting = launch.code != 0
        else:
            message = launch.said.partition("lockstep: ")[2]
            named = "No space left" in message if "full" in kind else NO_MEMORY.search(message)
            fitting = launch.code == 0 or (launch.code in (1, 2) and named)
        if not fitting:
            raise Broken(f"after a fault of the kind '{kind}', it exits {launch.code} without naming the cause")

    def suffer(self):
        """Says whether the run has finished."""
        kind = self.chance.choices(self.machine.kinds, [KINDS[kind][0] for kind in self.machine.kinds])[0]
        if kind.endswith("checkpoint"):
            self.faults += [kind] * self.damage(kind)
            return False
        launch = self.fill_tmpfs() if kind == "full tmpfs" else self.strike(kind)
        if launch.struck:
            self.check_end(kind, launch)
            self.faults += [kind] * (launch.code != 0 or not kind.startswith("kill"))
        return launch.code == 0

    def go(self):
        """Some runs are struck again after they have finished."""
        for _ in range(3 * MOST_FAULTS):
            if len(self.faults) >= self.most_faults or (self.suffer() and self.chance.random() < 0.7):
                break
        self.launch(**self.chance.choice([{}] * 8 + self.machine.last_placements))
        left = [name for name in self.files if name.endswith(".partial")]
        if left:
            raise Broken(f"the finished run still has {left[0]}")

    def tell(self):
        lines = []
        for event in self.story:
            if isinstance(event, str):
                lines.append(f"  # {event}")
            else:
                lines.append(
                    f"  {shlex.join(event.command(self.run))}\n  # {event.report.strip()} -> exit {event.code}"
                )
        return "\n".join([*lines, self.story[-1].said])
