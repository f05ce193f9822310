"""What the tests on hosts of their own share."""

import os
import shutil
import time
import unittest

from network import Network, can_make_hosts
from support import BUILD, ProgramTest, needs_mpi

# A run that only --stop-after ends, so that a fault comes in mid-run on any machine.
ENDLESS = ["--steps", 10**8, "--patience", 0]
LOCKSTEP = BUILD / "lockstep"


@needs_mpi
@unittest.skipUnless(can_make_hosts(), "cannot make network namespaces")
class ClusterTest(ProgramTest):
    def setUp(self):
        super().setUp()
        # Waiting ranks spin, and would take every core that they were given.
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(cores)})
        self.addCleanup(os.sched_setaffinity, 0, cores)

    def make_hosts(self, *names, delay=0.0):
        """Each has a copy of the text."""
        self.network = Network(self.folder, names, delay)
        self.addCleanup(self.network.close)
        for host in self.network.hosts:
            shutil.copy(self.text, host.disk)
        return self.network.hosts

    def await_that(self, condition, explain=str):
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline, explain())
            time.sleep(0.1)

    def reference(self, step):
        return self.train("reference", *ENDLESS, "--stop-after", step, "--workers", 1, "--threads", 1)
