"""One experiment, one result, on any number of workers.

`train`, `evaluate`, `predict` and `verify` run the native recipes, and `report` draws any runs.
`lockstep.torch` is for a PyTorch model of your own.
"""

from lockstep._errors import Error, InputError
from lockstep._recipes import Result, Verdict, evaluate, predict, report, train, verify

__version__ = "0.1.0"
__all__ = ["Error", "InputError", "Result", "Verdict", "evaluate", "predict", "report", "train", "verify"]
