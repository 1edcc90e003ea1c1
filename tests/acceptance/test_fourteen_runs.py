"""Fourteen runs, three GPUs; and twelve tasks spread over four."""

import json
import subprocess

from tests.support.queue import eventually


def test_three_workers_drain_fourteen_posts_without_overlap(queue, machine):
    machine.add(3)
    for gpu in range(3):
        queue.worker(gpu)
    url, token = queue.cli("url").stdout.strip(), queue.cli("token").stdout.strip()
    headers = ["-H", f"Authorization: Bearer {token}", "-H", "Content-Type: application/json"]
    for _ in range(14):
        body = json.dumps({"command": queue.gated()})
        subprocess.run(["curl", "-sf", "--noproxy", "*", *headers, "-d", body, f"{url}/v1/runs"], check=True)

    eventually(lambda: len(queue.ledger()) == 3)
    assert [run["state"] for run in queue.json("ls")] == ["running"] * 3 + ["staged"] * 11
    queue.open_gate(2)
    assert queue.started(4)["mask"] == queue.started(2)["mask"]
    queue.open_gate(*range(1, 15))
    queue.cli("wait", "1-14")

    assert [run["state"] for run in queue.json("ls")] == ["completed"] * 14
    assert queue.most_at_once() == {"0": 1, "1": 1, "2": 1}
    table = queue.cli("ls").stdout
    assert table.count("completed") == 15
    assert max(map(len, table.splitlines())) <= 80
    assert "\x1b" not in table


def test_a_range_stages_one_run_for_each_value(queue):
    ids = queue.up(3).submit("-p", "id=range[1:17]", "--wait", "--", *queue.train("--sleep", 0.1))
    assert ids == list(range(1, 18))
    assert sorted(int(entry["rest"][1]) for entry in queue.ledger() if entry["event"] == "start") == ids
    assert queue.most_at_once() == {"0": 1, "1": 1, "2": 1}


def test_twelve_tasks_run_three_to_a_card(queue):
    ids = queue.up(4).submit("-p", "task=range[13]", "--per-gpu", 3, "--", *queue.gated())
    eventually(lambda: len(queue.ledger()) == 12)
    assert [queue.run(run_id)["gpus"] for run_id in ids[:5]] == [["0"], ["1"], ["2"], ["3"], ["0"]]
    assert "GPU 0 is full with runs 1, 5, 9" in queue.run(13)["reason"]
    queue.open_gate(*ids)
    queue.cli("wait")
    assert queue.most_at_once() == {"0": 3, "1": 3, "2": 3, "3": 3}
