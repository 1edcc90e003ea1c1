"""The faults of a chaos run. They touch only the processes and files of its own queue."""

import contextlib
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.chaos_damage import WAYS, damage, file_of_run, remove_directory, shared_files
from tests.chaos.chaos_http import Stuck
from tests.chaos.chaos_load import weighted
from tests.chaos.chaos_processes import Processes, is_frozen, send
from tests.support.clock import SteppingClock

FAULTS = [
    (14, "kill worker"),
    (11, "freeze worker"),
    (4, "term worker"),
    (5, "kill scheduler"),
    (4, "freeze scheduler"),
    (12, "kill shim"),
    (8, "freeze shim"),
    (4, "kill launcher"),
    (2, "freeze launcher"),
    (6, "kill service"),
    (4, "freeze service"),
    (2, "term service"),
    (9, "kill redis"),
    (5, "freeze redis"),
    (2, "kill all"),
    (3, "freeze-under-client service"),
    (3, "freeze-under-client redis"),
    (4, "damage log"),
    (5, "damage record"),
    (3, "damage manifest"),
    (4, "damage lock"),
    (2, "damage socket"),
    (4, "fill users-disk"),
    (3, "fill state-disk"),
    (4, "step clock"),
]
SIGNALS = {"kill": signal.SIGKILL, "term": signal.SIGTERM, "freeze": signal.SIGSTOP}
# The rare long ones outlast the time-out of a call to Redis, and the silence after which a worker counts as down.
FREEZES_S = [(50, 0.2), (42, 1.3), (4, 6), (4, 12)]
FREEZES_UNDER_CLIENT_S = [(40, 1.3), (30, 6), (30, 12)]
# Longer than any chaos run, so that a duration which has followed the clock stands out.
CLOCK_STEP_S = 6 * 3600
VICTIM_WAIT_S = 2
START_WAIT_S = 20
RESTART_WAIT_S = 5
TAKE_OVER_WAIT_S = 60
TRIES_OF_EACH = 8


