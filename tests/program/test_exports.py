"""What the shared objects show to the programs that load them."""

import re
import subprocess
import unittest
from pathlib import Path

from support import BUILD

HEADERS = sorted((Path(__file__).parents[2] / "include").rglob("*.h"))
ENTRIES = {"mpi": "ls_transport_open", "pieces": "t5_pieces", "http": "ls_http_1"}


def output(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def exported(path):
    return {line.split()[-1] for line in output("nm", "--dynamic", "--defined-only", path).splitlines()}


def search_path(path):
    found = re.search(r"R(?:UN)?PATH.*\[(.*)\]", output("readelf", "--dynamic", path))
    return found[1].split(":") if found else []


def declared():
    return {name for header in HEADERS for name in re.findall(r"^LS_API [^(;]*?(\w+)[(;]", header.read_text(), re.M)}


class Exports(unittest.TestCase):
    def test_the_library_has_the_names_of_the_headers_and_no_others(self):
        self.assertIn("ls_main", declared())
        self.assertEqual(exported(BUILD / "liblockstep.so"), declared())

    def test_a_module_has_only_its_entry(self):
        modules = list(BUILD.glob("liblockstep-*.so"))
        if not modules:
            self.skipTest("no module was built")
        for module in modules:
            self.assertEqual(exported(module), {ENTRIES[module.stem.split("-")[1]]})

    def test_no_library_is_sought_in_the_working_folder(self):
        for path in [BUILD / "lockstep", *BUILD.glob("liblockstep*.so")]:
            for folder in search_path(path):
                self.assertRegex(folder, r"^(/|\$ORIGIN)", path.name)
