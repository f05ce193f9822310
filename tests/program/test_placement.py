"""The placement matrix: one experiment gives the same bytes wherever it runs."""

import os

from support import ProgramTest, log, needs_mpi

STEPS = ["--steps", 110]
PLACEMENTS = [
    *(["--workers", count] for count in (2, 3, 5, 16, 256)),
    ["--workers", 1, "--threads", 2],
    ["--workers", 2, "--threads", 3],
    ["--workers", 1, "--micro-batch", 1],
    ["--workers", 2, "--micro-batch", 5],
    ["--workers", 1, "--micro-batch", 14],
    [],
]


class PlacementMatrix(ProgramTest):
    def placements(self):
        return PLACEMENTS + [["--isa", isa, "--workers", 3] for isa in self.result("devices")["cpu"]["isa"]]

    def reference(self, *flags):
        return self.train("reference", *flags, "--workers", 1, "--threads", 1, "--isa", "portable")

    def test_local_placements(self):
        reference = self.reference(*STEPS)
        self.assertEqual({line["epoch"] for line in log(reference)}, {1, 2, 3})
        for number, placement in enumerate(self.placements()):
            with self.subTest(placement):
                self.assert_same_run(reference, self.train(f"run{number}", *STEPS, *placement))

    def test_a_model_wide_enough_for_threads_to_divide(self):
        flags = ["--hidden", 100, "--batch", 21, "--steps", 6, "--optimizer", "adamw", "--weight-decay", 0.1]
        reference = self.reference(*flags)
        for number, placement in enumerate(self.placements()):
            with self.subTest(placement):
                self.assert_same_run(reference, self.train(f"run{number}", *flags, *placement))

    def test_256_workers_that_all_have_work(self):
        flags = ["--batch", 256, "--grain", 1, "--seq-len", 4, "--steps", 100]
        reference = self.reference(*flags)
        self.assert_same_run(reference, self.train("run", *flags, "--workers", 256))
        self.assertIn("256 grains of 1; about 1 for each worker", self.last.stderr)
        self.assertIn("256 workers", self.last.stderr)

    def test_pausing_and_resuming_elsewhere(self):
        for pause, placement in zip([0, 1, 44, 45, 46, 90, 109], reversed(self.placements())):
            self.train("run", *STEPS, *placement, "--stop-after", pause)
        self.assert_same_run(self.reference(*STEPS), self.train("run", *STEPS, "--workers", 5))

    @needs_mpi
    def test_mpi_ranks(self):
        reference = self.reference(*STEPS)
        self.assert_same_run(reference, self.train("three", *STEPS, ranks=3))
        self.assertEqual(self.last.stderr.count("in 3 MPI ranks"), 1)
        self.train("mixed", *STEPS, "--stop-after", 20, "--workers", 16, ranks=3)
        self.train("mixed", *STEPS, "--stop-after", 45, "--workers", 2)
        self.assert_same_run(reference, self.train("mixed", *STEPS, "--workers", 5, ranks=2))
        self.assertEqual(self.result("eval", "three", ranks=3)["metrics"], self.result("eval", "three")["metrics"])

    @needs_mpi
    def test_sums_that_fill_several_parcels_or_travel_alone(self):
        for hidden, layers in [(250, 10), (260, 2)]:
            flags = ["--hidden", hidden, "--layers", layers, "--seq-len", 2, "--batch", 6, "--steps", 2]
            flags += ["--eval-every", 0, "--optimizer", "sgd"]
            self.assert_same_run(self.train(f"one{layers}", *flags), self.train(f"three{layers}", *flags, ranks=3))

    @needs_mpi
    def test_more_ranks_than_grains(self):
        flags = ["--steps", 20, "--grain", 16]
        self.assert_same_run(self.reference(*flags), self.train("run", *flags, ranks=3))

    @needs_mpi
    def test_fewer_workers_than_ranks_are_refused(self):
        self.refused(self.training("run", "--workers", 2), "fewer than the 3 ranks", ranks=3)

    @needs_mpi
    def test_stages_over_mpi(self):
        for out, ranks in [("one", 0), ("three", 3)]:
            self.call("train", "--out", out, "--steps", 100, program="two-stage", ranks=ranks)
        self.assert_same_run(self.folder / "one", self.folder / "three")

    def test_the_example_keeps_the_promise(self):
        for workers in (1, 5):
            result = self.result("train", "--out", workers, "--workers", workers, program="spirals")
            self.assertGreater(result["metrics"]["valid_accuracy"], 0.95)
        self.assert_same_run(self.folder / "1", self.folder / "5")

    def test_an_ordinary_float_sum_fails_this_check(self):
        flags = [*STEPS, "--workers", 1, "--threads", 1, "--micro-batch"]
        runs = [self.train(out, *flags, size, program="lockstep-float-sum") for out, size in zip("abc", (22, 22, 6))]
        self.assert_same_run(runs[0], runs[1])
        self.assertRaises(AssertionError, self.assert_same_run, runs[0], runs[2])
        self.assertAlmostEqual(log(runs[0])[9]["loss"], log(runs[2])[9]["loss"], places=4)
        self.assertIn("The logs first differ at step", self.call("diff", "a", "c", expect=1).stdout)

    def test_defaults_follow_the_affinity_mask(self):
        one_core = {min(os.sched_getaffinity(0))}
        self.train("run", "--steps", 1, preexec_fn=lambda: os.sched_setaffinity(0, one_core))
        self.assertIn("1 worker x 1 thread", self.last.stderr)

    def test_little_memory_lowers_the_micro_batch(self):
        flags = ["--hidden", 64, "--batch", 64, "--seq-len", 64, "--steps", 2, "--workers", 1]
        roomy = self.train("roomy", *flags)
        self.assertIn("64 at a time", self.last.stderr)
        self.assert_same_run(roomy, self.train("tight", *flags, "--memory", "8MiB"))
        self.assertNotIn("64 at a time", self.last.stderr)
        self.refused(self.training("no", *flags, "--memory", "8MiB", "--micro-batch", 64), "--micro-batch", "MiB")
        self.refused(self.training("no", *flags, "--memory", "1MiB"), "parameters", "--memory")
