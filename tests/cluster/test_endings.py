"""However a job of `gpuq cluster` ends, no run is lost, none is there twice, and nothing is left on the node."""

import signal

import pytest

from gpuq.linux import procs
from tests.cluster.helpers import (
    await_step,
    events,
    finish,
    occupant,
    on_the_nodes,
    preempt,
    signals_of,
    stage,
    start,
    started,
    until,
    wrap,
)
from tests.cluster.site import KILL_WAIT_S
from tests.support.queue import eventually, is_alive, kill


def agent_of(queue):
    tasks = [each for each in on_the_nodes(queue) if each.parent() and each.parent().name().startswith("slurmstepd")]
    [agent] = [each for each in tasks if "gpuq_workers.node_agent" in each.cmdline()]
    return agent


def scancel(queue, site, job):
    site.run("scancel", job)


def signal_the_script(queue, site, job):
    site.run("scancel", "--batch", "--signal=USR1", job)


def signal_the_steps(queue, site, job):
    site.run("scancel", "--signal=USR1", job)


def requeue(queue, site, job):
    site.run("scontrol", "requeue", job)


def kill_the_script(queue, site, job):
    kill(agent_of(queue).pid)


def kill_everything(queue, site, job):
    procs.send([procs.identify(each.pid) for each in on_the_nodes(queue)], signal.SIGSTOP)
    procs.send([procs.identify(each.pid) for each in on_the_nodes(queue)], signal.SIGKILL)


@pytest.mark.parametrize(
    ("end", "options", "has_grace"),
    [
        (scancel, ["--gres=gpu:2"], True),
        (scancel, ["--gres=gpu:1", "--nodes=2"], True),
        (signal_the_script, ["--gres=gpu:2"], True),
        (requeue, ["--gres=gpu:2", "--requeue"], True),
        (kill_the_script, ["--gres=gpu:2"], False),
        (kill_everything, ["--gres=gpu:2"], False),
    ],
)
def test_runs_that_a_jobs_end_cuts_off_start_again_without_a_retry(login, site, end, options, has_grace):
    stage(login, 3)
    start(login, *options)
    first = started(login, 2)
    [job] = until(login, lambda status: status.jobs[0].gpus == 2).jobs
    before = [process.pid for process in on_the_nodes(login)]
    end(login, site, job.id)
    started(login, 4)
    eventually(lambda: not any(map(is_alive, before)))
    assert len(events(login, "saved")) == (2 if has_grace else 0)

    runs = finish(login)
    assert [run["attempt"] for run in runs.values()] == [2, 2, 1]
    for entry in first:
        cut_off = runs[entry["run"]]["attempts"][0]
        assert (cut_off["cause"], cut_off["reason"]) == ("lost", f"was cut off by the end of Slurm job {job.id}")
    until(login, lambda status: not status.jobs)
    assert (site.jobs(), login.json("gpus")) == ({}, [])
    assert login.log(1) == "attempt 1\nloss=1.0\nattempt 2\nloss=0.5\n"
    assert login.client.metrics(1)["score"] == [(1, 1), (2, 2)]


@pytest.mark.parametrize(
    ("end", "signals"), [(preempt, ["SIGUSR1"]), (signal_the_steps, ["SIGUSR1"]), (scancel, ["SIGTERM", "SIGUSR1"])]
)
def test_the_runs_of_a_one_node_job_get_their_own_signal_once(login, site, end, signals):
    """A Slurm that tracks processes without cgroups sends TERM to all of them on scancel."""
    stage(login, 1, "--signal", "USR1")
    start(login, "--gres=gpu:1", "--partition=spot")
    started(login, 1)
    [job] = site.jobs()
    await_step(site, job)
    end(login, site, job)
    started(login, 2)
    assert (signals_of(login, 1), len(events(login, "saved"))) == (signals, 1)
    assert [attempt["cause"] for attempt in finish(login)[1]["attempts"]] == ["lost", None]


