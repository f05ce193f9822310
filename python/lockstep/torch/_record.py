"""run.json: the experiment, as far as it can be seen from outside the user's code, and the environment."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import torch

from lockstep._errors import InputError
from lockstep.torch._loader import Loader
from lockstep.torch._machine import describe, differences
from lockstep.torch._prepared import Prepared
from lockstep.torch._trees import digest

Record = dict[str, Any]


def make_record(
    settings: Record, prepared: Prepared, loaders: Sequence[Loader], check: bool, device: torch.device
) -> Record:
    if torch.backends.cudnn.benchmark:
        raise InputError("torch.backends.cudnn.benchmark picks kernels by the clock; leave it False")
    experiment = prepared.describe() | settings | {"initial-weights": digest(prepared.weights())}
    data = []
    for number, loader in enumerate(loaders):
        found, fingerprint = loader._describe(settings["seed"], check)
        experiment |= {f"loader{number + 1}.{key}" if number else key: value for key, value in found.items()}
        data.append(fingerprint)
    return {
        "format_version": 1,
        "numerics_version": 1,
        "recipe": "torch",
        "data": digest(data),
        "experiment": json.loads(json.dumps(experiment, default=str), parse_constant=str),  # JSON has no infinity
        "environment": describe(device),
    }


def settings_of(record: Record, same_environment: bool) -> Record:
    """Other hardware may round initial weights and augmented samples differently, so there we go by the rest."""
    found: Record = record["experiment"] | {"recipe": record["recipe"]}
    if same_environment:
        return found | {"data": record["data"]}
    return {key: value for key, value in found.items() if key != "initial-weights"}


def compare_records(records: Sequence[Record], say: Callable[[str], None]) -> None:
    """Those of all the workers."""
    for rank, other in enumerate(records[1:], 1):
        if unlike := differences(records[0]["environment"], other["environment"]):
            say(f"warning: the bits may depend on the workers, since 0 and {rank} differ in {'; '.join(unlike)}")
        if unlike := differences(settings_of(records[0], True), settings_of(other, True)):
            raise InputError(
                f"workers 0 and {rank} have different experiments ({'; '.join(unlike)}); make the Run before the "
                "model and the data, let nothing depend on the rank, and sort any set of strings"
            )
