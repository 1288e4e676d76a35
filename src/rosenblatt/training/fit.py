"""The sequence that fits a predictor to the training rows of one split, with any `Learner`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.core.blocks import BlockCollection
from rosenblatt.core.classifiers import TrainingHistory
from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.data.features.inputs import CalendarFeature, DenseFeature, NumericFeature
from rosenblatt.data.features.sparse_features import TextFeature
from rosenblatt.data.features.values import ColumnBatch, sample_row_indices
from rosenblatt.data.schema.columns import map_sentinels_to_tokens, replace_sentinels_with_nan
from rosenblatt.gam.additive_model import AdditiveModel, FeatureBatch, TrainingData
from rosenblatt.gam.binning import TermConstraints, bin_features
from rosenblatt.gam.fitting import build_solver_history, fit_gam
from rosenblatt.gam.linear_features import initialize_additive_model
from rosenblatt.gam.matrix_model import MAX_BINNED_SPARSE_FEATURES
from rosenblatt.gam.monotone import enforce_monotonicity
from rosenblatt.gam.scorecard import build_credit_scorecard
from rosenblatt.model.scoring.pipeline import ModelConfig, Predictor
from rosenblatt.perceptron.settings import count_outputs
from rosenblatt.training.context import TrainingContext
from rosenblatt.training.examples import ALL_ROWS_SPLIT, ExampleBlock, ValidationSplit
from rosenblatt.training.stores import BlockStore

type StepCallback = Callable[[], None]  # Called after each step of a fit. It cancels the fit by raising.

# Over less than two years, a nonlinear trend could fit seasonality instead.
_MIN_NONLINEAR_TREND_DAYS = 730
# Neighbouring rows of a series share their noise, so a few days look like a trend by chance (spurious regression).
_MIN_SERIES_TREND_DAYS = 28
_MIN_SHARED_BINS_FEATURE_COUNT = 500
_MAX_DATE_SELECTION_ROW_COUNT = 10_000


class LearnerState(NamedTuple):
    """The result of one stage of a `Learner`."""

    additive_model: AdditiveModel
    history: TrainingHistory | None = None  # None until the coefficients are fitted
    main_effects_model: AdditiveModel | None = None
    kernel_model: Any = None  # a `KernelModel`, if the learner fits one


class SampleTotals(NamedTuple):
    """The size of the block to which `Learner.fit_sample` was applied."""

    class_weight_sums: Floats
    row_count: float


class PredictorFit(NamedTuple):
    predictor: Predictor
    history: TrainingHistory
    main_effects_model: AdditiveModel | None  # only in a validation fold, if the predictor has interactions


@dataclass(frozen=True)
class Learner(ABC):
    """The stages of `fit_predictor` that depend on the kind of model. It is pickled to cluster workers."""

    is_linear: ClassVar[bool] = False  # whether it needs the encoding of a linear model
    enforces_constraints: ClassVar[bool] = False  # whether its result already satisfies `monotone`

    context: TrainingContext

    @abstractmethod
    def fit_sample(
        self, encoder: FeatureEncoder, sample: TrainingData, on_step: StepCallback, *, keep_main_effects: bool
    ) -> LearnerState:
        """Fit the terms to the first block, which is a random sample of the rows."""

    @abstractmethod
    def update(
        self, state: LearnerState, totals: SampleTotals, blocks: BlockCollection, on_step: StepCallback
    ) -> LearnerState:
        """Update `state` with the `blocks` after the first."""

    def finalize(
        self, state: LearnerState, encoder: FeatureEncoder, blocks: BlockStore, on_step: StepCallback
    ) -> LearnerState:
        """Run any stage that needs all `blocks` after the bins are final."""
        return state


def fit_predictor(store: BlockStore, learner: Learner, split: ValidationSplit, on_step: StepCallback) -> PredictorFit:
    """Fit the encoder and then the model to the training rows of `split`, and apply the constraints."""
    context = learner.context
    config = context.config
    training_examples = store.map(split.select_training_rows)
    encoder = _fit_encoder(training_examples, context, is_linear=learner.is_linear)
    blocks = training_examples.map(partial(_encode_examples, context, encoder))
    on_sample_step = on_step if store.is_local else lambda: None  # A callback cannot be sent to a worker.

    def fit_sample(sample: TrainingData) -> tuple[LearnerState, SampleTotals]:
        state = learner.fit_sample(encoder, sample, on_sample_step, keep_main_effects=split != ALL_ROWS_SPLIT)
        return state, SampleTotals(sample.class_weight_sums, float(sample.row_counts.sum()))

    state, totals = blocks.apply_to_sample(fit_sample)
    if (remaining_blocks := blocks.remaining_blocks) is not None:
        state = learner.update(state, totals, remaining_blocks, on_step)
        if state.history is not None:  # Convergence was measured only on the sample.
            state = state._replace(history=replace(state.history, converged=False))
    state = learner.finalize(state, encoder, blocks, on_step)
    if (config.monotone or config.scorecard) and not learner.enforces_constraints:
        state = blocks.apply_to_sample(partial(_apply_constraints, state, encoder, config))

    assert state.history is not None
    additive_model = _set_empty_text_policy(state.additive_model, encoder)
    predictor = Predictor(context.schema, encoder, additive_model, state.kernel_model)
    return PredictorFit(predictor, state.history, state.main_effects_model)


def _fit_encoder(examples: BlockStore, context: TrainingContext, *, is_linear: bool) -> FeatureEncoder:
    """Return an encoder with the category levels and vocabularies of `examples`."""
    columns = context.schema.used_columns

    def create_encoder(block: ExampleBlock) -> FeatureEncoder:
        encoder = FeatureEncoder.from_columns(columns, block.values, is_linear=is_linear)
        return _drop_short_trends(encoder, block.values) if context.series else encoder

    unfitted = examples.apply_to_sample(create_encoder)
    value_counts = examples.sum(
        lambda block: unfitted.count_values(block.values, context.get_frequency_weights(block), block.class_indices)
    )
    encoder = unfitted.fit(value_counts, context.config.min_rows, 0 if is_linear else MAX_BINNED_SPARSE_FEATURES)
    if is_linear:
        return examples.apply_to_sample(
            lambda block: select_date_features(encoder, _encode_examples(context, encoder, block))
        )
    if context.config.is_card:  # A card is summed by hand, which is impractical for token features.
        return replace(encoder, sparse_features=())
    return encoder


def _drop_short_trends(encoder: FeatureEncoder, values: ColumnBatch) -> FeatureEncoder:
    """Return `encoder` without the trend and month of each date that spans under `_MIN_SERIES_TREND_DAYS`.

    Both would give all later rows the level of the last few days. A trend that has special tokens stays, for those.
    """
    dropped_features: set[DenseFeature] = set()
    for feature in encoder.features:
        if not isinstance(feature, NumericFeature) or feature.component != "trend" or feature.special_tokens:
            continue
        if _measure_day_range(feature.transform(values)) < _MIN_SERIES_TREND_DAYS:
            dropped_features |= {feature, CalendarFeature(feature.column, "month")}
    return replace(encoder, features=tuple(feature for feature in encoder.features if feature not in dropped_features))


def _measure_day_range(trend_values: Floats) -> float:
    """Return the days from the first date to the last, or 0 if there are no dates."""
    days = replace_sentinels_with_nan(trend_values)
    return float(np.nan_to_num(np.fmax.reduce(days) - np.fmin.reduce(days)))


def _encode_examples(context: TrainingContext, encoder: FeatureEncoder, examples: ExampleBlock) -> TrainingData:
    weights = examples.sample_weights
    if context.config.class_weights:
        class_weights = np.array(context.config.class_weights)[examples.class_indices]
        weights = class_weights if weights is None else class_weights * weights
    return TrainingData(
        FeatureBatch(*encoder.encode(examples.values)),
        examples.class_indices,
        len(context.class_counts),
        weights,
        context.get_frequency_weights(examples),
        examples.group_ids,
        examples.duplicate_ids,
    )


def _apply_constraints(
    state: LearnerState, encoder: FeatureEncoder, config: ModelConfig, sample: TrainingData
) -> LearnerState:
    """Return `state` with the monotone constraints and the scorecard scaling of `config`."""
    assert state.history is not None
    directions = config.get_monotone_constraints(encoder)
    additive_model = enforce_monotonicity(state.additive_model, directions, sample)
    main_effects_model = state.main_effects_model
    if main_effects_model is not None:
        main_effects_model = enforce_monotonicity(main_effects_model, directions, sample)
    if config.scorecard:
        additive_model = build_credit_scorecard(additive_model, *config.scorecard, data=sample)
    has_converged = state.history.converged and build_solver_history(additive_model, sample).converged
    history = replace(state.history, converged=has_converged)
    return state._replace(additive_model=additive_model, history=history, main_effects_model=main_effects_model)


def _set_empty_text_policy(additive_model: AdditiveModel, encoder: FeatureEncoder) -> AdditiveModel:
    """Score an empty text as an unseen value, in each column that had none in training."""
    sparse_terms = tuple(
        replace(term, use_baseline_for_empty_rows=isinstance(feature, TextFeature) and not feature.empty_fraction)
        for feature, term in zip(encoder.sparse_features, additive_model.sparse_terms, strict=True)
    )
    return replace(additive_model, sparse_terms=sparse_terms)


def infer_term_constraints(
    encoder: FeatureEncoder, batch: FeatureBatch, min_rows: int, special_values: Mapping[str, Sequence[float]]
) -> TermConstraints:
    """Return the constraints that follow from the features of `encoder`. `special_values` is keyed by column name."""
    special_values_by_index = {}
    linear_features = set()
    for index, feature in enumerate(encoder.features):
        if not isinstance(feature, NumericFeature):
            continue
        if feature.special_tokens or not feature.component:
            sentinels = map_sentinels_to_tokens(feature.special_tokens)
            special_values_by_index[index] = (*special_values.get(feature.column, ()), *sentinels)
        if feature.component == "trend" and _measure_day_range(batch.columns[index]) < _MIN_NONLINEAR_TREND_DAYS:
            linear_features.add(index)
    categorical_features = (index for index, feature in enumerate(encoder.features) if feature.type.is_categorical)
    return TermConstraints(
        [len(feature.levels) for feature in encoder.features],
        special_values=special_values_by_index,
        pooled_features=frozenset(categorical_features),
        linear_features=frozenset(linear_features),
        min_rows=min_rows,
    )


def precompute_shared_bins(context: TrainingContext, sample: ExampleBlock) -> TrainingContext:
    """Return `context` with bins that all folds share, if the table is very wide.

    Binning dominates the training time of such a table, and does not use the labels.
    """
    numeric_columns = [column for column in context.schema.used_columns if column.type.is_number]
    encoder = FeatureEncoder.from_columns(numeric_columns, sample.values)
    if len(encoder.features) < _MIN_SHARED_BINS_FEATURE_COUNT:
        return context
    if context.time_column or context.options.use_perceptron or context.config.points:
        return context
    data = _encode_examples(context, encoder, ALL_ROWS_SPLIT.select_training_rows(sample))
    constraints = infer_term_constraints(encoder, data.batch, context.config.min_rows, context.special_values)
    bins = bin_features(data, constraints)[0]
    return replace(context, shared_bins=dict(zip(encoder.features, bins, strict=True)))


def select_date_features(encoder: FeatureEncoder, data: TrainingData) -> FeatureEncoder:
    """Return `encoder` with only the date features that a main-effects model selects.

    A linear model has no feature selection, so it would overfit the other date features.
    """
    if not any(feature.type.is_date for feature in encoder.features):
        return encoder
    dense_data = replace(data, batch=data.batch._replace(sparse_matrices=()))
    sample = dense_data.select_rows(sample_row_indices(data.batch.row_count, _MAX_DATE_SELECTION_ROW_COUNT))
    constraints = infer_term_constraints(encoder, sample.batch, min_rows=1, special_values={})
    main_effects_model = fit_gam(sample, replace(constraints, max_interaction_count=0)).additive_model
    used_indices = main_effects_model.used_feature_indices
    features = tuple(
        feature for index, feature in enumerate(encoder.features) if not feature.type.is_date or index in used_indices
    )
    return replace(encoder, features=features)


def initialize_linear_terms(
    encoder: FeatureEncoder,
    min_rows: int,
    special_values: Mapping[str, Sequence[float]],
    data: TrainingData,
    monotone: Mapping[int, int] | None = None,
) -> AdditiveModel:
    """Return an additive model with the terms of a linear model, and zero coefficients."""
    constraints = infer_term_constraints(encoder, data.batch, min_rows, special_values)
    bins = bin_features(data, replace(constraints, monotone=monotone or {}))[0]
    return initialize_additive_model(bins, data.batch, count_outputs(data.n_classes))
