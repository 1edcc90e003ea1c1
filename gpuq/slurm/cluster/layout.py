"""The files of `gpuq cluster`. They are in the queue's state directory, which the nodes must see at the same path."""

import contextlib
import shlex
import shutil
import sys
from pathlib import Path

from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.logs.reader import read_end

KEPT_LOGS = 50
LAST_LINES = 3
# A node keeps these with the queue, so that nothing has to be fetched from it before it goes.
_SHARED = ("logs", "unread-metrics")


class Layout:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.path = home.path / "cluster"
        self.ledger = self.path / "ledger.json"
        self.store_url = self.path / "store-url"
        self.jobs = self.path / "jobs"

    def log(self, job: int | str) -> Path:
        return self.path / f"job-{job}.log"

    def log_tail(self, job: int) -> str:
        lines = read_end(self.log(job), 1000).decode(errors="replace").strip().splitlines()
        return "; ".join(lines[-LAST_LINES:])

    def remove_old_logs(self) -> None:
        with contextlib.suppress(OSError):
            for path in sorted(self.path.glob("job-*.log"), key=lambda path: path.stat().st_mtime)[:-KEPT_LOGS]:
                path.unlink()


class JobFiles:
    """The files of one job, under a ticket that it has before Slurm has given it an id."""

    def __init__(self, layout: Layout, ticket: str) -> None:
        self._layout, self.ticket = layout, ticket
        self.path = layout.jobs / ticket
        self.script = self.path / f"gpuq-{ticket}.sh"
        self.sbatch_lock = self.path / "sbatch.lock"
        self.had_a_run = self.path / "had-a-run"
        self.is_cancelled = self.path / "cancelled"  # tells its nodes to stop their runs and leave

    def create(self, idle_s: float) -> None:
        for directory in (self._layout.path, self._layout.jobs, self.path):
            files.repair_directory(directory)
        agent = [sys.executable, "-P", "-m", "gpuq_workers.node_agent", str(self._layout.home.path), self.ticket]
        before, _, after = str(self._layout.log("\0")).partition("\0")
        script = (
            f'#!/bin/sh\nexec >>{shlex.quote(before)}"$SLURM_JOB_ID"{after} 2>&1\nexec {shlex.join(agent)} {idle_s:g}\n'
        )
        self.script.write_text(script, errors="surrogateescape")

    def default_options(self) -> list[str]:
        """Returns the options for sbatch that go ahead of the user's, which overrule them."""
        output = str(self._layout.log("\0")).replace("%", "%%").replace("\0", "%j")
        return ["--parsable", "--job-name=gpuq", "--no-requeue", f"--output={output}", "--open-mode=append"]

    def node_home(self, node: str) -> Home:
        """Makes the state directory of the job's workers on that node."""
        home = Home(self.path / "nodes" / node)
        home.create()
        home.ensure_id(f"{self._layout.home.id}.{self.ticket}.{node}")
        for name in _SHARED:
            files.repair_directory(self._layout.home.path / name)
            (home.path / name).symlink_to(self._layout.home.path / name)
        return home

    def owns(self, home_id: str) -> bool:
        return home_id.startswith(f"{self._layout.home.id}.{self.ticket}.")

    def remove(self) -> None:
        """Deletes the files, unless a snapshot's directory is left: a run's warning says that its results are there."""
        if not any(self.path.glob("nodes/*/trees/*")):
            shutil.rmtree(self.path, ignore_errors=True)
