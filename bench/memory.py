"""Whether memory grows over a long run, with the smallest model of each recipe, where a leak would show the most.

python3 bench/memory.py BUILD [RECIPE...]
"""

import importlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = 100_000
LONG = (
    f"--steps {STEPS} --eval-every 500 --patience 0 --save-every 1000 --log-every 1000 --device cpu --cores 1 --quiet"
)


def main() -> None:
    tests = Path(__file__).parents[1] / "tests"
    sys.path[:0] = [str(tests / "program"), str(tests / "faults")]
    experiments = importlib.import_module("experiments")
    print("\n| Peak MiB after | 5,000 steps | 50,000 | 100,000 |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        experiments.write_data(Path(scratch, "data"))
        for recipe in sys.argv[2:] or experiments.EXPERIMENTS:
            flags = re.sub(r"--(steps|eval-every|patience) \d+", "", experiments.EXPERIMENTS[recipe][0])
            words = f"train {recipe} {flags} {LONG} --out {recipe}".replace("@", "data").split()
            subprocess.run([Path(sys.argv[1], "lockstep").resolve(), *words], cwd=scratch, check=True)
            lines = map(json.loads, Path(scratch, recipe, "timing.jsonl").read_text().splitlines())
            peaks = {line["step"]: line["peak_mib"] for line in lines if "peak_mib" in line}
            print(f"| {recipe} |", *(f"{peaks[STEPS // part]:.0f} |" for part in (20, 2, 1)), flush=True)


if __name__ == "__main__":
    main()
