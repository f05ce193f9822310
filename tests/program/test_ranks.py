"""MPI ranks that differ, are lost, or are only slow. tests/cluster has those on hosts of their own."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from support import BUILD, MPIRUN, ProgramTest, needs_mpi, prose

ENDLESS = ["--steps", 10**8, "--patience", 0, "--rank-timeout", 2]
HOST = socket.gethostname()


def then(*words, count=1, program=BUILD / "lockstep"):
    """Further ranks, with a command of their own."""
    return [":", "-n", count, program, *words]


def children(process):
    tasks = Path(f"/proc/{process}/task").iterdir()
    return [int(child) for task in tasks for child in (task / "children").read_text().split()]


def state(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


@needs_mpi
class Differences(ProgramTest):
    def differences(self, words, *phrases):
        """The lines under the one that names the rank."""
        message = self.refused(words, *phrases, ranks=1)
        self.assertFalse((self.folder / "no").exists())
        return [line.strip() for line in message.splitlines() if ", but rank" in line]

    def test_the_odd_one_out_is_named_even_if_it_is_rank_0(self):
        usual, odd = self.training("no", "--batch", 8), self.training("no", "--batch", 6)
        # The batch also changes the count of steps, which is not worth a line.
        lines = self.differences([*odd, *then(*usual, count=2)], f"rank 0 on {HOST} differs")
        self.assertEqual(lines, ["--batch: 6, but rank 1 has 8"])
        lines = self.differences([*usual, *then(*usual), *then(*odd, "--seed", 7)], f"rank 2 on {HOST} differs")
        self.assertEqual(lines, ["--batch: 6, but rank 0 has 8", "--seed: 7, but rank 0 has 0"])

    def test_commands(self):
        lines = self.differences([*self.training("no"), *then("verify", self.train("run", "--steps", 1))])
        self.assertRegex(lines[0], "the command: .*verify.*train")

    def test_data(self):
        self.train("run", "--steps", 2)
        other = self.write("other.txt", prose(9000))
        for words in (["eval", "run"], ["train", "char-lstm", "--preset", "tiny", "--out", "no"]):
            lines = self.differences([*words, "--data", self.text, *then(*words, "--data", other)], f"rank 1 on {HOST}")
            self.assertIn("the data's fingerprint", lines[0])
            self.assertFalse([line for line in lines if line.startswith("--")])

    def test_the_weights_to_start_from(self):
        first, second = (self.training("no", "--init-from", self.train(f"{n}", "--steps", n)) for n in (1, 2))
        (line,) = self.differences([*first, *then(*second)])
        self.assertIn("--init-from", line)

    def test_settings_that_would_part_the_ranks(self):
        flags = ["--workers=4", "--stop-after=3", "--save-every=2", "--final-test=false", "--score-only", "--overwrite"]
        lines = self.differences([*self.training("no"), *then(*self.training("no", *flags))])
        self.assertEqual([line.split(":")[0] for line in lines], [flag.split("=")[0] for flag in flags])
        self.assertEqual(lines[1], "--stop-after: 3, but rank 0 has unset")

    def test_what_may_differ(self):
        copy = self.write("copy.txt", self.text.read_bytes())
        own = ["--threads", 2, "--micro-batch", 2, "--isa", "portable", "--quiet", "--max-time", "1h", "--keep", 3]
        second = self.training("run", "--epochs", 1, *own, data=copy)
        self.call(*self.training("run", "--steps", 45), *then(*second), ranks=1)
        self.assert_same_run(self.train("one", "--steps", 45), self.folder / "run")

    def test_another_version_and_a_missing_module(self):
        version = self.call("--version").stdout.strip()
        older = version[:-1] + "x"
        program = self.write(
            "old/lockstep", (BUILD / "lockstep").read_bytes().replace(version.encode(), older.encode())
        )
        program.chmod(0o755)
        words = self.training("no")
        ranks = [*words, *then(*words, program=program), *then(*words)]
        found = {"LD_LIBRARY_PATH": str(BUILD)}
        self.refused(ranks, f"rank 1 on {HOST} runs {older}", f"rank 0 on {HOST} runs {version}", ranks=1, env=found)
        program.write_bytes(program.read_bytes().replace(b"liblockstep-mpi.so", b"liblockstep-xyz.so"))
        self.refused(ranks, f"rank 1 on {HOST}, but its MPI module does not load", ranks=1)


@needs_mpi
class Losses(ProgramTest):
    def under_way(self, *flags, ranks):
        """Gives the job, and its ranks' processes in order."""
        job = self.start(self.training("run", *ENDLESS, "--quiet", *flags), ranks=ranks)
        self.await_step(job, "run", self.logged_steps("run") + 20)
        (self.mpirun,) = children(job.pid)
        environments = {rank: Path(f"/proc/{rank}/environ").read_bytes() for rank in children(self.mpirun)}
        return job, sorted(environments, key=lambda rank: environments[rank].partition(b"OMPI_COMM_WORLD_RANK=")[2])

    def await_states(self, ranks, wanted):
        deadline = time.monotonic() + 60
        while any(state(rank) != wanted for rank in ranks):
            self.assertLess(time.monotonic(), deadline, list(map(state, ranks)))
            time.sleep(0.01)

    def test_a_stopped_or_killed_rank_is_named_and_all_end(self):
        for victim, fault, code, phrase in [
            (0, signal.SIGSTOP, 1, f"rank 0 on {HOST} is lost: for 2 s"),
            (1, signal.SIGKILL, 137, "process rank 1 with"),
        ]:
            job, ranks = self.under_way("--save-every", 10, ranks=3)
            os.kill(ranks[victim], fault)
            said = job.communicate()[1]
            self.assertEqual(job.returncode, code, said)
            self.assertIn(phrase, said)
            self.assertNotIn("rank 2 on", said)
            self.await_states(ranks, "Z")
        pause = [*ENDLESS, "--stop-after", self.logged_steps("run") + 5]
        self.assert_same_run(self.train("one", *pause), self.train("run", *pause, ranks=2))

    def test_a_suspended_job_goes_on(self):
        job, ranks = self.under_way(ranks=2)
        os.kill(self.mpirun, signal.SIGTSTP)
        self.await_states(ranks, "T")
        time.sleep(4)
        # One wakes before the other, and finds nothing new from it.
        os.kill(ranks[0], signal.SIGCONT)
        time.sleep(0.5)
        os.kill(self.mpirun, signal.SIGCONT)
        self.await_step(job, "run", self.logged_steps("run") + 20)
        os.kill(ranks[1], signal.SIGUSR1)
        said = job.communicate()[1]
        self.assertEqual(job.returncode, 128 + signal.SIGUSR1, said)
        self.assertNotIn("lost", said)

    def test_a_rank_that_waits_for_its_data_is_not_lost(self):
        os.mkfifo(self.folder / "pipe")
        flags = ["--steps", 3, "--rank-timeout", 2]
        job = self.start([*self.training("run", *flags), *then(*self.training("run", *flags, data="pipe"))], ranks=1)
        with open(self.folder / "pipe", "wb") as pipe:
            time.sleep(4)
            pipe.write(self.text.read_bytes())
        said = job.communicate()[1]
        self.assertEqual(job.returncode, 0, said)

    def test_a_rank_that_never_starts(self):
        words = [*self.training("run", "--rank-timeout", 1), *then(100, program="sleep")]
        self.assertIn(f"rank 0 on {HOST} has waited 10 s for the others", self.call(*words, ranks=1, expect=1).stderr)

    def test_a_rank_that_leaves_while_the_others_go_on(self):
        command = [*MPIRUN, "-n", "2", sys.executable, "-B", "-c", LEAVES_EARLY, BUILD / "liblockstep.so"]
        done = subprocess.run(command, cwd=self.folder, input="", capture_output=True, text=True)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertIn(f"rank 1 on {HOST} left the run early", done.stderr)


