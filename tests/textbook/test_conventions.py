"""Tests of `pla` against results computed independently in rational arithmetic."""

import subprocess
import sys
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rosenblatt import DataError, DataWarning, Unit, datasets, pla
from rosenblatt.textbook.dispatch import use_backend

BINARY_INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
AND = [0, 0, 0, 1]
OR = [0, 1, 1, 1]
XOR = [0, 1, 1, 0]
DUAL_FORM_EXAMPLE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]


def test_learn_bias_false_keeps_bias_zero():
    run = pla([[-1, -1], [1, 0], [-1, 10]], [1, -1, 1], learn_bias=False)
    assert run.weights[1:, 1:].tolist() == [[-1, -1], [-2, 9], [-3, 8], [-4, 7], [-5, 6], [-6, 5]]
    assert not run.weights[:, 0].any()


@pytest.mark.parametrize("start", [[1, -0.8], [0, 1, -0.8], Unit([1, -0.8])])
def test_step_ties_without_bias_accept_every_start_form(start):
    run = pla([[1, 2], [-1, 2], [0, -1]], [1, 0, 0], start, ties="step", learn_bias=False)
    assert run.weights[1:, 1:].tolist() == [[2, 1.2], [3, -0.8], [3, 0.2]]


def test_learn_bias_false_keeps_initial_threshold():
    run = pla(BINARY_INPUTS, AND, [-0.2, 0.3, -0.1], 0.1, ties="step", learn_bias=False)
    pass_end_weights = run.weights[run.updates_per_pass.cumsum()]
    assert (run.updates, run.passes) == (6, 5)
    assert pass_end_weights[:, 1:].tolist() == [[0.3, 0], [0.2, 0], [0.2, 0.1], [0.1, 0.1], [0.1, 0.1]]
    assert (pass_end_weights[:, 0] == -0.2).all()


def test_negative_ties_classify_zero_score_as_negative():
    run = pla(BINARY_INPUTS, OR, [-2, -2, 0], ties="negative")
    assert (run.unit, run.updates, run.passes) == (Unit([1, 2], 0), 6, 4)
    assert run.predict(BINARY_INPUTS).tolist() == OR


def test_theta_requires_minimum_margin():
    run = pla(BINARY_INPUTS[::-1], AND[::-1], rate=0.1, theta=0.2)
    assert (run.unit, run.updates, run.passes) == (Unit([0.6, 0.7], -1), 54, 23)


def test_max_passes_stops_run_with_sign_labels():
    X = [[1, 1], [3, 2], [2, 4], [3, 4], [2, 3]]
    run = pla(X, list("-+++-"), [-1, 0, 0], max_passes=1)
    assert run.weights[1:].tolist() == [[0, 3, 2], [-1, 1, -1]]
    assert (run.classes, run.passes, len(run.table())) == (("-", "+"), 1, 5)
    assert repr(run) == "<Run: not converged at its limit of 1 pass>"


def test_counts_are_dual_coefficients():
    run = pla(*DUAL_FORM_EXAMPLE)
    assert run.rows.tolist() == [0, 2, 2, 2, 0, 2, 2]
    assert (run.unit, run.counts.tolist()) == (Unit([1, 1], -3), [2, 0, 5])


def test_average_is_mean_over_visits():
    assert pla(*DUAL_FORM_EXAMPLE, max_passes=5).average == Unit([Fraction(28, 15)] * 2, Fraction(-14, 15))
    assert pla(*DUAL_FORM_EXAMPLE).average == Unit([Fraction(31, 18)] * 2, Fraction(-23, 18))


def test_votes_count_visits_survived_by_each_step():
    # Of the 18 visits, these make an update: 0, 2, 5, 8, 9, 11 and 14.
    assert pla(*DUAL_FORM_EXAMPLE).votes.tolist() == [0, 2, 3, 3, 1, 2, 3, 4]


