"""Using a trained run: predict and eval."""

import json
import shutil

from support import ProgramTest, prose, snapshot

LINE = "привет, мир 🙂 hello\n"


class Using(ProgramTest):
    def setUp(self):
        super().setUp()
        self.run_folder = self.train("run", "--steps", 60)

    def suggestions(self, prompt, *flags):
        return [s["text"] for s in self.result("predict", "run", "--prompt", prompt, *flags)["suggestions"]]

    def test_a_learnt_line_is_completed_in_any_script(self):
        self.train("line", "--steps", 120, "--lr", 0.03, data=self.write("line.txt", LINE * 500))
        shutil.copytree(self.folder / "line", self.folder / "moved", ignore=shutil.ignore_patterns("checkpoints"))
        (self.folder / "line.txt").unlink()
        for prompt, flags, expected in [
            ("привет, ", [], "мир 🙂 hello\n"),
            ("привет, мир 🙂", [], " hello\n"),
            ("при∑вет∑", [], ", мир 🙂 hello\n"),
            ("", [], LINE),
            ("привет, ", ["--max-length", 5], "мир 🙂\n"),
            ("привет, ", ["--lines", 2], "мир 🙂 hello\n" + LINE),
        ]:
            done = self.call("predict", "moved", "--prompt", prompt, "--top-k", 1, *flags, env={"LC_ALL": "C"})
            self.assertEqual(done.stdout, expected)
            self.assertEqual("never seen" in done.stderr, "∑" in prompt)

    def test_top_k_is_the_number_of_different_suggestions(self):
        lines = self.call("predict", "run", "--prompt", "The results", "--top-k", 5).stdout.splitlines()
        self.assertEqual((len(lines), len(set(lines))), (5, 5))

    def test_sampling_follows_the_seed_and_not_the_placement(self):
        first = self.suggestions("the ")
        self.assertEqual(self.suggestions("the ", "--isa", "portable", "--workers", 2), first)
        self.assertEqual(self.suggestions("the ", "--top-k", 9)[:4], first)
        other = self.suggestions("the ", "--seed", 1)
        self.assertEqual(other[0], first[0])
        self.assertNotEqual(other[1:], first[1:])
        self.assertEqual(self.suggestions("the ", "--sample-top-k", 1), first[:1])
        self.assertNotEqual(self.suggestions("the ", "--temperature", 1, "--top-k", 1), first[:1])

    def test_odd_prompts(self):
        self.assertEqual(self.suggestions("∑∑"), self.suggestions(""))
        self.assertEqual(self.suggestions("a\r\nthe"), self.suggestions("a\nthe"))
        for prompt in ["--dashes first", "-h", "_H", "-Data"]:
            self.assertEqual(len(self.suggestions(prompt)), 4)
        self.refused(["predict", "run", "--prompt", "\udcff"], "not UTF-8")

    def test_a_typed_line_is_short_and_is_text(self):
        for line in ["a" * (1 << 20), "the\0 end"]:
            self.refused(["predict", "run"], "stdin, line 2", "1 MiB", input=f"the\n{line}\n")

    def test_lines_from_stdin_or_a_file(self):
        typed = self.call("predict", "run", "--json", input="the \r\nwhole\n").stdout
        self.assertEqual([json.loads(line)["prompt"] for line in typed.splitlines()], ["the ", "whole"])
        self.call(
            "predict", "run", "--json", "--data", self.write("prompts", "\ufeffthe \r\n\r\nwhole"), "--out", "out"
        )
        self.assertEqual((self.folder / "out").read_text(), typed)
        (self.folder / "link").symlink_to("out")
        self.call("predict", "run", "--prompt", "the", "--top-k", 2, "--out", "link")
        self.assertEqual(len((self.folder / "out").read_text().splitlines()), 2)
        self.call("predict", "run", "--prompt", "the", "--out", "/dev/null")
        for out in ["prompts", "run/model.safetensors"]:
            self.refused(["predict", "run", "--data", "prompts", "--out", out], "would overwrite")

    def test_control_characters_stay_text(self):
        self.train("escapes", "--steps", 80, "--lr", 0.03, data=self.write("e.txt", "go \x1b[31m\n" * 900))
        self.assertEqual(self.call("predict", "escapes", "--prompt", "go", "--top-k", 1).stdout, " \\u001B[31m\n")

    def test_eval_repeats_the_validation_on_any_placement_and_changes_no_file(self):
        before = snapshot(self.run_folder)
        trained = self.result(*self.training("run", "--steps", 60))["metrics"]
        for placement in [[], ["--workers", 5, "--micro-batch", 2, "--isa", "portable"]]:
            scores = self.result("eval", "run", *placement)["metrics"]
            self.assertEqual(scores, {name: trained[name] for name in ["valid_loss", "valid_accuracy"]})
        self.suggestions("the")
        self.assertEqual(snapshot(self.run_folder), before)

    def test_eval_and_its_data(self):
        self.refused(["eval", "run", "--split", "test"], "no test split")
        self.refused(["eval", "run", "--batch", 4], "a setting of `train`")
        expected = self.call("eval", "run").stdout
        moved = self.text.rename(self.folder / "moved.txt")
        self.refused(["eval", "run"], "no longer at", "--data")
        self.assertEqual(self.call("eval", "run", "--data", moved).stdout, expected)
        self.write("text.txt", prose(2000, seed=9))
        self.refused(["eval", "run"], "has changed")
        self.assertIn("test_loss", self.call("eval", "run", "--data", self.text).stdout)
