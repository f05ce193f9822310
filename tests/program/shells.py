"""Types at an interactive shell on a terminal of its own."""

import os
import pty
import select
import shutil
import subprocess

STARTS = {
    "bash": ["bash", "--norc", "--noprofile", "-i"],
    "zsh": ["zsh", "--no-rcs", "-i"],
    "fish": ["fish", "--private", "-i"],
}


class Shell:
    """The test's folder is its home, so that nothing of the user's is read or written."""

    def __init__(self, test, name, programs, *first_lines, env=None):
        if not shutil.which(name):
            test.skipTest(f"no {name}")
        self.folder = test.folder
        (self.folder / ".local/share/fish/generated_completions").mkdir(parents=True, exist_ok=True)  # or it makes them
        path = f"{programs}:{os.environ['PATH']}"
        env = {"PATH": path, "HOME": self.folder, "TERM": "dumb", "LC_ALL": "C.UTF-8", **(env or {})}
        self.screen, terminal = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *STARTS[name]],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            cwd=self.folder,
            env=env,
        )
        os.close(terminal)
        test.addCleanup(os.close, self.screen)
        test.addCleanup(self.process.wait)
        test.addCleanup(self.process.kill)
        for line in first_lines:
            self.enter(line)

    def enter(self, keys):
        """Gives what the terminal showed."""
        os.write(self.screen, f"{keys}; printf 'the %s\\n' end\n".encode())
        shown = b""
        while b"the end" not in shown:
            assert select.select([self.screen], [], [], 120)[0], shown
            shown += os.read(self.screen, 1 << 16)
        return shown.decode(errors="replace")

    def completed(self, line):
        """The words that the program would get after a Tab at the line's end. It is not run."""
        self.enter(f"{line}\t\x01printf '%s\\0' \x05 >.words")
        return (self.folder / ".words").read_text().split("\0")[:-1]
