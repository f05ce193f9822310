"""Evaluation: each sample once, in order, with no padding."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy
import torch
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, SubsetRandomSampler, WeightedRandomSampler

from lockstep._errors import InputError
from lockstep.torch._backward import in_grain_order
from lockstep.torch._chance import Address, go_to
from lockstep.torch._loader import Job, Order, Reader, check_loader, draw_order
from lockstep.torch._prepared import Prepared
from lockstep.torch._scores import Count, add_up, as_number, by_name, describe, is_scalar, split_state, weight_of
from lockstep.torch._trees import fresh, join_rows, on_host
from lockstep.torch._workers import Workers

_ALONE = "the result"  # the name of what a function returns outside a dict


@contextlib.contextmanager
def evaluating(prepared: Prepared) -> Iterator[None]:
    modes = [(part, part.training) for module in prepared.modules() for part in module.modules()]
    before = prepared.fingerprints()
    for module in prepared.modules():
        module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part, training in modes:
            if part.training != training:
                part.train(training)
    for name, value in prepared.fingerprints().items():
        if value != before.get(name):
            raise InputError(
                f"evaluation changes {name}, which would then depend on the samples that a worker saw; keep the "
                "model in eval mode there, and turn off any observers"
            )


def _order(loader: DataLoader[Any], address: Address) -> Order:
    sampler = loader.sampler
    if isinstance(sampler, WeightedRandomSampler):
        raise InputError("a weighted sampler repeats and skips samples; evaluate with a DataLoader that has no sampler")
    if isinstance(sampler, RandomSampler | SubsetRandomSampler) and loader.batch_size:
        indices = (
            range(len(sampler.data_source)) if isinstance(sampler, RandomSampler) else list(map(int, sampler.indices))
        )
        return Order(iter(BatchSampler(indices, loader.batch_size, loader.drop_last)))
    return draw_order(loader, address, 0)


def _checked(name: str, value: Any, size: int) -> Any:
    if is_scalar(value):
        return as_number(value)
    if not isinstance(value, Tensor | numpy.ndarray | list):
        raise InputError(f"{name} is {describe(value)}; return a scalar, a tensor, a list, or a dict of those")
    if len(value) != size:
        raise InputError(f"{name} has {len(value)} rows for {size} samples; return a scalar, or a row for each sample")
    return on_host(value)


def _joined(name: str, values: list[Any], weights: list[float]) -> Any:
    if isinstance(values[0], list):
        return list(itertools.chain.from_iterable(values))
    if isinstance(values[0], numpy.ndarray):
        return numpy.concatenate(values)
    return join_rows(values, name) if isinstance(values[0], Tensor) else add_up(values, weights)


def evaluate(
    function: Callable[..., Any],
    loader: DataLoader[Any],
    count: Count | None,
    carry: bool,
    workers: Workers,
    grain_size: int,
    address: Address,
) -> Any:
    check_loader(loader)
    order = _order(loader, address)
    if not len(order):
        raise InputError("the loader has no batch to evaluate; leave out drop_last")
    if len(set(workers.gather("run.evaluate", order.digest()))) > 1:
        raise InputError("the workers have different samples to evaluate; give each the same, whole data set")
    # A state stays with its worker. Without one, grains are dealt out across batches, so every worker has a share.
    numbers = itertools.count()
    shares = [
        [
            (stream, grain)
            for stream, grain in enumerate(order.grains(batch, grain_size))
            if (stream if carry else next(numbers)) % workers.count == workers.rank
        ]
        for batch in range(len(order))
    ]

    def plan() -> Iterator[list[Job]]:
        return ([order.job(address, grain) for _, grain in share] for share in shares)

    states: dict[int, Any] = {}
    results = {}
    for share, loaded in zip(shares, Reader(loader, once=True).read(plan)):
        for (stream, grain), data in zip(share, loaded):
            go_to((*address, grain.start), workers.device)
            weight = weight_of(count, fresh(data, workers.device)) if count else len(grain)
            go_to((*address, grain.start), workers.device)
            if carry:
                result, states[stream] = split_state(function(fresh(data, workers.device), states.get(stream)))
            else:
                result = function(fresh(data, workers.device))
            named = result if isinstance(result, Mapping) else {_ALONE: result}
            results[grain.start] = {name: _checked(name, value, len(grain)) for name, value in named.items()}, weight
    everything = in_grain_order(workers.gather("the end of run.evaluate", results))
    weights = [weight for _, weight in everything]
    joined = {name: _joined(name, values, weights) for name, values in by_name([r for r, _ in everything]).items()}
    return joined.get(_ALONE, joined)
