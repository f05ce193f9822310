"""A shortened ResNet of torchvision learns from two views of each image, with SimCLR's loss over the whole batch."""

import argparse

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.models.resnet import BasicBlock, ResNet

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="resnet")
parser.add_argument("--epochs", type=int, default=5)
args = parser.parse_args()
torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

images = functional.interpolate(torch.rand(230, 3, 2, 2), size=12, mode="bilinear")
augment = transforms.Compose([transforms.RandomCrop(8), transforms.RandomHorizontalFlip()])
model = ResNet(BasicBlock, [1, 1, 1, 1])
model.layer2 = model.layer3 = model.layer4 = nn.Identity()
model.fc = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 32))
model.to(device)


class Views(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return len(images)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return augment(images[index]), augment(images[index])


def encode(batch: list[Tensor]) -> tuple[Tensor, ...]:
    return functional.normalize(model(torch.cat(batch).to(device))).chunk(2)


def nt_xent(first: Tensor, second: Tensor) -> Tensor:
    views = torch.cat([first, second])
    similarities = (views @ views.T / 0.2).fill_diagonal_(-torch.inf)
    return functional.cross_entropy(similarities, torch.arange(len(views), device=device).roll(len(first)))


optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
loader = DataLoader(Views(), batch_size=24, shuffle=True)
for epoch in range(args.epochs):
    for batch in loader:
        optimizer.zero_grad()
        loss = nt_xent(*encode(batch))
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.4f}")
torch.save(model.state_dict(), f"{args.out}.pt")