TRAINER = """
import ctypes, ctypes.util, os, sys, time
library, settings = ctypes.CDLL(sys.argv[-1]), ctypes.c_void_p()
library.ls_recipes.restype = ctypes.POINTER(ctypes.c_void_p)
library.ls_settings_new(ctypes.byref(settings), ctypes.c_void_p(library.ls_recipes()[0]))
def train(out):
    for name, value in dict(data="text.txt", out=out, preset="tiny", steps="3").items():
        library.ls_set(settings, name.encode(), value.encode())
    assert library.ls_train(ctypes.byref(ctypes.c_void_p()), settings) == 0
"""

LEAVES_EARLY = f"""{TRAINER}
library.ls_main(2, (ctypes.c_char_p * 2)(b"lockstep", b"--version"), library.ls_recipes())  # lets the library exit
train("both")
if os.environ["OMPI_COMM_WORLD_RANK"] == "0":
    train("alone")
library.ls_shutdown()
"""

OWN_MPI = f"""{TRAINER}
mpi = ctypes.CDLL(ctypes.util.find_library("mpi"), ctypes.RTLD_GLOBAL)
mpi.MPI_Init_thread(None, None, int(sys.argv[1]), ctypes.byref(ctypes.c_int()))
train(sys.argv[1])
mpi.MPI_Finalize()
time.sleep(0.5)
"""


@needs_mpi
class OwnMpi(ProgramTest):
    def test_a_program_that_starts_and_ends_mpi_itself(self):
        """As one with mpi4py does. A beat after the end would abort it."""
        for level, is_watched in [("3", True), ("1", False)]:  # MPI_THREAD_MULTIPLE and MPI_THREAD_FUNNELED
            command = [*MPIRUN, "-n", "2", sys.executable, "-B", "-c", OWN_MPI, level, BUILD / "liblockstep.so"]
            done = subprocess.run(command, cwd=self.folder, input="", capture_output=True, text=True)
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertIn("in 2 MPI ranks", done.stderr)
            self.assertEqual("will go unnoticed" not in done.stderr, is_watched)
