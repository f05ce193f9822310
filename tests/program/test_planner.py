"""What the planner does with a run, on machines that tests/fake_clock.c makes up."""

import json
import re

from shop import ShopTest, write_shop
from simulated import SLOW_BUILD, SMALL, CardTest, full_speed_only, machine
from stripes import StripesTest
from support import BUILD, ProgramTest, needs_mpi, prose
from tagged import TaggedTest, write_features

ON_CPUS = "lockstep-no-nvcc"
RESTLESS = "restless=1 grain=0.05"
FIVE = "ok,ok,ok,ok,ok"
# The machines of tests/unit/test_search.c. The runs here are short, so a move is made cheap to match.
LAMP_ON_FIVE = "grain=0.0008 launch=0.002 update=0.001 exchange=0.039 startup=0.02"
LSTM_ON_THREE = "grain=0.0005 launch=0.004 update=0.0003 exchange=0.008 startup=0.02"


def timing(run, key):
    lines = [json.loads(line) for line in (run / "timing.jsonl").read_text().splitlines()]
    return [line for line in lines if key in line]


def lineups(run):
    return {(line["workers"], line["threads"], line["micro_batch"]) for line in timing(run, "choice")}


class RestlessOnCpus:
    """The placement changes every other step. Each recipe gives `flags` that span an epoch's end."""

    def restless(self, out, *flags, **options):
        return self.train(out, *self.flags, *flags, program=ON_CPUS, env={"FAKE_CLOCK": RESTLESS}, **options)

    def test_workers_threads_and_micro_batches_change(self):
        run = self.restless("run", "--cores", 5)
        for part in zip(*lineups(run)):
            self.assertGreater(len(set(part)), 1)
        self.assert_same_run(self.train("reference", *self.flags, "--workers", 1, "--threads", 1), run)

    @needs_mpi
    def test_shares_of_mpi_ranks_change(self):
        run = self.restless("run", "--cores", 2, ranks=3)
        self.assertGreater(len({line["shares"] for line in timing(run, "shares")}), 3)
        self.assert_same_run(self.train("reference", *self.flags, "--workers", 1, "--threads", 1), run)


class Lstm(RestlessOnCpus, ProgramTest):
    flags = ("--steps", 50)


class Bert4Rec(RestlessOnCpus, ShopTest):
    recipe, flags = "bert4rec", ("--epochs", 2)


class Kgat(RestlessOnCpus, ShopTest):
    recipe, flags = "kgat", ("--epochs", 2)


class Lamp(RestlessOnCpus, TaggedTest):
    flags = ("--steps", 30, "--batch", 32, "--grain", 4)


class SimClr(RestlessOnCpus, StripesTest):
    flags = ("--steps", 24, "--image-size", 4, "--width", 2)


class MoCo(SimClr):
    recipe = "moco"


class RestlessOnCards:
    def check_moves(self, ranks=0, cards="ok,ok,ok", **variables):
        run = self.train("run", *self.flags, env=machine(cards, FAKE_CLOCK=RESTLESS, **variables), ranks=ranks)
        self.assertNotIn("a move failed", self.last.stderr)
        self.assertGreater(len({line["workers"] for line in timing(run, "workers")}), 1)
        self.assert_same_run(self.on_cpu(*self.flags), run)

    def test_cards_come_and_go(self):
        self.check_moves()


class LstmOnCards(RestlessOnCards, CardTest):
    flags = (*SMALL, "--steps", 8 if SLOW_BUILD else 26, "--eval-every", 4)

    @full_speed_only
    def test_without_nccl(self):
        self.check_moves(LOCKSTEP_NCCL="none")

    @needs_mpi
    @full_speed_only
    def test_beside_a_rank_that_has_only_its_cpu(self):
        self.check_moves(2, "ok,ok,busy,busy")

    @needs_mpi
    @full_speed_only
    def test_in_each_mpi_rank(self):
        self.check_moves(2, "ok,ok,ok,ok")


