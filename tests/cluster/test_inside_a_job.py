"""`gpuq up` in a job of a real Slurm, which does not track the processes that leave it."""

import shlex
import signal

import pytest

from gpuq.linux import procs
from gpuq.slurm.cluster.this_job import MARGIN_S
from tests.cluster.helpers import events, occupant, preempt, signals_of, started
from tests.support.queue import eventually, kill


@pytest.fixture
def sbatch(login):
    def submit(script, *options):
        command = ["sbatch", "--parsable", "--output=out-%j", *options, "--wrap", f"set -e\necho $$\n{script}"]
        process = login.spawn(*command)
        assert process.wait() == 0, process.output.read_text()
        return int(process.output.read_text())

    return submit


def output(queue, job):
    return (queue.work / f"out-{job}").read_text()


def pool(queue, *options):
    return f"gpuq up\ngpuq submit -p n=1,2,3 {shlex.join([*options, '--', *occupant(queue)])}\nexec gpuq wait"


def scancel(queue, site, job):
    site.run("scancel", job)


def kill_the_script(queue, site, job):
    kill(int(output(queue, job).split()[0]))


def kill_as_cgroups_do(queue, site, job):
    for number in (signal.SIGSTOP, signal.SIGKILL):
        procs.send([procs.identify(each.pid) for each in queue.processes()], number)


@pytest.mark.parametrize(
    ("end", "node"), [(scancel, "node1"), (kill_the_script, "node2"), (kill_as_cgroups_do, "node2")]
)
def test_all_ends_with_the_job_and_the_next_carries_on(login, site, sbatch, end, node):
    first = sbatch(pool(login), "--gres=gpu:2", "--ntasks=2", "-w", "node1")
    started(login, 2)
    end(login, site, first)
    eventually(lambda: not login.processes() and not site.jobs())
    assert len(events(login, "start")) == 2

    login.open_gate("all")
    gone = "until [ $(gpuq gpus --json | grep -c '\"index\"') = 1 ]; do sleep 0.5; done"
    second = sbatch(f"gpuq up\ngpuq wait 1-3\n{gone}", "--gres=gpu:1", "-w", node)
    eventually(lambda: not site.jobs() and not login.processes())
    assert site.jobs("all")[second] == "COMPLETED", output(login, second)
    assert [(each["job_id"], each["ntasks"], each["node"]) for each in events(login, "end")] == [
        (str(second), None, node)
    ] * 3
    assert login.run(1)["attempts"][0]["reason"] == f"was cut off by the end of Slurm job {first}"


@pytest.mark.parametrize("end", [scancel, preempt])
def test_runs_save_before_slurm_gives_their_gpus_away(login, site, sbatch, end):
    job = sbatch(pool(login, "--signal", "USR1"), "--gres=gpu:1", "--partition=spot")
    started(login, 1)
    end(login, site, job)
    eventually(lambda: job not in site.jobs() or events(login, "saved"))
    assert (signals_of(login, 1), len(events(login, "saved"))) == (["SIGUSR1"], 1)
    site.clear()
    eventually(lambda: not login.processes())
    assert [(run["state"], run["attempt"]) for run in login.runs().values()] == [("staged", 1), *[("staged", 0)] * 2]


def test_a_warning_to_the_jobs_steps_leaves_its_runs_alone(login, site, sbatch):
    job = sbatch(pool(login), "--gres=gpu:1")
    started(login, 1)
    site.run("scancel", "--signal=USR1", job)
    login.open_gate("all")
    eventually(lambda: not site.jobs() and not login.processes())
    assert (site.jobs("all")[job], len(events(login, "end"))) == ("COMPLETED", 3)


def test_a_job_that_slurm_has_requeued_takes_up_its_own_runs_on_another_node(login, site, sbatch):
    job = sbatch(pool(login), "--gres=gpu:1", "--requeue", "-w", "node1")
    started(login, 1)
    everything = [procs.identify(each.pid) for each in login.processes()]
    procs.send(everything, signal.SIGSTOP)
    site.run("scontrol", "requeuehold", job)
    procs.send(everything, signal.SIGKILL)
    eventually(lambda: site.jobs() == {job: "PENDING"})
    site.run("scontrol", "update", f"JobId={job}", "ReqNodeList=node2", "StartTime=now")
    site.run("scontrol", "release", job)
    login.open_gate("all")
    eventually(lambda: (1, "node2") in [(entry["run"], entry["node"]) for entry in events(login, "end")])


def test_a_job_that_follows_at_once_waits_for_the_queue_of_the_last_to_end(login, site, sbatch):
    first = sbatch(pool(login), "--gres=gpu:1", "-J", "pool", "-w", "node1")
    second = sbatch("gpuq up\ngpuq wait 1-3", "--gres=gpu:1", "-J", "pool", "--dependency=singleton", "-w", "node2")
    started(login, 1)
    site.run("scancel", first)
    started(login, 2)
    login.open_gate("all")
    eventually(lambda: not site.jobs() and not login.processes())
    assert site.jobs("all")[second] == "COMPLETED", output(login, second)


def test_runs_are_stopped_in_time_for_the_limit(login, site, sbatch):
    # The grace is all that is left of the job but 12 s, however long `gpuq up` has taken.
    grace = f"$((180 - {MARGIN_S} - 12 - ($(date +%s) - began)))s"
    submit = f"gpuq submit -p n=1,2,3 --signal USR1 --grace {grace} -- {shlex.join(occupant(login))}"
    job = sbatch(f"began=$(date +%s)\ngpuq up\n{submit}\nexec gpuq wait", "--gres=gpu:1", "--time=3")
    eventually(lambda: events(login, "saved"))
    assert site.jobs() == {job: "RUNNING"}
    site.run("scontrol", "update", f"JobId={job}", "EndTime=now+1")  # or the test would sit out the limit
    eventually(lambda: not site.jobs() and not login.processes())
    assert site.jobs("all")[job] == "TIMEOUT"
    assert [entry["event"] for entry in login.ledger()] == ["start", "SIGUSR1", "saved"]
    assert [(run["state"], run["attempt"]) for run in login.runs().values()] == [
        ("staged", 1),
        ("staged", 0),
        ("staged", 0),
    ]


@pytest.mark.parametrize(
    ("script", "options", "words"),
    [
        ("gpuq up", [], "was given no GPU"),
        ("CUDA_VISIBLE_DEVICES=0 gpuq worker --gpu 0", [], "was given no GPU"),
        ("CUDA_VISIBLE_DEVICES=0,1 gpuq up", ["--gres=gpu:1"], "was given CUDA_VISIBLE_DEVICES=0, and has changed"),
        ("env -u CUDA_VISIBLE_DEVICES gpuq up", ["--gres=gpu:1"], "and has changed that"),
    ],
)
def test_no_gpu_is_taken_that_the_job_was_not_given(login, site, sbatch, script, options, words):
    job = sbatch(script, *options)
    eventually(lambda: not site.jobs())
    assert words in output(login, job)
    assert login.processes() == []


def test_a_shell_that_has_outlived_its_job_starts_nothing(login, site, sbatch):
    later = "until [ -e go ]; do sleep 0.1; done; gpuq up >late 2>&1; gpuq ls; touch done"
    job = sbatch(f"setsid --fork sh -c {shlex.quote(later)}", "--gres=gpu:1")
    eventually(lambda: not site.jobs())
    (login.work / "go").touch()
    eventually((login.work / "done").exists)
    assert f"Slurm job {job} is over" in (login.work / "late").read_text()
    eventually(lambda: not login.processes())
