"""`gpuq srun` and `gpuq salloc`."""

import os
import sys
from dataclasses import replace

import click

from gpuq.cli.slurm.common import GetoptCommand, print_warnings
from gpuq.slurm.parse import request
from gpuq.slurm.parse.options import Options
from gpuq.slurm.parse.request import JobRequest
from gpuq.slurm.runtime.job import JobDirectory
from gpuq.slurm.runtime.step import Step, StepOptions


@click.command(cls=GetoptCommand, options_metavar="[OPTIONS] COMMAND...")
def srun(options: Options, operands: list[str]) -> None:
    """Start tasks in a job, or wait for GPUs and start them.

    Outside a job it takes the GPU and job options of sbatch too, and runs attached to this terminal.

    \b
      Tasks  -n/--ntasks, -l/--label, -u/--unbuffered, -K/--kill-on-bad-exit,
             -t/--time, -D/--chdir, --export
      GPUs   -G/--gpus, --gres, --gpus-per-task, --ntasks-per-gpu,
             --gpu-bind=single:N, --overlap
      Files  -o/--output, -e/--error, -i/--input, --open-mode

    \b
      gpuq srun --gpus=1 --pty bash
      gpuq srun -n 12 --ntasks-per-gpu=3 python task.py
    """
    if not operands:
        raise click.UsageError("name a command: gpuq srun --gpus=1 python train.py")
    if directory := JobDirectory.current():
        sys.exit(Step(directory, options).run(operands))
    StepOptions.read(options)
    job = request.allocation(options, os.path.basename(operands[0]))
    # The job's only command is this same srun, which then finds itself inside it, and changes directory itself.
    _attach(replace(job, chdir=None), ["srun", *click.get_current_context().meta["words"]])


@click.command(cls=GetoptCommand, options_metavar="[OPTIONS] [COMMAND]...")
def salloc(options: Options, operands: list[str]) -> None:
    """Wait for GPUs, then hold them for a shell that has srun.

    It takes the GPU and job options of sbatch. Leaving the shell frees the GPUs.

    \b
      gpuq salloc --gpus=2 --time=1:00:00
    """
    options.refuse("no-shell", "it is not supported: GPUs are held only while a command runs")
    job = request.allocation(options, os.path.basename(operands[0]) if operands else "interactive")
    _attach(job, operands or [os.environ.get("SHELL") or "/bin/sh"])


def _attach(job: JobRequest, command: list[str]) -> None:
    # Imported late: a step inside a job needs neither.
    from gpuq.cli.submit.interactive import run_attached
    from gpuq.client import Client
    from gpuq.slurm.listing import ids

    client, fields = Client(), job.fields(command, os.environ)
    if client.is_shared():
        fields |= job.host_needs()
    parents, differences = ids.parents(client, job)
    print_warnings(job, job.warnings() + differences)
    sys.exit(run_attached(client, **fields, **parents))
