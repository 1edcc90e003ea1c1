"""Where an attempt shows signs of life, besides its log."""

from gpuq.attempt.owner import Owner
from gpuq.attempt.silence import OwnFiles
from gpuq.errors import InvalidRequest
from gpuq.model import StoredRun
from gpuq.source.tree import Tree
from gpuq.sweeps.run_directory import identity_of, working_directory
from gpuq.sweeps.template import path_of


def own_files(run: StoredRun | None, owner: Owner, store_id: str, tree: Tree | None) -> OwnFiles | None:
    """Its own directory, GPUQ_METRICS and `--metrics-from`, or None if they are not known.

    Its working directory is left out, since other runs write there too.
    """
    if run is None or run.row.is_undrawn:
        return None
    identity, cwd = identity_of(run), working_directory(run) or "/"
    try:
        globs = [path_of(glob, run.row, identity) for glob in run.submission.options.metrics_from]
    except InvalidRequest:  # it can't start
        return None
    if tree and globs:
        with owner.acting():
            cwd = tree.translate(cwd)
    return OwnFiles(
        [str(owner.metrics_file(store_id, run.id)), *filter(None, [identity.dir])], globs, cwd, owner.account
    )
