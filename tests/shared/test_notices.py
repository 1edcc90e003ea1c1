"""Notices and `max_idle` on a shared queue."""

import json

from tests.notices.receivers import web_server
from tests.support.queue import eventually


def test_notices_are_sent_with_the_owners_rights_and_only_the_owner_chooses_them(lab, ann, bob):
    lab.env["ROOTS_OWN"] = "secret"
    lab.up(1)
    closed, own = lab.directory / "closed.json", ann.work / "own.json"
    for path, mode in ((closed, 0o600), (own, 0o644)):
        path.write_text(json.dumps({"type": "message", "attachments": [{"contentType": "text"}], "from": path.name}))
        path.chmod(mode)
    with web_server(lab.directory) as receiver:
        chat = f"workflow://127.0.0.1:{receiver.server_port}/id/signature"  # this scheme posts a local file
        urls = [f"{chat}?verify=no&template={path}" for path in (closed, own)]
        run = ann.post(["true"], notify=urls, notify_cmd="{ id -u; env; } > draft; mv draft told", cwd=str(ann.work))
        eventually(lambda: receiver.calls and (ann.work / "told").exists())
        assert "workflow://… failed" in ann.until(run, lambda run: run["warnings"])["warnings"][0]
    assert [call.body["from"] for call in receiver.calls] == ["own.json"]
    told = (ann.work / "told").read_text()
    assert (told.split()[0], "secret" in told) == (str(ann.account.uid), False)

    held = ann.post(["true"], hold=True, notify="https://ann.example/secret")
    assert "ann.example" not in bob.cli("show", held, "--json").stdout + bob.cli("ls", "--all", "--json").stdout
    assert "secret" not in lab.cli("show", held, "--json").stdout
    for other in (lab, bob):
        for words in ([held, "--notify-cmd", "id"], ["--user", ann.name, "--notify", "none"]):
            assert "only a run's owner" in other.cli("set", *words, status=None).stderr
    assert ann.run(held)["request"]["notify_cmd"] is None
    ann.cli("set", held, "--notify-cmd", "id")
    assert ann.run(held)["request"]["notify_cmd"] == "id"


def test_a_run_that_does_not_use_its_gpu_is_warned_and_then_stopped(lab, ann, bob):
    lab.up(2).set_policy(f'[defaults]\nmax_idle = "1h"\n[users.{ann.name}]\nmax_idle = "8s"')
    busy = ann.post(ann.gated("--mib", 100), env=lab.machine.env)
    without_gpu = ann.hold_gpu(gpus=0)
    with web_server() as receiver:
        idle = ann.hold_gpu(notify=f"{receiver.url}/hook", retries=2)
        assert "will be stopped in" in bob.until(idle, lambda run: run["quiet_since"])["reason"]
        run = ann.until(idle, "failed")
        eventually(lambda: {body["event"] for body in receiver.bodies("/hook")} == {"run.quiet", "run.ended"})
    assert (run["reason_code"], run["attempt"], run["elapsed_s"] >= 7) == ("idle", 1, True)
    assert "did not use its GPU for 8s (max_idle)" in run["reason"]
    assert [ann.run(each)["state"] for each in (busy, without_gpu)] == ["running", "running"]
