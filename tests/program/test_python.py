"""The Python package's door onto the native recipes, without PyTorch."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from shop import write_shop
from support import BUILD, ProgramTest, checkpoints

SOURCE = Path(__file__).parents[2] / "python"
sys.path.insert(0, str(SOURCE))
os.environ["LOCKSTEP_BUILD"] = str(BUILD)

import lockstep  # noqa: E402

LONG_RUN = "import lockstep; lockstep.train('char-lstm', 'text.txt', out='run', preset='tiny', steps=10**6)"


class Python(ProgramTest):
    def python(self, *words, **options):
        options.setdefault("stderr", subprocess.PIPE)
        env = os.environ | {"PYTHONPATH": str(SOURCE)}
        process = subprocess.Popen([sys.executable, "-B", *words], cwd=self.folder, env=env, **options)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def tiny(self, out, **settings):
        return lockstep.train("char-lstm", self.text, out=self.folder / out, preset="tiny", **settings)

    def test_the_calls_give_what_the_program_gives(self):
        result = self.tiny("python", steps=9, lr=1e-2, lr_milestones=(1, 2), seed=None, quiet=True)
        run = self.train("program", "--steps", 9, "--lr", 0.01, "--lr-milestones", "1,2")
        self.assert_same_run(self.folder / "python", run)
        self.assertEqual(set(result), set(lockstep.Result.__annotations__))
        self.assertEqual(lockstep.evaluate(run, quiet=True)["metrics"], self.result("eval", run)["metrics"])
        prompt = "--top-k \u2028'the"
        answers = lockstep.predict(run, prompt=prompt, top_k=2, quiet=True)
        self.assertEqual((answers[0]["prompt"], len(answers), len(answers[0]["suggestions"])), (prompt, 1, 2))

    def test_verify_gives_a_verdict_either_way(self):
        run = self.train("run", "--steps", 9, "--save-every", 4)
        verdict = lockstep.verify(run, from_=0, quiet=True)
        self.assertEqual(verdict, self.result("verify", run, "--from", 0))
        self.assertEqual((verdict["confirmed"], set(verdict)), (True, set(lockstep.Verdict.__annotations__)))
        lines = (run / "metrics.jsonl").read_text().splitlines(keepends=True)
        lines[2] = lines[2].replace('"epoch": 1', '"epoch": 2')
        (run / "metrics.jsonl").write_text("".join(lines))
        verdict = lockstep.verify(run, from_=0, quiet=True)
        self.assertEqual((verdict["confirmed"], verdict["step"], verdict["differs"]), (False, 3, "metrics.jsonl"))
        self.assertRaises(lockstep.InputError, lockstep.verify, self.folder / "nowhere")

    def test_report_writes_the_program_s_page(self):
        runs = [self.train(name, "--steps", 3, "--seed", seed) for seed, name in enumerate("ab")]
        page = lockstep.report(*runs, out=self.folder / "both.html")
        self.assertEqual(page.read_text(), self.call("report", *runs, "--out", "-").stdout)
        self.assertRaisesRegex(lockstep.InputError, "one or more runs", lockstep.report)

    def test_lists_and_dicts_reach_settings_of_both_kinds(self):
        write_shop(self.folder / "shop")
        run, split = self.folder / "run", {"split": {"LS": "valid_and_test"}, "order": "TO"}
        settings = {"preset": "tiny", "steps": 2, "topk": [3, 10], "eval_args": split, "quiet": True}
        self.assertIn("test_recall@3", lockstep.train("bert4rec", self.folder / "shop", out=run, **settings)["metrics"])
        self.assertEqual(lockstep.predict(run, items=["i1", "i2"]), [self.result("predict", run, "--items", "i1,i2")])
        self.assertEqual(lockstep.predict(run, user="u9", out=self.folder / "u9.csv", quiet=True), [])
        self.assertRegex((self.folder / "u9.csv").read_text(), r"^(i\d+,[\d.]+\n){10}$")

    def test_failures_are_exceptions_and_progress_goes_to_sys_stderr(self):
        with contextlib.redirect_stderr(io.StringIO()) as said:
            with self.assertRaisesRegex(lockstep.InputError, "^[^:]*--hiden.*--hidden"):
                self.tiny("run", hiden=3)
            self.assertEqual(said.getvalue(), "")
            with self.assertRaisesRegex(lockstep.Error, r"step \d") as caught:
                self.tiny("run", lr=1e38, optimizer="sgd", clip=0, weight_decay=1)
        self.assertNotIsInstance(caught.exception, lockstep.InputError)
        self.assertIn("char-lstm", said.getvalue())
        self.assertRaisesRegex(TypeError, "--data takes.*object", lockstep.train, "char-lstm", object())

    def test_a_terminal_gets_the_bar(self):
        ours, theirs = os.openpty()
        process = self.python("-c", LONG_RUN, stderr=theirs)
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            shown = b""
            while b"\033[K" not in shown:
                shown += terminal.read(4096)
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(60), -signal.SIGINT)

    def test_ctrl_c_saves_and_then_raises(self):
        for group, send in [(False, os.kill), (True, os.killpg)]:  # as an IDE does it, and as a terminal does
            before = self.logged_steps("run")
            process = self.python("-c", LONG_RUN, start_new_session=group)
            self.await_step(process, "run", before + 3)
            send(process.pid, signal.SIGINT)
            self.assertTrue(process.communicate(timeout=60)[1].endswith(b"KeyboardInterrupt\n"))
            self.assertEqual(lockstep.evaluate(self.folder / "run", quiet=True)["steps"], self.logged_steps("run"))

    def test_a_killed_python_leaves_a_saved_run_and_no_process(self):
        process = self.python("-c", LONG_RUN)
        self.await_step(process, "run", 3)
        child = Path("/proc", Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().strip())
        process.kill()
        deadline = time.monotonic() + 60
        while (child / "exe").exists():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        self.assertTrue(checkpoints(self.folder / "run"))

    def test_the_module_runs_the_program_of_its_own_version(self):
        printed = self.python("-m", "lockstep", "--version", stdout=subprocess.PIPE).communicate()[0]
        self.assertEqual(printed.decode(), f"lockstep {lockstep.__version__}\n")
