"""bert4rec and kgat against RecBole's own classes in float64, from the same weights and draws, with dropout off."""

import importlib.util
import itertools
import unittest
from unittest import mock

import machine
import torch
from draws import Step
from gradients import gradient_errors
from safetensors.torch import load_file, save_file
from shop import ShopTest
from support import checkpoints, log

if not importlib.util.find_spec("recbole"):
    raise unittest.SkipTest("this needs the Python of scripts/python-environment")

from rescore import TOLERANCE, Twin, both_scores

MOVIELENS = machine.DATA / "ml-100k"
# The weights stay as they are, and SGD's moment is the gradient.
FROZEN = ["--optimizer", "sgd", "--lr", 0, "--momentum", 1e-20, "--eval-every", 0]


class Checks:
    """What both recipes must pass. Each gives `no_dropout`, and `loss`, which is RecBole's for one of our steps."""

    def setUp(self):
        super().setUp()
        machine.be_frugal()
        self.addCleanup(torch.set_default_dtype, torch.float32)
        self.names = (f"run{number}" for number in itertools.count())

    def twin(self, run):
        torch.set_default_dtype(torch.float32)
        twin = Twin(run, self.shop)
        torch.set_default_dtype(torch.float64)
        twin.model.double()
        return twin

    def frozen(self, flags):
        """Flags that hold still after a little training, so that no bias is 0 and no gain is 1."""
        start = self.train(next(self.names), *flags, "--steps", 12, "--eval-every", 0)
        return [*flags, *FROZEN, "--init-from", start, "--workers", 3]

    def check_gradients(self, flags, steps):
        flags, name, worst = self.frozen([*flags.split(), *self.no_dropout]), next(self.names), 0
        twin = self.twin(self.train(name, *flags, "--stop-after", 0))
        for step in range(1, max(steps) + 1):
            twin.model.zero_grad()
            loss = self.loss(twin, step)
            if step in steps:
                loss.backward()
                run = self.train(name, *flags, "--stop-after", step)
                ours, line = load_file(checkpoints(run)[-1]), log(run)[step - 1]
                theirs = {key: p.grad for key, p in twin.model.named_parameters() if p.grad is not None}
                errors, whole = gradient_errors(ours, theirs)
                self.assertLess(max(errors.values()), 1e-4, (step, errors))
                self.assertAlmostEqual(line["grad_norm"] / whole, 1, places=5)
                self.assertAlmostEqual(line["loss"] / loss.item(), 1, places=5)
                worst = max(worst, *errors.values())
        print(f"{self.recipe}: the worst tensor's error is {worst:.1e}")

    def follow_adam(self, flags, steps):
        flags = [*flags.split(), *self.no_dropout, "--steps", steps, "--eval-every", 0, "--workers", 3]
        name = next(self.names)
        twin = self.twin(self.train(name, *flags, "--stop-after", 0))
        run = self.train(name, *flags)
        optimizer, gaps = torch.optim.Adam(twin.model.parameters(), twin.settings["lr"]), []
        for line in log(run)[:steps]:
            optimizer.zero_grad()
            loss = self.loss(twin, line["step"])
            loss.backward()
            optimizer.step()
            gaps.append(abs(loss.item() - line["loss"]))
        print(f"{self.recipe}: over {steps} steps the losses part by {max(gaps):.1e} at most")
        self.assertLess(max(gaps), 1e-4)
        return twin, optimizer, load_file(checkpoints(run)[-1])

    def check_slopes(self, flags, step, keys):
        """RecBole cannot draw our dropout, but a step's is fixed, so the loss can be probed along the gradient."""
        flags = [*self.frozen(flags.split()), "--steps", step]
        run = self.train(next(self.names), *flags)
        flags[flags.index("--init-from") + 1] = "moved.safetensors"
        for key in keys:
            gradient, losses = load_file(checkpoints(run)[-1])[f"first_moment/{key}"], []
            for sign in (1, -1):
                weights = load_file(run / "model.safetensors")
                weights[key] += sign * 0.002 * gradient / gradient.norm()
                save_file(weights, self.folder / "moved.safetensors")
                losses.append(log(self.train(next(self.names), *flags))[step - 1]["loss"])
            self.assertAlmostEqual((losses[0] - losses[1]) / 0.004 / float(gradient.norm()), 1, delta=0.02, msg=key)

    def check_scores(self, *flags, data=None):
        scores = both_scores(self.train(next(self.names), *flags, data=data), data or self.shop)
        worst = max(abs(ours - theirs) for ours, theirs in scores.values())
        print(f"{self.recipe}: {len(scores)} scores differ by {worst:.1e} at most")
        self.assertLess(worst, TOLERANCE, scores)
        self.assertGreater(scores["test_recall@10"][0], 0)

    def test_scores(self):
        self.check_scores("--steps", 57, "--topk", "[1,3,10,20]")

    def test_scores_with_a_filter_and_one_split_for_all_users(self):
        split = "{'split': {'RS': [6,2,2]}, 'order': 'TO', 'group_by': 'none'}"
        self.check_scores("--steps", 30, "--eval-args", split, "--user-inter-num-interval", "[8,inf)")

    @unittest.skipUnless(MOVIELENS.exists(), "no ml-100k")
    def test_scores_on_movielens(self):
        self.check_scores("--steps", 8, "--batch", 512, "--grain", 64, data=MOVIELENS)


