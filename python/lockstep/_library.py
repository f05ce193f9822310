"""Finds the native parts: in the package, or in the build folder that LOCKSTEP_BUILD names."""

import ctypes
import functools
import os
import sys
from pathlib import Path

from lockstep._errors import Error, InputError

_BAD_INPUT = 2


def _find(folder: str, name: str) -> Path:
    build = os.environ.get("LOCKSTEP_BUILD")
    path = Path(build).resolve() / name if build else Path(__file__).parent / folder / name
    if not path.exists():
        raise Error(f"{path} is missing; run `pip install .`, or run `make` and set LOCKSTEP_BUILD to its build folder")
    return path


def program() -> Path:
    return _find("bin", "lockstep")


def program_environment() -> dict[str, str]:
    """The program's `python3`, which runs W&B's client, is this one, even if its environment is not activated."""
    return os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])}


@functools.cache
def library() -> ctypes.CDLL:
    found = ctypes.CDLL(str(_find("lib", "liblockstep.so")))
    found.ls_error.restype = ctypes.c_char_p
    return found


def error(status: int, message: str) -> Error:
    return InputError(message) if status == _BAD_INPUT else Error(message)


def check(status: int) -> None:
    if status:
        raise error(status, library().ls_error().decode(errors="replace"))
