"""`gpuq sbatch`."""

import os
import shutil
import sys
import time

import click

from gpuq.base.text import id_ranges
from gpuq.cli.common import print_json, remark, say_staged
from gpuq.cli.slurm.common import GetoptCommand, print_warnings
from gpuq.client import Client
from gpuq.daemons import shared_queue
from gpuq.errors import InvalidRequest
from gpuq.slurm.listing import ids
from gpuq.slurm.parse import request, script
from gpuq.slurm.parse.options import Options, from_variables
from gpuq.slurm.parse.script import Script
from gpuq.views import State
from gpuq.wire.requests import MAX_SCRIPT_BYTES

HELD_POLL_S = 1


@click.command(cls=GetoptCommand, options_metavar="[OPTIONS] [SCRIPT [ARGUMENTS]...]")
def sbatch(options: Options, operands: list[str]) -> None:
    """Stage a Slurm batch script.

    Options come from the command line, then SBATCH_* variables, then #SBATCH lines. Those with no meaning here are
    listed and ignored. With no SCRIPT, it is read from stdin.

    \b
      GPUs    --gres=gpu[:TYPE][:N], --gres=shard:N, --gres=mps:N, -G/--gpus,
              --gpus-per-node, --gpus-per-task, --ntasks-per-gpu, --gpu-bind
      Job     -J/--job-name, -t/--time, -a/--array, -n/--ntasks, --signal,
              --ntasks-per-node, -d/--dependency, -H/--hold, --nice, --requeue
      Host    --mem, -c/--cpus-per-task and their like, on a shared queue
      Files   -o/--output, -e/--error, -i/--input, --open-mode, -D/--chdir
      Others  --export, --wrap, -W/--wait, --parsable, --test-only
      --explain prints how the script was read, and stages nothing.

    \b
      gpuq sbatch train.sbatch
      gpuq sbatch --gpus=1 --array=0-9%2 --wrap 'python train.py'
    """
    if (line := options.read("wrap", str)) is not None:
        if operands or not line.strip():
            options.refuse("wrap", "it takes the place of a script: put the whole command in one pair of quotes")
        text, name, command = None, "wrap", ["/bin/sh", "-c", line]
    else:
        text = _read_script(operands[0] if operands else "-")
        name = os.path.basename(operands[0]) if operands and operands[0] != "-" else "sbatch"
        command = [text.label, *operands[1:]]

    options = Options([*(text.directives if text else []), *from_variables(os.environ), *options.given.values()])
    explain, test_only, parsable, wait = map(options.flag, ("explain", "test-only", "parsable", "wait"))
    if not text:  # in a script, it is ignored
        options.flag("wrap")
    job = request.batch(options, text, name)
    warnings = (text.warnings if text else []) + job.warnings(text.text if text else line)
    client = Client()
    # A script that is only looked at needs no service, so there the queue is taken to be this machine's.
    is_shared = shared_queue.is_chosen() if explain or test_only else client.is_shared()
    host_needs = job.host_needs() if is_shared else {}
    if explain:
        try:
            job.check_nodes()
        except InvalidRequest as error:
            warnings.append(f"it would be refused: {error}")
        print_warnings(job, warnings)
        print_json(job.explanation())
        return

    fields = job.fields(command, os.environ) | host_needs
    if text:
        script.check_interpreter(text, fields["cwd"], fields["env"].get("PATH", os.defpath))
    if test_only:
        print_warnings(job, warnings)
        remark("sbatch: the script is valid, and nothing was staged")
        return
    parents, differences = ids.parents(client, job)
    fields |= parents
    if job.array:
        sweep = client.sweep(**fields)
        run_ids, first = sweep.run_ids, client.run(sweep.run_ids[0])
    else:
        first = client.submit(**fields)
        run_ids = [first.id]
    if_cancelled = [str(first.reason)] if first.state is State.CANCELLED else []
    print_warnings(job, warnings + differences + first.warnings + if_cancelled)
    say_staged(str(first.id) if parsable else f"Submitted batch job {first.id}", run_ids)
    if wait:
        sys.exit(_wait(client, id_ranges(run_ids)))


def _read_script(name: str) -> Script:
    if name == "-":
        if sys.stdin.isatty():
            raise click.UsageError("name a script, or give a command with --wrap")
        return script.read("stdin", sys.stdin.buffer.read(MAX_SCRIPT_BYTES + 1))
    with open(name if os.path.exists(name) else shutil.which(name, os.R_OK) or name, "rb") as file:
        return script.read(name, file.read(MAX_SCRIPT_BYTES + 1))


def _wait(client: Client, runs: list[str]) -> int:
    """Waits for the runs, and returns the highest exit code. A job that ended without one counts as 1."""
    while client.wait(runs).counts[State.HELD]:
        time.sleep(HELD_POLL_S)
    return max((run.exit_code or 1 for run in client.runs(runs, state=["failed", "cancelled"])), default=0)
