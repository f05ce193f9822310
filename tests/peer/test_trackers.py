"""The trackers, against TensorBoard's own reader and the real wandb client: offline, or with a server of our own."""

import json
import os
import socket
import struct
import sys
from unittest import mock

import numpy as np
from mock_wandb import Server
from support import ProgramTest, log
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from texts import write_task
from wandb.proto.wandb_internal_pb2 import Record

FLAGS = ["--steps", 12, "--eval-every", 5, "--log-every", 2]


def expected(run):
    """Each tag's steps and values, from the run's own log."""
    steps = {line["step"]: line for line in log(run) if "loss" in line}
    scores = [line for line in log(run) if "valid_loss" in line]
    logged = [step for step in steps if step % 2 == 0]
    return {
        "train/loss": [(step, (steps[step - 1]["loss"] + steps[step]["loss"]) / 2) for step in logged],
        "train/learning_rate": [(step, steps[step]["lr"]) for step in logged],
        "train/grad_norm": [(step, steps[step]["grad_norm"]) for step in logged],
        "train/epoch": [(step, step / 45) for step in sorted({*logged, *(line["step"] for line in scores)})],
        "eval/loss": [(line["step"], line["valid_loss"]) for line in scores],
        "eval/accuracy": [(line["step"], line["valid_accuracy"]) for line in scores],
    }


class TrackerTest(ProgramTest):
    def assert_curves(self, found, run):
        self.assertEqual(sorted(found), sorted(expected(run)))
        for tag, points in expected(run).items():
            np.testing.assert_allclose(found[tag], points, rtol=1e-7, err_msg=tag)


class TensorBoard(TrackerTest):
    def curves(self, folder):
        (path,) = folder.rglob("*tfevents*")
        events = EventAccumulator(str(path.parent)).Reload()
        self.assertEqual(events.file_version, 2)
        return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}

    def test_steps_that_are_done_again_or_were_torn_appear_once(self):
        flags = [*FLAGS, "--save-every", 3, "--report-to", "tensorboard"]
        run = self.train("run", *flags, "--stop-after", 9)
        (run / "checkpoints/step-00000009.safetensors").unlink()
        self.train("run", *flags, "--stop-after", 10)
        (path,) = run.rglob("*tfevents*")
        path.write_bytes(path.read_bytes()[:-7])
        self.assert_curves(self.curves(self.train("run", *flags)), run)

    def test_a_finished_run_is_reported_afterwards(self):
        flags = ["--steps", 300, "--eval-every", 130, "--log-every", 2]
        run = self.train("run", *flags)
        for _ in range(2):
            self.train("run", *flags, "--report-to", "tensorboard", "--logging_dir", "logs")
        self.assert_curves(self.curves(self.folder / "logs"), run)

    def test_the_test_scores_join_the_last_step(self):
        words = ["train", "t5", "--preset", "tiny", "--data", write_task(self.folder / "task"), "--out", "run"]
        scores = self.result(*words, "--max_steps", 3, "--report_to", "tensorboard")["metrics"]
        np.testing.assert_allclose(self.curves(self.folder / "run")["test/loss"], [(3, scores["test_loss"])], rtol=1e-7)


def offline_records(path):
    """A .wandb file is a LevelDB log after 7 bytes: records in pieces that never cross a block of 32 KiB."""
    data, at, pieces = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        size, kind = struct.unpack_from("<HB", data, at + 4)
        pieces += data[at + 7 : at + 7 + size]
        at += 7 + size
        at += -at % 32768 if -at % 32768 < 7 else 0
        if kind in [1, 4]:
            yield Record.FromString(pieces)
            pieces = b""


def curves_of(rows):
    tags = {tag for row in rows for tag in row if "/" in tag} - {"train/global_step"}
    return {tag: [(row["train/global_step"], row[tag]) for row in rows if tag in row] for tag in tags}


class Wandb(TrackerTest):
    def setUp(self):
        """No login, setting or proxy of this machine's reaches the client, and it knows no server but ours."""
        super().setUp()
        self.server = Server()
        self.addCleanup(self.server.close)
        kept = {name: os.environ[name] for name in ["PATH", "CUDA_VISIBLE_DEVICES"]}
        ours = {"HOME": str(self.folder), "WANDB_ERROR_REPORTING": "false", "WANDB_BASE_URL": self.server.url}
        self.enterContext(mock.patch.dict(os.environ, kept | ours, clear=True))

    def report(self, *flags, timeout=120, **variables):
        """Gives the warnings."""
        tracker = ["--report-to", "wandb", "--wandb-python", sys.executable, "--tracker-timeout", timeout]
        self.run_folder = self.train("run", *FLAGS, *tracker, *flags, env=variables)
        return [line for line in self.last.stderr.splitlines() if line.startswith("Warning: reporting")]

    def test_offline_a_resume_has_the_same_id_and_the_whole_history(self):
        flags = ["--run_name", "first", "--wandb-project", "ours"]
        for more in [["--stop-after", 7], []]:
            self.assertEqual(self.report(*flags, *more, WANDB_MODE="offline", WANDB_PROJECT="theirs"), [])
        sittings = [list(offline_records(path)) for path in sorted(self.run_folder.glob("wandb/offline-*/*.wandb"))]
        runs = [next(record.run for record in records if record.HasField("run")) for records in sittings]
        identity = (self.run_folder / "tracking-id.txt").read_text().strip(), "first", "ours", ""
        self.assertEqual([(run.run_id, run.display_name, run.project, run.entity) for run in runs], [identity] * 2)
        self.assertIn(("steps", "12"), [(item.key, item.value_json) for item in runs[1].config.update])
        histories = [record.history.item for record in sittings[1] if record.HasField("history")]
        rows = [{item.key or item.nested_key[0]: json.loads(item.value_json) for item in row} for row in histories]
        self.assert_curves(curves_of(rows), self.run_folder)

    def test_online_a_resume_continues_the_run_and_repeats_no_step(self):
        for more in [["--stop-after", 7], []]:
            self.assertEqual(self.report("--wandb-entity", "team", *more, WANDB_API_KEY="0" * 40), [])
        ((where, rows),) = self.server.histories.items()
        self.assertEqual(where[:2], ("team", "lockstep"))
        self.assertIn("/team/lockstep/runs/" + where[2], self.last.stderr)
        self.assert_curves(curves_of([json.loads(row) for row in rows]), self.run_folder)

    def test_no_login(self):
        (warning,) = self.report()
        self.assertRegex(warning, "no login.*`wandb login`.*WANDB_API_KEY")

    def test_a_401_at_the_start_or_later(self):
        self.server.refuses = "graphql"
        (warning,) = self.report(WANDB_API_KEY="0" * 40, WANDB_ENTITY="strangers")
        self.assertRegex(warning, "401.*WANDB_API_KEY.*--wandb-entity.*strangers")
        self.assertIn("Finished 12 steps", self.last.stderr)
        self.server.refuses = "file_stream"
        (warning,) = self.report(WANDB_API_KEY="0" * 40)
        self.assertRegex(warning, "no longer takes.*WANDB_API_KEY")

    def test_no_network(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{closed.getsockname()[1]}"
            (warning,) = self.report(timeout=20, WANDB_API_KEY="0" * 40, WANDB_BASE_URL=url)
        self.assertRegex(warning, "WANDB_BASE_URL.*WANDB_MODE=offline")
        self.assertIn("Finished 12 steps", self.last.stderr)
