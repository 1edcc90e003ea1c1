"""Fair order, limits, the policy file, and what admins do."""

import csv
import subprocess

from tests.support.queue import eventually


def owners_running(lab):
    return sorted(run.owner for run in lab.client.runs(state="running"))


def test_a_newcomer_gets_the_next_card_whatever_the_others_priority(lab, ann, bob):
    lab.up(2)
    sweep = ann.client.sweep(ann.gated(), params={"n": "range[30]"}, priority=100, cwd=str(ann.work)).run_ids
    lab.started(sweep[1])
    first, urgent = bob.hold_gpu(), bob.hold_gpu(priority=1)
    assert bob.run(first)["reason"].endswith(f"It is the turn of {bob.name} next")
    assert bob.run(sweep[2])["reason"].endswith(f"It is the turn of {bob.name} before {ann.name}")
    for ending, following in ((sweep[0], urgent), (sweep[1], sweep[2]), (urgent, first)):
        lab.open_gate(ending)
        lab.started(following)
        assert owners_running(lab) == [ann.name, bob.name]
    assert bob.cli("ls", "--mine").stdout.count(ann.name) == 0
    assert [run["id"] for run in ann.json("ls", "--user", bob.name)] == [first, urgent]
    assert {ann.name, bob.name} <= set(bob.cli("ls").stdout.split())


def test_caps_hold_and_preemptible_runs_go_beyond_them_until_somebody_comes(lab, ann, bob):
    lab.up(3)
    lab.set_policy(f"[defaults]\nmax_gpus = 3\n[users.{ann.name}]\nmax_gpus = 1\n")
    firm, capped = ann.hold_gpu(), ann.hold_gpu()
    assert ann.run(capped)["reason_code"] == "quota"
    assert "cap of 1 GPU (max_gpus)" in ann.run(capped)["reason"]
    assert "could never start" in ann.cli("submit", "--gpus", 2, "--", "true", status=2).stderr
    older, newer = ann.hold_gpu(preemptible=True), ann.hold_gpu(preemptible=True)
    lab.started(newer)
    for victim in (newer, older):
        lab.started(bob.hold_gpu())
        assert [each["cause"] for each in ann.until(victim, "staged")["attempts"]] == ["preempted"]
    assert (ann.run(firm)["attempt"], ann.run(capped)["state"]) == (1, "staged")

    lab.policy.write_text(f"[users.{ann.name}]\nmax_gpus = 2\n")
    bob.cli("cancel", "--state", "running")
    lab.started(capped)
    assert ann.run(firm)["state"] == "running"


def test_cards_are_shared_only_among_one_persons_runs(lab, ann, bob):
    lab.up(1)
    first, second = ann.hold_gpu(per_gpu=4), ann.hold_gpu(per_gpu=4)
    lab.started(second)
    other, third = bob.hold_gpu(per_gpu=4), ann.hold_gpu(per_gpu=4)
    assert "is busy with runs 1, 2" in bob.run(other)["reason"]
    lab.open_gate(first, second)
    lab.started(other)
    assert ann.run(third)["state"] == "staged"


def test_limits_on_time_waiting_runs_and_logs(lab, ann, bob):
    lab.up(1)
    lab.set_policy('[defaults]\nmax_time = "1h"\nmax_waiting = 3\nmax_logs = "2M"\n')
    held = ann.post(["true"], hold=True)
    assert ann.run(held)["time_limit_s"] == 3600
    for words in (["submit", "--time", "2h", "--", "true"], ["set", held, "--time", "unlimited"]):
        assert "longest --time" in ann.cli(*words, status=2).stderr
    assert "max_grace" in ann.cli("submit", "--grace", "1d", "--", "true", status=2).stderr
    assert "has 1 run waiting, and 3 more" in ann.cli("submit", "-p", "n=1,2,3", "--", "true", status=2).stderr
    lab.cli("set", held, "--time", "5h")
    assert ann.run(held)["time_limit_s"] == 5 * 3600
    ann.client.cancel(held)
    for again in (lab.client.rerun(held), ann.client.rerun(held, priority=1)):
        assert ann.ended(*again.run_ids)["time_limit_s"] == 3600

    flood = ann.post(["sh", "-c", "head -c 5000000 /dev/zero; sleep 100"])
    assert ann.ended(flood)["reason_code"] == "log_limit"
    assert len(ann.log(flood)) == 2 * 2**20
    next_one = ann.post(["true"])
    assert ann.run(next_one)["reason_code"] == "quota"
    assert bob.ended(others := bob.post(["echo", "kept"]))["state"] == "completed"
    ann.cli("prune", "--older-than", "0", "--logs-only")
    assert ann.ended(next_one)["state"] == "completed"
    assert bob.log(others) == "kept\n"


