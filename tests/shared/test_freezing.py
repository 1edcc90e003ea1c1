"""Freezing on a shared queue."""


def test_a_freezable_run_gives_way_for_anothers_turn_and_when_idle_and_only_its_owner_borrows_it(lab, ann, bob):
    lab.up(2)
    first, second = ann.hold_gpu(freezable=True), ann.hold_gpu(freezable=True)
    for other in (bob, lab):
        assert other.cli("shell", "--borrow", first, "--", "true", status=None).returncode
    of_bob = bob.hold_gpu()
    assert f"frozen for run {of_bob}" in bob.until(second, lambda run: run["frozen_at"])["reason"]
    assert not ann.run(first)["attempts"][0]["frozen_s"]

    lab.set_policy(f'[users.{ann.name}]\nmax_idle = "4s"')
    run = ann.until(first, lambda run: run["frozen_at"])
    assert "idle" in run["reason"]
    assert ann.until(first, lambda run: run["gpus"])["attempt"] == 1
