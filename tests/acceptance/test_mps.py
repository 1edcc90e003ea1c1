"""Runs under --mps, against a stand-in for the daemon."""

import pytest

# Answers as the real control program is documented to, and writes down what it is told. Its server outlives clients.
CONTROL = """#!/bin/sh
cd "$CUDA_MPS_PIPE_DIRECTORY" || exit 1
[ "$1" = -d ] && { touch up server; exit; }
[ -e up ] || exit 1
read -r line
case $line in
get_server_list) [ ! -e server ] || echo 4242 ;;
get_client_list*) awk '$4 == "M" {print $2}' "$NVML_STAND_IN"/processes/* ;;
terminate_client*) kill -0 "${line##* }" && echo "${line##* }" >> terminated ;;
"shutdown_server 4242") rm server ;;
quit) rm up ;;
esac
"""
EXCLUSIVE_PROCESS = 3


@pytest.fixture
def queue(queue, scratch):
    (scratch / "nvidia-cuda-mps-control").write_text(CONTROL)
    (scratch / "nvidia-cuda-mps-control").chmod(0o755)
    queue.env["PATH"] = f"{scratch}:{queue.env['PATH']}"
    return queue


def test_a_client_counts_its_gpu_as_the_daemon_does_and_is_detached_before_a_signal_kills_it(queue, machine):
    machine.add(2)
    queue.cli("up", "--mps")
    run = queue.post(queue.gated("--mib", 500), vram="2G", on=["1"], grace="1h")
    client = queue.started(run)
    assert client["mask"] == "0"
    queue.cli("cancel", run)
    queue.ended(run)
    assert (queue.home / "mps-1/terminated").read_text().split() == [str(client["pid"])]

    (queue.home / "mps-1/up").unlink()
    assert queue.started(queue.post(queue.train(), vram="2G", on=["1"]))["mask"] == "1"


def test_idle_servers_give_their_gpus_up_to_a_run_that_cannot_use_them(queue, machine):
    machine.add(2, mode=EXCLUSIVE_PROCESS)
    queue.cli("up", "--mps")
    servers = [queue.home / f"mps-{index}/server" for index in "01"]
    assert all(server.exists() for server in servers)
    run = queue.ended(queue.post(["test", "!", "-e", str(servers[0]), "-a", "!", "-e", str(servers[1])], gpus=2))
    assert (run["state"], run["attempt"]) == ("completed", 1)
