"""One call of `run.backward`: both passes for each grain, with no effect until all have been summed."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lockstep._errors import Error, InputError
from lockstep.torch._buffers import Buffers, Change
from lockstep.torch._chance import Address, go_to
from lockstep.torch._loader import Batch
from lockstep.torch._optimizers import leaves_under
from lockstep.torch._prepared import Prepared
from lockstep.torch._scores import Count, add_up, as_number, by_name, describe, split_loss, split_state, weight_of
from lockstep.torch._sums import Sums, Units
from lockstep.torch._trees import bit_sums, digest, fresh, join_rows, leaves, mapped, on_host
from lockstep.torch._workers import Workers

_ATTEMPTS = 4  # one for the overlap and two for the units are all that a repeatable model can need


@dataclass
class Task:
    function: Callable[..., Any]
    count: Count | None
    carry: bool
    whole: Callable[..., Any] | None


class _Forward(NamedTuple):
    outputs: list[Tensor]  # the loss, or the inputs of a loss over the whole batch
    scalars: dict[str, Any]
    state: Any


class _Report(NamedTuple):
    scalars: dict[str, Any]
    state: Any
    change: Change | None


@dataclass
class Backward:
    task: Task
    batch: Batch
    prepared: Prepared
    workers: Workers
    sums: Sums
    address: Address
    step: int
    states: dict[int, Any]

    def __post_init__(self) -> None:
        self.redone = False
        self.reached: set[int] = set()  # the ids of the parameters that the self-check's grain uses
        self._device = self.workers.device
        self._mine = list(self.batch._grains)
        self._buffers = Buffers(self.prepared.buffers())
        scaler = self.prepared.scaler()
        one = torch.ones((), dtype=torch.float32, device=self._device)
        self._scale: Tensor = one if scaler is None else scaler.scale(one)
        self._may_overflow = scaler is not None
        self._kept: dict[int, tuple[_Forward, Change | None]] = {}
        self._layout: Any = None
        self._cached: list[list[Tensor | None]] = []  # for each grain, the whole loss's gradient by each output
        self._direct: list[tuple[str, Tensor]] = []  # its gradient by the parameters that it uses itself

    def own_weights(self) -> dict[int, float]:
        return {grain: self._weight(grain) for grain in self._mine}

    def _weight(self, grain: int) -> float:
        if self.task.count is None:
            return self.batch._sizes[grain]
        go_to((*self.address, grain), self._device)  # so that it can draw the same mask as the loss will
        return weight_of(self.task.count, self._grain(grain))

    def run(self, weights: list[float], units: Units, check: bool) -> dict[str, int | float]:
        parameters = self.prepared.parameters()
        versions = self.prepared.versions()
        with self.sums.watching(parameters, self.prepared.sparse):
            if check and self._mine:
                self._check(self._mine[0], parameters)
            whole = self._whole_loss() if self.task.whole else None
            reports = self._sum_grains(weights, units)
        _refuse_moved(versions, versions.values(), [parameters[name]._version for name in versions])
        self._buffers.commit([report.change for report in reports], self.batch._sizes)
        if whole:
            self._buffers.commit([whole.change], [1])
            return whole.scalars
        if self.task.carry:
            self.states.update(enumerate(report.state for report in reports))
        return {name: add_up(values, weights) for name, values in by_name([r.scalars for r in reports]).items()}

    def _grain(self, grain: int) -> Any:
        return fresh(self.batch._grains[grain], self._device)

    def _forward(self, grain: int) -> _Forward:
        go_to((*self.address, grain), self._device)
        if self.task.whole:
            return self._encode(grain)
        if self.task.carry:
            carried = fresh(self.states.get(grain), self._device)
            result, state = split_state(self.task.function(self._grain(grain), carried))
        else:
            result, state = self.task.function(self._grain(grain)), None
        loss, scalars = split_loss(result)
        return _Forward([loss], scalars, state)

    def _encode(self, grain: int) -> _Forward:
        result = self.task.function(self._grain(grain))
        outputs, size = list(leaves(result)), self.batch._sizes[grain]
        for output in outputs:
            if not isinstance(output, Tensor) or output.shape[:1] != (size,):
                raise InputError(
                    f"with whole=, the function must give tensors with a row for each of the grain's {size} samples, "
                    f"but it gave {describe(output)}; return several views as a tuple, and do not concatenate them"
                )
        self._layout = mapped(lambda _: None, result)
        return _Forward(outputs, {}, None)

    def _whole_loss(self) -> _Report:
        """Gradient caching. Every worker takes the loss over all outputs, and keeps its gradient by each of them."""
        assert self.task.whole
        outputs = {}
        for grain in self._mine:
            # With gradients on, as in the second pass: some layers take other kernels without them.
            forward = self._forward(grain)
            change = self._buffers.take_change()
            outputs[grain] = on_host(forward.outputs)
            if grain == self._mine[-1] and self._buffers.only_statistics(change):
                self._kept[grain] = forward, change
            del forward
        gathered = self.workers.gather("the loss over the whole batch", (outputs, self._layout))
        rows = in_grain_order([theirs for theirs, _ in gathered])
        joined = [join_rows(parts, "an input of whole=").to(self._device) for parts in zip(*rows)]
        inputs = iter([tensor.requires_grad_(tensor.is_floating_point()) for tensor in joined])
        arguments = mapped(lambda _: next(inputs), gathered[0][1])
        go_to((*self.address, "whole"), self._device)
        loss, scalars = split_loss(self.task.whole(*(arguments if type(arguments) in (tuple, list) else [arguments])))
        self.sums.differentiate([loss], [self._scale], lambda *term: self._direct.append(term))
        sizes = self.batch._sizes
        self._cached = [
            *map(list, zip(*[[None] * len(sizes) if t.grad is None else torch.split(t.grad, sizes) for t in joined]))
        ]
        change = self._buffers.take_change(after_grain=False)
        return _Report({name: as_number(value) for name, value in scalars.items()}, None, change)

    def _sum_grains(self, weights: list[float], units: Units) -> list[_Report]:
        total = math.fsum(weights)
        for _ in range(_ATTEMPTS):
            self.sums.begin(units)
            for name, gradient in self._direct if self.workers.rank == 0 else []:
                self.sums.add(-1, False, name, gradient)
            # A graph that was kept goes first, to free its memory. The order of exact sums is of no account.
            grains = sorted(self._mine, key=lambda grain: grain not in self._kept)
            reports = {g: self._one_grain(g, weights[g] and weights[g] / total, g == grains[-1]) for g in grains}
            tally = self.sums.close()
            for report in reports.values():
                report.scalars.update({name: as_number(value) for name, value in report.scalars.items()})
            gathered = self.workers.gather("the end of run.backward", (reports, tally))
            tallies = [theirs for _, theirs in gathered]
            if total and not any(any(theirs.terms) or theirs.loose for theirs in tallies):
                raise InputError(
                    "the loss depends on no parameter that run.prepare knows; give it the model, and keep the loss "
                    "out of torch.no_grad(), .detach() and .item()"
                )
            cause = self.sums.settle(tallies, self._may_overflow, self.step)
            if not cause:
                return in_grain_order([theirs for theirs, _ in gathered])
            self.redone |= cause == "units"
        raise Error(f"step {self.step}: the gradients change each time that the step is run; {_ADVICE}")

    def _one_grain(self, grain: int, share: float, last: bool) -> _Report:
        kept = self._kept.pop(grain, None)
        forward = kept[0] if kept else self._forward(grain)
        seeds = self._cached[grain] if self.task.whole else [self._scale * share if share else None]
        outputs = [output for output, seed in zip(forward.outputs, seeds) if seed is not None]
        receive = functools.partial(self.sums.add, grain, last)
        self.sums.differentiate(outputs, [seed.clone() for seed in seeds if seed is not None], receive)
        change = self._buffers.take_change()
        return _Report(forward.scalars, on_host(forward.state), kept[1] if kept else change)

    def _check(self, grain: int, parameters: dict[str, Tensor]) -> None:
        """Runs one grain twice."""
        before = bit_sums(list(parameters.values()))
        first, second = self._trial(grain), self._trial(grain)
        _refuse_moved(parameters, before, bit_sums(list(parameters.values())))
        differing = [name for name in first | second if first.get(name) != second.get(name)]
        if differing:
            others = f" (and {len(differing) - 1} more)" if len(differing) > 1 else ""
            raise InputError(
                f"the model is not repeatable: one grain, run twice, differs in {differing[0]}{others}; {_ADVICE}. "
                "Run(check=False) trains anyway, without the promise"
            )

    def _trial(self, grain: int) -> dict[str, str]:
        found: dict[str, str] = {}

        def note(name: str, gradient: Tensor) -> None:
            key = f"the gradient of {name}"
            found[key] = found.get(key, "") + digest(gradient)

        forward = self._forward(grain)
        self.reached |= leaves_under(forward.outputs)
        seeds = [torch.rand_like(t) if t.dim() and t.requires_grad else self._scale for t in forward.outputs]
        self.sums.differentiate(forward.outputs, seeds, note)
        rest = {"its result": forward.outputs, "its state": forward.state, "the buffers": self._buffers.take_change()}
        return found | {name: digest(value) for name, value in rest.items()}


_ADVICE = "look for a generator of its own, a counter or cache that outlives a call, or a kernel with atomic additions"


def in_grain_order(parts: list[dict[int, Any]]) -> list[Any]:
    merged = {grain: value for part in parts for grain, value in part.items()}
    return [merged[grain] for grain in sorted(merged)]


def _refuse_moved(names: Iterable[str], before: Iterable[int], after: Iterable[int]) -> None:
    for name, old, new in zip(names, before, after):
        if old != new:
            raise InputError(
                f"the forward pass changes the parameter {name} (as max_norm or a momentum encoder does), so it would "
                "depend on the grains that a worker ran; make that change in the loop, beside optimizer.step()"
            )
