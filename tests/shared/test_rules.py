"""The rules for a service that runs as root, each tried as a member would break it."""

import contextlib
import http.server
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
import redis

from gpuq.linux.privileges import acting_as
from gpuq.metrics.reading.cursor import Cursor, Writer
from gpuq.metrics.reports import Place, Source
from gpuq_api.shared.connections import MAX_IDLE_CONNECTIONS, MAX_REQUESTS
from tests.support.queue import eventually

PRELOAD = """
#include <stdio.h>
#include <unistd.h>
__attribute__((constructor)) static void note(void) {
    FILE *file = fopen("LEDGER", "a");
    if (file) { fprintf(file, "%d\\n", geteuid()); fclose(file); }
}
"""


@pytest.fixture
def roots_file(lab):
    path = lab.directory / "roots.csv"
    path.write_text('step,root_secret\n1,42\n{"root_secret": 42}\n')
    path.chmod(0o600)
    content = path.read_text()
    yield path
    assert (path.read_text(), path.stat().st_uid, path.stat().st_mode & 0o777) == (content, 0, 0o600)


def test_a_link_leads_only_where_its_owner_may_go(lab, ann, roots_file):
    lab.up(1)
    closed = lab.directory / "closed"
    closed.mkdir(0o700)
    (closed / "secret.py").write_text("#!/bin/sh")
    (closed / "secret.py").chmod(0o755)
    ann.shell(f"ln -s {roots_file} out.log; ln -s {closed} dir; ln -s {roots_file} taken.txt; echo > a.py")

    ann.cli("sbatch", "--wait", "--output=out.log", "--wrap", "echo overwritten", status=1)
    assert "root_secret" not in ann.log(1)
    assert (
        "can't be made: Permission denied"
        in ann.ended(ann.post(["true"], cwd=str(ann.work), run_dir="dir/x"))["reason"]
    )
    assert "can't be entered: Permission denied" in ann.ended(ann.post(["ls"], cwd=str(closed)))["reason"]
    assert ann.ended(ann.post(["dir/secret.py"], cwd=str(ann.work)))["reason"].endswith("Permission denied")

    links = f'ln -s {roots_file} "$GPUQ_METRICS"; ln -s {roots_file} "$GPUQ_RUN_DIR/a.csv"; echo own=1; sleep 1.5'
    os.utime(roots_file, (2**31, 2**31))
    run = ann.ended(ann.post(["sh", "-c", links], cwd=str(ann.work), metrics_from=[str(roots_file)]))
    assert run["metrics"] == {"own": 1}

    assert ann.client.checkout(ann.post(["true"], cwd=str(closed), snapshot=True), lab.work / "taken") == []
    (run_id,) = ann.submit(
        "--snapshot", "--shell", "--", "rm taken.txt; echo new > taken.txt; rm dir; mkdir dir; echo > dir/x"
    )
    ann.ended(run_id)
    assert os.listdir(closed) == ["secret.py"]


def test_a_metrics_file_can_not_lead_to_what_the_worker_has_open_for_another(lab, ann, bob):
    (theirs := bob.work / "metrics.jsonl").write_text('{"loss": 1}\n')
    with theirs.open() as file:
        (link := ann.work / "link.jsonl").symlink_to(f"/proc/self/fd/{file.fileno()}")
        assert Cursor(Place(Source.METRICS_FILE, ""), 0).read(link, Writer.EXITED, None)
        with acting_as(ann.account), pytest.raises(PermissionError):
            Cursor(Place(Source.METRICS_FILE, ""), 0).read(link, Writer.EXITED, None)


def test_acting_as_a_user_changes_one_thread_and_is_undone(ann):
    seen = []
    with contextlib.suppress(PermissionError), acting_as(ann.account):
        status = Path("/proc/thread-self/status").read_text()
        Path("/etc/shadow").read_text()
        seen.append("it was root")
    assert "CapEff:\t0000000000000000" in status
    inside, leave = threading.Event(), threading.Event()

    def act():
        with acting_as(ann.account):
            seen.append(os.geteuid())
            inside.set()
            leave.wait(60)

    (thread := threading.Thread(target=act)).start()
    inside.wait(60)
    seen.append(os.geteuid())
    leave.set()
    thread.join()
    assert seen == [ann.account.uid, 0]


