"""What would go wrong with an optimiser, unseen, on other workers, on a GPU or after a resume."""

import gc
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from lockstep._errors import InputError

_SCHEDULE = ("T_max", "T_0", "total_steps", "total_iters", "step_size", "milestones", "gamma", "factor", "patience")


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def has_scheduler(optimizer: Optimizer) -> bool:
    """ReduceLROnPlateau is the only one that leaves no mark on its optimiser."""
    if hasattr(optimizer.step, "_wrapped_by_lr_sched"):
        return True
    holders = gc.get_referrers(optimizer)  # objects, or their dicts
    holders += gc.get_referrers(*(holder for holder in holders if type(holder) is dict))
    return any(type(holder) is ReduceLROnPlateau and holder.optimizer is optimizer for holder in holders)


def describe_optimizer(name: str, optimizer: Optimizer) -> Iterator[tuple[str, Any]]:
    for key in ("lr", "weight_decay", "momentum", "betas", "eps"):
        groups = [group.get(f"initial_{key}", group.get(key)) for group in optimizer.param_groups]
        values = json.loads(json.dumps(groups, default=float))
        if any(value is not None for value in values):
            label = key.replace("_", "-") if name == "optimizer" else f"{name}.{key}"
            yield label, values if len(values) > 1 else values[0]


def describe_scheduler(name: str, scheduler: LRScheduler) -> Iterator[tuple[str, Any]]:
    """A checkpoint holds these too, so a resume would put the old ones in place of the script's."""
    yield from ((f"{name}.{key}", getattr(scheduler, key)) for key in _SCHEDULE if hasattr(scheduler, key))
    for number, part in enumerate(getattr(scheduler, "_schedulers", ())):
        yield from describe_scheduler(f"{name}.{number}", part)


def laid_out_like(parameter: Tensor, tensor: Tensor) -> Tensor:
    if tensor.is_sparse:
        return tensor.to(parameter.device)
    return torch.empty_like(parameter, dtype=tensor.dtype).copy_(tensor)


def follow_parameters(optimizer: Optimizer) -> None:
    """Adagrad's moments predate the move to a GPU. Files are row-major, but fused kernels expect strides to match."""
    for parameter in parameters_of(optimizer):
        moments = optimizer.state.get(parameter, {})
        for key, moment in moments.items():
            per_value = isinstance(moment, Tensor) and key != "step" and moment.shape == parameter.shape
            if per_value and (moment.device != parameter.device or not parameter.is_contiguous()):
                moments[key] = laid_out_like(parameter, moment)


def restore_optimizer(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    optimizer.load_state_dict(saved)
    for number, parameter in enumerate(parameters_of(optimizer)):
        moments = optimizer.state.get(parameter, {})
        for key, moment in saved.get("state", {}).get(number, {}).items():
            if isinstance(moment, Tensor) and key in moments and moments[key].dtype != moment.dtype:
                moments[key] = moment  # which load_state_dict has rounded to the parameter's type
    follow_parameters(optimizer)


def leaves_under(outputs: Iterable[Tensor]) -> set[int]:
    """The ids of the tensors that a backward pass would give gradients to."""
    seen: set[Any] = set()
    nodes: list[Any] = [output.grad_fn for output in outputs]
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [below for below, _ in node.next_functions]
    return {id(node.variable) for node in seen if isinstance(getattr(node, "variable", None), torch.nn.Parameter)}


class Guard:
    """Is called before any optimiser's step in the loop."""

    def __init__(self, prepared: Sequence[Optimizer], parameters: Iterable[Tensor]) -> None:
        self._groups = {optimizer: len(optimizer.param_groups) for optimizer in prepared}
        self._known = set(map(id, parameters))
        self.reached: set[int] = set()  # by the self-check's backward passes

    def __call__(self, optimizer: Optimizer, *_: object) -> None:
        kind = type(optimizer).__name__
        if self._groups.get(optimizer, len(optimizer.param_groups)) != len(optimizer.param_groups):
            raise InputError(
                f"a resume could not restore a group that is added to this {kind} in the loop; give it all its groups "
                "at the start, and thaw them with requires_grad_(True)"
            )
        if any(optimizer is known or optimizer in vars(known).values() for known in self._groups):
            return
        updated = set(map(id, parameters_of(optimizer)))
        if updated & self._known:
            raise InputError(f"a resume would lose this {kind}'s state; give it to run.prepare")
        if updated & self.reached:
            raise InputError(
                f"this {kind} updates parameters whose gradients are not summed over the workers; give it and their "
                "module to run.prepare"
            )
