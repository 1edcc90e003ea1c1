"""A user's script in a chaos run: `python chaos_client.py JOB TAG...` submits a run for each tag, several at once.

For each it prints a line of JSON with what gpuq's client told it.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

from gpuq import errors
from gpuq.client import Client

THREADS = 3


def submit(job, tag):
    try:
        told = {"outcome": "staged", "run": Client().submit(["bash", job, tag, "1", "0", "plain", "0"], grace=0.1).id}
    except errors.GpuqError as error:
        told = {"outcome": "unknown" if type(error).__name__ == "OutcomeUnknown" else "failed", "error": str(error)}
    except Exception as error:
        told = {"outcome": "crashed", "error": repr(error)}
    os.write(1, f"{json.dumps({'tag': tag, **told})}\n".encode())


if __name__ == "__main__":
    with ThreadPoolExecutor(THREADS) as pool:
        for each in sys.argv[2:]:
            pool.submit(submit, sys.argv[1], each)
