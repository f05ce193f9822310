"""What the parts of the benchmark share."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

SHARED = Path(os.environ.get("LOCKSTEP_SHARED", "../shared"))
PEER = SHARED / "peers/time_pytorch.py"
MPIRUN = "timeout 300 mpirun --allow-run-as-root --mca btl self,vader --mca oob_tcp_if_include lo".split()

Figures = dict[str, Any]


def side_by_side(*commands: list[str], env: dict[str, str] | None = None) -> list[Figures]:
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, env=env) for command in commands]
    outputs = [process.communicate()[0] for process in running]
    if any(process.returncode for process in running):
        sys.exit(f"failed: {' '.join(commands[0])}")
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def pytorch(workload: str, flags: str) -> list[str]:
    return ["timeout", "600", sys.executable, "-B", "-W", "ignore", str(PEER), workload, *flags.split()]


def table(heading: str, rows: list[str]) -> None:
    print(
        f"\n| {heading} |\n|{'---|' * (heading.count('|') + 1)}", *(f"| {row} |" for row in rows), sep="\n", flush=True
    )
