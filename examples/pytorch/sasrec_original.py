"""RecBole's SASRec learns which item comes next, from RecBole's own data set."""

import argparse
import tempfile
from pathlib import Path

import torch
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.interaction import Interaction
from recbole.model.sequential_recommender.sasrec import SASRec
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="sasrec")
parser.add_argument("--epochs", type=int, default=5)
args = parser.parse_args()
torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.set_anomaly_enabled(False)  # RecBole's import turns it on, and it is slow

keys = {"hidden_size": 32, "inner_size": 64, "n_layers": 1, "hidden_dropout_prob": 0.1, "attn_dropout_prob": 0.1}
keys |= {"MAX_ITEM_LIST_LENGTH": 8, "train_neg_sample_args": None}
with tempfile.TemporaryDirectory() as folder:
    rows = [f"{user}\t{(user * 7 + time) % 40}\t{time}\n" for user in range(23) for time in range(13)]
    Path(folder, "shop").mkdir()
    Path(folder, "shop/shop.inter").write_text("user_id:token\titem_id:token\ttimestamp:float\n" + "".join(rows))
    keys |= {"data_path": folder, "load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
    config = Config(SASRec, "shop", config_dict=keys)
    train, _, _ = create_dataset(config).build()
model = SASRec(config, train).to(device)


def loss_of(batch: Interaction) -> torch.Tensor:
    return model.calculate_loss(batch.to(device))


optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loader = DataLoader(range(len(train)), batch_size=24, shuffle=True, collate_fn=lambda rows: train[rows])
for epoch in range(args.epochs):
    for batch in loader:
        optimizer.zero_grad()
        loss = loss_of(batch)
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.4f}")
torch.save(model.state_dict(), f"{args.out}.pt")
