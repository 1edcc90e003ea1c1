"""A training that prints its two splits on like lines. Its validation accuracy peaks in the third of four epochs."""

import argparse
import sys

parser = argparse.ArgumentParser()
parser.add_argument("--top", type=float)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--fault", default="")  # as in crash:0.9:1, for that top and seed
parser.add_argument("--labels", default="train,val")
args = parser.parse_args()
faults = {each.split(":")[0] for each in args.fault.split("+") if each.endswith(f":{args.top}:{args.seed}")}
first, second = args.labels.split(",")

for epoch, below in enumerate([0.3, 0.1, 0, 0.05], 1):
    accuracy = "nan" if "nan" in faults and epoch == 4 else f"{args.top - below + args.seed / 100:.3f}"
    print(f"Epoch {epoch}/4")
    print(f"{first} Loss: {args.top / epoch:.3f} Acc: {1 - args.top / 10 / epoch:.3f}")
    print(f"{second} Loss: {epoch / 10:.3f} Acc: {accuracy}", flush=True)
    if "crash" in faults and epoch == 3:
        sys.exit(1)