def test_average_prints_rounded_unless_fractions_are_simple():
    run = pla([[0.1234567], [-0.7654321], [0.5]], [1, 0, 0], max_passes=1)
    assert run.average == Unit([sum(to_fractions([0.1234567, 0.8888888, 0.3888888])) / 3])
    assert str(run.average) == "0.4670781·x1 ≥ 0"
    assert str(pla(*DUAL_FORM_EXAMPLE).average) == "31/18·x1 + 31/18·x2 − 23/18 ≥ 0"


def test_multiclass_update_subtracts_from_competing_class():
    start = [Unit([-2, 2, 1]), Unit([0, 3, 4]), Unit([1, 4, -2])]
    run = pla([[-2, 3, 1]], ["c"], start, learn_bias=False, classes="abc", max_updates=1)
    line = dict(zip(run.table().columns, next(iter(run.table())), strict=True))
    assert [line[f"score[{label}]"] for label in "abc"] == [11, 13, 8]
    assert (line["output"], line["rival"], run.find_competing_class(1)) == ("b", "b", 1)
    assert run.units == [Unit([-2, 2, 1]), Unit([2, 0, 3]), Unit([-1, 7, -1])]


def test_xor_run_has_cycle_of_four_updates():
    run = pla(BINARY_INPUTS, XOR)
    assert (run.cycle, run.updates, run.abridged.updates, len(run.table())) == ((0, 4), 10**5, 4, 4)
    assert repr(run) == "<Run: not converged: a cycle of 4 updates, back at the start>"
    assert run.unit_at(99_999) == Unit([1, 1], 1)
    assert len(pla(BINARY_INPUTS, XOR, max_passes=3).table()) == 12


def test_oversized_cycle_repetition_raises_data_error():
    with pytest.raises(DataError, match="cycle of 4 updates"):
        pla(BINARY_INPUTS, XOR, max_updates=10**15)


def to_fractions(values):
    return [Fraction(str(value)) for value in values]


