"""The man page, as its real formatters read it."""

import re
import shutil
import subprocess
import unittest

from tables import TablesTest


class Formatted:
    def page(self, **options):
        """The text, with each paragraph on one line. A warning fails the test."""
        source = self.write("page.1", self.call("manual", env={"SOURCE_DATE_EPOCH": "86400"}, **options).stdout)
        for width in [80, 1000]:
            env = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "MANWIDTH": str(width)}
            done = subprocess.run([*self.formatter(width), source], env=env, capture_output=True, encoding="utf-8")
            self.assertEqual((done.returncode, done.stderr), (0, ""))
        return re.sub(" +", " ", re.sub(".\b", "", done.stdout))

    def test_it_has_all_that_help_has(self):
        page = self.page()
        self.assertIn("1970-01-02", page)
        self.assertIn(self.call("--version").stdout.strip(), page)
        before, recipes = page.split("\nRECIPES\n")
        for command in self.commands():
            self.assertIn(f"\n lockstep {command}", before)
            self.assertLessEqual(self.flags(command), set(page.split()))
        for recipe in self.recipes():
            section = re.split(rf"\n (?:{'|'.join(self.recipes())})\n", recipes.split(f"\n {recipe}\n")[1])[0]
            self.assertLessEqual(self.flags("train", recipe), set((before + section).split()))
            self.assertEqual("--seq-len N" in section, recipe == "char-lstm")
        self.assertRegex(before, r"--split valid\|test\n.* \{eval\}\n")
        self.assertRegex(recipes, r"--model TEXT\n.* \{train, plan, verify\}\n")
        self.assertIn("(also --n-seqs) [10; tiny: 22]", recipes)

    def test_a_table_stays_text(self):
        page = self.page(program=self.awkward_program())
        for text in [
            "awkward - trains",
            "--mood a$(touch ran)|b`touch ran`|c;touch ran|d 'e' \"f\"|g*|h:i\\j|k l|été",
            "$(touch ran) `touch ran` ]:[ \\fB tab .SH INJECTED 'br café",
            ".so /absent [\\*(lq~^]",
            "'$(touch ran)' \\\" no comment",
            'sec"ond',
        ]:
            self.assertIn(text, page)


@unittest.skipUnless(shutil.which("mandoc"), "no mandoc")
class Mandoc(Formatted, TablesTest):
    def formatter(self, width):
        return [shutil.which("mandoc"), "-Wwarning", "-Tutf8", f"-Owidth={width}"]


@unittest.skipUnless(shutil.which("man") and shutil.which("groff"), "no man")
class Man(Formatted, TablesTest):
    def formatter(self, width):
        return [shutil.which("man"), "--warnings=w", "-l"]
