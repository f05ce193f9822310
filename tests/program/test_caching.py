"""Gradient caching turns itself on, says so, and changes no byte."""

from simulated import CardTest, full_speed_only, machine
from stripes import StripesTest
from support import BUILD, needs_mpi

KEEPS, CACHES = "Caching: no gradient caching", "Caching: gradient caching is on, since "


class OnCpus(StripesTest):
    FLAGS = ("--batch", 41, "--bn-group", 8, "--image-size", 32, "--steps", 2, "--eval-every", 0, "--probe-images", 10)

    def test_the_opening_lines_say_why(self):
        reference = self.train("reference", *self.FLAGS, "--workers", 1)
        self.assertIn("global batch 41 = 82 views = 10 grains of 8, the last of 10", self.last.stderr)
        self.assertIn(KEEPS, self.last.stderr)
        cases = [
            (["--gradient-caching", "on"], CACHES + "--gradient-caching says so"),
            (["--micro-batch", 8], CACHES + "--micro-batch is less than a worker's share"),
            (["--memory", "16M"], CACHES + "a worker's share does not fit"),
            (["--memory", "16M", "--gradient-caching", "off"], "memory ran out, so gradient caching is now on"),
        ]
        for number, (flags, words) in enumerate(cases):
            with self.subTest(flags):
                self.assert_same_run(reference, self.train(f"run{number}", *self.FLAGS, "--workers", 1, *flags))
                self.assertIn(words, self.last.stderr)

    def test_a_large_batch_is_cached_however_much_memory_there_is(self):
        flags = ["--batch", 90, "--image-size", 160, "--width", 8, "--stem", "small", "--stop-after", 0]
        self.train("run", *flags, "--workers", 1)
        self.assertIn(CACHES + "it takes --memory to keep over 2 GiB", self.last.stderr)
        self.train("run", *flags, "--workers", 1, "--memory", "1000G")
        self.assertIn(KEEPS, self.last.stderr)

    @needs_mpi
    def test_each_rank_chooses_for_itself(self):
        other = [":", "-n", 1, BUILD / "lockstep", *self.training("run", *self.FLAGS, "--gradient-caching", "on")]
        run = self.train("run", *self.FLAGS, *other, ranks=2)
        self.assertIn(KEEPS, self.last.stderr)
        self.assert_same_run(self.train("reference", *self.FLAGS), run)


class OnCards(StripesTest, CardTest):
    images = (20, 1)

    @full_speed_only
    def test_a_card_with_less_than_it_reported(self):
        flags = ["--batch", 8, "--bn-group", 2, "--width", 1, "--image-size", 4, "--val-frac", 0]
        self.train("cached", *flags, "--micro-batch", 2, "--stop-after", 0, env=machine("ok"))
        taken = 8192 * 2**20 - self.counts[0]["peak"]
        flags += ["--stop-after", 1]
        run = self.train("run", *flags, env=machine(f"taken={taken}"))
        self.assert_said("memory ran out, so gradient caching is now on", CACHES + "memory ran out")
        self.assert_same_run(self.on_cpu(*flags), run)
