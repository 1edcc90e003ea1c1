"""A job of the Slurm dialect as general options, and back. What only the dialect needs goes into a note."""

import functools
import json
from dataclasses import replace

from gpuq.base import codec
from gpuq.model import JobFiles, Restart, RunOptions, WarningSignal
from gpuq.wire.requests import SlurmJob

_NOTE_FIELDS = ("tasks", "cpus", "gpu_bind", "signal_script", "comment", "truncate")
_RESTARTS = {None: Restart.USUAL, True: Restart.ALSO_IF_LOST, False: Restart.NEVER}


def with_job(options: RunOptions, job: SlurmJob) -> RunOptions:
    return replace(
        options,
        has_placeholders=False,
        restart=_RESTARTS[job.requeue],
        files=JobFiles(job.input, job.output, job.error, job.append),
        warning_signal=None if job.signal is None else WarningSignal(job.signal, job.signal_before_s),
        dialect_note=codec.dumps({name: getattr(job, name) for name in _NOTE_FIELDS}),
    )


def job_of(options: RunOptions) -> SlurmJob | None:
    if options.dialect_note is None:
        return None
    return _job(options.dialect_note, options.files or JobFiles(), options.warning_signal, options.restart)


@functools.lru_cache(maxsize=16)
def _job(note: str, files: JobFiles, signal: WarningSignal | None, restart: Restart) -> SlurmJob:
    requeue = next(flag for flag, each in _RESTARTS.items() if each is restart)
    job = codec.load(SlurmJob, {**json.loads(note), **vars(files), "requeue": requeue})
    return replace(job, signal=signal.number, signal_before_s=int(signal.before_s)) if signal else job
