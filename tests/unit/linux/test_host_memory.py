"""What counts as a process's memory, on kernels old and new."""

import mmap
import os
import shutil

import pytest

from gpuq.linux.memory import sizes_kib

MIB = 2**20
MAPPING = """\
7f0000000000-7f0040000000 rw-s 00000000 00:05 12                         {name}
Size:            1048576 kB
Rss:             1048576 kB
Pss:             1048576 kB
Pss_Dirty:       1048576 kB
Anonymous:             0 kB
SwapPss:               0 kB
VmFlags: rd wr sh mr mw me ms
"""


def used_mib(directory):
    sizes = sizes_kib(str(directory))
    return (sizes[b"Pss:"] - sizes[b"Pss_File:"]) / 1024


@pytest.mark.parametrize("has_rollup", [True, False], ids=["before Linux 5.3", "before Linux 4.14"])
def test_without_the_kernels_total_a_mapped_file_still_does_not_count_and_shared_memory_does(tmp_path, has_rollup):
    def look():
        for name in ("maps", "smaps"):
            shutil.copyfile(f"/proc/{os.getpid()}/{name}", tmp_path / name)
        if has_rollup:
            with open("/proc/self/smaps_rollup") as rollup:
                (tmp_path / "smaps_rollup").write_text("".join(line for line in rollup if "Pss_" not in line))
        return used_mib(tmp_path)

    before = look()
    (tmp_path / "data set").write_bytes(bytes(100 * MIB))
    with (
        (tmp_path / "data set").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data,
        mmap.mmap(-1, 40 * MIB) as shared,
    ):
        assert not any(data[:: mmap.PAGESIZE])
        for offset in range(0, 40 * MIB, mmap.PAGESIZE):
            shared[offset] = data[offset // 2] = 1
        assert look() - before == pytest.approx(40 + 20, abs=5)


@pytest.mark.parametrize(("name", "mib"), [("/dev/nvidia-uvm", 1024), ("/data/set.bin", 0)])
def test_managed_memory_counts_though_linux_calls_it_a_file(tmp_path, name, mib):
    mapping = MAPPING.format(name=name)
    (tmp_path / "maps").write_text(mapping.partition("\n")[0])
    (tmp_path / "smaps").write_text(mapping)
    (tmp_path / "smaps_rollup").write_text(MAPPING.format(name="[rollup]") + "Pss_File: 1048576 kB\n")
    assert used_mib(tmp_path) == mib
