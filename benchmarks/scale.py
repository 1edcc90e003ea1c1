"""A large lab on one real Redis: `python -m benchmarks.scale`.

The store, its scripts, the scheduler and the making of RQ jobs are gpuq's own. One process simulates all workers: it
makes their calls one after another, and starts no command.
"""

import collections
import contextlib
import multiprocessing
import random
import resource
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.results import hardware
from gpuq.base import codec
from gpuq.base.settings import Home
from gpuq.model import (
    Activity,
    Board,
    Claim,
    Hardware,
    Host,
    Lease,
    Outcome,
    Reading,
    StoredGpu,
    Submission,
    WorkerInfo,
)
from gpuq.redis_server.server import PrivateServer
from gpuq.scheduler import Scheduler
from gpuq.scheduling.verdict import judge
from gpuq.store import Store
from gpuq.store.election import Candidate
from gpuq.store.jobs import Jobs, queue_name
from gpuq.store.leases import Finish
from gpuq.store.messages import bus
from gpuq.store.scope import Scope
from gpuq.store.staging import Batch, Key, blob_name
from gpuq.sweeps.prepare import prepare
from gpuq.views import GpuProcess, State
from gpuq.wire.options import options_of
from gpuq.wire.requests import SweepSpec
from gpuq_api.tasks.housekeeping import SILENCE_CHECK_EVERY_S, TEND_EVERY_S
from gpuq_workers.monitor.loop import READ_AGAIN_S
from tests.support.queue import eventually

TERM = "benchmark"
MODELS = (("NVIDIA A100-SXM4-80GB", 81920), ("NVIDIA GeForce RTX 4090", 24564))
# Each kind of run, and its share of the backlog. They are staged in turns, so that all kinds wait at once.
KINDS = (({}, 0.7), ({"gpu_type": "a100"}, 0.15), ({"vram": "10G"}, 0.1), ({"gpus": 4}, 0.05))
SWEEP_RUNS = 1000
QUIET_SECONDS = 10
LONE_ROUNDS = 100
ENDED_AT_ONCE = 10


@dataclass(frozen=True)
class Load:
    """Redis's own counters, or their growth."""

    cpu_s: float
    sent_bytes: float
    commands: float
    kept_bytes: float

    @classmethod
    def of(cls, store: Store) -> "Load":
        with store.connection.redis() as client:
            info = client.info()
        cpu_s = info["used_cpu_sys"] + info["used_cpu_user"]
        return cls(cpu_s, info["total_net_output_bytes"], info["total_commands_processed"], info["used_memory"])

    def since(self, before: "Load", per: float) -> "Load":
        return Load(*((now - then) / per for now, then in zip(vars(self).values(), vars(before).values(), strict=True)))

    def __str__(self) -> str:
        return (
            f"{self.cpu_s * 1000:.3g} ms of CPU, {self.commands:,.0f} commands, {self.sent_bytes / 1000:,.0f} kB sent"
        )


@contextlib.contextmanager
def _private_store() -> Iterator[Store]:
    with tempfile.TemporaryDirectory(prefix="gpuq-scale-") as directory:
        server = PrivateServer(Home(Path(directory)))
        store = Store(server.url)
        try:
            server.open(store.connection)
            yield store
        finally:
            server.stop(store.connection)


