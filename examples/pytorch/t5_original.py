"""A small T5 of transformers learns to spell out numbers. Its targets differ in length."""

import argparse

import torch
from torch.utils.data import DataLoader
from transformers import BatchEncoding, ByT5Tokenizer, T5Config, T5ForConditionalGeneration

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="t5")
parser.add_argument("--epochs", type=int, default=5)
args = parser.parse_args()
torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

DIGITS = "zero one two three four five six seven eight nine".split()
pairs = [(str(number), " ".join(DIGITS[int(digit)] for digit in str(number))) for number in range(0, 1150, 5)]
tokenizer = ByT5Tokenizer(extra_ids=0)
sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_heads": 2, "num_layers": 1}
config = T5Config(vocab_size=len(tokenizer), dropout_rate=0.1, decoder_start_token_id=0, **sizes)
model = T5ForConditionalGeneration(config).to(device)


def collate(rows: list[tuple[str, str]]) -> BatchEncoding:
    inputs, targets = map(list, zip(*rows))
    batch = tokenizer(inputs, text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    return batch


def loss_of(batch: BatchEncoding) -> torch.Tensor:
    return model(**batch.to(device)).loss


optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.1, total_iters=15)
loader = DataLoader(pairs, batch_size=24, shuffle=True, collate_fn=collate)
for epoch in range(args.epochs):
    for batch in loader:
        optimizer.zero_grad()
        loss = loss_of(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
    print(f"epoch {epoch}: loss {loss.item():.4f}")
torch.save(model.state_dict(), f"{args.out}.pt")
