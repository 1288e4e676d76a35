"""Splits against comparisons of the raw values, and their sums and gains against brute force."""

from itertools import product

import numpy as np
import pytest

from rosenblatt.gam.main_effects import fit_null_model
from rosenblatt.gam.proposals import InteractionProposer
from rosenblatt.gam.splits import SplitCatalog, list_rule_keys, pad_rules


def build_catalog(context):
    return SplitCatalog(context, range(len(context.bins)), np.ones(len(context.bins)))


def evaluate_splits(catalog, codes):
    return catalog.evaluate_conditions(2 * np.arange(len(catalog.split_positions)), codes)


@pytest.fixture
def context(random, build_context, mixed_columns):
    return build_context(mixed_columns, random.integers(2, size=600))


def test_conditions_match_comparisons_of_the_values(context, mixed_columns):
    comparisons = {index: [mixed_columns[index] >= edge for edge in context.bins[index].edges] for index in (0, 1, 4)}
    comparisons[1].append(np.isnan(mixed_columns[1]))
    for index, split_count in (3, 4), (6, 1):  # Level 1 of feature 3 is too rare, and feature 6 is binary.
        levels = np.argsort(-np.bincount(mixed_columns[index]), kind="stable")[:split_count]
        comparisons[index] = [mixed_columns[index] == level for level in levels]
    expected = np.concatenate([comparisons[index] for index in sorted(comparisons)])

    catalog = build_catalog(context)
    assert catalog.feature_indices == [0, 1, 3, 4, 6]
    masks = catalog.evaluate_conditions(np.arange(2 * len(expected)), catalog.codes)
    assert len(catalog.split_positions) == len(expected)
    np.testing.assert_array_equal(masks[::2], expected)
    np.testing.assert_array_equal(masks[1::2], ~expected)


def test_splits_select_the_frequent_levels_among_more_than_65536(random, build_context):
    levels = np.concatenate([np.full(100, 69_999), np.full(50, 40_000), random.integers(30_000, size=200)])
    catalog = build_catalog(build_context([levels], random.integers(2, size=350)))
    np.testing.assert_array_equal(evaluate_splits(catalog, catalog.codes), [levels == 69_999, levels == 40_000])


@pytest.mark.parametrize("length", [1, 2, 3])
def test_padded_rule_and_its_term_are_the_conjunction_of_its_conditions(random, context, length):
    catalog = build_catalog(context)
    condition_count = 2 * len(catalog.split_positions)
    rules = [tuple(sorted(random.choice(condition_count, length, replace=False).tolist())) for _ in range(30)]
    assert list_rule_keys(pad_rules(rules)) == rules
    for rule, row_mask in zip(rules, catalog.evaluate_rules(pad_rules(rules), catalog.codes), strict=True):
        expected = catalog.evaluate_conditions(list(rule), catalog.codes)
        np.testing.assert_array_equal(row_mask, expected.all(axis=0))
        term = catalog.build_rule_term(rule, row_mask, prior_variance=1)
        for index, bin_mask, condition_mask in zip(term.feature_indices, term.bin_to_grid, expected, strict=True):
            np.testing.assert_array_equal(bin_mask[context.bin_indices[index]], condition_mask)


@pytest.mark.parametrize("class_count", [2, 3])
def test_split_sums_match_a_dense_product(random, build_context, mixed_columns, class_count):
    context = build_context(mixed_columns, random.integers(class_count, size=600))
    catalog = build_catalog(context)
    proposer = InteractionProposer(fit_null_model(context), catalog)
    masks = random.random((proposer.codes.shape[1], 5)) < 0.4
    output_indices = random.integers(len(proposer.residuals), size=5)
    split_sums, totals = proposer._sum_by_split(masks, proposer.residuals, output_indices)

    masked_residuals = masks * proposer.residuals[output_indices].T.astype(float)
    np.testing.assert_allclose(totals, masked_residuals.sum(axis=0), atol=1e-3)
    np.testing.assert_allclose(split_sums, evaluate_splits(catalog, proposer.codes) @ masked_residuals, atol=1e-3)


def test_quadrant_gains_match_the_gain_over_an_additive_least_squares_fit(context):
    catalog = build_catalog(context)
    proposer = InteractionProposer(fit_null_model(context), catalog)
    (residuals,), (hessians,) = proposer.residuals.astype(float), proposer.hessians.astype(float)
    masks = evaluate_splits(catalog, proposer.codes)[catalog.coarse_splits]
    positions = catalog.split_positions[catalog.coarse_splits]
    additive_design = np.array([[1, first, second] for first, second in product([0, 1], repeat=2)])

    expected = np.zeros((len(masks), len(masks)))
    for first, second in np.argwhere(positions[:, None] != positions):
        quadrants = 2 * masks[first] + masks[second]
        root_precisions = np.sqrt(np.bincount(quadrants, hessians, 4) + 1 / context.config.initial_variance)
        standardized_steps = np.bincount(quadrants, residuals, 4) / root_precisions
        _, (squared_error,), *_ = np.linalg.lstsq(additive_design * root_precisions[:, None], standardized_steps)
        expected[first, second] = squared_error / 2
    np.testing.assert_allclose(proposer._quadrant_gains[0], expected, atol=1e-3)
