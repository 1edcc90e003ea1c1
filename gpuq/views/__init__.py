"""What gpuq reports: the JSON of the HTTP API and the results of the Python client.

What is unknown, or does not apply, is None. Times are RFC 3339 text in UTC.

A dataclass takes over a millisecond to make, which every command would pay. So a module is imported when one of
its names is first asked for, and each class has a docstring, which `dataclass` is slow to make up.
"""

import importlib
from typing import TYPE_CHECKING

_NAMES_BY_MODULE = {
    "cluster": "Cluster ClusterJob",
    "codes": "Cause Enforcement GpuState ReasonCode State",
    "disk": "DirectoryFate DiskUse Removed SweepDiskUse",
    "logs": "LogPiece",
    "machines": "Confinement Gpu GpuList GpuProcess Host SchedulerInfo Status",
    "packing": "SweepPacking",
    "replies": "Changes RerunPreview RunPage Sweep Tally",
    "results": "Comparison FailureGroup Pruned Report RunCurve RunGroup Share Spread SweepSummary Usage",
    "runs": "AdminAction Attempt Overview Run RunChange SlurmDetails SweepCounts",
}

if TYPE_CHECKING:
    # ruff: noqa: F403
    from gpuq.views.cluster import *
    from gpuq.views.codes import *
    from gpuq.views.disk import *
    from gpuq.views.logs import *
    from gpuq.views.machines import *
    from gpuq.views.packing import *
    from gpuq.views.replies import *
    from gpuq.views.results import *
    from gpuq.views.runs import *
else:
    _MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> type:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
