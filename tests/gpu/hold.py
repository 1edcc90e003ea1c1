"""Holds GPU memory through PyTorch, says what it sees as a line of JSON, and stays until a file exists."""

import argparse
import json
import os
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--mib", type=int, default=0)
parser.add_argument("--until")
options = parser.parse_args()

if options.mib:
    held = torch.ones(options.mib * 2**20, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
uuids = [f"GPU-{torch.cuda.get_device_properties(index).uuid}" for index in range(torch.cuda.device_count())]
print(json.dumps({"pid": os.getpid(), "uuids": uuids}), flush=True)
while options.until and not os.path.exists(options.until):
    time.sleep(0.05)
