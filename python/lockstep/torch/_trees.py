"""Tensors nested in tuples, lists and mappings."""

import copy
import hashlib
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from lockstep._errors import InputError


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """The same shape of tree, in new containers, with each leaf changed."""
    if isinstance(tree, MutableMapping):
        result = copy.copy(tree)
        for key in tree:
            result[key] = mapped(change, tree[key])
        return result
    if isinstance(tree, PackedSequence):  # whose batch_sizes must stay on the host
        data, sizes, *orders = tree
        return PackedSequence(change(data), sizes, *map(change, orders))
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        return type(tree)(*[mapped(change, item) for item in tree])
    if type(tree) in (tuple, list):
        return type(tree)(mapped(change, item) for item in tree)
    return change(tree)


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, Mapping | tuple | list):
        for item in tree.values() if isinstance(tree, Mapping) else tree:
            yield from leaves(item)
    else:
        yield tree


def fresh(tree: Any, device: torch.device) -> Any:
    """A copy on the device that shares nothing with the original, so a function that alters it can be run again."""

    def copied(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return leaf.detach().to(device, non_blocking=device.type == "cuda", copy=True)
        leaf = copy.deepcopy(leaf)
        return leaf.to(device) if hasattr(leaf, "to") else leaf

    return mapped(copied, tree)


def on_host(tree: Any) -> Any:
    return fresh(tree, torch.device("cpu"))


def _flat(tensor: Tensor) -> Tensor:
    """With a stride of 1, which reshape does not give to a single value."""
    return tensor.contiguous().as_strided([tensor.numel()], [1])


def raw_bytes(tensor: Tensor) -> memoryview:
    return _flat(tensor.detach().to_dense().cpu()).view(torch.uint8).numpy().data


def digest(tree: Any) -> str:
    """Of the tensors, arrays, numbers and strings in a tree. Other objects play no part."""
    state = hashlib.blake2b(digest_size=8)
    for leaf in leaves(tree):
        if isinstance(leaf, Tensor) and leaf.is_sparse:
            state.update(digest((leaf._indices(), leaf._values())).encode())
        elif isinstance(leaf, Tensor):
            state.update(raw_bytes(leaf))
        elif isinstance(leaf, numpy.ndarray | numpy.generic) and leaf.dtype != object:
            state.update(leaf.tobytes())
        elif isinstance(leaf, int | float | str | bytes):
            state.update(repr(leaf).encode())
    return state.hexdigest()


def bit_sums(tensors: Sequence[Tensor]) -> list[int]:
    """Each tensor's words, added with wrapping: a fingerprint that is quick enough for every step, on any device."""
    sums = [_words(tensor.detach()).sum(dtype=torch.int32) for tensor in tensors]
    return torch.stack(sums).tolist() if sums else []


def _words(tensor: Tensor) -> Tensor:
    size = tensor.element_size()
    return (tensor if size <= 4 else _flat(tensor)).view({1: torch.uint8, 2: torch.int16}.get(size, torch.int32))


def join_rows(parts: Sequence[Tensor], name: str) -> Tensor:
    shapes = sorted({tuple(part.shape[1:]) for part in parts})
    if len(shapes) > 1:
        raise InputError(
            f"{name} has rows of shape {shapes[0]} in one grain and {shapes[1]} in another, so they cannot be joined; "
            "pad them to one size (run.evaluate also takes a list, such as `tensor.tolist()`)"
        )
    return torch.cat(list(parts))