def test_no_process_of_roots_takes_a_members_variables_path_or_git(lab, ann):
    lab.up(1)
    ledger = ann.work / "uids"
    (lab.work / "preload.c").write_text(PRELOAD.replace("LEDGER", str(ledger)))
    subprocess.run(["cc", "-shared", "-fPIC", "-o", lab.work / "preload.so", lab.work / "preload.c"], check=True)
    note = f"id -u >> {ledger}"
    ann.shell(
        f"""touch uids; mkdir bin; echo 'import os; os.system("{note}")' > bin/sitecustomize.py
        for name in git bash python; do printf '#!/bin/sh\n{note}\n' > bin/$name; chmod +x bin/$name; done
        git init -q; echo '* filter=mine' > .gitattributes; git config filter.mine.clean '{note}; cat'
        echo > a.py; git add a.py; touch a.py"""
    )
    env = {
        "LD_PRELOAD": str(lab.work / "preload.so"),
        "PYTHONPATH": f"{ann.work}/bin",
        "PATH": f"{ann.work}/bin:/usr/bin:/bin",
    }
    for fields in ({}, {"snapshot": True}, {"shell": True}, {"slurm": {}}):
        assert (
            ann.ended(ann.post([sys.executable, "-c", "pass"], env=env, cwd=str(ann.work), **fields))["exit_code"] == 0
        )
    assert set(ledger.read_text().split()) == {str(ann.account.uid)}

    lab.started(ann.post(ann.gated(), env=env, cwd=str(ann.work)))
    for process in lab.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.uids().real == 0:
                assert str(ann.work) not in f"{process.environ()} {process.cwd()} {process.cmdline()}"


def test_nothing_in_a_request_says_who_asks(lab, ann, bob):
    lab.up(1)
    connection = ann.connect()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {bob.address[1]}", "X-Forwarded-For": "0"}
    connection.request("POST", "/v1/runs", json.dumps({"command": ["id", "-un"], "owner": "root"}), headers)
    with contextlib.closing(connection):
        by_socket = json.load(connection.getresponse())["id"]
    for run_id in (by_socket, ann.post(["id", "-un"], owner=bob.name)):
        assert (lab.ended(run_id)["owner"], lab.log(run_id)) == (ann.name, f"{ann.name}\n")
    for token in ("", "Bearer ", f"Bearer {ann.name}"):
        assert ann.http("GET", "/v1/runs", headers={"Authorization": token})[0] == 401


def test_a_run_reaches_neither_redis_nor_the_state_nor_its_record_nor_its_shim(lab, ann, bob):
    lab.up(1)
    bob.ended(bob.post(["true"], run_dir="x"))
    connect = f"{sys.executable} -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"
    tries = [
        *(f"{connect} {lab.home}/{name}" for name in ("redis.sock", "service.sock")),
        *(f"cat {lab.home}/{name}" for name in ("token", "tokens.json", "service.json")),
        *(f"ls {path}" for path in (lab.home, f"{lab.home}-members", f"{lab.home}-members/{bob.account.uid}")),
        'echo {} >> "$GPUQ_ATTEMPT_RECORD"',
        "kill -0 $PPID",
        "cat /proc/$PPID/environ",
        f"rm -f {lab.shared}/service.sock",
    ]
    script = "".join(f"({each}) >/dev/null 2>&1 && echo {number};" for number, each in enumerate(tries))
    run_id = ann.post(["sh", "-c", f"{script} ls /proc/self/fd | xargs; env | grep -ciE 'redis|token'"])
    ann.ended(run_id)
    assert ann.log(run_id) == "0 1 2 3\n0\n"


def test_a_client_sends_nothing_to_a_socket_that_is_not_roots(lab, ann, bob):
    lab.shared.mkdir()
    lab.shared.chmod(0o777)
    with socket.socket(socket.AF_UNIX) as listener:
        with acting_as(bob.account):
            listener.bind(str(lab.shared / "service.sock"))
            listener.listen()
        (lab.shared / "service.sock").chmod(0o666)
        assert f"is not root's: the user {bob.name} listens" in ann.cli("submit", "--", "true", status=1).stderr
        with listener.accept()[0] as connection:
            assert connection.recv(100) == b""
    os.chown(lab.shared, bob.account.uid, -1)
    lab.machine.add(1)
    assert "must be a directory of root's" in lab.cli("up", "--shared", status=1).stderr


def test_a_webhook_comes_from_its_owner_and_not_through_roots_proxy(lab, ann):
    callers = []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            own = (each for each in psutil.net_connections("tcp") if tuple(each.laddr) == self.client_address)
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            callers.append((psutil.Process(next(own).pid).uids().effective, self.path, body["run"]["id"]))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        url, server.timeout = f"http://127.0.0.1:{server.server_port}", 60
        lab.env |= {"http_proxy": url, "no_proxy": "", "NO_PROXY": ""}
        lab.up(1)
        for env in ({}, {"http_proxy": url}):
            ann.post(["true"], notify=f"{url}/hook", env=env)
            server.handle_request()
    assert callers == [(ann.account.uid, "/hook", 1), (ann.account.uid, f"{url}/hook", 2)]


