"""Trains a PyTorch model to the same bytes on any number of workers. docs/pytorch.md is the manual."""

from lockstep.torch._loader import Batch, Loader
from lockstep.torch._run import Run

__all__ = ["Batch", "Loader", "Run"]
