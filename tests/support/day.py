"""A small model of the store, through which the scheduler's pure functions are driven."""

import itertools
import math
from dataclasses import replace

from hypothesis import strategies as st

from gpuq.model import (
    Board,
    Bucket,
    Condition,
    GpuHealth,
    Host,
    Lane,
    Lease,
    Outsiders,
    Pause,
    Policy,
    Shape,
    Waiting,
)
from gpuq.scheduling.placement import place
from tests.support.model import stored_gpu as device

CORES = 4
MEMORY = {"a": 100, "b": 60}


@st.composite
def machines(draw):
    states = [{}] * 6 + [
        {"online": False},
        {"health": GpuHealth(pause=Pause())},
        {"condition": Condition(error="lost")},
    ]
    states.append({"condition": Condition(foreign=Outsiders(), outside_mib=9000)})
    facts = st.tuples(st.sampled_from("aab"), st.sampled_from([12000, 24000]), st.sampled_from(states))
    return [
        device(n, host, total, **state)
        for n, (host, total, state) in enumerate(draw(st.lists(facts, min_size=1, max_size=6)))
    ]


shapes = st.builds(
    Shape,
    gpus=st.sampled_from([0, 1, 1, 1, 1, 2, 3]),
    on=st.sampled_from([(), (), (), ("0",), ("1", "2")]),
    host=st.sampled_from([None, None, None, "a"]),
    per_gpu=st.sampled_from([None, None, 2, 3]),
    vram_mib=st.sampled_from([None, None, 5000, 7000, 13000]),
    span_s=st.sampled_from([None, 5, 20]),
    cpus=st.sampled_from([None, None, None, 1, 3]),
    mem_mib=st.sampled_from([None, None, None, 10, 40, 70, 200]),
).map(lambda shape: shape if shape.gpus else Shape(0, host=shape.host, cpus=shape.cpus, mem_mib=shape.mem_mib))
runs = st.tuples(shapes, st.sampled_from([0, 0, 0, 1]))


class Day:
    def __init__(self, devices, depth=3, safe_s=0, **limits):
        """Each further argument is a person's limits."""
        self.safe_s, self.policy, self.people = safe_s, Policy(users=limits), {}
        self.devices, self.depth = {each.key: each for each in devices}, depth
        self.now, self.ids, self.lease_ids = 0, itertools.count(1), itertools.count(1)
        self.waiting, self.leases = {}, []

    def submit(self, shape, priority=0):
        run = next(self.ids)
        self.waiting[run] = shape, Waiting(run, priority, shape.owner)
        return run

    def board(self):
        by_shape, by_lane = {}, {}
        for shape, waiting in sorted(self.waiting.values(), key=lambda each: each[1].rank):
            by_shape.setdefault(shape, []).append(waiting)
        for shape, bucket in by_shape.items():
            by_lane.setdefault(shape.lane, []).append(Bucket(shape, len(bucket), tuple(bucket[: self.depth])))
        lanes = tuple(Lane(least, tuple(buckets)) for least, buckets in by_lane.items())
        gpus = tuple(sorted(self.devices.values(), key=lambda gpu: gpu.order))
        return Board(
            self.now,
            gpus,
            tuple(self.leases),
            lanes,
            {name: Host(name, CORES, MEMORY[name], preempt_after_s=self.safe_s) for name in "ab"},
            people=self.people,
            policy=self.policy,
        )

    def dispatch(self):
        while True:
            plan = place(self.board())
            for grant in plan.grants:
                del self.waiting[grant.run]
                keys, worker = tuple(each.key for each in grant.gpus), grant.worker
                lease = Lease(next(self.lease_ids), grant.run, worker.host, worker.key, grant.bucket.shape, keys, 1)
                facts = {"priority": grant.priority, "exclusive": grant.is_exclusive, "gpu_share": grant.gpu_share}
                self.leases.append(replace(lease, started_at=self.now, **facts))
            if not plan.is_partial:
                return

    def restage(self, lease):
        self.leases = [each for each in self.leases if each.id != lease.id]
        self.waiting[lease.run] = lease.shape, Waiting(lease.run, lease.priority, lease.shape.owner)

    def tick(self, ending=None):
        """A second passes. Runs at their limit end, and so may one more."""
        self.now += 1
        self.leases = [each for each in self.leases if self.now < each.started_at + (each.shape.span_s or math.inf)]
        if ending is not None and self.leases:
            self.leases.pop(ending % len(self.leases))

    def may_use(self, shape, each):
        """Written apart from the code under test: whether the device, were it empty, could take the run."""
        condition, spare = each.condition, each.hardware.memory_total_mib - each.condition.outside_mib
        return (
            each.online
            and not (each.health.pause or condition.error)
            and (shape.vram_mib <= spare if shape.vram_mib else not condition.foreign)
            and shape.host in (None, each.host)
            and (shape.mem_mib or 0) <= MEMORY[each.host]
            and (not shape.on or each.hardware.index in shape.on)
        )

    def is_possible(self, shape):
        if not shape.gpus:
            hosts = {each.host for each in self.devices.values() if each.online and shape.host in (None, each.host)}
            return any((shape.mem_mib or 0) <= MEMORY[host] for host in hosts)
        hosts = [each.host for each in self.devices.values() if self.may_use(shape, each)]
        return any(hosts.count(host) >= shape.gpus for host in hosts)

    def firm_gpus(self, owner):
        own = [each for each in self.leases if each.shape.owner == owner and not each.shape.preemptible]
        return {key for lease in own for key in lease.gpu_keys}

    def is_capped(self, shape):
        cap = self.policy.limits_of(shape.owner).max_gpus
        return cap is not None and not shape.preemptible and len(self.firm_gpus(shape.owner)) + shape.gpus > cap

    def check(self):
        for lease in self.leases:
            assert len(set(lease.gpu_keys)) == lease.shape.gpus
            assert all(self.may_use(lease.shape, self.devices[key]) for key in lease.gpu_keys)
            assert {self.devices[key].host for key in (lease.worker, *lease.gpu_keys)} == {lease.host}
            assert sum(not other.gpu_keys and other.host == lease.host for other in self.leases) <= CORES
        for host, mib in MEMORY.items():
            assert sum(each.shape.mem_mib or 0 for each in self.leases if each.host == host) <= mib
            assert sum(each.shape.cpus or 0 for each in self.leases if each.host == host) <= CORES
        for owner, limits in self.policy.users.items():
            assert limits.max_gpus is None or len(self.firm_gpus(owner)) <= limits.max_gpus
        waiting = [shape for shape, _ in self.waiting.values() if not self.is_capped(shape)]
        has_wide = any(shape.gpus > 1 and self.is_possible(shape) for shape in waiting)
        for key, each in self.devices.items():
            tenants = [lease.shape for lease in self.leases if key in lease.gpu_keys]
            assert len({shape.owner for shape in tenants}) <= 1
            assert len(tenants) <= 1 or all(shape.per_gpu or shape.vram_mib for shape in tenants)
            assert all(len(tenants) <= (shape.per_gpu or math.inf) for shape in tenants)
            assert (
                sum(shape.vram_mib or 0 for shape in tenants)
                <= each.hardware.memory_total_mib - each.condition.outside_mib
            )
            if not tenants and not has_wide:
                plain = [shape for shape in waiting if shape.gpus == 1 and not shape.needs_host]
                assert not any(self.may_use(shape, each) for shape in plain), "a card is idle"
