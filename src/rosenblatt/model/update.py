"""Incremental update of a model with new labelled rows, without its training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from rosenblatt.core.arrays import Floats, Integers, sum_by_index
from rosenblatt.core.blocks import LocalBlockCollection
from rosenblatt.core.classifiers import compute_probabilities, expand_binary_scores
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.core.privacy import RowSupport, is_short_table, round_significant
from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.data.features.inputs import CategoricalFeature, IndicatorFeature, NumericFeature
from rosenblatt.data.features.sparse_features import DocumentFrequencies, SparseFeature, TextFeature
from rosenblatt.data.features.values import ColumnBatch
from rosenblatt.data.parsers.categories import normalize_cells
from rosenblatt.data.schema.labels import (
    MAX_CLASS_COUNT,
    MISSING_LABEL_INDEX,
    UNSEEN_LABEL_INDEX,
    ClassLabel,
    LabelSpec,
)
from rosenblatt.errors import DataError
from rosenblatt.gam.additive_model import AdditiveModel, FeatureBatch, SparseLinearTerm, TrainingData
from rosenblatt.gam.bin_extension import extend_main_effects
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.monotone import project_monotone
from rosenblatt.gam.points_card import calibrate_points_card
from rosenblatt.gam.refit import update_additive_model
from rosenblatt.gam.rounding import round_rare_values
from rosenblatt.gam.scorecard import build_credit_scorecard
from rosenblatt.model.metrics import (
    Evaluation,
    LabeledScores,
    add_ranking_metrics,
    classify_scores,
    compute_confusion_matrix,
)
from rosenblatt.model.scoring.batch import open_scored_table, read_sample_weights
from rosenblatt.model.scoring.pipeline import ModelConfig, Predictor
from rosenblatt.model.trained_model import TrainedModel, TrainingBatch, TrainingSummary
from rosenblatt.reporting.messages import format_diagnostics
from rosenblatt.utils.text import format_list, pluralize, quote_value, sort_class_labels
from rosenblatt.utils.validation import SMALL_TABLE_ROW_COUNT
from rosenblatt.version import __version__

# Bounds on the synthetic rows that represent the old classes when a class is added.
_MAX_SYNTHETIC_CELL_COUNT = 5_000_000
_MIN_SYNTHETIC_ROWS_PER_CLASS = 5
_MAX_SYNTHETIC_ROWS_PER_CLASS = 1000


@dataclass(frozen=True)
class _UpdateBatch:
    """The new rows that have a usable label and a positive weight."""

    source: str
    values: ColumnBatch
    row_support: RowSupport
    label: LabelSpec  # including any new classes
    labeled_scores: LabeledScores  # from the model before the update
    diagnostics: tuple[Diagnostic, ...]


def update_model[AnyModel: TrainedModel](model: AnyModel, table: Any, read_options: dict[str, Any]) -> AnyModel:
    """Return a copy of `model` that has also learned from the rows of `table`."""
    model.require_full_model("an update")
    if model.predictor.kernel:
        raise DataError("A kernel model cannot be updated. Train it again on all the rows.")
    config = model.config
    batch = _read_batch(model, table, read_options)
    config.check_class_count(batch.label)
    class_count = len(batch.label.classes)
    old_class_indices = [batch.label.classes.index(name) for name in model.classes]
    old_class_counts = np.zeros(class_count)
    old_class_counts[old_class_indices] = model.summary.counts
    class_weights = np.ones(class_count)
    class_weights[old_class_indices] = config.class_weights or 1.0

    encoder, additive_model = _extend_features(model.predictor, batch, model.summary.rows, config.min_rows)
    predictor = replace(
        model.predictor,
        schema=replace(model.predictor.schema, label=batch.label),
        encoder=encoder,
        additive_model=_extend_classes(additive_model, old_class_indices, class_count),
    )
    class_indices = batch.labeled_scores.codes
    sample_weights = batch.labeled_scores.weights
    frequencies = sample_weights if config.has_frequency_weights else None
    weights = sample_weights * class_weights[class_indices]
    data = TrainingData(predictor.encode(batch.values), class_indices, class_count, weights, frequencies)
    additive_model = _refit_terms(predictor, config, data, batch.row_support.supports, old_class_counts, class_weights)
    predictor = replace(predictor, additive_model=additive_model)

    class_counts = old_class_counts + sum_by_index(data.class_indices, frequencies, class_count)
    batch_fraction = float(data.row_counts.sum() / class_counts.sum())
    batch_importances = _measure_importances(predictor, batch.values)
    importances = {
        name: importance + batch_fraction * (batch_importances[name] - importance)
        for name, importance in model.column_importances.items()
    }
    if config.class_weights:
        config = replace(config, class_weights=tuple(class_weights.tolist()))
    return replace(
        model,
        predictor=predictor,
        column_importances=dict(sorted(importances.items(), key=lambda item: -item[1])),
        summary=_build_summary(model, batch, old_class_indices, class_counts),
        config=config,
        threshold=model.threshold if class_count == 2 else None,
    )


def _measure_importances(predictor: Predictor, values: ColumnBatch) -> dict[str, float]:
    """Return rounded importances, as the exact ones of a single row would reveal its values."""
    importances = predictor.compute_importances(values)
    rounded = round_significant(np.array(list(importances.values())))
    return dict(zip(importances, (rounded / (rounded.sum() or 1)).tolist(), strict=True))


def _refit_terms(
    predictor: Predictor,
    config: ModelConfig,
    data: TrainingData,
    row_supports: Floats,
    old_class_counts: Floats,
    class_weights: Floats,
) -> AdditiveModel:
    """Return the terms updated with `data`. A points card keeps its items and points, and is only recalibrated."""
    if config.points:
        return calibrate_points_card(predictor.additive_model, LocalBlockCollection([data]))
    old_row_count = old_class_counts.sum()
    has_new_classes = not old_class_counts.all()
    terms = predictor.additive_model.convert_to_log_odds()
    if not has_new_classes:
        terms = extend_main_effects(terms, data, old_row_count, row_supports, config.min_rows)
    blocks = [round_rare_values(data, terms.bins, row_supports, config.min_rows)]
    if has_new_classes:  # A new class needs negative examples, which the prior on the coefficients cannot supply.
        blocks.append(_synthesize_old_rows(terms, old_class_counts, class_weights))
    terms = update_additive_model(terms, old_class_counts * class_weights, old_row_count, LocalBlockCollection(blocks))
    terms = project_monotone(terms, config.get_monotone_constraints(predictor.encoder))
    return build_credit_scorecard(terms, *config.scorecard, data=data) if config.scorecard else terms


def _score_table(
    model: TrainedModel, table: Any, read_options: dict[str, Any]
) -> tuple[str, pl.DataFrame, Floats, list[Diagnostic]]:
    """Return the source name, parsed cells, scores and diagnostics of `table`."""
    label_column = model.label.name
    weight_column = model.config.weight_column
    frames = []
    scores = []
    with open_scored_table(table, read_options, model.predictor, model.weight_column_specs) as scored_table:
        source = scored_table.table.source
        scored_table.drift_monitor.is_updating = True
        for chunk, cells, _, chunk_scores in scored_table.chunks:
            if weight_column and read_sample_weights(chunk, cells, weight_column) is None:
                raise DataError(f"{source} lacks {quote_value(weight_column)}, the column of sample weights.")
            frames.append(cells.with_columns(cells[label_column].cast(pl.String)))
            scores.append(chunk_scores)
    if not frames:
        raise DataError(_format_no_labels_error(source, label_column))
    return source, pl.concat(frames), np.concatenate(scores), scored_table.table.diagnostics


def _format_no_labels_error(source: str, label_column: str) -> str:
    return f"{source} has no row with a label in {quote_value(label_column)} to learn from."


def _read_batch(model: TrainedModel, table: Any, read_options: dict[str, Any]) -> _UpdateBatch:
    config = model.config
    source, cells, scores, diagnostics = _score_table(model, table, read_options)
    values = model.predictor.encoder.prepare_batch(cells, model.schema.used_columns)
    weights = np.ones(cells.height)
    if config.weight_column:
        weights = cells[config.weight_column].to_numpy() / config.mean_weight
    multiplicities = weights if config.has_frequency_weights else (weights > 0).astype(float)
    row_support = values.measure_support(model.predictor.column_names, multiplicities, leave_one_out=True)
    min_support = config.min_rows if model.summary.rows >= SMALL_TABLE_ROW_COUNT else min(config.min_rows, 2)

    raw_labels = cells[model.label.name]
    label = _add_new_classes(model.label, raw_labels, source, row_support, min_support)
    class_indices = label.encode(raw_labels)
    if unlabeled_count := int((class_indices == MISSING_LABEL_INDEX).sum()):
        diagnostics.append(
            Diagnostic(DiagnosticCode.UNLABELLED_ROWS_EXCLUDED, label.name, {"row_count": unlabeled_count})
        )
    rare_class_diagnostics = _report_rare_classes(raw_labels, class_indices, min_support)
    diagnostics += rare_class_diagnostics
    is_usable = (class_indices >= 0) & (weights > 0)
    if not is_usable.any():
        reasons = format_diagnostics(rare_class_diagnostics)
        raise DataError(" ".join([_format_no_labels_error(source, label.name), *reasons]))
    if new_classes := [name for name in label.classes if name not in model.classes]:
        diagnostics.append(Diagnostic(DiagnosticCode.NEW_CLASSES, values={"classes": new_classes}))
        if model.threshold is not None:
            diagnostics.append(Diagnostic(DiagnosticCode.THRESHOLD_DROPPED))

    row_support = RowSupport(row_support.hashes[is_usable], row_support.supports[is_usable])
    labeled_scores = LabeledScores.from_arrays(scores, class_indices, weights, 0).select_rows(is_usable)
    if is_short_table(row_support.supports) and not config.has_frequency_weights:
        # The exact metrics of one row would reveal its weight.
        labeled_scores = replace(labeled_scores, weights=round_significant(labeled_scores.weights))
    return _UpdateBatch(source, values.select_rows(is_usable), row_support, label, labeled_scores, tuple(diagnostics))


def _report_rare_classes(raw_labels: pl.Series, class_indices: Integers, min_support: int) -> list[Diagnostic]:
    """Report the unseen labels that have too few rows to become classes."""
    is_unseen = class_indices == UNSEEN_LABEL_INDEX
    if not is_unseen.any():
        return []
    labels = sorted(set(normalize_cells(raw_labels.filter(is_unseen))))
    values = {"row_count": int(is_unseen.sum()), "min_rows": min_support}
    return [Diagnostic(DiagnosticCode.RARE_NEW_CLASSES_EXCLUDED, values=values, row_values={"labels": labels})]


def _add_new_classes(
    label: LabelSpec, raw_labels: pl.Series, source: str, row_support: RowSupport, min_support: int
) -> LabelSpec:
    """Return `label` with a class for each unseen value of `raw_labels` that has `min_support` rows."""
    class_indices = label.encode(raw_labels)
    unseen_counts = normalize_cells(raw_labels.filter(class_indices == UNSEEN_LABEL_INDEX)).value_counts(name="rows")
    unseen_labels = unseen_counts.sort("rows", label.name, descending=[True, False])[label.name].to_list()
    error_prefix = f"{source}: training never saw the labels {format_list(unseen_labels, 3)}"
    if len(unseen_labels) > max(2, len(raw_labels) / 2) or len(label.classes) + len(unseen_labels) > MAX_CLASS_COUNT:
        raise DataError(f"{error_prefix}, too many to be new classes. Check {quote_value(label.name)}.")
    extended_label = label
    for raw_label in unseen_labels:
        if extended_label.encode(pl.Series([raw_label]))[0] != UNSEEN_LABEL_INDEX:
            continue  # It is an alias of a class that was just added.
        new_class = _parse_class_label(raw_label, label.classes)
        if new_class is None:
            raise DataError(f"{error_prefix}, which are not of the same kind as {format_list(label.classes)}.")
        candidate = replace(extended_label, classes=tuple(sort_class_labels([*extended_label.classes, new_class])))
        has_new_class = candidate.encode(raw_labels) == candidate.classes.index(new_class)
        if row_support.sum_supports(has_new_class, 2)[1] >= min_support:
            extended_label = candidate
    if len(extended_label.classes) > len(label.classes) + 1 and (class_indices < 0).all():
        raise DataError(
            f"{error_prefix}, and no row has one that it saw: {format_list(label.classes)}. Spell them as in "
            "training, or add one class at a time."
        )
    return extended_label


def _parse_class_label(raw_label: str, classes: Sequence[ClassLabel]) -> ClassLabel | None:
    """Return `raw_label` converted to the type of `classes`, or None if it cannot be."""
    if isinstance(classes[0], str):
        return raw_label
    number = pl.Series([raw_label]).cast(pl.Float64, strict=False)[0]
    if number is None or isinstance(classes[0], bool):
        return None
    if isinstance(classes[0], float):
        return float(number)
    return int(number) if number.is_integer() else None


def _extend_features(
    predictor: Predictor, batch: _UpdateBatch, old_row_count: int, min_rows: int
) -> tuple[FeatureEncoder, AdditiveModel]:
    """Return the encoder with the new levels and tokens, and terms that still score those as unseen."""
    terms = predictor.additive_model
    features = []
    feature_bins = []
    insertion_indices = []  # New levels go before the last bin, which holds the unseen values.
    for feature, bins in zip(predictor.encoder.features, terms.bins, strict=True):
        if isinstance(feature, CategoricalFeature):
            level_counts = feature.count_values(batch.values, batch.row_support)
            feature = feature.add_levels(level_counts, min_rows, is_update=True)
        features.append(feature)
        insertion_indices.append([-1] * (len(feature.levels) - bins.level_count))
        class_counts = np.insert(bins.class_counts, insertion_indices[-1], 0, axis=0)
        feature_bins.append(replace(bins, level_count=len(feature.levels), class_counts=class_counts))
    binned_terms = []
    for term in terms.binned_terms:
        bin_to_grid = tuple(
            np.insert(grid_indices, insertion_indices[feature_index], grid_indices[-1])
            for feature_index, grid_indices in zip(term.feature_indices, term.bin_to_grid, strict=True)
        )
        binned_terms.append(replace(term, bin_to_grid=bin_to_grid))
    is_card = bool(terms.scale)
    sparse_features, sparse_terms = (
        ([], []) if is_card else _extend_sparse_features(predictor, batch, old_row_count, min_rows)
    )
    terms = replace(terms, bins=tuple(feature_bins), binned_terms=tuple(binned_terms), sparse_terms=tuple(sparse_terms))
    return FeatureEncoder(tuple(features), tuple(sparse_features)), terms


def _extend_sparse_features(
    predictor: Predictor, batch: _UpdateBatch, old_row_count: int, min_rows: int
) -> tuple[list[TextFeature | SparseFeature], list[SparseLinearTerm]]:
    """Return the sparse features with the new tokens, and their terms with zero coefficients for those."""
    old_by_column = {
        feature.column: (feature, term)
        for feature, term in zip(predictor.encoder.sparse_features, predictor.additive_model.sparse_terms, strict=True)
    }
    dense_tokens: set[tuple[str, object]] = set()  # (column, token) pairs that already are dense features
    for dense_feature in predictor.encoder.features:
        if isinstance(dense_feature, IndicatorFeature):
            dense_tokens.add((dense_feature.column, dense_feature.value))
        if isinstance(dense_feature, NumericFeature):
            dense_tokens.add((dense_feature.column, dense_feature.operand))
    intercept = predictor.additive_model.intercept
    empty = np.empty(0)
    empty_term = SparseLinearTerm(np.empty((0, len(intercept))), empty, empty, empty, 0 * intercept, False)

    features: list[TextFeature | SparseFeature] = []
    terms = []
    for unfitted in FeatureEncoder.from_columns(predictor.schema.used_columns, batch.values).sparse_features:
        old_feature, old_term = old_by_column.get(unfitted.column, (unfitted, empty_term))
        counts = old_feature.count_values(batch.values, batch.row_support)
        feature: TextFeature | SparseFeature
        if isinstance(old_feature, TextFeature):
            old_counts = DocumentFrequencies.from_vocabulary(old_feature, old_term.row_counts, old_row_count)
            feature = old_feature.fit(old_counts + counts, min_rows)
        else:
            batch_tokens = old_feature.fit(counts, min_rows).vocabulary
            new_tokens = (token for token in batch_tokens if (old_feature.column, token) not in dense_tokens)
            feature = replace(old_feature, vocabulary=tuple(sorted({*old_feature.vocabulary, *new_tokens})))
        if feature.vocabulary:
            features.append(feature)
            terms.append(_align_sparse_term(old_term, old_feature.vocabulary, feature.vocabulary))
    return features, terms


def _align_sparse_term(
    term: SparseLinearTerm, old_vocabulary: Sequence[Any], new_vocabulary: Sequence[Any]
) -> SparseLinearTerm:
    """Return `term` in the order of `new_vocabulary`, with zeros for the tokens that are new."""
    indices_by_token = {token: index for index, token in enumerate(old_vocabulary)}
    source_indices = [indices_by_token.get(token, -1) for token in new_vocabulary]

    def reorder_array(array: Floats) -> Floats:
        return np.insert(array, len(indices_by_token), 0, axis=0)[source_indices]

    return replace(
        term,
        coefficients=reorder_array(term.coefficients),
        means=reorder_array(term.means),
        standard_deviations=reorder_array(term.standard_deviations),
        row_counts=reorder_array(term.row_counts),
    )


def _extend_classes(terms: AdditiveModel, old_class_indices: list[int], class_count: int) -> AdditiveModel:
    """Return `terms` with `class_count` outputs: the old ones at `old_class_indices`, and zeros for new classes."""
    if class_count == len(old_class_indices):
        return terms

    def pad_classes(array: Floats) -> Floats:
        padded = np.zeros((*array.shape[:-1], class_count))
        padded[..., old_class_indices] = array
        return padded

    def expand_coefficients(coefficients: Floats) -> Floats:
        flat_coefficients = coefficients.reshape(-1, coefficients.shape[-1])
        by_class = expand_binary_scores(flat_coefficients).reshape(*coefficients.shape[:-1], -1)
        return pad_classes(by_class - by_class.mean(axis=-1, keepdims=True))

    return AdditiveModel(
        tuple(replace(bins, class_counts=pad_classes(bins.class_counts)) for bins in terms.bins),
        expand_coefficients(terms.intercept),
        {feature_index: expand_coefficients(slope) for feature_index, slope in terms.slopes.items()},
        tuple(replace(term, coefficients=expand_coefficients(term.coefficients)) for term in terms.binned_terms),
        tuple(term.with_coefficients(expand_coefficients(term.coefficients)) for term in terms.sparse_terms),
    )


def _synthesize_old_rows(terms: AdditiveModel, old_class_counts: Floats, class_weights: Floats) -> TrainingData:
    """Sample rows from each old class's marginal histograms, with the old model's probabilities as targets."""
    rng = np.random.default_rng(0)
    class_count = len(old_class_counts)
    old_classes = np.flatnonzero(old_class_counts)
    budget = _MAX_SYNTHETIC_CELL_COUNT / len(old_classes) / (len(terms.bins) + class_count)
    rows_per_class = int(np.clip(budget, _MIN_SYNTHETIC_ROWS_PER_CLASS, _MAX_SYNTHETIC_ROWS_PER_CLASS))
    row_count = rows_per_class * len(old_classes)
    columns = [_sample_dense_feature(bins, old_classes, rows_per_class, rng) for bins in terms.bins]
    matrices = [_sample_sparse_feature(term, old_class_counts.sum(), row_count, rng) for term in terms.sparse_terms]
    batch = FeatureBatch(row_count, columns, matrices)
    class_indices = np.repeat(old_classes, rows_per_class)
    targets = np.zeros((row_count, class_count), np.float32)
    targets[:, old_classes] = compute_probabilities(terms.compute_scores(batch)[:, old_classes])
    weights = (old_class_counts * class_weights)[class_indices] / rows_per_class
    return TrainingData(batch, class_indices, class_count, weights, np.zeros(row_count), soft_targets=targets)


def _sample_dense_feature(
    bins: FeatureBins, class_indices: Integers, rows_per_class: int, rng: np.random.Generator
) -> np.ndarray:
    """Return `rows_per_class` values for each of `class_indices`. A number is uniform within its bin."""
    smoothed_counts = bins.class_counts[:, class_indices] + 1e-9
    probabilities = smoothed_counts / smoothed_counts.sum(axis=0)
    bin_indices = np.concatenate(
        [rng.choice(bins.bin_count, rows_per_class, p=class_probabilities) for class_probabilities in probabilities.T]
    )
    if bins.level_count:
        return bin_indices
    edges = np.array([bins.lower_bound, *bins.edges, bins.upper_bound]).clip(bins.lower_bound, bins.upper_bound)
    starts = np.array([*edges[:-1], *bins.special_values, np.nan])
    ends = np.array([*edges[1:], *bins.special_values, np.nan])
    values: Floats = starts[bin_indices] + rng.random(len(bin_indices)) * (ends - starts)[bin_indices]
    return values


def _sample_sparse_feature(
    term: SparseLinearTerm, old_row_count: float, row_count: int, rng: np.random.Generator
) -> sparse.csr_array:
    """Return a matrix of shape (row_count, n_tokens) with each token's training frequency and mean value."""
    token_count = len(term.row_counts)
    occurrence_counts = rng.binomial(row_count, (term.row_counts / old_row_count).clip(0, 1))
    token_indices = np.repeat(np.arange(token_count), occurrence_counts)
    values = (term.means * old_row_count / term.row_counts.clip(1))[token_indices]
    row_indices = rng.integers(row_count, size=len(token_indices))
    return sparse.csr_array((values, (row_indices, token_indices)), (row_count, token_count))