class ReferencePla:
    """A visit-by-visit implementation in Fractions. For two classes, the unit of class 0 is fixed at zero."""

    def __init__(self, X, y, start, rate, ties, theta, learn_bias):
        self.X = [to_fractions([1, *x]) for x in X]
        self.y = y
        self.ties = ties
        self.learn_bias = learn_bias
        self.is_binary = len(start) == 1
        self.rate, self.theta = to_fractions([rate, theta])
        initial_weights = [[0, 0, 0], *start] if self.is_binary else start
        self.weights = [to_fractions(unit) for unit in initial_weights]
        self.weights_by_step = [self.weights]
        self.weights_by_visit = []
        self.update_rows = []
        self.states = [(self.weights, 0)]
        self.counts = [0] * len(X)

    def compute_scores(self, row_index, weights):
        return [
            sum(weight * input_value for weight, input_value in zip(unit_weights, self.X[row_index], strict=True))
            for unit_weights in weights
        ]

    def find_competing_class(self, row_index, weights):
        scores = self.compute_scores(row_index, weights)
        return max((index for index in range(len(weights)) if index != self.y[row_index]), key=scores.__getitem__)

    def compute_margin(self, row_index, weights):
        scores = self.compute_scores(row_index, weights)
        return scores[self.y[row_index]] - scores[self.find_competing_class(row_index, weights)]

    def find_misclassified_rows(self, weights):
        misclassified_rows = []
        for row_index, true_class in enumerate(self.y):
            margin = self.compute_margin(row_index, weights)
            competing_class = self.find_competing_class(row_index, weights)
            if self.is_binary and self.ties == "step":
                wins_tie = true_class > competing_class
            else:
                wins_tie = self.ties != "mistake" and true_class < competing_class
            if margin < self.theta or (margin == self.theta and not wins_tie):
                misclassified_rows.append(row_index)
        return misclassified_rows

    def predict(self, row_index, weights):
        scores = self.compute_scores(row_index, weights)
        if self.is_binary and self.ties != "negative":
            return int(scores[1] >= 0)
        return scores.index(max(scores))

    def update(self, rows, recorded_row, next_row=0):
        weights = [list(unit_weights) for unit_weights in self.weights]
        for row_index in rows:
            self.counts[row_index] += 1
            for unit_index, sign in (self.y[row_index], 1), (self.find_competing_class(row_index, self.weights), -1):
                if self.is_binary and unit_index == 0:
                    continue
                for weight_index in range(0 if self.learn_bias else 1, 3):
                    weights[unit_index][weight_index] += sign * self.rate * self.X[row_index][weight_index]
        self.weights = weights
        self.weights_by_step.append(weights)
        self.update_rows.append(recorded_row)
        self.states.append((weights, next_row))

    def run(self, pick, max_updates, max_passes):
        row_count = len(self.X)
        rng = np.random.default_rng(0)
        for _ in range(max_passes or max_updates + 1):
            misclassified_rows = self.find_misclassified_rows(self.weights)
            if not misclassified_rows:
                self.weights_by_visit += [self.weights] * (0 if pick == "worst" else row_count)
            if not misclassified_rows or len(self.update_rows) == max_updates:
                return
            if pick in ("cycle", "shuffle"):
                for row_index in range(row_count) if pick == "cycle" else rng.random(row_count).argsort():
                    if row_index in self.find_misclassified_rows(self.weights):
                        self.update([row_index], row_index, next_row=(row_index + 1) % row_count)
                    self.weights_by_visit.append(self.weights)
                    if len(self.update_rows) == max_updates and self.find_misclassified_rows(self.weights):
                        return
                continue
            min_margin_row = min(misclassified_rows, key=lambda row_index: self.compute_margin(row_index, self.weights))
            row_index = {"first": misclassified_rows[0], "worst": min_margin_row, "all": -1}[pick]
            self.weights_by_visit += [self.weights] * {"first": row_index, "worst": 0, "all": row_count - 1}[pick]
            self.update(misclassified_rows if pick == "all" else [row_index], row_index)
            self.weights_by_visit.append(self.weights)

    def find_cycle(self):
        for step, state in enumerate(self.states):
            if (first_step := self.states.index(state)) < step:
                return first_step, step - first_step
        return None

    def to_units(self, weights):
        return [Unit(unit[1:], unit[0]) for unit in (weights[1:] if self.is_binary else weights)]


TENTHS = st.integers(-3, 3).map(lambda tenths: tenths / 10)


