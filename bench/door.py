"""lockstep.torch beside DistributedDataParallel, which accumulates micro-batches of the grain's size.

python bench/door.py [MODEL:GRAIN...]
"""

import contextlib
import multiprocessing
import os
import resource
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.queues import SimpleQueue
from typing import NamedTuple

import torch
import torchvision  # type: ignore[import-untyped]
from lockstep.torch import Run
from lockstep.torch._machine import keep_heap
from support import table
from torch import Tensor, distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH, PROCESSES, ROUNDS, WARM_UP, TIMED = 64, 2, 3, 2, 3
ROWS = BATCH * (WARM_UP + TIMED)
CASES = ["transformer:32", "transformer:8", "transformer:2", "resnet:32", "resnet:8"]

Workload = tuple[nn.Module, TensorDataset, torch.optim.Optimizer]
Trainer = Callable[[Callable[[], Workload], int, str], Iterator[None]]


class Measure(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float


def transformer() -> Workload:
    layers = [nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(3)]
    model = nn.Sequential(nn.Embedding(2000, 256), *layers, nn.Linear(256, 2000))
    return model, TensorDataset(*torch.randint(2000, (2, ROWS, 64))), torch.optim.AdamW(model.parameters())


def resnet() -> Workload:
    model = torchvision.models.resnet18(num_classes=200)
    data = TensorDataset(torch.randn(ROWS, 3, 64, 64), torch.randint(200, (ROWS,)))
    return model, data, torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)


def loss_of(model: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    return nn.functional.cross_entropy(model(x).flatten(0, -2), y.flatten())


def with_lockstep(workload: Callable[[], Workload], grain: int, folder: str) -> Iterator[None]:
    run = Run(folder, grain=grain, device="cpu", quiet=True)
    model, data, optimizer = workload()
    loader = run.prepare(DataLoader(data, BATCH, shuffle=True), model, optimizer)
    for _ in run.epochs(1):
        for batch in loader:
            optimizer.zero_grad()
            run.backward(lambda part: loss_of(model, *part), batch)
            optimizer.step()
            yield


def with_ddp(workload: Callable[[], Workload], grain: int, folder: str) -> Iterator[None]:
    keep_heap()  # as a Run does, so that the comparison is of the sums alone
    distributed.init_process_group("gloo")
    model, data, optimizer = workload()
    wrapped, parts = nn.parallel.DistributedDataParallel(model), BATCH // PROCESSES // grain
    for number, part in enumerate(DataLoader(data, grain, sampler=DistributedSampler(data)), 1):
        with wrapped.no_sync() if number % parts else contextlib.nullcontext():
            torch.autograd.backward(loss_of(wrapped, *part) / parts)
        if number % parts == 0:
            optimizer.step()
            optimizer.zero_grad()
            yield


def work(rank: int, port: int, steps: Iterator[None], results: "SimpleQueue[Measure]") -> None:
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": PROCESSES, "LOCAL_WORLD_SIZE": PROCESSES}
    place["MASTER_PORT"] = port
    os.environ.update({name: str(value) for name, value in place.items()}, MASTER_ADDR="127.0.0.1")
    clocks = [(time.perf_counter(), time.process_time(), resource.getrusage(resource.RUSAGE_SELF)) for _ in steps]
    (start, cpu_start, _), (end, cpu_end, usage) = clocks[WARM_UP - 1], clocks[-1]
    results.put(Measure((end - start) / TIMED, (cpu_end - cpu_start) / TIMED, usage.ru_maxrss / 1024))
    distributed.barrier()


def measure(trainer: Trainer, workload: Callable[[], Workload], grain: int) -> Measure:
    """In fresh processes, so that neither contestant inherits the other's settings or memory."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    results: SimpleQueue[Measure] = multiprocessing.get_context("fork").SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        arguments = port, trainer(workload, grain, folder), results
        torch.multiprocessing.start_processes(work, arguments, PROCESSES, start_method="fork")  # type: ignore[attr-defined,no-untyped-call]
    return Measure(*map(max, zip(*(results.get() for _ in range(PROCESSES)))))


def main() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    rows = []
    for case in sys.argv[1:] or CASES:
        name, grain = case.split(":")
        found: dict[Trainer, list[Measure]] = {with_lockstep: [], with_ddp: []}
        for number in range(ROUNDS):
            for trainer in list(found)[:: -1 if number % 2 else 1]:
                found[trainer].append(
                    measure(trainer, {"transformer": transformer, "resnet": resnet}[name], int(grain))
                )
        ours, theirs = (Measure(*map(statistics.median, zip(*rounds))) for rounds in found.values())
        costs = f"{ours.seconds / theirs.seconds - 1:+.1%} | {ours.cpu_seconds / theirs.cpu_seconds - 1:+.1%}"
        times, memory = f"{ours.seconds:.3f} | {theirs.seconds:.3f}", f"{ours.mib:.0f} | {theirs.mib:.0f}"
        rows.append(f"{name} | {grain} | {times} | {costs} | {memory}")
    table("Model | Grain | lockstep, s a step | DDP, s | Cost | In CPU time | lockstep, MiB a process | DDP, MiB", rows)


if __name__ == "__main__":
    main()
