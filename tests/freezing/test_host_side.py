"""The journal's file, and the room in host memory."""

import pytest

from gpuq.attempt.freezing import checks, host_memory, journal
from gpuq.attempt.freezing.journal import Entry, Step
from gpuq.attempt.freezing.target import NotFreezable, Obstacle
from gpuq.linux.procs import Process

MIB = 2**20


def test_the_last_whole_entry_stands_whatever_follows_it(tmp_path):
    record = str(tmp_path / "record")
    assert journal.read(record) == Entry()
    frozen = Entry(Step.FROZEN, 5.0, 1.5, Process(7, 8), 100, {"GPU-1": 356}, (Process(9, 10),))
    with journal.locked(record) as steps:
        for _ in range(1000):
            steps.write(Entry(Step.LOCKING))
        steps.write(frozen)
    with open(journal.path_of(record), "ab") as file:
        file.write(b'\n{"step": "wak\n\xff\n[]\n{}')
    assert journal.read(record) == frozen
    with journal.locked(record) as steps:
        steps.advance(Step.WAKING)
    assert journal.read(record) == frozen._replace(step=Step.WAKING)


@pytest.mark.parametrize(
    ("line", "top", "limit", "usage", "cache"),
    [
        ("0::/lab/run", "", "memory.max", "memory.current", "inactive_file"),
        ("4:memory:/lab/run", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ],
)
def test_the_tightest_cgroup_limit_counts_and_idle_cache_does_not(tmp_path, line, top, limit, usage, cache):
    (tmp_path / "5").mkdir()
    (tmp_path / "5/cgroup").write_text(f"3:cpu:/other\n{line}\n")
    (tmp_path / top / "lab/run").mkdir(parents=True)

    def room_after(group, most, used_mib, cache_mib=0):
        for name, text in {limit: most, usage: used_mib * MIB, "memory.stat": f"{cache} {cache_mib * MIB}"}.items():
            (tmp_path / top / group / name).write_text(f"{text}\n")
        return host_memory.room_under_limits_mib(5, tmp_path, tmp_path)

    assert room_after("lab/run", "max", 100) is None
    assert room_after("lab/run", 1000 * MIB, 900, cache_mib=600) == 700
    assert room_after("lab", 5000 * MIB, 4800) == 200


def test_a_freeze_that_would_pass_the_cgroups_limit_is_refused(monkeypatch):
    monkeypatch.setattr(host_memory, "available_mib", lambda: 2**20)
    monkeypatch.setattr(host_memory, "room_under_limits_mib", lambda pid: 1000)
    checks.check_host_memory(Process(1, 1), 744, None)
    with pytest.raises(NotFreezable, match="limit leaves 744 MiB") as refusal:
        checks.check_host_memory(Process(1, 1), 745, None)
    assert refusal.value.obstacle is Obstacle.MEMORY_LIMIT
