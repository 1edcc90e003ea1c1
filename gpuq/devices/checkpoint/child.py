"""A short process that answers requests with libcuda, so that a call which hangs or crashes takes only it along.

Requests and answers are lines of JSON. The first request says whom to run as, and loads the library.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpuq.devices.checkpoint.libcuda import CudaError, Libcuda
from gpuq.linux import privileges
from gpuq.linux.privileges import Account

# Outside persistence mode, cuInit starts up every GPU of the host.
START_S = 60.0
EXIT_S = 5.0
PR_SET_DUMPABLE = 4

Handler = Callable[..., object]


class Child:
    """The parent's side. It starts the module, which calls `serve`."""

    def __init__(
        self,
        module: str,
        account: Account | None,
        variables: Mapping[str, str] | None = None,
        inherited: Sequence[int] = (),
    ) -> None:
        """It gets the `inherited` descriptors, and of gpuq's environment only the way to the driver."""
        environment = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""), **(variables or {})}
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-m", module],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=environment,
            pass_fds=inherited,
            start_new_session=True,  # a call that is under way must outlast whatever ends its parent
        )
        self.pid = self._process.pid
        try:
            self.ask("cuInit", START_S, account)
        except CudaError:
            self.close()
            raise

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    def ask(self, request: str, timeout_s: float, *arguments: object) -> Any:
        """Returns the answer, or raises CudaError. A child that gives none in time is killed."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None
        assert answers is not None
        with contextlib.suppress(BrokenPipeError):
            requests.write(json.dumps([request, timeout_s, arguments]).encode() + b"\n")
        poll = select.poll()
        poll.register(answers, select.POLLIN)
        is_in_time = bool(poll.poll(timeout_s * 1000))
        with contextlib.suppress(ValueError):
            match json.loads(answers.read(select.PIPE_BUF) or b"") if is_in_time else None:
                case {"result": result}:
                    return result
                case {"error": str(message), "code": code}:
                    raise CudaError(message, code)
        self._kill()
        raise CudaError(
            f"the process that called {request} died"
            if is_in_time
            else f"the driver did not answer {request} in {timeout_s:g} s"
        )

    def close(self) -> None:
        """Lets the child end by itself, so that it can give up the GPU in good order."""
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            pipe.close()
        try:
            self._process.wait(EXIT_S)
        except subprocess.TimeoutExpired:
            self._kill()

    def _kill(self) -> None:
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # it is stuck in the kernel
            self._process.wait(EXIT_S)


def serve(make_handler: Callable[[Libcuda], Handler], *, is_traceable: bool = False) -> None:
    """The child's side: answers each request with the handler, until the parent hangs up.

    With `is_traceable`, the user that it becomes has the access to it that they have to a run of theirs.
    """
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    handler: Handler | None = None
    for request, timeout_s, arguments in map(json.loads, sys.stdin):
        signal.setitimer(signal.ITIMER_REAL, timeout_s + EXIT_S)  # for when the parent has died
        answer: dict[str, object] = {"result": None}
        try:
            if handler:
                answer["result"] = handler(request, *arguments)
            else:
                if account := arguments[0]:
                    privileges.become(Account(*account))
                    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, is_traceable, 0, 0, 0)
                handler = make_handler(Libcuda())
        except CudaError as error:
            answer = {"error": str(error), "code": error.code}
        signal.setitimer(signal.ITIMER_REAL, 0)
        with contextlib.suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), json.dumps(answer).encode() + b"\n")
