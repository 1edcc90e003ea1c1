"""The parent of one attempt's command. It outlives the worker, and ends the whole process tree.

Run as a module, this is a small warm process that forks one shim for each request of its worker.
Standard library only, and little of it: a shim stays in memory for as long as its run.
"""

import contextlib
import ctypes
import errno
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys

from gpuq.attempt.watchdog import StopRules, Watchdog
from gpuq.devices import mps
from gpuq.linux import login_limits, ports, privileges, procs
from gpuq.linux.byte_lock import ByteLock
from gpuq_workers.record_writer import RecordWriter

PR_SET_CHILD_SUBREAPER = 36
MAX_DESCRIPTORS = 253
LOG = 1
JOINED = b"."
UPKEEP_S = 1.0
# A member can stall their command's start, which the watchdog does not cover yet.
START_S = 60
# Slurm signals a job's processes one by one, so a command may die of that before its shim has heard of it.
SLURMS_SIGNALS_S = 0.2
FORK_FAILURES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)

_prctl = ctypes.CDLL(None).prctl


class Shim:
    def __init__(self, plan: bytes, record: int, gpu_locks: list[int]) -> None:
        self.plan = json.loads(plan)
        self.record = RecordWriter(record, self.plan["record"])
        self.gpu_locks = [
            ByteLock(path, offsets, descriptor)
            for (path, offsets), descriptor in zip(self.plan["gpu_locks"], gpu_locks, strict=True)
        ]
        self.should_stop = self.is_log_full = False
        self.command: subprocess.Popen[bytes] | None = None
        self.account = privileges.Account(*fields) if (fields := self.plan["command"]["account"]) else None
        self.cgroup = None
        if path := self.plan["command"]["cgroup"]:
            from gpuq.linux.cgroup import Cgroup  # a shim that has none is spared its memory

            self.cgroup = Cgroup(path)
        self.began = procs.uptime()
        rules = StopRules(*self.plan["rules"])
        self.mps_directory = rules.mps_directory
        self.port_claim: socket.socket | None = None
        self.is_in_slurm_job = bool(rules.leader or rules.deadline)
        self.watchdog = Watchdog(
            rules, self.plan["record"], self.began, self.record.note, self.descendants, self.kill, self.detach
        )
        if self.cgroup:
            self.watchdog.memory.charged_kib = self.cgroup.used_kib
        self.wakeups, wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
        # A handler, unlike SIG_IGN, is not inherited. Whoever ends a whole cgroup signals the command too,
        # and the shim stays to record what became of it.
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR2):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self.note_termination())
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "should_stop", True))

    def note_termination(self) -> None:
        """Notes a TERM. In a Slurm job it is the job's end: a command that leaves on it has not completed."""
        has_completed = self.command is not None and self.command.returncode == 0
        self.record.note(terminated=True, **{"cut_off": True} if self.is_in_slurm_job and not has_completed else {})
        # Slurm may have sent the command TERM too, but not the signal that it has asked for.
        if self.is_in_slurm_job and StopRules(*self.plan["rules"]).stop_signal not in (None, signal.SIGTERM):
            self.should_stop = True

    def start(self) -> None:
        plan, command = self.plan, self.plan["command"]
        self.record.note(shim=procs.identify(os.getpid()), boot=procs.boot_id(), began=self.began, **plan["facts"])
        self.record.note(follows_freezing=True)
        if self.cgroup:
            self.record.note(cgroup=self.cgroup.path)
        if self.account:
            self.record.note(account=self.account)
        self.record.flush()
        if self.account:
            signal.signal(signal.SIGALRM, lambda *_: self.kill())
            signal.alarm(START_S)
        limits = differing_limits(command["limits"])
        errors, error_pipe = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

        def before_exec() -> None:
            if self.cgroup:  # only the command joins it, so that its limit can't end the shim
                self.cgroup.join()
            os.write(error_pipe, JOINED)
            if self.account:
                self.become_owner(self.account, error_pipe)
            else:
                apply_limits(limits)

        try:
            if names := command["port_variables"]:
                port, self.port_claim = ports.claim()
                command["env"] |= dict.fromkeys(names, str(port))
            self.command = subprocess.Popen(
                command["argv"],
                env=command["env"],
                cwd=None if self.account else command["cwd"],  # Popen would enter it while still root
                umask=-1 if command["umask"] is None else command["umask"],
                start_new_session=True,
                preexec_fn=before_exec if limits or self.cgroup or self.account else None,  # it makes the start slower
            )
        except subprocess.SubprocessError:
            if select.select([errors], [], [], 0)[0]:
                why = os.fsdecode(os.read(errors, 2**16).removeprefix(JOINED))
                self.record.note(error=why or "its resource limits leave no room to start it")
            else:  # its mask may be right only inside the cgroup, so it has to be prepared anew
                self.record.note(could_not_join=True, withdrawn=True)
        except OSError as error:
            if error.errno in FORK_FAILURES and error.filename is None:  # with a name, it is the command that failed
                self.record.note(host_error=f"no process can be started: {error.strerror}")
            else:
                with privileges.acting_as(self.account) if self.account else contextlib.nullcontext():
                    why = why_not_started(error, command["argv"][0], command["cwd"], command["env"])
                self.record.note(error=why)
        else:
            self.record.note(command=procs.identify(self.command.pid))
        signal.alarm(0)

    def become_owner(self, account: privileges.Account, error_pipe: int) -> None:
        """Becomes the owner, in the command's process before its exec. Why that failed is written to `error_pipe`."""
        command, why = self.plan["command"], f"gpuq can't become the user {account.name}"
        try:
            login_limits.apply(account)
            privileges.become(account)
            if copy := command["record_copy"]:
                why = f"{copy} can't be written"
                facts = {
                    "run": self.plan["facts"]["run"],
                    "boot": procs.boot_id(),
                    "shim": procs.identify(os.getppid()),
                }
                with open(copy, "w") as file:
                    json.dump(facts, file)
            why = f"the directory {command['cwd']} can't be entered"
            apply_limits(differing_limits(command["limits"]))
            os.chdir(command["cwd"])
        except OSError as error:
            os.write(error_pipe, os.fsencode(f"{why}: {error.strerror}"))
            raise

    def watch(self) -> None:
        """Enforces the limits until no descendant is left. As a subreaper it inherits orphans, so none slips away."""
        while self.reap():
            self.keep_log_within_limit()
            due_at = self.watchdog.step(should_stop=self.should_stop)
            self.hold_gpus(self.watchdog.freezing.holds_gpus)
            self.sleep_until(due_at)
        self.keep_log_within_limit()
        if self.is_in_slurm_job and self.command and self.command.returncode:
            select.select([], [], [], SLURMS_SIGNALS_S)
        memory = self.watchdog.memory
        if not self.watchdog.freezing.total_paused_s():  # or else the kernel's peak includes its GPU memory
            memory.note_largest_process(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
        facts = {"peak_host_memory_mib": memory.peak_mib}
        if self.cgroup:
            facts |= self.cgroup.oom_facts()
            self.cgroup.remove()
        self.record.note(**facts, duration_s=procs.uptime() - self.began)
        self.record.repair()
        self.record.flush()

    def hold_gpus(self, is_wanted: bool) -> None:
        """Gives up its copy of the GPUs' locks for a freeze, and locks anew once the worker has won them back."""
        while self.gpu_locks and not is_wanted:
            self.gpu_locks.pop().close()
        if is_wanted and not self.gpu_locks:
            with contextlib.suppress(OSError):  # the next step tries again
                self.gpu_locks = [ByteLock(path, offsets) for path, offsets in self.plan["gpu_locks"]]

    def keep_log_within_limit(self) -> None:
        most = self.plan["command"]["max_log_bytes"]
        if most is not None and os.fstat(LOG).st_size > most:
            if not self.is_log_full:
                self.record.note(log_full=True)
            self.is_log_full = True
            self.kill()
            os.ftruncate(LOG, most)

    def sleep_until(self, until: float) -> None:
        if select.select([self.wakeups], [], [], min(max(0, until - procs.uptime()), UPKEEP_S))[0]:
            os.read(self.wakeups, 4096)
            return
        self.record.repair()
        for lock in self.gpu_locks:
            lock.refresh()

    def detach(self, processes: list[procs.Process]) -> None:
        mps.end_clients(self.mps_directory, {each.pid for each in processes})

    def kill(self) -> None:
        self.detach(self.descendants())
        if self.cgroup:
            self.cgroup.kill()
        procs.send(self.descendants(), signal.SIGKILL)

    def reap(self) -> bool:
        """Collects the children that have ended. Returns whether any is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return True
            if self.command and pid == self.command.pid and self.command.returncode is None:
                code = self.command.returncode = os.waitstatus_to_exitcode(status)
                self.record.note(**{"exit_code": code} if code >= 0 else {"signal": -code})
                self.watchdog.command_has_ended()

    def descendants(self) -> list[procs.Process]:
        return procs.descendants([os.getpid()], procs.table())


def differing_limits(wanted: dict[str, int]) -> dict[int, tuple[int, int]]:
    """The soft limits that the command needs set, each as far as the hard limit allows."""
    limits = {}
    for name, soft in wanted.items():
        kind = getattr(resource, f"RLIMIT_{name}")
        current, hard = resource.getrlimit(kind)
        if hard != resource.RLIM_INFINITY and not 0 <= soft <= hard:
            soft = hard
        if soft != current:
            limits[kind] = soft, hard
    return limits


def apply_limits(limits: dict[int, tuple[int, int]]) -> None:
    for kind, pair in limits.items():
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(kind, pair)


def why_not_started(error: OSError, program: str, cwd: str, environment: dict[str, str]) -> str:
    if not os.path.isdir(cwd):
        return f"the directory {cwd} does not exist"
    if error.filename == cwd:
        return f"the directory {cwd} can't be entered: {error.strerror}"
    if error.errno == errno.ENOEXEC:
        return f"{program} is not a program: give the script a first line such as #!/bin/sh"
    if error.errno != errno.ENOENT:
        return f"the program {program} can't be run: {error.strerror}"
    places = [""] if "/" in program else os.get_exec_path(environment)
    if any(os.path.isfile(os.path.join(cwd, place, program)) for place in places):
        return f"the interpreter that the first line of {program} names was not found (or the line ends in CRLF)"
    hint = ". For a line of shell, use --shell" if " " in program else ""
    return f"the program {program} was not found{'' if '/' in program else ' on PATH'}{hint}"


def run_shim(descriptor: int) -> None:
    """Waits for an attempt, and runs it. It may be forked long before, and leaves if the worker hangs up."""
    os.setsid()
    _prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as request:
        if not (descriptors := socket.recv_fds(channel, 1, MAX_DESCRIPTORS)[1]):
            return
        record, log, *gpu_locks = descriptors
        # If the worker died while it sent the plan, this fails before anything is noted, and the next one starts over.
        shim = Shim(request.read(), record, gpu_locks)
        os.dup2(log, LOG)
        os.dup2(log, 2)
        shim.start()
    shim.watch()
    for lock in shim.gpu_locks:  # closing would not do while a frozen worker has its copy
        lock.release()
    shim.record.close()
    os.fsync(log)


def serve(requests: socket.socket) -> None:
    # Commands must not inherit what the worker's own parent ignored or blocked, as nohup does.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE, signal.SIGXFSZ}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                run_shim(*descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
