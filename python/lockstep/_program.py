"""Runs the native program as a child. So Ctrl-C can end any part of its work, and its CUDA runtime, MPI and tokeniser
never meet those that Python has loaded."""

import codecs
import contextlib
import ctypes
import errno
import functools
import os
import signal
import subprocess
import sys
import tempfile
import termios
import tty
from collections.abc import Sequence
from fcntl import ioctl

from lockstep._errors import Error
from lockstep._library import error, program, program_environment

_FAILURE, _RESTART = "lockstep: ", "Restart "
_PR_SET_PDEATHSIG = 1


def _channel() -> tuple[int, int]:
    """A terminal if stderr is one, so that the program draws its bar."""
    try:
        size = ioctl(sys.stderr, termios.TIOCGWINSZ, bytes(8))
    except (OSError, TypeError, ValueError):
        return os.pipe()
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    ioctl(theirs, termios.TIOCSWINSZ, size)
    return ours, theirs


class _Relay:
    """Passes the program's stderr on to sys.stderr, where a notebook shows it, and keeps back a final failure."""

    def __init__(self, source: int) -> None:
        self._source = source
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.kept = ""

    def _read(self) -> bytes:
        try:
            return os.read(self._source, 1 << 16)
        except OSError as failure:
            if failure.errno != errno.EIO:  # how a terminal ends
                raise
            return b""

    def drain(self) -> None:
        while chunk := self._read():
            for line in self._decoder.decode(chunk).splitlines(keepends=True):
                if line.startswith(_RESTART):  # that failure was not the last word
                    line, self.kept = self.kept + line, ""
                    print(line, end="", file=sys.stderr, flush=True)
                elif self.kept or line.startswith(_FAILURE):
                    self.kept += line
                else:
                    print(line, end="", file=sys.stderr, flush=True)


def _follow(child: subprocess.Popen[bytes], relay: _Relay) -> int:
    try:
        relay.drain()
        return child.wait()
    except BaseException:
        child.send_signal(signal.SIGINT)
        with contextlib.suppress(KeyboardInterrupt):  # a second one does not wait for the checkpoint
            relay.drain()
            child.wait()
        raise
    finally:
        child.kill()
        child.wait()


def run(words: Sequence[str], judges: bool = False) -> str:
    """Gives what the program wrote to stdout. For a command that `judges`, exit 1 without an error is an answer."""
    path = program()
    stop_with_us = functools.partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))
    with tempfile.TemporaryFile() as output, contextlib.ExitStack() as opened:
        ours, theirs = _channel()
        opened.callback(os.close, ours)
        with open(theirs, "wb") as stderr:
            child = subprocess.Popen(
                ["lockstep", *words],
                executable=path,
                env=program_environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=stderr,
                preexec_fn=stop_with_us,
            )
        relay = _Relay(ours)
        code = _follow(child, relay)
        if code in (-signal.SIGINT, 128 + signal.SIGINT):
            raise KeyboardInterrupt
        if code < 0 or code > 128:
            raise Error(f"lockstep was stopped by a signal ({signal.strsignal(abs(code) % 128)})")
        if code and not (judges and code == 1 and not relay.kept):
            raise error(code, relay.kept.removeprefix(_FAILURE).rstrip() or f"lockstep exited with {code}")
        sys.stderr.write(relay.kept)
        output.seek(0)
        return output.read().decode(errors="surrogateescape")
