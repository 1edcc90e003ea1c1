"""Denying character devices to a cgroup, which takes root and an eBPF program.

systemd's DevicePolicy can only list what is allowed, and so would shut out any driver that is loaded later.
nvidia-uvm is one: the first CUDA program after a boot loads it.
"""

import ctypes
import errno
import os
import struct
from pathlib import Path

from gpuq.base import files
from gpuq.linux.cgroup import Cgroup

# From linux/bpf.h. All of these machines are little-endian.
_SYSTEM_CALLS = {"x86_64": 321, "aarch64": 280, "ppc64le": 361}
BPF_PROG_LOAD, BPF_PROG_ATTACH, BPF_PROG_GET_FD_BY_ID, BPF_PROG_QUERY = 5, 8, 13, 16
BPF_PROG_TYPE_CGROUP_DEVICE, BPF_CGROUP_DEVICE, BPF_F_ALLOW_MULTI, BPF_DEVCG_DEV_CHAR = 15, 6, 2, 2
MAX_PROGRAMS = 64
# Target, attach type, query flags, attach flags, address of the ids, their count. Newer kernels write after those too.
_QUERY = struct.Struct("<IIIIQI36x")
LOAD_WORD, AND, SET, SKIP_UNLESS_EQUAL, EXIT = 0x61, 0x57, 0xB7, 0x55, 0x95
# Registers. The kernel passes a struct bpf_cgroup_dev_ctx, and takes a verdict of 1 as leave.
VERDICT, CONTEXT, KIND, MAJOR, MINOR = range(5)


def deny(cgroup: str, devices: list[int]) -> None:
    """Denies the devices, given as `st_rdev`, to the cgroup for good. The rules of those above it still apply."""
    for program_id in _overridable_programs(Path(cgroup)):  # Linux drops them for a cgroup that has one of its own
        _attach(cgroup, _bpf(BPF_PROG_GET_FD_BY_ID, struct.pack("<III", program_id, 0, 0)))
    _attach(cgroup, _load(devices))


def is_permitted(parent: Path) -> bool:
    """Whether `deny` works here. It is tried on an empty cgroup, since a container's root may not be allowed to."""
    if os.geteuid() != 0:
        return False
    probe = Cgroup(str(parent / f"gpuq-probe-{os.urandom(4).hex()}"))
    try:
        probe.create(None)
        deny(probe.path, [])
    except OSError:
        return False
    finally:
        probe.remove()
    return True


def _overridable_programs(cgroup: Path) -> list[int]:
    """The ids of the programs on the nearest cgroup above that has any, unless they stay in force anyway."""
    for parent in cgroup.parents:
        if not (parent / "cgroup.controllers").exists():
            break
        ids = (ctypes.c_uint32 * MAX_PROGRAMS)()
        with files.opened(parent) as target:
            asked = _QUERY.pack(target, BPF_CGROUP_DEVICE, 0, 0, ctypes.addressof(ids), len(ids))
            query = ctypes.create_string_buffer(asked, _QUERY.size)
            _bpf(BPF_PROG_QUERY, query)
        *_, flags, _, count = _QUERY.unpack(query.raw)
        if count:
            return [] if flags & BPF_F_ALLOW_MULTI else ids[:count]
    return []


def _load(devices: list[int]) -> int:
    instructions = _program(devices)
    code, licence = ctypes.create_string_buffer(b"".join(instructions)), ctypes.create_string_buffer(b"MIT")
    addresses = ctypes.addressof(code), ctypes.addressof(licence)
    return _bpf(BPF_PROG_LOAD, struct.pack("<IIQQ", BPF_PROG_TYPE_CGROUP_DEVICE, len(instructions), *addresses))


def _attach(cgroup: str, program: int, flags: int = BPF_F_ALLOW_MULTI) -> None:
    """Attaches the program, and closes its descriptor."""
    try:
        with files.opened(cgroup) as target:
            _bpf(BPF_PROG_ATTACH, struct.pack("<IIII", target, program, BPF_CGROUP_DEVICE, flags))
    finally:
        os.close(program)


def _program(devices: list[int]) -> list[bytes]:
    refusals = []
    for device in devices:
        refusals += [
            _instruction(SKIP_UNLESS_EQUAL, MAJOR, offset=3, value=os.major(device)),
            _instruction(SKIP_UNLESS_EQUAL, MINOR, offset=2, value=os.minor(device)),
            _instruction(SET, VERDICT, value=0),
            _instruction(EXIT),
        ]
    return [
        _instruction(LOAD_WORD, KIND, source=CONTEXT, offset=0),
        _instruction(AND, KIND, value=0xFFFF),  # the upper half is the kind of access
        _instruction(LOAD_WORD, MAJOR, source=CONTEXT, offset=4),
        _instruction(LOAD_WORD, MINOR, source=CONTEXT, offset=8),
        _instruction(SKIP_UNLESS_EQUAL, KIND, offset=len(refusals), value=BPF_DEVCG_DEV_CHAR),
        *refusals,
        _instruction(SET, VERDICT, value=1),
        _instruction(EXIT),
    ]


def _instruction(operation: int, register: int = 0, *, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
    return struct.pack("<BBhi", operation, source << 4 | register, offset, value)


def _bpf(command: int, attributes: "bytes | ctypes.Array[ctypes.c_char]") -> int:
    if (number := _SYSTEM_CALLS.get(os.uname().machine)) is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    result: int = ctypes.CDLL(None, use_errno=True).syscall(number, command, attributes, len(attributes))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
