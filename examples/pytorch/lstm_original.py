"""An nn.LSTM learns the next character. Each row of a batch continues that of the last, and keeps its state."""

import argparse

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="lstm")
parser.add_argument("--epochs", type=int, default=5)
args = parser.parse_args()
torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

STREAMS, WINDOWS, LENGTH = 24, 10, 12
text = torch.tensor(list(" ".join(f"{n} and 1 is {n + 1}." for n in range(200)).encode()))
# Sample w * STREAMS + s is window w of stream s.
inputs, targets = (
    text[start:][: STREAMS * WINDOWS * LENGTH].view(STREAMS, WINDOWS, LENGTH).transpose(0, 1).flatten(0, 1)
    for start in (0, 1)
)
lstm = nn.LSTM(16, 32, batch_first=True)
head = nn.Sequential(nn.Dropout(0.1), nn.Linear(32, 128))
model = nn.ModuleDict({"embedding": nn.Embedding(128, 16), "lstm": lstm, "head": head}).to(device)
State = tuple[Tensor, Tensor] | None


def loss_of(batch: list[Tensor], state: State) -> tuple[Tensor, State]:
    x, y = (part.to(device) for part in batch)
    outputs, (h, c) = lstm(model["embedding"](x), state)
    return nn.functional.cross_entropy(head(outputs).flatten(0, 1), y.flatten()), (h.detach(), c.detach())


optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
loader = DataLoader(TensorDataset(inputs, targets), batch_size=STREAMS)
for epoch in range(args.epochs):
    state = None
    for batch in loader:
        optimizer.zero_grad()
        loss, state = loss_of(batch, state)
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.4f}")
torch.save(model.state_dict(), f"{args.out}.pt")