@pytest.mark.usefixtures("loop_backend")
@settings(max_examples=100)
@given(
    rows=st.lists(st.tuples(TENTHS, TENTHS, st.integers(0, 11)), min_size=1, max_size=5),
    start=st.sampled_from([1, 1, 3, 4]).flatmap(
        lambda unit_count: st.lists(st.tuples(TENTHS, TENTHS, TENTHS), min_size=unit_count, max_size=unit_count)
    ),
    rate=st.sampled_from([1, 0.1, Fraction(1, 3)]),
    pick=st.sampled_from(["cycle", "cycle", "shuffle", "first", "worst", "all"]),
    ties=st.sampled_from(["mistake", "step", "negative"]),
    theta=st.sampled_from([0, 0, 0.1, 0.02]),
    learn_bias=st.booleans(),
    passes=st.sampled_from([None, None, 1, 3, 9]),
    # At this scale the products overflow both float64's integers and int64, and ties are frequent.
    scale=st.sampled_from([1, 12345678910]),
)
def test_run_matches_reference_for_every_convention(rows, start, rate, pick, ties, theta, learn_bias, passes, scale):
    classes = range(max(len(start), 2))
    X = [[round(x1 * scale, 1), round(x2 * scale, 1)] for x1, x2, _ in rows]
    y = [sample[2] % len(classes) for sample in rows]
    passes = passes if pick in ("cycle", "shuffle", "all") else None
    options = {"ties": ties, "theta": theta, "learn_bias": learn_bias}
    run = pla(X, y, start, rate, pick, max_updates=20, max_passes=passes, classes=classes, **options)
    reference = ReferencePla(X, y, start, rate, **options)
    reference.run(pick, 20, passes)

    misclassified_counts = [len(reference.find_misclassified_rows(weights)) for weights in reference.weights_by_step]
    margins = [
        [reference.compute_margin(row_index, weights) for row_index in range(len(X))]
        for weights in reference.weights_by_step
    ]
    expected_cycle = None if pick == "shuffle" else reference.find_cycle()
    assert (run.exact, run.converged, run.cycle) == (True, misclassified_counts[-1] == 0, expected_cycle)
    assert (run.rows.tolist(), run.counts.tolist()) == (reference.update_rows, reference.counts)
    assert run.errors.tolist() == misclassified_counts
    assert run.energy.tolist() == np.sign(margins).sum(axis=1).tolist()
    assert run.get_units_for_steps(range(run.updates + 1)) == [
        reference.to_units(weights) for weights in reference.weights_by_step
    ]
    assert run.get_kept_units("pocket") == reference.to_units(
        reference.weights_by_step[misclassified_counts.index(min(misclassified_counts))]
    )

    voting_weights = reference.weights_by_visit or [reference.weights]
    mean_weights = (np.sum(voting_weights, axis=0) / len(voting_weights)).tolist()
    assert run.get_kept_units("average") == reference.to_units(mean_weights)
    for keep, weights in ("last", reference.weights), ("average", mean_weights):
        assert run.predict(X, keep).tolist() == [reference.predict(row_index, weights) for row_index in range(len(X))]
    for row_index, prediction in enumerate(run.predict(X, "voted")):
        votes = np.bincount(
            [reference.predict(row_index, weights) for weights in voting_weights], minlength=len(classes)
        )
        is_tie_positive = reference.is_binary and ties != "negative"
        assert prediction == (votes[1] >= votes[0] if is_tie_positive else votes.argmax())

    pass_end_weights = reference.weights_by_step
    if pick in ("cycle", "shuffle", "all"):
        weights_by_visit = reference.weights_by_visit
        pass_blocks = (
            weights_by_visit[row_index : row_index + len(X)] for row_index in range(0, len(weights_by_visit), len(X))
        )
        pass_end_weights = [reference.weights_by_step[0], *(pass_block[-1] for pass_block in pass_blocks)]
    error_counts = [
        sum(reference.predict(row_index, weights) != y[row_index] for row_index in range(len(X)))
        for weights in pass_end_weights
    ]
    assert [line[-1] * len(X) for line in run.errors_by_pass(X, y)] == error_counts

    table = run.table(weights_before=True)
    lines = [dict(zip(table.columns, line, strict=True)) for line in table]
    weight_column = "w2" if reference.is_binary else f"w2[{classes[-1]}]"
    assert [line[weight_column] for line in lines] == [weights[-1][2] for weights in reference.weights_by_visit]
    for line, weights in zip(lines, [reference.weights_by_step[0], *reference.weights_by_visit], strict=False):
        assert (line["output"] != line["target"]) == (line["row"] in reference.find_misclassified_rows(weights))
        assert line[f"old {weight_column}"] == weights[-1][2]


@pytest.mark.usefixtures("loop_backend")
def test_late_cycle_is_detected_and_repeated_correctly():
    X, y = [[0.3, 2.1], [1.7, 0.4], [2.2, 2.9], [0.9, 0.2], [1.1, 1.3]], [1, 1, 0, 0, 0]
    run = pla(X, y, [9, -7, 5], max_updates=1500)
    reference = ReferencePla(X, y, [[9, -7, 5]], rate=1, ties="mistake", theta=0, learn_bias=True)
    reference.run("cycle", max_updates=1500, max_passes=None)
    assert run.cycle == reference.find_cycle()
    assert run.cycle[0] > 0
    assert (run.rows.tolist(), run.units) == (reference.update_rows, reference.to_units(reference.weights))


