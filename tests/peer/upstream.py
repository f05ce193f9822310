"""RecBole 1.2.1, on a recent PyTorch and without its heavy requirements. Use the Python of scripts/python-environment.

    upstream.py BERT4Rec|KGAT FOLDER [--key=value ...]

trains and tests with RecBole alone, and prints its scores and times as JSON. FOLDER holds atomic files, and the keys
are RecBole's.
"""

import functools
import json
import logging
import sys
import tempfile
import time
import types
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.sparse
import torch


class Graph:
    """As much of DGL as KGAT's first attention needs. A row of the matrix is a head."""

    def __init__(self, ends, nodes=None):
        self.heads, self.tails = ends
        self.nodes = nodes or int(max(self.heads.max(), self.tails.max())) + 1
        self.edata = {}

    def filter_edges(self, wanted):
        return wanted(types.SimpleNamespace(data=self.edata))

    def edge_subgraph(self, edges, preserve_nodes):
        return Graph((self.heads[edges], self.tails[edges]), self.nodes)

    def adjacency_matrix(self, transpose, scipy_fmt):
        places = (self.heads.numpy(), self.tails.numpy())
        return scipy.sparse.coo_matrix((np.ones(len(self.heads)), places), (self.nodes, self.nodes))


sys.modules["dgl"] = types.SimpleNamespace(graph=Graph, edge_subgraph=Graph.edge_subgraph, __spec__=None)
sys.modules["torch.utils.tensorboard"] = types.SimpleNamespace(SummaryWriter=mock.Mock(), __spec__=None)
torch.sparse.FloatTensor = torch.sparse_coo_tensor  # which takes float64 too
torch.load = functools.partial(torch.load, weights_only=False)  # of RecBole's own checkpoint


def configure(model, folder, keys, flags=()):
    from recbole.config import Config

    warnings.filterwarnings("ignore", module="recbole|pandas|torch")
    (inter,) = Path(folder).glob("*.inter")
    columns = {"inter": ["user_id", "item_id", "rating", "timestamp"]}
    defaults = {"use_gpu": False, "show_progress": False, "checkpoint_dir": tempfile.gettempdir()}
    if model == "BERT4Rec":
        defaults |= {"load_col": columns, "train_neg_sample_args": None}
    with mock.patch.object(sys, "argv", ["upstream", *flags]):
        config = Config(model, inter.stem, config_dict=defaults | keys)
    config["data_path"] = str(folder)  # for the name ml-100k too
    return config


def assemble(config, dataset):
    """Gives the trainer, which holds the model, and the three loaders."""
    from recbole.data import data_preparation
    from recbole.utils import get_model, get_trainer

    loaders = data_preparation(config, dataset)
    model = get_model(config["model"])(config, loaders[0]._dataset)
    return get_trainer(config["MODEL_TYPE"], config["model"])(config, model), loaders


def main(model, folder, *flags):
    from recbole.data import create_dataset
    from recbole.utils import init_seed

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with tempfile.TemporaryDirectory() as saved:
        config = configure(model, folder, {"checkpoint_dir": saved}, flags)
        init_seed(config["seed"], config["reproducibility"])
        times = [time.perf_counter()]
        trainer, (train, valid, test) = assemble(config, create_dataset(config))
        times.append(time.perf_counter())
        _, best = trainer.fit(train, valid)
        times.append(time.perf_counter())
        scores = trainer.evaluate(test, load_best_model=best is not None)
        times.append(time.perf_counter())
    seconds = dict(zip(["load", "train", "test"], np.diff(times)))
    print(json.dumps({"epochs": len(trainer.train_loss_dict), "valid": best, "test": scores, "seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
