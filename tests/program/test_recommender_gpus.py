"""Simulated cards give the CPU's bytes for bert4rec and kgat."""

import json

from shop import ShopTest, write_shop
from simulated import OVER_NCCL, SLOW_BUILD, THROUGH_HOST, CardTest, full_speed_only, machine


class Checks:
    """Each recipe gives `small` flags, and `variants` of them."""

    def setUp(self):
        super().setUp()
        self.shop = self.folder / "small"
        write_shop(self.shop, users=7, longest=8)
        self.flags = [*self.small, "--steps", self.steps]

    def test_one_and_three_cards(self):
        reference = self.on_cpu(*self.flags)
        cases = [
            (machine(), [], [0, 1, 2], OVER_NCCL),
            (machine("ok", order="reverse"), [], [0], "1 worker"),
            (machine("ok,ok"), ["--workers", 3], [0, 1], THROUGH_HOST),
        ]
        for number, (env, placement, cards, phrase) in enumerate(cases[: 1 if SLOW_BUILD else None]):
            with self.subTest(env=env):
                self.assert_same_run(reference, self.train(f"run{number}", *self.flags, *placement, env=env))
                self.assert_worked(*cards)
                self.assert_said(phrase)

    @full_speed_only
    def test_recbole_keys_pass_over_unusable_cards(self):
        for cards, flag, used, phrase in [
            ("ok,old,ok", "--nproc_per_node=2", [0, 2], "is not used"),
            ("busy,ok,ok", "--nproc_per_node=1", [1], "is not used"),
            ("old,old", "--nproc_per_node=2", [], "0 GPUs can be used"),
            ("old,ok", "--gpu_id=0", [], "is not used"),
            ("ok,ok", "--gpu_id=-1", [], "Finished"),
        ]:
            with self.subTest(cards=cards, flag=flag):
                self.train(f"run-{cards}", *self.flags, flag, env=machine(cards))
                self.assert_said(phrase)
                self.assert_worked(*used)

    @full_speed_only
    def test_variants(self):
        for flags in self.variants:
            with self.subTest(flags):
                flags = [*self.flags, *flags, "--overwrite"]
                self.assert_same_run(self.on_cpu(*flags), self.train("run", *flags, env=machine("ok,ok")))

    @full_speed_only
    def test_moving_between_the_cpu_and_cards(self):
        self.on_cpu(*self.flags, "--stop-after", self.steps - 2, out="run")
        self.train("run", *self.flags, "--stop-after", self.steps - 1)
        self.assert_worked(0, 1, 2)
        self.assert_same_run(self.on_cpu(*self.flags), self.on_cpu(*self.flags, out="run"))

    @full_speed_only
    def test_eval_and_predict(self):
        run, found = self.on_cpu(*self.flags), []
        for options in ({"program": "lockstep"}, {"env": machine("ok")}):
            device = ["--device", "cpu" if "program" in options else "cuda"]
            scores = json.loads(self.call("eval", run, "--split", "test", "--json", *device, **options).stdout)
            found.append((scores["metrics"], self.call("predict", run, "--all-users", *device, **options).stdout))
        self.assertEqual(*found)


class Bert4Rec(Checks, ShopTest, CardTest):
    recipe = "bert4rec"
    small = ["--hidden-size", 8, "--inner-size", 12, "--batch", 7]
    steps = 2 if SLOW_BUILD else 4
    variants = [
        ["--loss-type", "bpr", "--eval-args", {"split": {"LS": "valid_and_test"}, "order": "TO", "mode": "uni9"}]
    ]

    @full_speed_only
    def test_running_out_in_mid_step_lowers_the_micro_batch(self):
        """With this seed the sample that is measured is a short one, so at first too many seem to fit."""
        histories = [(user, 4 if user else 100) for user in range(100)]
        rows = [f"{user},{(user + time) % 20},{time}" for user, length in histories for time in range(length)]
        data = self.write("uneven.csv", "\n".join(["user,item,time", *rows]))
        flags = ["--max-item-list-length", 40, "--batch", 32, "--grain", 1, "--seed", 3, "--stop-after", 2]
        reference = self.on_cpu(*flags, data=data)
        for number, placement in enumerate([["cpu", "--workers", 1], ["cuda:0"], ["cuda:0,1"]]):
            with self.subTest(placement):
                run = self.train(f"run{number}", *flags, "--memory", "1MiB", "--device", *placement, data=data)
                opening, notice, _ = self.last.stderr.partition("memory ran out, so the micro-batch is now")
                self.assertTrue(notice and "Steps:" in opening, self.last.stderr)
                self.assert_same_run(reference, run)


class Kgat(Checks, ShopTest, CardTest):
    """An epoch is one step on interactions and two on triples."""

    recipe = "kgat"
    small = ["--embedding-size", 6, "--kg-embedding-size", 4, "--layers", [5, 4], "--batch", 100, "--grain", 32]
    steps = 4
    variants = [["--aggregator-type", "gcn"], ["--aggregator-type", "graphsage", "--eval-args", {"mode": "pop9"}]]
