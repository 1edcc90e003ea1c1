"""What the store holds and the processes exchange. Times are seconds on the Redis server's clock.

These classes are stored as JSON, so a field's name and meaning belong to the store's format. A new field needs a
default. Any other change needs a migration.
"""

from gpuq.model.attempt import CodeVersion, Loss, Outcome, Stop, StoredAttempt, TimelineEntry
from gpuq.model.board import Board, Bucket, Lane, Segment, Waiting
from gpuq.model.directory import MadeDirectory
from gpuq.model.edits import FieldChange, Overlay
from gpuq.model.gpu import (
    Allocation,
    Condition,
    GpuEvent,
    GpuHealth,
    Hardware,
    Host,
    OtherQueue,
    Outsiders,
    Pause,
    StoredGpu,
    WorkerInfo,
)
from gpuq.model.lease import Assignment, Claim, Lease, LeaseCopy, Verdict
from gpuq.model.metrics import Decision, MetricSummary, Ranking, Score, Standing
from gpuq.model.options import Dependency, JobFiles, OptionChanges, Restart, RunOptions, StoredSource, WarningSignal
from gpuq.model.people import Intervention, Limits, Person, Policy
from gpuq.model.phases import Phase
from gpuq.model.reading import Activity, Reading
from gpuq.model.run import Reason, Row, Shape, StoredRun, Submission, SweepResults
from gpuq.model.search import StoredSearch

__all__ = [
    "Activity",
    "Allocation",
    "Assignment",
    "Board",
    "Bucket",
    "Claim",
    "CodeVersion",
    "Condition",
    "Decision",
    "Dependency",
    "FieldChange",
    "GpuEvent",
    "GpuHealth",
    "Hardware",
    "Host",
    "Intervention",
    "JobFiles",
    "Lane",
    "Lease",
    "LeaseCopy",
    "Limits",
    "Loss",
    "MadeDirectory",
    "MetricSummary",
    "OptionChanges",
    "OtherQueue",
    "Outcome",
    "Outsiders",
    "Overlay",
    "Pause",
    "Person",
    "Phase",
    "Policy",
    "Ranking",
    "Reading",
    "Reason",
    "Restart",
    "Row",
    "RunOptions",
    "Score",
    "Segment",
    "Shape",
    "Standing",
    "Stop",
    "StoredAttempt",
    "StoredGpu",
    "StoredRun",
    "StoredSearch",
    "StoredSource",
    "Submission",
    "SweepResults",
    "TimelineEntry",
    "Verdict",
    "Waiting",
    "WarningSignal",
    "WorkerInfo",
]
