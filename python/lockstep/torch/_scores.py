"""What the user's functions return, checked and added up."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy
from torch import Tensor

from lockstep._errors import InputError

Count = Callable[[Any], "int | float | Tensor"]


def is_scalar(value: object) -> bool:
    return isinstance(value, int | float | numpy.number) or (isinstance(value, Tensor) and value.dim() == 0)


def as_number(value: Any) -> int | float:
    number: int | float = value.item() if hasattr(value, "item") else value
    return number


def describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a {str(value.dtype).removeprefix('torch.')} tensor of shape {tuple(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"


def weight_of(count: Count, grain: Any) -> float:
    found = count(grain)
    if not is_scalar(found) or not 0 <= as_number(found) < math.inf:
        shown = as_number(found) if is_scalar(found) else describe(found)
        raise InputError(f"count= must give one number for a grain, 0 or more, such as `mask.sum()`; it gave {shown}")
    return float(as_number(found))


def split_state(result: object) -> tuple[Any, Any]:
    if not isinstance(result, tuple) or len(result) != 2:
        raise InputError(f"with carry=True the function must return (loss, state), but it gave {describe(result)}")
    return result


def split_loss(result: object) -> tuple[Tensor, dict[str, Any]]:
    """The loss to differentiate, and all the scalars to report."""
    scalars = dict(result) if isinstance(result, Mapping) else {"loss": result}
    loss = scalars.get("loss")
    if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.is_floating_point():
        advice = "; a state beside it needs carry=True" if isinstance(loss, tuple) else ""
        raise InputError(
            f"the loss must be a scalar tensor, but it is {describe(loss)}; return the grain's mean, as in "
            f'`losses.mean()`, or a dict with that under "loss"{advice}'
        )
    scalars["loss"] = loss = loss.reshape(())
    for name, value in scalars.items():
        if not is_scalar(value):
            raise InputError(f"{name} beside the loss is {describe(value)}; return only scalars, or just `output.loss`")
    return loss.float(), {
        name: value.detach() if isinstance(value, Tensor) else value for name, value in scalars.items()
    }


def add_up(values: Sequence[int | float], weights: Sequence[float]) -> int | float:
    """Integers are counts, and add. Floats are means, to which a grain of no weight adds nothing, not even its NaN."""
    if all(isinstance(value, int) for value in values):
        return sum(values)
    terms = [value * weight for value, weight in zip(values, weights) if weight]
    if not terms:
        return 0.0
    return (math.fsum(terms) if all(map(math.isfinite, terms)) else sum(terms)) / math.fsum(weights)


def by_name(results: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    for result in results:
        if odd := result.keys() ^ results[0].keys():
            raise InputError(f"only some grains return {min(odd)}; return the same names for every grain")
    return {name: [result[name] for result in results] for name in results[0]}
