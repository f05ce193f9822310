"""Simulated cards that are missing, unfit, short of memory, hung or broken."""

from simulated import SLOW_BUILD, SMALL, CardTest, full_speed_only, machine
from support import checkpoints, needs_mpi, prose

NOTHING = [*SMALL, "--stop-after", 0]
MIB = 2**20
CARD_BYTES = 8192 * MIB


class Failures(CardTest):
    FLAGS = (*SMALL, "--steps", 4 if SLOW_BUILD else 8, "--save-every", 1)

    def fails_and_resumes(self, env, *phrases, timeout=3600, saved=True, ranks=0):
        """With the long timeout, a rank that sat it out would overrun the test's own."""
        run = self.train("run", *self.FLAGS, "--exchange-timeout", timeout, env=env, ranks=ranks, expect=1)
        self.assert_said(*phrases)
        self.assertEqual(bool(checkpoints(run)), saved)
        self.assert_same_run(self.on_cpu(*self.FLAGS), self.train("run", *self.FLAGS))

    def later(self, count, **options):
        """How many a card has had by about the third step."""
        self.train("count", *self.FLAGS, "--stop-after", 2, **options)
        return max(card[count] for card in self.counts) + 2

    @full_speed_only
    def test_nccl_never_connects(self):
        phrases = ["the first exchange", "NCCL_SOCKET_IFNAME", "LOCKSTEP_NCCL=none"]
        self.fails_and_resumes(machine(fault="stuck-init"), *phrases, timeout=0.2, saved=False)

    def test_the_first_exchange_hangs(self):
        phrases = ["the first exchange", "NCCL_P2P_DISABLE=1"]
        self.fails_and_resumes(machine(fault="hang=1"), *phrases, timeout=0.5, saved=False)

    @full_speed_only
    def test_a_later_exchange_hangs(self):
        env = machine(fault=f"hang={self.later('collectives')}")
        self.fails_and_resumes(env, "an exchange between the GPUs", "--exchange-timeout", timeout=3)

    @full_speed_only
    def test_nccl_cannot_even_be_aborted(self):
        phrases = ["the first exchange", "NCCL does not return"]
        self.fails_and_resumes(machine(fault="stuck-abort=1"), *phrases, timeout=0.5, saved=False)

    @full_speed_only
    def test_an_error_in_the_first_exchange(self):
        phrases = ["NCCL failed: remote process exited", "LOCKSTEP_NCCL=none"]
        self.fails_and_resumes(machine(fault="error=1"), *phrases, saved=False)

    def test_an_error_in_a_later_exchange(self):
        env = machine(fault=f"error={self.later('collectives')}")
        self.fails_and_resumes(env, "NCCL failed: remote process exited", "resumes")

    def test_one_of_three_cards_fails(self):
        self.fails_and_resumes(
            machine(f"ok,fail={self.later('kernels')},ok"), "cuda:1 (Stand-in GPU) failed", "--device"
        )

    @full_speed_only
    def test_a_card_fails_without_nccl(self):
        env = machine(f"ok,ok,fail={self.later('kernels')}", LOCKSTEP_NCCL="none")
        self.fails_and_resumes(env, "cuda:2 (Stand-in GPU) failed: unspecified launch failure")

    @full_speed_only
    def test_a_lone_card_hangs(self):
        env = machine(f"hang={self.later('kernels', env=machine('ok'))}")
        self.fails_and_resumes(env, "cuda:0 (Stand-in GPU) has not answered", "--exchange-timeout", timeout=3)

    @needs_mpi
    def test_a_card_of_another_process_fails(self):
        env = machine(f"ok,ok,ok,fail={self.later('kernels')}")
        self.fails_and_resumes(env, "on rank 1 (", "cuda:3 (Stand-in GPU) failed", ranks=2)


