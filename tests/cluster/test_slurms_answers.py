"""`gpuq cluster` follows its jobs through whatever Slurm answers."""

import pytest

from tests.cluster.helpers import finish, stage, start, started, until, wrap
from tests.support.queue import eventually

# This Slurm has no database, and so knows no other cluster. Here it plays `north`, and the local one has no jobs.
ONLY_ON_NORTH = """
case " $* " in *" --clusters=north "*) ;; *) exit 0 ;; esac
for word; do shift; [ "$word" = --clusters=north ] || set -- "$@" "$word"; done
echo "CLUSTER: north"
exec $real "$@"
"""


def test_a_job_is_followed_and_cancelled_on_the_cluster_that_sbatch_names(login, site):
    wrap(login, "sbatch", "$real \"$@\" | sed 's/$/;north/'")
    for name in ("squeue", "scancel"):
        wrap(login, name, ONLY_ON_NORTH)
    stage(login, 1)
    start(login, "--gres=gpu:1", "--hold")
    [job] = until(login, lambda status: status.jobs and status.jobs[0].reason).jobs
    assert site.jobs() == {job.id: "PENDING"}
    login.cli("cluster", "stop")
    until(login, lambda status: not status.jobs)
    assert site.jobs() == {}


def test_an_option_that_only_slurm_understands_does_not_hide_the_size_of_a_job(login, site):
    """As one of a later Slurm, played by a wrapper that takes it away."""
    wrap(login, "sbatch", 'for word; do shift; [ "$word" = -Z ] || set -- "$@" "$word"; done\nexec $real "$@"')
    stage(login, 3)
    start(login, "-Z", "--gres=gpu:1", "--hold", max_jobs=5)
    until(login, lambda status: len(status.jobs) == 3 and all(job.reason for job in status.jobs))
    assert len(site.jobs()) == 3


@pytest.mark.parametrize("how", [[], ["State=SpecialExit"]])
def test_a_job_that_is_requeued_and_held_is_cancelled_and_replaced_even_if_scancel_fails_at_first(login, site, how):
    broken = login.directory / "broken"
    broken.touch()
    wrap(login, "scancel", f'[ ! -e {broken} ] || {{ rm {broken}; exit 1; }}\nexec $real "$@"')
    stage(login, 1)
    start(login, "--gres=gpu:1", "--requeue")
    started(login, 1)
    [job] = site.jobs()
    site.run("scontrol", "requeuehold", *how, job)
    started(login, 2)
    eventually(lambda: site.jobs("all")[job] == "CANCELLED")
    assert finish(login)[1]["attempt"] == 2
