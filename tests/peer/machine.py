"""Where the public data is, and what keeps PyTorch cheap while other checks run."""

import ctypes
import os
from pathlib import Path

import torch

DATA = Path(os.environ.get("LOCKSTEP_SHARED", Path(__file__).parents[3] / "shared")).resolve() / "data"
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def be_frugal():
    """Idle threads would spin, and glibc would give each large tensor back, to be faulted in again."""
    torch.set_num_threads(1)
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    libc.mallopt(_M_MMAP_MAX, 0)
