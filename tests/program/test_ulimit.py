"""A cap on a process's memory."""

import resource

from support import ProgramTest, needs_mpi

CAP = 768 * 2**20


class Caps(ProgramTest):
    @needs_mpi
    def test_each_rank_has_the_whole_cap(self):
        words = self.training("run", "--hidden", 4000, "--layers", 2)
        cap = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))}
        self.refused(words, "but there are 768;", ranks=2, **cap)
