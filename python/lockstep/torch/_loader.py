"""The global sampler: every worker draws the same batches, cuts them into grains, and loads only its own."""

import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

import numpy
import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, TensorDataset

from lockstep._errors import InputError
from lockstep.torch._chance import Address, go_to, seed_of
from lockstep.torch._trees import digest
from lockstep.torch._workers import Workers

Job = tuple[Address, int, list[int]]  # the pass, the first sample's place in it, and the indices of one grain
Carried = dict[int, dict[int, Any]]  # by call of run.backward within a step, and then by grain


@dataclass
class Batch:
    """One global batch, of which this worker holds its own grains. Give it to `run.backward`."""

    _sizes: list[int]
    _grains: dict[int, Any] = field(repr=False)
    _carried: Carried = field(repr=False)
    _step: int = 0  # the steps taken before it was handed out

    def __len__(self) -> int:
        """The samples in the whole batch."""
        return sum(self._sizes)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "a batch is spread over the workers, so the loop cannot look into it; write `for batch in loader`, and "
            "unpack it in the function that you give to run.backward, or to run.evaluate for scores"
        )

    __iter__ = __getitem__ = keys = items = to = cuda = _refuse


def check_loader(loader: object) -> None:
    if not isinstance(loader, DataLoader):
        raise InputError(f"expected a DataLoader, not a {type(loader).__name__}; pass DataLoader(data, batch_size=...)")
    if isinstance(loader.dataset, IterableDataset) or not isinstance(loader.dataset, Sized):
        raise InputError(
            f"the data set, a {type(loader.dataset).__name__}, needs a length and an index, so that workers can share "
            "its samples; give it __len__ and __getitem__ (an IterableDataset will not do), or read it into a list"
        )
    if type(loader).__iter__ is not DataLoader.__iter__:
        raise InputError(f"{type(loader).__name__} has its own __iter__; pass a plain DataLoader with a collate_fn")
    if loader.batch_sampler is None:
        raise InputError("batch_size=None leaves nothing to cut into grains; set batch_size to the global batch")
    if any(isinstance(sampler, DistributedSampler) for sampler in samplers_of(loader)):
        raise InputError("remove the DistributedSampler: pass shuffle=True, and make batch_size the global batch")
    if not len(loader.dataset):
        raise InputError("the data set is empty")


def samplers_of(loader: DataLoader[Any]) -> list[Any]:
    return [loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None)]


class Order:
    """The batches of one pass."""

    def __init__(self, batches: Iterator[Sequence[int]]) -> None:
        self._starts = [0]
        self._indices = numpy.fromiter(itertools.chain.from_iterable(map(self._note, batches)), numpy.int64)

    def _note(self, batch: Sequence[int]) -> Sequence[int]:
        self._starts.append(self._starts[-1] + len(batch))
        return batch

    def __len__(self) -> int:
        return len(self._starts) - 1

    def digest(self) -> str:
        return digest((self._indices, numpy.array(self._starts)))

    def grains(self, batch: int, size: int) -> list[range]:
        end = self._starts[batch + 1]
        return [range(start, min(start + size, end)) for start in range(self._starts[batch], end, size)]

    def job(self, address: Address, grain: range) -> Job:
        return address, grain.start, self._indices[grain.start : grain.stop].tolist()


def draw_order(loader: DataLoader[Any], address: Address, epoch: int) -> Order:
    """Runs the user's own sampler, whatever it is, with all its chance set by the address."""
    go_to((*address, "order"))
    for sampler in samplers_of(loader):
        if isinstance(getattr(sampler, "generator", None), torch.Generator):
            sampler.generator.manual_seed(seed_of((*address, "sampler")))
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
    assert loader.batch_sampler is not None
    return Order(iter(loader.batch_sampler))


class _Grains(torch.utils.data.Dataset[list[Any]]):
    """A data set whose items are one worker's grains of a batch."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._samples, self._collate, self._user_start = loader.dataset, loader.collate_fn, loader.worker_init_fn

    def __getitem__(self, jobs: list[Job]) -> list[Any]:
        threads = torch.get_num_threads()
        if threads > 1:
            torch.set_num_threads(1)  # as in a DataLoader's worker, so that num_workers changes nothing
        try:
            return [self._load(*job) for job in jobs]
        finally:
            if threads > 1:
                torch.set_num_threads(threads)

    def _load(self, address: Address, first: int, indices: list[int]) -> Any:
        samples = []
        for place, index in enumerate(indices, first):
            if type(self._samples) not in (TensorDataset, list):
                go_to((*address, "sample", place))
            samples.append(self._samples[index])
        go_to((*address, "collate", first))
        return self._collate(samples)

    def start_worker(self, number: int) -> None:
        # A scheduler signals every process of a job, but these must last until the trainer has saved.
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_obey_only, args=[os.getppid()], daemon=True).start()
        if self._user_start:
            info = torch.utils.data.get_worker_info()
            object.__setattr__(info, "dataset", self._samples)  # it expects its own data set there
            self._user_start(number)


def _obey_only(parent: int) -> None:
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent:
        pass
    os._exit(0)


def _unchanged(grains: Any) -> Any:
    return grains


class _Plan:
    make: Callable[[], Iterator[list[Job]]]

    def __iter__(self) -> Iterator[list[Job]]:
        return self.make()


class Reader:
    """Loads grains with the settings of the user's DataLoader."""

    def __init__(self, loader: DataLoader[Any], once: bool = False) -> None:
        self._grains = _Grains(loader)
        self._plan = _Plan()
        self._loader = DataLoader(
            self._grains,
            batch_size=None,
            sampler=self._plan,
            collate_fn=_unchanged,
            worker_init_fn=self._grains.start_worker,
            generator=torch.Generator(),
            num_workers=loader.num_workers,
            pin_memory=loader.pin_memory,
            timeout=loader.timeout,
            multiprocessing_context=loader.multiprocessing_context,
            prefetch_factor=loader.prefetch_factor,
            persistent_workers=loader.persistent_workers and not once,
        )

    def read(self, plan: Callable[[], Iterator[list[Job]]]) -> Iterator[list[Any]]:
        self._plan.make = plan
        return iter(self._loader)


