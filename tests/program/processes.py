"""Looks at the processes that a test has started, and at theirs."""

import time
from pathlib import Path

PATIENCE = 120  # seconds; only a hang should ever use them up


def living(field, value):
    pids = [int(folder.name) for folder in Path("/proc").glob("[0-9]*")]
    return [pid for pid in pids if (known := facts(pid)) and known[0] != "Z" and int(known[field]) == value]


def children(pid):
    return living(1, pid)


def in_session(leader):
    return living(3, leader)


def facts(pid):
    """Its state, its parent and so on; or none if it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def has_ended(pid):
    return facts(pid)[:1] in ([], ["Z"], ["X"])


def await_true(condition, failure):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(failure)
        time.sleep(0.005)


def await_ends(pids):
    await_true(lambda: all(map(has_ended, pids)), f"one of the processes {pids} lives on")
