"""Pretrained models in a folder: what is read, how a run knows its model, what it publishes, and what is refused."""

import json
import math
import shutil
import struct
import subprocess
import sys
import zipfile

from models import PIECES, SENTINELS, ModelTest, pack, safetensors, write_t5, write_weights
from support import BUILD, checkpoints, snapshot, tensors

TOKENS = ["--added-tokens", "[' <', ' <=']"]
QUERY = "encoder.block.1.layer.0.SelfAttention.q.weight"


def read(path):
    return json.loads(path.read_text())


def amend(path, **changes):
    path.write_text(json.dumps({**read(path), **changes}))


class FolderTest(ModelTest):
    def setUp(self):
        super().setUp()
        self.model = self.folder / "my model"
        self.weights = write_t5(self.model, pieces=True)

    def start_of(self, model, out="start", *flags):
        """The weights before the first step."""
        return tensors(self.tune(model, out, "--stop-after", 0, *flags) / "model.safetensors")


class Reading(FolderTest):
    def test_every_layout_gives_the_same_run(self):
        for flan in [False, True]:
            weights = write_t5(self.model, flan, pieces=True)
            expected = {name: (shape, pack(values)) for name, (shape, values) in weights.items()}
            self.assertEqual(self.start_of(self.model, f"start-{flan}"), expected)
            run = self.tune(self.model, f"run-{flan}")
            for shards, dtype in [(3, "F32"), (1, "F16"), (2, "BF16")]:
                other = self.folder / f"{flan}-{dtype}"
                write_t5(other, flan, pieces=True, shards=shards, dtype=dtype)
                self.assert_same_run(run, self.tune(other, f"run-{other.name}"))

    def test_from_scratch_needs_no_weights(self):
        (self.model / "model.safetensors").unlink()
        start = self.start_of(self.model, "start", "--from-scratch")
        self.assertEqual({name: t[0] for name, t in start.items()}, {name: t[0] for name, t in self.weights.items()})
        self.assertEqual(start["encoder.final_layer_norm.weight"][1], pack([1] * 16))

    def test_every_finite_half(self):
        weights = write_t5(self.model, vocab_size=4096)
        halves = [
            value for value in struct.unpack("<65536e", struct.pack("<65536H", *range(65536))) if abs(value) < 1e9
        ]
        halves += [0] * (65536 - len(halves))
        write_weights(self.model, {**weights, "shared.weight": ([4096, 16], halves)}, dtype="F16")
        self.assertEqual(self.start_of(self.model)["shared.weight"][1], pack(halves))

    def test_copies_of_the_embedding_and_unused_tables(self):
        run = self.tune(self.model)
        table, unused = self.weights["shared.weight"], "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias"
        copies = {
            f"{name}.weight": table for name in ["encoder.embed_tokens", "decoder.embed_tokens", "lm_head", unused]
        }
        write_weights(self.model, {**self.weights, **copies})
        self.assert_same_run(run, self.tune(self.model, "copies"))
        del self.weights["shared.weight"]
        write_weights(self.model, {**self.weights, "decoder.embed_tokens.weight": table})
        self.assert_same_run(run, self.tune(self.model, "renamed"))

    def test_flan_as_transformers_5_saves_it(self):
        write_t5(self.model, flan=True)
        run = self.tune(self.model)
        amend(self.model / "config.json", tie_word_embeddings=True, scale_decoder_outputs=False, eos_token_id=[1])
        self.assert_same_run(run, self.tune(self.model, "new"))

    def test_json_as_editors_and_python_write_it(self):
        run = self.tune(self.model)
        amend(self.model / "tokenizer_config.json", model_max_length=10**30)
        amend(self.model / "config.json", d_model=16.0, pad_token_id=None)
        for path in self.model.glob("*.json"):
            path.write_text(json.dumps(read(path), indent="\t"), encoding="utf-8-sig", newline="\r\n")
        self.assert_same_run(run, self.tune(self.model, "edited"))

    def test_added_tokens_cut_the_spare_rows_off(self):
        weights, rows = write_t5(self.model, flan=True, pieces=True), len(PIECES) + SENTINELS + 2
        start = self.start_of(self.model, "start", *TOKENS)
        for name in ["shared.weight", "lm_head.weight"]:
            self.assertEqual(start[name], ([rows, 16], pack(weights[name][1][: rows * 16])))
        self.assertEqual(read(self.folder / "start/config.json")["vocab_size"], rows)
        added = read(self.folder / "start/tokenizer_config.json")["added_tokens_decoder"]
        self.assertEqual({int(id): token["content"] for id, token in added.items()}, {rows - 2: " <", rows - 1: " <="})

    def test_added_tokens_without_spare_rows_get_fresh_ones(self):
        old = pack(write_t5(self.model)["shared.weight"][1])
        shape, values = self.start_of(self.model, "start", *TOKENS)["shared.weight"]
        self.assertEqual((shape, values[: len(old)]), ([261, 16], old))
        self.assertEqual(len(set(struct.unpack("<32f", values[len(old) :]))), 32)

    def test_a_model_brings_its_added_tokens(self):
        first = len(PIECES) + SENTINELS
        self.write("my model/added_tokens.json", json.dumps({" <=": first + 1, " <": first}))
        self.tune(self.model, "one", "--added-tokens", "['<b>', ' <']")
        added = read(self.folder / "one/tokenizer_config.json")["added_tokens_decoder"]
        self.assertEqual([added[str(first + i)]["content"] for i in range(len(added))], [" <", " <=", "<b>"])
        self.write("my model/tokenizer.json", json.dumps({"added_tokens": [{"id": first, "content": " <="}]}))
        self.refused(self.tuning(self.model), "tokenizer.json", '" <="', first)
        (self.model / "tokenizer.json").unlink()
        self.write("my model/added_tokens.json", json.dumps({" <": first + 1}))
        self.refused(self.tuning(self.model), "do not belong together")


