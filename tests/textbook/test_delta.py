import warnings
from fractions import Fraction

import numpy as np
import pytest
from sklearn.linear_model import SGDRegressor

from rosenblatt import DataWarning, datasets, pla

BIPOLAR_INPUTS = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
AND = [-1, -1, -1, 1]
OR = [-1, 1, 1, 1]


def test_delta_rule_matches_hand_computed_pass():
    run = pla(BIPOLAR_INPUTS[::-1], OR[::-1], [0.1, 0.1, 0.1], 0.1, rule="delta", max_passes=1)
    assert run.weights[1:].tolist() == [
        [0.17, 0.17, 0.17],
        [0.253, 0.253, 0.087],
        [0.3443, 0.1617, 0.1783],
        [0.24387, 0.26213, 0.27873],
    ]
    assert run.table().to_csv().splitlines()[:3] == [
        "pass,row,x1,x2,target,score,error,error²,Δbias,Δw1,Δw2,bias,w1,w2",
        "1,0,1,1,1,0.3,0.7,0.49,0.07,0.07,0.07,0.17,0.17,0.17",
        "1,1,1,-1,1,0.17,0.83,0.6889,0.083,0.083,-0.083,0.253,0.253,0.087",
    ]
    assert repr(run) == "<Run: stopped at its limit of 1 pass>"


def test_batch_delta_rule_sums_updates_over_pass():
    run = pla(BIPOLAR_INPUTS, AND, rate=0.1, rule="delta", pick="all", max_passes=2)
    assert run.weights[1:].tolist() == [[-0.2, 0.2, 0.2], [-0.32, 0.32, 0.32]]
    assert run.squared_errors_at([0, 1]) == pytest.approx([4, 0.4**2 + 3 * 0.8**2])


def test_short_delta_run_is_exact_beyond_float_precision():
    run = pla([[0.3]], [1], rate=0.7, rule="delta", learn_bias=False, max_updates=30)
    # Each update reduces the distance to 1/x by the fraction rate·x².
    assert list(run.table())[-1][-1] == (1 - (1 - Fraction(63, 1000)) ** 30) / Fraction(3, 10)
    assert run.exact


def test_delta_rule_counts_zero_score_as_tie():
    run = pla([[1, 1]], [1], [-0.3, 0.1, 0.2], 0.1, rule="delta", max_updates=1)
    assert (run.errors.tolist(), run.energy.tolist()) == ([1, 0], [0, 1])


def test_long_delta_run_matches_sgd_regressor():
    X, y = datasets.make_separable(60, d=3, noise=0.1)
    regressor = SGDRegressor(penalty=None, learning_rate="constant", eta0=0.05, shuffle=False)
    regressor.set_params(max_iter=7, tol=None).fit(X, y)
    run = pla(X, y, rate=0.05, rule="delta", max_passes=7)
    assert run.weights[-1] == pytest.approx([*regressor.intercept_, *regressor.coef_])
    assert run.pocket_step == run.errors.argmin()


def test_batch_delta_rule_converges_to_least_squares():
    X, y = datasets.make_separable(40, noise=0.1)
    run = pla(X, y, rate=0.02, rule="delta", pick="all")
    expected_weights, squared_error, *_ = np.linalg.lstsq(np.column_stack([np.ones(40), X]), y)
    assert run.stop_description.startswith("settled")
    assert (*run.weights[-1], *run.squared_errors_at([-1])) == pytest.approx([*expected_weights, *squared_error])


def test_shuffled_delta_table_lists_update_rows():
    run = pla(BIPOLAR_INPUTS, AND, rate=0.1, rule="delta", pick="shuffle", max_passes=3, seed=1)
    assert [line[1] for line in run.table()] == run.rows.tolist() != [0, 1, 2, 3] * 3
    for line in run.table(weights_before=True):
        assert [previous_weight + change for previous_weight, change in zip(line[5:8], line[-6:-3], strict=True)] == [
            *line[-3:]
        ]


@pytest.mark.parametrize(("pick", "stable_rate"), [("cycle", 0.66), ("all", 0.5)])
def test_divergence_stops_run_and_warns_with_stable_rate(pick, stable_rate):
    with pytest.warns(DataWarning, match=f"rose from 4 to .* below {stable_rate}"):
        run = pla(BIPOLAR_INPUTS, AND, rule="delta", pick=pick)
    assert (run.diverged, run.updates < 50) == (True, True)
    with warnings.catch_warnings(action="error"):
        assert pla(BIPOLAR_INPUTS, AND, rate=stable_rate - 0.01, rule="delta", pick=pick).stop_description.startswith(
            "settled"
        )


def test_short_run_warns_when_squared_error_increases():
    with pytest.warns(DataWarning, match="rose from 4 to 12.52"):
        pla(BIPOLAR_INPUTS, AND, rate=0.6, rule="delta", pick="all", max_passes=2)
