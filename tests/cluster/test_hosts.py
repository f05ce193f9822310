"""Open MPI over TCP, between hosts that share no disk."""

import re
import subprocess

from cluster import ENDLESS, LOCKSTEP, ClusterTest
from support import checkpoints


class Hosts(ClusterTest):
    def launch(self, hosts, out, *flags):
        self.said = self.folder / "said.txt"
        command = self.network.mpirun(hosts, LOCKSTEP, *self.training(out, *flags, data="text.txt"))
        with open(self.said, "w") as said:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=said, stderr=said)

    def finish(self, hosts, out, *flags):
        self.assertEqual(self.launch(hosts, out, *flags).wait(), 0, self.said.read_text())
        return self.said.read_text()

    def lose(self, number, phrase):
        hosts = self.make_hosts("alpha", "beta", "gamma", delay=0.001)
        mpirun = self.launch(hosts, "run", *ENDLESS, "--save-every", 10, "--rank-timeout", 2)
        self.await_step(mpirun, hosts[0].disk / "run", 35)
        hosts[number].is_cut_off = True
        self.assertNotIn(mpirun.wait(), [0, 124], "124 is a hang")
        self.assertIn(phrase, self.said.read_text())
        self.await_that(lambda: not any(host.processes() for host in hosts), lambda: [h.processes() for h in hosts])

        others = [host for host in hosts if not host.is_cut_off]
        saved = [checkpoints(host.disk / "run")[-1].stem for host in others]
        newest = max(int(name.removeprefix("step-")) for name in saved)
        self.assertGreaterEqual(newest, 20)
        said = self.finish(others, "run", *ENDLESS, "--stop-after", newest + 30)
        self.assertRegex(said, rf"(?i)resum.* step {newest}\b")
        reference = self.reference(newest + 30)
        for host in others:
            self.assert_same_run(reference, host.disk / "run")

    def test_a_host_is_cut_off(self):
        self.lose(2, "rank 2 on gamma is lost")

    def test_the_host_of_mpirun_and_rank_0_is_cut_off(self):
        self.lose(0, "rank 0 on alpha is cut off")

    def test_traffic_is_12_bytes_a_parameter_less_the_rank_s_own_part(self):
        """Whole IP packets, of all traffic. The difference between two lengths leaves out the start and the end."""
        everyone = self.make_hosts("alpha", "beta", "gamma", "delta")
        # Matrices large enough to travel alone, beside small ones that share a parcel.
        model = ["--layers", 2, "--hidden", 260, "--seq-len", 2, "--batch", 8, "--eval-every", 0]
        for count in (2, 3, 4):
            hosts, sent = everyone[:count], []
            for steps in (2, 8):
                before = [host.sent_bytes for host in hosts]
                said = self.finish(hosts, f"run-{count}-{steps}", *model, "--steps", steps)
                sent.append([host.sent_bytes - earlier for host, earlier in zip(hosts, before)])
            parameters = int(re.search(r"(\d+) parameters", said)[1])
            each = [(long - short) / 6 / parameters for short, long in zip(*sent)]
            print(f"\n{count} ranks, {parameters} parameters: {min(each):.2f} to {max(each):.2f} bytes each", end="")
            for size in each:
                self.assertAlmostEqual(size, 12 * (count - 1) / count, delta=0.5)
        self.assert_same_run(self.train("one", *model, "--steps", 8, "--workers", 1), hosts[3].disk / "run-4-8")
