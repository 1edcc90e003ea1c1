"""Choosing the GPUs of a run that needs several."""

import itertools
from collections.abc import Iterable, Iterator

from gpuq.scheduling.gpu_load import GpuLoad

UNKNOWN_DISTANCE = 100


def by_host(loads: Iterable[GpuLoad]) -> dict[str, list[GpuLoad]]:
    hosts: dict[str, list[GpuLoad]] = {}
    for load in loads:
        hosts.setdefault(load.gpu.host, []).append(load)
    return hosts


def hosts_with(loads: Iterable[GpuLoad], number: int) -> list[list[GpuLoad]]:
    """Groups the GPUs by host, and keeps the hosts that have at least this many of them."""
    return [of_host for of_host in by_host(loads).values() if len(of_host) >= number]


def best_connected(loads: Iterable[GpuLoad], number: int) -> Iterator[list[GpuLoad]]:
    """Chooses so many GPUs on each host that has enough: the emptiest, and then the nearest. The best set is first.

    It tries each GPU with its nearest neighbours: interconnects are trees of groups, where that is exact.
    """
    options = [
        min((_with_neighbours(first, of_host, number) for first in of_host), key=_cost)
        if len(of_host) > number
        else of_host
        for of_host in hosts_with(loads, number)
    ]
    in_order = sorted(options, key=_cost) if len(options) > 1 else options
    return (sorted(option, key=lambda load: load.gpu.order) for option in in_order)


def _with_neighbours(first: GpuLoad, loads: list[GpuLoad], number: int) -> list[GpuLoad]:
    others = [load for load in loads if load is not first]
    return [first, *sorted(others, key=lambda load: (len(load.bookings), _distance(first, load)))[: number - 1]]


def _distance(one: GpuLoad, other: GpuLoad) -> int:
    return one.gpu.hardware.links.get(other.gpu.hardware.uuid or "", UNKNOWN_DISTANCE)


def _cost(loads: list[GpuLoad]) -> tuple[int, int]:
    distances = itertools.starmap(_distance, itertools.combinations(loads, 2))
    return sum(len(load.bookings) for load in loads), sum(distances)
