"""Prometheus metrics. A reading that is not known has no sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from gpuq.base.text import printable
from gpuq.errors import GpuqError
from gpuq.store.scope import Scope
from gpuq.views import Gpu, GpuState
from gpuq_api.context import Context, Service
from gpuq_api.http.lazy_route import LazyRoute

router = APIRouter(tags=["service"], route_class=LazyRoute)

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def _bytes(mib: int | None) -> int | None:
    return None if mib is None else mib * 2**20


def _outside_bytes(gpu: Gpu) -> int | None:
    sizes = [process.memory_mib for process in gpu.processes or [] if process.run is None]
    return None if gpu.processes is None or None in sizes else _bytes(sum(size or 0 for size in sizes))


_READINGS: dict[str, tuple[str, Callable[[Gpu], float | None]]] = {
    "runs": ("Runs that have been given the GPU", lambda gpu: len(gpu.runs)),
    "memory_total_bytes": ("The GPU's memory", lambda gpu: _bytes(gpu.memory_total_mib)),
    "memory_used_bytes": ("Memory in use", lambda gpu: _bytes(gpu.memory_used_mib)),
    "memory_outside_bytes": ("Memory held by processes outside gpuq", _outside_bytes),
    "utilization_ratio": (
        "Share of the time in which a kernel ran",
        lambda gpu: None if gpu.utilization is None else gpu.utilization / 100,
    ),
    "temperature_celsius": ("The GPU's temperature", lambda gpu: gpu.temperature_c),
    "power_watts": ("The GPU's power draw", lambda gpu: gpu.power_w),
}


@dataclass(frozen=True)
class _Queue(Collector):
    service: Context

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            families = [self._runs(), *_gpu_families(self.service.gpu_presenter().gpus())]
        except GpuqError:
            families = []
        yield GaugeMetricFamily("gpuq_store_up", "Whether the store answers", value=bool(families))
        yield from families

    def _runs(self) -> GaugeMetricFamily:
        family = GaugeMetricFamily("gpuq_runs", "Runs in each state", labels=["state"])
        for state, number in self.service.store.runs.counts(Scope()).items():
            family.add_metric([state], number)
        return family


def _gpu_families(gpus: list[Gpu]) -> list[GaugeMetricFamily]:
    def family(name: str, text: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"gpuq_gpu_{name}", text, labels=["host", "gpu", "uuid", *labels])

    info, states = family("info", "The GPU's name", "name"), family("state", "1 for the GPU's state", "state")
    readings = [(family(name, text), read) for name, (text, read) in _READINGS.items()]
    for gpu in gpus:
        labels = [printable(gpu.host), gpu.index, gpu.uuid or ""]
        info.add_metric([*labels, printable(gpu.name or "")], 1)
        for state in GpuState:
            states.add_metric([*labels, state.value], gpu.state is state)
        for metric, read in readings:
            if (value := read(gpu)) is not None:
                metric.add_metric(labels, value)
    return [info, states, *(metric for metric, _ in readings)]


@router.get(
    "/metrics", response_class=Response, responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}
)
def get_metrics(service: Service) -> Response:
    """Metrics for Prometheus. While the store is unreachable, there is `gpuq_store_up 0` alone."""
    return Response(generate_latest(_Queue(service)), media_type=CONTENT_TYPE)
