"""The measures. Sides take turns within each, so that a change in the machine's load falls on all alike."""

import contextlib
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import psutil

from benchmarks.course import PATIENCE_S, Course, Gate, changes_of_hands, course_of, sleepers
from benchmarks.results import Row, Target
from benchmarks.sides import SIDES, Command, Gpuq, Side, StockRq
from tests.support.queue import eventually

MB = 10**6
FEW = 10
# Python's allocator takes memory from the system 1 MiB at a time.
NO_GROWTH_MB = 2
# Longer than a poll of any side, so that each has gone back to waiting.
SETTLE_S = 0.35

Courses = Mapping[str, Course[Any]]


@dataclass(frozen=True)
class Size:
    rounds: int = 3
    sleepers: int = 32
    drained: int = 400
    samples: int = 21
    backlog: int = 100_000
    idle_s: int = 20
    output_bytes: int = 10**9


QUICK = Size(rounds=1, drained=200, samples=7, backlog=10_000, idle_s=5, output_bytes=10**8)


@contextlib.contextmanager
def _courses(kinds: Iterable[type[Side]] = SIDES) -> Iterator[Courses]:
    with contextlib.ExitStack() as stack:
        yield {kind.name: stack.enter_context(course_of(kind)) for kind in kinds if kind.is_installed()}


def _medians(courses: Courses, rounds: int, sample: Callable[[Course[Any], int], list[float]]) -> dict[str, float]:
    samples = defaultdict(list)
    for number in range(rounds):
        for name, course in courses.items():
            samples[name] += sample(course, number)
    return {name: statistics.median(values) for name, values in samples.items()}


def _hand_over_ms(courses: Courses, size: Size) -> dict[str, float]:
    return _medians(
        courses, size.rounds, lambda course, seed: [1e3 * s for s in course.hand_overs(size.sleepers, seed)]
    )


def _process_ms(courses: Courses, size: Size, command_of: Callable[[Side], Command]) -> dict[str, float]:
    def sample(course: Course[Any], number: int) -> list[float]:
        began = time.perf_counter()
        course.side.call(command_of(course.side))
        return [1e3 * (time.perf_counter() - began)] if number else []  # the first call warms the caches

    return _medians(courses, 1 + size.samples, sample)


def _list_ms(courses: Courses, size: Size) -> dict[str, float]:
    return _process_ms(courses, size, lambda side: side.list_command())


def _submit_ms(courses: Courses, size: Size) -> dict[str, float]:
    return _process_ms(courses, size, lambda side: side.submit_command(["true"]))


def hand_over(size: Size) -> Iterator[Row]:
    with _courses() as courses:
        targets = [Target(0.75, "RQ"), Target(0.15, "pueue"), Target(2, "tsp", is_long_term=True)]
        yield Row("Hand-over between runs on one GPU, median ms", _hand_over_ms(courses, size), targets)


def drain(size: Size) -> Iterator[Row]:
    def sample(course: Course[Any], _: int) -> list[float]:
        return [course.drain_rate(int(size.drained * course.side.drain_share))]

    with _courses() as courses:
        rates = _medians(courses, size.rounds, sample)
        yield Row("Drain of `true` on four workers, runs/s", rates, [Target(1, "RQ", is_floor=True)])


def start(size: Size) -> Iterator[Row]:
    def sample(course: Course[Any], _: int) -> list[float]:
        time.sleep(SETTLE_S)
        return [1e3 * course.start_delay()]

    with _courses() as courses:
        for course in courses.values():
            course.unblock()
        delays = _medians(courses, size.samples, sample)
        yield Row("POST (or enqueue) to the first instruction, when idle, median ms", delays, [Target(2, "RQ")])


def cli(size: Size) -> Iterator[Row]:
    with _courses() as sides:
        courses = {"`import rq`" if name == "RQ" else name: course for name, course in sides.items()}
        for course in courses.values():
            for _ in range(FEW):
                course.side.add(["true"])
        yield Row("`gpuq ls`, whole process, median ms", _list_ms(courses, size), [Target(0.5, "`import rq`")])
        yield Row("`gpuq submit`, whole process, median ms", _submit_ms(courses, size), [Target(0.5, "`import rq`")])


def scale(size: Size) -> Iterator[Row]:
    with course_of(Gpuq) as few, course_of(Gpuq) as staged, course_of(Gpuq) as ended:
        few.side.add_backlog(FEW)
        staged.side.add_backlog(size.backlog)
        ended.side.post("/v1/actions/cancel", {"sweep": ended.side.add_backlog(size.backlog)})
        courses = {"few": few, "staged": staged, "ended": ended}
        eventually(
            lambda: not any(c.side.redis.info()["aof_rewrite_in_progress"] for c in courses.values()), PATIENCE_S
        )
        for title, measure in (("`gpuq ls`", _list_ms), ("`gpuq submit`", _submit_ms), ("Hand-over", _hand_over_ms)):
            found, base = measure(courses, size), f"gpuq-at-{FEW}"
            for state in ("staged", "ended"):
                figures = {"gpuq": found[state], base: found["few"]}
                yield Row(f"{title} with {size.backlog:,} runs {state}, median ms", figures, [Target(1.3, base)])


