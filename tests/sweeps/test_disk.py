"""`gpuq du`, and what `gpuq rm --keep-best --with-dirs` deletes and leaves."""

import shutil

import pytest

from gpuq.errors import Conflict

MIB = 2**20
SAVE = ["sh", "-c", f"head -c {MIB} /dev/urandom > {{gpuq.dir}}/best.pt; echo loss={{loss}}; test {{loss}} != 0"]


def reasons(removed):
    return {each.run: each.reason for each in removed.dirs}


def test_the_best_runs_stay_and_the_others_go_with_their_directories(queue):
    client, runs = queue.up(2).client, queue.work / "gpuq-runs"
    (queue.work / "train.py").write_text("pass")
    losses = {"loss": [3, 1, 0, 2, "unknown"]}
    client.sweep(SAVE, params=losses, cwd=queue.work, snapshot=True, name="net", max_failures=0)
    client.wait(sweep=1)
    (waiting,) = client.sweep(params={"loss": 9}, extend=1, hold=True).run_ids
    (data := queue.directory / "data").mkdir()
    (data / "precious").write_bytes(b"x" * 4 * MIB)
    (runs / "1/data").symlink_to(data)
    (runs / "1/last.pt").hardlink_to(runs / "1/best.pt")

    use = queue.json("du")
    assert [(each["sweep"], each["runs"], each["elsewhere"]) for each in use["sweeps"]] == [(1, 6, {})]
    assert 5 * MIB <= use["dir_bytes"] < 6 * MIB
    assert use["log_bytes"] == sum(len(queue.log(run_id)) for run_id in range(1, 6))
    assert use["snapshot_bytes"] > 0
    assert "5.0 MiB" in queue.cli("du").stdout

    with pytest.raises(Conflict, match="no metric ranks"):
        client.remove(sweep=1, keep_best=1, with_dirs=True)
    client.set(sweep=1, minimize="accuracy")
    with pytest.raises(Conflict, match="no run has a value of accuracy"):
        client.remove(sweep=1, keep_best=1, with_dirs=True)
    client.set(sweep=1, minimize="loss")
    said = queue.cli("rm", "--sweep", 1, "--keep-best", 2, "--with-dirs", "--dry-run").stdout
    assert f"would delete {runs}/1 (1.0 MiB)" in said
    assert len(list(client.runs())) == 6
    assert (runs / "1/best.pt").exists()

    body, key = {"sweep": 1, "keep_best": 2, "with_dirs": True}, {"Idempotency-Key": "once"}
    for _ in range(2):
        removed = queue.http("POST", "/v1/actions/remove", body, key)[1]
        assert (removed["run_ids"], removed["kept"], removed["skipped"]) == ([1, 3], [2, 4, 5], [waiting])
    assert sorted(each.name for each in runs.iterdir()) == [".gitignore", "2", "4", "5"]
    assert (data / "precious").exists()
    assert client.remove(2).dirs == []
    assert (runs / "2/best.pt").exists()


def test_a_directory_stays_unless_gpuq_made_it_and_no_other_run_needs_it(queue):
    client, work = queue.up(2).client, queue.work

    def finished(run_dir, **options):
        run_id = client.submit(["sh", "-c", "touch {gpuq.dir}/best.pt"], run_dir=run_dir, cwd=work, **options).id
        assert client.wait(run_id).all_completed
        return run_id

    (work / "mine").mkdir()
    (work / "alias").symlink_to(work)
    names = "mine", "replaced", "linked", "outer", "around/inner", "followed", "named", "all/of", "globbed/a", "shared"
    ids = {name: finished(name) for name in (*names, "free")}
    shutil.rmtree(work / "replaced")
    (work / "replaced").mkdir()
    (work / "linked").rename(work / "moved")
    (work / "linked").symlink_to("moved")
    inner, around = finished("alias/outer/inner"), finished("around")
    second = finished("shared", after=ids["shared"])
    command = ["cat", "--from=named/best.pt", "all", "glob*/*/best.pt", "*.txt", "."]
    reader = client.submit(command, cwd=work, after=ids["followed"], hold=True).id

    expected = {
        ids["mine"]: "gpuq did not make it",
        ids["replaced"]: "it is not the one that gpuq made",
        ids["linked"]: "it is a link",
        ids["outer"]: f"run {inner} has its directory in it",
        ids["around/inner"]: f"run {around} has the directory around it",
        ids["shared"]: f"run {second} has it too",
        ids["free"]: None,
    }
    read = "followed", "named", "all/of", "globbed/a"
    expected |= {ids[name]: f"run {reader} has not ended, and may read it" for name in read}
    assert reasons(client.remove(ids.values(), with_dirs=True, dry_run=True)) == expected
    assert reasons(client.remove(ids.values(), with_dirs=True)) == expected
    assert [name for name in ids if not (work / name).exists()] == ["free"]
    assert (work / "moved/best.pt").exists()
    assert reasons(client.remove(second, with_dirs=True)) == {second: None}
    assert not (work / "shared").exists()


def test_a_directory_on_another_host_is_named_and_one_on_a_shared_disk_is_deleted(queue):
    client = queue.client
    queue.machine.add(1)
    queue.worker(0, env={"GPUQ_HOST": "node5"})
    client.sweep(SAVE, params={"loss": [1, 2]}, cwd=queue.work)
    assert client.wait(sweep=1).all_completed
    (queue.work / "gpuq-runs/1").rename(queue.directory / "out-of-sight")

    assert client.du().sweeps[0].elsewhere == {"node5": 1}
    assert "1 run on node5" in queue.cli("du").stderr
    removed = client.remove(sweep=1, with_dirs=True)
    assert [(each.host, each.reason) for each in removed.dirs] == [
        ("node5", "it is on node5: delete it there"),
        (None, None),
    ]
