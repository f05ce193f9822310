"""What PyTorch's bits depend on besides the experiment: we fix what we can, and record the rest."""

import ctypes
import os
import platform
import re
from pathlib import Path
from typing import Any

import numpy
import torch

_VARIABLES = (
    "ATEN_CPU_CAPABILITY",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
    "NVIDIA_TF32_OVERRIDE",
)


def fix(threads: int) -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.set_num_threads(threads)  # torchrun sets OMP_NUM_THREADS, and plain python does not
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.benchmark = False
    # Otherwise the code that torch.compile runs for a shape depends on which shapes this worker has met before.
    torch._dynamo.config.automatic_dynamic_shapes = False
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 64)


def keep_heap() -> None:
    """With no gradient left alive between grains, glibc would hand the heap back, and each would fault it in again."""
    trim_threshold, mmap_threshold = -1, -3
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 1 << 30)
    libc.mallopt(mmap_threshold, 32 << 20)  # where it would have risen to, had the first call not frozen it


def _processor() -> str:
    info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^(?:model name|CPU part)\s*: (.*)$", info, re.MULTILINE)
    return f"{model[1] if model else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"


def describe(device: torch.device) -> dict[str, Any]:
    found: dict[str, Any] = {
        "torch": f"{torch.__version__} ({torch.version.git_version[:10]})",
        "numpy": numpy.__version__,
        "python": ".".join(platform.python_version_tuple()[:2]),
        "processor": _processor(),
        "threads": torch.get_num_threads(),
        "deterministic": torch.get_deterministic_debug_mode() == 2,
    }
    if device.type == "cuda":
        found |= {
            "gpu": torch.cuda.get_device_name(device),
            "cuda": torch.version.cuda,
            "cudnn": torch.backends.cudnn.version(),  # type: ignore[no-untyped-call]
            "tf32": [torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision],  # type: ignore[attr-defined]
        }
    return found | {name: os.environ[name] for name in _VARIABLES if name in os.environ}


def differences(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    return [
        f"{key}: {first.get(key, 'unset')} and {second.get(key, 'unset')}"
        for key in sorted(first | second)
        if first.get(key) != second.get(key)
    ]