def staging(size: Size) -> Iterator[Row]:
    """Only gpuq has to serve other runs meanwhile."""
    spans, memory = {}, {}

    def stage(side: Gpuq | StockRq) -> None:
        before, began = side.redis.info()["used_memory"], time.time()
        side.add_backlog(size.backlog)
        spans[side.name] = began, time.time()
        time.sleep(SETTLE_S)  # Redis frees a client's buffers a moment later
        memory[side.name] = (side.redis.info()["used_memory"] - before) / size.backlog

    with course_of(Gpuq) as ours:
        ledger = ours.new_path()
        with ours.flowing(sleepers(ledger, size.sleepers * (size.rounds + 1), 0)):
            time.sleep(SETTLE_S)
            stage(ours.side)
        began, ended = spans["gpuq"]
        waits = [1e3 * (start - end) for end, start in changes_of_hands(ledger) if start > began and end < ended]
    with course_of(StockRq) as theirs:
        stage(theirs.side)
    seconds = {name: ended - began for name, (began, ended) in spans.items()}
    yield Row(f"Staging a sweep of {size.backlog:,} (RQ: enqueue_many), s", seconds, [Target(0.5, "RQ")])
    yield Row("Redis memory for each staged run, bytes", memory, [Target(1000)])
    if waits:
        figures = {"longest": max(waits), "median": statistics.median(waits)}
        yield Row(f"The {len(waits)} hand-overs during that staging, ms", figures, [Target(1000)])


def idle(size: Size) -> Iterator[Row]:
    """The mean of four workers that have each done some work."""

    def per_worker(read: Callable[[psutil.Process], float]) -> dict[str, float]:
        return {name: statistics.mean(sum(map(read, tree)) for tree in trees) for name, trees in families.items()}

    def cpu_s(process: psutil.Process) -> float:
        return float(sum(process.cpu_times()[:4]))

    with _courses([Gpuq, StockRq]) as courses:
        for course in courses.values():
            course.drain_rate(size.drained // 10)
            course.unblock()
        time.sleep(2)
        families = {
            name: [[worker, *worker.children(recursive=True)] for worker in course.side.workers()]
            for name, course in courses.items()
        }
        before = per_worker(cpu_s)
        time.sleep(size.idle_s)
        shares = {name: 100 * (used - before[name]) / size.idle_s for name, used in per_worker(cpu_s).items()}
        yield Row("Idle worker with its children, % of a core", shares, [Target(1)])
        yield Row("The same, resident MB", per_worker(lambda each: each.memory_info().rss / MB), [Target(60)])
        yield Row("The same, with shared pages divided (PSS)", per_worker(lambda e: e.memory_full_info().pss / MB))


def output(size: Size) -> Iterator[Row]:
    with course_of(Gpuq) as course:
        course.unblock()
        _growth_mb(course, size.output_bytes // 1000)  # loads the code that any run with output needs
        growth = _growth_mb(course, size.output_bytes)
    title = f"Largest growth of a gpuq process while a run writes {size.output_bytes / 1e9:g} GB, resident MB"
    yield Row(title, dict(sorted(growth.items(), key=lambda item: -item[1])), [Target(NO_GROWTH_MB)])


def _growth_mb(course: Course[Gpuq], output_bytes: int) -> dict[str, float]:
    queue, gate = course.side.queue, Gate(course.new_path())
    # The pause lets the worker look at the full log at least once.
    run = queue.post(gate.command(f"yes 'step 1, loss 0.693' | head -c {output_bytes}; sleep 1.5"), on=[0])
    gate.arrivals(1)
    roles = {"redis": "Redis", "gpuq_workers.shim": "shim", " worker ": "worker", " serve": "service"}
    watched = {}
    for process in queue.processes():
        with contextlib.suppress(psutil.NoSuchProcess, StopIteration):
            line = " ".join(process.cmdline())
            watched[process] = next(role for word, role in roles.items() if word in line), process.memory_info().rss
    growth = dict.fromkeys(roles.values(), 0.0)

    def look() -> None:
        for process, (role, before) in watched.items():
            with contextlib.suppress(psutil.NoSuchProcess):
                growth[role] = max(growth[role], (process.memory_info().rss - before) / MB)

    gate.open()
    while not (ended := queue.run(run))["ended_at"]:
        look()
        time.sleep(0.1)
    if ended["state"] != "completed":
        raise RuntimeError(f"the run that was to write the output {ended['reason']}")
    queue.cli("logs", run, "-n", 5)
    look()
    return growth


MEASURES = {
    measure.__name__.replace("_", "-"): measure
    for measure in (hand_over, drain, start, cli, scale, staging, idle, output)
}
