"""The processes of a run, and the few ways in which they talk."""

import atexit
import contextlib
import functools
import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from lockstep._errors import Error, InputError
from lockstep.torch._launch import Place

T = TypeVar("T")

_SHORT_MESSAGE = 8192  # bytes that go in the first round of a gather, which is then usually the only one
_POLL_SECONDS = 0.2


class _Watch:
    """Ends this process, wherever it is waiting, once another has died of an exception."""

    def __init__(self, store: dist.Store, place: Place) -> None:
        self._store = dist.PrefixStore(f"lockstep/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        self._place = place
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()
        self._earlier_hook, sys.excepthook = sys.excepthook, self._announce
        atexit.register(self._close)

    def _close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _poll(self) -> None:
        with contextlib.suppress(dist.DistError):  # the store goes with its host, which may simply have finished
            while not self._stop.wait(_POLL_SECONDS):
                if self._store.check(["failure"]):
                    self._follow()

    def _follow(self) -> None:
        sys.stdout.flush()
        sys.stderr.write(f"lockstep: worker {self._place.rank} stops, since {self._store.get('failure').decode()}")
        sys.stderr.flush()
        self._leave()

    def _leave(self) -> None:
        """Waits a little for the others to read the news, since our leaving would give them an error of their own."""
        with contextlib.suppress(dist.DistError):
            deadline = time.monotonic() + 5
            self._store.add("told", 1)
            while self._store.add("told", 0) < self._place.workers and time.monotonic() < deadline:
                time.sleep(0.02)
        os._exit(1)  # a collective that is under way would block an orderly exit

    def _announce(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        self._close()
        self._earlier_hook(kind, error, trace)
        sys.stdout.flush()
        sys.stderr.flush()
        text = f"worker {self._place.rank} failed:\n{''.join(traceback.format_exception(kind, error, trace))}"
        with contextlib.suppress(dist.DistError):
            self._store.compare_set("failure", "", text)
        self._leave()


@functools.cache
def _connect(place: Place) -> None:
    if not dist.is_initialized():
        dist.init_process_group("gloo", init_method=place.meeting, rank=place.rank, world_size=place.workers)
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    assert dist.group.WORLD is not None
    _Watch(dist.group.WORLD.get_group_store(), place)


@functools.cache
def _group(backend: str) -> Any:
    return dist.new_group(backend=backend)


class Workers:
    def __init__(self, place: Place, device: torch.device) -> None:
        self.place, self.device = place, device
        self.rank, self.count = place.rank, place.workers
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if self.count > 1:
            _connect(place)
            self._talk = _group("gloo")
            self._sums = _group("nccl") if device.type == "cuda" else self._talk

    def start_sum(self, tensor: Tensor) -> dist.Work:
        work: dist.Work = dist.all_reduce(tensor, group=self._sums, async_op=True)
        return work

    def _exchange(self, data: bytes, size: int) -> list[bytes]:
        mine = torch.frombuffer(bytearray(data.ljust(size, b"\0")), dtype=torch.uint8)
        everyone = [torch.empty_like(mine) for _ in range(self.count)]
        dist.all_gather(everyone, mine, group=self._talk)
        return [part.numpy().tobytes() for part in everyone]

    def gather(self, occasion: str, value: T) -> list[T]:
        """Every worker's value. Workers that are here on different occasions get an error, where they would hang."""
        if self.count == 1:
            return [value]
        data = pickle.dumps((occasion, value))
        parts = self._exchange(len(data).to_bytes(8, "little") + data[:_SHORT_MESSAGE], 8 + _SHORT_MESSAGE)
        excess = max(int.from_bytes(part[:8], "little") for part in parts) - _SHORT_MESSAGE
        if excess > 0:
            parts = [head + tail for head, tail in zip(parts, self._exchange(data[_SHORT_MESSAGE:], excess))]
        messages = [pickle.loads(memoryview(part)[8:]) for part in parts]
        for rank, (theirs, _) in enumerate(messages):
            if theirs != messages[0][0]:
                raise InputError(
                    f"worker 0 is at {messages[0][0]} while worker {rank} is at {theirs}; every worker must make the "
                    "same calls, so keep them out of `if run.main:` and of any branch on time or rank"
                )
        return [theirs for _, theirs in messages]

    def from_main(self, occasion: str, work: Callable[[], T]) -> T:
        """Does the work on worker 0. Its result, or our own kind of error, reaches them all."""
        if self.count == 1:
            return work()
        self.gather(occasion, None)
        outcome: list[Any] = [None]
        if self.rank == 0:
            try:
                outcome = [work()]
            except Error as error:
                outcome = [error]
        dist.broadcast_object_list(outcome, src=0, group=self._talk)
        if isinstance(outcome[0], Error):
            raise outcome[0]
        result: T = outcome[0]
        return result