def comes_true(check, timeout_s, every_s=0.05):
    """The first true result of `check`, or None."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        if time.monotonic() > deadline:
            return None
        time.sleep(every_s)
    return result


class Faults:
    def __init__(self, queue, load, disks, random, without):
        self._disks, self._clock = disks, SteppingClock(queue)
        without = without if disks else (*without, "fill")
        self._queue, self._load, self._random = queue, load, random
        self._processes = Processes(queue)
        # Thaws and repairs, which come while other faults go on.
        self._later = ThreadPoolExecutor(64)
        self._pending, self._restarts = [], []
        self._needs_restart, self._is_closing = threading.Event(), threading.Event()
        self._kinds = [(weight, name) for weight, name in FAULTS if set(name.split()).isdisjoint(without)]
        self._untried = random.sample([name for _, name in self._kinds], len(self._kinds))
        self._misses = Counter()
        self.done = Counter()
        self.shims_killed = Counter()
        self.damaged = {}  # the kind of file, by the id of its run

    def strike(self):
        """Each kind of fault comes once before any comes by its weight. One that finds no victim does nothing."""
        is_first = bool(self._untried)
        name = self._untried.pop() if is_first else weighted(self._random, self._kinds)
        time.sleep(self._random.uniform(0, 0.2))
        if self._strike(*name.split()):
            self.done[name] += 1
        elif is_first:
            self._misses[name] += 1
            if self._misses[name] < TRIES_OF_EACH:
                self._untried.insert(0, name)

    def never_struck(self):
        """The faults that never found their victim, and so checked nothing."""
        return [name for name in self._misses if not self.done[name]]

    def freeze_under_client(self, role, seconds):
        """Freezes the service or Redis amid a client's submits, until the client gives up or the time is over."""
        if not (victims := self._victims(role)):
            return False
        answers = self._load.start_client()
        comes_true(answers, START_WAIT_S, every_s=0.002)
        send(victims, signal.SIGSTOP)
        self._note(f"freeze {role} under a client for at most {seconds} s")
        self._thaw(victims, seconds, until=lambda: any("error" in answer for answer in answers()))
        return True

    def restart(self):
        """What an operator or systemd would do. If a fault makes it fail or hang, it is done again."""
        workers, services = self._processes.with_role("worker"), self._processes.with_role("service")
        if len(workers) < len(self._queue.machine.cards) or not services or self._needs_restart.is_set():
            self._needs_restart.clear()
            self._note("gpuq up")
            self._restarts.append(self._queue.spawn(*self._queue.gpuq, "up"))
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._restarts[-1].wait(RESTART_WAIT_S)

    def await_restarts(self):
        return comes_true(lambda: all(restart.poll() is not None for restart in self._restarts), TAKE_OVER_WAIT_S)

    def await_thaws(self):
        while self._pending:
            self._pending.pop().result()

    def close(self):
        self._is_closing.set()
        self._later.shutdown()

    def _strike(self, verb, target):
        if verb == "freeze-under-client":
            return self.freeze_under_client(target, weighted(self._random, FREEZES_UNDER_CLIENT_S))
        if verb == "step":
            return self._step_clock()
        if verb == "fill":
            return self._fill_users_disk() if target == "users-disk" else self._fill_state_disk()
        if verb != "damage":
            return self._signal(verb, target)
        if target in ("lock", "socket"):
            return self._damage_shared_file(target)
        return self._damage_file_of_run(target)

    def _victims(self, role):
        return comes_true(lambda: self._processes.with_role(role), VICTIM_WAIT_S, every_s=0.02)

    def _signal(self, verb, role):
        pick, seconds = self._random.random(), weighted(self._random, FREEZES_S)
        found = comes_true(self._processes.shims, VICTIM_WAIT_S, 0.02) if role == "shim" else self._victims(role)
        if not found:
            return False
        victims = found if role == "all" else [list(found)[int(pick * len(found))]]
        send(victims, SIGNALS[verb])
        note = f"{verb} {role} {' '.join(str(each.pid) for each in victims)}"
        if role == "shim":
            note += f" of run {found[victims[0]]}"
        if (verb, role) == ("kill", "shim"):
            self.shims_killed[found[victims[0]]] += 1
        elif (verb, role) == ("freeze", "scheduler"):
            self._afterwards(self._thaw_once_replaced, victims[0])
        elif verb == "freeze":
            self._thaw(victims, seconds)
            note += f" for {seconds} s"
        self._note(note)
        return True

    def _thaw(self, victims, seconds, until=lambda: False):
        def thaw():
            comes_true(lambda: self._is_closing.is_set() or until(), seconds)
            send(victims, signal.SIGCONT)

        self._afterwards(thaw)

    def _thaw_once_replaced(self, scheduler):
        """It wakes up with a board that is out of date, and must grant nothing."""

        def is_over():
            if self._is_closing.is_set() or not is_frozen(scheduler):  # another fault may kill or thaw it
                return True
            return self._processes.scheduler_pid() not in (None, scheduler.pid)

        time.sleep(0.2)  # a signal takes a moment to stop a process
        was_replaced = comes_true(is_over, TAKE_OVER_WAIT_S, every_s=0.2)
        time.sleep(0.5)  # for its successor to grant something
        send([scheduler], signal.SIGCONT)
        if not was_replaced:
            raise Stuck(f"no worker took over from the frozen scheduler, pid {scheduler.pid}")

    def _step_clock(self):
        """Back first, as that is the harder way."""
        seconds = CLOCK_STEP_S * (self._random.choice([-1, 1]) if self._clock.offset_s else -1)
        self._clock.step(seconds)
        self._note(f"the clock steps by {seconds} s")
        return True

    def _fill_users_disk(self):
        """Until a run has tried to move two checkpoints there. There may be room for one, or for a part of it."""
        disk, leave_bytes = self._disks["users-disk"], self._random.choice([0, 32768, 98304])
        disk.fill(leave_bytes)
        self._note(f"the user's disk is full but for {leave_bytes} bytes")
        try:
            run_id = self._load.stage_saver()
            return comes_true(lambda: self._load.has_ended(run_id), START_WAIT_S, every_s=0.2)
        finally:
            disk.make_room()
            self._note("the user's disk has room")

    def _fill_state_disk(self):
        disk, seconds = self._disks["state-disk"], self._random.uniform(0.5, 5)
        self._note(f"gpuq's disk is full for {seconds:.1f} s")

        def keep_full():
            comes_true(lambda: disk.fill() or self._is_closing.is_set(), seconds, every_s=0.02)
            disk.make_room()
            self._needs_restart.set()

        self._afterwards(keep_full)
        return True

    def _damage_shared_file(self, kind):
        pick, way, seconds = self._random.random(), self._random.choice(WAYS), self._random.uniform(0.5, 3)
        paths = shared_files(self._queue, kind)
        if not paths or not damage(path := paths[int(pick * len(paths))], way):
            return False
        self._note(f"{path} {way}")

        def repair():
            time.sleep(seconds)
            remove_directory(path)
            self._needs_restart.set()

        self._afterwards(repair)
        return True

    def _damage_file_of_run(self, kind):
        """Stages a run of its own, which goes on for a while after the damage and then ends or is cancelled."""
        way, seconds = self._random.choice(WAYS), self._random.uniform(0, 3)
        code, is_cancelled = self._random.choice([0, 0, 5]), self._random.random() < 0.25
        run_id = self._load.stage_gated(code, snapshot=kind == "manifest")
        processes = comes_true(lambda: self._processes.of_run(run_id), START_WAIT_S)
        paths = [path for process in processes or [] if (path := file_of_run(self._queue, kind, process))]
        is_damaged = bool(paths) and damage(paths[0], way)
        if is_damaged:
            self.damaged[run_id] = kind
            self._note(f"{paths[0]} of run {run_id} {way}")

        def end():
            time.sleep(seconds)
            self._load.read_listings()
            if is_cancelled:
                self._load.act("cancel", run_id)
            else:
                self._load.open_gate(run_id)

        self._afterwards(end)
        return is_damaged

    def _afterwards(self, action, *arguments):
        self._pending.append(self._later.submit(action, *arguments))

    def _note(self, text):
        with (self._queue.directory / "faults").open("a") as log:
            now = time.time()
            log.write(f"{time.strftime('%H:%M:%S', time.localtime(now))}.{int(now % 1 * 1000):03} {text}\n")
