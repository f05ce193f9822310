"""What lamp makes of upstream's flags: the model's tensors, their first values, the schedule and the refusals."""

import array
import json
import math
import statistics

from support import log, tensors
from tagged import FEATURES, LABELS, TaggedTest, write_features

UNTRAINED = ["--steps", 1, "--lr", 0]
ATTENTION, FEED_FORWARD = "decoder.layer_stack.0.slf_attn.", "decoder.layer_stack.1.pos_ffn2."
READ_OUT = "tgt_word_proj.linear.weight"


def values(run, name):
    return array.array("f", tensors(run / "model.safetensors")[name][1])


def shapes(run):
    return {name: shape for name, (shape, _) in tensors(run / "model.safetensors").items()}


def experiment(run):
    return json.loads((run / "run.json").read_text())["experiment"]


class Flags(TaggedTest):
    rows = 110

    def many_labels(self, labels):
        rows = [f"{row},{labels - 1} {row % 5}:1 7:1" for row in range(8)]
        return self.write("many.txt", "\n".join([f"8 9 {labels}", *rows, ""]))

    def test_the_defaults_are_the_setting_that_users_copy(self):
        data = self.write("vectors.txt", "\n".join(["40 128 81", *["3,80 0:0.5 127:2"] * 40, ""]))
        said = self.call("train", "lamp", "--data", data, "--out", "run", "--stop-after", 0).stderr
        self.assertIn("6452736 parameters", said)
        self.assertIn("8 grains of 4", said)
        wanted = {"batch": 32, "d-model": 512, "d-inner-hid": 512, "n-layers-enc": 2, "n-layers-dec": 2, "n-head": 4}
        wanted |= {"steps": 50, "dropout": 0.2, "dec-dropout": 0.2, "lr": 0.0002, "beta2": 0.98, "best-metric": "ebf1"}
        wanted |= {"encoder": "mlp", "decoder": "graph", "label-mask": "prior"}
        self.assertEqual({name: experiment(self.folder / "run")[name] for name in wanted}, wanted)

    def test_shapes(self):
        found = shapes(self.train("run", *UNTRAINED, "-n_head2", 3, "-d_k", 5, "-d_v", 7, "-d_inner_hid", -1))
        wanted = {"encoder.linear1.weight": [16, FEATURES], "decoder.tgt_word_emb.weight": [LABELS, 16]}
        wanted |= {ATTENTION + "w_qs.weight": [15, 16], ATTENTION + "fc.weight": [16, 21], READ_OUT: [LABELS, 16]}
        wanted |= {FEED_FORWARD + "w_1.weight": [32, 16, 1], FEED_FORWARD + "w_2.weight": [16, 32, 1]}
        wanted |= {"decoder.layer_stack.1.enc_attn.w_ks.weight": [10, 16]}
        self.assertEqual({name: found[name] for name in wanted}, wanted)
        for flags, absent in [
            (["-n_head", 1], ".fc."),
            (["-no_dec_self_att"], "slf_attn"),
            (["-decoder", "mlp"], "tgt"),
        ]:
            self.assertTrue(any(absent in name for name in found))
            self.assertFalse([name for name in shapes(self.train(absent, *UNTRAINED, *flags)) if absent in name])

    def test_first_values(self):
        run = self.train("run", *UNTRAINED, "-d_model", 96, "-d_k", 4, "-d_v", 20, "--batch", 2, data=self.words)
        for name, deviation in [
            (ATTENTION + "w_qs.weight", math.sqrt(2 / 100)),
            (ATTENTION + "w_vs.weight", math.sqrt(2 / 116)),
            (ATTENTION + "fc.weight", math.sqrt(2 / 136)),
            (FEED_FORWARD + "w_2.weight", math.sqrt(1 / 24 / 3)),
            (READ_OUT, math.sqrt(2 / (96 + LABELS))),
            ("decoder.tgt_word_emb.weight", 1),
        ]:
            drawn = values(run, name)
            self.assertAlmostEqual(statistics.pstdev(drawn) / deviation, 1, delta=3 / len(drawn) ** 0.5, msg=name)
        words = values(run, "encoder.src_word_emb.weight")
        self.assertTrue(not any(words[:96]) and all(words[96:]))
        for i, value in enumerate(values(run, "encoder.position_enc.weight")):
            place, j = divmod(i, 96)
            wave = (math.cos if j % 2 else math.sin)(place / 10000 ** (j // 2 * 2 / 96))
            self.assertAlmostEqual(value, wave if place else 0, delta=1e-7)

    def test_weights_without_a_gradient_stay_as_they_were(self):
        flags = ["-enc_transform", "mean", "-label_mask", "inveye", "--val-frac", 0]
        before = tensors(self.train("before", *flags, *UNTRAINED, data=self.words) / "model.safetensors")
        after = tensors(self.train("after", *flags, "--steps", 2, data=self.words) / "model.safetensors")
        idle = [name for name in before if name.startswith("decoder") and ("w_qs" in name or "w_ks" in name)]
        self.assertEqual(
            {name for name in before if before[name] == after[name]}, {*idle, "encoder.position_enc.weight"}
        )

    def test_the_prior_graph_comes_from_the_training_rows(self):
        for split, rows in [("train", ["0,1", "1,35", "2", "0,1"]), ("valid", ["2,3"]), ("test", ["4,5"])]:
            self.write(f"set/{split}.txt", "\n".join([f"{len(rows)} 1 36", *(f"{row} 0:2" for row in rows), ""]))
        run = self.train("run", "--batch", 2, data="set")
        text = json.loads((run / "assets.json").read_text())["label-graph"]
        words = [int(text[i : i + 8], 16) for i in range(0, len(text), 8)]
        edges = {(i, j) for i in range(36) for j in range(36) if words[2 * i + j // 32] >> j % 32 & 1}
        self.assertEqual(edges, {(i, i) for i in range(36)} | {(0, 1), (1, 0), (1, 35), (35, 1)})
        assets = run / "assets.json"
        for damaged in [text[:-1], "0" * len(text), "x" + text[1:]]:
            assets.write_text(json.dumps(json.loads(assets.read_text()) | {"label-graph": damaged}))
            self.refused(["eval", run], "damaged")

    def test_the_last_batch_is_dropped_even_when_full(self):
        for rows, steps in [(30, 2), (31, 3), (39, 3)]:
            data = write_features(self.folder / "some.txt", rows)
            self.assertEqual(len(log(self.train(f"run{rows}", "--batch", 10, "--val-frac", 0, data=data))), steps)

    def test_the_rate_decays_before_an_epoch(self):
        for size, factors in [(1, [0.5, 0.25, 0.125, 0.0625]), (2, [1, 0.5, 0.5, 0.25])]:
            run = self.train(f"run{size}", "-epoch", 4, "-lr", 0.01, "-lr_decay", 0.5, "-lr_step_size", size)
            rates = {(line["epoch"], line["lr"]) for line in log(run) if "lr" in line}
            self.assertEqual(rates, {(epoch, 0.01 * factor) for epoch, factor in enumerate(factors, 1)})

    def test_the_data_chooses_the_encoder(self):
        for number, (data, flags, encoder, positions) in enumerate(
            [
                (self.numbers, [], "mlp", False),
                (self.bag, [], "graph", False),
                (self.bag, ["-decoder", "mlp"], "mlp", False),
                (self.bag, ["-no_enc_pos_embedding", "false"], "graph", True),
                (self.words, [], "graph", True),
                (self.words, ["-no_enc_pos_embedding"], "graph", False),
            ]
        ):
            run = self.train(f"run{number}", *UNTRAINED, *flags, data=data)
            self.assertEqual(experiment(run)["encoder"], encoder)
            self.assertEqual("encoder.position_enc.weight" in shapes(run), positions)

    def test_other_ways_to_ask_give_the_same_run(self):
        spelt = "-encoder mlp -n_head2 2 -d_k 8 -d_v 8 -n_layers_dec 2 -dec_dropout 0.2 -optim adam -enc_transform="
        idle = "-attn_type sigmoid -proj_share_weight -embs_share_weight -loss ce -label_smoothing 0.1 -bce_smoothing 1"
        idle += " -max_encoder_len 300 -max_ar_length 30 -beam_size 5 -graph_conv -thresh1 10 -test_batch_size 19"
        idle += " -multi_gpu -no_cuda -gpu_id -1 -save_mode best -adj_matrix_lambda 0 -overwrite"
        idle += " -lr_decay 0 -summarize_data"
        self.assert_same_run(self.train("plain"), self.train("run", *spelt.split(), *idle.split()))
        self.assertIn("-attn_type sigmoid has no effect", self.last.stderr)

    def test_wide_features_give_the_same_model(self):
        """Columns that no row uses change the way that the product is worked out, and nothing else."""
        narrow = self.train("narrow", *UNTRAINED, "-decoder", "mlp")
        found = tensors(narrow / "model.safetensors")
        weight = found["encoder.linear1.weight"][1]
        rows = [weight[4 * FEATURES * row :][: 4 * FEATURES].ljust(4 * 5000, b"\0") for row in range(16)]
        found["encoder.linear1.weight"] = [16, 5000], b"".join(rows)
        header, end = {}, 0
        for name, (shape, content) in found.items():
            header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [end, end := end + len(content)]}
        text = json.dumps(header).encode()
        start = self.write(
            "start.safetensors",
            b"".join([len(text).to_bytes(8, "little"), text, *(content for _, content in found.values())]),
        )
        data = self.write("wider.txt", self.numbers.read_text().replace(f" {FEATURES} ", " 5000 ", 1))
        flags = ["-decoder", "mlp", "--steps", 3, "--val-frac", 0]
        sparse, dense = self.train("sparse", *flags, "--init-from", start, data=data), self.train("dense", *flags)
        for ours, theirs in zip(log(sparse), log(dense), strict=True):
            for name in ("loss", "grad_norm"):
                self.assertAlmostEqual(ours[name], theirs[name], delta=1e-6)

    def test_the_output_folder(self):
        for flags, folder in [
            ([], "runs/lamp-bag"),
            (["-results_dir", "results/"], "results/lamp-bag"),
            (["-results_dir", "results", "-name", "second"], "results/lamp-bag.second"),
            (["-name", "third", "--out", "here"], "here"),
        ]:
            self.call("train", "lamp", "-dataroot", ".", "-dataset", "bag", "--preset", "tiny", *UNTRAINED, *flags)
            self.assertTrue((self.folder / folder / "model.safetensors").exists(), folder)
        self.refused(["train", "lamp", "--data", self.bag, "-name", "../x"], "-name ../x has a slash")

    def test_thousands_of_labels(self):
        flags = ["--batch", 2, "--steps", 1, "-d_model", 2, "-n_head", 1, "-n_layers_enc", 1, "--val-frac", 0]
        self.train("attending", *flags, data=self.many_labels(1100))
        data = self.many_labels(4097)
        self.refused(self.training("run", *flags, data=data), "4097 labels", "4096 at most", "--label-mask inveye")
        self.train("alone", *flags, "--label-mask", "inveye", "--enc-transform", "mean", data=data)
        self.train("baseline", *flags, "--decoder", "mlp", data=data)

    def test_refusals(self):
        full = self.write(
            "full.txt", "\n".join(["40 4200 2", *["0 " + " ".join(f"{i}:1" for i in range(4100))] * 40, ""])
        )
        for data, flags, phrase in [
            (self.numbers, "-encoder graph", "use --encoder mlp"),
            (self.words, "-encoder mlp", "use --encoder graph"),
            (self.words, "-decoder mlp", "add --enc-transform mean"),
            (full, "-encoder graph", "4094 at most; use --encoder mlp"),
            (None, "-encoder rnn", "mlp|graph"),
            (None, "-decoder sa_m", "graph|mlp"),
            (None, "-label_mask inv_eye", "inveye"),
            (None, "-enc_transform max", "none|sum|mean"),
            (None, "-n_head2 1", "--d-v must be --d-model"),
            (None, "-n_head 17", "--d-k works out at 0"),
            (None, "-d_inner_hid 0", "--d-inner-hid is 0"),
            (None, "-dec_dropout -0.5", "-dec_dropout -0.5 must be"),
            (None, "-save_mode all", "-save_mode all is not supported"),
            (None, "-adj_matrix_lambda 1", "-adj_matrix_lambda 1 is not supported"),
            (None, "-load_pretrained", "--init-from"),
            (None, "-test_only", "lockstep eval"),
            (None, "-onehot", "-onehot"),
        ]:
            with self.subTest(flags):
                self.refused(self.training("run", *flags.split(), data=data), phrase)
                self.assertFalse((self.folder / "run").exists())