@dataclass
class Pass:
    """How far one `for batch in loader` has got. A checkpoint holds those of its epoch."""

    order: str = ""
    taken: int = 0
    over: bool = False
    carried: Carried = field(default_factory=dict)


class Pacer(Protocol):
    """The loop's side of a pass."""

    epoch: int

    def start_pass(self, loader: int) -> tuple[Pass, Address]: ...
    def may_go_on(self, epoch: int) -> bool: ...
    def hand_out(self, batch: Batch, address: Address) -> None: ...
    def end_pass(self, address: Address) -> None: ...


class Loader:
    """What `run.prepare` makes of a DataLoader. It yields a `Batch` for each global batch."""

    def __init__(self, source: DataLoader[Any], grain: int, workers: Workers, pacer: Pacer, number: int) -> None:
        check_loader(source)
        self.dataset, self.batch_size = source.dataset, source.batch_size
        self._source, self._grain, self._workers, self._pacer, self._number = source, grain, workers, pacer, number
        self._reader = Reader(source)

    def __len__(self) -> int:
        """The global batches in an epoch, on any number of workers."""
        return len(self._source)

    def __iter__(self) -> Iterator[Batch]:
        progress, address = self._pacer.start_pass(self._number)
        epoch = self._pacer.epoch
        if not progress.over:
            order = self._agree_on_order(progress, address, epoch)
            numbers = range(progress.taken, len(order))
            rank, count = self._workers.rank, self._workers.count
            loaded = self._reader.read(
                lambda: ([order.job(address, g) for g in order.grains(n, self._grain)[rank::count]] for n in numbers)
            )
            try:
                for number in numbers:
                    if not self._pacer.may_go_on(epoch):
                        break
                    sizes = [len(grain) for grain in order.grains(number, self._grain)]
                    batch = Batch(sizes, dict(zip(range(rank, len(sizes), count), next(loaded))), progress.carried)
                    progress.taken += 1
                    self._pacer.hand_out(batch, (*address, "loop", number))
                    yield batch
                    if number == numbers[-1]:
                        batch._step = -1  # or list(loader) would pass for one long step
            finally:
                progress.over, progress.carried = True, {}
        self._pacer.end_pass(address)

    def _close(self) -> None:
        """Ends persistent loading processes. Left to the cycle collector, each would stall it for five seconds."""
        del self._reader

    def _agree_on_order(self, progress: Pass, address: Address, epoch: int) -> Order:
        order = draw_order(self._source, address, epoch)
        drawn = order.digest()
        if len({progress.order or drawn, *self._workers.gather("the start of a pass", drawn)}) > 1:
            raise InputError(
                "the sampler's order differs between workers, or from that before the checkpoint; it must depend only "
                "on set_epoch and the global generators of torch, random and numpy, and not on earlier epochs"
            )
        progress.order = drawn
        return order

    def _describe(self, seed: int, check: bool) -> tuple[dict[str, Any], str]:
        """The settings that belong to the experiment, and a fingerprint of the first, middle and last samples."""
        samples = len(self.dataset)  # type: ignore[arg-type]
        jobs: list[Job] = [((seed, "probe"), index, [index]) for index in (0, samples // 2, samples - 1)]
        # In a loading process, if there are any: they would share a file that the data set had opened in this one.
        (loaded,) = Reader(self._source, once=True).read(lambda: iter([jobs * (1 + check)]))
        found = {digest(loaded[:3]), digest(loaded[-3:])}
        if len(found) > 1:
            raise InputError(
                "the data set or collate_fn is not repeatable: a sample loaded twice came out differently; draw from "
                "the global generators of torch, random or numpy, which lockstep seeds, and from none of your own"
            )
        batches, single = samplers_of(self._source)
        settings = {
            "batch": self.batch_size or getattr(batches, "batch_size", None),
            "samples": samples,
            "sampler": type(batches if single is None else single).__name__,
            "drop-last": self._source.drop_last,
        }
        return settings, found.pop()
