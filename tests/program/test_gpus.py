"""Simulated cards give the CPU's bytes, and a step keeps to the card."""

import shutil
import signal

from simulated import OVER_NCCL, SLOW_BUILD, SMALL, STEPS, THROUGH_HOST, CardTest, full_speed_only, machine
from support import checkpoints, log, needs_mpi, prose, tensors


class SameBytes(CardTest):
    def check(self, cases, flags=(*SMALL, *STEPS), ranks=0):
        """A case is a machine, placement flags, the cards that work, and phrases of the opening lines."""
        reference = self.on_cpu(*flags)
        for number, (env, placement, cards, *phrases) in enumerate(cases):
            with self.subTest(env=env, placement=placement):
                self.assert_same_run(reference, self.train(f"run{number}", *flags, *placement, env=env, ranks=ranks))
                self.assert_worked(*cards)
                self.assert_said(*phrases)

    def test_one_two_and_three_cards(self):
        cases = [
            (machine("ok", order="reverse"), [], [0], "Devices: cuda:0 (Stand-in GPU), 1 worker\n"),
            (machine(order="forward"), ["--device", "cuda:2,0"], [0, 2], "cuda:2,0 (", OVER_NCCL),
            (machine("sms=1,ok,sms=100"), [], [0, 1, 2], "cuda:0,1,2 (Stand-in GPU), 3 workers", OVER_NCCL),
        ]
        self.text = self.write("text.txt", prose(1500))
        self.check(cases, [*SMALL, *STEPS] if SLOW_BUILD else ["--steps", 5, "--optimizer", "adamw"])

    @full_speed_only
    def test_a_long_run(self):
        self.check([(machine(), [], [0, 1, 2], OVER_NCCL)], [*SMALL, "--steps", 110])

    @full_speed_only
    def test_micro_batches(self):
        cases = [
            (machine("ok"), ["--micro-batch", 5], [0], "4 at a time"),
            (machine("ok,ok", order="reverse"), ["--micro-batch", 1], [0, 1], "2 at a time", OVER_NCCL),
        ]
        self.check(cases)

    def test_through_host_memory(self):
        cases = [
            (machine("ok"), ["--workers", 3], [0], THROUGH_HOST, "share a card"),
            (machine(fault="no-init"), [], [0, 1, 2], THROUGH_HOST, "/dev/shm", "as STAND_IN_NCCL asks"),
            (machine("ok,ok"), ["--workers", 3], [0, 1], THROUGH_HOST, "share a card"),
            (machine(LOCKSTEP_NCCL="none"), [], [0, 1, 2], THROUGH_HOST, "LOCKSTEP_NCCL is none"),
            (machine(LOCKSTEP_NCCL="./absent.so"), [], [0, 1, 2], THROUGH_HOST, "install NCCL"),
        ]
        self.check(cases[: 2 if SLOW_BUILD else None])

    def test_more_cards_than_grains(self):
        cases = [
            (machine(), [], [0, 1], "cuda:2 (Stand-in GPU) would have no work", "--batch"),
            (machine(), ["--device", "cuda:0,1,2"], [0, 1, 2], "3 workers", OVER_NCCL),
        ]
        self.check(cases, [*SMALL, *STEPS, "--grain", 4])

    @needs_mpi
    def test_mpi_ranks(self):
        cases = [
            (machine(), [], [0, 1, 2], "3 workers in 2 MPI ranks", OVER_NCCL),
            (machine("ok,ok"), [], [0, 1], "2 workers in 2 MPI ranks", OVER_NCCL),
            (machine("ok"), [], [0, 0], THROUGH_HOST, "share a card"),
            (machine("ok,ok,ok,ok"), [], [0, 1, 2, 3], "4 workers in 2 MPI ranks", OVER_NCCL),
            (machine("ok,ok,ok,ok", fault="no-init"), [], [0, 1, 2, 3], THROUGH_HOST),
            (machine("ok,old"), [], [0], "Notice from rank 1: cuda:1", "some workers are CPUs"),
            (machine("old,ok"), ["--workers", 4], [1], "Devices: cpu"),
        ]
        self.check(cases[: 1 if SLOW_BUILD else None], ranks=2)

    def check_stages(self, cases, ranks=0):
        flags = ["--steps", 2 if SLOW_BUILD else 7]
        reference = self.two_stage("cpu", *flags, "--device", "cpu")
        for number, (env, placement, phrase) in enumerate(cases[: 1 if SLOW_BUILD else None]):
            with self.subTest(env=env, placement=placement):
                run = self.two_stage(f"run{number}", *flags, *placement, env=env, ranks=ranks)
                self.assert_same_run(reference, run)
                self.assert_said(phrase)

    def test_stages(self):
        cases = [
            (machine(), ["--micro-batch", 6], OVER_NCCL),
            (machine("ok", order="reverse"), [], "cuda:0 ("),
            (machine("ok,ok", order="forward"), [], OVER_NCCL),
            (machine(LOCKSTEP_NCCL="none"), [], THROUGH_HOST),
        ]
        self.check_stages(cases)

    @needs_mpi
    @full_speed_only
    def test_stages_over_mpi(self):
        routes = [(machine(), OVER_NCCL), (machine("ok"), THROUGH_HOST), (machine("ok,old"), THROUGH_HOST)]
        self.check_stages([(env, [], route) for env, route in routes], ranks=2)

    def test_a_run_moves_between_the_cpu_and_cards(self):
        pauses = [1, 2, 3, 4] if SLOW_BUILD else [5, 12, 13, 17]
        flags = [*SMALL, "--steps", pauses[-1] + 2]
        for pause, device in zip(pauses, ["cpu", "cuda", "cuda:1", "cpu"]):
            self.train("run", *flags, "--stop-after", pause, "--device", device)
        self.assert_same_run(self.on_cpu(*flags), self.train("run", *flags, "--device", "cuda:0,2"))

    def test_a_signal_saves_and_stops(self):
        flags = [*SMALL, "--steps", 10**8, "--patience", 0]
        process = self.start(self.training("run", *flags))
        self.await_step(process, "run", 2)
        process.send_signal(signal.SIGTERM)
        self.assertEqual(process.wait(), 128 + signal.SIGTERM)
        step = int(checkpoints(self.folder / "run")[-1].stem[len("step-") :])
        self.assertEqual(step, self.logged_steps("run"))
        flags += ["--stop-after", step + 2]
        self.assert_same_run(self.on_cpu(*flags, "--save-every", step), self.train("run", *flags))

    @full_speed_only
    def test_a_nan_gives_the_same_log_and_message(self):
        flags = [
            *SMALL,
            "--steps",
            14,
            "--optimizer",
            "sgd",
            "--lr",
            1e6,
            "--weight-decay",
            1e6,
            "--clip",
            0,
            "--quiet",
        ]
        for saving in ([], ["--save-every", 1]):
            outcomes = []
            for device in ("cpu", "cuda"):
                run = self.train("run", *flags, *saving, "--device", device, expect=1)
                self.assert_said("NaN or infinite")
                message = self.last.stderr.replace(f"--device {device}", "")
                outcomes.append((message, log(run), [path.read_bytes() for path in checkpoints(run)]))
                run.rename(self.folder / f"{device}{len(saving)}")
            self.assertEqual(*outcomes)

    def test_eval_and_predict(self):
        run = self.on_cpu(*SMALL, "--steps", 30)
        expected, scored = (self.result("eval", run, "--device", device) for device in ("cpu", "cuda"))
        self.assert_worked(0, 1, 2)
        for field in ("metrics", "fingerprint"):
            self.assertEqual(scored[field], expected[field])
        words = ["predict", run, "--prompt", "the ", "--top-k", 2, "--max-length", 4]
        self.assertEqual(self.result(*words, "--device", "cpu"), self.result(*words, "--device", "cuda:1"))
        self.assert_worked(1)