@full_speed_only
class LampOnCards(RestlessOnCards, TaggedTest, CardTest):
    rows = 40
    flags = ("-d_model", 4, "-d_inner_hid", 4, "-n_layers_dec", 1, "--batch", 8, "--steps", 9, "--eval-every", 2)


@full_speed_only
class SimClrOnCards(RestlessOnCards, StripesTest, CardTest):
    images = (20, 1)
    flags = ("--width", 1, "--image-size", 2, "--batch", 6, "--bn-group", 2, "--steps", 7, "--val-frac", 0)


class MoCoOnCards(SimClrOnCards):
    recipe = "moco"


class RecommenderOnCards(RestlessOnCards):
    def setUp(self):
        super().setUp()
        self.shop = self.folder / "small"
        write_shop(self.shop, users=7, longest=8)


@full_speed_only
class Bert4RecOnCards(RecommenderOnCards, ShopTest, CardTest):
    recipe, flags = "bert4rec", ("--steps", 9, "--batch", 6, "--grain", 1)


@full_speed_only
class KgatOnCards(RecommenderOnCards, ShopTest, CardTest):
    recipe, flags = "kgat", ("--epochs", 2, "--batch", 12, "--grain", 2, "--stop-after", 23)


@full_speed_only
class Decisions(CardTest):
    def lamp(self, out, *flags, **options):
        data = write_features(self.folder / "rows.txt", 700, 2)
        sizes = ["-d_model", 2, "-d_inner_hid", 2, "-decoder", "mlp", "-batch_size", 32, "--grain", 4, "--steps", 20]
        self.call("train", "lamp", "--data", data, "--preset", "tiny", "--out", out, *sizes, *flags, **options)
        return self.folder / out

    def test_lamp_leaves_four_of_five_slow_linked_cards(self):
        run = self.lamp("run", "--json", env=machine(FIVE, FAKE_CLOCK=LAMP_ON_FIVE))
        self.assert_said("Using 1 of 5 GPUs: with 5, a step would spend 87% of its time exchanging gradients.\n")
        self.assertEqual(json.loads(self.last.stdout)["workers"], 1)
        self.assertEqual(timing(run, "choice")[0]["workers"], 1)
        self.assert_same_run(self.lamp("cpu", "--device", "cpu"), run)

    def test_the_fastest_card_is_the_one_that_is_kept(self):
        for slow in (0, 1):
            self.lamp(f"run{slow}", env=machine("ok,ok", FAKE_CLOCK=f"{LAMP_ON_FIVE} slow={slow}"))
            self.assertEqual(max(self.counts, key=lambda card: card["kernels"])["card"], 1 - slow)

    def test_losing_every_card_in_a_move_loses_no_step(self):
        run = self.lamp("run", env=machine("snatched,snatched", FAKE_CLOCK=LAMP_ON_FIVE), expect=1)
        self.assert_said(f"Step {self.logged_steps('run')} is saved. To go on, repeat the command.")
        self.lamp("run")
        self.assert_said("Resuming after step")
        self.assert_same_run(self.lamp("cpu", "--device", "cpu"), run)

    def test_the_lstm_keeps_its_three_cards(self):
        self.text = self.write("text.txt", prose(20_000))
        flags = ["--hidden", 1, "--layers", 1, "--seq-len", 1, "--batch", 768, "--grain", 4, "--steps", 12]
        self.train("run", *flags, "--eval-every", 0, "--json", env=machine(FAKE_CLOCK=LSTM_ON_THREE))
        self.assert_said("Using all 3 GPUs: a step spends 13% of its time exchanging gradients.\n")
        self.assertEqual(json.loads(self.last.stdout)["workers"], 3)

    def test_a_count_of_workers_is_obeyed_with_a_warning(self):
        self.lamp("run", "--workers", 5, "--json", env=machine(FIVE, FAKE_CLOCK=LAMP_ON_FIVE))
        self.assert_said("Warning: fewer workers would be faster. With 5, a step takes 35.8 ms", "Leave out --workers")
        self.assertEqual(json.loads(self.last.stdout)["workers"], 5)
        self.lamp("good", "--workers", 4, env=machine(FIVE, FAKE_CLOCK="grain=0.01 exchange=0.001"))
        self.assertNotIn("Warning", self.last.stderr)

    @needs_mpi
    def test_a_count_of_ranks_is_obeyed_with_a_warning(self):
        self.lamp("run", env=machine(FAKE_CLOCK=LAMP_ON_FIVE), ranks=3)
        self.assert_said("Warning: fewer MPI ranks would be faster. With 3,", "Start fewer")
        self.assert_worked(0, 1, 2)
        self.lamp("two-each", env=machine("ok,ok,ok,ok", FAKE_CLOCK=LAMP_ON_FIVE), ranks=2)
        self.assert_said("Warning: fewer MPI ranks would be faster. With 2,")

    def test_a_card_that_slows_down_loses_grains(self):
        flags = ["--hidden", 4, "--layers", 1, "--seq-len", 2, "--batch", 14, "--grain", 1, "--steps", 16]
        run = self.train("run", *flags, env=machine(FAKE_CLOCK="grain=0.02 slow=1 from=5 startup=1000"))
        self.assert_said("cuda:1 runs at ")
        self.assertRegex(timing(run, "shares")[-1]["shares"], r"cuda:1 runs at [34]\d% .* takes 2 of the 14 grains")
        self.assert_same_run(self.on_cpu(*flags), run)

    def test_a_cards_speed_is_read_from_its_own_clock(self):
        env = machine("pace=1000000,pace=9000000", FAKE_CLOCK="")
        flags = ["--hidden", 4, "--layers", 1, "--seq-len", 2, "--batch", 16, "--grain", 1, "--steps", 8]
        run = self.train("run", *flags, "--workers", 2, env=env)
        self.assertRegex(timing(run, "shares")[-1]["shares"], r"cuda:1 runs at \d\d?% .* takes [0-3] of the 16 grains")
        self.assert_same_run(self.on_cpu(*flags), run)

    def test_a_card_that_cannot_be_had_back(self):
        flags = [*SMALL, "--steps", 14]
        reference = self.on_cpu(*flags)
        for cards in ["ok,snatched", "snatched,ok"]:
            self.assert_same_run(reference, self.train(cards, *flags, env=machine(cards, FAKE_CLOCK=RESTLESS)))
            self.assert_said("Notice: going on with 1 GPU, since a move failed: cuda:")


