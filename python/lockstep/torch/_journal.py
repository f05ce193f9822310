"""Where the lines of metrics.jsonl go: to the folder, and to any trackers."""

import importlib
import math
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lockstep._errors import InputError
from lockstep.torch._folder import Folder

Line = dict[str, Any]
Tracker = Callable[[Line], object]


def _scalars(line: Line) -> Line:
    return {name: value for name, value in line.items() if isinstance(value, int | float) and name != "step"}


def _tensorboard(folder: Path, first_step: int, experiment: Line) -> Tracker:
    module = importlib.import_module("torch.utils.tensorboard")
    writer = module.SummaryWriter(str(folder / "tensorboard"), purge_step=first_step)  # hides steps that are done again

    def track(line: Line) -> None:
        for name, value in _scalars(line).items():
            writer.add_scalar(name, value, line["step"])
        writer.flush()

    return track


def _wandb(folder: Path, first_step: int, experiment: Line) -> Tracker:
    name = folder / "wandb-id.txt"
    if not first_step or not name.exists():
        name.write_text(uuid.uuid4().hex)
    wandb = importlib.import_module("wandb")
    tracked = wandb.init(id=name.read_text(), resume="allow", name=folder.name, dir=folder, config=experiment)
    tracked.define_metric("*", step_metric="step")
    return lambda line: tracked.log(_scalars(line) | {"step": line["step"]})


_BUILT_IN = {"tensorboard": _tensorboard, "wandb": _wandb}


class Journal:
    def __init__(self, trackers: Sequence[str | Tracker], has_folder: bool, say: Callable[[str], None]) -> None:
        self._wanted = [trackers] if isinstance(trackers, str) else list(trackers)
        for tracker in self._wanted:
            if not callable(tracker) and tracker not in _BUILT_IN:
                raise InputError(f'there is no tracker {tracker!r}; use "tensorboard", "wandb" or a function of a dict')
            if not callable(tracker) and not has_folder:
                raise InputError(f"{tracker} keeps its files in the run's folder; give Run one")
        self._say = say
        self._folder: Folder | None = None
        self._logged: list[object] = []  # the keys of lines that an earlier launch wrote
        self._trackers: list[tuple[object, Tracker]] = []

    def open(self, folder: Folder | None, first_step: int, experiment: Line) -> None:
        self._folder = folder
        for wanted in self._wanted:
            try:
                if callable(wanted):
                    self._trackers.append((getattr(wanted, "__name__", wanted), wanted))
                elif folder:
                    self._trackers.append((wanted, _BUILT_IN[wanted](folder.path, first_step, experiment)))
            except Exception as error:
                self._give_up(wanted, error)

    def reopen(self, folder: Folder, length: int) -> None:
        """For a finished run. The code after its loop may have been killed before it could log."""
        self._folder = folder
        self._logged = [line.keys() for line in folder.lines_after(length)]

    def _give_up(self, name: object, error: Exception) -> None:
        self._say(f"warning: training goes on without the tracker {name}: {type(error).__name__}: {error}")

    def write(self, line: Line) -> None:
        if line.keys() in self._logged:
            self._logged.remove(line.keys())
        elif self._folder:  # JSON has no NaN
            finite = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in line.items()}
            self._folder.append("metrics.jsonl", finite)
        for name, tracker in list(self._trackers):
            try:
                tracker(dict(line))
            except Exception as error:
                self._trackers.remove((name, tracker))
                self._give_up(name, error)