class Traffic(CardTest):
    def cost_of_a_step(self, *flags, **options):
        """For each card. Graphs are made in the second step, and a redone one would count twice."""
        flags = [*flags, "--eval-every", 0, "--steps"]
        shutil.rmtree(self.train("run", *flags, 3, **options))
        short = self.counts
        run = self.train("run", *flags, 5, **options)
        self.assertFalse([line for line in log(run)[3:] if "redone" in line])
        self.weight_bytes = sum(len(data) for _, data in tensors(run / "model.safetensors").values())
        shutil.rmtree(run)
        return [{key: (b[key] - a[key]) / 2 for key in a} for a, b in zip(short, self.counts)]

    @full_speed_only
    def test_one_wait_and_no_weights_on_the_bus(self):
        input_bytes = 2 * 7 * 4 * 4  # ids and targets
        for cards in ("ok", "ok,ok,ok"):
            costs = self.cost_of_a_step(*SMALL, env=machine(cards))
            self.assertEqual([cost["waits"] for cost in costs], [1] * len(cards.split(",")))
            self.assertFalse(any(cost["allocations"] for cost in costs))
            self.assertEqual(sum(cost["bytes_up"] for cost in costs), input_bytes)
            self.assertEqual(sum(cost["bytes_ahead"] for cost in costs), input_bytes)
            self.assertLess(max(cost["bytes_down"] for cost in costs), self.weight_bytes / 10)

    @full_speed_only
    def test_launches_do_not_grow_with_the_sequence(self):
        flags = ["--hidden", 8, "--layers", 1, "--batch", 2, "--seq-len"]
        (short,), (long,) = (self.cost_of_a_step(*flags, length, env=machine("ok")) for length in (8, 16))
        self.assertGreater(long["kernels"], short["kernels"])
        for count in ("launches", "graph_launches"):
            self.assertEqual(long[count], short[count])

    @full_speed_only
    def test_buckets_overlap_the_backward_pass(self):
        for cost in self.cost_of_a_step("--hidden", 64, "--batch", 4, "--seq-len", 4, env=machine("ok,ok")):
            self.assertEqual(cost["waits"], 1)
            self.assertGreater(cost["overlapped"], 0)
