"""What transformers, PyTorch and huggingface_hub make of our files, and we of theirs."""

import json
import os
import shutil
import subprocess
import sys
import unittest
from unittest import mock

import torch
from huggingface_hub import constants, hf_hub_download, scan_cache_dir
from mock_hub import MockHub
from models import ModelTest, write_t5
from safetensors.torch import load_file
from support import BUILD
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.utils import logging

logging.set_verbosity_error()
logging.disable_progress_bar()

ADDED = ["--added-tokens", "[' <', ' <=']"]
TEXTS = [
    "the results of a step",
    "a < b <= c",
    "<= at the start, x<y and at the end <",
    "two  spaces  < é <unk> </s> z<extra_id_1>",
]
FILES = ["config.json", "tokenizer_config.json", "spiece.model", "model.safetensors"]
REAL_TOKENIZER = {
    name: hf_hub_download("google-t5/t5-small", name)
    for name in ["spiece.model", "tokenizer.json", "tokenizer_config.json"]
}


class Folders(ModelTest):
    def our_ids(self, run, added):
        pieces = run / "spiece.model"
        words = ["encode", pieces if pieces.exists() else "bytes", *added]
        lines = self.call(*words, program="text-tool", input="\n".join(map(json.dumps, TEXTS))).stdout.splitlines()
        return [json.loads(line)["ids"] for line in lines]

    def assert_loads(self, run, added, tied):
        """With the same weights and token ids; and so with the same loss, which shows whether the output is scaled."""
        model, report = AutoModelForSeq2SeqLM.from_pretrained(run, output_loading_info=True)
        self.assertFalse(any(report.values()), report)
        ours, theirs = load_file(run / "model.safetensors"), model.state_dict()
        self.assertEqual("lm_head.weight" not in ours, tied)
        for name, tensor in theirs.items():
            self.assertTrue(torch.equal(tensor, ours.get(name, ours["shared.weight"])), name)
        tokenizer = AutoTokenizer.from_pretrained(run)
        self.assertEqual(tokenizer(TEXTS).input_ids, self.our_ids(run, added))
        if added:
            self.assertEqual(len(tokenizer), model.config.vocab_size)
        pair = self.write("pair.jsonl", json.dumps({"input": TEXTS[1], "target": "a"}))
        loss = model(**tokenizer(TEXTS[1], text_target="a", return_tensors="pt")).loss.item()
        self.assertAlmostEqual(self.result("eval", run, "--data", pair)["metrics"]["test_loss"] / loss, 1, places=5)

    def test_runs_with_byte_tokens_load(self):
        write_t5(self.folder / "flan", flan=True)
        for model, added in [(None, []), (None, ADDED), ("flan", ADDED)]:
            self.assert_loads(self.tune(model, f"run-{model}-{len(added)}", *added), added, tied=not model)

    def test_runs_with_the_real_tokenizer_load(self):
        for flan, names in [(False, ["spiece.model"]), (True, ["spiece.model", "tokenizer.json"])]:
            model = self.folder / f"model-{flan}"
            write_t5(model, flan, vocab_size=32128, d_model=4)
            for name in ["tokenizer_config.json", *names]:
                shutil.copy(REAL_TOKENIZER[name], model)
            self.assert_loads(self.tune(model, f"run-{flan}", *ADDED), ADDED, tied=not flan)

    def test_what_save_pretrained_writes(self):
        for flan, dtype in [(False, torch.float16), (True, torch.bfloat16)]:
            write_t5(self.folder / "model", flan)
            run, saved = self.tune("model", f"run-{flan}", "--stop-after", 0, *ADDED), self.folder / f"saved-{flan}"
            model = AutoModelForSeq2SeqLM.from_pretrained(run, dtype=dtype)
            model.save_pretrained(saved, max_shard_size=10_000)
            AutoTokenizer.from_pretrained(run).save_pretrained(saved)
            self.assertGreater(len(list(saved.glob("*.safetensors"))), 1)
            again = self.tune(saved, f"again-{flan}", "--stop-after", 0)
            for name in ["config.json", "tokenizer_config.json"]:
                self.assertEqual((again / name).read_text(), (run / name).read_text())
            for name, tensor in load_file(again / "model.safetensors").items():
                self.assertTrue(torch.equal(tensor, model.state_dict()[name].float()), name)

    def test_what_torch_save_writes_is_converted(self):
        write_t5(self.folder / "model")
        expected = self.tune("model")
        state = AutoModelForSeq2SeqLM.from_pretrained(self.folder / "model").state_dict()
        transposed = {name: t.t().contiguous().t().bfloat16() for name, t in state.items()}
        halves = [dict(list(state.items())[i::2]) for i in range(2)]
        for name, shards, zipped in [("zip", [state], True), ("old", [transposed], False), ("shards", halves, True)]:
            folder = shutil.copytree(self.folder / "model", self.folder / name, ignore=lambda *_: ["model.safetensors"])
            files = ["pytorch_model.bin"] if len(shards) == 1 else ["first.bin", "second.bin"]
            for file, shard in zip(files, shards):
                torch.save(shard, folder / file, _use_new_zipfile_serialization=zipped)
            if len(shards) > 1:
                homes = {key: file for file, shard in zip(files, shards) for key in shard}
                (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": homes}))
            self.assertIn("lockstep-convert-bin", self.refused(self.tuning(folder, f"run-{name}")))
            subprocess.run([sys.executable, BUILD / "lockstep-convert-bin", folder], check=True, capture_output=True)
            self.assert_same_run(expected, self.tune(folder, f"run-{name}"))

    @unittest.skipUnless((BUILD / "liblockstep-http.so").exists(), "no libcurl")
    def test_each_uses_what_the_other_downloaded(self):
        hub = MockHub(self)
        hub.models["someone/small"] = self.folder / "model"
        write_t5(self.folder / "model", pieces=True)
        self.env = hub.variables(self.folder / "ours")

        def download(home):
            local = mock.patch.multiple(
                constants,
                ENDPOINT=hub.url,
                HUGGINGFACE_CO_URL_TEMPLATE=hub.url + "/{repo_id}/resolve/{revision}/{filename}",
                HF_HUB_OFFLINE=False,
                HF_HUB_DISABLE_TELEMETRY=True,
            )
            with local, mock.patch.dict(os.environ, no_proxy="127.0.0.1"):
                for name in FILES:
                    hf_hub_download("someone/small", name, cache_dir=home / "hub", endpoint=hub.url, token=False)

        run = self.tune("someone/small")
        hub.requests.clear()
        download(self.folder / "ours")
        self.assertEqual([verb for _, verb, _, _ in hub.requests], ["HEAD"] * len(FILES))
        AutoModelForSeq2SeqLM.from_pretrained(
            "someone/small", cache_dir=self.folder / "ours/hub", local_files_only=True
        )
        scan = scan_cache_dir(self.folder / "ours/hub")
        self.assertEqual((scan.warnings, [repo.nb_files for repo in scan.repos]), ([], [len(FILES)]))

        download(self.folder / "theirs")
        hub.requests.clear()
        self.assert_same_run(run, self.tune("someone/small", "again", env=hub.variables(self.folder / "theirs")))
        self.assertEqual(hub.requests, [])
