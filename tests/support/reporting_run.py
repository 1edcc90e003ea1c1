"""A run's files, and the collectors that read them, with no queue around."""

from gpuq.metrics.reading.collector import Collector
from gpuq.metrics.reading.discovery import Sources


class ReportingRun:
    """Each reading is by a new collector, as if the worker had been killed since the last."""

    def __init__(self, root, wanted=None, **sources):
        self.root, self.wanted, self.sources = root, wanted, sources
        self.checkpoint = root / "state"
        self.logs = []
        (root / "out").mkdir(parents=True, exist_ok=True)
        self.retry()

    def retry(self):
        self.logs.append(self.root / f"{len(self.logs) + 1}.log")

    def write(self, name, data, mode="ab"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(data.encode() if isinstance(data, str) else data)

    def print(self, *lines):
        self.write(self.logs[-1], "".join(f"{line}\n" for line in lines))

    def collector(self, carried=None):
        root = self.root
        sources = Sources(tuple(self.logs), root / "metrics.jsonl", root / "out", cwd=root, **self.sources)
        return Collector(self.checkpoint, sources, self.wanted, carried)

    def poll(self):
        collector = self.collector()
        while not collector.poll(60):
            pass
        return collector.metrics

    def finish(self, was_killed=False):
        collector = self.collector()
        while not collector.finish(60, was_killed=was_killed):
            pass
        return collector.metrics


def latest(metrics):
    return {name: curve.points[-1].value for name, curve in metrics.named().items()}
