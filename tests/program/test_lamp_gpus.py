"""Simulated cards give the CPU's bytes for lamp."""

from simulated import OVER_NCCL, SLOW_BUILD, CardTest, full_speed_only, machine
from tagged import TaggedTest, write_features

SMALL = ["-d_model", 6, "-d_inner_hid", 5, "-n_layers_enc", 1, "--batch", 7, "--steps", 2 if SLOW_BUILD else 4]


class Lamp(TaggedTest, CardTest):
    rows = 30

    def test_three_cards(self):
        for self.kind in ["words", "numbers"]:
            with self.subTest(self.kind):
                self.assert_same_run(
                    self.on_cpu(*SMALL, "--overwrite"), self.train("run", *SMALL, "--overwrite", "--workers", 3)
                )
                self.assert_worked(0, 1, 2)
                self.assert_said(OVER_NCCL)

    @full_speed_only
    def test_variants(self):
        for self.kind, words in [
            ("numbers", "-label_mask inveye -int_preds -n_layers_dec 2"),
            ("bag", "-d_k 2 -d_v 5 -enc_transform mean"),
            ("wide", "-decoder mlp"),
        ]:
            with self.subTest(words):
                flags = [*SMALL, *words.split(), "--overwrite"]
                self.assert_same_run(self.on_cpu(*flags), self.train("run", *flags, env=machine("ok", order="reverse")))
                self.assert_worked(0)

    @full_speed_only
    def test_32_rows_on_5_cards(self):
        flags = ["-d_model", 4, "-d_inner_hid", 4, "-n_layers_dec", 1, "--grain", 4, "--steps", 2, "--val-frac", 0]
        data = write_features(self.folder / "more.txt", 70, 2)
        reference = self.on_cpu(*flags, data=data)
        self.assert_same_run(
            reference, self.train("run", *flags, "--workers", 5, data=data, env=machine("ok,ok,ok,ok,ok"))
        )
        self.assert_worked(0, 1, 2, 3, 4)

    @full_speed_only
    def test_upstreams_flags_choose_the_device(self):
        for flags, cards in [(["-no_cuda"], []), (["-gpu_id", 2, "-multi_gpu"], [2])]:
            self.train(f"run{flags[0]}", *SMALL, "--stop-after", 1, *flags)
            self.assert_worked(*cards)
