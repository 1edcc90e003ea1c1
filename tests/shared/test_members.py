"""What works on a private queue works for a member, as that member."""

import json
import os
import sys
from pathlib import Path

from tests.support.queue import eventually

COMMIT = "git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm All"


def test_a_run_is_its_owners_process_with_their_groups_files_and_limits(lab):
    group = lab.add_group("data")
    ann = lab.add_member("ann", group)
    lab.up(1)
    line = (
        "id -u; id -Gn; pwd; umask; ulimit -Sn; grep -E '^(Uid|Gid|CapPrm)' /proc/self/status >>/dev/stderr; touch made"
    )
    ann.shell(f'umask 027; ulimit -Sn 321; gpuq submit --wait --shell -- "{line}"')
    uid, groups, cwd, umask, files, uids, gids, capabilities = ann.cli("logs", 1).stdout.splitlines()
    assert (uid, cwd, umask, files) == (str(ann.account.uid), str(ann.work), "0027", "321")
    assert groups.split()[1:] == [group]
    assert (uids.split()[1:], gids.split()[1:]) == ([uid] * 4, [str(ann.account.gid)] * 4)
    assert int(capabilities.split()[1], 16) == 0
    assert (ann.work / "made").stat().st_uid == ann.account.uid
    assert not (ann.directory / ".local").exists()

    posted = ann.post(["sh", "-c", "pwd; env"])
    assert ann.ended(posted)["owner"] == ann.name
    cwd, *variables = ann.log(posted).splitlines()
    assert cwd == str(ann.directory)
    assert f"USER={ann.name}" in variables
    assert not [each for each in variables if each.startswith(("GPUQ_HOME", "NVML_STAND_IN", "GPUQ_POLICY"))]


def test_snapshots_metrics_and_run_directories(lab, ann):
    lab.up(1)
    script = """
echo old code; echo result > out.txt
echo '{"loss": 0.5}' >> "$GPUQ_METRICS"
printf 'step,acc\n1,0.9\n' > "$GPUQ_RUN_DIR/metrics.csv"
"""
    ann.shell(f"cat > job.sh <<'END'{script}END\n{COMMIT}")
    (first,) = ann.submit("--hold", "--snapshot", "--run-dir", "out/{gpuq.id}", "--", "sh", "job.sh")
    (unfrozen,) = ann.submit("--hold", "--", "sh", "job.sh")
    posted = ann.post(["sh", "job.sh"], cwd=str(ann.work), snapshot=True, hold=True, run_dir="out/{gpuq.id}")
    ann.shell("echo 'echo new code' > job.sh")
    ann.cli("release", "--mine")
    ann.cli("wait")
    for run_id in (first, posted):
        run = ann.until(run_id, lambda run: len(run["metrics"]) == 2)
        assert (run["metrics"], ann.log(run_id)) == ({"loss": 0.5, "acc": 0.9}, "old code\n")
        assert len(run["git_commit"]) == 40
        assert Path(run["dir"]).stat().st_uid == ann.account.uid
    ann.until(unfrozen, lambda run: any("job.sh" in warning for warning in run["warnings"]))
    assert (ann.work / "out.txt").stat().st_uid == ann.account.uid
    assert "-echo old code" in ann.cli("diff", first, status=None).stdout
    own = lab.home.with_name("home-members") / str(ann.account.uid)
    eventually(lambda: [path.name for path in own.rglob("*")] == ["trees"])
    assert ann.ended(ann.client.rerun(unfrozen).run_ids[0])["git_dirty"] is True


def test_batch_jobs_steps_and_shells(lab, ann, bob):
    lab.env |= {"GPUQ_HOST_MEMORY": "10G", "GPUQ_HOST_CPUS": "4"}
    lab.up(2)
    script = """#!/bin/bash
#SBATCH --gpus=1 --mem=6G -c 2 -n 1
trap 'echo signalled; exit' USR1
srun id -un
sbatch --parsable --wrap 'id -un' > inner 2>/dev/null
while :; do sleep 0.1; done
"""
    ann.shell(f"cat > job.sbatch <<'END'\n{script}END")
    staged = ann.cli("sbatch", "job.sbatch")
    assert (staged.stdout, staged.stderr) == ("Submitted batch job 1\n", "")
    inner = int(eventually(lambda: (ann.work / "inner").exists() and (ann.work / "inner").read_text()))
    assert (ann.run(1)["cpus"], ann.run(1)["mem_mib"], ann.ended(inner)["owner"]) == (2, 6144, ann.name)

    waiting = int(bob.cli("sbatch", "--parsable", "--gpus=1", "--mem=6G", "--wrap", "true").stdout)
    assert bob.run(waiting)["reason_code"] == "waiting_for_memory"
    assert bob.cli("squeue", "-h", "-o", "%u %T").stdout.split() == [bob.name, "PENDING", ann.name, "RUNNING"]
    assert "belongs to" in bob.cli("scancel", 1, status=1).stderr
    bob.cli("scancel", "--signal=USR1", "--batch", 1, status=1)
    bob.cli("scancel", "--state=RUNNING")
    ann.cli("scancel", "--signal=USR1", "--batch", 1)
    assert ann.ended(1)["state"] == "completed"
    assert (ann.work / "slurm-1.out").read_text() == ann.log(1) == f"{ann.name}\nsignalled\n"
    assert (ann.work / "slurm-1.out").stat().st_uid == ann.account.uid

    long = int(ann.cli("sbatch", "--parsable", "--wrap", "seq 10000").stdout)
    assert ann.ended(long)["state"] == "completed"
    assert ann.log(long).split() == [str(number) for number in range(1, 10001)]

    assert bob.cli("srun", "--gpus=1", "id", "-un").stdout == f"{bob.name}\n"
    assert bob.cli("shell", input="id -un; exit 3", env={"SHELL": "/bin/sh"}, status=3).stdout == f"{bob.name}\n"


