"""Staging and changing very many runs at once."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.harness import hand_over_times, harness_of, sleep_commands
from benchmarks.measures.sampling import SETTLE_S, Size
from benchmarks.results import Row, Target
from benchmarks.systems import TIMEOUT_S, Gpuq, StockRq
from tests.support.queue import eventually

LONGEST_SCRIPT_MS = 100
# Redis logs what takes longer than this. So a shorter call is reported as 0.
SLOW_US = 1000


def staging(size: Size) -> Iterator[Row]:
    """Only gpuq has to serve other runs meanwhile."""
    spans, memory = {}, {}

    def stage(system: Gpuq | StockRq) -> None:
        before, began = system.redis.info()["used_memory"], time.time()
        system.add_backlog(size.backlog)
        spans[system.name] = began, time.time()
        time.sleep(SETTLE_S)  # Redis frees a client's buffers a moment later
        memory[system.name] = (system.redis.info()["used_memory"] - before) / size.backlog

    with harness_of(Gpuq) as harness:
        ledger = harness.new_path()
        with harness.running(sleep_commands(ledger, size.hand_overs * (size.rounds + 1), 0)):
            time.sleep(SETTLE_S)
            stage(harness.system)
        hand_overs = hand_over_times(ledger)
    with harness_of(StockRq) as theirs:
        stage(theirs.system)
    seconds = {name: ended - began for name, (began, ended) in spans.items()}
    yield Row(f"Staging a sweep of {size.backlog:,} (RQ: enqueue_many), s", seconds, [Target(0.5, "RQ")])
    yield Row("Redis memory for each staged run, bytes", memory, [Target(1000)])
    began, ended = spans["gpuq"]
    if waits := [1e3 * (start - end) for end, start in hand_overs if start > began and end < ended]:
        figures = {"longest": max(waits), "median": statistics.median(waits)}
        yield Row(f"The {len(waits)} hand-overs during that staging, ms", figures, [Target(1000)])


def scripts(size: Size) -> Iterator[Row]:
    """For how long an action keeps Redis from serving anyone else, by its SLOWLOG."""
    longest = {}
    with harness_of(Gpuq) as harness:
        server = harness.system.redis
        server.config_set("slowlog-log-slower-than", SLOW_US)
        server.config_set("slowlog-max-len", 100_000)
        server.slowlog_reset()
        for action in _actions(harness.system, size):
            time.sleep(SETTLE_S)  # for what the action sets off, such as placing runs anew
            calls = server.execute_command("SLOWLOG", "GET", -1)  # redis-py's own parser can't take every entry
            longest[action] = max((microseconds for _, _, microseconds, *_ in calls), default=0) / 1e3
            server.slowlog_reset()
    for action, milliseconds in longest.items():
        yield Row(f"Longest call to Redis in {action}, ms", {Gpuq.name: milliseconds}, [Target(LONGEST_SCRIPT_MS)])


def _actions(system: Gpuq, size: Size) -> Iterator[str]:
    """Carries out one action after another, and names each once all of its work is done."""
    count, of_sweep = size.backlog, f"a sweep of {size.backlog:,}"
    sweep = system.add_backlog(count)
    system.await_count("staged", count, sweep=sweep)
    yield f"staging {of_sweep}"

    for action, state in (("hold", "held"), ("release", "staged")):
        system.post(f"/v1/actions/{action}", {"sweep": sweep})
        system.await_count(state, count, sweep=sweep)
        yield f"`{action}` of {of_sweep}"

    last = system.post("/v1/actions/set", {"sweep": sweep, "priority": -2})["run_ids"][-1]
    eventually(lambda: system.queue.run(last)["priority"] == -2, TIMEOUT_S)
    yield f"`set --priority` of {of_sweep}"

    system.post("/v1/actions/set", {"sweep": sweep, "time": "1h", "max_parallel": 2})
    yield f"`set --time --max-parallel` of {of_sweep}"

    system.post("/v1/actions/set", {"sweep": sweep, "params": {"seed": 1}, "env": {"A": "b"}, "cpus": 1})
    yield f"`set -p --env --cpus` of {of_sweep}"

    system.post("/v1/actions/cancel", {"sweep": sweep})
    system.await_count("cancelled", count, sweep=sweep)
    yield f"`cancel` of {of_sweep}"

    system.post("/v1/actions/rerun", {"sweep": sweep})
    system.await_count("staged", count)
    yield f"`rerun` of {of_sweep}"

    system.post("/v1/actions/remove", {"sweep": sweep})
    system.await_count("cancelled", 0)
    yield f"`rm` of {of_sweep}"

    body = {"command": ["true"], "params": {"n": f"range[{size.parents}]"}}
    parents = system.post("/v1/sweeps", body)
    for _ in range(size.dependants):
        system.post("/v1/runs", {"command": ["true"], "after": parents["run_ids"]})
    system.await_count("staged", count + size.parents + size.dependants)
    yield f"staging {size.dependants:,} runs that each wait for {size.parents}"

    system.post("/v1/actions/cancel", {"sweep": parents["id"]})
    system.await_count("cancelled", size.parents + size.dependants)
    yield f"`cancel` of {size.parents} parents of {size.dependants:,} runs"
