"""Buffers, such as batch norm's statistics. Every grain starts from the same values, and they move once a step."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lockstep._errors import InputError


class Buffer(NamedTuple):
    name: str
    owner: nn.Module
    key: str

    def value(self) -> Tensor | None:
        return self.owner._buffers[self.key]

    def is_statistic(self) -> bool:
        """Whether a forward pass is known to write it, and the backward pass not to read it."""
        return isinstance(self.owner, nn.modules.batchnorm._NormBase) and self.owner.training


class Change(NamedTuple):
    """The buffers that one grain changed, and their new values end to end."""

    real: list[int]
    reals: Tensor
    whole: list[int]
    wholes: Tensor


def _flat(tensors: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    return (
        torch.cat([t.detach().reshape(-1) for t in tensors]).to("cpu", dtype)
        if tensors
        else torch.empty(0, dtype=dtype)
    )


class Buffers:
    """The buffers as they were when a step began."""

    def __init__(self, buffers: Iterable[Buffer]) -> None:
        self._buffers, self._homes, self._unset = [], [], []
        for buffer in buffers:
            value = buffer.value()
            if value is None:
                self._unset.append(buffer)
            elif value.layout == torch.strided:
                self._buffers.append(buffer)
                self._homes.append(value)
        self._before = [home.detach().clone() for home in self._homes]

    def take_change(self, after_grain: bool = True) -> Change | None:
        """What has changed, which is then undone. After a grain, statistics are taken to have, to save comparing."""
        now, changed = {}, []
        for buffer in self._unset:
            if buffer.value() is not None:
                raise _reshaped(buffer)
        for number, (buffer, before) in enumerate(zip(self._buffers, self._before)):
            value = buffer.value()
            if value is None or value.shape != before.shape:
                raise _reshaped(buffer)
            if (after_grain and buffer.is_statistic()) or not torch.equal(value, before):
                now[number] = value
                changed.append(number)
        if not changed:
            return None
        real = [number for number in changed if self._before[number].is_floating_point()]
        whole = [number for number in changed if not self._before[number].is_floating_point()]
        reals, wholes = _flat([now[n] for n in real], torch.float64), _flat([now[n] for n in whole], torch.int64)
        self._write(changed, [self._before[number] for number in changed])
        return Change(real, reals, whole, wholes)

    def only_statistics(self, change: Change | None) -> bool:
        return change is None or all(self._buffers[number].is_statistic() for number in change.real + change.whole)

    def _write(self, numbers: list[int], values: Sequence[Tensor]) -> None:
        for number in numbers:
            buffer = self._buffers[number]
            buffer.owner._buffers[buffer.key] = self._homes[number]
        if numbers:  # through .data, which a graph that is still alive does not count as a change
            homes = [self._homes[number].data for number in numbers]
            # On a GPU, older PyTorch would copy values of one type into homes of several as if all were the first's.
            torch._foreach_copy_(homes, [value.to(home.dtype) for home, value in zip(homes, values)])

    def _split(self, numbers: list[int], flat: Tensor) -> dict[int, Tensor]:
        parts = torch.split(flat, [self._before[number].numel() for number in numbers])
        return {number: part.view(self._before[number].shape) for number, part in zip(numbers, parts)}

    def _spread(self, change: Change | None, numbers: list[int]) -> Tensor:
        if change and change.real == numbers:
            return change.reals
        new = self._split(change.real, change.reals) if change else {}
        return _flat([new[n] if n in new else self._before[n].cpu().double() for n in numbers], torch.float64)

    def commit(self, changes: Sequence[Change | None], sizes: Sequence[int]) -> None:
        """Floats become the mean over the samples, in grain order. Grains that change an integer must agree on it."""
        real = sorted({number for change in changes if change for number in change.real})
        if real:
            total = self._spread(changes[0], real) * sizes[0]
            for change, size in zip(changes[1:], sizes[1:]):
                total += self._spread(change, real) * size
            mean = (total / sum(sizes)).to(self._homes[0].device)
            self._write(real, list(self._split(real, mean).values()))
        agreed: dict[int, Tensor] = {}
        for change in {(tuple(c.whole), c.wholes.numpy().tobytes()): c for c in changes if c}.values():
            for number, value in self._split(change.whole, change.wholes.to(self._homes[0].device)).items():
                other = agreed.setdefault(number, value)
                if other is value or torch.equal(value, self._before[number]):
                    continue
                if torch.equal(other, self._before[number]):
                    agreed[number] = value
                elif not torch.equal(other, value):
                    raise InputError(
                        f"the grains give different values to the integer buffer {self._buffers[number].name}, which "
                        "cannot be averaged; update it in the loop, or in the function given as whole="
                    )
        self._write(list(agreed), list(agreed.values()))


def _reshaped(buffer: Buffer) -> InputError:
    return InputError(
        f"the forward pass changes the shape of the buffer {buffer.name}; if that is a cache, register it with "
        "persistent=False, and if it is a recurrent state, return it and pass carry=True"
    )
