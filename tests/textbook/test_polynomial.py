from fractions import Fraction

import numpy as np
import pytest

from rosenblatt import pla

XOR = [-1, 1, 1, -1]


@pytest.mark.parametrize(("false_value", "counts", "passes"), [(-1, [1] * 4, 2), (0, [7, 5, 5, 4], 8)])
def test_kernel_run_on_xor_matches_hand_computed_counts(false_value, counts, passes):
    X = [[false_value, false_value], [false_value, 1], [1, false_value], [1, 1]]
    run = pla(X, XOR, degree=2)
    assert (run.counts.tolist(), run.passes, run.predict(X).tolist()) == (counts, passes, XOR)


def test_kernel_unit_prints_as_polynomial():
    assert str(pla([[-1, -1], [-1, 1], [1, -1], [1, 1]], XOR, degree=2).unit) == "−8·x1·x2 ≥ 0"


@pytest.mark.usefixtures("loop_backend")
@pytest.mark.parametrize("degree", [1, 2, 3, 4])
def test_kernel_table_matches_dual_form(degree):
    rng = np.random.default_rng(degree)
    tenths = rng.integers(-9, 10, (9, 3))
    y = rng.choice([-1, 1], 9)
    X = tenths.astype(object) * Fraction(1, 10)
    kernel = (1 + X @ X.T) ** degree
    update_counts = np.zeros(9, int)
    expected_lines = []
    run = pla(tenths[:7] / 10, y[:7], degree=degree, max_passes=6)
    for row_index in [*range(7)] * run.passes:
        score = (update_counts * y) @ kernel[row_index]
        update_counts[row_index] += y[row_index] * score <= 0
        expected_lines.append((score, *update_counts[:7]))
    assert run.exact
    assert [(line[6], *line[8:]) for line in run.table()] == expected_lines
    assert run.predict(tenths[7:] / 10).tolist() == np.where(kernel[7:] @ (update_counts * y) >= 0, 1, -1).tolist()


def test_kernel_run_is_inexact_when_monomials_exceed_float_precision():
    assert not pla([[1.0000001], [-1]], [1, 0], degree=3).exact
