"""A run's folder, as docs/runs.md describes it. Only worker 0 touches it."""

import contextlib
import errno
import fcntl
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import torch
from safetensors import SafetensorError
from torch import Tensor

from lockstep._errors import Error, InputError
from lockstep.torch._machine import differences
from lockstep.torch._record import settings_of
from lockstep.torch._storage import Damaged, Stored, stage, write_state, write_tensors

_OURS = (
    "model.safetensors",
    "metrics.jsonl",
    "timing.jsonl",
    "assets.json",
    "attachment.bin",
    "data-path.txt",
    "run.json",
)
_ELSEWHERE = "choose another folder"


class Folder:
    def __init__(self, path: Path, keep: int, say: Callable[[str], None]) -> None:
        self.path, self._keep, self._say = path, keep, say
        self._log = path / "metrics.jsonl"
        self._lock: IO[str] | None = None
        self.write_failed = False

    def _checkpoints(self) -> list[Path]:
        return sorted(self.path.glob("checkpoints/step-*.safetensors"))

    def _claim(self) -> dict[str, Any] | None:
        marker, record_file = self.path / ".lockstep", self.path / "run.json"
        try:
            record = json.loads(record_file.read_text())
            record["format_version"] = int(record["format_version"])
            settings_of(record, True)
        except (OSError, ValueError, KeyError, TypeError):
            record = None
        found = [path for path in [*(self.path / name for name in _OURS), *self._checkpoints()] if path.exists()]
        if found and record is None:
            raise InputError(f"{self.path} holds {found[0].name}, but no run.json that lockstep wrote; {_ELSEWHERE}")
        try:
            (self.path / "checkpoints").mkdir(parents=True, exist_ok=True)
            self._lock = marker.open("a")
        except OSError as error:
            raise InputError(f"cannot write to the folder {self.path}: {error.strerror}; {_ELSEWHERE}") from None
        try:
            fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, not kept by a DataLoader's children
        except OSError as error:  # some cluster file systems have no locks, which is no reason to refuse
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise InputError(f"{self.path} is in use by another run; stop that one, or {_ELSEWHERE}") from None
        return record  # type: ignore[no-any-return]

    def open(self, record: dict[str, Any], overwrite: bool) -> Stored | None:
        """The checkpoint to go on from. If there is none, the folder is ready for a first step."""
        old = self._claim()
        if old is not None:
            if old["format_version"] > record["format_version"]:
                raise InputError(f"{self.path} is from a newer lockstep than this one; upgrade")
            moved = differences(old.get("environment", {}), record["environment"])
            changed = differences(settings_of(old, not moved), settings_of(record, not moved))
            has_weights = bool(self._checkpoints()) or (self.path / "model.safetensors").exists()
            if changed and has_weights and not overwrite:
                raise InputError(
                    f"{self.path} holds a different experiment ({'; '.join(changed)}); {_ELSEWHERE}, or pass "
                    "overwrite=True to replace it"
                )
            stored = None if changed else self._newest()
            if stored:
                if moved:
                    self._say(
                        f"warning: the bits may differ from here on; the run began and resumes with {'; '.join(moved)}"
                    )
                return stored
            if not changed and self._checkpoints() and not overwrite:
                raise InputError(f"{self.path} has no usable checkpoint; pass overwrite=True to train it again")
            if not changed and has_weights:
                self._say(f"{self.path} has weights but no checkpoint, so the run starts again and will replace them")
            stale = _OURS if changed else [name for name in _OURS if name != "model.safetensors"]
            for path in [*self._checkpoints(), *(self.path / name for name in stale)]:
                path.unlink(missing_ok=True)
        self._stage("run.json", lambda to: to.write_text(json.dumps(record, indent=2, sort_keys=True) + "\n"))()
        self._log.touch()
        return None

    @contextlib.contextmanager
    def _writing(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (OSError, SafetensorError) as error:
            self.write_failed = True
            raise Error(
                f"cannot write {path}: {getattr(error, 'strerror', None) or error}. What was saved before is whole, so "
                "put that right and repeat the command"
            ) from None

    def _stage(self, name: str, write: Callable[[Path], object]) -> Callable[[], None]:
        with self._writing(self.path / name):
            return stage(self.path / name, write)

    def _newest(self) -> Stored | None:
        for path in reversed(self._checkpoints()):
            try:
                stored = Stored(path)
                if not self._log.exists() or stored.part("log", torch.device("cpu")) > self._log.stat().st_size:
                    raise Damaged("metrics.jsonl is shorter than it was")
                return stored
            except Damaged as error:
                self._say(f"warning: {path} cannot be used: {error}")
        return None

    def release(self) -> None:
        if self._lock:
            self._lock.close()

    def stamp(self) -> tuple[int, int] | None:
        return (self._log.stat().st_size, self._log.stat().st_mtime_ns) if self._log.exists() else None

    def lines_after(self, length: int) -> list[dict[str, Any]]:
        """Drops a last one that was cut short, which the next would run into."""
        *lines, torn = self._log.read_bytes()[length:].split(b"\n")
        if torn:
            self.rewind(self._log.stat().st_size - len(torn))
        return [json.loads(line) for line in lines]

    def rewind(self, length: int) -> None:
        os.truncate(self._log, length)

    def append(self, name: str, line: dict[str, Any]) -> None:
        with self._writing(self.path / name), (self.path / name).open("a") as file:
            file.write(json.dumps(line) + "\n")

    def write_model(self, weights: dict[str, Tensor]) -> None:
        self._stage("model.safetensors", lambda to: write_tensors(to, weights, {"format": "pt"}))()

    def stage_checkpoint(self, step: int, state: dict[str, Any]) -> Callable[[dict[str, Any]], None]:
        """Calling the result puts it in place, with any further parts."""
        with self._writing(self._log), self._log.open("a") as log:
            os.fsync(log.fileno())
            state = state | {"log": log.tell()}
        name = f"checkpoints/step-{step:08d}.safetensors"
        path = self.path / name
        put_in_place = self._stage(name, lambda to: write_state(to, state))

        def publish(further: dict[str, Any]) -> None:
            if further:
                self._stage(name, lambda to: write_state(to, further, beside=Stored(to)))
            put_in_place()
            kept = [other for other in self._checkpoints() if other <= path][-self._keep :]  # later ones were unusable
            for other in self.path.glob("checkpoints/step-*.safetensors*"):
                if other not in kept:
                    other.unlink()

        return publish
