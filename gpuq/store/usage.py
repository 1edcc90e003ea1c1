"""What each person has used, and which runs ended before a time. Both go by the indexes of `lua/lib/usage.lua`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from gpuq.store.connection import Connection
from gpuq.store.runs import chunks
from gpuq.views import State, Usage

HOUR_S = 3600

# Amounts by "KIND OWNER".
Sums = Mapping[str, float]


def read_usage(connection: Connection, since: float, *, is_measured: bool) -> list[Usage]:
    """Each person's usage since a time. Of removed runs, the whole hour in which `since` lies counts.

    Unless some GPU `is_measured`, the idle time is not known.
    """
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for sums in (*_of_kept_runs(connection, since), _of_removed_runs(connection, since), *_waiting(connection)):
        for name, amount in sums.items():
            kind, _, owner = name.partition(" ")
            totals[owner][kind] += amount
    found = (
        Usage(
            user=owner,
            gpu_hours=_hours(own["gpu_s"]),
            runs=round(own["runs"]),
            gpus_held=round(own["gpus_held"], 3),
            waiting=round(own["waiting"]),
            idle_gpu_hours=_hours(own["idle_s"]) if is_measured or own["idle_s"] > 1e-6 else None,
        )
        for owner, own in totals.items()
        if any(round(amount, 6) for amount in own.values())
    )
    return sorted(found, key=lambda usage: (-usage.gpu_hours, usage.user))


def ended_before(connection: Connection, moment: float, member: str | None) -> list[int]:
    """The ids of the runs that had ended by then: all, or on a shared queue one member's."""
    with connection.redis() as client:
        ids = client.zrangebyscore(f"gpuq:state:ended:{member}" if member else "gpuq:state:ended", "-inf", moment)
    return sorted(map(int, ids))


def _of_kept_runs(connection: Connection, since: float) -> Iterator[Sums]:
    first_whole_hour = int(since // HOUR_S) + 1
    found = connection.run("read_usage_sums", since=since, hour=first_whole_hour)
    yield found["sums"]
    for chunk in chunks(found["early"]):
        yield connection.run("read_usage", ids=chunk, since=since, before=first_whole_hour * HOUR_S)
    for chunk in chunks(found["open"]):
        yield connection.run("read_usage", ids=chunk, since=since)


def _of_removed_runs(connection: Connection, since: float) -> Sums:
    sums: dict[str, float] = defaultdict(float)
    with connection.redis() as client:
        # A scan may give a field twice.
        for field, amount in dict(client.hscan_iter("gpuq:usage", count=1000)).items():
            hour, _, name = field.partition(" ")
            if int(hour) >= since // HOUR_S:
                sums[name] += float(amount)
    return sums


def _waiting(connection: Connection) -> Iterator[Sums]:
    for state in (State.STAGED, State.HELD):
        first = 1
        while first:
            found = connection.run("count_waiting", state=state, first=first)
            yield found["sums"]
            first = found.get("next")


def _hours(seconds: float) -> float:
    """Seconds as hours, and never below 0, where adding and subtracting have left a rounding error."""
    return round(max(0.0, seconds) / HOUR_S, 6)
