"""Changes in place, and deleting directories, on a shared queue."""

import os

import pytest

from gpuq.errors import Forbidden, InvalidRequest


def test_a_change_keeps_to_the_policy_and_only_the_owner_says_what_runs(lab, ann, bob):
    lab.up(2).set_policy('[defaults]\nmax_gpus = 1\nmax_stored = "1M"\n')
    (run_id,) = ann.submit("--hold", "--snapshot", "-p", "n=1", "--", "sh", "-c", "echo {n} $A; cat *.py")
    with pytest.raises(InvalidRequest, match="max_gpus"):
        ann.client.set(run_id, gpus=2)
    ann.client.set(run_id, gpus=2, preemptible=True)
    with pytest.raises(InvalidRequest, match="max_gpus"):
        ann.client.set(run_id, preemptible=False)
    for change in ({"env": {"A": "b"}}, {"params": {"n": 2}}, {"current_code": True}, {"unset": "env.PATH"}):
        with pytest.raises(Forbidden, match="nobody else may change"):
            lab.client.set(run_id, **change)
    assert lab.client.set(run_id, gpus=1).run_ids == [run_id]

    ann.shell("head -c 1000000 /dev/urandom > large.py")
    with pytest.raises(InvalidRequest, match="max_stored"):
        ann.client.set(run_id, current_code=True)
    ann.shell("rm large.py; echo fixed > train.py")
    (ann.work / "roots.py").touch(0o600)
    with pytest.raises(InvalidRequest, match="Permission denied"):
        ann.client.set(run_id, current_code=True)
    (ann.work / "roots.py").unlink()
    ann.client.set(run_id, current_code=True, params={"n": 2}, env={"A": "b"})
    assert bob.client.run(run_id).changes == []
    ann.client.release(run_id)
    ann.ended(run_id)
    assert ann.log(run_id) == "2 b\nfixed\n"


def test_directories_are_deleted_by_their_owner_alone_and_with_their_rights(lab, ann):
    lab.up(1)
    ids = ann.submit("-p", "n=1,2,3,4", "--", "sh", "-c", "echo {n} > {gpuq.dir}/best.pt")
    ann.cli("wait", *ids)
    runs = ann.work / "gpuq-runs"
    (runs / "2/roots").mkdir(0o700)
    (runs / "2/roots/file").touch()
    os.chown(runs / "3", 0, 0)

    use = ann.client.du()
    assert (use.dir_bytes > 0, use.warnings[0][-3:]) == (True, ": 2")
    assert [each.reason for each in lab.client.remove(4, with_dirs=True).dirs] == [f"only {ann.name} may delete it"]
    assert [each.reason for each in ann.client.remove(sweep=1, with_dirs=True).dirs] == [
        None,
        "it could not all be deleted: Permission denied",
        "it belongs to root",
    ]
    assert sorted(each.name for each in runs.iterdir()) == [".gitignore", "2", "3", "4"]
    assert (runs / "2/roots/file").exists()
