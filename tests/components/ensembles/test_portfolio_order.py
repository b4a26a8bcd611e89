"""A short budget is spent on the members that can get somewhere in it."""

import math

import numpy as np
import pytest

from evogrove.components.ensembles.search.portfolio_order import in_order_of_gain
from evogrove.components.ensembles.spaces.loading import BUILT_IN, data_shape, load_space


def titles(rows, columns, classes, seconds):
    shape = data_shape(rows, np.zeros(columns, int), classes)
    portfolio = load_space(BUILT_IN / "default.yaml", shape).portfolio
    order = in_order_of_gain(portfolio, rows, columns, classes, seconds)
    assert set(order) == set(portfolio)
    return [member.classifier.title for member in order]


@pytest.mark.parametrize(("rows", "columns", "classes"), [(900, 64, 100), (11_000, 16, 26)])
def test_with_many_classes_boosters_wait_unless_there_is_time(rows, columns, classes):
    hurried = titles(rows, columns, classes, 1)
    assert hurried.index("LGBM") > hurried.index("Kernel")
    assert titles(rows, columns, classes, 60)[1] == "LGBM"


@pytest.mark.parametrize("rows", [300, 100_000])
def test_with_two_classes_the_order_is_the_portfolios(rows):
    assert titles(rows, 30, 2, 0.1) == titles(rows, 30, 2, math.inf)
