"""Starts the examples in forks of a server that has done their imports, which cost more than their training."""

import gc
import multiprocessing
import os
import runpy
import sys

import torch

IMPORTS = """torch._dynamo torch.distributed.run torchvision lockstep.torch transformers.models.t5.modeling_t5
transformers.models.byt5.tokenization_byt5 recbole.config recbole.data recbole.model.sequential_recommender.sasrec"""
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(IMPORTS.split())


def _start(script, out, processes, ddp):
    os.setsid()
    gc.freeze()  # or each collection would copy the server's pages
    torch.set_anomaly_enabled(False)  # as it was before RecBole's import
    with open(f"{out}.log", "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if ddp:
        import lockstep.torch
        import plain_ddp

        lockstep.torch.Run = plain_ddp.Run
    if processes:
        from torch.distributed.run import main as torchrun

        flags = f"--standalone --local-addr=127.0.0.1 --nproc-per-node={processes} --start-method=fork --run-path"
        torchrun([*flags.split(), script, f"--out={out}"])
    else:
        sys.argv = [script, f"--out={out}"]
        runpy.run_path(script, run_name="__main__")


def start(script, out, processes=0, ddp=False):
    """Under torchrun if there are `processes`. The job is one process group, and writes to OUT.log."""
    job = FORKS.Process(target=_start, args=(str(script), str(out), processes, ddp))
    job.start()
    return job
