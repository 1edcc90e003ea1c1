"""Trains with two DataLoader workers, and on a signal finishes some batches and saves in place.

A worker that dies, a second signal or an early kill each leave no checkpoint that loads. Under torchrun the second rank
leaves with an error while the first is still saving.
"""

import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

signals = []


def note(number, frame):
    if signals:
        os._exit(1)
    signals.append(number)


signal.signal(signal.SIGTERM, note)
signal.signal(signal.SIGUSR1, note)
if is_distributed := "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
model = torch.nn.Linear(4, 1)
batches = iter(DataLoader(TensorDataset(torch.randn(100_000, 4)), num_workers=2))


def train(steps):
    for _ in range(steps):
        model(*next(batches)).sum().backward()
        time.sleep(0.02)


train(2)
if is_distributed:
    torch.distributed.barrier()
print("training")
while not signals:
    train(1)
if os.environ.get("RANK", "0") != "0":
    time.sleep(0.3)
    sys.exit(143)
with Path(f"{os.environ['GPUQ_RUN_ID']}.pt").open("wb") as checkpoint:
    train(75)
    torch.save(model.state_dict(), checkpoint)
print("saved")
