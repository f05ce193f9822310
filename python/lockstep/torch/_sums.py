"""The exact sum of the grains' gradients, on this worker and then over all of them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from lockstep._errors import Error, InputError
from lockstep._exact import FIRST_UNIT, INFINITE_BITS, Accumulator, Fields, judge_unit
from lockstep.torch._workers import Workers

_BUCKET_VALUES = 1 << 22  # summed over the workers together
_LAUNCH_VALUES = 1 << 22  # of gradients that wait for one launch on a GPU

Units = dict[str, int]  # each parameter's exponent


class Loose(NamedTuple):
    """A sparse gradient. These need no unit: they are gathered, and added in grain order."""

    grain: int
    name: str
    indices: Tensor | None  # None if a sparse table got a dense gradient after all
    values: Tensor


class Tally(NamedTuple):
    """What one worker knows about its terms."""

    largest: list[int]
    terms: list[int]
    loose: list[Loose]
    late: bool


@dataclass
class _Bucket:
    units: Tensor
    names: list[str]
    awaited: set[str] = field(default_factory=set)
    sent: bool = False


class _Slot(NamedTuple):
    number: int
    units: int  # the address
    bucket: _Bucket


class Sums:
    def __init__(self, workers: Workers, threads: int) -> None:
        self._workers, self._device = workers, workers.device
        self._accumulator = Accumulator(self._device.index, threads)
        self._sizes: dict[str, int] = {}
        self._slots: dict[str, _Slot] = {}
        self._buckets: list[_Bucket] = []
        self._largest = torch.zeros(0, dtype=torch.int32, device=self._device)
        self._parameters: dict[str, Tensor] = {}
        self._receive: Callable[[str, Tensor], None] | None = None
        self._overlaps = workers.count > 1
        self._clean = True
        self.begin({})

    def _lay_out(self, sizes: dict[str, int]) -> None:
        """In about the order in which a backward pass reaches them. A parameter keeps its room while it is frozen."""
        if sizes.items() <= self._sizes.items():
            return
        self._sizes |= sizes
        self._slots, self._buckets = {}, []
        groups: list[list[str]] = []
        filled = _BUCKET_VALUES
        for name, size in reversed(self._sizes.items()):
            if filled >= _BUCKET_VALUES:
                groups.append([])
                filled = 0
            groups[-1].append(name)
            filled += size
        for names in groups:
            sizes_here = [self._sizes[name] for name in names]
            bucket = _Bucket(torch.zeros(sum(sizes_here), dtype=torch.float64, device=self._device), names)
            self._buckets.append(bucket)
            for name, units in zip(names, bucket.units.split(sizes_here)):  # type: ignore[no-untyped-call]
                self._slots[name] = _Slot(len(self._slots), units.data_ptr(), bucket)
        self._largest = torch.zeros(len(self._slots), dtype=torch.int32, device=self._device)

    @contextlib.contextmanager
    def watching(self, parameters: dict[str, Tensor], sparse: set[str]) -> Iterator[None]:
        """Takes each gradient away as it arrives. Those from before are put back, and the new sums add to them."""
        self._parameters = {name: p for name, p in parameters.items() if p.requires_grad}
        self._lay_out({name: p.numel() for name, p in self._parameters.items() if name not in sparse})
        earlier = [(p, p.grad) for p in self._parameters.values() if p.grad is not None]
        for parameter, _ in earlier:
            parameter.grad = None
        hooks = [
            p.register_post_accumulate_grad_hook(functools.partial(self._arrive, name))  # type: ignore[no-untyped-call]
            for name, p in self._parameters.items()
        ]
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()
            for parameter, gradient in earlier:
                parameter.grad = gradient if parameter.grad is None else _plus(gradient, parameter.grad)

    def _arrive(self, name: str, parameter: Tensor) -> None:
        gradient, parameter.grad = parameter.grad, None
        if self._receive is None:
            raise InputError("the function given to run.backward calls backward() itself; just return the loss")
        if gradient is not None:
            self._receive(name, gradient)

    def differentiate(self, outputs: list[Tensor], seeds: list[Tensor], receive: Callable[[str, Tensor], None]) -> None:
        pairs = [(output, seed) for output, seed in zip(outputs, seeds) if output.requires_grad]
        self._receive = receive
        try:
            with torch.autocast(self._device.type, enabled=False):
                torch.autograd.backward([output for output, _ in pairs], [seed for _, seed in pairs])
            self._flush()  # a CUDA graph writes the next grain's gradients over these
        finally:
            self._receive = None

    def begin(self, units: Units) -> None:
        for bucket in self._buckets:
            if not self._clean:
                bucket.units.zero_()
            bucket.awaited, bucket.sent = {name for name in bucket.names if name in self._parameters}, False
        self._clean = False
        self._units = units
        self._unsent: list[_Bucket] = [bucket for bucket in self._buckets if bucket.awaited]
        self._under_way: list[dist.Work] = []
        self._waiting: dict[str, Tensor] = {}
        self._waiting_values = 0
        self._largest.zero_()
        self._terms = [0] * len(self._slots)
        self._loose: list[Loose] = []
        self._late = False

    def add(self, grain: int, last: bool, name: str, gradient: Tensor) -> None:
        """One term. During this worker's `last` backward pass, each bucket sets off as soon as it is whole."""
        slot = self._slots.get(name)
        if gradient.is_sparse:
            gradient = gradient.coalesce()
            self._loose.append(Loose(grain, name, gradient.indices().cpu().clone(), gradient.values().cpu().clone()))
        elif slot is None:
            self._loose.append(Loose(grain, name, None, gradient.cpu()))
        elif slot.bucket.sent:  # reentrant checkpointing gives a shared weight several terms in one pass
            self._late = True
        else:
            if name in self._waiting:
                self._flush()
            self._terms[slot.number] += 1
            self._waiting[name] = gradient.float().contiguous()
            self._waiting_values += gradient.numel()
            if self._device.type == "cpu" or self._waiting_values >= _LAUNCH_VALUES:
                self._flush()
        if slot and last and self._overlaps:
            slot.bucket.awaited.discard(name)
            while self._unsent and not self._unsent[0].awaited:
                self._send()

    def _term(self, name: str, values: Tensor) -> Fields:
        slot = self._slots[name]
        largest = self._largest.data_ptr() + 4 * slot.number
        return values.data_ptr(), slot.units, largest, values.numel(), self._units.get(name, FIRST_UNIT), 0, 0

    def _stream(self) -> int:
        return int(torch.cuda.current_stream(self._device).cuda_stream) if self._device.type == "cuda" else 0

    def _flush(self) -> None:
        if self._waiting:
            self._accumulator.add([self._term(*item) for item in self._waiting.items()], self._stream())
            self._waiting, self._waiting_values = {}, 0

    def _send(self) -> None:
        self._flush()
        bucket = self._unsent.pop(0)
        bucket.sent = True
        self._under_way.append(self._workers.start_sum(bucket.units))

    def close(self) -> Tally:
        self._flush()
        while self._unsent and self._workers.count > 1:
            self._send()
        return Tally(self._largest.tolist(), self._terms, self._loose, self._late)

    def settle(self, tallies: list[Tally], may_overflow: bool, step: int) -> str:
        """Sets the gradients and the next units. If the grains must be run again, it says why instead."""
        for work in self._under_way:
            work.wait()
        if any(tally.late for tally in tallies):
            self._overlaps = False
            return "overlap"
        largest = dict(zip(self._slots, map(max, zip(*[tally.largest for tally in tallies]))))
        terms = dict(zip(self._slots, map(sum, zip(*[tally.terms for tally in tallies]))))
        used = [name for name in self._slots if terms[name]]
        loose = self._add_loose(sorted((term for tally in tallies for term in tally.loose), key=lambda t: t.grain))
        broken = [name for name in used if largest[name] >= INFINITE_BITS]
        culprits = broken + [name for name, total in loose.items() if not _values(total).isfinite().all()]
        if culprits and not may_overflow:
            raise Error(
                f"step {step}: the gradient of {culprits[0]} is not finite; the last checkpoint is whole. Lower the "
                "learning rate, or for float16 give a GradScaler to run.prepare"
            )
        judged = [name for name in used if name not in broken]
        verdicts = {name: judge_unit(self._units.get(name, FIRST_UNIT), largest[name], terms[name]) for name in judged}
        redo = any(again for again, _ in verdicts.values())
        if not redo:
            self._write_gradients(used, broken, loose)
        self._units.update({name: exponent for name, (_, exponent) in verdicts.items()})
        return "units" if redo else ""

    def _write_gradients(self, used: list[str], broken: list[str], loose: dict[str, Tensor]) -> None:
        totals = {
            name: torch.empty(self._parameters[name].shape, dtype=torch.float32, device=self._device) for name in used
        }
        self._accumulator.settle([self._term(*item) for item in totals.items()], 1.0, self._stream())
        self._clean = True
        for name in broken:
            totals[name].fill_(torch.nan)
        for name in used:
            parameter, total = self._parameters[name], totals.pop(name)
            alike = parameter.dtype == total.dtype and parameter.stride() == total.stride()
            parameter.grad = total if alike else torch.empty_like(parameter).copy_(total)
        for name, total in loose.items():
            parameter = self._parameters[name]
            total = total.to(self._device, parameter.dtype)
            parameter.grad = total if parameter.grad is None else _plus(parameter.grad, total)

    def _add_loose(self, terms: list[Loose]) -> dict[str, Tensor]:
        totals = {}
        for name in dict.fromkeys(term.name for term in terms):
            sparse = [(term.indices, term.values) for term in terms if term.name == name and term.indices is not None]
            parts = [term.values.double() for term in terms if term.name == name and term.indices is None]
            if sparse:
                indices, values = torch.cat([i for i, _ in sparse], 1), torch.cat([v for _, v in sparse]).double()
                shape = self._parameters[name].shape
                parts.append(torch.sparse_coo_tensor(indices, values, shape, check_invariants=False).coalesce())
            totals[name] = functools.reduce(_plus, parts)
        return totals


def _values(tensor: Tensor) -> Tensor:
    return tensor.values() if tensor.is_sparse else tensor


def _plus(first: Tensor, second: Tensor) -> Tensor:
    return second.add_(first) if first.is_sparse and not second.is_sparse else first.add_(second)
