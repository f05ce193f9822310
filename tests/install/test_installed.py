"""The copy in LOCKSTEP_PREFIX, used from outside the checkout. The build in LOCKSTEP_BUILD gives the right bytes."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from mock_hub import MockHub
from models import ModelTest, write_t5
from shells import Shell
from support import needs_mpi
from test_exports import declared, exported, search_path

SOURCE = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ["LOCKSTEP_PREFIX"])
LIB = PREFIX / os.environ["LOCKSTEP_LIBDIR"]
PROGRAM = PREFIX / "bin/lockstep"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wno-unused-parameter", "-Werror"]
FUSING = ["-O2", "-march=native", "-fno-tree-vectorize"]  # with which gcc fuses the multiplies and adds of spirals.c


class InstalledTest(ModelTest):
    def tool(self, *words, **env):
        done = subprocess.run(words, cwd=self.folder, env=os.environ | env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def pkg_config(self, *words):
        return shlex.split(self.tool("pkg-config", *words, "lockstep", PKG_CONFIG_LIBDIR=str(LIB / "pkgconfig")))

    def compile(self, name, source, *flags, compiler="cc"):
        self.tool(compiler, *flags, source, "-o", name, *self.pkg_config("--cflags", "--libs"))
        return self.folder / name

    def version(self):
        return self.tool(PROGRAM, "--version").split()[1]


class Linking(InstalledTest):
    def setUp(self):
        super().setUp()
        shutil.copy(PREFIX / "share/doc/lockstep/examples/spirals.c", self.folder)

    def spirals(self, program, out, workers):
        self.call("train", "--out", out, "--steps", 30, "--workers", workers, "--device", "cpu", program=program)
        return self.folder / out

    def assert_gives_the_builds_bytes(self, program):
        loaded = re.search(r"liblockstep\S* => (.*) \(", self.tool("ldd", program))[1]
        self.assertTrue((LIB / "liblockstep.so").samefile(loaded), loaded)
        self.assert_same_run(self.spirals("spirals", "built", 1), self.spirals(program, "installed", 3))

    def test_pkg_config(self):
        self.assertEqual(self.pkg_config("--modversion"), [self.version()])
        self.assert_gives_the_builds_bytes(self.compile("mine", "spirals.c", *STRICT, *FUSING))

    def test_find_package(self):
        shutil.copy(SOURCE / "tests/install/project/CMakeLists.txt", self.folder)
        # Debian's CMake does not look in lib64.
        place = LIB / "cmake" if LIB.name == "lib64" else PREFIX
        settings = [f"-DCMAKE_PREFIX_PATH={place}", f"-DVERSION={self.version()}", "-DCMAKE_BUILD_TYPE=Release"]
        self.tool("cmake", "-S.", "-Bbuild", *settings, CFLAGS=" ".join(FUSING))
        self.tool("cmake", "--build", "build")
        self.assert_gives_the_builds_bytes(self.folder / "build/spirals")

    def test_without_the_packages_flags_the_bytes_differ(self):
        if "__FP_FAST_FMAF " not in self.tool("cc", *FUSING, "-dM", "-E", "-xc", os.devnull):
            self.skipTest("this compiler and CPU fuse nothing")
        self.tool("cc", *FUSING, "spirals.c", "-o", "fused", *self.pkg_config("--cflags-only-I", "--libs"))
        runs = self.spirals("spirals", "built", 1), self.spirals(self.folder / "fused", "installed", 1)
        self.call("diff", *runs, expect=1)

    def test_each_header_compiles_alone(self):
        names = [header.relative_to(SOURCE / "include") for header in (SOURCE / "include").rglob("*.h")]
        # ISO C wants a declaration in each file.
        sources = [self.write(f"{name.stem}.c", f"#include <{name}>\nint anything;\n") for name in names]
        for compiler in [["cc", "-std=c11"], ["c++", "-std=c++11", "-xc++"]]:
            self.tool(*compiler, *STRICT, "-fsyntax-only", *self.pkg_config("--cflags"), *sources)

    def test_cpp_reaches_every_exported_name_through_one_header(self):
        self.assertEqual(exported(LIB / "liblockstep.so"), declared())
        uses = "".join(f"(void *)&{name}," for name in declared())
        source = self.write("all.cpp", f"#include <lockstep.h>\nvoid *all[] = {{{uses}}};\nint main() {{}}\n")
        self.tool(self.compile("all", source, compiler="c++"))

    def test_nothing_points_into_the_build(self):
        for path in [PROGRAM, LIB / "liblockstep.so", *LIB.glob("lockstep/*.so")]:
            for folder in search_path(path):
                self.assertRegex(folder, r"^(/|\$ORIGIN)")
                self.assertNotIn(str(SOURCE), folder)
        for path in [LIB / "pkgconfig/lockstep.pc", *LIB.glob("cmake/lockstep/*")]:
            self.assertNotIn(str(SOURCE), path.read_text())


class PartsOfTheProgram(InstalledTest):
    def program(self):
        return PROGRAM

    @needs_mpi
    def test_mpi(self):
        installed = self.train("installed", "--steps", 3, program=self.program(), ranks=2)
        self.assertIn("2 workers", self.last.stderr)
        self.assert_same_run(self.train("built", "--steps", 3), installed)

    def test_a_download_and_sentencepiece(self):
        write_t5(self.folder / "model", pieces=True)
        hub = MockHub(self)
        hub.models["someone/small"] = self.folder / "model"
        self.tune("someone/small", program=self.program(), env=hub.variables(self.folder / "home"))
        self.assertIn("spiece.model", hub.fetched())

    def test_the_converters(self):
        program, model = self.program(), self.folder / "model"
        self.pickle(model, write_t5(model))
        self.convert(self.refused(self.tuning(model), PREFIX / "bin/lockstep-convert-bin", program=program))
        self.tune(model, program=program)
        words = ["train", "lamp", "--data", self.write("train_valid_test.pt", b"\x80\x02")]
        self.refused(words, PREFIX / "bin/lockstep-convert-pt", program=program)

    def test_the_wandb_client(self):
        self.write("wandb.py", "open('imported', 'w').close(); raise SystemExit")
        self.train(
            "run", "--steps", 1, "--report-to=wandb", program=self.program(), env={"PYTHONPATH": str(self.folder)}
        )
        self.assertTrue((self.folder / "imported").exists())


class PartsOfAUsersProgram(PartsOfTheProgram):
    def program(self):
        return self.compile("mine", shutil.copy(SOURCE / "src/cli/main.c", self.folder))


class Help(InstalledTest):
    """Each tool finds its file with no more than docs/install.md asks for."""

    def test_man(self):
        page = self.tool("man", "lockstep", PATH=f"{PROGRAM.parent}:/usr/bin:/bin", MANPATH="")
        self.assertIn("--seq-len", page)

    def completes(self, name, *first_lines, **env):
        shell = Shell(self, name, PROGRAM.parent, *first_lines, env=env)
        for _ in ["as the file loads", "and again"]:
            self.assertEqual(shell.completed("lockstep train char-lstm --seq-l")[-1], "--seq-len")

    def test_bash(self):
        self.completes("bash", "source /usr/share/bash-completion/bash_completion", XDG_DATA_DIRS=PREFIX / "share")

    def test_zsh(self):
        own = shlex.quote(f"{PREFIX}/share/zsh/site-functions")
        self.completes("zsh", f"bindkey -e; fpath+=({own}); autoload -U compinit; compinit -u")

    def test_fish(self):
        self.completes("fish", XDG_DATA_DIRS=PREFIX / "share")
