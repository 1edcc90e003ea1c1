"""A sweep file as the fields of a request. What the request itself gives overrules the file."""

import itertools
import math
from dataclasses import replace
from decimal import Decimal

from gpuq.base.text import some
from gpuq.errors import InvalidRequest
from gpuq.model.search import Dimension, Distribution
from gpuq.sweeps import values
from gpuq.sweeps.placeholders import pieces_of
from gpuq.sweeps.template import names_in
from gpuq.sweeps.values import Values
from gpuq.sweeps.wandb import command, hyperband
from gpuq.sweeps.wandb.config import Method, SweepFile
from gpuq.wire.requests import SweepSpec

_VALUES_CHECKED = 1000


def applied(file: SweepFile, spec: SweepSpec) -> tuple[SweepSpec, list[str]]:
    """The request with the file's settings, and remarks on what is not honoured. Parameters stay in `file.space`."""
    spec, remarks = _with_ranking(file, spec)
    remarks = [*file.unhonoured, *remarks]
    words = spec.command
    if not words and not spec.commands:
        try:
            words = _command(file, spec)
        except InvalidRequest as error:
            raise InvalidRequest(f"the sweep file: {error}") from None
    nested = [name for name, path in file.paths.items() if len(path) > 1]
    if nested and "${args_json}" not in file.command:
        remarks.append(f"nested parameters are passed one by one, and not as a dictionary: {some(nested, 3)}")
    spec = replace(
        spec,
        command=words,
        name=spec.name or (file.name and file.name[:200]),
        env=file.env | spec.env,
        params_as=spec.params_as or "equals",
        trials=spec.trials or file.trials,
    )
    return spec, [f"the sweep file: {remark}" for remark in remarks]


def _with_ranking(file: SweepFile, spec: SweepSpec) -> tuple[SweepSpec, list[str]]:
    """The request with the file's metric, and the search and early stopping that rest on it."""
    if file.ranking and not (spec.minimize or spec.maximize):
        is_loss, name = not file.ranking.maximize, file.ranking.name
        spec = replace(spec, minimize=name if is_loss else None, maximize=None if is_loss else name)
    metric, remarks = spec.minimize or spec.maximize, []
    if metric:
        remarks.append(
            f"gpuq can't see wandb.log: the program has to print {metric}, or write it to a file that gpuq reads"
        )
    if file.method is Method.BAYES and not spec.search and metric:
        spec = replace(spec, search="tpe")
        remarks.append("the trials of method bayes are drawn by TPE, and not by a Gaussian process")
    elif file.method is not Method.GRID and not spec.search:
        spec = replace(spec, search="random")
        if file.method is Method.BAYES:
            remarks.append("the trials of method bayes are drawn at random, since there is no metric")
    if file.early_terminate and not metric:
        remarks.append("early_terminate is passed over, since there is no metric")
    elif file.early_terminate and spec.early_stop is None:
        if rungs := hyperband.rungs_of(file.early_terminate):
            steps, eta = hyperband.steps_of(file.early_terminate), file.early_terminate.eta
            spec = replace(spec, early_stop=steps, early_stop_rungs=rungs, early_stop_eta=eta)
            shown = ", ".join(map(str, rungs[:4])) + (" and so on" if len(rungs) > 4 else "")
            remarks.append(f"early_terminate judges runs at these reports of {metric}: {shown}")
        else:
            remarks.append("early_terminate is passed over, since it has no band before the end of a run")
    return spec, remarks


def _command(file: SweepFile, spec: SweepSpec) -> list[str]:
    if spec.shell:
        raise InvalidRequest("its command is a list of words: leave out --shell, or give a shell line after --")
    if spec.params_as:
        words = [word for word in file.command if word not in command.ARGUMENT_MACROS]
        return command.template_of(words, file.program, [], spec.env)
    listed = {each.name: each.values for each in file.space.dimensions}
    for name, given in spec.params.items():
        is_drawn = isinstance(given, str) and given.lower().startswith(("uniform[", "loguniform[", "randint["))
        listed[name] = () if is_drawn else tuple(itertools.islice(values.of_parameter(name, given), _VALUES_CHECKED))
    parameters = [command.Parameter(file.paths.get(name, (name,)), each) for name, each in listed.items()]
    words = command.template_of(file.command, file.program, parameters, spec.env)
    if names_in(map(pieces_of, words)).isdisjoint(listed):
        raise InvalidRequest(
            "its command has no ${args}, so the program would get no parameter: gpuq can't fill in wandb.config. "
            "Add ${args}, or say how to pass them, as with --params-as equals"
        )
    return words


def axis_of(dimension: Dimension) -> Values:
    """A parameter's values in a grid. As in Weights & Biases, integers include `max`, and steps of `q` do not."""
    if dimension.distribution is Distribution.CHOICE and not dimension.weights:
        return Values.of(list(dimension.values))
    low, high = Decimal(str(dimension.low)), Decimal(str(dimension.high))
    if dimension.distribution is Distribution.INTEGER:
        return Values(int(high - low) + 1, lambda index: str(int(low) + index))
    if dimension.distribution is Distribution.UNIFORM and dimension.step:
        step = Decimal(str(dimension.step))
        return Values(max(math.ceil((high - low) / step), 1), lambda index: values.plain(low + step * index))
    raise InvalidRequest(
        f"the sweep file: parameter {dimension.name[:100]!r} is drawn at random, which method grid can't do: "
        "list its values, or add --search random --trials N"
    )
