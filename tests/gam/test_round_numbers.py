from decimal import Decimal

import numpy as np
import pytest

from rosenblatt.gam.round_numbers import find_shortest_decimals, round_edges_to_float32


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(37, 44, 40), (61, 68, 65), (-124, -123, -123), (998, 1003, 1000)]
)
def test_roundest_number_is_the_nearest_float_to_its_decimal_at_any_scale(low, high, expected):
    lows, highs, decimals = (
        np.array([float(Decimal(number).scaleb(exponent)) for exponent in range(-300, 300)])
        for number in (low, high, expected)
    )
    assert find_shortest_decimals(lows, highs).tolist() == decimals.tolist()


def test_short_decimal_is_at_or_above_its_edge_at_either_precision(random):
    significands = random.integers(-999_999, 999_999, 2000)
    decimals = np.array([float(f"{significand}e{random.integers(-35, 0)}") for significand in significands])
    expected = np.minimum(decimals, decimals.astype(np.float32))
    assert round_edges_to_float32(decimals).tolist() == expected.tolist()


def test_edge_that_float32_cannot_restore_is_unchanged():
    edges = [0.0, 0.123456789, 16_777_217.0, 1_700_000_001.5, 1e300, 1e-300]
    assert round_edges_to_float32(np.array(edges)).tolist() == edges
