"""The binding of include/lockstep/exact.h. Pointers are plain integers, and the caller owns all memory."""

import struct
import weakref
from collections.abc import Sequence
from ctypes import byref, c_bool, c_char_p, c_double, c_int, c_int64, c_uint32, c_void_p
from typing import NamedTuple

from lockstep._library import check, library

_c = library()
_c.ls_add_terms.argtypes = [c_void_p, c_char_p, c_int64, c_void_p]
_c.ls_settle_terms.argtypes = [c_void_p, c_char_p, c_int64, c_double, c_void_p]
_c.ls_sum_holds.argtypes = [c_void_p, c_uint32, c_int64]
_c.ls_sum_holds.restype = c_bool
_pack_term = struct.Struct("PPPqiiP").pack

FIRST_UNIT: int = _c.ls_first_exponent()
INFINITE_BITS = 0x7F800000

Fields = tuple[int, int, int, int, int, int, int]


class Term(NamedTuple):
    """An ls_term. A plain tuple of all seven will do as well."""

    values: int  # float32
    units: int  # float64
    largest: int  # one int32
    count: int  # type: ignore[assignment]
    exponent: int
    rows: int = 0  # int64
    cols: int = 0


def _pack(terms: Sequence[Fields]) -> bytes:
    return b"".join([_pack_term(v, u, top, n, e, cols, rows) for v, u, top, n, e, rows, cols in terms])


class Accumulator:
    """Works on the memory of one CUDA device, or else on the host's."""

    def __init__(self, gpu: int | None = None, threads: int = 1) -> None:
        self._handle = c_void_p()
        check(_c.ls_accumulator_new(byref(self._handle), -1 if gpu is None else gpu, threads))
        # Not at exit: a forked child has none of the threads that freeing would wait for.
        weakref.finalize(self, _c.ls_accumulator_free, self._handle).atexit = False  # type: ignore[misc]

    def add(self, terms: Sequence[Fields], stream: int = 0) -> None:
        check(_c.ls_add_terms(self._handle, _pack(terms), len(terms), stream))

    def settle(self, terms: Sequence[Fields], factor: float = 1.0, stream: int = 0) -> None:
        check(_c.ls_settle_terms(self._handle, _pack(terms), len(terms), factor, stream))


def judge_unit(exponent: int, largest: int, terms: int) -> tuple[bool, int]:
    """Whether to do the step again, and the exponent for that or for the next step."""
    following = c_int(exponent)
    return not _c.ls_sum_holds(byref(following), largest, terms), following.value
