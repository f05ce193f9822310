"""The processes of a run, and the few ways in which they talk."""

import atexit
import datetime
import functools
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from lockstep._errors import Error, InputError
from lockstep.torch._launch import Place
from lockstep.torch._watch import Watch

T = TypeVar("T")

_SHORT_MESSAGE = 8192  # bytes that go in the first round of a gather, which is then usually the only one
_LONGEST_WAIT = datetime.timedelta(minutes=30)  # for a worker that is alive. NCCL's own limit would come before ours.


@functools.cache
def _connect(place: Place) -> Watch:
    if not dist.is_initialized():
        dist.init_process_group("gloo", init_method=place.meeting, rank=place.rank, world_size=place.workers)
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    assert dist.group.WORLD is not None
    return Watch(dist.group.WORLD.get_group_store(), place)


@functools.cache
def _group(backend: str) -> Any:
    return dist.new_group(backend=backend, timeout=_LONGEST_WAIT)


class Workers:
    def __init__(self, place: Place, device: torch.device, timeout: float) -> None:
        self.place, self.device = place, device
        self.rank, self.count = place.rank, place.workers
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.cuda.init()  # type: ignore[no-untyped-call]
        if self.count > 1:
            watch = _connect(place)
            self._talk = _group("gloo")
            self._sums = _group("nccl") if device.type == "cuda" else self._talk
            watch.timeout = timeout  # only now, since making a group keeps the store busy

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
