"""The complete learner: its special cases, and the effect of its configuration."""

import warnings
from dataclasses import fields
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from rosenblatt.gam.additive_model import FeatureBatch, TrainingData
from rosenblatt.gam.binning import TermConstraints
from rosenblatt.gam.config import GamConfig
from rosenblatt.gam.fitting import fit_gam

SWITCHES = [field.name for field in fields(GamConfig) if field.name.startswith("enable_")]
COLUMN_GENERATORS = {
    "normal": lambda random, size: random.normal(size=size),
    "constant": lambda random, size: np.ones(size),
    "missing": lambda random, size: np.full(size, np.nan),
    "constant or missing": lambda random, size: random.choice([1, np.nan], size),
    "partly missing": lambda random, size: random.choice([0, 1, 2, np.nan], size),
    "heavy-tailed": lambda random, size: random.lognormal(sigma=8, size=size),
    "binary": lambda random, size: random.integers(2, size=size),
    "rare levels": lambda random, size: random.zipf(1.5, size).clip(max=200),
    "identifier": lambda random, size: random.integers(3000, size=size),
}
WEIGHT_GENERATORS = {
    "none": lambda random, size: (None, None),
    "partly zero": lambda random, size: (np.append(1.0, random.integers(2, size=size - 1)), None),
    "extreme": lambda random, size: (random.lognormal(sigma=8, size=size), None),
    "frequency": lambda random, size: (random.integers(1, 50, size).astype(float),) * 2,
}


def fit_model(context):
    return fit_gam(context.data, context.constraints, config=context.config).additive_model


def compute_scores(context):
    return fit_model(context).compute_scores(context.data.batch)[:, 0]


@pytest.mark.parametrize("switch", SWITCHES)
def test_learner_recovers_an_additive_effect_with_any_stage_disabled(random, sample_labels, build_context, switch):
    columns = random.normal(size=(3, 2000))
    log_odds = columns[0] - 0.5 * columns[1]
    scores = compute_scores(build_context(columns, sample_labels(log_odds), **{switch: False}))
    assert np.abs(special.expit(scores) - special.expit(log_odds)).mean() < 0.04


def test_config_disables_interactions(random, sample_labels, build_context):
    columns = random.normal(size=(3, 2000))
    y = sample_labels(columns[0] * columns[1])
    assert fit_model(build_context(columns, y)).interactions
    assert not fit_model(build_context(columns, y, enable_interaction_selection=False)).interactions


@pytest.mark.parametrize("bit_count", [2, 3, 4, 6])
def test_truth_table_of_parity_is_fitted_exactly(build_context, bit_count):
    bits = np.array(list(product([0.0, 1.0], repeat=bit_count)))
    y = bits.sum(axis=1).astype(int) % 2
    np.testing.assert_array_equal(compute_scores(build_context(bits.T, y)) > 0, y)


def test_subsampled_fit_refines_the_slope_on_the_remaining_rows(random, sample_labels, build_context):
    x = random.normal(size=20_000)
    context = build_context(
        [x], sample_labels(x), min_sample_row_count=500, max_sample_row_count=500, enable_curves=False
    )
    model = fit_model(context)
    assert model.bins[0].row_counts.sum() == 20_000
    # The standard error is 0.02 on all rows, and 0.12 on the sample.
    assert model.slopes[0][0] == pytest.approx(1, abs=0.06)


def test_config_has_at_most_50_constants():
    assert len(fields(GamConfig)) - len(SWITCHES) <= 50


@pytest.mark.parametrize("seed", range(3))
def test_noise_with_more_features_than_events_is_scored_near_the_base_rate(build_context, seed):
    columns = np.random.default_rng(seed).normal(size=(100, 1400))
    y = (np.arange(400) < 40).astype(int)
    scores = fit_model(build_context(columns[:, :400], y)).compute_scores(FeatureBatch(1000, list(columns[:, 400:])))
    assert np.abs(special.expit(scores) - 0.1).mean() < 0.04


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    row_count=st.sampled_from([2, 7, 40, 150, 400]),
    column_kinds=st.lists(st.sampled_from(list(COLUMN_GENERATORS)), max_size=4),
    weight_kind=st.sampled_from(list(WEIGHT_GENERATORS)),
    class_count=st.sampled_from([2, 3, 9]),
    group_count=st.sampled_from([None, 1, 12]),
)
def test_degenerate_table_gives_finite_scores_and_no_warning(
    seed, row_count, column_kinds, weight_kind, class_count, group_count
):
    random = np.random.default_rng(seed)
    columns = [COLUMN_GENERATORS[kind](random, row_count) for kind in column_kinds]
    level_counts = [int(column.max()) + 1 if column.dtype.kind == "i" else 0 for column in columns]
    pooled_features = frozenset(index for index, kind in enumerate(column_kinds) if kind == "rare levels")
    # The labels depend on the columns jointly, and some classes may be absent.
    y = sum((column >= 1 for column in columns), (random.random(row_count) < 0.1).astype(int)) % class_count
    group_ids = random.integers(group_count, size=row_count) if group_count else None
    weights = WEIGHT_GENERATORS[weight_kind](random, row_count)
    data = TrainingData(FeatureBatch(row_count, columns), y, class_count, *weights, group_ids)

    with warnings.catch_warnings(action="error"):
        model = fit_gam(data, TermConstraints(level_counts, pooled_features=pooled_features)).additive_model
        assert np.isfinite(model.compute_scores(data.batch)).all()
