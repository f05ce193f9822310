"""Files that are whole or absent, and trees of state as safetensors: the same bytes for the same state."""

import collections
import json
import os
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from lockstep._errors import InputError
from lockstep.torch._trees import raw_bytes

_KEY = "lockstep_state"  # the only one: safetensors writes several in no fixed order


class Damaged(Exception):
    pass


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def stage(path: Path, write: Callable[[Path], object]) -> Callable[[], None]:
    """Writes beside the path. Calling the result puts the file in place."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        write(partial)
        _flush(partial)
    except BaseException:
        partial.unlink(missing_ok=True)  # on a full disk, it would keep the last of the room
        raise

    def publish() -> None:
        partial.replace(path)
        _flush(path.parent)

    return publish


def encode(value: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    """A tree as JSON. Its tensors go into `tensors`, named by their paths."""
    if isinstance(value, Tensor) and value.is_sparse:
        return {
            "sparse": encode(
                [value._indices(), value._values(), list(value.shape), value.is_coalesced()], path, tensors
            )
        }
    if isinstance(value, Tensor):
        while path in tensors:
            path += "'"
        tensors[path] = value.detach()
        return {"gpu" if value.is_cuda else "tensor": path}
    if isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biuf":
        kind = "array" if isinstance(value, numpy.ndarray) else "number"
        return {kind: encode(torch.from_numpy(numpy.array(value)), path, tensors)}
    if isinstance(value, Mapping):
        pairs = [[encode(key, path, tensors), encode(item, f"{path}/{key}", tensors)] for key, item in value.items()]
        return {"counter" if isinstance(value, collections.Counter) else "dict": pairs}
    if isinstance(value, list | tuple):
        items = [encode(item, f"{path}/{number}", tensors) for number, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if value is None or isinstance(value, int | float | str):
        return value
    raise InputError(
        f"a checkpoint cannot hold {path.lstrip('/')}, a {type(value).__name__}; keep state in tensors, arrays, "
        "numbers, strings, lists, tuples and dicts"
    )


def _decode(tree: Any, tensors: Mapping[str, Tensor], device: torch.device) -> Any:
    if isinstance(tree, list):
        return [_decode(item, tensors, device) for item in tree]
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind in ("tensor", "gpu"):
        return tensors[content].to(device if kind == "gpu" else "cpu", copy=True)
    makers: dict[str, Callable[[Any], Any]] = {
        "sparse": lambda parts: torch.sparse_coo_tensor(*parts[:3], is_coalesced=parts[3], check_invariants=True),
        "array": lambda tensor: tensor.numpy(),
        "number": lambda tensor: tensor.numpy()[()],
        "counter": lambda pairs: collections.Counter(dict(pairs)),
        "dict": dict,
        "tuple": tuple,
    }
    return makers[kind](_decode(content, tensors, device))


def _checksum(text: str, tensors: Mapping[str, Tensor]) -> str:
    value = zlib.crc32(text.encode())
    for name, tensor in sorted(tensors.items()):
        value = zlib.crc32(raw_bytes(tensor), zlib.crc32(f"{name}{tensor.dtype}{list(tensor.shape)}".encode(), value))
    return f"{value:08x}"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    apart, seen = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().to_dense().cpu().contiguous()
        memory = tensor.untyped_storage().data_ptr()
        apart[name] = tensor.clone() if memory in seen else tensor  # tied weights appear under each of their names
        seen.add(memory)
    safetensors.torch.save_file(apart, path, metadata)


def write_state(path: Path, state: Mapping[str, Any], beside: "Stored | None" = None) -> None:
    found, parts = (dict(beside._tensors), dict(beside._parts)) if beside else ({}, {})
    parts |= {key: encode(value, key, found) for key, value in state.items()}
    text = json.dumps({"dict": list(parts.items())})
    tensors = {name: tensor.cpu() for name, tensor in found.items()}
    write_tensors(path, tensors, {_KEY: _checksum(text, tensors) + text})


class Stored:
    """A checkpoint, read and checked."""

    def __init__(self, path: Path) -> None:
        try:
            with safetensors.safe_open(path, "pt") as file:
                note = (file.metadata() or {}).get(_KEY, "")
                self._tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (OSError, safetensors.SafetensorError) as error:
            raise Damaged(str(error)) from error
        if note[:8] != _checksum(note[8:], self._tensors):
            raise Damaged("its checksum does not match")
        self._parts = dict(json.loads(note[8:])["dict"])

    def part(self, name: str, device: torch.device) -> Any:
        """A new copy each time, or None."""
        return _decode(self._parts.get(name), self._tensors, device)
