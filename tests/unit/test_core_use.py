"""The cores that a packed run is booked with."""

import pytest

from gpuq_workers.packing.host_use import CoreUse, cores_of_a_run


@pytest.mark.parametrize(
    ("known", "uses", "has_idle_cores", "cores"),
    [
        (0, [CoreUse(8, 20)], False, 0.4),
        (0.4, [CoreUse(40, 100), CoreUse(1, 1)], True, 0.4),
        (0.4, [CoreUse(40, 100), CoreUse(160, 100)], False, 1),
        (2, [CoreUse(40, 100)], True, 0.4),
        (2, [CoreUse(40, 100)], False, 2),
        (2, [CoreUse()], True, 2),
    ],
    ids=["first", "a busy moment", "a heavier run", "a busy start is forgotten", "short of cores", "nothing measured"],
)
def test_it_is_their_mean_and_falls_only_while_cores_are_idle(known, uses, has_idle_cores, cores):
    assert cores_of_a_run(known, uses, has_idle_cores=has_idle_cores) == cores