def test_keys_environments_and_finished_work_are_kept_apart_by_person(lab, ann, bob):
    lab.up(1)
    body = {"command": ["true"], "cwd": "/", "env": {"A": "same"}, "skip_done": True, "hold": True}
    answers = [each.http("POST", "/v1/runs", body, {"Idempotency-Key": "k"})[1] for each in (ann, bob, ann)]
    assert [(run["id"], run["owner"]) for run in answers] == [(1, ann.name), (2, bob.name), (1, ann.name)]
    with redis.Redis.from_url(f"unix://{lab.home}/redis.sock") as client:
        assert len(client.keys("gpuq:blob:*")) == 2


def test_one_persons_connections_do_not_keep_the_others_out(lab, ann, bob):
    lab.up(1)
    lab.started(ann.hold_gpu())
    with contextlib.ExitStack() as stack:
        statuses = []
        for _ in range(MAX_REQUESTS + 1):
            connection = stack.enter_context(contextlib.closing(ann.connect()))
            connection.request("GET", "/v1/runs/1/logs?follow=true")
            statuses.append(stack.enter_context(connection.getresponse()).status)
        assert statuses == [200] * MAX_REQUESTS + [429]
        silent = [stack.enter_context(contextlib.closing(ann.connect())) for _ in range(MAX_IDLE_CONNECTIONS + 1)]
        assert silent[0].sock.recv(1) == b""
        port = int(lab.address[0].rpartition(":")[2])
        for _ in range(MAX_IDLE_CONNECTIONS + 1):
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"GET /healthz HT")
        assert bob.ended(*bob.submit("--gpus", 0, "--", "true"))["state"] == "completed"
    eventually(lambda: ann.cli("ls", status=None).returncode == 0)


def test_no_submit_breaks_the_others_listings_or_keeps_a_card(lab, ann, bob):
    lab.up(1)
    bob.post(["true"])
    odd = [
        {"name": "{gpuq.id:flag}"},
        {"run_dir": "{gpuq.id:flag}"},
        {"run_dir": 'se"cret', "name": "{gpuq.dir:words}"},
    ]
    for fields in odd:
        run_id = ann.post(["true"], hold=True, **fields)
        assert "cret" not in bob.cli("ls").stdout + str(bob.run(run_id))
        ann.client.release(run_id)
        assert ann.ended(run_id)["reason_code"] == "not_started"
    deep = ann.post(["true"], run_dir="d/" * 1100)
    assert ann.ended(deep)["state"] == "completed"
    ann.shell("rm -r ../d")
    too_long = {"command": ["true"], "run_dir": "{a}" * 1300, "params": {"a": ["x" * 100_000]}}
    assert "a path has over 4,096" in ann.http("POST", "/v1/sweeps", too_long)[1]["detail"]
    huge_note = {"command": ["true"], "source": {"root": "/", "digest": "x" * 3_000_000}}
    assert ann.http("POST", "/v1/runs", huge_note)[0] == 422

    lock = lab.machine.directory / f"gpuq-{lab.machine.uuid(0)}.lock"
    lock.unlink()
    lock.symlink_to("/nowhere")
    assert bob.ended(bob.post(["true"]))["state"] == "completed"


def test_one_persons_device_errors_pause_no_card_and_their_words_stay_private(lab, ann, bob):
    lab.up(1)
    crash = ["sh", "-c", "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered'; exit 1"]
    for _ in range(4):
        assert ann.ended(ann.post(crash))["reason_code"] == "device_error"
    assert lab.gpus()["0"]["state"] != "paused"
    bob.ended(bob.post(crash))
    assert "ECC" in lab.until_gpu(0, "paused")["reason"]
    assert "ECC" not in ann.gpus()["0"]["reason"]


def test_up_warns_of_code_that_others_can_write_and_refuses_code_that_they_can_not_run(lab, ann):
    lab.machine.add(1)
    assert "only root" in ann.cli("up", "--shared", status=1).stderr
    (closed := lab.directory / "closed").mkdir(0o700)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", closed / "venv"], check=True)
    (site,) = (closed / "venv").glob("lib/*/site-packages")
    (site / "gpuq.pth").write_text("\n".join(filter(os.path.isdir, sys.path)))
    lab.gpuq = [*lab.view, str(closed / "venv/bin/python"), "-m", "gpuq"]
    assert "members could not run this gpuq" in lab.cli("up", "--shared", status=1).stderr
    closed.chmod(0o755)
    os.chown(site, ann.account.uid, -1)
    assert str(site) in lab.cli("up", "--shared").stderr.partition("somebody other than root can write to")[2]


def test_a_private_queues_store_never_becomes_shared(lab):
    lab.machine.add(1)
    lab.submit("--hold", "--", "true")
    assert "private queue's" in lab.cli("up", "--shared", status=1).stderr
    lab.cli("down")
    assert "private queue's" in lab.cli("up", "--shared", status=1).stderr
    assert not (lab.shared / "service.sock").exists()
