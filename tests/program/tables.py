"""What --help says of the tables, and a program with an awkward one."""

import os
import re
import subprocess
from pathlib import Path

from support import BUILD, EMULATOR, ProgramTest

HERE = Path(__file__).parent


class TablesTest(ProgramTest):
    def commands(self):
        return re.findall(r"^  \S.*lockstep (\w+)", self.call("--help").stdout, re.M)

    def recipes(self):
        return re.findall(r"^  (\S+)", self.call("--help").stdout.split("Recipes:")[1], re.M)

    def flags(self, *words):
        return set(re.findall(r"^  (--\S+)", self.call(*words, "--help").stdout, re.M))

    def awkward_program(self):
        if EMULATOR or os.environ.get("LOCKSTEP_SLOW_BUILD"):
            self.skipTest("cc cannot link this build's library")
        program = self.folder / "bin/awkward"
        program.parent.mkdir(exist_ok=True)
        library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-llockstep"]
        subprocess.run(["cc", f"-I{HERE}/../../include", HERE / "awkward.c", *library, "-o", program], check=True)
        return program
