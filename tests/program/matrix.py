"""The steps that every recipe's placement matrix takes."""

import test_placement


class Matrix:
    more_placements = []

    def placements(self):
        return test_placement.PlacementMatrix.placements(self) + self.more_placements

    def reference(self, *flags):
        return self.train("reference", *flags, "--workers", 1, "--threads", 1, "--overwrite")

    def assert_same_on(self, placements, reference, flags):
        for number, placement in enumerate(placements):
            with self.subTest(flags=flags, placement=placement):
                self.assert_same_run(reference, self.train(f"run{number}", *flags, *placement))

    def assert_same_after_pauses(self, pauses, flags):
        for pause, placement in zip(pauses, reversed(self.placements())):
            self.train("run", *flags, *placement, "--stop-after", pause)
        self.assert_same_run(self.reference(*flags), self.train("run", *flags, "--workers", 5))

    def assert_same_on_ranks(self, flags, *placement):
        """On three throughout, and on three with that placement before a resume on one."""
        reference = self.reference(*flags)
        self.assert_same_run(reference, self.train("three", *flags, ranks=3))
        self.train("mixed", *flags, "--stop-after", 15, "--workers", 5, *placement, ranks=3)
        self.assert_same_run(reference, self.train("mixed", *flags))
