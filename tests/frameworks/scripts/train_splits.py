"""A small PyTorch training that prints its two splits on like lines, and keeps its own record of the validation."""

import argparse
import json
import sys
import time
from pathlib import Path

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--seed", type=int)
args = parser.parse_args()

torch.set_num_threads(1)
torch.manual_seed(0)
inputs = torch.randn(600, 20)
labels = (inputs @ torch.randn(20, 3) + 2 * torch.randn(600, 3)).argmax(1)
splits = {"train": (inputs[:200], labels[:200]), "val": (inputs[200:], labels[200:])}
torch.manual_seed(args.seed)
model = torch.nn.Sequential(torch.nn.Linear(20, 128), torch.nn.ReLU(), torch.nn.Linear(128, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)

record = []
for epoch in range(1, 21):
    if (args.lr, args.seed, epoch) == (0.3, 1, 3):
        sys.exit("the data went missing")
    if (args.lr, args.seed, epoch) == (0.1, 2, 15):
        model[0].weight.data.fill_(float("nan"))
    print(f"Epoch {epoch}/20")
    for phase, (x, y) in splits.items():
        for _ in range(3 if phase == "train" else 0):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        with torch.no_grad():
            loss = torch.nn.functional.cross_entropy(model(x), y).item()
            accuracy = (model(x).argmax(1) == y).float().mean().item()
        print(f"{phase} Loss: {loss:.6f} Acc: {accuracy:.6f}", flush=True)
    record.append({"loss": loss, "acc": accuracy})
    time.sleep(0.1)
Path(f"record-{args.lr:g}-{args.seed}.json").write_text(json.dumps(record))
