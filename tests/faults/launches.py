"""One start of the program, under a placement and with at most one fault."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass

from processes import await_ends, in_session
from simulated import machine
from support import BUILD, MPIRUN

LIBRARY = BUILD / "libstrike.so"
SIMULATED = BUILD / "lockstep-simulated"
HAS_MPI = bool(shutil.which("mpirun")) and (BUILD / "liblockstep-mpi.so").exists()
UNSUPPORTED = 77

# The run's folder moves onto a tmpfs of $1 bytes, in a mount namespace of the launch's own, and back.
ON_TMPFS = """size=$1 run=$2; shift 2
mv "$run" "$run.kept" && mkdir "$run" || exit 99
mount -t tmpfs -o size="$size" tmpfs "$run" && cp -a "$run.kept/." "$run" || exit 99
"$@"; code=$?
rm -r "$run.kept" && cp -a "$run" "$run.kept" && umount "$run" && rmdir "$run" && mv "$run.kept" "$run" || exit 99
exit $code"""
UNSHARE = ["unshare", "--map-root-user", "--mount"]


class Broken(AssertionError):
    """The promise, that is."""


def other_disk(folder):
    return folder.with_name(f"{folder.name}-elsewhere")


def report_of(folder):
    """Outside what the library watches."""
    return folder.parent.with_name(f"{folder.name}.report")


@dataclass
class Launch:
    words: list  # from the program on
    ranks: int = 0
    apart: int = None  # the rank that has a disk of its own
    cards: int = 0  # simulated ones
    strike: str = ""  # as strike.h has it
    victim: int = 0
    disk_bytes: int = 0

    code: int = None
    said: str = ""
    report: str = ""
    seconds: float = 0

    def command(self, folder):
        command = [*map(str, self.words)]
        if self.cards:
            variables = [f"{name}={value}" for name, value in machine(",".join(["ok"] * self.cards)).items()]
            command = ["env", "-u", "CUDA_VISIBLE_DEVICES", *variables, str(SIMULATED), *command[1:]]
        if self.strike:
            variables = {
                "": self.strike,
                "_RANK": self.victim,
                "_FOLDER": folder.parent,
                "_REPORT": report_of(folder),
            }
            command = ["env", f"LD_PRELOAD={LIBRARY}", *(f"STRIKE{k}={v}" for k, v in variables.items()), *command]
        if self.ranks:
            moved = [str(other_disk(folder)) if word == str(folder) else word for word in command]
            each = [
                word for n in range(self.ranks) for word in [":", "-n", "1", *(moved if n == self.apart else command)]
            ]
            command = [*MPIRUN[2:], "--mca", "odls_base_sigkill_timeout", "0", *each[1:]]
        if self.disk_bytes:
            command = [*UNSHARE, "sh", "-c", ON_TMPFS, "sh", str(self.disk_bytes), str(folder), *command]
        return command

    def go(self, folder, patience):
        report = report_of(folder)
        report.write_text("")
        start = time.monotonic()
        process = subprocess.Popen(
            self.command(folder),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        try:
            self.said = process.communicate(timeout=patience)[0]
            self.code, self.seconds = process.returncode, time.monotonic() - start
            if self.ranks:
                await_ends(in_session(process.pid))
        except subprocess.TimeoutExpired:
            raise Broken(f"it hangs: no end in {patience} s") from None
        finally:
            for pid in in_session(process.pid) if self.ranks or self.code is None else []:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            if self.code is None:
                self.said = process.communicate()[0]
            self.report = report.read_text()
        return self

    @property
    def struck(self):
        return "No space left" in self.said if self.disk_bytes else self.report.startswith("struck")


def can_mount(folder):
    mounting = [*UNSHARE, "mount", "-t", "tmpfs", "tmpfs", folder]
    return bool(shutil.which("unshare")) and subprocess.run(mounting, capture_output=True, check=False).returncode == 0
