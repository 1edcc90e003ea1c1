"""How many cancels of a PyTorch training leave a checkpoint that loads, under each wrapper.

It needs the environments that `make test-frameworks` makes.
"""

import contextlib
import tempfile
from pathlib import Path

import click

from tests.support.machine import Machine, build_stand_in
from tests.support.queue import Queue
from tests.support.wrappers import COMMANDS, cancel_while_training, checkpoints_that_load


@click.command(help=__doc__)
@click.option("--cancels", type=click.IntRange(1), default=30, show_default=True, help="For each wrapper.")
@click.argument("wrappers", nargs=-1, type=click.Choice(list(COMMANDS)))
def main(cancels: int, wrappers: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory(prefix="gpuq-bench-") as name:
        directory = Path(name)
        machine = Machine(directory / "machine", build_stand_in(directory))
        with contextlib.closing(Queue(directory / "queue", machine)) as queue:
            queue.up(3)
            for wrapper in wrappers or COMMANDS:
                runs = cancel_while_training(queue, COMMANDS[wrapper], cancels)
                click.echo(f"{wrapper}: {checkpoints_that_load(queue, runs)} of {cancels}")


if __name__ == "__main__":
    main()
