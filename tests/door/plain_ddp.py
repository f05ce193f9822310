"""What the examples use of lockstep.torch.Run, done the usual way: a DistributedSampler, an equal share of the batch
for each worker, and DistributedDataParallel round each worker's own mean loss."""

from pathlib import Path

import torch
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler, RandomSampler


class Caller(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, function, *arguments):
        return function(*arguments)


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


class Run:
    def __init__(self, folder, seed, **_):
        distributed.init_process_group("gloo")
        torch.manual_seed(seed)
        self.folder = Path(folder)

    def prepare(self, loader, model, *_):
        self.model = torch.nn.parallel.DistributedDataParallel(Caller(model))
        self.sampler = DistributedSampler(loader.dataset, shuffle=isinstance(loader.sampler, RandomSampler))
        share = loader.batch_size // distributed.get_world_size()
        return DataLoader(loader.dataset, share, sampler=self.sampler, collate_fn=loader.collate_fn)

    def epochs(self, count):
        first = weights(self.model)
        for epoch in range(count):
            self.sampler.set_epoch(epoch)
            self.state = None
            yield epoch
        if distributed.get_rank() == 0:
            self.folder.mkdir()
            torch.save((first, weights(self.model)), self.folder / "weights.pt")
        distributed.barrier()

    def backward(self, function, batch, count=None, carry=False, whole=None):
        if carry:
            loss, self.state = self.model(function, batch, self.state)
        else:
            loss = whole(*self.model(function, batch)) if whole else self.model(function, batch)
        loss.backward()
        return loss

    def print(self, *words):
        pass