class Bert4Rec(Checks, ShopTest):
    recipe = "bert4rec"
    no_dropout = ["--hidden-dropout-prob", 0, "--attn-dropout-prob", 0]

    def loss(self, twin, number):
        """RecBole does the masking. Only its dice are ours."""
        step = Step(twin.settings, [len(twin.training)], number)
        batch = twin.training[torch.tensor(step.samples)]
        chances, negatives = [step.uniform(0, 0, 0)], []
        only_last = chances[0] < twin.settings["ft-ratio"]
        for sample, items, length in zip(step.samples, batch["item_id_list"].tolist(), batch["item_length"].tolist()):
            for place in [length - 1] if only_last else range(length):
                chances += [] if only_last else [step.uniform(1, sample, place)]
                if only_last or chances[-1] < twin.settings["mask-ratio"]:
                    for site in itertools.count(2):
                        negatives.append(step.id_below(twin.model.n_items, site, sample, place))
                        if negatives[-1] not in items:
                            break
        with mock.patch("recbole.data.transform.random") as dice:
            dice.random.side_effect, dice.randint.side_effect = chances, negatives
            batch = twin.loaders[0].transform(twin.training, batch)
        self.assertEqual((dice.random.call_count, dice.randint.call_count), (len(chances), len(negatives)))
        return twin.model.calculate_loss(batch)

    def test_gradient_check(self):
        for loss, only_last in itertools.product(["ce", "bpr"], [0, 1]):
            with self.subTest(loss=loss, only_last=only_last):
                self.check_gradients(f"--loss-type {loss} --ft-ratio {only_last} --initializer-range 0.3", [1, 2])

    def test_gradients_of_other_shapes_and_activations(self):
        for flags in [
            "--hidden-size 64 --inner-size 256 --max-item-list-length 50 --batch 100 --grain 16",
            "--hidden-act relu --n-layers 1 --n-heads 1 --mask-ratio 0.5",
            "--hidden-act swish --n-layers 3 --n-heads 3 --hidden-size 21 --inner-size 19 --grain 5",
            "--hidden-act tanh --layer-norm-eps 0.01 --max-item-list-length 19",
            "--hidden-act sigmoid --n-heads 16",
        ]:
            with self.subTest(flags):
                self.check_gradients(flags, [1, 2, 3, 4])

    def test_adam(self):
        for loss in ("ce", "bpr"):
            self.follow_adam(f"--loss-type {loss} --lr 0.003", 55)

    def test_dropout_gradient_matches_the_slope_of_its_own_loss(self):
        keys = [f"trm_encoder.layer.{n}.multi_head_attention.{k}.weight" for n in (0, 1) for k in ("key", "value")]
        self.check_slopes("--initializer-range 0.3 --attn-dropout-prob 0.5", 1, ["item_embedding.weight", *keys])


