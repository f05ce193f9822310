"""Where the user's loop is. A step is committed, logged and perhaps saved when the loop asks for its next batch."""

import atexit
import contextlib
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from lockstep._errors import InputError
from lockstep.torch._chance import Address, go_to
from lockstep.torch._folder import Folder
from lockstep.torch._journal import Journal, Line
from lockstep.torch._loader import Batch, Pass
from lockstep.torch._prepared import Prepared
from lockstep.torch._storage import Stored
from lockstep.torch._sums import Units
from lockstep.torch._trees import digest
from lockstep.torch._workers import Workers

T = TypeVar("T")

_SAVE_SECONDS = 60
_SAVING_SHARE = 0.02  # of the time, at most, when saving goes by the clock


class Loop:
    def __init__(
        self,
        workers: Workers,
        prepared: Prepared,
        journal: Journal,
        seed: int,
        save_every: int | None,
        say: Callable[[str], None],
    ) -> None:
        self._workers, self._prepared, self._journal = workers, prepared, journal
        self._seed, self._save_every, self._say = seed, save_every, say
        self.folder: Folder | None = None  # on worker 0
        self.step = self.epoch = 0
        self.units: list[Units] = []  # for each call of run.backward within a step
        self.calls = 0  # of run.backward in the open step
        self.line: Line = {}
        self.started = self.running = False
        self._fingerprints: dict[str, int] = {}
        self._signal = self._agreed_signal = 0
        self._agreed_to_save = False
        self._held: list[Line] = []  # until the open step has its own line, or the folder is open
        self._passes: dict[int, list[Pass]] = {}  # of this epoch, by loader
        self._begun: dict[int, int] = {}
        self._limit: int | None = None
        self._stored: Stored | None = None
        self._between_steps = False
        self._saved_step = 0
        self._next_save = 0.0
        self._last_checkpoint: Callable[[], None] | None = None
        self._cut_short = self._silent = False

    def start(self, stored: Stored | None, epochs: int | None, steps: int | None, experiment: Line) -> bool:
        """Whether there is anything left to do."""
        self.started, self._limit, self._stored = True, steps, stored
        if stored:
            device = self._workers.device
            self.step, self.epoch, self.units, passes = stored.part("loop", device)
            self._passes = {loader: [Pass(**fields) for fields in its] for loader, its in passes.items()}
            self._held = []  # the first launch logged those
            self._saved_step = self.step
            state = stored.part("prepared", device)
            if not self._has_work(epochs):
                state["things"] |= stored.part("ended", device) or {}
            self._prepared.restore(state)
            if not self._has_work(epochs):
                self._say_loaded(epochs, bool(passes))
                self._silent, self._stored, self._cut_short = True, None, bool(passes)
                if self.folder:
                    self._journal.reopen(self.folder, stored.part("log", device))
                return False
            self._say(f"resuming after step {self.step}, in epoch {self.epoch + 1}")
            if self.folder:
                self.folder.rewind(stored.part("log", device))
            if not passes:
                self._stored = None
        if self._workers.rank == 0:
            self._journal.open(self.folder, self.step and self.step + 1, experiment)
        self._release()
        self._next_save = time.monotonic() + _SAVE_SECONDS
        self._timed = time.monotonic(), self.step
        return True

    def _say_loaded(self, epochs: int | None, mid_epoch: bool) -> None:
        anew = "to train anew, use an empty folder"
        if (epochs is not None and self.epoch + mid_epoch > epochs) or self.step > (self._limit or self.step):
            self._say(f"warning: loaded step {self.step}, which is past the end that the script asks for; {anew}")
        else:
            self._say(f"loaded step {self.step}, where this run had finished; {anew}")

    @property
    def replaying(self) -> bool:
        """Whether the top of a resumed epoch is running again, on the weights from its middle."""
        return self.running and self._stored is not None

    def _has_work(self, epochs: int | None) -> bool:
        return (epochs is None or self.epoch < epochs) and (self._limit is None or self.step < self._limit)

    def epochs(self, count: int | None) -> Iterator[int]:
        self.running = True
        try:
            with self._catching_signals():
                while self._has_work(count):
                    first_step, resumed = self.step, self._stored is not None
                    go_to((self._seed, "epoch", self.epoch), self._workers.device)
                    yield self.epoch
                    self._commit()
                    if count is None and self.step == first_step and not resumed:
                        raise InputError("an epoch took no step, so the run would never end; call run.backward in it")
                    if not self._cut_short:
                        self.epoch += 1
                        self._passes, self._begun, self._stored = {}, {}, None
                self._end()
        except GeneratorExit:  # a break, or an exception: only the exit will tell
            self._cut_short = bool(self._passes)
            if not self.calls:
                self.finish()
            elif self.folder:
                atexit.register(self._finish_at_exit, self.folder.stamp())
            raise
        finally:
            self.running = False

    def meet(self, value: T) -> list[T]:
        """Every worker's value. On the way, they compare their models, and pass on a signal or the wish to save."""
        mine = value, self._signal, bool(self.folder) and self._is_time_to_save()
        values, signals, wishes = zip(*self._compare(f"step {self.step}", self.step - 1, mine))
        self._agreed_signal, self._agreed_to_save = max(signals), any(wishes)
        return list(values)

    def _compare(self, occasion: str, step: int, value: T) -> list[T]:
        gathered = self._workers.gather(occasion, (value, list(self._fingerprints.values())))
        for name, found in zip(self._fingerprints, zip(*[theirs for _, theirs in gathered])):
            if len(set(found)) > 1:
                self._silent = True
                usual = max(found, key=found.count)
                odd = next(rank for rank, one in enumerate(found) if one != usual)
                raise InputError(
                    f"the workers disagree about {name} after step {step} (worker {odd} differs from worker "
                    f"{found.index(usual)}); whatever changes it, such as optimizer.step() or a scheduler, must run "
                    "alike on all of them. If it does, suspect the hardware"
                )
        return [theirs for theirs, _ in gathered]

    def _end(self) -> None:
        self._compare("the last step", self.step, None)
        if self.folder:
            self.finish()
            (self._last_checkpoint or self._save)()
            self._note_end("finished")
            self._say(f"finished at step {self.step}; the weights are in {self.folder.path / 'model.safetensors'}")
        self._leave_if(max(self._workers.gather("the end of the run", self._signal)))

    def finish(self) -> None:
        atexit.unregister(self._finish_at_exit)
        self._commit()
        if self.folder and not self._silent and not self.folder.write_failed:
            self.folder.write_model(self._prepared.weights())

    def _finish_at_exit(self, stamp: object) -> None:
        """Unless an uncaught exception is the cause, or another run has used the folder since."""
        if not hasattr(sys, "last_value") and self.folder and self.folder.stamp() == stamp:
            self.finish()

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def note(number: int, _: object) -> None:
            self._signal = number

        numbers = (signal.SIGTERM, signal.SIGUSR1) if threading.current_thread() is threading.main_thread() else ()
        earlier = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def start_pass(self, loader: int) -> tuple[Pass, Address]:
        if not self.running:
            raise InputError(
                "loop over the loader inside `for epoch in run.epochs(N)`, which resumes and saves the run"
            )
        self._commit()
        number = self._begun.get(loader, 0)
        self._begun[loader] = number + 1
        passes = self._passes.setdefault(loader, [])
        if number == len(passes):
            passes.append(Pass())
        if self._stored and not passes[number].over:
            # The top of this epoch has now run twice. Undo what it did, such as a scheduler's step or a sum's reset.
            self._prepared.restore(self._stored.part("prepared", self._workers.device))
            self._stored, self._held = None, []
        return passes[number], (self._seed, "pass", self.epoch, loader, number)

    def may_go_on(self, epoch: int) -> bool:
        if epoch != self.epoch:
            raise InputError(
                "an iterator over the loader has outlived its epoch, and could not be resumed; use run.steps"
            )
        self._commit()
        if self._limit is not None and self.step >= self._limit:
            if self.folder and not self._cut_short:
                self._last_checkpoint = self._stage_last()
            self._cut_short = True
            return False
        if self._between_steps and (self._agreed_to_save or self._agreed_signal):
            self._agreed_to_save = False
            self._compare("a checkpoint", self.step, None)
            self._save_with_weights()
        if self._between_steps and self._agreed_signal:
            self._note_end("stopped")
            self._workers.gather("a stop", None)  # a launcher ends the others as soon as one of us has left
            self._leave_if(self._agreed_signal)
        return True

    def _note_end(self, how: str) -> None:
        if self.folder:
            self.folder.append("timing.jsonl", {"step": self.step, "steps": 0, "end": how})

    def _leave_if(self, number: int) -> None:
        if number:
            saved = "; repeat the command to resume" if self.folder else ", with no folder to save in"
            self._say(f"stopped by {signal.Signals(number).name} after step {self.step}{saved}")
            self._silent = True
            raise SystemExit(128 + number)

    def _is_time_to_save(self) -> bool:
        if self._save_every:
            return self.step // self._save_every > self._saved_step // self._save_every
        return time.monotonic() >= self._next_save

    def _save_with_weights(self) -> None:
        if self.folder:
            began = time.monotonic()
            self.folder.write_model(self._prepared.weights())
            self._save()
            self._next_save = time.monotonic() + max(_SAVE_SECONDS, (time.monotonic() - began) / _SAVING_SHARE)

    def _save(self) -> None:
        self._stage()({})

    def _stage_last(self) -> Callable[[], None]:
        """A longer run goes on from here. A finished one also loads what the rest of this epoch's code changed."""
        publish = self._stage()
        before = {name: digest(state) for name, state in self._prepared.results().items()}

        def add_the_rest() -> None:
            ended = {name: state for name, state in self._prepared.results().items() if digest(state) != before[name]}
            publish({"ended": ended} if ended else {})

        return add_the_rest

    def _stage(self) -> Callable[[dict[str, Any]], None]:
        assert self.folder
        self._saved_step = self.step
        (since, first), self._timed = self._timed, (time.monotonic(), self.step)
        if self.step > first:
            seconds = (time.monotonic() - since) / (self.step - first)
            self.folder.append("timing.jsonl", {"step": self.step, "step_seconds": seconds})
        passes = {loader: [vars(one) for one in its] for loader, its in sorted(self._passes.items())}
        units = [dict(sorted(one.items())) for one in self.units]
        state = {"loop": [self.step, self.epoch, units, passes], "prepared": self._prepared.state()}
        return self.folder.stage_checkpoint(self.step, state)

    def hand_out(self, batch: Batch, address: Address) -> None:
        self._between_steps = False
        batch._step = self.step
        go_to(address, self._workers.device)

    def end_pass(self, address: Address) -> None:
        self._commit()
        go_to((*address, "end"), self._workers.device)

    def log(self, values: Line) -> None:
        self._held.append({"step": self.step, "epoch": self.epoch + (self.running or self._cut_short)} | values)
        if self.started and not self.calls and not self._stored:
            self._release()

    def _release(self) -> None:
        for line in self._held:
            self._journal.write(line)
        self._held = []

    def _commit(self) -> None:
        if self.calls:
            self._fingerprints = self._prepared.fingerprints()
            self._held.insert(0, self.line | {"fingerprint": digest(repr(self._fingerprints))})
            self.calls, self._between_steps = 0, True
            self._release()