def _build_summary(
    model: TrainedModel, batch: _UpdateBatch, old_class_indices: list[int], class_counts: Floats
) -> TrainingSummary:
    """Return a summary with prequential metrics: those of the model before the update, on the new rows."""
    classes = batch.label.classes
    labeled_scores = batch.labeled_scores
    old_summary = model.summary
    predicted_indices = np.array(old_class_indices)[classify_scores(labeled_scores.scores, model.threshold)]
    if is_short_table(batch.row_support.supports):  # The exact log loss of one row would reveal its value.
        labeled_scores = replace(labeled_scores, scores=round_significant(labeled_scores.scores))
    confusion = compute_confusion_matrix(labeled_scores.codes, predicted_indices, labeled_scores.weights, len(classes))
    evaluation = Evaluation(classes, confusion)
    if classes == model.classes:
        evaluation = add_ranking_metrics(evaluation, labeled_scores)

    row_count = round(class_counts.sum()) - old_summary.rows
    checksum = batch.values.compute_checksum(model.predictor.column_names, labeled_scores.codes)
    record = TrainingBatch.from_checksum(batch.source, row_count, checksum, evaluation.accuracy)
    equal_batches = [old for old in old_summary.batches if record.checksum and old.checksum == record.checksum]
    diagnostics = batch.diagnostics
    if equal_batches:
        diagnostics += (Diagnostic(DiagnosticCode.BATCH_REPEATED, values={"source": equal_batches[0].source}),)
    qualifier = "which it had already learned" if equal_batches else "before learning from them"
    return TrainingSummary(
        source=old_summary.source,
        counts=tuple(class_counts.round().astype(int).tolist()),
        evaluation=evaluation,
        judged_by=f"{pluralize(row_count, 'row')} of {batch.source}, {qualifier}",
        spread=evaluation.standard_error,
        mistakes=(),
        separable=None,
        separability="",
        diagnostics=diagnostics,
        command=old_summary.command,
        version=__version__,
        batches=(*old_summary.batches, record),
    )
