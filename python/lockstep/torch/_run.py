"""The one object that a training script deals with."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.data import DataLoader

from lockstep._errors import InputError
from lockstep.torch import _launch, _machine
from lockstep.torch._backward import Backward, Task, in_grain_order
from lockstep.torch._chance import go_to, kept_chance, seed_everything
from lockstep.torch._evaluate import evaluate, evaluating
from lockstep.torch._folder import Folder
from lockstep.torch._journal import Journal, Tracker
from lockstep.torch._loader import Batch, Loader
from lockstep.torch._loop import Loop
from lockstep.torch._optimizers import Guard
from lockstep.torch._prepared import Prepared
from lockstep.torch._record import compare_records, make_record
from lockstep.torch._scores import Count, as_number, describe, is_scalar
from lockstep.torch._storage import Stored, stage
from lockstep.torch._sums import Sums
from lockstep.torch._workers import Workers


class Run:
    """One experiment. Make it before the model and the data: it seeds them, and joins the other workers.

    Args:
        folder: for the weights, the log and the checkpoints. If it holds this experiment, the run resumes.
        grain: the samples in one forward pass. It is part of the experiment; the number of workers is not.
        seed: for torch, random and numpy.
        threads: for PyTorch's CPU kernels, in each worker. Their bits may depend on it.
        device: "auto" takes this worker's GPU if there is one; or "cpu" or "cuda".
        config: further settings of the experiment, such as `vars(args)`. A resume with others is refused.
        save_every: steps between checkpoints. The default is about a minute.
        keep: how many checkpoints.
        trackers: "tensorboard", "wandb", or functions that get each line of the log as a dict.
        overwrite: replaces a different experiment in the folder. The same one still resumes.
        check: whether to run one grain twice at the first step, to see that the model is repeatable.
        timeout: seconds after which a worker that is stopped or cut off ends the others, which name it.
        quiet: prints nothing but warnings.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        grain: int,
        seed: int = 0,
        threads: int = 1,
        device: str = "auto",
        config: Mapping[str, Any] | None = None,
        save_every: int | None = None,
        keep: int = 2,
        trackers: Sequence[str | Tracker] = (),
        overwrite: bool = False,
        check: bool = True,
        timeout: int = 600,
        quiet: bool = False,
    ) -> None:
        _check_counts(1, grain=grain, threads=threads, keep=keep, save_every=1 if save_every is None else save_every)
        _check_counts(1, timeout=timeout)
        _check_counts(0, seed=seed)
        self._folder = None if folder is None else Path(folder).expanduser().absolute()
        self._grain, self._seed, self._keep = grain, seed, keep
        self._overwrite, self._check, self._quiet = overwrite, check, quiet
        self._settings = {"grain": grain, "seed": seed} | {f"config.{key}": v for key, v in (config or {}).items()}
        journal = Journal(trackers, folder is not None, self._say)
        _machine.fix(threads)
        place = _launch.find_place(os.environ)
        self.device = _launch.choose_device(device, place)
        if self.device.type == "cpu":
            _machine.keep_heap()
        self.rank, self.workers, self.main = place.rank, place.workers, place.rank == 0
        self.metrics: dict[str, int | float] = {}
        """The scalars of the last `backward`, over the whole batch."""
        self._workers = Workers(place, self.device, timeout)
        self._prepared = Prepared(self.device)
        self._sums = Sums(self._workers, threads)
        self._loop = Loop(self._workers, self._prepared, journal, seed, save_every, self._say)
        self._loaders: list[Loader] = []
        self._first_step = 0
        self._guard = Guard([], [])
        seed_everything(seed)

    @property
    def step(self) -> int:
        """The steps so far, counting one from its first `backward`."""
        return self._loop.step

    def prepare(self, loader: DataLoader[Any], /, *state: object, **named: object) -> Loader:
        """Returns the loader to loop over. Its batch_size is the global batch.

        The other arguments are all that a checkpoint must hold: modules, optimisers, schedulers, a GradScaler,
        tensors, dicts, and anything with state_dict and load_state_dict. None is wrapped, and modules move to
        `device`. Call it again for a second loader.
        """
        if self._loop.started:
            raise InputError("call run.prepare before run.epochs, which restores what has been prepared")
        if not isinstance(loader, DataLoader):
            raise InputError(f"run.prepare takes the DataLoader first, not {describe(loader)}: `loader = {_PREPARE}`")
        prepared = Loader(loader, self._grain, self._workers, self._loop, len(self._loaders))
        for name, thing in [*((None, thing) for thing in state), *named.items()]:
            if thing is not None:
                self._prepared.add(thing, name)
        self._loaders.append(prepared)
        return prepared

    def epochs(self, count: int | None = None, *, steps: int | None = None) -> Iterator[int]:
        """Takes the place of `range(count)`, but starts where the last checkpoint was, and stops after `steps`."""
        if count is None and steps is None:
            raise InputError("say how long to train: run.epochs(10), or run.epochs(steps=1000)")
        _check_counts(0, epochs=count or 0, steps=steps or 0)
        if self._loop.started:
            raise InputError("a Run has one loop; branch on the epoch, or make a second Run with its own folder")
        if not self._prepared.parameters():
            raise InputError(f"run.epochs has no model to train; first call `loader = {_PREPARE}`")
        self._prepared.check_complete()
        record = make_record(self._settings, self._prepared, self._loaders, self._check, self.device)
        compare_records(self._workers.gather("run.epochs", record), self._say)
        try:
            stored = self._workers.from_main("run.epochs", lambda: self._open(record))
            has_work = self._loop.start(stored, count, steps, record["experiment"])
            del stored
            if has_work:
                self._announce(record)
                self._first_step = self.step + 1
                self._guard = Guard(self._prepared.optimizers(), self._prepared.parameters().values())
                with register_optimizer_step_pre_hook(self._guard):
                    yield from self._loop.epochs(count)
        finally:
            if self._loop.started:
                for loader in self._loaders:
                    loader._close()
            if self._loop.folder:
                self._loop.folder.release()
        go_to((self._seed, "end"), self.device)

    def steps(self, loader: Loader, count: int) -> Iterator[Batch]:
        """The batches of so many steps, over as many epochs as that takes."""
        for _ in self.epochs(steps=count):
            yield from loader

    def backward(
        self,
        function: Callable[..., Any],
        batch: Batch,
        *,
        count: Count | None = None,
        carry: bool = False,
        whole: Callable[..., Any] | None = None,
    ) -> Tensor:
        """Adds the gradient of the whole batch's loss to each `.grad`, on every worker, and returns that loss.

        Args:
            function: gives the mean loss of one grain, or a dict of scalars with that under "loss". It may be called
                more than once for a grain.
            count: what that loss is a mean over, such as the grain's tokens. The default is its samples.
            carry: makes it `function(grain, state) -> (loss, state)`. The state starts each epoch as None.
            whole: a loss over the whole batch. `function` then gives its arguments, with a row for each sample.
        """
        loop = self._loop
        if not callable(function) or not isinstance(batch, Batch):
            raise InputError(
                f"run.backward takes a function from a grain to its loss, and a batch of `loader = {_PREPARE}`; it got "
                f"{describe(function)} and {describe(batch)}"
            )
        if whole and (count or carry):
            raise InputError("whole= goes with neither count= nor carry=; weigh the samples in the whole loss itself")
        if batch._step != self.step - bool(loop.calls):
            raise InputError(
                "this batch is from an earlier step; train on each as the loader yields it, with no list or prefetcher"
            )
        call = loop.calls
        if not call:
            loop.step += 1
            loop.line = {"step": self.step, "epoch": loop.epoch + 1}
        loop.calls += 1
        loop.units += [{} for _ in range(len(loop.units), call + 1)]
        address = (self._seed, "step", self.step, call)
        states = batch._carried.setdefault(call, {}) if carry else {}
        task = Task(function, count, carry, whole)
        work = Backward(task, batch, self._prepared, self._workers, self._sums, address, self.step, states)
        weights = in_grain_order(loop.meet(work.own_weights()))
        self.metrics = work.run(weights, loop.units[call], self._check and self.step == self._first_step)
        self._guard.reached |= work.reached
        loop.line |= {f"{name}_{call + 1}" if name in loop.line else name: v for name, v in self.metrics.items()}
        for optimizer in self._prepared.optimizers()[:1]:
            if optimizer.param_groups[0].get("lr") is not None:
                loop.line.setdefault("lr", float(optimizer.param_groups[0]["lr"]))
        if work.redone:
            loop.line["redone"] = True
        go_to((*address, "after"), self.device)
        return torch.tensor(self.metrics["loss"], dtype=torch.float32, device=self.device)

    def evaluate(
        self,
        function: Callable[..., Any],
        loader: DataLoader[Any] | Loader,
        *,
        count: Count | None = None,
        carry: bool = False,
        name: str | None = "valid",
    ) -> Any:
        """Runs the function over each sample once, in eval mode with no gradients. Every worker gets the result.

        The function gives one value or a dict of them, and so does this. Floats are means, weighted as in `backward`.
        Integers add up. Tensors and lists have a row for each sample, and are joined in order. Scalars are logged
        with `name` in front, unless that is None.
        """
        source = loader._source if isinstance(loader, Loader) else loader
        with evaluating(self._prepared), kept_chance(self.device):
            result = evaluate(function, source, count, carry, self._workers, self._grain, (self._seed, "evaluate"))
        named = result if isinstance(result, dict) else {"loss": result}
        scores = {f"{name}_{key}": value for key, value in named.items() if is_scalar(value)}
        if name is not None and scores:
            self._loop.log(scores)
        return result

    def log(self, line: Mapping[str, float | str | Tensor] | None = None, /, **values: float | str | Tensor) -> None:
        """Adds a line to metrics.jsonl and the trackers. Times would make two runs' logs differ."""
        values = {**(line or {}), **values}
        for name, value in values.items():
            if name == "step" or not (is_scalar(value) or isinstance(value, str)):
                raise InputError(
                    f"run.log takes numbers and strings, and adds the step itself; {name} is {describe(value)}"
                )
        self._loop.log({name: as_number(value) for name, value in values.items()})

    def print(self, *values: object, **options: Any) -> None:
        """`print`, on one worker."""
        if self.main:
            print(*values, **options)

    def save(self, value: object, path: str | os.PathLike[str]) -> None:
        """`torch.save`, on one worker. When it returns, the whole file is there for all."""
        if not self._loop.replaying:
            self._workers.from_main("run.save", lambda: stage(Path(path), lambda to: _torch_save(value, to))())

    @contextlib.contextmanager
    def main_first(self) -> Iterator[None]:
        """The other workers enter once worker 0 has left, as for a download. Chance drawn inside is put back."""
        if not self.main:
            self._workers.gather("run.main_first", None)
        with kept_chance(self.device):
            yield
        if self.main:
            self._workers.gather("run.main_first", None)

    def finish(self) -> None:
        """Logs the last step and writes model.safetensors. After a `break`, that otherwise waits for the exit."""
        self._loop.finish()

    def _say(self, text: str) -> None:
        if self.main and (not self._quiet or text.startswith("warning")):
            print(f"lockstep: {text}", file=sys.stderr, flush=True)

    def _open(self, record: dict[str, Any]) -> Stored | None:
        if self._folder is None:
            return None
        self._loop.folder = Folder(self._folder, self._keep, self._say)
        return self._loop.folder.open(record, self._overwrite)

    def _announce(self, record: dict[str, Any]) -> None:
        batch = record["experiment"]["batch"]
        grains = -(-batch // self._grain) if batch else sys.maxsize
        workers = f"{self.workers} worker{'s' * (self.workers > 1)}"
        self._say(
            f"a global batch of {batch or 'any size'} in grains of {self._grain}, on {workers} ({self.device.type})"
        )
        if grains < self.workers:
            self._say(f"only {grains} of the workers have a grain; a smaller one would use the rest")
        if hint := _launch.hint(self._workers.place, self.device, grains):
            self._say(hint)
        if self._loop.folder:
            placement = {"step": self.step, "workers": self.workers, "device": self.device.type}
            self._loop.folder.append("timing.jsonl", placement | record["environment"])


_PREPARE = "run.prepare(loader, model, optimizer)"


def _torch_save(value: object, path: Path) -> None:
    with path.open("wb") as file:  # given a name, it would write that into the file
        torch.save(value, file)


def _check_counts(least: int, **values: object) -> None:
    for name, value in values.items():
        if not isinstance(value, int) or not least <= value < 2**32:
            raise InputError(f"{name} must be a whole number from {least} to 2**32 - 1, not {value!r}")
