"""What the launcher says about this process: torchrun, srun or none."""

import re
import shlex
import sys
from collections.abc import Mapping
from typing import NamedTuple

import torch

from lockstep._errors import InputError


class Place(NamedTuple):
    rank: int = 0
    workers: int = 1
    local_rank: int = 0
    launcher: str = ""
    meeting: str = "env://"


def torchrun_command(processes: int) -> str:
    return f"torchrun --standalone --nproc-per-node {processes} {shlex.join(sys.argv)}"


def _first_host(hosts: str) -> str:
    """Of a list such as `rack[2-3]n[07-09,12],login`."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", hosts).split(",")[0]


def find_place(variables: Mapping[str, str]) -> Place:
    if "RANK" in variables and "WORLD_SIZE" in variables:
        return Place(
            int(variables["RANK"]), int(variables["WORLD_SIZE"]), int(variables.get("LOCAL_RANK", 0)), "torchrun"
        )
    # A batch script has SLURM_NTASKS too, but only srun's tasks belong to a step.
    tasks = int(variables.get("SLURM_STEP_NUM_TASKS", 1))
    copies = int(variables.get("OMPI_COMM_WORLD_SIZE", variables.get("PMI_SIZE", 1)))
    if copies > 1 and (copies != tasks or "OMPI_COMM_WORLD_SIZE" in variables):
        raise InputError(f"lockstep.torch does not run under mpirun; use srun, or `{torchrun_command(copies)}`")
    if tasks == 1:
        return Place()
    host = variables.get("MASTER_ADDR") or _first_host(variables["SLURM_STEP_NODELIST"])
    step = int(variables["SLURM_JOB_ID"]) * 61 + int(variables["SLURM_STEP_ID"])
    port = variables.get("MASTER_PORT") or 15000 + step % 15000
    return Place(int(variables["SLURM_PROCID"]), tasks, int(variables["SLURM_LOCALID"]), "srun", f"tcp://{host}:{port}")


def choose_device(wanted: str, place: Place) -> torch.device:
    if wanted not in ("auto", "cpu", "cuda"):
        raise InputError(f'device is "auto", "cpu" or "cuda", not {wanted!r}; choose GPUs with CUDA_VISIBLE_DEVICES')
    gpus = 0 if wanted == "cpu" else torch.cuda.device_count()
    if not gpus:
        if wanted == "cuda":
            raise InputError('device="cuda", but PyTorch sees no GPU; leave it out to use the CPU')
        return torch.device("cpu")
    index = 0 if place.launcher == "srun" and gpus == 1 else place.local_rank  # --gpus-per-task shows each its own
    if index >= gpus:
        raise InputError(f'this host has more processes than its {gpus} GPUs; start one for each, or pass device="cpu"')
    return torch.device("cuda", index)


def hint(place: Place, device: torch.device, grains: int) -> str | None:
    useful = min(torch.cuda.device_count(), grains) if device.type == "cuda" and not place.launcher else 1
    return f"To get the same result from {useful} GPUs: {torchrun_command(useful)}" if useful > 1 else None
