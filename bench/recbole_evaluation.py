"""Prints the seconds that RecBole takes to score a test split, with untrained weights, at each batch size.

recbole_evaluation.py BERT4Rec|KGAT FOLDER ROUNDS EVAL_BATCH_SIZE...      with the Python of scripts/python-environment
"""

import importlib
import json
import statistics
import sys
import time
from pathlib import Path


def main(model: str, folder: str, rounds: str, *batch_sizes: str) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests/peer"))
    upstream, data = importlib.import_module("upstream"), importlib.import_module("recbole.data")
    medians = []
    for size in batch_sizes:
        config = upstream.configure(model, folder, {"eval_batch_size": int(size)})
        trainer, loaders = upstream.assemble(config, data.create_dataset(config))
        times = []
        for _ in range(int(rounds)):
            trainer.model.restore_user_e = None  # KGAT would keep its graph's vectors, as it cannot after an epoch
            start = time.perf_counter()
            trainer.evaluate(loaders[2], load_best_model=False)
            times.append(time.perf_counter() - start)
        medians.append(statistics.median(times))
    print(json.dumps({"seconds": medians}))


if __name__ == "__main__":
    main(*sys.argv[1:])
