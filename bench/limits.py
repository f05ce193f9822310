"""How long input that is past a limit takes to be refused, under a cap of 1 GiB."""

import importlib
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

TARGET_SECONDS = 1


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def refusals(build: Path, shown: int = 5) -> None:
    """For a process of its own, since the tests and the benchmark each have a module `support`."""
    os.environ["LOCKSTEP_BUILD"] = str(build)
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests/program"))
    timed = []
    for case in importlib.import_module("limit_cases").all_cases():
        with tempfile.TemporaryDirectory() as folder:
            case.prepare(Path(folder))
            start, cpu = time.perf_counter(), cpu_seconds()
            done = case.run(folder)
            timed.append((time.perf_counter() - start, cpu_seconds() - cpu, case.name))
            if done.returncode != 2:
                sys.exit(f"{case.name} was not refused: {done.stderr}")
    print(f"\n| The slowest of {len(timed)} refusals | Seconds | CPU seconds |\n|---|---|---|")
    for seconds, cpu, name in sorted(timed, reverse=True)[: max(shown, sum(row[0] > TARGET_SECONDS for row in timed))]:
        print(f"| {name} | {seconds:.2f}{', OVER THE TARGET' * (seconds > TARGET_SECONDS)} | {cpu:.2f} |")


if __name__ == "__main__":
    refusals(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:]))
