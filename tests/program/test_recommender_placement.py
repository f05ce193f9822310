"""The placement matrix for bert4rec and kgat, scores included."""

import math
import shutil
import statistics
from pathlib import Path

import test_placement
from matrix import Matrix
from shop import ITEMS, TEST, TRAIN, USERS, VALID, Catalogue, ShopTest, write_shop
from support import log, needs_mpi
from test_placement import STEPS

KS = [1, 3, 10, 20]
SEVERAL_K = ["--topk", KS]


def mode(name):
    return ["--eval-args", {"split": {"LS": "valid_and_test"}, "order": "TO", "mode": name}]


def measure(ranking, wanted, k):
    ranks = [rank for rank, item in enumerate(ranking[:k], 1) if item in wanted]
    best = sum(1 / math.log2(rank + 2) for rank in range(min(k, len(wanted))))
    return {
        "recall": len(ranks) / len(wanted),
        "mrr": 1 / ranks[0] if ranks else 0,
        "ndcg": sum(1 / math.log2(rank + 1) for rank in ranks) / best,
        "hit": bool(ranks),
        "precision": len(ranks) / k,
    }


class Checks(Matrix):
    """Each recipe gives `epoch` in steps, `pauses`, `variants` of its flags, and `ranking`."""

    reference = test_placement.PlacementMatrix.reference

    def scores(self, run, split, *flags, **options):
        return self.result("eval", run, "--split", split, *flags, **options)["metrics"]

    def test_local_placements(self):
        reference = self.reference(*STEPS, *SEVERAL_K)
        validations = [line["step"] for line in log(reference) if "valid_ndcg@3" in line]
        self.assertEqual(validations, sorted({*range(self.epoch, 110, self.epoch), 110}))
        scores = self.scores(reference, "test")
        for number, placement in enumerate(self.placements()):
            with self.subTest(placement):
                found = self.result(*self.training(f"run{number}", *STEPS, *SEVERAL_K, *placement))["metrics"]
                self.assert_same_run(reference, self.folder / f"run{number}")
                self.assertEqual({name: found[name] for name in scores}, scores)

    def test_variants(self):
        for flags in [*self.variants, mode("uni5"), mode({"valid": "pop7", "test": "full"})]:
            flags = [*flags, "--steps", self.epoch + 3, "--overwrite"]
            self.assert_same_on([["--workers", 5], ["--workers", 2, "--threads", 3]], self.reference(*flags), flags)

    def test_pausing_and_resuming_elsewhere(self):
        for pause, placement in zip(self.pauses, reversed(self.placements())):
            self.assertEqual(log(self.train("run", *STEPS, *placement, "--stop-after", pause))[-1]["step"], pause)
        self.assert_same_run(self.reference(*STEPS), self.train("run", *STEPS, "--workers", 5))

    def test_extending_a_finished_run(self):
        """A run that ends inside an epoch validates there, which must leave no trace."""
        for steps, workers in [(3, 3), (self.epoch - 1, 2), (self.epoch, 5), (self.epoch + 2, 1), (3 * self.epoch, 3)]:
            run = self.train("run", "--steps", steps, "--workers", workers)
        self.assert_same_run(self.reference("--epochs", 3), run)

    @needs_mpi
    def test_mpi_ranks(self):
        reference = self.reference(*STEPS)
        self.assert_same_run(reference, self.train("three", *STEPS, ranks=3))
        self.train("mixed", *STEPS, "--stop-after", self.epoch - 2, "--workers", 2)
        self.train("mixed", *STEPS, "--stop-after", self.epoch + 2, "--workers", 16, ranks=3)
        self.assert_same_run(reference, self.train("mixed", *STEPS))
        self.assertEqual(self.scores("three", "test", ranks=3), self.scores("three", "test", "--workers", 1))

    def check_a_large_shop(self, *placement, ranks=0):
        """Enough users for evaluation and the graph to have many grains."""
        self.shop = self.folder / "large"
        write_shop(self.shop, users=401)
        flags = ["--batch", 1000, "--grain", 64, "--epochs", 2]
        self.assert_same_run(self.reference(*flags), self.train("run", *flags, *placement, ranks=ranks))

    def test_a_large_shop(self):
        self.check_a_large_shop("--workers", 5, "--micro-batch", 1)

    @needs_mpi
    def test_a_large_shop_over_mpi(self):
        self.check_a_large_shop(ranks=3)

    def test_each_user_counts_once(self):
        run = self.train("run", "--epochs", 3, "--workers", 3, *SEVERAL_K)
        catalogue, rows = Catalogue(run), []
        self.assertEqual(len(catalogue.users), 1 + USERS)
        for user, parts in zip(catalogue.users, catalogue.splits):
            seen, wanted = ([catalogue.items[i] for i in ids] for ids in (parts[TRAIN] + parts[VALID], parts[TEST]))
            if wanted:
                ranking = self.ranking(run, user, seen, wanted)
                rows.append({f"test_{name}@{k}": x for k in KS for name, x in measure(ranking, set(wanted), k).items()})
        scores = self.scores(run, "test", "--workers", 1)
        self.assertEqual(scores.keys(), rows[0].keys())
        for name, score in scores.items():
            self.assertAlmostEqual(score, statistics.fmean(row[name] for row in rows), places=6, msg=name)
        for placement in (["--workers", 3], ["--workers", 16, "--micro-batch", 1]):
            self.assertEqual(self.scores(run, "test", *placement), scores)

    def test_sampled_modes_are_easier_until_they_draw_every_item(self):
        def last_scores(name):
            return log(self.train(name, *mode(name), *SEVERAL_K, "--steps", 20))[-1]

        full = last_scores("full")
        for kind in ("uni", "pop"):
            self.assertEqual(last_scores(f"{kind}3000"), full)
            few = last_scores(f"{kind}2")
            self.assertEqual(few["valid_recall@3"], 1)
            self.assertTrue(full["valid_recall@1"] < few["valid_recall@1"] < 1, few)

    def predicted(self, run, *query):
        found = self.result("predict", run, *query, "--include-seen", "--top-k", ITEMS)
        return [entry["item"] for entry in found["items"]]


