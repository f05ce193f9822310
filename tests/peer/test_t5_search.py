"""T5's answers against those of transformers' `generate`. LOCKSTEP_FULL_SIZE=1 takes 100 whole questions."""

import json
import os
import unittest

import machine
import torch
import transformers
from support import ProgramTest
from texts import pairs, write_pairs, write_task

WIKITQ = machine.DATA / "wikitq"
QUESTIONS, INPUT_TOKENS, ANSWER_TOKENS = (100, 1024, 32) if os.environ.get("LOCKSTEP_FULL_SIZE") else (8, 128, 24)


def squeezed(text):
    """The decoders differ in the spaces that they put before punctuation, and ours leaves out a byte of 0."""
    return "".join(text.replace("\0", "").split())


class Search(ProgramTest):
    def setUp(self):
        super().setUp()
        machine.be_frugal()

    def test_the_rules_on_a_half_trained_model(self):
        """Its answers end at all lengths, so that the pool and the rule for stopping matter."""
        task, texts = write_task(self.folder / "task"), [text for text, _ in pairs(24, 7)]
        data = write_pairs(self.folder / "new.jsonl", [[text] for text in texts], ["input"])
        self.call("train", "t5", "--preset", "tiny", "--data", task, "--out", "run", "--steps", 70, "--eval-every", 0)
        model = transformers.T5ForConditionalGeneration.from_pretrained(self.folder / "run").eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder / "run")
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        for beams, penalty, limit in [
            (1, 1, 16),
            (2, 1, 16),
            (4, 1, 16),
            (4, 1, 4),
            (4, 0, 16),
            (7, 2.5, 40),
            (3, -1, 16),
        ]:
            with self.subTest(beams=beams, penalty=penalty, limit=limit):
                flags = f"--beams {beams} --top-k {beams} --length-penalty {penalty} --generation-max-length {limit}"
                lines = self.call("predict", "run", "--data", data, "--json", *flags.split()).stdout.splitlines()
                ours = [answer for line in lines for answer in json.loads(line)["answers"]]
                rules = {"num_beams": beams, "num_return_sequences": beams, "length_penalty": penalty}
                theirs = model.generate(
                    **batch, **rules, max_length=limit, return_dict_in_generate=True, output_scores=True
                )
                their_texts = tokenizer.batch_decode(theirs.sequences, skip_special_tokens=True)
                self.assertEqual([squeezed(answer["text"]) for answer in ours], list(map(squeezed, their_texts)))
                if beams > 1:
                    scores = torch.tensor([answer["score"] for answer in ours])
                    torch.testing.assert_close(scores, theirs.sequences_scores, rtol=1e-4, atol=1e-5)

    @unittest.skipUnless(WIKITQ.exists(), "no WikiTableQuestions")
    def test_four_beams_of_the_published_models(self):
        data = ["--data", WIKITQ, "--max-train-samples", 1, "--max-eval-samples", QUESTIONS]
        data += ["--input-max-length", INPUT_TOKENS, "--generation-max-length", ANSWER_TOKENS]
        for name in ["google-t5/t5-small", "google/flan-t5-small"]:
            untrained = ["--optimizer", "adafactor", "--stop-after", 0, "--overwrite"]
            self.call("train", "t5", "--model", name, "--out", "run", *data, *untrained)
            scores = self.result("eval", "run", "--predictions", "answers.json")["metrics"]
            ours = [row["prediction"] for row in json.loads((self.folder / "answers.json").read_text())]
            shown = self.call("load", "run/spiece.model", *data, program="text-tool").stdout.splitlines()
            inputs = [row["input"] for row in map(json.loads, shown[1:]) if row["split"] == 1]

            model = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            order, theirs = sorted(range(QUESTIONS), key=lambda i: len(inputs[i])), {}
            for group in (order[first : first + 8] for first in range(0, QUESTIONS, 8)):
                batch = tokenizer.pad({"input_ids": [inputs[i] for i in group]}, return_tensors="pt")
                found = model.generate(**batch, num_beams=4, max_length=ANSWER_TOKENS)
                theirs.update(zip(group, tokenizer.batch_decode(found, skip_special_tokens=True), strict=True))
            unlike = [(text, theirs[i]) for i, text in enumerate(ours) if squeezed(text) != squeezed(theirs[i])]
            print(f"{name}: {len(ours) - len(unlike)} of {QUESTIONS} answers are the same; {scores}")
            self.assertEqual(len(ours), QUESTIONS)
            self.assertGreater(len(set(ours)), QUESTIONS / 4)
            self.assertLessEqual(len(unlike), 0.02 * QUESTIONS, unlike)