class Runs(FolderTest):
    def test_a_model_is_known_by_its_content(self):
        whole = self.tune(self.model, "whole")
        run = self.tune(self.model, "run", "--stop-after", 1)
        moved, before = self.model.rename(self.folder / "moved"), snapshot(run)
        shape, values = self.weights[QUERY]
        for change in [
            lambda: write_weights(self.model, {**self.weights, QUERY: (shape, [*values[:-1], 3])}),
            lambda: amend(self.model / "config.json", layer_norm_epsilon=1e-5),
            lambda: amend(self.model / "tokenizer_config.json", extra_ids=SENTINELS + 1),
        ]:
            shutil.copytree(moved, self.model, dirs_exist_ok=True)
            change()
            self.refused(self.tuning(self.model), "different experiment", "--model: ")
        self.refused(self.tuning("./never there"), "no such folder")
        self.assertEqual(snapshot(run), before)
        self.assert_same_run(whole, self.tune(moved))

    def test_a_run_outlives_its_model(self):
        whole = self.tune(self.model, "whole", *TOKENS)
        run = self.tune(self.model, "run", "--stop-after", 1, *TOKENS)
        shutil.rmtree(self.model)
        self.assert_same_run(whole, self.tune(self.model, "run", *TOKENS))
        self.refused(self.tuning(self.model, "run", "--lr", 0.5, "--overwrite", *TOKENS), "no such folder")
        self.assert_same_run(whole, run)
        (run / "spiece.model").write_bytes(b"other")
        self.refused(["eval", run], "spiece.model", "not the one")

    def test_a_run_whose_checkpoints_are_damaged_starts_from_the_model_again(self):
        whole = self.tune(self.model, "whole")
        run = self.tune(self.model, "run", "--stop-after", 1)
        for path in checkpoints(run):
            path.write_bytes(b"damaged")
        self.assert_same_run(whole, self.tune(self.model, "run", "--overwrite"))

    def test_a_run_is_a_model(self):
        run = self.tune(self.model, "run", *TOKENS)
        trained = tensors(run / "model.safetensors")
        self.assertEqual(self.start_of(run, "next", *TOKENS), trained)
        for name in ["config.json", "tokenizer_config.json", "spiece.model"]:
            self.assertEqual((run / name).read_bytes(), (self.folder / "next" / name).read_bytes())
        for number, start in enumerate([run, run / "model.safetensors"]):
            self.assertEqual(self.start_of(None, f"from{number}", "--init-from", start), trained)
        self.tune(None, "from-checkpoint", "--init-from", checkpoints(run)[-1])
        self.refused(self.tuning(None, "more", "--init-from", run, "--added-tokens", "['<b>']"), "as --model")
        self.refused(self.tuning(run, "run", "--overwrite"), "would lose the weights")

    def test_only_our_own_files_are_replaced(self):
        run = self.tune(self.model)
        notes = self.write("run/generation_config.json", "{}")
        self.tune(None, "run", "--overwrite")
        self.assertEqual(read(run / "tokenizer_config.json")["tokenizer_class"], "ByT5Tokenizer")
        self.assertEqual([(run / "spiece.model").exists(), notes.exists()], [False, True])
        self.write("run/spiece.model", "mine")
        before = snapshot(run)
        self.refused(self.tuning(self.model, "run", "--overwrite"), "spiece.model that lockstep did not write")
        self.assertEqual(snapshot(run), before)