def test_stop_with_cancel_gives_runs_their_own_signal_and_more_than_slurms_wait(login, site):
    login.submit("--signal", "USR1", "--", *occupant(login), env={"SAVE_S": str(KILL_WAIT_S + 2)})
    start(login, "--gres=gpu:1", idle="10m")
    started(login, 1)
    login.cli("cluster", "stop", "--cancel")
    until(login, lambda status: not status.jobs)
    assert [entry["event"] for entry in login.ledger()] == ["start", "SIGUSR1", "saved"]
    assert (login.run(1)["state"], site.jobs()) == ("staged", {})


def test_before_the_time_limit_runs_get_their_signal_and_none_starts_that_would_pass_it(login, site):
    [too_long] = login.submit("--time", "2m", "--", *occupant(login))
    [endless] = login.submit("--signal", "USR1", "--grace", "30s", "--", *occupant(login))
    [short] = login.submit("--time", "10s", "--grace", "1s", "--", "true")
    start(login, "--gres=gpu:2", "--time=1")
    [job] = until(login, lambda status: status.jobs and status.jobs[0].ends_at).jobs
    login.until(short, "completed")
    assert login.run(too_long)["reason_code"] == "waiting_for_allocation"
    assert "2m30s" in login.run(too_long)["reason"]

    started(login, 2)
    assert [(entry["run"], entry["event"]) for entry in login.ledger()] == [
        (endless, event) for event in ("start", "SIGUSR1", "saved", "start")
    ]
    assert site.jobs("all")[job.id] == "COMPLETED"
    login.open_gate(endless)
    assert login.until(endless, "completed")["attempt"] == 2
    status = until(login, lambda status: not status.jobs)
    assert (login.run(too_long)["attempt"], status.error) == (0, None)
    assert "no such job can take" in status.warnings[0]


def test_a_job_that_slurm_times_out_early_loses_no_run(login, site):
    stage(login, 2)
    start(login, "--gres=gpu:2", "--time=30")
    started(login, 2)
    [job] = site.jobs()
    site.run("scontrol", "update", f"JobId={job}", "EndTime=now+1")
    started(login, 4)
    assert site.jobs("all")[job] == "TIMEOUT"
    assert [run["attempt"] for run in finish(login).values()] == [2, 2]


def test_silence_settles_nothing_and_neither_does_a_failing_squeue(login, site):
    broken = login.directory / "broken"
    wrap(
        login,
        "squeue",
        f'[ ! -e {broken} ] || {{ echo "Unable to contact slurm controller" >&2; exit 1; }}\nexec $real "$@"',
    )
    stage(login, 1)
    start(login, "--gres=gpu:1")
    started(login, 1)
    [job] = site.jobs()
    frozen = [procs.identify(each.pid) for each in on_the_nodes(login)]
    procs.send(frozen, signal.SIGSTOP)
    assert f"once Slurm says that job {job} is over" in login.until(1, lambda run: run["reason"])["reason"]
    broken.touch()
    until(login, lambda status: "Unable to contact" in (status.error or ""))
    procs.send(frozen, signal.SIGKILL)
    eventually(lambda: not site.jobs())
    assert (login.run(1)["state"], login.run(1)["attempt"]) == ("running", 1)
    broken.unlink()
    assert finish(login)[1]["attempt"] == 2


def test_a_run_that_ends_while_the_queue_is_down_keeps_its_result(login, site):
    stage(login, 1)
    login.submit("--shell", "--", f"until [ -e {login.directory}/gate-1 ]; do sleep 0.1; done; exit 3")
    start(login, "--gres=gpu:2")
    started(login, 1)
    eventually(lambda: len(list(login.home.glob("cluster/jobs/*/nodes/*/attempts/*"))) == 2)
    login.cli("down")
    login.open_gate(1)
    eventually(lambda: not site.jobs())
    login.forget_address()
    assert [(run["state"], run["exit_code"], run["attempt"]) for run in map(login.ended, (1, 2))] == [
        ("completed", 0, 1),
        ("failed", 3, 1),
    ]
    assert login.client.metrics(1)["score"] == [(1, 1)]


def test_a_killed_worker_is_replaced_and_its_run_goes_on(login):
    stage(login, 1)
    start(login, "--gres=gpu:1")
    started(login, 1)
    pid = login.gpus()["0"]["worker_pid"]
    kill(pid)
    login.until_gpu(0, lambda gpu: gpu["worker_pid"] not in (None, pid))
    assert finish(login)[1]["attempt"] == 1
