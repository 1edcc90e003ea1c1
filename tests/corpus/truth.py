"""Records what a script of the corpus really measured, from its own variables, as its truth.json."""

import json
import os
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

FLOAT32_ERROR = 1e-5


class Truth:
    def __init__(self, *libraries):
        self.made_with = ", ".join(f"{name} {version(name).split('+')[0]}" for name in libraries)
        self.curves = {}
        self.rankings = []

    def add(self, curve, *values):
        self.curves.setdefault(curve, []).extend(float(value) for value in values)

    def add_split(self, split, loss, accuracy):
        self.add(f"{split} loss", loss)
        self.add(f"{split} accuracy", accuracy)

    def minimize(self, metric, *curves, decimals=None):
        """Records that `--minimize METRIC` means these curves: one, or one for each fold.

        `decimals` is how many the script reports, if it rounds.
        """
        self._rank(metric, curves, decimals, maximize=False)

    def maximize(self, metric, *curves, decimals=None):
        """Like `minimize`, for `--maximize METRIC`."""
        self._rank(metric, curves, decimals, maximize=True)

    def save(self):
        content = {"made_with": self.made_with, "curves": self.curves, "rankings": self.rankings}
        Path(os.environ["TRUTH_FILE"]).write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")

    def _rank(self, metric, curves, decimals, maximize):
        best = max if maximize else min
        rounding = 0 if decimals is None else 0.5 * 10**-decimals
        self.rankings.append(
            {
                "metric": metric,
                "maximize": maximize,
                "objective": fmean(best(self.curves[curve]) for curve in curves),
                "last": fmean(self.curves[curve][-1] for curve in curves),
                "tolerance": round(rounding + FLOAT32_ERROR, 8),
            }
        )
