"""The recommenders' files and RecBole's commands."""

import json
import random

from support import ProgramTest

RECBOLE_YAML = """\
# dataset config
field_separator: "\\t"
seq_separator: " "
USER_ID_FIELD: user_id
ITEM_ID_FIELD: item_id
RATING_FIELD: rating
TIME_FIELD: timestamp
NEG_PREFIX: neg_
ITEM_LIST_LENGTH_FIELD: item_length
LIST_SUFFIX: _list
MAX_ITEM_LIST_LENGTH: 10
POSITION_FIELD: position_id
load_col:
    inter: [user_id, item_id, rating, timestamp]
user_inter_num_interval: "[5,inf)"
val_interval:
    rating: "[2,inf)"

# model config
embedding_size: 64
hidden_size: 16
inner_size: 32
layer_norm_eps: 1e-12
loss_type: 'CE'

# training and evaluation
gpu_id: '0,1,2'
multi_gpus: True
show_progress: False
epochs: 2
train_batch_size: 256
eval_batch_size: 4096
learner: adam
learning_rate: 0.01
train_neg_sample_args: ~
clip_grad_norm: {'max_norm': 5, 'norm_type': 2}
eval_step: 2
stopping_step: 3
eval_args:
    split: {'LS': 'valid_and_test'}
    group_by: user
    order: TO
    mode: full
metrics: ["Recall", "MRR", "NDCG"]
topk: [5, 10]
valid_metric: NDCG@10
"""


def interactions():
    chance = random.Random(1)
    return [[int(chance.random() * n) for n in (30, 40, 5, 10**9)] for _ in range(600)]


def table(header, rows, separator="\t", ending="\n"):
    return "".join(separator.join(map(str, row)) + ending for row in [header.split(), *rows])


