"""`gpuq cluster` asks a real Slurm for the jobs that the backlog can fill, and gives them back."""

import os
import re
import shlex
import socket
import time
import urllib.parse
from dataclasses import replace

import psutil
import pytest
import redis

from gpuq.redis_server.server import find_binary
from tests.cluster.helpers import events, finish, on_the_nodes, stage, start, started, until, wrap
from tests.support.queue import eventually, kill


def test_two_jobs_on_one_node_work_off_the_backlog_and_leave_only_results(login, site):
    login.env["PATH"] = f"{login.cli('slurm-bin').stdout.strip()}:{login.env['PATH']}"
    start(login, "--gres=gpu:2", "-w", "node1", "-J", "my name", "--comment=$HOME 'x'", "-p", "hidden", max_jobs=2)
    assert login.json("cluster", "status")["jobs"] == []
    assert site.jobs() == {}

    stage(login, 10)
    places = {(entry["job_id"], entry["node"], entry["mask"], entry["ntasks"]) for entry in started(login, 4)}
    first, second = sorted(site.jobs())
    owners = [first, first, second, second]
    assert places == {(str(job), "node1", str(gpu), None) for gpu, job in enumerate(owners)}
    assert site.run("squeue", "-ahj", first, "-o", "%j|%k") == "my name|$HOME 'x'\n"
    jobs = [(job["id"], job["state"], job["host"], job["gpus"]) for job in login.json("cluster", "status")["jobs"]]
    assert jobs == [(job, "running", f"node1-job{job}", 2) for job in (first, second)]
    gpus = {gpu["uuid"]: gpu["host"] for gpu in login.json("gpus")}
    assert gpus == {site.machines["node1"].uuid(gpu): f"node1-job{job}" for gpu, job in enumerate(owners)}
    assert {host["slurm_job"] for host in login.json("hosts")} == {first, second}
    assert re.search(rf"{first} +running +node1-job{first} +2 ", login.cli("cluster", "status").stdout)

    runs = finish(login)
    assert {run["attempt"] for run in runs.values()} == {1}
    until(login, lambda status: not status.jobs)
    assert (site.jobs(), on_the_nodes(login), login.json("gpus"), login.json("hosts")) == ({}, [], [], [])
    assert not list((login.home / "cluster/jobs").iterdir())
    assert login.cli("logs", 10).stdout == "attempt 1\nloss=1.0\n"
    assert login.client.metrics(10)["score"] == [(1, 1)]

    login.cli("wait", *stage(login, 1))
    assert until(login, lambda status: not status.jobs).error is None


@pytest.mark.parametrize(
    ("options", "masks"),
    [
        (["--gpus=5", "--ntasks-per-gpu=2"], {"node1": ["0", "1", "2", "3"], "node2": ["0"]}),
        (["--ntasks-per-node=2", "--gpus-per-task=1"], {"node1": ["0", "1"], "node2": ["0", "1"]}),
    ],
)
def test_a_job_of_two_nodes_is_two_hosts(login, site, options, masks):
    stage(login, 6)
    start(login, "--nodes=2", *options)
    places = [(node, mask) for node in masks for mask in masks[node]]
    assert sorted((entry["node"], entry["mask"]) for entry in started(login, len(places))) == places
    [job] = login.client.cluster_status().jobs
    assert (job.hosts, job.gpus) == ([f"{node}-job{job.id}" for node in masks], len(places))
    gpus = {(gpu["host"], gpu["uuid"]) for gpu in login.json("gpus")}
    assert gpus == {(f"{node}-job{job.id}", site.machines[node].uuid(mask)) for node, mask in places}
    assert {entry["ntasks"] for entry in login.ledger()} == {None}
    finish(login)
    until(login, lambda status: not status.jobs)
    assert site.jobs("all")[job.id] == "COMPLETED"
    assert on_the_nodes(login) == []


