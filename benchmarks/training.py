"""A small training on synthetic data. Like many of a sweep's, it uses a fraction of a card."""

import argparse
import math
import sys

import torch
from torch import nn

CLASSES, SAMPLES, BATCH = 10, 4096, 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    torch.set_num_threads(1)
    device = torch.device(options.device)
    torch.manual_seed(options.seed)

    labels = torch.randint(CLASSES, (SAMPLES,))
    images = torch.randn(CLASSES, 3, 32, 32)[labels] + 3 * torch.randn(SAMPLES, 3, 32, 32)
    labels, images = labels.to(device), images.to(device)
    model = nn.Sequential(
        *(nn.Conv2d(3, 32, 3, stride=2, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Conv2d(32, 64, 3, stride=2, padding=1), nn.BatchNorm2d(64), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(64 * 8 * 8, CLASSES)),
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    last_loss = math.inf
    for step in range(1, options.steps + 1):
        batch = torch.randint(SAMPLES, (BATCH,), device=device)
        loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0 or step == options.steps:
            last_loss = loss.item()
            print(f"step {step}/{options.steps}, loss {last_loss:.4f}")
    if not last_loss < math.log(CLASSES):
        sys.exit("the model does no better than chance")


if __name__ == "__main__":
    main()
