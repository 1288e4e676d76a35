import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from rosenblatt import DataError, Unit, datasets, pla
from rosenblatt.textbook.dispatch import dispatch_loop

BINARY_INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
CLOUDS_START = Unit([6.04215, 5.28556], bias=7.41404)


@pytest.fixture
def clouds(cases_directory):
    table = np.loadtxt(cases_directory / "two_clouds.csv", delimiter=",", skiprows=1)
    return table[:, :2], table[:, 2]


def load_ntu_dataset(data_directory, name):
    table = np.loadtxt(data_directory / "ntu" / f"{name}.dat")
    return table[:, :-1], table[:, -1]


@pytest.mark.parametrize(("ties", "updates"), [("step", 10), ("mistake", 11)])
def test_single_point_update_count_depends_on_tie_rule(ties, updates):
    run = pla([[1, 1]], [1], start=Unit([3, 4], -10), rate=0.1, ties=ties)
    assert (run.updates, run.converged, run.exact) == (updates, True, True)


def test_margin_of_one_is_exact_with_28_digit_products():
    magnitude = 10**14
    start = Unit([magnitude + 1, -magnitude])
    assert pla([[magnitude - 1, magnitude]], [0], start=start).updates == 0
    assert pla([[magnitude - 1, magnitude]], [1], start=start, max_updates=1).updates == 1


def test_first_strategy_converges_in_three_updates_on_clouds(clouds):
    run = pla(*clouds, start=CLOUDS_START, pick="first")
    assert run.rows.tolist() == [0, 1, 14]
    assert run.errors.tolist() == [20, 16, 2, 0]
    assert run.energy.tolist() == [-20, -12, 16, 20]
    assert run.weights[-1].tolist() == [8.41404, -6.58252, -2.568119]


def test_batch_strategy_converges_in_one_update_on_clouds(clouds):
    run = pla(*clouds, start=CLOUDS_START, pick="all")
    assert (run.updates, run.unit) == (1, Unit([-93.15228, -30.604336], 7.41404))
    assert run.wrong_rows(0).tolist() == list(range(20))


@pytest.mark.parametrize("pick", ["cycle", "first", "random", "worst"])
def test_every_update_increases_margin_of_misclassified_row(pick):
    X, y = datasets.make_separable(80, d=3, noise=0.05)
    run = pla(X, y, start="random", pick=pick, max_updates=200)
    Z = (y[:, None] * np.column_stack([np.ones(80), X]))[run.rows]
    margins_before = (Z * run.weights[:-1]).sum(axis=1)
    margins_after = (Z * run.weights[1:]).sum(axis=1)
    assert (run.updates, run.exact) == (200, False)
    assert (margins_before <= 0).all()
    assert (margins_after > margins_before).all()


@pytest.mark.parametrize("pick", ["cycle", "first", "worst", "all"])
@pytest.mark.parametrize("noise", [0, 0.0002])
def test_row_screening_does_not_change_updates(pick, noise, monkeypatch):
    X, y = datasets.make_separable(12_000, d=6, margin=0.001, noise=noise)
    Z = y[:, None] * np.column_stack([np.ones(len(X)), X]).round(4) * 10_000
    Z = np.asfortranarray(Z.round())
    weights = np.zeros(7)
    row_indices = [-1]
    while len(mistake_indices := np.flatnonzero((margins := Z @ weights) <= 0)) and len(row_indices) <= 4000:
        if pick == "worst":
            row_indices.append(margins.argmin())
        else:
            next_row_index = mistake_indices[
                mistake_indices.searchsorted(row_indices[-1], "right") % len(mistake_indices)
            ]
            row_indices.append({"cycle": next_row_index, "first": mistake_indices[0], "all": -1}[pick])
        weights += Z[mistake_indices].sum(axis=0) if pick == "all" else Z[row_indices[-1]]

    row_counts = []

    def record_row_count(loop, Z, *arguments, **options):
        row_counts.append(len(Z))
        return dispatch_loop(loop, Z, *arguments, **options)

    monkeypatch.setattr("rosenblatt.textbook.dispatch.dispatch_loop", record_row_count)
    run = pla(X.round(4), y, pick=pick, max_updates=4000)
    assert run.rows.tolist() == row_indices[1:]
    assert run.weights[-1].tolist() == (weights / 10_000).tolist()
    assert run.pocket_step == run.errors.argmin()
    assert run.errors_at(range(0, run.updates, 7)).tolist() == run.errors[:-1:7].tolist()
    assert noise or min(row_counts) < len(X) / 2


@pytest.mark.parametrize("row_count", [3, 400])
def test_random_strategy_samples_misclassified_rows_uniformly(row_count):
    X = [[-1], [-2], [-3]] + [[1]] * (row_count - 3)
    X, y = np.array(X), np.ones(row_count)
    runs = (pla(X, y, Unit([1]), pick="random", max_updates=1, seed=seed) for seed in range(600))
    selection_counts = Counter(int(run.rows[0]) for run in runs)
    assert [selection_counts[row_index] for row_index in range(3)] == pytest.approx([200] * 3, abs=40)


