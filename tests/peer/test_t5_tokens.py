"""Our token ids against transformers', on WikiTableQuestions and on awkward texts."""

import functools
import json
import random
import unittest
from pathlib import Path

import machine
import texts
from huggingface_hub import hf_hub_download
from support import ProgramTest
from transformers import AutoTokenizer, ByT5Tokenizer
from unified_skg import Lineariser

WIKITQ = machine.DATA / "wikitq"
MODELS = {name: hf_hub_download(name, "spiece.model") for name in ["google-t5/t5-small", "google/flan-t5-small"]}

ADDED = [" <", " <="]
SCRAPS = ["a", "zzz", "4444", "----", "0", "00", ".", " ", " ", "\t", "\n", "\v", "\x85", "\xa0", "\u200b", "\u2581"]
SCRAPS += ["<", "<=", "=", "\uff1c", "{", "é", "e\u0301", "İ", "Σ", "中", "…", "½", "\xb4", "😀"]
MARKS = ["</s>", "<unk>", "<pad>", "<extra_id_0>", "<extra_id_99>", "<extra_id_100>"]


@functools.cache
def tokenizer_of(pieces, *added):
    tokenizer = AutoTokenizer.from_pretrained(Path(pieces).parent, model_max_length=1 << 30)
    tokenizer.add_tokens(list(added))
    return tokenizer


def mixtures(scraps, count=1000):
    chance = random.Random(1)
    return ["".join(chance.choices(scraps, k=chance.randrange(8))) for _ in range(count)]


class Tokens(ProgramTest):
    def tool(self, *words, **options):
        return [json.loads(line) for line in self.call(*words, program="text-tool", **options).stdout.split("\n")[:-1]]

    def assert_examples(self, tokenizer, expected, loaded):
        _, *ours = loaded
        for side, (key, limit) in enumerate({"input": 1024, "target": 128}.items()):
            ids = tokenizer([pair[side] for pair in expected], max_length=limit, truncation=True).input_ids
            self.assertEqual([our["id"] for our, theirs in zip(ours, ids, strict=True) if our[key] != theirs], [], key)
        for our, (_, target) in zip(ours, expected, strict=True):
            self.assertEqual(our["answer"], target if our["split"] else None)

    def assert_encoding(self, tokenizer, pieces, added, samples):
        lines = "\n".join(map(json.dumps, samples))
        ours = self.tool("encode", pieces, "--added-tokens", added, input=lines)
        for sample, our, theirs in zip(samples, ours, tokenizer(samples).input_ids, strict=True):
            self.assertEqual(our["ids"], theirs, ascii(sample))
        return ours

    @unittest.skipUnless(WIKITQ.exists(), "no WikiTableQuestions")
    def test_all_real_questions(self):
        """The two models have the same pieces, which are all that we read, so each side shortens the tables once."""
        self.assertEqual(len({Path(pieces).read_bytes() for pieces in MODELS.values()}), 1)
        lineariser = Lineariser(tokenizer_of(MODELS["google-t5/t5-small"]), WIKITQ, seed=2)
        expected = lineariser.split(texts.SPLIT_FILES[0], True) + lineariser.split(texts.SPLIT_FILES[1], False)
        self.assertTrue(any(" <" in text for text, _ in expected))
        for added in [[], ADDED]:
            ours = self.tool(
                "load", MODELS["google-t5/t5-small"], "--data", WIKITQ, "--seed", 2, "--added-tokens", added
            )
            for name, pieces in MODELS.items():
                with self.subTest(name, added=added):
                    self.assert_examples(tokenizer_of(pieces, *added), expected, ours)

    def test_tables_in_bytes(self):
        data = texts.write_wikitq(self.folder / "wikitq")
        tokenizer = ByT5Tokenizer(extra_ids=0)
        for seed, limit in [(1, 1024), (2**40 + 1, 300), (3, 20)]:
            lineariser = Lineariser(tokenizer, data, seed, limit)
            expected = [pair for name in texts.SPLIT_FILES for pair in lineariser.split(name, "train" in name)]
            ours = self.tool("load", "bytes", "--data", data, "--seed", seed, "--table-max-length", limit)
            self.assert_examples(tokenizer, expected, ours)

    def test_awkward_texts(self):
        samples = mixtures(SCRAPS + MARKS)
        for pieces in MODELS.values():
            for added in [[], ADDED]:
                tokenizer = tokenizer_of(pieces, *added)
                for our in self.assert_encoding(tokenizer, pieces, added, samples):
                    theirs = tokenizer.decode(our["ids"], skip_special_tokens=True, clean_up_tokenization_spaces=False)
                    self.assertEqual(our["text"].split(), theirs.split())

    def test_awkward_bytes(self):
        tokenizer = ByT5Tokenizer(extra_ids=0)
        self.assert_encoding(tokenizer, "bytes", [], [sample + "a" for sample in mixtures(SCRAPS + MARKS, 500)])
        tokenizer.add_tokens(ADDED)
        self.assert_encoding(tokenizer, "bytes", ADDED, [*mixtures(SCRAPS, 500), "é <unk> </s> z"])
