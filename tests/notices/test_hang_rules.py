"""When an attempt counts as quiet or idle, and how its silence is measured."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpuq.attempt.silence import OwnFiles, SilenceWatch, fingerprint
from gpuq.model import Lease, Phase, Shape
from gpuq.model.intervals import Freeze
from gpuq.model.quiet import QuietKind, Silence
from gpuq.scheduling.hangs import Patience, Signs, is_past_max_idle, quiet_mark
from gpuq_workers.monitor import silences
from tests.support.queue import eventually

LEASE = Lease(1, 1, "a", "a/0", Shape(), ("a/0",), phase=Phase.CLAIMED)
PATIENCE = Patience(silent_s=900, unused_s=600)
NOW = 10**6


def signs(silent_s=0, longest_s=1, unused_s=0, has_output=True):
    return Signs(Silence(silent_s, longest_s), has_output, unused_s)


@pytest.mark.parametrize(
    ("seen", "kind"),
    [
        (signs(silent_s=899), None),
        (signs(silent_s=900), QuietKind.SILENT),
        (signs(silent_s=4000, longest_s=1000), None),
        (signs(silent_s=5000, longest_s=1000), QuietKind.SILENT),
        (signs(silent_s=10**5, longest_s=None, has_output=False), None),
        (signs(unused_s=599), None),
        (signs(unused_s=600), QuietKind.GPU_UNUSED),
        (signs(silent_s=10**5, unused_s=None), None),
    ],
)
def test_a_run_is_quiet_when_far_more_silent_than_ever_or_off_its_gpu(seen, kind):
    mark = quiet_mark(LEASE, seen, PATIENCE, NOW)
    assert (mark and mark.kind) == kind


def test_a_mark_stays_the_same_until_a_sign_of_life_or_a_freeze():
    lease = replace(LEASE, quiet=quiet_mark(LEASE, signs(silent_s=900), PATIENCE, NOW))
    no_worker, new_worker = Signs(None, False, None), signs(silent_s=2, longest_s=None)
    for seen in (signs(silent_s=960), no_worker, new_worker):
        assert quiet_mark(lease, seen, PATIENCE, NOW + 60) == lease.quiet
    assert quiet_mark(lease, signs(longest_s=960), PATIENCE, NOW + 60) is None
    assert quiet_mark(replace(lease, phase=Phase.FROZEN), signs(silent_s=960), PATIENCE, NOW + 60) is None


@pytest.mark.parametrize(("first_look_s", "warned_s", "stopped_s"), [(0, 1800, 3600), (9000, 9000, 10800)])
def test_max_idle_stops_a_run_only_after_half_of_it_has_passed_since_the_warning(first_look_s, warned_s, stopped_s):
    lease, patience, warnings = LEASE, replace(PATIENCE, max_idle_s=3600), []
    for unused_s in range(first_look_s, 20_000, 60):
        mark = quiet_mark(lease, signs(unused_s=unused_s), patience, NOW + unused_s)
        warnings += [unused_s] if mark != lease.quiet and mark.max_idle_s else []
        lease = replace(lease, quiet=mark)
        if is_past_max_idle(lease, signs(unused_s=unused_s), patience):
            break
    assert (warnings, unused_s) == ([warned_s], stopped_s)
    assert not is_past_max_idle(lease, signs(unused_s=None), patience)
    assert not is_past_max_idle(lease, signs(unused_s=unused_s), PATIENCE)
    assert quiet_mark(lease, signs(unused_s=unused_s), patience, NOW + 10**5) != lease.quiet  # a later spell


def test_any_change_below_a_path_or_in_a_globs_match_shows_and_no_link_is_followed(tmp_path):
    for name in ("own/deep", "tb", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "own/link").symlink_to(tmp_path / "elsewhere")
    files, seen = OwnFiles([str(tmp_path / "own"), str(tmp_path / "metrics")], ["t*"], str(tmp_path), None), set()
    for name in ("own/deep/model", "own/deep/model", "metrics", "tb/events", "elsewhere/other", "other"):
        with (tmp_path / name).open("a") as file:
            file.write("more")
        seen.add(fingerprint(files))
    assert len(seen) == 4


def test_a_silence_ends_with_output_or_a_file_and_is_never_guessed(tmp_path):
    log, now = tmp_path / "log", 0
    log.touch()
    watch = SilenceWatch(str(log), lambda: OwnFiles([str(tmp_path / "file")], [], "/", None), 20, now)

    def step():
        nonlocal now
        watch.step(now := now + 1)
        assert watch.current_s <= now
        return watch.current_s

    eventually(lambda: step() >= 5)
    assert watch.longest_s is None
    for change in (lambda: log.write_text("more"), (tmp_path / "file").touch, lambda: os.unlink(log)):
        eventually(lambda: step() >= 5)
        change()
        eventually(lambda: step() == 0)
        assert watch.longest_s >= 5
    assert {step() for _ in range(50)} == {0}


def test_time_spent_frozen_is_no_silence(tmp_path, monkeypatch):
    clock, log = SimpleNamespace(now=0, monotonic=lambda: clock.now), tmp_path / "log"
    log.touch()
    monkeypatch.setattr(silences, "time", clock)
    attempt = SimpleNamespace(run=True, log=log, own_files=lambda: None)
    supervisor = SimpleNamespace(supervisions={LEASE.id: SimpleNamespace(has_started=True, attempt=attempt)})
    measured = silences.Silences(supervisor)
    frozen = replace(LEASE, phase=Phase.FROZEN, freezes=(Freeze(10),))
    for clock.now, lease in ((0, LEASE), (3000, frozen)):
        measured.measure([lease])
    clock.now, thawed = 5015, replace(LEASE, freezes=(Freeze(10, 5010),))
    log.write_text("more")
    measured.measure([thawed])
    assert measured.of(thawed) == Silence(0, longest_s=15)
