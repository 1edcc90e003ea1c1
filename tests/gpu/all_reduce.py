"""Sums a one from each rank over NCCL, under torchrun."""

import os

import torch

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
total = torch.ones(1, device="cuda")
torch.distributed.all_reduce(total)
print(f"sum {total.item():.0f} on {torch.cuda.device_count()} GPUs", flush=True)
torch.distributed.destroy_process_group()