def test_a_mistake_in_the_policy_is_named_and_the_last_good_one_stays(lab, bob):
    group = lab.add_group("lab")
    ann = lab.add_member("ann", group)
    lab.machine.add(1)
    lab.policy.write_text("\n[defaults]\nmax_gpu = 1\n")
    assert "line 3: 'max_gpu' is not a key here" in lab.cli("up", "--shared", status=1).stderr
    assert lab.processes() == []
    lab.policy.write_text(f'members = ["@{group}"]\n[defaults]\nmax_time = "1h"\n')
    lab.up(0)
    assert "is not a member" in bob.cli("ls", status=1).stderr

    lab.policy.write_text('members = [\n  "root",\n  "no-such-user",\n]\n')
    for _ in ("at once", "after a restart"):
        assert "line 3: there is no user 'no-such-user'. The last good policy stays" in ann.cli("status").stdout
        assert ann.json("show", *ann.submit("--", "true"))["time_limit_s"] == 3600
        bob.cli("ls", status=1)
        lab.cli("down")
        assert "gpuq is down" in lab.cli("ls", status=1).stderr
        lab.up(0)
    lab.policy.write_text("")
    eventually(lambda: "it is empty" in ann.cli("status").stdout)
    bob.cli("ls", status=1)
    lab.policy.write_text(f'members = ["{ann.name}"]')
    lab.policy.chmod(0o666)
    assert "somebody other than root can write" in ann.cli("status").stdout
    lab.policy.unlink()
    for _ in ("at once", "after a restart"):
        eventually(lambda: "is gone. The last good policy stays" in ann.cli("status").stdout)
        assert "is not a member" in bob.cli("ls", status=1).stderr
        lab.cli("down")
        lab.up(0)
    lab.policy.write_text("# Our lab's policy\n")
    bob.cli("ls", status=1)
    lab.policy.write_text("[defaults]\n")
    assert "warning" not in bob.cli("status").stdout
    assert "root is no member" in lab.cli("submit", "--", "true", status=1).stderr


def test_what_an_admin_does_is_recorded_and_a_pause_has_its_reason(lab, ann):
    admin = lab.add_member("adm", group := lab.add_group("admins"))
    lab.up(2)
    lab.set_policy(f'admins = ["@{group}"]')
    assert "only an admin" in ann.cli("pause", "--all", status=1).stderr
    admin.cli("pause", "--all", "--reason", "new driver at noon")
    assert "every GPU is paused (new driver at noon)" in ann.cli("submit", "--", "id", "-un").stderr
    without_gpu = ann.post(["true"], gpus=0)
    for command in ("ls", "gpus", "status"):
        assert "new driver at noon" in " ".join(ann.cli(command).stdout.split())
    assert "is paused (new driver at noon)" in ann.run(without_gpu)["reason"]

    assert "no runs match" in admin.cli("cancel", "--state", "staged").stderr
    admin.cli("set", 1, "--priority", 3)
    for _ in range(2):
        admin.cli("cancel", "--user", ann.name)
    for command in (["cancel"], ["token", "--revoke"]):
        assert "there is no user" in admin.cli(*command, "--user", f"{ann.name}x", status=1).stderr
    run = ann.run(1)
    assert [(each["action"], each["by"]) for each in run["admin_actions"]] == [
        ("set", admin.name),
        ("cancel", admin.name),
    ]
    assert run["reason"].endswith(f"(by the admin {admin.name})")
    assert f"cancel by {admin.name}" in ann.cli("show", 1).stdout

    admin.cli("resume", "--all")
    assert "nobody else may" in admin.cli("rerun", 1, "--env", "LD_PRELOAD=/x.so", status=1).stderr
    (again,) = admin.client.rerun(1).run_ids
    assert ann.ended(again)["admin_actions"][0]["action"] == "rerun"
    assert admin.log(again) == f"{ann.name}\n"
    admin.cli("rm", 1)
    assert f"the admin {admin.name} did `remove` to run 1" in (lab.home / "service.log").read_text()


def test_usage_tells_idle_hours_from_busy_ones_on_every_card_of_a_run(lab, ann, bob):
    lab.up(3, util=90)
    (busy,) = ann.submit("--", *ann.train("--mib", 1000, "--sleep", 6))
    (idle,) = bob.submit("--gpus", 2, "--", *bob.train("--sleep", 6))
    lab.ended(busy), lab.ended(idle)

    def idle_shares():
        rows = csv.DictReader(ann.cli("usage", "--csv").stdout.splitlines())
        return {row["user"]: float(row["idle_gpu_hours"]) / float(row["gpu_hours"]) for row in rows}

    shares = eventually(lambda: (found := idle_shares())[bob.name] > 0.55 and found)
    assert shares[ann.name] < 0.4
    before = bob.json("usage")
    bob.cli("rm", idle)
    assert bob.json("usage") == before


def test_the_runs_of_a_deleted_member_fail_with_that_reason(lab, ann, bob):
    lab.up(1)
    running, waiting = ann.hold_gpu(), ann.post(["true"])
    lab.started(running)
    subprocess.run(["userdel", "--force", ann.name], check=True, capture_output=True)
    assert ann.http("GET", "/v1/status")[0] == 401
    lab.open_gate(running)
    assert lab.ended(running)["state"] == "completed"
    assert (
        lab.ended(waiting)["reason"]
        == f"could not start: its owner {ann.name} has been deleted: there is no such user any more"
    )
    assert bob.ended(bob.post(["true"]))["state"] == "completed"