class Kgat(Checks, ShopTest):
    """An epoch has 7 steps on interactions, then 3 on triples."""

    recipe = "kgat"
    no_dropout = ["--mess-dropout", 0]

    def loss(self, twin, number):
        model, triples = twin.model, twin.catalogue.triples
        counts = [len(twin.training), len(triples)]
        if number > 1 and Step(twin.settings, counts, number - 1).ends_epoch:
            with torch.no_grad():
                model.update_attentive_A()
        model.A_in = model.A_in.double()
        step = Step(twin.settings, counts, number)
        table, head, tail, count = [
            (twin.training.inter_feat, "user_id", "item_id", model.n_items),
            (twin.training.kg_feat, "head_id", "tail_id", model.n_entities),
        ][step.phase]
        known, batch = set(zip(table[head].tolist(), table[tail].tolist())), table[torch.tensor(step.samples)]

        def stranger(sample, node):
            draws = (step.id_below(count, 0, sample, draw) for draw in itertools.count())
            return next(other for other in draws if (node, other) not in known)

        batch[f"neg_{tail}"] = torch.tensor(list(map(stranger, step.samples, batch[head].tolist())))
        return model.calculate_kg_loss(batch) if step.phase else model.calculate_loss(batch)

    def assert_attention(self, saved, model, tolerance):
        theirs = model.A_in.coalesce().values()
        error = float(((saved["state/attention"].flatten() - theirs) / theirs).abs().max())
        print(f"kgat: the worst attention weight's error is {error:.1e}")
        self.assertLess(error, tolerance)

    def test_gradient_check(self):
        """Both phases, their short last batches, and the first step under a rebuilt attention."""
        for aggregator, layers in itertools.product(["bi", "gcn", "graphsage"], ["[12]", "[9,17]", "[12,8,5]"]):
            with self.subTest(aggregator=aggregator, layers=layers):
                flags = f"--aggregator-type {aggregator} --layers {layers} --reg-weight 0.5"
                self.check_gradients(flags, [1, 7, 8, 10, 11])

    def test_gradients_of_other_shapes(self):
        self.check_gradients("--batch 2 --grain 1 --layers [8,8,8] --reg-weight 0.1", [1, 2])  # part of the graph
        flags = "--embedding-size 64 --kg-embedding-size 64 --layers [64] --batch 2048 --grain 256 --kg-reverse-r"
        self.check_gradients(flags, [1, 2, 3])

    def test_attention(self):
        twin = self.twin(run := self.train("run", "--stop-after", 0))
        self.assert_attention(load_file(checkpoints(self.train("run", "--stop-after", 9))[-1]), twin.model, 1e-6)
        self.train("run")
        saved = load_file(checkpoints(run)[-1])
        twin.model.load_state_dict({key: saved[f"weights/{key}"] for key in twin.model.state_dict()})
        with torch.no_grad():
            twin.model.update_attentive_A()
        self.assert_attention(saved, twin.model, 1e-5)

    def test_adam(self):
        twin, optimizer, saved = self.follow_adam("--reg-weight 0.1", 38)
        parameters = dict(twin.model.named_parameters())
        self.assertEqual(saved["updates"].tolist(), [int(optimizer.state[p]["step"]) for p in parameters.values()])
        for key, weights in parameters.items():
            self.assertLess((saved[f"weights/{key}"] - weights).norm() / weights.norm(), 1e-4, key)
        self.assert_attention(saved, twin.model, 1e-4)

    def test_dropout_gradient_matches_the_slope_of_its_own_loss(self):
        keys = ["user_embedding.weight", "entity_embedding.weight"]
        self.check_slopes("--mess-dropout 0.4", 1, keys + [f"aggregator_layers.{n}.W1.weight" for n in (0, 1)])

    def test_scores_with_seen_items_ranked(self):
        self.check_scores("--steps", 30, "--repeatable", "--aggregator-type", "graphsage", "--kg-reverse-r")
