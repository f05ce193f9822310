"""t5 against transformers: small random models in float64, and the published ones."""

import json
import random

import machine
import numpy as np
import torch
import transformers
from gradients import gradient_errors, gradients_of
from safetensors.torch import load_file, save_file
from support import WORDS, ProgramTest, checkpoints, log
from transformers.optimization import Adafactor

PUBLISHED = ["google-t5/t5-small", "google/flan-t5-small"]
SMALL = {"vocab_size": 259, "d_model": 24, "d_kv": 8, "num_heads": 3, "d_ff": 40, "num_layers": 2}
PLAIN = ["--dropout", 0, "--generate", "false"]
TOWNS = ["oslo", "lima", "perth", "turin", "quito", "accra", "kyoto", "leeds", "tunis"]


def made_up_pairs(lengths):
    chance = random.Random(1)
    return [[" ".join(chance.choices(WORDS, k=200))[:count].strip() for count in pair] for pair in lengths]


def table_question(rows, column):
    cells = [(TOWNS[row], str(1990 + row * 7 % 23), f"{row * 37 % 11} goals") for row in range(rows)]
    table = " ".join(f"row {number} : {' | '.join(row)}" for number, row in enumerate(cells, 1))
    question = ["which towns are listed first?", "what are the first years?", "what were the first scores?"][column]
    answer = ", ".join(row[column] for row in cells[: 1 + rows // 3])
    return f"{question} ; structured knowledge: col : town | year | score {table}", answer


def batch_of(tokenizer, pairs):
    inputs, targets = zip(*pairs)
    batch = tokenizer(list(inputs), text_target=list(targets), padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == 0] = -100
    return batch


class T5(ProgramTest):
    def setUp(self):
        super().setUp()
        machine.be_frugal()

    def fit(self, out, model, pairs, *flags, **options):
        """Each step's batch is all the pairs."""
        data = self.write("pairs.jsonl", "".join(json.dumps({"input": i, "target": t}) + "\n" for i, t in pairs))
        words = ["--model", model, "--data", data, "--valid-data", data, "--batch", len(pairs), "--overwrite"]
        self.call("train", "t5", "--out", out, *words, *PLAIN, *flags, **options)
        return self.folder / out

    def random_model(self, name, **changes):
        sizes = SMALL | changes | {"model_type": "t5", "decoder_start_token_id": 0}
        torch.manual_seed(0)
        model = transformers.T5ForConditionalGeneration(transformers.T5Config.from_dict(dict(sizes))).eval()
        if not sizes.get("tie_word_embeddings", True):
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 5)
        for weight_name, weight in model.named_parameters():
            if "layer_norm" in weight_name or "attention_bias" in weight_name:
                weight.data += torch.randn_like(weight) / 4
        folder = self.write(f"{name}/config.json", json.dumps(sizes)).parent
        save_file({key: value.data for key, value in model.named_parameters()}, folder / "model.safetensors")
        transformers.ByT5Tokenizer(extra_ids=0).save_pretrained(folder)
        return folder, model.double()

    def check_gradient(self, folder, model, pairs, *flags):
        """With next to no momentum, SGD's moment is the gradient."""
        sgd = ["--optimizer", "sgd", "--lr", 0, "--momentum", 1e-20, "--clip", 0, "--steps", 2, "--stop-after", 1]
        run = self.fit("run", folder, pairs, *sgd, *flags)
        model.zero_grad()
        loss = model(**batch_of(transformers.ByT5Tokenizer(extra_ids=0), pairs)).loss
        loss.backward()
        ours = load_file(checkpoints(run)[-1])
        errors, whole = gradient_errors(ours, gradients_of(model))
        print(f"{folder.name}: the worst tensor's error is {max(errors.values()):.1e}")
        self.assertLess(max(errors.values()), 1e-4, errors)
        self.assertAlmostEqual(log(run)[0]["loss"] / loss.item(), 1, places=5)
        self.assertAlmostEqual(log(run)[0]["grad_norm"] / whole, 1, places=4)

    def test_gradient_check(self):
        pairs = made_up_pairs([(190, 3), (1, 40), (70, 1), (33, 140), (8, 8)])
        flan = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "d_kv": 20, "num_decoder_layers": 3}
        buckets = {"relative_attention_num_buckets": 12, "relative_attention_max_distance": 40, "num_layers": 1}
        for name, changes, flags in [
            ("t5", {}, ["--workers", 3]),
            ("flan", flan, ["--recompute", "on"]),
            ("buckets", buckets, ["--grain", 2]),
        ]:
            self.check_gradient(*self.random_model(name, **changes), pairs, "--generation-max-length", 200, *flags)

    def test_1_and_9_target_tokens_weigh_1_to_9(self):
        folder, model = self.random_model("weighted")
        pairs = [("the first", ""), ("the second", "8 + end.")]
        tokenizer = transformers.ByT5Tokenizer(extra_ids=0)
        self.assertEqual([len(tokenizer(target).input_ids) for _, target in pairs], [1, 9])
        short, long = (model(**batch_of(tokenizer, [pair])).loss.item() for pair in pairs)
        for placement in [["--workers", 2], ["--workers", 1, "--micro-batch", 1], ["--workers", 1]]:
            self.check_gradient(folder, model, pairs, *placement)
            self.assertAlmostEqual(log(self.folder / "run")[0]["loss"], (short + 9 * long) / 10, places=5)

    def test_logits_and_ten_adafactor_steps_of_the_published_models(self):
        pairs = [table_question(9, 0), table_question(2, 1), table_question(3, 2)]
        for name in PUBLISHED:
            model = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
            batch = batch_of(transformers.AutoTokenizer.from_pretrained(name), pairs)
            flags = ["--optimizer", "adafactor", "--lr", 1e-4, "--steps", 10, "--eval-every", 0]
            self.fit("first", name, pairs, *flags, "--stop-after", 1, "--device", "cpu", program="lockstep-logits")
            with torch.no_grad():
                theirs = model(**batch).logits[batch["labels"] >= 0].flatten()
            ours = np.concatenate([np.fromfile(self.folder / f"0-{i}.logits", np.float32) for i in range(len(pairs))])
            error = float((torch.from_numpy(ours) - theirs).double().norm() / theirs.double().norm())
            print(f"{name}: the logits' error is {error:.1e}")
            self.assertLess(error, 1e-4)

            losses = [line["loss"] for line in log(self.fit("ten", name, pairs, *flags)) if "loss" in line]
            errors = [abs(a - b) for a, b in zip(losses, self.ten_losses(model, batch), strict=True)]
            print(f"{name}: the loss falls from {losses[0]:.3f} to {losses[-1]:.3f}, within {max(errors):.1e}")
            self.assertLess(losses[-1], 0.8 * losses[0])
            self.assertLess(max(errors), 1e-3)

    def ten_losses(self, model, batch):
        optimizer = Adafactor(model.parameters(), lr=1e-4, scale_parameter=False, relative_step=False)
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, 10)
        for step in range(1, 11):
            optimizer.zero_grad()
            loss = model(**batch).loss
            yield loss.item()
            if step < 10:  # no loss shows the last update
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
                optimizer.step()
                schedule.step()
