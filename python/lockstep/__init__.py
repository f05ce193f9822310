"""One experiment, one result, on any number of workers.

`train`, `evaluate` and `predict` run the native recipes. `lockstep.torch` is for a PyTorch model of your own.
"""

from lockstep._errors import Error, InputError
from lockstep._recipes import Result, evaluate, predict, train

__version__ = "0.1.0"
__all__ = ["Error", "InputError", "Result", "evaluate", "predict", "train"]