class RecommenderInput(ProgramTest):
    def setUp(self):
        super().setUp()
        header = "user_id:token item_id:token rating:float timestamp:float"
        self.data = self.write("sets/films/films.inter", table(header, interactions())).parent
        self.triples = [[f"e{i % 40}", f"r{i % 3}", f"e{i * 7 % 60}"] for i in range(100)]
        self.write("sets/films/films.kg", table("head_id:token relation_id:token tail_id:token", self.triples))
        self.write("sets/films/films.link", table("item_id:token entity_id:token", [[i, f"e{i}"] for i in range(40)]))

    def tiny(self, recipe, out, *flags, data=None):
        return ["train", recipe, "--data", data or self.data, "--preset", "tiny", "--steps", 2, "--out", out, *flags]

    def test_a_recbole_command_equals_ours(self):
        self.write("my.yaml", RECBOLE_YAML)
        command = "train --nproc_per_node=3 --model=BERT4Rec --dataset=films --data_path sets --config_files my.yaml"
        said = self.call(*command.split()).stderr
        for phrase in ["--nproc_per_node 3, but 0 GPUs", "names a GPU that is not here", "embedding_size"]:
            self.assertIn(phrase, said)
        run = self.folder / "runs/bert4rec-films"
        epoch = json.loads((run / "run.json").read_text())["experiment"]["steps"] // 2
        ours = (
            "train bert4rec --data sets/films --out ours --max-item-list-length 10 --hidden-size 16 --inner-size 32 "
            f"--epochs 2 --batch 256 --lr 0.01 --clip 5 --eval-every {2 * epoch} --patience 4 --best-metric ndcg@10 "
            "--topk [10,5] --metrics [ndcg,mrr,recall] --user-inter-num-interval [5,inf) "
            "--val-interval {'rating':'[2,inf)'}"
        )
        self.call(*ours.split())
        self.assert_same_run(run, self.folder / "ours")
        self.assertIn("test_recall@3", self.result("eval", run, "--split", "test", "--topk", 3)["metrics"])

    def test_the_files_may_name_the_model_and_the_data(self):
        self.write("a.yaml", "model: BERT4Rec\ndataset: films\ndata_path: sets/\nlayers: [8]\nstopping_step: 1\n")
        self.write("b.yaml", "model: KGAT\nlayers:\n  - 8\n  - 4\ncheckpoint_dir: saved\nMAX_ITEM_LIST_LENGTH: 9\n")
        self.call("train", "--config_files=a.yaml b.yaml", "--preset", "tiny", "--steps", 1, "--patience", 7)
        record = json.loads((self.folder / "saved/kgat-films/run.json").read_text())
        self.assertEqual(record["recipe"], "kgat")
        self.assertEqual([record["experiment"][key] for key in ["layers", "patience"]], [[8, 4], 7])
        self.call("train", "-m", "kgat", "-d", "films", "--data_path=sets", "--preset", "tiny", "--steps", 1)

    def test_models_share_only_the_default_checkpoint_dir(self):
        for recipe, folder, run in [
            ("kgat", "saved", "saved/kgat-films"),
            ("bert4rec", "saved/", "saved/bert4rec-films"),
            ("kgat", "mine", "mine"),
        ]:
            self.call("train", recipe, "--data", self.data, "--steps", 1, "--checkpoint_dir", folder)
            self.assertTrue((self.folder / run / "run.json").exists())

    def test_the_stronger_name_of_the_data_wins(self):
        self.write("sets/few/few.inter", table("user_id item_id timestamp rating", interactions()[:300]))
        self.write("data.yaml", "data: sets/films\n")
        self.write("set.yaml", "dataset: films\ndata_path: sets\n")
        start = ["train", "bert4rec", "--preset", "tiny", "--steps", 1]
        for flags in [
            "--config_files data.yaml --dataset few --data_path sets",
            "--config_files set.yaml --data sets/few",
            "--data sets/few --dataset few --data_path sets",
            "--data sets/few --dataset few",
            "--data sets --dataset few",
        ]:
            self.assertIn("predict runs/bert4rec-few", self.call(*start, *flags.split()).stderr)
        for flags in ["--dataset few", "--dataset few --data_path sets", "--data_path elsewhere"]:
            self.refused([*start, "--data", "sets/films", *flags.split()], "name different data")

    def test_a_wrong_separator_is_named(self):
        data = self.write("hashes.csv", table("user item rating time", interactions(), "#"))
        for separator in ",@":
            flag = f"--field_separator={separator}"
            self.refused(self.tiny("bert4rec", "run", flag, data=data), f"--field_separator {separator}")

    def test_a_csv_equals_the_atomic_file(self):
        text = "\ufeff" + table("userId movieId rating timestamp", interactions(), ",", "\r\n")
        self.call(*self.tiny("bert4rec", "atomic"))
        self.call(*self.tiny("bert4rec", "csv", data=self.write("other/ratings.csv", text)))
        self.assert_same_run(self.folder / "atomic", self.folder / "csv")

    def test_the_row_names_of_r_are_not_ids(self):
        def from_r(header, rows, quote='"'):
            named = ([f"{quote}{number}{quote}", *row] for number, row in enumerate(rows, 1))
            return table(" ".join(quote + title + quote for title in header.split()), named, " ")

        flags, users = ["--load-users", "--val-interval", "{'age':'[0,50)'}"], [[29 - i, 2 * i] for i in range(30)]
        self.write("sets/films/films.user", table("user_id age", users))
        self.call(*self.tiny("bert4rec", "clean", *flags))
        self.write("sets/films/films.inter", from_r("user_id item_id rating timestamp", interactions()))
        self.write("sets/films/films.user", from_r("user_id age", users))
        self.call(*self.tiny("bert4rec", "r", *flags))
        self.assert_same_run(self.folder / "clean", self.folder / "r")
        self.write("sets/films/films.user", from_r("user_id age", users, ""))
        self.refused(self.tiny("bert4rec", "bare", "--load-users"), "films.user, line 1", "row.names = FALSE")

    def test_files_that_were_saved_differently_still_join(self):
        self.call(*self.tiny("kgat", "clean"))
        self.write("sets/films/films.kg", table("HEAD_ID RELATION_ID TAIL_ID", self.triples, ";", "\r\n"))
        self.call(*self.tiny("kgat", "mixed", "--field_separator=\\t"))
        self.assert_same_run(self.folder / "clean", self.folder / "mixed")

    def test_bad_input_is_refused_before_any_work(self):
        cases = {
            "learner: adagrad": "learner (my.yaml, line 1) takes one of adam|adamw|sgd",
            "train_neg_sample_args:\n  sample_num: 4": "sample_num must be 1",
            "benchmark_filename: [train, test]": "benchmark_filename (my.yaml, line 1)",
            "user_inter_num_interval: [5,inf)\nseed: 1": "An interval needs quotes",
            "user_inter_num_interval: '[500,inf)'": "--user-inter-num-interval [500,inf) leaves none",
            "stopping_step: 3\npatience: 3": "two different values",
            "stoping_step: 3": "did you mean --stopping-step?",
            "valid_metric: MRR@20": "mrr@10",
            "topk: 4097": "from 1 to 4096",
            "precision: bf16": "only float32",
            "min_user_inter_num: 5": "use user_inter_num_interval",
            "max_item_inter_num: 5": "use item_inter_num_interval",
            "lowest_val: {rating: 3}": "use val_interval",
            "eval_setting: TO_LS,full": "use eval_args",
        }
        for text, cause in cases.items():
            with self.subTest(text):
                self.write("my.yaml", text)
                self.refused(self.tiny("kgat", "run", "--config_files", "my.yaml"), cause)
        self.refused(["train", "--model=KGAT", "--dataset=books"], "dataset/books", "--data_path")
        self.refused(self.tiny("bert4rec", "run", "--TIME_FIELD=when"), "no column when", '"timestamp:float"')
        (self.data / "films.link").unlink()
        self.refused(self.tiny("kgat", "run"), self.data / "films.link")
        self.assertFalse((self.folder / "run").exists())
