"""Calls gpuq's freezing in processes that have a machine's libraries, and can be killed at any point.

Run as a module, it forks a process for each line of JSON that it reads, and that prints the answer.
"""

import contextlib
import dataclasses
import importlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from gpuq.attempt.freezing import freezer, journal
from gpuq.attempt.freezing.target import Target
from gpuq.devices.checkpoint import proof
from gpuq.devices.checkpoint.child import Child
from gpuq.devices.inventory import Inventory
from gpuq.errors import GpuqError
from gpuq.linux import privileges, procs

# What the proof finds with the stand-in.
STAND_INS_PROOF = {"context_uvm_kib": 2048}


class Freezer:
    def __init__(self, variables, own_directory):
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=own_directory,  # by which a test's processes are found
            env=os.environ | variables | {"PYTHONPATH": str(Path(__file__).parents[2])},
        )

    def begin(self, verb, **request):
        """Returns the pid of the process that does it."""
        print(json.dumps({"verb": verb, **request}), file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())

    def answer(self):
        """The fields of the result, or `error`, `why` and `obstacle`, or `killed`."""
        return json.loads(self._process.stdout.readline())

    def __call__(self, verb, **request):
        self.begin(verb, **request)
        return self.answer()

    def close(self):
        self._process.kill()
        self._process.communicate()


def _die_at(point):
    """Has this process killed at the so-manieth point: just before or after a journal entry, a call or a signal."""
    passed = 0

    def pass_point():
        nonlocal passed
        if (passed := passed + 1) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    def between_points(function):
        def wrapped(*arguments):
            pass_point()
            result = function(*arguments)
            pass_point()
            return result

        return wrapped

    for holder, name in ((journal.Journal, "write"), (Child, "ask"), (procs, "send")):
        setattr(holder, name, between_points(getattr(holder, name)))


def _do(verb, root=None, record=None, gpu="0", user=None, host=STAND_INS_PROOF, die_at=None, constants=(), **options):
    """`root` is the pid of the attempt's first process, and `constants` are of gpuq's modules, by their full names."""
    for name, value in dict(constants).items():
        module, _, constant = name.rpartition(".")
        assert hasattr(importlib.import_module(module), constant)
        setattr(sys.modules[module], constant, value)
    devices, account = Inventory.read().devices, user and privileges.account_of(user)
    own = [device for device in devices if device.index == gpu]
    if verb == "prove":
        return dataclasses.asdict(proof.prove(own[0], account))

    def processes():
        return [*filter(procs.is_alive, [procs.identify(root)]), *procs.descendants([root], procs.table())]

    arguments = (proof.Proof(**host), options.pop("booked_mib", None)) if verb == "freeze" else ()
    others = [device for device in devices if device not in own]
    _die_at(die_at)
    return getattr(freezer, verb)(
        Target(record, processes, own, others, account=account, **options), *arguments
    )._asdict()


def _serve():
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            print(os.getpid(), flush=True)
            try:
                answer = _do(**json.loads(line))
            except GpuqError as error:
                answer = {
                    "error": type(error).__name__,
                    "why": str(error),
                    "obstacle": getattr(error, "obstacle", None),
                }
            with contextlib.suppress(BrokenPipeError):
                print(json.dumps(answer), flush=True)
            os._exit(0)
        if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
            print(json.dumps({"killed": True} if status == -signal.SIGKILL else {"crashed": status}), flush=True)


if __name__ == "__main__":
    _serve()
