"""A run is what its author typed, and is gone when it has ended."""

import json
import os
import signal
import subprocess
import sys

import psutil

from tests.support.queue import GPUQ, eventually, is_alive

PRINT_ENV = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
STUBBORN_ORPHAN = "(setsid sh -c 'trap \"\" TERM; echo $$ > orphan; while :; do sleep 1; done' &)"


def orphan_pid(queue):
    path = queue.work / "orphan"
    return int(eventually(lambda: path.exists() and path.read_text()))


def test_arguments_arrive_unchanged_also_on_a_retry(queue):
    words = [b"a b", b"", b"O'Neil", b"$HOME", b"*", b"x=[1,2]", b"{x}", b"--wait", b"caf\xc3\xa9 \xff\n"]
    script = 'printf "%s\\0" "$@"; [ "$GPUQ_ATTEMPT" = 2 ]'
    (run,) = queue.up().submit("--retries", 1, "--wait", "--", "sh", "-c", script, "sh", *words)
    for attempt in (1, 2):
        assert queue.cli("logs", run, "--raw", "--attempt", attempt, text=False).stdout.split(b"\0")[:-1] == words
    assert [os.fsencode(word) for word in queue.json("show", run)["command"][4:]] == words


def test_a_run_has_the_submitters_environment_and_no_listing_shows_it(queue, machine, scratch):
    machine.add()
    queue.worker(0, env={"LEAK": "1"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", scratch / "venv"], check=True)
    theirs = {"PATH": f"{scratch}/venv/bin:{os.defpath}", "HF_TOKEN": "hf-secret", "MASTER_PORT": "1234"}
    script = "import json, os, sys; print(json.dumps([sys.prefix, os.getcwd(), dict(os.environ)]))"
    (run,) = queue.submit("--env", "A=b=c", "--wait", "python", "-c", script, env=theirs, cwd=scratch)

    prefix, cwd, env = json.loads(queue.log(run))
    assert (prefix, cwd) == (str(scratch / "venv"), str(scratch))
    assert "LEAK" not in env
    assert not [name for name in env if name.startswith("SLURM_")]
    expected = {"A": "b=c", "CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "GPUQ_ATTEMPT": "1"}
    assert env.items() >= {**theirs, **expected, "GPUQ_RUN_ID": str(run), "PYTHONUNBUFFERED": "1"}.items()
    shown = [queue.cli(*words).stdout for words in (["ls", "--json"], ["show", run], ["show", run, "--json"])]
    logs = [path.read_text() for path in (queue.home / "service.log", queue.directory / "output-0")]
    assert "hf-secret" not in "".join(shown + logs)


def test_a_posted_run_has_the_workers_environment_less_secrets(queue, machine):
    machine.add()
    queue.worker(0, env={"FROM_WORKER": "1", "GPUQ_TOKEN": "secret", "CUDA_VISIBLE_DEVICES": machine.uuid(0)})
    run = queue.ended(queue.post(PRINT_ENV, env={"MINE": "2"}))
    env = json.loads(queue.log(run["id"]))
    assert (env["FROM_WORKER"], env["MINE"], env["CUDA_VISIBLE_DEVICES"]) == ("1", "2", "0")
    assert "GPUQ_TOKEN" not in env
    assert int(env["MASTER_PORT"]) > 1024
    assert run["cwd"] == str(queue.work)


def test_a_command_inherits_no_ignored_signal_and_no_descriptor(queue, machine):
    machine.add()
    queue.spawn("nohup", *GPUQ, "worker", "--gpu", 0)
    status = queue.ended(queue.post(["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]))
    # Signals 32 and 33 are the C library's own, and no program can reset them.
    assert [int(line.split()[1], 16) & ~(3 << 31) for line in queue.log(status["id"]).splitlines()] == [0, 0]
    listing = queue.ended(queue.post(["sh", "-c", "ls /proc/$$/fd; true"]))
    assert queue.log(listing["id"]).split() == ["0", "1", "2"]


def test_what_cannot_start_is_named(queue):
    queue.up()
    for name, text in {"no-shebang": "echo", "crlf": "#!/bin/sh\r\n"}.items():
        (queue.work / name).write_text(text)
        (queue.work / name).chmod(0o755)
    (queue.work / "plain").write_text("#!/bin/sh\n")
    cases = [
        (["pyhton"], {}, "the program pyhton was not found on PATH"),
        (["python train.py"], {}, "use --shell"),
        (["true"], {"cwd": "/no/such/place"}, "the directory /no/such/place does not exist"),
        (["./plain"], {}, "Permission denied"),
        (["./no-shebang"], {}, "#!/bin/sh"),
        (["./crlf"], {}, "CRLF"),
    ]
    for command, fields, expected in cases:
        run = queue.ended(queue.post(command, **fields))
        assert (run["state"], run["exit_code"]) == ("failed", None)
        assert expected in run["reason"]


def test_exit_codes_and_signals_are_recorded(queue):
    queue.up()
    exited = queue.ended(queue.post(["exit 3"], shell=True))
    killed = queue.ended(queue.post(["kill -SEGV $$"], shell=True))
    assert (exited["state"], exited["exit_code"], exited["signal"]) == ("failed", 3, None)
    assert (killed["exit_code"], killed["signal"], killed["reason"]) == (None, signal.SIGSEGV, "was killed by SIGSEGV")
    assert "SIGSEGV" in queue.ended(queue.post(["sh -c 'kill -SEGV $$'; exit $?"], shell=True))["reason"]
    assert "run 1 failed: exited with code 3" in queue.cli("wait", 1, status=1).stderr


def test_a_cancelled_run_gets_term_and_stays_cancelled(queue):
    run = queue.up().post(["trap 'echo saved; exit 0' TERM; echo ready; while :; do sleep 0.1; done"], shell=True)
    eventually(lambda: "ready" in queue.log(run))
    queue.cli("cancel", run)
    ended = queue.ended(run)
    assert (ended["state"], ended["exit_code"]) == ("cancelled", 0)
    assert "saved" in queue.log(run)


def test_cancelling_ends_an_orphan_that_ignores_term_before_the_next_run(queue):
    first = queue.up().post([f"{STUBBORN_ORPHAN}; sleep 600"], shell=True, grace="1s")
    orphan = orphan_pid(queue)
    second = queue.post(["test", "!", "-e", f"/proc/{orphan}"])
    queue.cli("cancel", first)
    assert queue.ended(second)["state"] == "completed"
    assert queue.run(first)["state"] == "cancelled"


def test_a_run_that_completes_leaves_no_orphan(queue):
    run = queue.up().post([f"{STUBBORN_ORPHAN}; until [ -s orphan ]; do sleep 0.05; done"], shell=True, grace=0.2)
    assert queue.ended(run)["state"] == "completed"
    assert not is_alive(orphan_pid(queue))
    assert "left in the background" in queue.run(run)["warnings"][0]


def test_a_time_limit_fails_the_run_whatever_its_exit_code(queue):
    run = queue.ended(queue.up().post(["trap 'exit 0' TERM; sleep 600 & wait"], shell=True, time="1s"))
    assert (run["state"], run["reason"]) == ("failed", "reached its time limit of 1s")


def test_runs_without_a_gpu_see_none_and_fill_the_cores(queue):
    cores = len(psutil.Process().cpu_affinity())
    ids = queue.up().submit("--gpus", 0, "-p", f"n=range[{cores + 1}]", "--", *queue.gated())
    eventually(lambda: len(queue.ledger()) == cores)
    assert "waiting for a core" in queue.run(ids[-1])["reason"]
    assert queue.ended(queue.post(["true"]))["gpus"] == ["0"]
    queue.open_gate(*ids)
    queue.cli("wait", *ids)
    assert {entry["mask"] for entry in queue.ledger()} == {""}
