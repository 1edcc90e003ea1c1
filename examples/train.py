"""A pretend training run, so that the demo needs nothing installed."""

import argparse
import os
import sys
import time

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

print(f"training with lr={options.lr} and seed={options.seed} on GPU {os.environ.get('CUDA_VISIBLE_DEVICES')}")
steps, loss = 20 + 5 * (options.seed % 2), 2.0
for step in range(1, steps + 1):
    time.sleep(0.06)
    loss *= 1 - options.lr
    bar, left = "#" * (10 * step // steps), round((steps - step) * 0.06)
    print(f"\r{step / steps:4.0%}|{bar:<10}| {step}/{steps} [00:00<00:{left:02}]", end="", file=sys.stderr)
print(f"\nfinal loss {loss:.4f}")
