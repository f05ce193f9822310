"""The `lockstep` command of an installed package: it becomes the native program."""

import os
import signal
import sys

from lockstep._library import program, program_environment


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(program(), ["lockstep", *sys.argv[1:]], program_environment())


if __name__ == "__main__":
    main()
