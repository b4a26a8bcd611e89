"""The population stability index of numbers, also where the reference has ties."""

import numpy as np
import pytest

from evogrove.components.evaluation.distributions import of_numbers
from evogrove.components.tables.schema import Column


def psi(then, now):
    return of_numbers(Column("x", "number"), np.asarray(then, float), np.asarray(now, float)).psi


@pytest.mark.parametrize("values", [(0, 1), (1, 0), (-2.5, 7), (1e7, 1e7 + 1), (1e-12, 0)])
@pytest.mark.parametrize("rare", [10, 50, 100, 300])
def test_a_flag_has_the_index_of_its_two_shares(values, rare):
    old, new = np.array([rare, 1000 - rare]), np.array([500, 500])
    expected = (new - old) / 1000 @ np.log(new / old)
    assert psi(np.repeat(values, old), np.repeat(values, new)) == pytest.approx(expected)


@pytest.mark.parametrize("tie", [0, 50, 100])
def test_rows_that_leave_a_tied_value_are_seen_wherever_it_lies(tie):
    spread = np.random.default_rng(0).uniform(0, 100, 500)
    then, now = np.r_[spread[:50], [tie] * 950], np.r_[spread, [tie] * 500]
    assert psi(then, now) == pytest.approx(0.45 * np.log(19), abs=0.05)
    assert psi(then, then.astype(np.float32)) == 0


@pytest.mark.parametrize("then", [[3] * 100, [0] * 5 + [3] * 95, [3] * 95 + [9] * 5])
@pytest.mark.parametrize("moved", [2.9, 3.1])
def test_a_tied_value_that_moves_is_seen_in_either_direction(then, moved):
    assert psi(then, [moved if value == 3 else value for value in then]) > 5


def test_two_samples_of_one_source_have_a_small_index():
    then, now = np.random.default_rng(0).normal(size=(2, 5000)).clip(-0.5, 1)
    assert psi(then, now) < 0.01