class Refusals(FolderTest):
    def refuses(self, *phrases):
        message = self.refused(self.tuning(self.model), *phrases)
        self.assertFalse((self.folder / "run").exists())
        return message

    def test_configurations(self):
        path = self.model / "config.json"
        good = read(path)
        for changes, phrases in [
            ({"model_type": "mt5"}, ['"mt5"', "lockstep.torch"]),
            ({"model_type": None, "architectures": ["BertModel"]}, ["BertModel"]),
            ({"feed_forward_proj": "gated-silu"}, ["gated-silu"]),
            ({"dense_act_fn": "gelu"}, ["dense_act_fn"]),
            ({"d_model": "16"}, ["d_model must be a whole number"]),
            ({"num_heads": 0}, ["num_heads"]),
            ({"d_ff": 1e30}, ["d_ff"]),
            ({"tie_word_embeddings": "false"}, ["true or false"]),
            ({"eos_token_id": 2}, ["eos_token_id"]),
        ]:
            path.write_text(json.dumps({**good, **changes}))
            self.refuses(path, *phrases)
        for text in ['{\n"d_model": 16,\n', "[]", "[" * 100_000]:
            path.write_text(text)
            self.refuses(path, "JSON")
        path.unlink()
        self.refuses("has no config.json")
        self.refused(self.tuning(self.model / "model.safetensors"), "is a file; name the folder")
        self.refused(["train", "t5", "--data", self.pairs], "needs a --model")

    def test_tensors(self):
        shape, values = self.weights[QUERY]
        for weights, phrases in [
            ({name: tensor for name, tensor in self.weights.items() if name != QUERY}, ["has no tensor"]),
            ({**self.weights, QUERY: (shape[::-1], values)}, ["F32 [16, 8]", "needs F32 [8, 16]"]),
            ({**self.weights, QUERY: (shape, values[1:])}, ["damaged"]),
            ({**self.weights, QUERY: (shape, [math.inf, *values[1:]])}, ["infinity"]),
        ]:
            write_weights(self.model, weights)
            self.refuses(QUERY, *phrases)
        write_weights(self.model, self.weights, dtype="F64")
        self.refuses("F64", "F32, F16 or BF16")
        write_weights(self.model, self.weights)
        amend(self.model / "config.json", num_layers=1)
        self.refuses("encoder.block.1.", "leaves no place")
        amend(self.model / "config.json", num_layers=2, tie_word_embeddings=False)
        self.refuses("has no tensor lm_head.weight")

    def test_damaged_files(self):
        path, good = self.model / "model.safetensors", safetensors(self.weights)
        size = len(pack(self.weights["shared.weight"][1]))
        for content, phrase in [
            (good[:9] + b"?" + good[10:], "damaged safetensors header"),
            (b"\xff" * 8 + good[8:], "not a safetensors file"),
            (good[:-1], "cut short"),
            (good + b"more", "do not fill it"),
            (good.replace(b"[0, %d]" % size, b"[4, %d]" % (size + 4)), "do not fill it"),
            (b"", "download it again"),
            (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ]:
            path.write_bytes(content)
            self.refuses(path, phrase)
        path.unlink()
        self.refuses("has no weights")

    def test_shards(self):
        (self.model / "model.safetensors").unlink()
        write_weights(self.model, self.weights, shards=2)
        first, second = sorted(self.model.glob("*.safetensors"))
        shutil.copy(first, second)
        self.refuses(first, second, "not shards of one model")
        second.unlink()
        self.refuses(second.name, "is missing")
        amend(self.model / "model.safetensors.index.json", weight_map={QUERY: f"../my model/{first.name}"})
        self.refuses("in its own folder")

    def test_tokenizers(self):
        path = self.model / "tokenizer_config.json"
        self.refused(self.tuning(self.model, "run", "--added-tokens", "['<extra_id_9>']"), "taken for a sentinel")
        amend(path, extra_ids=0, added_tokens_decoder={len(PIECES): {"content": "<extra_id_0>"}})
        self.refuses("extra_ids is 0", "lists 1")
        amend(path, extra_ids=100)
        self.refuses(f"has {len(PIECES) + 100} tokens", "vocab_size")
        (self.model / "spiece.model").write_bytes(b"no model")
        self.refuses("spiece.model")
        (self.model / "spiece.model").unlink()
        self.refuses("has no spiece.model", "Copy that file")
        amend(path, tokenizer_class="RobertaTokenizer")
        self.refuses("RobertaTokenizer")

    def test_the_command_that_converts_a_pickle(self):
        expected = self.tune(self.model, "expected")
        self.pickle(self.model, {f"pretrain_model.{name}": tensor for name, tensor in self.weights.items()})
        self.convert(self.refuses("pytorch_model.bin"))
        self.assert_same_run(expected, self.tune(self.model))

    def test_a_pickle_cannot_run_code(self):
        (self.model / "model.safetensors").unlink()
        with zipfile.ZipFile(self.model / "pytorch_model.bin", "w") as archive:
            archive.writestr("archive/data.pkl", "cos\nmkdir\n(Vmade\ntR.")
        command = [sys.executable, BUILD / "lockstep-convert-bin", self.model]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual((done.returncode, "os.mkdir" in done.stderr), (2, True))
        self.assertFalse((self.folder / "made").exists())
