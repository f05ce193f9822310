"""Workers forked from the test process, which has paid for importing PyTorch once."""

import atexit
import contextlib
import gc
import io
import json
import os
import pickle
import signal
import socket
import sys
import tempfile
import time
import unittest
from pathlib import Path
from types import SimpleNamespace

import torch
import torch._dynamo
from lockstep import InputError

torch.set_num_threads(1)  # a pool of threads would not survive a fork


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def as_torchrun(rank, workers):
    return {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": workers, "MASTER_ADDR": "127.0.0.1"} if workers > 1 else {}


def as_srun(rank, workers):
    step = {
        "SLURM_JOB_ID": 7,
        "SLURM_STEP_ID": 0,
        "SLURM_STEP_NUM_TASKS": workers,
        "SLURM_STEP_NODELIST": "127.0.0.[1]",
    }
    return step | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank}


def be_a_script(work, variables, output, result):
    """Runs and ends as the interpreter would."""
    code = 0
    try:
        os.setpgrp()
        atexit._clear()
        vars(sys).pop("last_value", None)
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        os.environ.update({name: str(value) for name, value in variables.items()})
        pickle.dump(work(), result)
        result.flush()
    except SystemExit as stop:
        code = stop.code
    except BaseException as error:
        code, sys.last_value = 1, error
        sys.excepthook(*sys.exc_info())
    finally:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(code)


def launch(work, workers=1, launcher=as_torchrun, seconds=300):
    """Each worker's exit code, output and result. Nobody ends a worker for it, unless it hangs or is stopped."""
    common = {"MASTER_PORT": free_port(), "GLOO_SOCKET_IFNAME": "lo"}
    sys.stdout.flush()
    gc.freeze()
    with contextlib.ExitStack() as stack:
        files = [[stack.enter_context(tempfile.TemporaryFile()) for _ in range(2)] for _ in range(workers)]
        children = []
        for rank in range(workers):
            children.append(os.fork() or be_a_script(work, common | launcher(rank, workers), *files[rank]))
        codes, stopped, deadline = {}, set(), time.monotonic() + seconds
        while len(stopped | set(codes)) < workers and time.monotonic() < deadline:
            time.sleep(0.02)
            changed = [os.waitpid(child, os.WNOHANG | os.WUNTRACED) for child in children if child not in codes]
            stopped |= {child for child, status in changed if child and os.WIFSTOPPED(status)}
            codes |= {child: os.waitstatus_to_exitcode(s) for child, s in changed if child and child not in stopped}
        for child in set(children) - set(codes):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            codes[child] = "stopped" if child in stopped else "hung"
        outcomes = []
        for child, (output, result) in zip(children, files):
            output.seek(0)
            result.seek(0)
            text, data = output.read().decode(), result.read()
            outcomes.append(SimpleNamespace(code=codes[child], output=text, result=data and pickle.loads(data)))
    return outcomes


def results(work, workers=1, launcher=as_torchrun):
    outcomes = launch(work, workers, launcher)
    assert not any(outcome.code for outcome in outcomes), "\n".join(f"{o.code}: {o.output}" for o in outcomes)
    return [outcome.result for outcome in outcomes]


def lines_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def promised_files(folder):
    paths = [folder / name for name in ("run.json", "metrics.jsonl", "model.safetensors")]
    return {path.name: path.read_bytes() for path in [*paths, max(folder.glob("checkpoints/*"))]}


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.said = self.enterContext(contextlib.redirect_stderr(io.StringIO()))

    def assert_same_run(self, first, second):
        self.assertEqual(lines_of(first), lines_of(second))
        ours, theirs = promised_files(first), promised_files(second)
        self.assertEqual([name for name in ours | theirs if ours.get(name) != theirs.get(name)], [])

    def refused(self, advice):
        return self.assertRaisesRegex(InputError, advice)
