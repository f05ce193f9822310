"""The native recipes. A keyword is the flag of that name, with underscores for hyphens."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from lockstep import _program

Setting = bool | int | float | str | os.PathLike[str] | Sequence[Any] | Mapping[str, Any] | None


class Result(TypedDict, total=False):
    """What `--json` prints; docs/commands.md explains the fields."""

    steps: int
    fingerprint: str
    metrics: dict[str, float]
    batch: int
    grain: int
    workers: int
    device: str
    step_seconds: float
    samples_per_second: float
    peak_mib: float
    finished: bool
    best_step: int
    signal: int


Verdict = TypedDict(
    "Verdict",
    {
        "confirmed": bool,
        "from": int,
        "step": int,
        "validations": int,
        "checkpoints": int,
        "model": bool,
        "differs": str | None,
    },
    total=False,
)
"""What `verify --json` prints."""


def _takes_text(command: list[str], flag: str) -> bool:
    entries = re.findall(r"^  (--\S+) TEXT\b(.*(?:\n   .*)*)", _program.run([*command, "--help"]), re.MULTILINE)
    return any(flag in [name, *re.findall(r"\(also\s+(--[^\s)]+)", rest)] for name, rest in entries)


def _spell(command: list[str], flag: str, value: object) -> str:
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Sequence):
        value = list(value)
        if _takes_text(command, flag):
            return ",".join(map(str, value))
    try:
        return json.dumps(value, ensure_ascii=False)
    except TypeError:
        raise TypeError(f"{flag} takes text, a number, a path, a list or a dict, not {type(value).__name__}") from None


def _call(command: list[str], settings: Mapping[str, Setting]) -> str:
    flags = {"--" + name.rstrip("_").replace("_", "-"): value for name, value in settings.items() if value is not None}
    words = [f"{flag}={_spell(command, flag, value)}" for flag, value in flags.items()]
    return _program.run(command + words, judges=command[0] == "verify")


def _printed(command: list[str], settings: Mapping[str, Setting]) -> object:
    printed = _call(command, {**settings, "json": True})
    return json.loads(printed.rstrip().rpartition("\n")[2] or "{}")  # only MPI's first rank has one


def train(recipe: str, data: str | os.PathLike[str] | None = None, **settings: Setting) -> Result:
    """Starts or resumes the run in the folder `out`. Ctrl-C saves it, and then raises KeyboardInterrupt."""
    return cast(Result, _printed(["train", recipe], {"data": data, **settings}))


def evaluate(run: str | os.PathLike[str], **settings: Setting) -> Result:
    """Scores a run's weights."""
    return cast(Result, _printed(["eval", os.path.abspath(run)], settings))


def predict(run: str | os.PathLike[str], **settings: Setting) -> list[dict[str, Any]]:
    """Gives an answer for each prompt, user, row or image. With `out`, they go to that file instead."""
    command = ["predict", os.path.abspath(run)]
    if settings.get("out") is not None:
        _call(command, settings)
        return []
    return [json.loads(line) for line in _call(command, {**settings, "json": True}).split("\n") if line]


def verify(run: str | os.PathLike[str], **settings: Setting) -> Verdict:
    """Recomputes the steps since a checkpoint. Unless they are `confirmed`, `step` is the first that differs."""
    return cast(Verdict, _printed(["verify", os.path.abspath(run)], settings))


def report(*runs: str | os.PathLike[str], out: str | os.PathLike[str] = "report.html") -> Path:
    """Writes one HTML page about the runs, and gives its path."""
    page = Path(out).absolute()
    names = [os.fsdecode(run) for run in runs]  # as typed, since the page shows them
    _call(["report", *(f"./{name}" if name.startswith("-") else name for name in names)], {"out": page})
    return page
