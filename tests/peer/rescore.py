"""RecBole's scores for one of our runs. Use the Python of scripts/python-environment.

    rescore.py RUN [FOLDER]

RecBole reads the atomic files in FOLDER, by default the run's own, and filters, numbers and splits them. It is given
only the order of the rows and the weights. The exit status is 1 unless all scores agree to four decimals.
LOCKSTEP_BUILD names the build that computes ours.
"""

import collections
import json
import subprocess
import sys
from pathlib import Path

import torch
import upstream
from recbole.data import create_dataset
from recbole.utils import FeatureSource, FeatureType
from safetensors.torch import load_file

sys.path.append(str(Path(__file__).parents[1] / "program"))
from shop import TEST, TRAIN, VALID, Catalogue  # noqa: E402
from support import BUILD  # noqa: E402

MODELS = {"bert4rec": "BERT4Rec", "kgat": "KGAT"}
SAME_KEYS = """n-layers n-heads hidden-size inner-size hidden-dropout-prob attn-dropout-prob hidden-act layer-norm-eps
    mask-ratio ft-ratio embedding-size kg-embedding-size layers mess-dropout reg-weight aggregator-type kg-reverse-r
    val-interval filter-inter-by-user-or-item user-inter-num-interval item-inter-num-interval entity-kg-num-interval
    relation-kg-num-interval metrics topk repeatable""".split()
TOLERANCE = 5e-5


def recbole_keys(ours):
    keys = {key.replace("-", "_"): ours[key] for key in SAME_KEYS if key in ours}
    keys |= {
        "eval_args": ours["eval-args"] | {"order": "TO"},
        "rm_dup_inter": None if ours["rm-dup-inter"] == "none" else ours["rm-dup-inter"],
        "valid_metric": ours["best-metric"],
        "metric_decimal_place": 12,
        "load_col": {"inter": ["user_id", "item_id", "rating", "timestamp"]},
    }
    keys["load_col"] |= {side: [f"{side}_id"] for side in ("user", "item") if ours[f"load-{side}s"]}
    if "loss-type" not in ours:
        keys["load_col"] |= {"kg": "*", "link": "*"}
        return keys | {"eval_batch_size": 1 << 20}  # counts scores, not users
    if ours["loss-type"] == "bpr":
        keys["train_neg_sample_args"] = {"distribution": "uniform", "sample_num": 1}
    length = ours["max-item-list-length"]
    return keys | {"loss_type": ours["loss-type"].upper(), "MAX_ITEM_LIST_LENGTH": length, "eval_batch_size": 256}


class Twin:
    """A run, rebuilt from RecBole's classes."""

    def __init__(self, run, folder):
        record = json.loads((run / "run.json").read_text())
        self.settings, self.catalogue = record["experiment"], Catalogue(run)
        self.config = upstream.configure(MODELS[record["recipe"]], folder, recbole_keys(self.settings))
        dataset = create_dataset(self.config)
        self.check_ids(dataset)
        self.impose_order(dataset)
        self.trainer, self.loaders = upstream.assemble(self.config, dataset)
        self.model, self.training = self.trainer.model, self.loaders[TRAIN]._dataset
        self.model.load_state_dict(load_file(run / "model.safetensors"), strict=True)

    def check_ids(self, dataset):
        assert list(dataset.field2id_token["user_id"]) == self.catalogue.users, "the users' ids differ"
        assert list(dataset.field2id_token["item_id"]) == self.catalogue.items, "the items' ids differ"
        if self.catalogue.triples:
            triples = dataset.kg_feat[["head_id", "relation_id", "tail_id"]].values.tolist()
            assert triples == self.catalogue.triples, "the triples differ"

    def impose_order(self, dataset):
        """RecBole's times are float32, and its shuffle differs, so each row's time becomes its place in our order."""
        rows = [row for split in (TRAIN, VALID, TEST) for row in self.catalogue.rows(split)]
        assert len(rows) < 1 << 24, "float32 cannot order this many rows"
        theirs = list(zip(dataset.inter_feat["user_id"].tolist(), dataset.inter_feat["item_id"].tolist()))
        assert sorted(theirs) == sorted(rows), "the interactions differ"
        places = collections.defaultdict(list)
        for place, row in enumerate(rows):
            places[row].append(float(place))
        dataset.inter_feat["timestamp"] = [places[row].pop() for row in theirs]
        dataset.set_field_property("timestamp", FeatureType.FLOAT, FeatureSource.INTERACTION, 1)

    @torch.no_grad()
    def scores(self):
        if self.catalogue.triples:
            self.model.update_attentive_A()
        return {
            f"{name}_{metric}": float(score)
            for name, loader in [("valid", self.loaders[VALID]), ("test", self.loaders[TEST])]
            for metric, score in (self.trainer.evaluate(loader, load_best_model=False) or {}).items()
        }


def both_scores(run, folder):
    """Name to our score and RecBole's."""
    theirs, ours = Twin(run, folder).scores(), {}
    for split in sorted({name.split("_")[0] for name in theirs}):
        command = [BUILD / "lockstep", "eval", run, "--data", folder, "--split", split, "--json", "--quiet"]
        ours |= json.loads(subprocess.check_output(command))["metrics"]
    assert ours and ours.keys() == theirs.keys(), "the metrics differ"
    return {name: (ours[name], theirs[name]) for name in theirs}


def main(run, folder=None):
    folder = Path(folder or (Path(run) / "data-path.txt").read_text().strip())
    scores = both_scores(Path(run), folder if folder.is_dir() else folder.parent)
    print(f"{'':20}{'lockstep':>10}{'RecBole':>10}")
    for name, (ours, theirs) in scores.items():
        print(f"{name:20}{ours:10.6f}{theirs:10.6f}")
    worst = max(abs(ours - theirs) for ours, theirs in scores.values())
    print(f"The largest difference is {worst:.1e}.")
    return int(worst >= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else __doc__)
