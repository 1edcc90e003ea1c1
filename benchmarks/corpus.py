"""How often the true objective is read from real output: `python -m benchmarks.corpus [DIR]`."""

from collections import Counter
from pathlib import Path

import click

from tests.support import corpus


@click.command()
@click.argument("directory", default=corpus.CORPUS, type=click.Path(exists=True, path_type=Path))
def main(directory: Path) -> None:
    main_rankings, all_rankings = Counter[str](), Counter[str]()
    for kind in corpus.kinds(directory):
        for index, truth in enumerate(corpus.rankings(kind)):
            verdict, score = corpus.judge(kind, truth)
            all_rankings[verdict] += 1
            main_rankings[verdict] += index == 0
            if verdict is not corpus.Verdict.RIGHT:
                got = f"{score.metric} {score.best}" if score.metric else ", ".join(score.candidates) or "no match"
                click.echo(f"{verdict}: {kind.name}, {truth['metric']}: {got}; the truth is {truth['objective']:g}")
    for title, counts in ("Kinds, by their main ranking", main_rankings), ("All rankings", all_rankings):
        click.echo(f"{title}: " + ", ".join(f"{counts[verdict]} {verdict}" for verdict in corpus.Verdict))


if __name__ == "__main__":
    main()
