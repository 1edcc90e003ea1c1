"""A stand-in for a training whose pace depends on how many others work on its GPU. It goes by the clock."""

import argparse
import fcntl
import os
import time
from pathlib import Path

STEP_S, TICK_S = 0.01, 0.03

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--directory", type=Path, required=True, help="where the runs see each other")
parser.add_argument("--gains", required=True, help="of the GPU with 1, 2, ... runs. The last holds for more")
parser.add_argument("--seconds", type=float, default=1e6, help="of work alone")
parser.add_argument("--mib", type=int, default=1000, help="of GPU memory; 0 to be hidden from NVML")
parser.add_argument("--host-mib", type=int, default=0)
parser.add_argument("--epochs", type=int, default=0, help="each ends with a validation loss")
parser.add_argument("--floor", type=float, default=0, help="of that loss")
parser.add_argument("--quiet", action="store_true")
parser.add_argument("--lock", action="store_true", help="hold a lock that all need, nearly all the time")
options, _ = parser.parse_known_args()
gains, gpu = [float(each) for each in options.gains.split(",")], os.environ["CUDA_VISIBLE_DEVICES"]
ballast = b"x" * (options.host_mib << 20)


def is_working(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "TZ"
    except OSError:
        return False


if is_mps_client := "CUDA_MPS_PIPE_DIRECTORY" in os.environ:
    print("a client of MPS")
if options.mib:
    listing = Path(os.environ["NVML_STAND_IN"], "processes", f"{os.getpid()}-{gpu}")
    listing.write_text(f"{gpu} {os.getpid()} {options.mib} {'M' if is_mps_client else 'C'} 90\n")
peers = options.directory / f"peers-{gpu}"
peers.mkdir(exist_ok=True)
(peers / str(os.getpid())).touch()
epoch, done_s, last, total = 0, 0.0, time.monotonic(), round(options.seconds / STEP_S)
while done_s < options.seconds and not (options.directory / "gate").exists():
    with open(options.directory / "lock", "w") as lock:
        if options.lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
        time.sleep(TICK_S)
    crowd, now = sum(map(is_working, os.listdir(peers))), time.monotonic()
    done_s += min(now - last, 1) * gains[min(crowd, len(gains)) - 1] / crowd  # a longer gap was a pause
    done_s += options.seconds / 100 * (options.directory / "hurry").exists()
    last = now
    if not options.quiet:
        print(f"step {min(total, int(done_s / STEP_S))}/{total} loss {1 / (1 + done_s):.4f}", flush=True)
    while epoch < int(options.epochs * min(1, done_s / options.seconds)):
        epoch += 1
        print(f"epoch {epoch} val_loss {options.floor + 1 / epoch:.4f}", flush=True)
(peers / str(os.getpid())).unlink()