class DecisionsOnCpus(ProgramTest):
    def choice(self, clock, *flags):
        self.train("run", "--steps", 200, "--cores", 4, *flags, program=ON_CPUS, env={"FAKE_CLOCK": clock})
        return re.findall("^Using .*", self.last.stderr, re.MULTILINE)

    def test_cores_that_hurt_are_left(self):
        (said,) = self.choice("grain=0.0001 crowding=0.001")
        self.assertRegex(said, r"Using 1 of 4 cores: with 4, a step would spend \d\d% of its time waiting")

    def test_cores_that_help_are_kept(self):
        (said,) = self.choice("grain=0.01 crowding=0.0001")
        self.assertIn("Using all 4 cores, as 4 workers x 1 thread", said)

    def test_a_count_of_workers_is_not_searched(self):
        self.assertEqual(self.choice("grain=0.0001 crowding=0.001", "--workers", 4), [])
        self.assertIn("Warning: fewer workers would be faster", self.last.stderr)

    @needs_mpi
    def test_ranks_with_different_time_limits_decide_alike(self):
        words = self.training("run", "--steps", 300, "--cores", 2)
        env = {"FAKE_CLOCK": "grain=0.1 crowding=0.5"}
        self.call(*words, "--max-time", 60, ":", "-n", 1, BUILD / ON_CPUS, *words, program=ON_CPUS, env=env, ranks=1)

    def test_more_workers_than_cores_get_a_warning_at_once(self):
        self.train("run", "--stop-after", 0, "--cores", 2, "--workers", 5)
        self.assertIn("Warning: 5 workers take turns on 2 cores", self.last.stderr)