def test_seed_determines_run(clouds):
    first_run, repeated_run, other_run = (pla(*clouds, "random", pick="random", seed=seed) for seed in (1, 1, 2))
    assert first_run.weights.tolist() == repeated_run.weights.tolist() != other_run.weights.tolist()


def test_ntu_dataset_converges_in_45_updates(data_directory):
    run = pla(*load_ntu_dataset(data_directory, "hw1_15_train"))
    assert (run.updates, run.rows[-1], run.passes, run.exact) == (45, 135, 3, True)
    assert run.unit == Unit([3.0841436, -1.583081, 2.391305, 4.5287635], -3)


def test_sonar_converges_in_2729231_updates_with_small_pickle(data_directory):
    cells = np.loadtxt(data_directory / "sonar.csv", delimiter=",", dtype=str)
    run = pla(cells[:, :-1].astype(float), cells[:, -1], max_updates=10**7)
    assert (run.updates, run.passes, run.converged) == (2_729_231, 275_227, True)
    assert len(pickle.dumps(run)) < 12e6


def test_pocket_matches_published_test_errors(data_directory):
    training_set = load_ntu_dataset(data_directory, "hw1_18_train")
    X, y = load_ntu_dataset(data_directory, "hw1_18_test")
    selected_weights = []
    for seed in range(1000):
        short_run, long_run = (
            pla(*training_set, pick="random", max_updates=max_updates, seed=seed) for max_updates in (50, 100)
        )
        selected_weights.append(
            [*short_run.weights_at([short_run.pocket_step, 50]), long_run.weights[long_run.pocket_step]]
        )
    is_misclassified = (np.array(selected_weights) @ np.column_stack([np.ones(len(X)), X]).T > 0) != (y > 0)
    assert is_misclassified.mean(axis=(0, 2)) == pytest.approx([0.133, 0.358, 0.116], rel=0.04)


def test_ntu_dataset_matches_known_test_errors(data_directory):
    run = pla(*load_ntu_dataset(data_directory, "hw1_18_train"), max_passes=5)
    test_set = load_ntu_dataset(data_directory, "hw1_18_test")
    error_rates = run.test(*test_set)
    assert (error_rates["last"], error_rates["average"]) == (77 / 500, 50 / 500)
    assert list(run.errors_by_pass(*test_set))[5][-1] * 500 == 77


def test_evaluation_requires_matching_features_and_classes():
    run = pla(BINARY_INPUTS, list("nnny"))
    assert run.test([[2, 2], [3, 3], [0, 0]], list("yyy")) == dict.fromkeys(
        ("last", "pocket", "average", "voted"), 1 / 3
    )
    for X, y, message in (
        (BINARY_INPUTS, [0, 0, 0, 1], "the classes are"),
        ([[1, 2, 3]], ["y"], "2 values"),
        ([], [], "at least one test row"),
        (BINARY_INPUTS, None, "their labels"),
    ):
        with pytest.raises(DataError, match=message):
            run.test(X, y)


def test_shuffle_uses_new_permutation_on_each_pass():
    run = pla(np.arange(8)[:, None], [0, 1] * 4, pick="shuffle", max_passes=6, seed=4)
    row_orders = np.reshape([line[1] for line in run.table()], (6, 8))
    assert (np.sort(row_orders) == np.arange(8)).all()
    assert len(np.unique(row_orders, axis=0)) == 6


def test_run_converges_on_last_allowed_update():
    assert pla(BINARY_INPUTS, [0, 0, 0, 1], max_updates=18).converged
    assert not pla(BINARY_INPUTS, [0, 0, 0, 1], max_updates=17).converged


@pytest.mark.parametrize(("negative_label", "positive_label"), [(-1, 1), (1, 2), ("no", "yes"), (False, True)])
def test_weights_do_not_depend_on_label_values(negative_label, positive_label):
    run = pla(BINARY_INPUTS, [negative_label, negative_label, negative_label, positive_label])
    assert (run.unit, run.classes) == (pla(BINARY_INPUTS, [0, 0, 0, 1]).unit, (negative_label, positive_label))


def test_run_converges_on_nand():
    assert pla(BINARY_INPUTS, [1, 1, 1, 0]).unit(BINARY_INPUTS).tolist() == [1, 1, 1, 0]


def test_zero_start_updates_on_first_row_and_stores_each_step():
    weights = pla(BINARY_INPUTS, [0, 0, 0, 1]).weights
    assert weights[:4].tolist() == [[0, 0, 0], [-1, 0, 0], [0, 1, 1], [-1, 1, 1]]


@pytest.mark.parametrize(("label", "output"), [(1, 1), (0, 0), (-1, 0), (True, 1)])
def test_single_class_keeps_its_sign(label, output):
    assert pla(BINARY_INPUTS, [label] * 4).unit(BINARY_INPUTS).tolist() == [output] * 4


def test_run_is_inexact_when_weights_exceed_exact_integer_range():
    X, y = np.eye(9, dtype=int) * (10**15 - 1), [1, 0] * 4 + [1]
    assert pla(X, y, max_updates=2).exact
    assert not pla(X, y).exact


