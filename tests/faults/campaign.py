"""Strikes runs of every recipe with seeded faults, and checks that each ends with the unbroken run's bytes.

docs/faults.md describes it. LOCKSTEP_BUILD names the build, which needs -DLOCKSTEP_TESTS=ON.
"""

import argparse
import collections
import concurrent.futures
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parents[1] / "program"))

from experiments import EXPERIMENTS, commands, write_data  # noqa: E402
from launches import HAS_MPI, LIBRARY, SIMULATED, UNSUPPORTED, Broken, Launch, can_mount, other_disk  # noqa: E402
from ordeal import KINDS, Machine, Ordeal, Unbroken  # noqa: E402
from support import BUILD  # noqa: E402


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="the fewest that must strike")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first-run", type=int, default=0, help="with --faults 1, repeats that run")
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("--recipes", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--kinds", nargs="+", default=[""], help="only those with one of these words in their name")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a launch has hung")
    parser.add_argument("--program", default=BUILD / "lockstep")
    return parser.parse_args()


def possible_kinds(folder, words):
    kinds = [kind for kind in KINDS if any(word in kind for word in words)]
    for word, obstacle in [("rank", not HAS_MPI and "no MPI"), ("tmpfs", not can_mount(folder) and "no mounting")]:
        if obstacle:
            print(f"Left out, since there is {obstacle} here:", ", ".join(k for k in KINDS if word in k))
            kinds = [kind for kind in kinds if word not in kind]
    return kinds


def print_tally(tally, kinds, recipes):
    rows = [["", *recipes, "all"]]
    for name, among in [*((kind, [kind]) for kind in kinds), ("all", kinds)]:
        counts = [sum(tally[kind, recipe] for kind in among) for recipe in recipes]
        rows.append([name, *counts, sum(counts)])
    for name, *cells in rows:
        print(f"{name:26}" + "".join(f"{cell:>10}" for cell in cells))


class Campaign:
    def __init__(self, arguments, top):
        self.arguments, self.work = arguments, top / "work"
        write_data(self.work / "data")
        self.kinds = possible_kinds(top, arguments.kinds)
        devices = subprocess.run([BUILD / "lockstep", "devices", "--json"], capture_output=True, check=True)
        last = [{"ranks": 2}] * HAS_MPI + [{"cards": 2}] * (
            SIMULATED.exists() and arguments.program == BUILD / "lockstep"
        )
        self.machine = Machine(arguments.patience, self.kinds, json.loads(devices.stdout)["cpu"]["isa"], last)
        self.unbroken = {recipe: self.train_unbroken(recipe) for recipe in arguments.recipes}

    def train_unbroken(self, recipe):
        variants = enumerate(commands(self.arguments.program, recipe, self.work / "data"))
        return [Unbroken(recipe, words, self.work / f"{recipe}-{n}", self.arguments.patience) for n, words in variants]

    def run(self, number):
        """Gives the ordeal, and what went wrong in it or None."""
        given = self.arguments
        turn, index = divmod(number, len(given.recipes))
        variants = self.unbroken[given.recipes[index]]
        folder, seed = self.work / f"run-{number}", f"{given.seed} {number}"
        ordeal = Ordeal(variants[turn % len(variants)], folder, seed, self.machine)
        try:
            ordeal.go()
        except AssertionError as broken:
            return ordeal, f"FAILED: run {number} of seed {given.seed}: {broken}\n{ordeal.tell()}"
        shutil.rmtree(folder)
        shutil.rmtree(other_disk(folder), ignore_errors=True)
        return ordeal, None

    def go(self):
        """In rounds of one run for each recipe, so that which runs there are does not depend on --jobs."""
        given, tally, runs, failures = self.arguments, collections.Counter(), 0, 0
        size = min(len(given.recipes), given.faults)
        with concurrent.futures.ThreadPoolExecutor(given.jobs) as pool:
            while tally.total() < given.faults and failures < 10 and runs < size * given.faults:
                for ordeal, failure in pool.map(self.run, range(given.first_run + runs, given.first_run + runs + size)):
                    tally.update((kind, ordeal.unbroken.recipe) for kind in ordeal.faults)
                    failures += bool(failure)
                    print(failure or "", end="\n" if failure else "", flush=True)
                runs += size
        print_tally(tally, self.kinds, given.recipes)
        print(f"{tally.total()} faults in {runs} runs, of which {runs - failures} ended with the unbroken run's bytes.")
        return not failures and tally.total() >= given.faults


def main():
    arguments, start = read_arguments(), time.monotonic()
    if not LIBRARY.exists():
        sys.exit(f"There is no {LIBRARY}; `make test` builds it.")
    top = Path(tempfile.mkdtemp(prefix="lockstep-faults-")).resolve()
    if Launch(["true"], strike="none clock 0").go(top / "work" / "probe", arguments.patience).code == UNSUPPORTED:
        shutil.rmtree(top)
        print("This system does not let a process watch its own system calls.")
        sys.exit(UNSUPPORTED)
    try:
        passed = Campaign(arguments, top).go()
    except Broken as broken:
        passed = print(f"FAILED: {broken}")
    if not passed:
        sys.exit(f"The data and the failed runs are kept in {top}.")
    shutil.rmtree(top)
    print(f"It took {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main()
