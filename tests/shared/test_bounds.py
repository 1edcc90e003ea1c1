"""What one member can keep or cost, and what a failure of the machine's own services does to their runs."""

import shutil
import subprocess
from pathlib import Path

import pytest
import redis

from gpuq.errors import InvalidRequest
from gpuq_api.shared import deleted_users

LIMITS = """
*          soft  nofile   300
*          hard  nofile   900   # a remark
@GROUP     hard  nofile   800
*          hard  nofile   950
NAME       -     fsize    100000
@GROUP     -     fsize    5
:UID       hard  cpu      60
1:99       -     core     7
@:GID      soft  stack    4096
@65000:    -     nproc    4000
NAME       Hard  MemLock  32
NAME       hard  as       plenty
NAME       -     priority 5
root       -     data     1000000
"""


def stored_bytes(lab, member):
    with redis.Redis.from_url(f"unix://{lab.home}/redis.sock") as client:
        return int(client.hget("gpuq:stored_bytes", member.name) or 0)


def test_a_run_has_the_limits_that_its_owner_gets_at_login(lab):
    group = lab.add_group("lab")
    ann = lab.add_member("ann", group)
    security = shutil.copytree("/etc/security", lab.directory / "security", ignore=lambda *_: ["limits.d", "opasswd"])
    text = LIMITS.replace("GROUP", group).replace("NAME", ann.name).replace("UID", str(ann.account.uid))
    (security / "limits.conf").write_text(text.replace("GID", str(max(set(ann.account.groups) - {65534}))))
    (security / "limits.d").mkdir()
    (security / "limits.d/20-later.conf").write_text("* soft nofile 500\n")
    (security / "limits.d/10-earlier.conf").write_text("* soft nofile 400\n")
    (security / "limits.d/30-off.conf.disabled").write_text("* soft nofile 1\n")
    subprocess.run([*lab.view, "mount", "--bind", security, "/etc/security"], check=True)
    lab.up(1)

    line = "ulimit -Sn; ulimit -Hn; ulimit -Hf; ulimit -Ht; ulimit -Ss; ulimit -Hu; ulimit -Hl; ulimit -Hv; nice"
    run_id = ann.ended(ann.post(["bash", "-c", line]))["id"]
    assert ann.log(run_id).split() == ["500", "800", "100000", "3600", "4096", "4000", "32", "unlimited", "5"]
    at_login = subprocess.run([*lab.view, "runuser", "-u", ann.name, "--", "bash", "-c", line], capture_output=True)
    assert ann.log(run_id) == at_login.stdout.decode()
    asks_for_more = ann.post(["bash", "-c", "ulimit -Sn; ulimit -Hn"], limits={"NOFILE": 5000})
    assert ann.log(ann.ended(asks_for_more)["id"]).split() == ["800", "800"]


def test_kept_runs_are_bounded_on_every_way_in(lab, ann, bob):
    lab.up(1).set_policy("[defaults]\nmax_runs = 4\n")
    ann.client.sweep(["true"], params={"n": [1, 2]}, cwd="/")
    body, key = {"command": ["true"]}, {"Idempotency-Key": "third"}
    ann.http("POST", "/v1/runs", body, key)
    ann.client.wait()
    with pytest.raises(InvalidRequest, match=r"keeps 3 runs, and 2 more would pass the limit of 4 \(max_runs\)"):
        ann.client.rerun([1, 3])
    ann.client.rerun(3)

    ways_in = {
        "/v1/runs": body,
        "/v1/sweeps": {"extend": 1, "params": {"n": [3]}},
        "/v1/actions/rerun": {"runs": [1], "priority": 1},
        "/v1/runs/1/rerun": {},
        "/v1/dashboard/preview/runs": body,
    }
    for path, request in ways_in.items():
        assert "(max_runs): `gpuq prune" in ann.http("POST", path, request)[1]["detail"], path
    assert "max_runs" in ann.cli("sbatch", "--wrap", "true", status=2).stderr
    assert ann.http("POST", "/v1/runs", body, key)[1]["id"] == 3
    assert bob.post(["true"]) == 5
    ann.client.wait()
    assert ann.client.prune(0).run_ids == [1, 2, 3, 4]
    assert ann.post(["true"]) == 6


