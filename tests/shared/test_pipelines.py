"""Stages and reruns on a shared queue."""

import pytest

from gpuq.errors import Forbidden, InvalidRequest


def test_a_stage_is_its_owners_and_counts_against_their_limits(lab, ann, bob):
    lab.up(1).set_policy("[defaults]\nmax_runs = 7\n")
    here = {"cwd": str(ann.work)}
    ann.client.sweep(["test", "-e", "mended"], params={"n": [1, 2]}, params_as="none", **here)
    with pytest.raises(Forbidden):
        bob.client.sweep(["echo", "{n}"], after_each=1, cwd="/")
    ann.client.sweep(["id", "-un"], after_each=1, name="{gpuq.parent.dir}", **here)
    waits = bob.client.submit(["true"], after=1, cwd="/").id
    assert str(ann.work) not in str(bob.client.run(3))
    ann.client.wait()

    with pytest.raises(InvalidRequest, match="max_runs"):
        ann.client.sweep(extend=1, params={"n": [3, 4]})
    with pytest.raises(InvalidRequest, match="max_runs"):
        ann.client.rerun(sweep=1)
    with pytest.raises(Forbidden):
        bob.client.rerun(1, dry_run=True)

    ann.shell(f"touch {ann.work}/mended")
    assert ann.client.rerun(1).run_ids == [waits + 1, waits + 2]
    assert ann.client.wait(waits + 2).all_completed
    assert b"".join(ann.client.logs(waits + 2)).decode().strip() == ann.name