def _gpus(hosts: int, per_host: int) -> Iterator[StoredGpu]:
    for number in range(hosts):
        host, (model, mib) = f"node{number:03}", MODELS[number % len(MODELS)]
        uuids = [f"GPU-{number:08x}-0000-0000-0000-{index:012x}" for index in range(per_host)]
        for index, uuid in enumerate(uuids):
            links = {other: 10 if at // 4 == index // 4 else 50 for at, other in enumerate(uuids) if other != uuid}
            worker = WorkerInfo(1000 + index, f"gpuq-{host}-gpu{index}-00000000", f"{number:016x}")
            yield StoredGpu(
                f"{host}/{uuid}", host, Hardware(str(index), str(index), uuid, model, mib, links=links), worker
            )


def _stage(store: Store, runs: int) -> None:
    for first in range(0, runs, SWEEP_RUNS):
        left = size = min(SWEEP_RUNS, runs - first)
        for options, share in reversed(KINDS):
            number = round(size * share) if options else left
            left -= number
            if number:
                _stage_sweep(store, SweepSpec(["python", "train.py"], params={"seed": f"range[{number}]"}, **options))


def _stage_sweep(store: Store, spec: SweepSpec) -> None:
    environment = codec.dumps({})
    submission = Submission(options_of(spec), env_blob=blob_name(environment, None), is_sweep=True)
    store.staging.stage(Batch(submission, prepare(spec).rows, [environment]), Key.unique())
    store.actions.finish_chores()


def _quiet_load(store: Store, gpus: list[StoredGpu]) -> Load:
    """What a second costs in which no run ends: the rounds of the workers, the scheduler and one service."""
    before = Load.of(store)
    with store.bus.subscribe(bus.READINGS) as readings:
        for second in range(QUIET_SECONDS):
            for number, gpu in enumerate(gpus):
                if (number + second) % READ_AGAIN_S == 0:
                    store.gpus.get(gpu.key)
                process = GpuProcess(4242, "user", "python", 9000, 1)
                reading = Reading(gpu.key, 9000, 95, 70, 300.0, "default", (process,), (), (Activity(1, 1, 2**20),))
                store.bus.publish(bus.READINGS, codec.dumps(reading))
            readings.wait(0)
            store.election.holder()
            store.bus.publish(bus.SCHEDULER, TERM)
            for _ in range(round(1 + 1 / TEND_EVERY_S + 1 / SILENCE_CHECK_EVERY_S)):
                store.board.read()
    return Load.of(store).since(before, QUIET_SECONDS)


def _place(scheduler: Scheduler) -> None:
    while scheduler.round(TERM, check_workers=False):
        pass


def _finish(store: Store, lease: Lease) -> bool:
    """A worker's calls for one attempt. Returns False if its job has yet to be delivered."""
    with store.connection.redis() as client:
        if not (job_id := client.lpop(f"rq:queue:{queue_name(lease.worker)}")):
            return False
        client.delete(f"rq:job:{job_id}")
    reply = store.leases.claim(lease.id, Claim(f"/home/user/.local/state/gpuq/attempts/{lease.id}", "0" * 36, "", "/"))
    assert reply
    assignment = reply[0]
    assert assignment.run
    verdict = judge(assignment.run, assignment.lease, Outcome(exit_code=0, duration_s=0), assignment.gpus)
    if store.leases.finish(assignment, verdict, assignment.gpus) is not Finish.DONE:
        raise click.ClickException(f"run {lease.run} could not be finished")
    return True


def _lone_rounds(store: Store, scheduler: Scheduler, number: int) -> list[float]:
    """How long the scheduler takes after one run has ended."""
    rounds: list[float] = []
    rng = random.Random(1)
    while len(rounds) < number and (leases := store.board.read(check_workers=False).leases):
        if not _finish(store, rng.choice(leases)):
            raise click.ClickException("a lease was not delivered")
        began = time.perf_counter()
        _place(scheduler)
        rounds.append(time.perf_counter() - began)
    return rounds


def _schedule(url: str, gpu: StoredGpu) -> None:
    store = Store(url)
    store.connection.open()
    Scheduler(store, Jobs(store.connection), gpu).run()


@contextlib.contextmanager
def _scheduler_process(store: Store, gpu: StoredGpu) -> Iterator[None]:
    store.election.resign(TERM)
    process = multiprocessing.get_context("spawn").Process(target=_schedule, args=(store.connection.url, gpu))
    process.start()
    try:
        eventually(store.election.holder)
        yield
    finally:
        process.kill()
        process.join()


def _drain(store: Store, number: int) -> tuple[float, float]:
    """Ends runs as fast as it can. Returns the runs a second, and the mean share of the GPUs that had a lease."""
    rng, ended, shares, began = random.Random(2), 0, [], time.perf_counter()
    while ended < number:
        board = store.board.read(check_workers=False)
        _check(board)
        shares.append(len({key for lease in board.leases for key in lease.gpu_keys}) / len(board.gpus))
        chosen = rng.sample(board.leases, min(len(board.leases), ENDED_AT_ONCE, number - ended))
        ended += sum(_finish(store, lease) for lease in chosen)
    return number / (time.perf_counter() - began), statistics.mean(shares)


def _check(board: Board) -> None:
    tenants = collections.Counter(key for lease in board.leases for key in lease.gpu_keys)
    if any(lease.exclusive and tenants[key] > 1 for lease in board.leases for key in lease.gpu_keys):
        raise click.ClickException("a GPU was booked twice")


def _spread(seconds: list[float]) -> str:
    slow = sorted(seconds)[len(seconds) * 99 // 100]
    return f"median {statistics.median(seconds) * 1000:.3g} ms, 99th percentile {slow * 1000:.3g} ms"


@click.command()
@click.option("--hosts", type=click.IntRange(1), default=128, show_default=True)
@click.option("--gpus-per-host", type=click.IntRange(4), default=8, show_default=True)
@click.option("--runs", type=click.IntRange(2), default=100_000, show_default=True, help="How many to stage.")
@click.option(
    "--finish", type=click.IntRange(2), default=2000, show_default=True, help="Stop when this many have ended."
)
def main(hosts: int, gpus_per_host: int, runs: int, finish: int) -> None:
    """Report placement time and Redis's load for a simulated lab."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    resource.setrlimit(resource.RLIMIT_NOFILE, 2 * (resource.getrlimit(resource.RLIMIT_NOFILE)[1],))
    gpus = list(_gpus(hosts, gpus_per_host))
    with _private_store() as store, contextlib.ExitStack() as listeners:
        print(f"{hardware()}, Redis {store.connection.server_info().version}")
        print(f"{len(gpus):,} GPUs on {hosts} hosts, {runs:,} runs", flush=True)
        for gpu in gpus:
            own_pool = bus.Bus(store.connection)
            listeners.enter_context(own_pool.subscribe(bus.worker_topic(gpu.key), bus.SCHEDULER))
            store.gpus.register(gpu, Host(gpu.host, 64))
        _stage(store, runs)
        store.election.stand(Candidate(TERM, gpus[0].key, gpus[0].host, 1))
        scheduler, began = Scheduler(store, Jobs(store.connection), gpus[0]), time.perf_counter()
        _place(scheduler)
        print(f"first placement: {len(store.board.read().leases)} runs in {time.perf_counter() - began:.2f} s")
        quiet = _quiet_load(store, gpus)
        print(f"Redis, each second in which no run ends: {quiet}", flush=True)

        rounds = _lone_rounds(store, scheduler, min(LONE_ROUNDS, finish // 2, runs // 2))
        number = min(runs, finish) - len(rounds)
        with _scheduler_process(store, gpus[0]):
            before = Load.of(store)
            rate, share = _drain(store, number)
            each = Load.of(store).since(before, number)
        if (completed := store.runs.counts(Scope())[State.COMPLETED]) != min(runs, finish):
            raise click.ClickException(f"only {completed:,} runs completed")
        with store.connection.redis() as client:
            memory = client.info("memory")["used_memory_peak"]
    print(f"runs completed: {completed:,}")
    print(f"the scheduler's round after a run has ended: {_spread(rounds)}")
    print(f"runs a second: {rate:,.0f}, with {share:.0%} of the GPUs leased meanwhile")
    print(f"Redis, for each run: {each}, {each.kept_bytes:,.0f} more bytes kept")
    print(f"Redis's peak memory: {memory / 2**20:.0f} MiB")
    print(f"one core of Redis would be full at {max(0, 1 - quiet.cpu_s) / each.cpu_s:,.0f} runs a second")


if __name__ == "__main__":
    main()
