"""The manual's links lead somewhere, and the flags in its commands exist."""

import re
from pathlib import Path

from support import ProgramTest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("tests/*/README.md"))]


def without_code_blocks(text):
    return re.sub(r"(?ms)^```.*?^```$", "", text)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)$", without_code_blocks(page.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Those within the project, as a path and an anchor."""
    prose = re.sub(r"`[^`\n]*`", "", without_code_blocks(page.read_text()))
    for target in re.findall(r"\]\(([^)\s]+)\)", prose):
        path, _, anchor = target.partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [
        f"{page.name}: {path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]


class Docs(ProgramTest):
    def unknown_flags(self, page):
        commands = re.findall(
            r"lockstep (?:train|plan) ([a-z][\w-]*)( -[^`|#;\n]*)", page.read_text().replace("\\\n", "")
        )
        pairs = {(recipe, flag) for recipe, rest in commands for flag in re.findall(r" (--?[a-z][\w-]*)", rest)}
        return [
            f"{page.name}: {recipe} {flag}" for recipe, flag in pairs if flag != "--help" and self.lacks(recipe, flag)
        ]

    def lacks(self, recipe, flag):
        return f"unknown setting {flag};" in self.refused(["train", recipe, f"{flag}=1", "--no-such-flag"])

    def test_every_link_leads_to_a_file_and_a_heading(self):
        self.assertEqual([link for page in PAGES for link in broken_links(page)], [])

    def test_every_page_is_linked_from_another(self):
        linked = {path for page in PAGES for path, _ in links(page) if path != page}
        self.assertEqual([page.name for page in ROOT.glob("docs/*.md") if page not in linked], [])

    def test_the_commands_have_only_flags_that_exist(self):
        self.assertEqual([flag for page in PAGES for flag in self.unknown_flags(page)], [])

    def test_the_checks_can_fail(self):
        text = "# `A` b, c\n[x](#a-b-c) [x](#d) [x](gone.md)\n\n    lockstep train lamp -d_model 8 \\\n --hiden 3\n"
        page = self.write("page.md", text)
        self.assertEqual(broken_links(page), ["page.md: page.md#d", "page.md: gone.md#"])
        self.assertEqual(self.unknown_flags(page), ["page.md: lamp --hiden"])
