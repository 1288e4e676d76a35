"""Validation that the components of a model read from a file agree in their shapes and indices."""

import numpy as np

from rosenblatt.gam.additive_model import AdditiveModel, BinnedTerm, PointsScale
from rosenblatt.gam.linear_features import iter_feature_spans
from rosenblatt.model.scoring.pipeline import Predictor
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.perceptron.settings import count_outputs
from rosenblatt.reporting.messages import format_diagnostics

_RULE_AXIS_SIZE = 3  # A condition is false, true or unknown.
_MAX_POINTS_RANGE = 1e8  # A card allocates an entry for each possible total.


def check_consistency(model: TrainedModel) -> None:
    """Raise `ValueError` if `model` contradicts itself, or has a term that is not finite."""
    class_count = len(model.classes)
    _check_features(model.predictor)
    _check_terms(model.predictor.additive_model, class_count)
    _check_kernel(model.predictor)
    _require_consistent(model.summary.evaluation.confusion.shape == (class_count, class_count))
    _require_consistent(len(model.summary.counts) == class_count > 1)
    format_diagnostics(model.summary.diagnostics)  # Raises if the values do not match a code.


def _require_consistent(is_consistent: bool | np.bool_) -> None:
    if not is_consistent:
        raise ValueError("its parts disagree")


def _check_finite(*arrays: np.ndarray) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("a number is not finite")


def _check_array(array: np.ndarray, expected_shape: tuple[int, ...]) -> None:
    _check_finite(array)
    _require_consistent(array.shape == expected_shape)


def _check_features(predictor: Predictor) -> None:
    schema = predictor.schema
    encoder = predictor.encoder
    additive_model = predictor.additive_model
    column_names = [schema.label.name, *(column.name for column in schema.columns)]
    _require_consistent(sorted(schema.layout.column_names) == sorted(column_names))
    column_types = {column.name: column.type for column in schema.used_columns}
    _require_consistent(
        all(
            isinstance(column_types[name], type(feature.type))
            for feature in encoder.all_features
            for name in feature.source_columns
        )
    )
    _require_consistent(
        [len(feature.levels) for feature in encoder.features] == [bins.level_count for bins in additive_model.bins]
    )
    _require_consistent(
        [len(feature.vocabulary) for feature in encoder.sparse_features]
        == [len(sparse_term.row_counts) for sparse_term in additive_model.sparse_terms]
    )


def _check_terms(additive_model: AdditiveModel, class_count: int) -> None:
    output_count = count_outputs(class_count)
    _require_consistent(
        all(0 <= feature_index < len(additive_model.bins) for feature_index in additive_model.used_feature_indices)
    )
    for coefficients in (additive_model.intercept, *additive_model.slopes.values()):
        _check_array(coefficients, (output_count,))
    for bins in additive_model.bins:
        _check_array(bins.class_counts, (bins.bin_count, class_count))
        _check_finite(bins.edges, bins.special_values, bins.weight_sums)
    for sparse_term in additive_model.sparse_terms:
        _check_array(sparse_term.coefficients, (*sparse_term.row_counts.shape, output_count))
        _check_array(sparse_term.baseline_scores, (output_count,))
        for statistics in (sparse_term.means, sparse_term.standard_deviations, sparse_term.row_counts):
            _check_array(statistics, sparse_term.row_counts.shape)
    for term in additive_model.binned_terms:
        _check_binned_term(term, additive_model, output_count)
    if additive_model.scale is not None:
        _check_card(additive_model.scale, additive_model, class_count)


def _check_binned_term(term: BinnedTerm, additive_model: AdditiveModel, output_count: int) -> None:
    _check_array(term.coefficients, (*term.row_counts.shape, output_count))
    _check_finite(term.row_counts)
    for feature_index, bin_to_grid, cell_count in zip(
        term.feature_indices, term.bin_to_grid, term.row_counts.shape, strict=True
    ):
        _require_consistent(bin_to_grid.shape == (additive_model.bins[feature_index].bin_count,))
        _require_consistent(bin_to_grid.min() >= 0 and bin_to_grid.max() < cell_count)
        _require_consistent(not term.is_rule or cell_count == _RULE_AXIS_SIZE)


def _check_card(scale: PointsScale, additive_model: AdditiveModel, class_count: int) -> None:
    _require_consistent(class_count == 2 and scale.factor != 0)
    _require_consistent(not (additive_model.slopes or additive_model.sparse_terms or additive_model.interactions))
    _require_consistent(sum(np.ptp(term.coefficients) for term in additive_model.binned_terms) < _MAX_POINTS_RANGE)
    expected_shape = (len(additive_model.point_totals), 2) if additive_model.is_points_card else (0,)
    _check_array(scale.class_counts, expected_shape)
    _check_array(scale.class_weight_sums, expected_shape)


def _check_kernel(predictor: Predictor) -> None:
    if predictor.kernel is not None:
        feature_count = sum(len(span.coefficient_indices) for span in iter_feature_spans(predictor.additive_model))
        scores = predictor.kernel.compute_scores(np.zeros((1, feature_count)))
        _require_consistent(scores.shape == (1, len(predictor.additive_model.intercept)))