def test_pending_jobs_follow_the_backlog(login, site):
    def pending(count):
        eventually(lambda: list(site.jobs().values()) == ["PENDING"] * count)
        until(login, lambda status: [job.state for job in status.jobs] == ["pending"] * count)

    start(login, "--gres=gpu:2", "--begin=now+1hour", max_jobs=4)
    assert "warning" not in login.cli("submit", "-p", "n=1,2,3", "--", "true").stderr
    pending(2)
    assert login.run(1)["reason_code"] == "waiting_for_allocation"
    login.submit("-p", "n=range[50]", "--max-parallel", 2, "--", "true")
    pending(3)
    login.submit("-p", "n=range[50]", "--", "true")
    pending(4)
    oldest = min(site.jobs())
    login.cli("cancel", "2-103")
    pending(1)
    assert list(site.jobs()) == [oldest]
    login.cli("cancel", 1)
    pending(0)

    login.submit("--gpus", 3, "--", "true")
    assert "no such job can take" in login.cli("cluster", "status").stderr
    assert login.client.cluster_status().error is None


def test_stop_lets_runs_finish_and_cancel_stages_them_again(login, site):
    stage(login, 3)
    start(login, "--gres=gpu:1", idle="10m")
    started(login, 1)
    login.cli("cluster", "stop")
    login.open_gate(1)
    until(login, lambda status: not status.jobs and not status.store_address)
    assert [run["state"] for run in login.runs().values()] == ["completed", "staged", "staged"]

    start(login, "--gres=gpu:1", idle="10m")
    started(login, 2)
    login.cli("cluster", "stop", "--cancel")
    assert until(login, lambda status: not status.jobs).error is None
    assert (login.run(2)["state"], site.jobs(), on_the_nodes(login)) == ("staged", {}, [])
    assert [entry["run"] for entry in events(login, "saved")] == [2]


def test_the_store_is_open_only_after_start_and_its_secrets_show_nowhere(login, site):
    def listening():
        server = psutil.Process(login.json("status")["redis_pid"])
        return {each.laddr.port for each in server.net_connections("tcp") if each.status == psutil.CONN_LISTEN}

    stage(login, 1)
    assert "Invalid partition name" in start(login, "-p", "nowhere", status=1).stderr
    assert listening() == set()
    said = start(login, "--gres=gpu:1").stderr
    url = urllib.parse.urlsplit((login.home / "cluster/store-url").read_text())
    assert f"open to the network at login:{url.port}" in said
    assert listening() == {url.port}

    trusting = {"ssl": True, "ssl_ca_certs": str(next(login.home.glob("cluster/*.crt"))), "retry": None, "protocol": 2}
    with redis.Redis("login", url.port, password=url.password, **trusting) as client:
        assert client.ping()
    for options in (trusting, {**trusting, "password": "wrong"}, {"password": url.password, "retry": None}):
        with redis.Redis("login", url.port, **options) as client, pytest.raises(redis.ConnectionError):
            client.ping()

    [entry] = started(login, 1)
    [job] = site.jobs()
    shown = [
        site.run("scontrol", "--details", "show", "job", job),
        site.run("scontrol", "write", "batch_script", job, "-"),
        site.run("ps", "-eww", "-o", "args"),
        *(path.read_text(errors="replace") for path in (site.directory / "state").glob(f"*/job.{job}/*")),
        *(login.cli(*command).stdout for command in (["status", "--json"], ["cluster", "status", "--json"])),
        (login.home / f"cluster/job-{job}.log").read_text(),
        str(psutil.Process(entry["pid"]).environ()),
    ]
    assert not [text for text in shown if url.password in text or "PRIVATE KEY" in text]
    secret_files = [login.home / "cluster/store-url", *login.home.glob("cluster/*.key")]
    assert [path.stat().st_mode & 0o077 for path in secret_files] == [0, 0]

    finish(login)
    login.cli("cluster", "stop")
    eventually(lambda: listening() == set())


def test_a_redis_of_the_users_own_is_used_as_it_is(login, site, make_queue):
    server = login.spawn(find_binary(), "--port", 6400, "--requirepass", "own", "--appendonly", "yes")
    eventually(lambda: "Ready to accept" in server.output.read_text())
    queue = make_queue(site.login, **site.env, GPUQ_REDIS_URL="redis://:own@login:6400/0")
    stage(queue, 2)
    assert "open to the network" not in start(queue, "--gres=gpu:1").stderr
    started(queue, 1)
    [job] = site.jobs()
    kept = [path.read_bytes() for path in (site.directory / "state").glob(f"*/job.{job}/*")]
    assert [b"redis://" in each for each in kept] == [False, False]
    finish(queue)
    assert queue.log(2).startswith("attempt 1")


