"""A training that needs only libcuda, real or stand-in, and fails if a step or a byte of its memory is lost.

Its weights live on the GPU alone, and each step hashes them with the next batch. It prints every step. At its end,
or on TERM, it works the weights out again on the host, and prints `whole` if they are the same.
"""

import argparse
import hashlib
import itertools
import os
import signal
import sys
import time

from gpuq.devices.checkpoint.libcuda import Context, Libcuda

MIB = 2**20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--mib", type=int, default=4, help="GPU memory to fill, besides the weights")
parser.add_argument("--steps", type=int, help="by default it goes on until TERM")
parser.add_argument("--step-s", type=float, default=0.02)
parser.add_argument("--workers", type=int, default=0, help="data loaders, forked once it has its context")
parser.add_argument("--managed", action="store_true")
parser.add_argument("--loss", type=float, help="also print a loss at each step, which falls towards this")
parser.add_argument("--gate", help="after its second step, wait until this file exists")
options = parser.parse_args()


def batch(step):
    return step.to_bytes(8)


def fork_loader(first_step):
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            os.close(reader)
            for step in itertools.count(first_step, options.workers):
                os.write(writer, batch(step))
        finally:
            os._exit(0)
    os.close(writer)
    return reader


gpu, filling = Context(Libcuda()), os.urandom(MIB)
weights, start = gpu.allocate(MIB), gpu.allocate(options.mib * MIB)
addresses = range(start, start + options.mib * MIB, MIB)
gpu.write(weights, bytes(32))
for address in addresses:
    gpu.write(address, filling)
if options.managed:
    gpu.allocate_managed(2 * MIB)
loaders = [fork_loader(step) for step in range(options.workers)]
stops = []
signal.signal(signal.SIGTERM, lambda *_: stops.append(True))

made = 0
while made != options.steps and not stops:
    data = os.read(loaders[made % len(loaders)], 8) if loaders else batch(made)
    gpu.write(weights, hashlib.sha256(gpu.read(weights, 32) + data).digest())
    made += 1
    print(f"step {made}", flush=True)
    if options.loss is not None:
        print(f"epoch {made} val_loss {options.loss + 0.01 / made:.5f}", flush=True)
    while made == 2 and options.gate and not os.path.exists(options.gate) and not stops:
        time.sleep(0.02)
    time.sleep(options.step_s)

expected = bytes(32)
for step in range(made):
    expected = hashlib.sha256(expected + batch(step)).digest()
if gpu.read(weights, 32) != expected or any(gpu.read(address, MIB) != filling for address in addresses):
    sys.exit("its GPU memory is damaged")
gpu.release()
print("whole")
