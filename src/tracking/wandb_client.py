"""Passes a run's figures to Weights & Biases. wandb.c runs it with `python -c`, and a socket as descriptor 3.

It reads lines of JSON: the run, then {"step", "figures"} from the run's start, then {"exit_code"}. It answers in lines
that start with "?" (what is wrong if it now falls silent), "=" (open, and where), "!" (failed, and why) or "." (done).
"""

from __future__ import annotations

import importlib
import io
import json
import os
import queue
import re
import signal
import sys
import threading
import traceback
from typing import Any

CHANNEL = 3
AXIS = "train/global_step"
LOGIN = "run `wandb login`, or set WANDB_API_KEY or WANDB_MODE=offline"
NETWORK = "check the network and WANDB_BASE_URL, or set WANDB_MODE=offline"

Line = dict[str, Any]


def tell(mark: str, text: str = "") -> None:
    os.write(CHANNEL, (mark + " ".join(text.split())).encode(errors="replace")[:1500] + b"\n")


def read(lines: queue.Queue[Line]) -> None:
    try:
        for line in open(CHANNEL, "rb", closefd=False):  # noqa: SIM115
            lines.put(json.loads(line))
    finally:
        os.killpg(0, signal.SIGKILL)  # the trainer is gone; a resumed run sends what is missing


class WatchedErrors(io.TextIOWrapper):
    """Once a run is open, the client raises nothing when the server turns it away: it only prints."""

    def write(self, text: str) -> int:
        written = super().write(text)
        if "Fatal error while uploading" in text:
            tell("!", "the server no longer takes the figures; check the login or WANDB_API_KEY, and --wandb-entity")
        return written


def explain(error: Exception, entity: str | None) -> str:
    words = " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__
    said = words.lower()
    if isinstance(error, ImportError):
        return f"{sys.executable} cannot import wandb ({words}); install it there, or name another with --wandb-python"
    if "no api key" in said or "api_key not configured" in said:
        return f"there is no login; {LOGIN}"
    if re.search(r"\b40[13]\b|permission|not logged in|api key|entity|authoriz", said):
        whose = f"the entity {entity}" if entity else "your own entity"
        return f"the server refused ({words}); check the login or WANDB_API_KEY, and --wandb-entity: it was {whose}"
    if "project" in said:
        return f"{words}; check --wandb-project"
    if type(error).__name__ == "CommError":
        return f"{words}; {NETWORK}"
    return f"its client failed ({words}); check the WANDB_ variables, and see wandb-client.log in the run's folder"


def report(job: Line, lines: queue.Queue[Line]) -> None:
    wandb = importlib.import_module("wandb")
    tell("?", f"the server has not answered; {NETWORK}")
    record = job["record"]
    run = wandb.init(
        id=os.environ.get("WANDB_RUN_ID") or job["id"],
        resume="allow",
        name=job.get("name") or os.environ.get("WANDB_NAME") or os.path.basename(os.path.abspath(job["folder"])),
        project=job.get("project") or os.environ.get("WANDB_PROJECT") or "lockstep",
        entity=job["entity"],
        dir=os.environ.get("WANDB_DIR") or job["folder"],
        config={"recipe": record["recipe"], "data": record["data"], **record["experiment"]},
        allow_val_change=True,  # an extended run has more steps
        settings=wandb.Settings(console="off", init_timeout=job["seconds"]),
    )
    run.define_metric(AXIS)
    run.define_metric("*", step_metric=AXIS)
    if run.disabled:
        tell("=", "Notice: WANDB_MODE=disabled, so nothing goes to wandb.")
    else:
        tell("=", f"Curves: wandb sync {os.path.dirname(run.dir)}" if run.offline else f"Curves: {run.url}")
    tell("?", f"the last figures have not been sent; {NETWORK}")
    first = run.step or 0  # a resumed run has had those before
    while "exit_code" not in (line := lines.get()):
        if line["step"] >= first:
            run.log({AXIS: line["step"], **line["figures"]}, step=line["step"], commit=True)
    run.finish(exit_code=line["exit_code"])
    wandb.teardown()


def main() -> None:
    sys.path = [folder for folder in sys.path if folder]  # the working folder may have one named wandb
    sys.stderr = WatchedErrors(sys.stderr.buffer, errors="replace", line_buffering=True)
    os.set_inheritable(CHANNEL, False)
    lines: queue.Queue[Line] = queue.Queue()
    threading.Thread(target=read, args=[lines], daemon=True).start()
    job = lines.get()
    job["entity"] = job.get("entity") or os.environ.get("WANDB_ENTITY")
    try:
        report(job, lines)
    except Exception as error:
        traceback.print_exc()
        tell("!", explain(error, job["entity"]))
    else:
        tell(".")


main()
