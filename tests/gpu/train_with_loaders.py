"""A PyTorch training with forked DataLoader workers that always ends with the same weights, and prints their hash.

After each epoch's first batch it says so, and computes on the side until the file for that epoch exists.
"""

import hashlib
import os
import sys

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch

EPOCHS = 2

torch.use_deterministic_algorithms(True)
torch.manual_seed(0)
data = torch.utils.data.TensorDataset(torch.randn(4096, 64), torch.randint(10, (4096,)))
layers = torch.nn.Linear(64, 512), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Linear(512, 10)
model = torch.nn.Sequential(*layers).cuda()
ballast, side = torch.ones(2**30, dtype=torch.uint8, device="cuda"), torch.ones(1024, 1024, device="cuda")
optimizer = torch.optim.AdamW(model.parameters())
loader = torch.utils.data.DataLoader(
    data, batch_size=64, shuffle=True, num_workers=2, pin_memory=True, multiprocessing_context="fork"
)
for epoch in range(EPOCHS):
    for number, (inputs, labels) in enumerate(loader):
        loss = torch.nn.functional.cross_entropy(model(inputs.cuda(non_blocking=True)), labels.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if number == 0:
            print(f"in epoch {epoch}", flush=True)
            while not os.path.exists(f"{sys.argv[1]}-{epoch}"):
                (side @ side).sum().item()
weights = torch.cat([each.detach().flatten() for each in model.parameters()]).cpu().tolist()
print("weights", hashlib.sha256(repr(weights).encode()).hexdigest(), bool(ballast.all()))
