"""Finding the processes of one queue by their roles, from the outside. psutil never signals a reused pid."""

import contextlib

import psutil

from tests.chaos.chaos_http import ask_once

RUN_ID = "GPUQ_RUN_ID"


def send(processes, signal_number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(signal_number)


def is_frozen(process):
    try:
        return process.status() == psutil.STATUS_STOPPED
    except psutil.NoSuchProcess:
        return False


class Processes:
    def __init__(self, queue):
        self._queue = queue

    def with_role(self, role):
        match role:
            case "worker":
                return self._running_command("worker")
            case "service":
                return self._running_command("serve")
            case "scheduler":
                pid = self.scheduler_pid()
                return [worker for worker in self.with_role("worker") if worker.pid == pid]
            case "launcher":
                workers = {worker.pid for worker in self.with_role("worker")}
                return self._matching(lambda each: each.ppid() in workers)
            case "redis":
                return self._matching(lambda each: each.name().startswith(("redis-", "valkey-")))
            case "all":
                return [each for role in ("worker", "launcher", "service", "redis") for each in self.with_role(role)]

    def scheduler_pid(self):
        """None also while the service can't say."""
        status = ask_once(self._queue, "GET", "/v1/status", timeout_s=1) or {}
        return (status.get("scheduler") or {}).get("pid")

    def shims(self):
        """Each with the id of its run. A shim is a parent of a run's process, and is no process of a run."""
        of_runs, others = {}, {}
        for process in self._queue.processes():
            with contextlib.suppress(psutil.Error):
                environment = process.environ()
                if RUN_ID in environment:
                    of_runs[process.ppid()] = int(environment[RUN_ID])
                elif environment:  # it reads as empty while a process starts a program, or ends
                    others[process.pid] = process
        return {others[parent]: run_id for parent, run_id in of_runs.items() if parent in others}

    def of_run(self, run_id):
        return self._matching(lambda each: each.environ().get(RUN_ID) == str(run_id))

    def _running_command(self, name):
        return self._matching(lambda each: f" gpuq {name} " in f"{' '.join(each.cmdline())} ")

    def _matching(self, condition):
        found = []
        for process in self._queue.processes():
            with contextlib.suppress(psutil.Error):
                if condition(process):
                    found.append(process)
        return found
