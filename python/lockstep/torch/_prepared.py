"""The user's modules, optimisers and other state. Nothing is wrapped: we only know where they are."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.amp.grad_scaler import GradScaler
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lockstep._errors import InputError
from lockstep.torch import _optimizers
from lockstep.torch._buffers import Buffer
from lockstep.torch._storage import encode
from lockstep.torch._trees import bit_sums, digest

_KINDS = {nn.Module: "model", Optimizer: "optimizer", LRScheduler: "scheduler", GradScaler: "scaler", object: "state"}
_REFUSED = {
    "DistributedDataParallel": "pass the module itself: lockstep sums the gradients",
    "DataParallel": "pass the module itself, and start a process for each GPU with torchrun",
    "FullyShardedDataParallel": "pass the module itself: every worker keeps the whole model",
    "FSDPModule": "leave out fully_shard: every worker keeps the whole model",
    "DeepSpeedEngine": "pass the module itself: every worker keeps the whole model",
    "SyncBatchNorm": "use plain BatchNorm, whose group is then the grain on any number of workers",
    "ZeroRedundancyOptimizer": "use the plain optimiser: every worker runs all of it",
}


def _plain(name: str) -> str:
    return name.replace("_orig_mod.", "")  # which torch.compile adds


def _refuse_kind(thing: object, name: str) -> None:
    for kind in type(thing).__mro__:
        if kind.__name__ in _REFUSED:
            raise InputError(f"{name} is a {kind.__name__}; {_REFUSED[kind.__name__]}")


def _check_parameter(name: str, parameter: Tensor) -> None:
    if isinstance(parameter, nn.parameter.UninitializedParameter):
        raise InputError(f"{name} is lazy and has no shape yet; run the model on one sample before run.prepare")
    if parameter.requires_grad and parameter.dtype not in (torch.float32, torch.bfloat16, torch.float16):
        raise InputError(f"{name} is {parameter.dtype}, but gradients are summed from float32; call model.float()")


class Prepared:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._things: dict[str, Any] = {}
        self.sparse: set[str] = set()  # tables that only sparse embeddings use

    def add(self, thing: object, name: str | None) -> None:
        if any(thing is known for known in self._things.values()):
            return
        if name is None:
            kind = next(kind for base, kind in _KINDS.items() if isinstance(thing, base))
            names = (f"{kind}{number}" if number > 1 else kind for number in range(1, len(self._things) + 2))
            name = next(name for name in names if name not in self._things)
        if name in self._things:
            raise InputError(f"run.prepare already has something called {name}; choose another keyword")
        _refuse_kind(thing, f"the {name}")
        if isinstance(thing, nn.Module):
            for path, part in thing.named_modules(prefix=name):
                _refuse_kind(part, path)
            for path, parameter in thing.named_parameters():
                _check_parameter(path, parameter)
            thing.to(self._device)
        elif isinstance(thing, Tensor):
            _check_parameter(name, thing)
            thing.data = thing.data.to(self._device)
        elif isinstance(thing, GradScaler) and thing.is_enabled() and self.scaler():
            raise InputError("run.prepare takes one GradScaler; use it for all the optimisers")
        elif not isinstance(thing, dict) and not (hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")):
            raise InputError(
                f"run.prepare cannot save a {type(thing).__name__}; it takes one DataLoader, first, and then modules, "
                "tensors, dicts, and objects with state_dict and load_state_dict. run.evaluate takes a plain DataLoader"
            )
        encode(_state_of(thing), name, {})
        self._things[name] = thing
        for optimizer in self.optimizers():
            _optimizers.follow_parameters(optimizer)
        tables: dict[int, bool] = {}
        for _, part in self._parts():
            for parameter in part.parameters(recurse=False):
                sparse = isinstance(part, nn.Embedding | nn.EmbeddingBag) and part.sparse
                tables[id(parameter)] = tables.get(id(parameter), True) and sparse
        self.sparse = {name for name, parameter in self.parameters().items() if tables.get(id(parameter))}

    def _all(self, kind: type) -> dict[str, Any]:
        return {name: thing for name, thing in self._things.items() if isinstance(thing, kind)}

    def modules(self) -> list[nn.Module]:
        return list(self._all(nn.Module).values())

    def optimizers(self) -> list[Optimizer]:
        return list(self._all(Optimizer).values())

    def scaler(self) -> GradScaler | None:
        return next((scaler for scaler in self._all(GradScaler).values() if scaler.is_enabled()), None)

    def _roots(self) -> Iterator[tuple[str, nn.Module]]:
        """A lone model's tensors keep their own names, so that its load_state_dict takes our file."""
        modules = self._all(nn.Module)
        return ((name if len(modules) > 1 else "", module) for name, module in modules.items())

    def _parts(self) -> Iterator[tuple[str, nn.Module]]:
        seen: set[nn.Module] = set()
        for prefix, module in self._roots():
            for path, part in module.named_modules(seen, prefix):
                yield _plain(f"{path}." if path else ""), part

    def parameters(self) -> dict[str, Tensor]:
        """Each once, under its first name."""
        named = [
            (path + key, p) for path, part in self._parts() for key, p in part._parameters.items() if p is not None
        ]
        first: dict[int, tuple[str, Tensor]] = {}
        for name, parameter in [*named, *self._all(Tensor).items()]:
            first.setdefault(id(parameter), (name, parameter))
        return dict(first.values())

    def versions(self) -> dict[str, int]:
        """Without those of recurrent layers, whose flatten_parameters() rewrites them on a GPU with the same values."""
        recurrent = {id(p) for _, part in self._parts() if isinstance(part, nn.RNNBase) for p in part.parameters()}
        return {name: p._version for name, p in self.parameters().items() if id(p) not in recurrent}

    def buffers(self) -> list[Buffer]:
        """Those that are state. The others are constants and caches."""
        return [
            Buffer(path + key, part, key)
            for path, part in self._parts()
            for key in part._buffers
            if key not in part._non_persistent_buffers_set
        ]

    def weights(self) -> dict[str, Tensor]:
        found = self._all(Tensor)
        for prefix, module in self._roots():
            state = module.state_dict(prefix=f"{prefix}." if prefix else "")
            found |= {_plain(name): value for name, value in state.items() if isinstance(value, Tensor)}
        return found

    def fingerprints(self) -> dict[str, int]:
        """Without sparse tables, of which a step touches too little to pay for reading them."""
        tensors = self.parameters() | {buffer.name: buffer.value() for buffer in self.buffers()}
        dense = {
            n: t for n, t in tensors.items() if t is not None and t.layout == torch.strided and n not in self.sparse
        }
        return dict(zip(dense, bit_sums(list(dense.values()))))

    def check_complete(self) -> None:
        known = {id(parameter) for parameter in self.parameters().values()}
        scheduled = {id(getattr(thing, "optimizer", None)) for thing in self._things.values()}
        for name, optimizer in self._all(Optimizer).items():
            for parameter in _optimizers.parameters_of(optimizer):
                if id(parameter) not in known:
                    raise InputError(
                        f"the {name} updates a parameter of shape {tuple(parameter.shape)} that run.prepare does not "
                        "know; give it that parameter's module too, or the parameter itself"
                    )
            if id(optimizer) not in scheduled and _optimizers.has_scheduler(optimizer):
                raise InputError(f"the {name} has a scheduler, which a resume would reset; give it to run.prepare too")

    def describe(self) -> dict[str, Any]:
        """What belongs to the experiment, as far as we can see it."""
        shapes = [(name, str(tensor.dtype), *tensor.shape) for name, tensor in self.weights().items()]
        found: dict[str, Any] = {
            "shapes": digest(shapes),
            "parameters": sum(p.numel() for p in self.parameters().values()),
        }
        for name, thing in self._things.items():
            if not isinstance(thing, nn.Module):
                found[name] = type(thing).__name__
        for name, optimizer in self._all(Optimizer).items():
            found.update(_optimizers.describe_optimizer(name, optimizer))
        for name, scheduler in self._all(LRScheduler).items():
            found.update(_optimizers.describe_scheduler(name, scheduler))
        return found

    def results(self) -> dict[str, Any]:
        """The state that code after the loop may use."""
        return {n: _state_of(t) for n, t in self._things.items() if not isinstance(t, Optimizer | LRScheduler)}

    def state(self) -> dict[str, Any]:
        """Weights and gradients are on the host, so that a resume needs no room for a second copy on the GPU."""
        things = {name: _state_of(thing) for name, thing in self._things.items()}
        for name in self._all(nn.Module):
            things[name] = {key: v.cpu() if isinstance(v, Tensor) else v for key, v in things[name].items()}
        return {
            "things": things,
            # A loop may add up several batches, and to an optimiser a zero is not the same as None.
            "gradients": {name: p.grad.cpu() for name, p in self.parameters().items() if p.grad is not None},
            "frozen": [name for name, parameter in self.parameters().items() if not parameter.requires_grad],
            "evaluating": sorted({path for path, part in self._parts() if not part.training}),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, thing in self._things.items():
            saved = state["things"][name]
            if isinstance(thing, nn.Module):
                current = thing.state_dict()  # which also carries the layers' versions
                current.update({key: saved[_plain(key)] for key in current})
                thing.load_state_dict(current)
            elif isinstance(thing, Tensor):
                thing.data.copy_(saved)
            elif isinstance(thing, dict):
                thing.clear()
                thing.update(saved)
            elif isinstance(thing, Optimizer):
                _optimizers.restore_optimizer(thing, saved)
            else:
                thing.load_state_dict(saved)
        frozen, evaluating = set(state["frozen"]), set(state["evaluating"])
        for name, parameter in self.parameters().items():
            parameter.requires_grad_(name not in frozen)
            gradient = state["gradients"].get(name)
            parameter.grad = None if gradient is None else _optimizers.laid_out_like(parameter, gradient)
        for path, part in self._parts():
            part.training = path not in evaluating


def _state_of(thing: Any) -> Any:
    if isinstance(thing, nn.Module):
        return {_plain(name): value for name, value in thing.state_dict().items()}
    return thing if isinstance(thing, Tensor | dict) else thing.state_dict()