class Bert4Rec(Checks, ShopTest):
    recipe = "bert4rec"
    epoch = 25
    pauses = [1, 24, 25, 26, 50, 109]
    variants = [
        ["--loss-type", "bpr"],
        ["--hidden-size", 66, "--n-heads", 3, "--n-layers", 1, "--hidden-act", "swish", "--max-item-list-length", 23],
        ["--batch", 2, "--grain", 1, "--ft-ratio", 0, "--clip", 0.5],  # some batches have nothing to score
    ]

    def ranking(self, run, user, seen, wanted):
        """Evaluation loses the oldest item, and ranks seen items too."""
        return self.predicted(run, "--items", ",".join(seen[1:]))


class Kgat(Checks, ShopTest):
    recipe = "kgat"
    epoch = 10  # 7 steps on interactions, then 3 on triples
    pauses = [3, 7, 8, 10, 11, 17, 19, 20, 21, 109]
    variants = [
        ["--aggregator-type", "gcn", "--layers", [70], "--reg-weight", 0.1],
        ["--aggregator-type", "graphsage", "--layers", [8, 9, 5], "--kg-reverse-r", "--clip", 0.1],
    ]

    def ranking(self, run, user, seen, wanted):
        return [item for item in self.predicted(run, "--user", user) if item in wanted or item not in seen]

    def test_the_phases(self):
        phases = [line["phase"] for line in log(self.train("run")) if "phase" in line]
        self.assertEqual(phases, (["interactions"] * 7 + ["triples"] * 3) * 2)

    def test_validating_inside_an_epoch_leaves_its_attention_alone(self):
        runs = [self.train(f"every{n}", "--steps", 25, "--eval-every", n, "--patience", 0) for n in (0, 3)]
        self.assertEqual(*([line for line in log(run) if "loss" in line] for run in runs))

    def test_a_stored_run_of_each_format_opens_and_resumes(self):
        """Each was made with these flags and --stop-after 18, which is among the second epoch's triples."""
        flags = ["--steps", 30, "--embedding-size", 4, "--kg-embedding-size", 3, "--layers", [4]]
        direct, runs = log(self.train("direct", *flags)), list((Path(__file__).parent / "stored").glob("kgat-format-*"))
        self.assertTrue(runs)
        for stored in runs:
            run = shutil.copytree(stored, self.folder / stored.name)
            self.assertEqual(len(self.predicted(run, "--user", "u7")), ITEMS)
            for name, score in self.scores(run, "valid", "--data", self.shop).items():
                self.assertAlmostEqual(score, direct[10][name], places=4)
            for resumed, unbroken in zip(log(self.train(run, *flags)), direct, strict=True):
                name = "loss" if "loss" in unbroken else "valid_ndcg@10"
                self.assertAlmostEqual(resumed[name], unbroken[name], places=4)
            self.assertIn("Resuming after step 18", self.last.stderr)