def test_it_stops_after_three_jobs_that_fail_with_the_jobs_own_words(login, site):
    stage(login, 1)
    before = len(site.jobs("all"))
    assert "ask for no GPU" in start(login).stderr
    status = until(login, lambda status: not status.active and not status.jobs)
    assert re.search(r"3 jobs in a row failed.*never connected \(FAILED.*was given no GPU on node", status.error)
    assert len(site.jobs("all")) == before + 3
    assert "was given no GPU" in login.cli("cluster", "status", status=1).stdout
    assert login.run(1)["attempt"] == 0

    wrap(login, "sbatch", '[ "$1" != --test-only ] || exec $real "$@"\nexec $real --partition=closed "$@"')
    start(login, "--gres=gpu:1")
    assert "Invalid partition name" in until(login, lambda status: not status.active).error


def test_a_job_that_cannot_reach_the_store_gives_its_gpus_back_and_says_why(login, site):
    stage(login, 1)
    start(login, "--gres=gpu:1", "--hold")
    [job] = eventually(site.jobs)
    assert f"Slurm job {job} of `gpuq cluster` is left" in login.cli("down").stderr
    site.run("scontrol", "release", job)
    eventually(lambda: not site.jobs())
    login.forget_address()
    error = until(login, lambda status: status.error).error
    assert re.search(rf"job {job} never connected.*store is unreachable.*login:", error)


def test_squeue_is_asked_once_in_30_seconds_for_all_jobs(login, site):
    calls = login.directory / "calls"
    wrap(login, "squeue", f'date +%s.%N >>{shlex.quote(str(calls))}\nexec $real "$@"')
    stage(login, 3)
    start(login, "--gres=gpu:1", max_jobs=3, poll=None, env={"SQUEUE_PARTITION": "hidden"})
    started(login, 3)
    first, second = map(float, eventually(lambda: len(found := calls.read_text().split()) > 1 and found))
    assert second - first > 29
    assert [job.state for job in login.client.cluster_status().jobs] == ["running"] * 3


def test_restarts_of_the_service_and_of_redis_neither_lose_a_job_nor_double_it(login, site):
    entered, go = login.directory / "entered", login.directory / "go"
    slowly = f"touch {entered}; until [ -e {go} ]; do sleep 0.1; done"
    wrap(login, "sbatch", f'[ "$1" = --test-only ] || {{ {slowly}; }}\nexec $real "$@" >/dev/null')
    before = len(site.jobs("all"))
    start(login, "--gres=gpu:2", idle="10m", max_jobs=2)
    stage(login, 2)
    eventually(entered.exists)
    kill(login.json("status")["service_pid"])
    login.forget_address()
    restarted_at = time.time()
    assert [job.id for job in login.client.cluster_status().jobs] == [None]
    ledger = login.home / "cluster/ledger.json"
    eventually(lambda: ledger.stat().st_mtime > restarted_at + 3)  # it has polled a few times
    go.touch()
    started(login, 2)
    [job] = until(login, lambda status: status.jobs[0].id).jobs

    status = login.json("status")
    kill(status["service_pid"])
    kill(status["redis_pid"])
    login.forget_address()
    finish(login)
    assert login.run(*login.submit("--wait", "--", "true"))["host"] == job.host
    assert until(login, lambda status: status.jobs == [replace(job, runs=[])]).error is None
    assert len(site.jobs("all")) == before + 1
    assert len(events(login, "start")) == 2


def test_a_taken_port_or_a_foreign_address_is_refused_and_changes_nothing(login):
    with socket.create_server(("", 0)) as taken:
        port = taken.getsockname()[1]
        said = login.cli("cluster", "start", "--port", port, "--", "--gres=gpu:1", status=1).stderr
    assert f"Redis can't listen on login:{port}" in said
    assert "no address of this machine" in login.cli("cluster", "start", "--address", "192.0.2.1", status=2).stderr
    status = login.client.cluster_status()
    assert (status.active, status.store_address, os.listdir(login.home / "cluster")) == (False, None, ["jobs"])

    stage(login, 1)
    login.cli("cluster", "start", "--address", "127.0.0.2", "--port", port, "--", "--gres=gpu:1")
    finish(login)
    server = psutil.Process(login.json("status")["redis_pid"])
    assert {each.laddr for each in server.net_connections("tcp")} == {("127.0.0.2", port)}