@pytest.mark.parametrize("pick", ["cycle", "shuffle", "random", "worst", "all"])
@pytest.mark.parametrize("classes", [2, 3])
def test_backends_agree_on_float_data(pick, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 3))
    y = rng.integers(classes, size=12)
    run_summaries = []
    for backend in "python", "compiled", "dual":
        with use_backend(backend):
            run = pla(X, y, rate=0.3, pick=pick, max_updates=150, theta=0.1)
            run_summaries.append((run.exact, run.rows.tolist(), run.weights.tolist(), run.errors.tolist()))
    assert run_summaries[0] == run_summaries[1] == run_summaries[2]


def test_dual_form_matches_naive_loop_on_long_run(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 9, (8, 2)).round(4)
    y = np.resize([1, -1], 8)
    Z = (y[:, None] * np.column_stack([np.ones(8), X]) * 10**4).round().astype(int).tolist()
    weights = [0, 0, 0]
    expected_row_indices = []
    for row_index in list(range(8)) * 10_000:
        if sum(weight * input_value for weight, input_value in zip(weights, Z[row_index], strict=True)) <= 0:
            weights = [weight + input_value for weight, input_value in zip(weights, Z[row_index], strict=True)]
            expected_row_indices.append(row_index)
    monkeypatch.delattr("rosenblatt.textbook.dispatch.dispatch_loop")
    run = pla(X, y, max_passes=10_000)
    assert (run.cycle, run.exact, run.rows.tolist()) == (None, True, expected_row_indices)
    assert run.weights[-1].tolist() == [weight / 10**4 for weight in weights]


def test_max_passes_holds_with_row_screening():
    X, y = datasets.make_separable(6000, d=4, margin=0.0001, noise=0.001)
    short_run = pla(X, y, max_passes=40)
    long_run = pla(X, y, max_updates=30_000)
    assert short_run.rows.tolist() == long_run.rows[: long_run.updates_per_pass[:40].sum()].tolist()
    assert short_run.unit == long_run.unit_at(short_run.updates)


@pytest.mark.parametrize(
    ("negative_label", "positive_label"),
    [("-", "+"), ("−", "+"), ("-1", "+1"), ("−1", "1"), ("2", "10"), (-1, 1), ("no", "yes")],
)
def test_positive_class_follows_sign_or_numeric_order(negative_label, positive_label):
    y = [negative_label, negative_label, negative_label, positive_label]
    run = pla(BINARY_INPUTS, y)
    assert (run.classes, run.unit) == ((negative_label, positive_label), Unit([3, 2], -4))
    assert (run.predict(BINARY_INPUTS).tolist(), run.predict([1, 1])) == (y, positive_label)
    assert pla(BINARY_INPUTS, y, positive=negative_label).unit == Unit([-3, -2], 4)


def test_single_class_sign_follows_label_or_positive_option():
    assert pla([[2]], ["-"]).unit == pla([[2]], ["ham"], positive="spam").unit == Unit([-2], -1)
    assert pla([[2]], ["+"]).unit == pla([[2]], [0], positive=0).unit == Unit([2], 1)


@pytest.mark.parametrize("constant", [1, -1])
def test_constant_feature_warns_of_second_bias(constant):
    X = [[constant, *pair] for pair in BINARY_INPUTS]
    with pytest.warns(DataWarning, match='"x1".*second bias.*learn_bias=False'):
        pla(X, AND)
    with warnings.catch_warnings(action="error"):
        assert pla(X, AND, learn_bias=False).unit == Unit([-4 * constant, 3, 2])


def test_short_run_does_not_import_numba_scipy_or_sklearn():
    code = (
        "import sys, rosenblatt as rb\n"
        f"for y in {AND}, {XOR}, [0, 1, 2, 2]:\n"
        f"    run = rb.pla({BINARY_INPUTS}, y); run.pocket, run.abridged.errors, str(run.table())\n"
        "assert not {'numba', 'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
