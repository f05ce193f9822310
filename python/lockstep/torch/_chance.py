"""Chance has an address: the global generators are set from where we are, so they have no state to save or split."""

import contextlib
import hashlib
import random
from collections.abc import Iterator

import numpy
import torch

Address = tuple[int | str, ...]


def seed_of(address: Address) -> int:
    return int.from_bytes(hashlib.blake2b(repr(address).encode(), digest_size=8).digest(), "little") >> 1


def go_to(address: Address, device: torch.device | None = None) -> None:
    seed = seed_of(address)
    # torch.manual_seed would also visit every kind of device, which takes longer than loading most samples.
    torch.default_generator.manual_seed(seed)
    if device is not None and device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    random.seed(seed)
    numpy.random.seed(seed >> 31)  # not the 32 bits that PyTorch's twister takes, or the two would draw alike


def seed_everything(seed: int) -> None:
    """As a script for one device does, so that a model starts from the same weights as it did there."""
    torch.manual_seed(seed)
    random.seed(seed)
    numpy.random.seed(seed)


@contextlib.contextmanager
def kept_chance(device: torch.device) -> Iterator[None]:
    """Around work that differs from worker to worker, so that they all draw alike after it."""
    states = random.getstate(), numpy.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        random.setstate(states[0])
        numpy.random.set_state(states[1])
