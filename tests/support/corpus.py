"""Reading one kind of the corpus, as a worker would, and holding the result against the truth."""

import enum
import json
import shutil
import tempfile
from pathlib import Path

from gpuq.metrics.curves.scoring import summary_of
from gpuq.model import Ranking
from tests.support.reporting_run import ReportingRun

CORPUS = Path(__file__).parents[1] / "corpus"


class Verdict(enum.StrEnum):
    RIGHT = "right"
    REFUSED = "refused"  # no objective, and a warning with the names to choose from
    WRONG = "wrong"


def kinds(directory=CORPUS):
    return sorted(truth.parent for truth in directory.glob("*/truth.json"))


def rankings(kind):
    return json.loads((kind / "truth.json").read_text())["rankings"]


def read(kind, metric):
    with tempfile.TemporaryDirectory() as directory:
        run = ReportingRun(Path(directory), metric)
        shutil.copy(kind / "output.log", run.logs[0])
        # git keeps no times, and the names of a kind's files are in the order of their making.
        for path in sorted((kind / "run").rglob("*")):
            if path.is_file():
                name = path.relative_to(kind / "run")
                run.write("metrics.jsonl" if path.suffix == ".jsonl" else Path("out", name), path.read_bytes())
        return run.finish()


def judge(kind, truth):
    """The verdict, and the score by the best value."""
    metrics = read(kind, truth["metric"])
    best, last = (
        summary_of(metrics, Ranking(truth["metric"], truth["maximize"], each)).score for each in (False, True)
    )
    if best.best is None:
        return Verdict.REFUSED, best
    errors = abs(best.best - truth["objective"]), abs(last.best - truth["last"])
    return Verdict.RIGHT if max(errors) <= truth["tolerance"] else Verdict.WRONG, best