@pytest.mark.parametrize("scale", [1e200, 1e-3 / 3])
def test_run_converges_on_floats_of_any_magnitude(clouds, scale):
    X, y = clouds[0] * scale, clouds[1]
    run = pla(X, y, max_updates=10**7)
    assert (run.converged, run.exact) == (True, False)
    assert (run.unit(X) == (y > 0)).all()


def test_tiny_floats_do_not_underflow_to_ties():
    run = pla([[1e-200], [-1e-200]], [1, 0])
    assert (run.converged, run.unit) == (True, Unit([2e-200]))


def test_steps_are_accessible_in_any_order():
    run = pla(BINARY_INPUTS, [0, 0, 0, 1], rate=0.1)
    steps = [7, -1, 0, 7, 3]
    assert run.weights_at(steps).tolist() == run.weights[steps].tolist()
    assert run.errors_at(steps).tolist() == run.errors[steps].tolist()
    with pytest.raises(IndexError):
        run.unit_at(19)


def test_run_copies_and_does_not_modify_input_arrays(clouds):
    X, y = (array.copy() for array in clouds)
    run = pla(X, y, start=CLOUDS_START, pick="first")
    assert np.array_equal(X, clouds[0])
    X[:], y[:] = 0, 0
    assert run.errors.tolist() == [20, 16, 2, 0]
    assert np.array_equal(run.X, clouds[0])


def test_data_frame_columns_match_start_by_name():
    frame = pd.DataFrame({"Grade": [1, 9], "Test": [9, 1]})
    assert pla(frame, [1, 0]).unit.names == ("Grade", "Test")
    assert pla(frame, [1, 0], Unit([2, 1], -18, ["Test", "Grade"])).updates == 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"y": [0.1, 0.2, 0.3, 0.4]}, "looks continuous"),
        ({"y": list("abca"), "positive": "a"}, "one of two classes"),
        ({"y": list("abca"), "start": Unit([1, 1])}, "1 unit and there are 3 classes"),
        ({"positive": 2}, "neither"),
        ({"classes": [1, 2]}, 'y holds "0"'),
        ({"theta": -1}, "theta"),
        ({"max_passes": 0}, "max_passes"),
        ({"max_passes": 1, "pick": "worst"}, "no passes"),
        ({"start": [1, 2]}, "1 weight"),
        ({"y": list("aaaa")}, "Every label"),
        ({"y": [0, 1, np.nan, 1]}, "NaN at row 2"),
        ({"y": ["a", None, "b", "b"]}, "at row 1"),
        ({"y": [0, 1]}, "4 rows"),
        ({"X": [[0, 0], [0, np.nan], [1, 0], [1, 1]]}, "row 1, column 1"),
        ({"X": [0, 1, 2, 3]}, "a row for each point"),
        ({"X": np.full((4, 2), 1e300)}, "overflow"),
        ({"start": Unit([1])}, "1 weight"),
        ({"start": "zeros"}, "start must"),
        ({"pick": "best"}, "'cycle'"),
        ({"ties": "never"}, "'step'"),
        ({"rate": -1}, "rate"),
        ({"max_updates": -1}, "max_updates"),
        ({"rule": "hebb"}, "'delta'"),
        ({"rule": "delta", "y": list("abca")}, "two classes"),
        ({"rule": "delta", "pick": "worst"}, "under the delta rule"),
        ({"rule": "delta", "theta": 1}, "under the delta rule"),
        ({"rule": "delta", "degree": 2}, "under the delta rule"),
        ({"rule": "delta", "max_updates": 10**9}, "1 GB"),
        ({"rule": "delta", "X": np.eye(4) * 1e40}, "overflow"),
        ({"degree": 0}, "degree must"),
        ({"degree": 1.5}, "degree must"),
        ({"degree": 10**9}, "at most 10"),
        ({"degree": 2, "learn_bias": False}, "only bias"),
        ({"degree": 2, "start": "random"}, "counts of 0"),
        ({"degree": 3, "X": np.eye(4, 784)}, "KernelPerceptron"),
        ({"degree": 3, "X": np.eye(4) * 1e200}, "overflow"),
        ({"names": ["a"]}, "one name for each"),
    ],
)
def test_invalid_input_raises_data_error(overrides, message):
    with pytest.raises(DataError, match=message):
        pla(**{"X": BINARY_INPUTS, "y": [0, 0, 0, 1], **overrides})


def test_pocket_history_lists_each_new_minimum_error():
    rng = np.random.default_rng(0)
    X = rng.integers(-20, 21, size=(700, 4))
    signs = np.where(X @ [1, 2, -3, 4] + rng.integers(-9, 10, 700) > 5, 1, -1)
    run = pla(X, signs, max_updates=3000)
    error_counts = ((run.weights[:, 1:] @ X.T + run.weights[:, :1]) * signs <= 0).sum(axis=1)
    expected_steps = [step for step in range(3001) if (error_counts[step] < error_counts[:step]).all()]
    assert [array.tolist() for array in run.pocket_history] == [expected_steps, error_counts[expected_steps].tolist()]