class Memory(CardTest):
    FLAGS = ("--layers", 1, "--batch", 64, "--seq-len", 16, "--steps", 2)

    def setUp(self):
        super().setUp()
        self.text = self.write("text.txt", prose(2500))

    @full_speed_only
    def test_a_card_with_less_than_it_reported(self):
        self.train("quarter", *self.FLAGS, "--micro-batch", 16, "--stop-after", 0, env=machine("ok"))
        room = self.counts[0]["peak"]
        run = self.train("run", *self.FLAGS, env=machine(f"taken={CARD_BYTES - room}"))
        self.assert_said("memory ran out, so the micro-batch is now")
        self.assert_same_run(self.on_cpu(*self.FLAGS), run)

    def test_a_card_with_too_little_for_the_model(self):
        for room in (MIB // 4, MIB):
            self.train("run", *self.FLAGS, env=machine(f"ok,taken={CARD_BYTES - room}"), expect=1)
            self.assert_said("cuda:1 (Stand-in GPU) is out of memory", "--device")

    @full_speed_only
    def test_the_memory_flag_lowers_the_micro_batch(self):
        run = self.train("run", *self.FLAGS, "--memory", "512KiB", env=machine("ok,ok"))
        self.assert_said("about 32 for each worker")
        self.assertNotIn("32 at a time", self.last.stderr)
        self.assert_same_run(self.on_cpu(*self.FLAGS), run)

    @full_speed_only
    def test_other_jobs_lower_the_micro_batch(self):
        self.text = self.write("text.txt", prose(100_000))
        for free, whole in [(200, True), (80, False)]:
            self.train("run", "--batch", 2048, "--stop-after", 0, env=machine(f"free={free * MIB}"))
            self.assertEqual("2048 at a time" in self.last.stderr, whole)

    def test_ragged_samples_outgrow_their_room_in_mid_step(self):
        """With this seed the first sample, which is measured, is a short one."""
        flags = ["--grain", 1, "--batch", 2, "--seed", 6, "--steps", 3, "--eval-every", 0]
        reference = self.two_stage("cpu", *flags, "--device", "cpu", width=128)
        flags += ["--micro-batch", 1, "--device", "cuda:0,1"]
        for route, env in enumerate([machine(), machine(LOCKSTEP_NCCL="none")][: 1 if SLOW_BUILD else 2]):
            self.two_stage(f"idle{route}", *flags, "--stop-after", 0, env=env, width=128)
            without_steps = sum(card["allocations"] for card in self.counts)
            self.assert_same_run(reference, self.two_stage(f"run{route}", *flags, env=env, width=128))
            self.assertGreater(sum(card["allocations"] for card in self.counts), without_steps)


class Messages(CardTest):
    def install_a_card(self):
        self.write("pci/0000:01:00.0/vendor", "0x10de\n")
        self.write("pci/0000:01:00.0/class", "0x030200\n")

    def leaves_the_card(self, *phrases, **options):
        """`auto` goes on and says why; asking for the card is refused for the same reason."""
        self.train("run", *NOTHING, **options)
        self.assert_said("Notice: ", "is not used", "Devices: cpu", *phrases)
        for device in ("cuda", "cuda:0"):
            self.refused(self.training("no", *NOTHING, "--device", device), *phrases, **options)
        self.assertFalse((self.folder / "no").exists())

    def test_no_cards_to_be_seen(self):
        self.install_a_card()
        for options, *phrases in [
            ({"env": machine("no-driver")}, "driver is not installed", "install version 580"),
            ({"env": machine("old-driver")}, "serves CUDA 12.2", "update the driver", "CUDA 12's nvcc"),
            ({"env": machine(CUDA_VISIBLE_DEVICES="7")}, 'CUDA_VISIBLE_DEVICES="7"', "unset it"),
            ({"env": machine(CUDA_VISIBLE_DEVICES="1,1")}, 'CUDA_VISIBLE_DEVICES="1,1"', "each once"),
            ({"program": "lockstep-no-nvcc"}, "no CUDA back end", "nvcc on the PATH"),
        ]:
            with self.subTest(options):
                self.leaves_the_card(*phrases, **options)
                self.assertIn(phrases[0], self.call("devices", **options).stdout)
                listed = self.result("devices", **options)
                self.assertEqual((listed["gpus"], listed["nccl"]), ([], False))
                self.assertIn(phrases[0], listed["no_gpus"])

    def test_unfit_cards(self):
        for card, *phrases in [
            ("old", "6.1", "too old for CUDA 13", "CUDA 12's nvcc"),
            ("busy", "exclusive mode", "wait for that job"),
            (f"free={20 * MIB}", "20 of its 8192 MiB are free", "wait for the other jobs"),
        ]:
            with self.subTest(card):
                self.leaves_the_card("cuda:0 (Stand-in GPU)", *phrases, env=machine(card))

    def test_an_unfit_card_among_others(self):
        env = machine("ok,busy,ok")
        for device in ("auto", "cuda"):
            self.train("run", *NOTHING, "--device", device, env=env)
            self.assert_said("cuda:1 (Stand-in GPU) is not used", "Devices: cuda:0,2 (")
        self.refused(self.training("no", *NOTHING, "--device", "cuda:0,1"), "cuda:1", "cannot be used", env=env)

    @full_speed_only
    def test_no_notice_where_no_card_is_expected(self):
        for options in [{"env": machine("no-driver")}, {"program": "lockstep-no-nvcc"}]:
            self.train("run", *NOTHING, **options)
            self.assertNotIn("Notice", self.last.stderr)
        self.install_a_card()
        for flags, env in [([], machine(CUDA_VISIBLE_DEVICES="")), (["--device", "cpu"], machine("no-driver"))]:
            self.train("run", *NOTHING, *flags, env=env)
            self.assertNotIn("Notice", self.last.stderr)

    @full_speed_only
    def test_flags_that_leave_cards_unused(self):
        for flags, *phrases in [
            (["--workers", 1], "--workers 1 leaves cuda:1,2", "Devices: cuda:0 ("),
            (["--workers", 256], "leave --workers out", "Devices: cpu"),
            (["--isa", "portable"], "--isa names the CPU's", "Devices: cpu"),
        ]:
            self.train("run", *NOTHING, *flags)
            self.assert_said(*phrases)
        self.refused(self.training("no", *NOTHING, "--device", "cuda", "--workers", 256), "16 workers at most")

    def test_visible_cards_are_numbered_from_zero(self):
        env = machine(CUDA_VISIBLE_DEVICES="2,0")
        self.train("run", *NOTHING, "--device", "cuda:0", env=env)
        self.assert_worked(2)
        words = self.training("no", *NOTHING, "--device", "cuda:2")
        self.refused(words, "no cuda:2", "cuda:0,1 (", "CUDA_VISIBLE_DEVICES numbers", env=env)

    @full_speed_only
    def test_spellings(self):
        for device in ("CUDA:1", "gpu:1", "1"):
            self.train("run", *NOTHING, "--device", device)
            self.assert_worked(1)
        for device in ("cuda:", "cuda:-1", "cuda:0-2", "cuda:0,,1", "cuda:a", "cudas", "tpu", "cpu:0"):
            self.refused(self.training("no", "--device", device), "as in cuda:0,2", device)
        self.refused(self.training("no", "--device", "cuda:1,1"), "twice", "--workers")
        for device in ("cuda:3", "cuda:0,99999999999999999999"):
            self.refused(self.training("no", "--device", device), "there is no cuda:", "cuda:0,1,2 (Stand-in GPU)")

    def test_the_list_of_devices(self):
        env = machine(f"free={1024 * MIB},old")
        text = self.call("devices", env=env).stdout
        self.assertIn("cuda:0  Stand-in GPU, compute capability 9.0, 1.0 of 8.0 GiB free\n", text)
        self.assertRegex(text, r"cuda:1 .* 6\.1, cannot be used: .*too old")
        self.assertIn("nccl  ready: version 2.28.9", text)
        listed = self.result("devices", env=env)
        good, old = listed["gpus"]
        facts = {"number": 0, "name": "Stand-in GPU", "capability": "9.0", "memory_mib": 8192, "free_mib": 1024}
        self.assertEqual(good, {**facts, "usable": True})
        self.assertEqual((old["usable"], listed["nccl"]), (False, True))
        self.assertIn("too old", old["reason"])
        self.assertIn("through host memory", self.call("devices", env=machine(LOCKSTEP_NCCL="none")).stdout)
