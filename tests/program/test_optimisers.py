"""Adafactor's state, the lengths and schedules of runs, and the memory that a model is said to need."""

import re

from simulated import SMALL, CardTest
from support import ProgramTest, checkpoints, log, needs_mpi, tensors

# The rate grows so high that the best weights are not the last.
STEEP = "--optimizer adafactor --lr 5 --warmup 6 --weight-decay 0.01 --steps 6 --eval-every 1".split()
WIDE = [*STEEP, "--hidden", 130, "--layers", 1]  # enough for threads to share a matrix


class Adafactor(ProgramTest):
    def test_placements_and_pauses_change_nothing(self):
        whole = self.train("whole", *WIDE, "--workers", 1, "--threads", 1)
        state = tensors(checkpoints(whole)[-1])
        self.assertEqual(state["row_moment/lstm.weight_hh_l0"][0], [520])
        self.assertEqual(state["column_moment/lstm.weight_hh_l0"][0], [130])
        self.assertFalse([name for name in state if name.startswith(("first_", "second_"))])
        best = tensors(whole / "model.safetensors")["fc.weight"]
        self.assertEqual(best, state["best/fc.weight"])
        self.assertNotEqual(best, state["weights/fc.weight"])

        self.assert_same_run(whole, self.train("threads", *WIDE, "--workers", 1, "--threads", 3))
        for stop, placement in [(2, "--workers 3"), (5, "--isa portable"), (6, "--workers 2")]:
            paused = self.train("paused", *WIDE, "--stop-after", stop, *placement.split())
        self.assert_same_run(whole, paused)

    @needs_mpi
    def test_ranks_change_nothing(self):
        self.assert_same_run(self.train("one", *WIDE), self.train("three", *WIDE, "--threads", 2, ranks=3))


class AdafactorOnCards(CardTest):
    def test_cards_give_the_same_bytes(self):
        flags = [*STEEP, *SMALL]
        self.train("cards", *flags, "--stop-after", 5, "--device", "cuda:0")
        self.assert_same_run(self.on_cpu(*flags), self.train("cards", *flags))
        self.assert_worked(0, 1, 2)


class Lengths(ProgramTest):
    def test_a_part_of_an_epoch_and_of_the_steps_round_up(self):
        flags = "--warmup-ratio 0.3 --lr 1 --eval-every 0".split()
        self.assertEqual([step["lr"] for step in log(self.train("run", *flags, "--epochs", 0.1))], [0, 0.5, 1, 1, 1])
        self.refused(self.training("run", *flags, "--epochs", 0.2), "cannot be extended")

    def test_an_inverse_root_can_be_extended(self):
        flags = "--schedule inverse_sqrt --warmup 1 --lr 0.5 --eval-every 0".split()
        self.train("run", *flags, "--steps", 2)
        rates = [step["lr"] for step in log(self.train("run", *flags, "--steps", 5))]
        self.assertEqual([rates[0], rates[1], rates[4]], [0, 0.5, 0.25])


class Memory(ProgramTest):
    def needs(self, *flags):
        words = self.training("run", "--hidden", 16384, "--layers", 1, *flags)
        message = self.refused(words, "parameters", "--memory")
        self.assertFalse((self.folder / "run").exists())
        return message, round(int(re.search(r"need (\d+) MiB", message)[1]) / 1024)

    def test_a_model_that_is_too_large_says_what_it_needs(self):
        """It has 2^30 parameters, and a few more."""
        for flags, size in [("adamw", 28), ("sgd --momentum 0.9", 24), ("sgd", 20), ("adafactor", 20)]:
            message, needed = self.needs("--memory", "1G", "--optimizer", *flags.split())
            self.assertEqual(needed, size)
            self.assertNotIn("adafactor", message)
        self.assertIn("--optimizer adafactor would save", self.needs("--memory", "22G")[0])

    def test_activations_that_do_not_fit_beside_the_model(self):
        words = self.training("run", "--hidden", 64, "--seq-len", 400, "--batch", 4, "--grain", 4, "--memory", "3MiB")
        self.refused(words, "will not fit", "needs over 3 MiB, of which 2 are for the model")
