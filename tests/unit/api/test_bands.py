"""The mean curve of a group of runs."""

import pytest

from gpuq.views import RunCurve
from gpuq_api.queries.bands import Band, band_of


def test_curves_with_other_steps_are_averaged_where_all_of_them_are():
    band = band_of([RunCurve(1, [0, 1, 2, 3, 4], [9, 1, 2, 3, 9]), RunCurve(2, [1, 3], [3, 5])])
    assert (band.steps, band.means) == ([1, 2, 3], [2, 3, 4])
    assert band.deviations == pytest.approx([2**0.5] * 3)


def test_a_value_that_is_not_finite_breaks_the_mean():
    band = band_of([RunCurve(1, [1, 2, 3], [1, None, 1]), RunCurve(2, [1, 2, 3], [1, 1, 1])])
    assert band == Band([1, 2, 3], [1, None, 1], [0, None, 0])


def test_one_run_has_no_deviation():
    assert band_of([RunCurve(1, [5], [2])]) == Band([5], [2], [None])
