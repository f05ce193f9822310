"""`lockstep plan`, on machines that tests/fake_clock.c makes up."""

from shop import ShopTest
from simulated import SMALL, CardTest, full_speed_only, machine
from stripes import StripesTest
from support import ProgramTest, needs_mpi, snapshot
from tagged import TaggedTest

CLOCK = {"program": "lockstep-no-nvcc", "env": {"FAKE_CLOCK": "grain=0.02 crowding=0.015 update=0.01"}}
PARTS = ["data", "compute", "communication", "waiting", "update"]


def planning(words):
    """A training command, with only its first word changed."""
    return ["plan", *words[1:]]


class EveryRecipe:
    def test_it_times_real_steps_and_writes_nothing(self):
        before = snapshot(self.folder)
        plan = self.result(*planning(self.training("run", "--cores", 2)))
        self.assertEqual(snapshot(self.folder), before)
        self.assertFalse((self.folder / "run").exists())
        self.assertEqual([(row["workers"], row["threads"]) for row in plan["placements"]], [(1, 1), (1, 2), (2, 1)])
        for row in plan["placements"]:
            self.assertAlmostEqual(sum(row[part] for part in PARTS) / row["step_seconds"], 1)
            self.assertGreater(row["compute"], 0)
            self.assertGreater(row["worker_mib"], 0)
        trained = self.result(*self.training("run", "--epochs", 1))
        self.assertEqual(
            [plan[key] for key in ["batch", "grain", "epoch_steps"]],
            [trained[key] for key in ["batch", "grain", "steps"]],
        )


class Lstm(EveryRecipe, ProgramTest):
    def plan(self, *flags):
        return planning(self.training("run", "--batch", 8, "--grain", 2, *flags))

    def test_the_figures_are_the_clocks(self):
        plan = self.result(*self.plan("--cores", 4, "--threads", 1), **CLOCK)
        rows = plan["placements"]
        self.assertEqual([(row["workers"], row["samples_each"]) for row in rows], [(1, 8), (2, 4), (3, 4), (4, 2)])
        for row, seconds in zip(rows, [0.09, 0.065, 0.08, 0.075]):
            self.assertAlmostEqual(row["step_seconds"], seconds)
            self.assertAlmostEqual(row["epoch_seconds"], seconds * plan["epoch_steps"])
        self.assertEqual((plan["workers"], plan["limited_by_grains"]), (2, False))

    def test_the_table(self):
        text = self.call(*self.plan("--cores", 4, "--threads", 1), **CLOCK).stdout
        self.assertIn("global batch 8 = 4 grains of 2\n", text)
        self.assertRegex(text, r"\n +2 +1 +4 +4 +\d+ +65 ms +0% +62% +0% +23% +15% +[\d.]+ s  fastest\n")
        self.assertIn("Fastest: 2 workers x 1 thread", text)
        self.assertIn("which is enough here", text)

    def test_too_few_grains(self):
        text = self.call(*self.plan("--cores", 8), **CLOCK).stdout
        self.assertIn("at most 4 workers can have a grain", text)
        self.assertIn("For 8, use --batch 16 --grain 2, or only --grain 1.", text)
        for change in (["--batch", 16, "--grain", 2], ["--batch", 8, "--grain", 1]):
            plan = self.result(*planning(self.training("run", "--cores", 8, *change)), **CLOCK)
            self.assertEqual((plan["placements"][-1]["workers"], plan["limited_by_grains"]), (8, False))

    def test_a_run_that_exists_is_left_alone(self):
        self.train("run", "--steps", 3)
        before = snapshot(self.folder)
        self.call(*self.plan("--overwrite"), **CLOCK)
        self.assertEqual(snapshot(self.folder), before)

    def test_it_needs_no_folder_but_does_need_data(self):
        self.call("plan", "char-lstm", "--data", self.text, "--preset", "tiny", **CLOCK)
        self.refused(["plan", "char-lstm", "--data", "absent.txt"], "absent.txt")

    @needs_mpi
    def test_mpi_ranks_print_one_plan(self):
        text = self.call(*self.plan("--cores", 2), ranks=2, **CLOCK).stdout
        self.assertEqual(text.count("Fastest:"), 1)
        self.assertNotIn("Warning", text)
        slow_link = {**CLOCK, "env": {"FAKE_CLOCK": "grain=0.02 exchange=0.5"}}
        self.assertIn("fewer MPI ranks would be faster", self.call(*self.plan(), ranks=2, **slow_link).stdout)


class Kgat(EveryRecipe, ShopTest):
    recipe = "kgat"


class Bert4Rec(EveryRecipe, ShopTest):
    recipe = "bert4rec"


class Lamp(EveryRecipe, TaggedTest):
    pass


class SimClr(EveryRecipe, StripesTest):
    pass


class MoCo(EveryRecipe, StripesTest):
    recipe = "moco"


@full_speed_only
class Cards(CardTest):
    def test_each_count_of_cards(self):
        env = machine("ok,ok,ok,ok,ok", FAKE_CLOCK="grain=0.2 exchange=0.5")
        plan = self.result(*planning(self.training("run", *SMALL)), env=env)
        rows = plan["placements"]
        self.assertEqual([row["workers"] for row in rows], [1, 2, 3, 4])
        for row in rows:
            self.assertAlmostEqual(row["communication"], 0.5 - 0.5 / row["workers"])
        self.assertEqual((plan["device"], plan["workers"], plan["limited_by_grains"]), ("cuda", 4, True))

    def test_unequal_and_unusable_cards(self):
        env = machine("busy,old,ok,ok", FAKE_CLOCK="grain=0.02 slow=1")
        plan = self.result(*planning(self.training("run", *SMALL, "--grain", 1)), env=env)
        self.assertEqual([row["samples_each"] for row in plan["placements"]], [7, 6])
        plan = self.result(*planning(self.training("run", *SMALL, "--grain", 4)), env=env)
        self.assertFalse(plan["limited_by_grains"])

    @needs_mpi
    def test_a_card_in_one_rank_and_a_cpu_in_the_other(self):
        env = machine("ok,busy", FAKE_CLOCK="grain=0.1")
        plan = self.result(*planning(self.training("run", *SMALL, "--cores", 1)), env=env, ranks=2)
        self.assertEqual(plan["workers"], 2)
