"""A run whose loss depends on its parameters, and that goes wrong in the ways that `--faults` names for its id."""

import argparse
import math
import os
import sys

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--shift", type=float, default=0, help="added to every loss")
parser.add_argument("--steps", type=int, default=12)
parser.add_argument("--faults", default="", help="such as 3:nan,4:spike. There are also crash, retry and silent")
options, _ = parser.parse_known_args()
fault = dict(each.split(":") for each in options.faults.split(",") if each).get(os.environ["GPUQ_RUN_ID"])

for step in range(1, 0 if fault == "silent" else options.steps + 1):
    loss = options.shift + 0.3 + (math.log10(options.lr) + 2) ** 2 / 4 + options.seed / 10 + 2 / step
    if fault in ("nan", "crash") and step == 5:
        loss = 0.01  # the lowest of the sweep, just before it goes wrong
    if step > 5 and fault == "nan":
        loss = math.nan
    if fault == "spike":
        loss *= 1 if step < 5 else 840_000
    if step > 5 and (fault == "crash" or (fault == "retry" and os.environ["GPUQ_ATTEMPT"] == "1")):
        sys.exit(1)
    print(f"step {step} | val_loss {loss:.6f} | val_acc {step / 20 + options.seed / 100:.4f} | lr {options.lr}")