def test_environments_snapshots_and_parameters_count_until_they_are_removed(lab, ann, bob):
    lab.up(1).set_policy('[defaults]\nmax_stored = "1M"\n')
    ann.shell("head -c 400000 /dev/urandom > code.py")
    for _ in range(3):  # equal snapshots are stored once
        ann.post(["echo", "loss=1"], cwd=str(ann.work), snapshot=True)
    assert 500_000 < stored_bytes(lab, ann) < 600_000
    large = {"env": {f"V{n}": "x" * 100_000 for n in range(6)}}
    for fields in (large, {"params": {"n": "range[30]", "text": ["x" * 20_000]}}):
        with pytest.raises(InvalidRequest, match=r"would pass the limit of 1 MiB \(max_stored\)"):
            ann.client.sweep(["true"], **{"params": {"n": [1]}, "cwd": "/", **fields})
    bob.post(["true"], **large)

    ann.client.wait()
    ann.client.prune(0, logs_only=True)
    ann.post(["true"], hold=True, **large)
    ann.client.sweep(["true"], params={"n": "range[600]"}, hold=True, cwd="/")
    ann.client.remove(mine=True)
    assert stored_bytes(lab, ann) == 0


def test_a_full_directory_stops_what_fills_it_and_holds_the_rest(lab, ann, bob):
    lab.up(2).set_policy('[defaults]\nmax_directory = "2M"\n')
    quiet, later = ann.hold_gpu(), ann.post(["true"], hold=True)
    lab.started(quiet)
    junk = lab.home.with_name("home-members") / str(ann.account.uid) / "junk"
    fill = f"head -c 3000000 /dev/urandom > {junk}; for i in $(seq 400); do head -c 9000 /dev/urandom; sleep .2; done"
    filling = ann.post(["sh", "-c", f"({fill}) > out"], cwd=str(ann.work), snapshot=True)
    run = ann.ended(filling)
    assert (run["state"], "(max_directory)" in " ".join(run["warnings"])) == ("cancelled", True)
    assert (ann.work / "out").exists()

    assert f"{junk.parent} on" in ann.cli("submit", "--", "true", status=2).stderr
    ann.client.release(later)
    assert (ann.run(later)["reason_code"], "max_directory" in ann.run(later)["reason"]) == ("quota", True)
    assert bob.ended(bob.post(["true"]))["state"] == "completed"
    assert ann.run(quiet)["state"] == "running"
    junk.unlink()
    assert ann.ended(later)["state"] == "completed"


def test_runs_and_tokens_outlast_a_directory_server_that_is_down(lab, ann):
    passwd, library = lab.give_own_users(), lab.directory.parent / "library/libnss_lab.so.2"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("directory_server.c")], check=True
    )
    lines, served = passwd.read_text().splitlines(keepends=True), passwd.with_name("directory-users")
    served.write_text("".join(line for line in lines if ann.name in line))
    passwd.write_text("".join(line for line in lines if ann.name not in line))
    passwd.with_name("nsswitch.conf").write_text("passwd: files lab\ngroup: files\nhosts: files\n")
    lab.up(1)
    running, waiting = ann.hold_gpu(), ann.post(["id", "-u"])
    lab.started(running)

    away = served.rename(served.with_suffix(".away"))
    lab.open_gate(running)
    lab.until(waiting, lambda run: "the directory server there is down" in (run["reason"] or ""))
    assert ann.http("GET", "/v1/runs")[1]["code"] == "unavailable"
    assert lab.run(running)["state"] == "completed"
    away.rename(served)
    assert (ann.ended(waiting)["attempt"], ann.log(waiting)) == (1, f"{ann.account.uid}\n")


def test_only_a_local_user_soon_counts_as_deleted(ann, monkeypatch):
    monkeypatch.setattr(deleted_users, "LOCAL_DELETED_AFTER_S", 0)
    watch, names = deleted_users.DeletedUsers(), [ann.name, "of-a-directory"]
    assert watch.find_deleted(names) == set()
    ann.delete()
    assert watch.find_deleted(names) == {ann.name}
