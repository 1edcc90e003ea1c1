"""`gpuq set -p`: other values for the parameters that a run has."""

from collections.abc import Mapping

from gpuq.base import codec
from gpuq.base.text import some
from gpuq.errors import InvalidRequest
from gpuq.model import Row, StoredRun
from gpuq.sweeps import values
from gpuq.sweeps.placeholders import pieces_of
from gpuq.sweeps.template import names_in
from gpuq.wire.requests import Value


def read(params: Mapping[str, Value | list[Value]]) -> dict[str, str]:
    """Reads the values as `submit -p` does, and refuses several for one parameter."""
    given = {name: values.of_parameter(name, each) for name, each in params.items()}
    for name, each in given.items():
        if each.count != 1:
            raise InvalidRequest(
                f"a run has one value of {name[:100]!r}, and {each.count:,} are given: add runs with "
                "`gpuq submit --extend`, or put a value that has commas in quotes"
            )
    return {name: each.at(0) for name, each in given.items()}


def applied(run: StoredRun, params: dict[str, str]) -> Row:
    """The run's row with the new values. Those that name its directory are noted, so that it keeps that."""
    row, options = run.row, run.submission.options
    if row.is_undrawn:
        raise InvalidRequest("a trial of --search tpe gets its parameters only when it starts")
    if not options.has_placeholders:
        raise InvalidRequest("its command takes no parameters")
    for name in params.keys() - row.params.keys():
        raise InvalidRequest(f"run {run.id} has no parameter {name[:100]!r}: it has {some(row.params) or 'none'}")
    for name in params.keys() & set(row.inherited or ()):
        raise InvalidRequest(f"run {run.id} has {name!r} from run {row.parent}: change it there")
    in_directory = params.keys() & names_in([pieces_of(options.run_dir)]) if options.run_dir else ()
    first_values = {name: row.params[name] for name in in_directory} | (row.dir_params or {})
    changed = row.params | params
    dir_params = {name: value for name, value in first_values.items() if value != changed[name]}
    return codec.replace(row, params=changed, dir_params=dir_params or None)
