"""Refuses memory at every site in turn, in a new run and in a resumed one. The campaign only samples them."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parents[1] / "program"))

from experiments import EXPERIMENTS, commands, write_data  # noqa: E402
from launches import Launch  # noqa: E402
from ordeal import Machine, Ordeal, Unbroken  # noqa: E402
from support import BUILD  # noqa: E402

PATIENCE = 120


def source_lines(report):
    """They need a build with -g."""
    addresses = [word for word in report.split() if word.startswith("0x")]
    found = subprocess.run(
        ["addr2line", "-spife", BUILD / "lockstep", *addresses], input=b"", capture_output=True, check=False
    )
    return found.stdout.decode()


def sweep(unbroken, run, start):
    """Gives the sites that were struck, and the failures."""
    failures = 0
    for site in range(1, 10**6):
        shutil.rmtree(run, ignore_errors=True)
        ordeal = Ordeal(unbroken, run, 0, Machine(PATIENCE))
        ordeal.placement = lambda ranks, cards: ["--workers", 2, "--threads", 1, "--save-every", 2]
        if start:
            shutil.copytree(start, run)
            ordeal.look()
        try:
            launch = ordeal.launch(strike=f"refuse-one new-site {site}")
            if not launch.struck:
                break
            ordeal.check_end("failed allocation", launch)
        except AssertionError as broken:
            failures += 1
            launch = ordeal.story[-1]
            print(f"FAILED: site {site}: {broken}\n{launch.said[-300:]}{source_lines(launch.report)}", flush=True)
    return site - 1, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    failures = 0
    with tempfile.TemporaryDirectory() as top:
        work = Path(top).resolve() / "work"
        write_data(work / "data")
        for recipe in parser.parse_args().recipes:
            for number, words in enumerate(commands(BUILD / "lockstep", recipe, work / "data")):
                unbroken = Unbroken(recipe, words, work / f"{recipe}-{number}", PATIENCE)
                paused = work / f"{recipe}-{number}-paused"
                Launch([*words, "--out", paused, "--stop-after", 5]).go(paused, PATIENCE)
                for name, start in [("new", None), ("resumed", paused)]:
                    sites, failed = sweep(unbroken, work / "run", start)
                    print(f"{recipe}, {name}: {sites} sites, {failed} failed", flush=True)
                    failures += failed
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
