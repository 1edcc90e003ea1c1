"""GPUs as users see them, with their latest readings."""

import functools

from gpuq.devices import mps
from gpuq.model import Board, Reading, StoredGpu
from gpuq.reasons import gpu_words
from gpuq.scheduling.placement import Plan, place
from gpuq.views import Gpu, GpuState, ReasonCode
from gpuq_api.http.caller import Caller
from gpuq_api.hub import Hub
from gpuq_api.presenters.run_reasons import Why


class GpuPresenter:
    def __init__(self, board: Board, hub: Hub, caller: Caller) -> None:
        self.board, self._hub, self._caller = board, hub, caller
        self._runs_by_gpu: dict[str, list[int]] = {}
        for lease in board.leases:
            for key in lease.gpu_keys:
                self._runs_by_gpu.setdefault(key, []).append(lease.run)

    def gpus(self) -> list[Gpu]:
        self._hub.await_readings([gpu.key for gpu in self.board.gpus if gpu.online])
        return list(map(self.gpu, self.board.gpus))

    def gpu(self, gpu: StoredGpu) -> Gpu:
        hardware = gpu.hardware
        reading = (gpu.online and self._hub.reading(gpu.key)) or Reading(gpu.key)
        runs = sorted(self._runs_by_gpu.get(gpu.key, ()))
        state, why = self._gpu_state(gpu, has_runs=bool(runs))
        if why.code is None and hardware.uuid is None:
            why = Why(ReasonCode.UNVERIFIED, gpu_words.UNVERIFIED)
        processes = reading.processes
        has_mps = any(each.mps or mps.is_server(each) for each in processes or ())
        return Gpu(
            host=gpu.host,
            index=hardware.index,
            uuid=hardware.uuid,
            name=hardware.name,
            verified=hardware.uuid is not None,
            state=state,
            reason=why.words,
            reason_code=why.code,
            worker_pid=gpu.worker.pid if gpu.online else None,
            runs=runs,
            memory_total_mib=hardware.memory_total_mib,
            memory_used_mib=reading.memory_used_mib,
            utilization=reading.utilization,
            temperature_c=reading.temperature_c,
            power_w=reading.power_w,
            compute_mode=reading.compute_mode,
            mps=None if processes is None else bool(has_mps or gpu.worker.mps_directory),
            warnings=[*reading.warnings, *([] if hardware.uuid else [gpu_words.UNVERIFIED])],
            processes=None if processes is None else list(processes),
            unexplained_memory_mib=reading.unexplained_mib,
            paused=gpu.health.pause is not None,
        )

    def _gpu_state(self, gpu: StoredGpu, *, has_runs: bool) -> tuple[GpuState, Why]:
        condition, pause = gpu.condition, gpu.health.pause
        if not gpu.online:
            code = ReasonCode.UNREACHABLE if gpu.silent else ReasonCode.NO_WORKER
            return GpuState.OFFLINE, Why(code, gpu_words.offline(gpu))
        if gpu.error:
            code = ReasonCode.HOST_ERROR if condition.host_error else ReasonCode.GPU_ERROR
            return GpuState.ERROR, Why(code, gpu.error)
        if pause:
            words = gpu_words.paused(gpu, self.board, is_for_admin=self._caller.is_admin)
            return GpuState.PAUSED, Why(ReasonCode.DEVICE_ERRORS if pause.strikes else ReasonCode.PAUSED, words)
        if has_runs and condition.foreign:
            return GpuState.BUSY, Why(ReasonCode.FOREIGN, f"also {gpu_words.outsiders(condition.foreign)}")
        if has_runs:
            return GpuState.BUSY, Why()
        if condition.taken:
            return GpuState.FOREIGN, Why(ReasonCode.OTHER_QUEUE, gpu_words.other_queue(condition.taken))
        if condition.foreign:
            return GpuState.FOREIGN, Why(ReasonCode.FOREIGN, gpu_words.outsiders(condition.foreign))
        if condition.unexplained_under:
            return GpuState.BUSY, Why(ReasonCode.UNCONFIRMED, gpu_words.UNCONFIRMED)
        reservation = self._plan.loads[gpu.key].reservation
        if reservation and reservation.is_wide:
            return GpuState.FREE, Why(ReasonCode.RESERVED, gpu_words.reserved(reservation.waiting.run))
        return GpuState.FREE, Why()

    @functools.cached_property
    def _plan(self) -> Plan:
        return place(self.board)
