"""Where a run's metrics lie: beside its logs."""

from pathlib import Path

from gpuq.base.settings import Home


def checkpoint(home: Home, store_id: str, run_id: int) -> Path:
    return home.log(store_id, run_id, 1).with_name(f"{run_id}.curves")


def metrics_file(home: Home, store_id: str, run_id: int) -> Path:
    """What GPUQ_METRICS names on a private queue. The nodes of `gpuq cluster` all get one path, through a link."""
    logs = home.logs.resolve() if home.logs.is_symlink() else home.logs
    return logs / store_id / f"{run_id}.jsonl"