def test_the_python_client_tokens_and_their_revocation(lab, ann, bob):
    lab.up(1)
    program = "from gpuq.client import Client; c = Client(); print(c.submit(['true']).owner, c.token())"
    owner, token = ann.shell(f'{sys.executable} -c "{program}"').stdout.split()
    assert (owner, token) == (ann.name, ann.cli("token").stdout.strip())
    lesser = [ann.cli("web").stdout.strip().partition("/#token=")[2], ann.cli("token", "--metrics").stdout.strip()]
    headers = [{"Authorization": f"Bearer {each}"} for each in lesser]
    assert lab.http("GET", "/v1/status", headers=headers[0])[1]["user"] == ann.name
    assert [lab.http("GET", "/metrics", headers=each)[0] for each in headers] == [200, 200]
    assert token not in (lab.address[1], bob.address[1])
    assert (ann.client.status().user, ann.client.status().admin, ann.client.is_shared()) == (ann.name, False, True)

    lab.cli("down")
    assert "shared queue is down" in ann.cli("ls", status=1).stderr
    assert not (ann.directory / ".local").exists()
    lab.cli("up", env={"GPUQ_HOME": ""})
    lab.forget_address()
    remote = {"GPUQ_URL": lab.address[0], "GPUQ_TOKEN": token}
    assert json.loads(bob.cli("status", "--json", env=remote).stdout)["user"] == ann.name
    assert "only an admin" in bob.cli("token", "--revoke", "--user", ann.name, status=1).stderr

    events = ann.spawn(
        "curl", "-sN", "--noproxy", "*", "-H", f"Authorization: Bearer {token}", f"{lab.address[0]}/v1/events"
    )
    eventually(lambda: "event: gpus" in events.output.read_text())
    ann.cli("token", "--revoke")
    eventually(lambda: events.poll() is not None)
    assert "missing or wrong" in bob.cli("ls", env=remote, status=1).stderr
    assert lab.http("GET", "/metrics", headers=headers[1])[0] == 401
    assert ann.cli("token").stdout.strip() != token


def test_a_private_queue_takes_turns_and_its_owner_is_told_where_its_runs_are(lab, ann, bob):
    lab.machine.add(1)
    ann.cli("up")
    (private,) = ann.submit("--", *ann.gated("--mib", 4000))
    lab.started(private)
    bob.submit("--hold", "--", "true")
    bob.cli("down")
    lab.cli("up", "--shared")

    for member, times_told in ((ann, 2), (bob, 1)):
        answers = [member.cli(*words) for words in (["ls"], ["gpus"], ["ls"])]
        assert answers[0].stdout.startswith("No runs")
        assert sum("`gpuq --private ls` lists them" in each.stderr for each in answers) == times_told
        assert str(member.directory / ".local/state/gpuq" / os.uname().nodename) in answers[0].stderr
    assert [run["state"] for run in json.loads(ann.cli("--private", "ls", "--json").stdout)] == ["running"]
    assert "shared queue is up" in ann.cli("up").stdout
    assert "gpuq --private down" in ann.cli("down", status=1).stderr

    waiting = bob.post(["true"])
    bob.until(waiting, lambda run: f"another gpuq queue, of user {ann.name}" in run["reason"])
    lab.open_gate(private)
    assert bob.ended(waiting)["state"] == "completed"
    ann.cli("--private", "down")
    findings = json.loads(bob.cli("doctor", "--json", "--python", "/bin/false", status=None).stdout)["findings"]
    assert {each["level"] for each in findings if each["check"] in ("service", "redis", "workers")} == {"ok"}
