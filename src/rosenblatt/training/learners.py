"""The learners that `fit_predictor` accepts: additive model, points card and perceptron."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rosenblatt.core.arrays import LabeledBlock, Mask
from rosenblatt.core.blocks import BlockCollection
from rosenblatt.core.calibration import fit_inverse_temperature, fit_scale_factor
from rosenblatt.core.classifiers import LinearModel, TrainingHistory
from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.data.features.inputs import NumericFeature
from rosenblatt.data.features.sparse_features import TextFeature
from rosenblatt.gam.additive_model import AdditiveModel, TrainingData
from rosenblatt.gam.binning import TermConstraints
from rosenblatt.gam.fitting import build_solver_history
from rosenblatt.gam.linear_features import assign_linear_coefficients, build_design_matrix
from rosenblatt.gam.monotone import fit_monotone_gam
from rosenblatt.gam.points_card import calibrate_points_card, fit_points_card
from rosenblatt.gam.refit import update_additive_model, update_row_counts
from rosenblatt.gam.shrinkage import (
    MIN_ROWS_PER_WEIGHT,
    compute_base_scores,
    estimate_linear_shrinkage,
    should_shrink_linear_model,
    shrink_linear_model,
)
from rosenblatt.training.context import TrainingContext
from rosenblatt.training.fit import (
    Learner,
    LearnerState,
    SampleTotals,
    StepCallback,
    infer_term_constraints,
    initialize_linear_terms,
)
from rosenblatt.training.stores import BlockStore

type RefitFunction = Callable[[list[LabeledBlock]], Any]  # Fits a perceptron of the same configuration.

_CALIBRATION_FOLD_COUNT = 3
_MIN_CALIBRATION_ROW_COUNT = 30


def create_learner(context: TrainingContext) -> Learner:
    if context.config.points:
        return PointsCardLearner(context)
    if context.options.use_perceptron:
        return TablePerceptronLearner(context)
    return AdditiveModelLearner(context)


class AdditiveModelLearner(Learner):
    """Fits main effects, interactions and rules to the sample, and refines their coefficients on the other blocks."""

    def fit_sample(
        self, encoder: FeatureEncoder, sample: TrainingData, on_step: StepCallback, *, keep_main_effects: bool
    ) -> LearnerState:
        constraints = _build_term_constraints(self.context, encoder, sample)
        result = fit_monotone_gam(sample, constraints, on_step, keep_main_effects)
        return LearnerState(result.additive_model, result.history, result.main_effects_model)

    def update(
        self, state: LearnerState, totals: SampleTotals, blocks: BlockCollection, on_step: StepCallback
    ) -> LearnerState:
        def update_terms(model: AdditiveModel) -> AdditiveModel:
            return update_additive_model(model, totals.class_weight_sums, totals.row_count, blocks, on_step)

        state = state._replace(additive_model=update_terms(state.additive_model))
        if state.main_effects_model is None:
            return state
        return state._replace(main_effects_model=update_terms(state.main_effects_model))


class PointsCardLearner(Learner):
    """Selects the items and integer points on the sample, and calibrates the risk on the other blocks."""

    enforces_constraints = True

    def fit_sample(
        self, encoder: FeatureEncoder, sample: TrainingData, on_step: StepCallback, *, keep_main_effects: bool
    ) -> LearnerState:
        max_item_count = self.context.config.points
        assert max_item_count is not None
        card = fit_points_card(sample, _build_term_constraints(self.context, encoder, sample), max_item_count)
        return LearnerState(card, build_solver_history(card, sample))

    def update(
        self, state: LearnerState, totals: SampleTotals, blocks: BlockCollection, on_step: StepCallback
    ) -> LearnerState:
        return state._replace(additive_model=calibrate_points_card(state.additive_model, blocks))


class TablePerceptronLearner(Learner):
    """Bins the features on the sample, and then fits and calibrates a linear or kernel perceptron."""

    is_linear = True

    def fit_sample(
        self, encoder: FeatureEncoder, sample: TrainingData, on_step: StepCallback, *, keep_main_effects: bool
    ) -> LearnerState:
        config = self.context.config
        directions = config.get_monotone_constraints(encoder)
        return LearnerState(
            initialize_linear_terms(encoder, config.min_rows, self.context.special_values, sample, directions)
        )

    def update(
        self, state: LearnerState, totals: SampleTotals, blocks: BlockCollection, on_step: StepCallback
    ) -> LearnerState:
        return state._replace(additive_model=update_row_counts(state.additive_model, totals.row_count, blocks))

    def finalize(
        self, state: LearnerState, encoder: FeatureEncoder, blocks: BlockStore, on_step: StepCallback
    ) -> LearnerState:
        options = self.context.options
        terms = state.additive_model
        with blocks.map(partial(_build_labeled_block, terms)).cache() as design_blocks:
            feature_count = design_blocks.apply_to_sample(lambda block: block[0].shape[1])
            text_mask = _mask_text_features(encoder, feature_count)
            classifier, history, refit = self._fit_perceptron(design_blocks, text_mask, on_step)
            if not options.perceptron_config.is_log_loss:
                classifier = design_blocks.apply_to_sample(partial(_scale_to_log_odds, classifier, refit))
        if options.kernel:
            return LearnerState(terms, history, kernel_model=classifier)
        if options.perceptron_config.is_log_loss:
            classifier = blocks.apply_to_sample(partial(_calibrate_linear_model, classifier, refit, terms))
        return LearnerState(assign_linear_coefficients(terms, classifier), history)

    def _fit_perceptron(
        self, design_blocks: BlockStore, text_mask: Mask, on_step: StepCallback
    ) -> tuple[Any, TrainingHistory, RefitFunction]:
        """Return the linear or kernel model, its history, and a function that refits it to other blocks."""
        config = replace(self.context.options.perceptron_config, n_jobs=None)  # The folds already use the threads.
        class_count = len(self.context.class_counts)
        arguments: dict[str, Any] = {"n_classes": class_count, "config": config, "unscaled_mask": text_mask}

        def report_progress(done: int, total: int) -> None:
            on_step()

        if kernel_config := self.context.options.kernel_config:
            from rosenblatt.perceptron.kernel import fit_kernel

            refit: Callable[..., Any] = partial(fit_kernel, kernel=kernel_config, **arguments)
            fit = design_blocks.apply_to_sample(lambda block: refit([block], calibrate=True, progress=report_progress))
            return fit.model, fit.history, refit
        from rosenblatt.perceptron.linear import fit_linear

        linear_model, history = design_blocks.fit_perceptron(
            class_count, config, unscaled_mask=text_mask, progress=report_progress
        )
        return linear_model, history, partial(fit_linear, **arguments)


def _build_term_constraints(context: TrainingContext, encoder: FeatureEncoder, data: TrainingData) -> TermConstraints:
    """Return the constraints that follow from the features and from the options."""
    config = context.config
    precomputed_bins = {
        index: context.shared_bins[feature]
        for index, feature in enumerate(encoder.features)
        if isinstance(feature, NumericFeature) and feature in context.shared_bins
    }
    return replace(
        infer_term_constraints(encoder, data.batch, config.min_rows, context.special_values),
        max_interaction_count=0 if config.scorecard else context.options.max_interaction_count,
        precomputed_bins=precomputed_bins,
        stepwise_features=frozenset(range(len(encoder.features)) if config.scorecard else ()),
        monotone=config.get_monotone_constraints(encoder),
    )


def _build_labeled_block(terms: AdditiveModel, data: TrainingData) -> LabeledBlock:
    return build_design_matrix(terms, data.batch), data.class_indices, data.sample_weights


def _mask_text_features(encoder: FeatureEncoder, feature_count: int) -> Mask:
    """Mask the text columns of the design matrix. Their rows have unit norm, so they are not standardized."""
    is_text = [isinstance(feature, TextFeature) for feature in encoder.sparse_features for _ in feature.vocabulary]
    return np.pad(np.array(is_text, bool), (feature_count - len(is_text), 0))


def _scale_to_log_odds(classifier: Any, refit: RefitFunction, block: Any) -> Any:
    """Return a fixed-margin `classifier`, scaled so that its scores are log odds (temperature scaling).

    With few rows for each weight, the scale is fitted to out-of-fold scores.
    """
    X, class_indices, weights = block
    scores = classifier.compute_scores(X)
    if _MIN_CALIBRATION_ROW_COUNT <= len(class_indices) < MIN_ROWS_PER_WEIGHT * classifier.weights.shape[1]:
        fold_indices = np.argsort(class_indices, kind="stable").argsort() % _CALIBRATION_FOLD_COUNT
        for fold_index in range(_CALIBRATION_FOLD_COUNT):
            is_training = fold_indices != fold_index
            training_weights = None if weights is None else weights[is_training]
            fold_model = refit([(X[is_training], class_indices[is_training], training_weights)]).model
            scores[~is_training] = fold_model.compute_scores(X[~is_training])
    scale = fit_inverse_temperature(scores, class_indices, weights)
    return replace(classifier, weights=scale * classifier.weights, bias=scale * classifier.bias)


def _calibrate_linear_model(
    linear_model: LinearModel, refit: RefitFunction, terms: AdditiveModel, data: TrainingData
) -> LinearModel:
    """Return `linear_model`, whose scores approximate log odds, rescaled to be calibrated on unseen rows."""
    base_scores = compute_base_scores(data)
    if should_shrink_linear_model(linear_model, data):
        factor = estimate_linear_shrinkage(linear_model, data, refit, partial(build_design_matrix, terms))
    else:
        deviations = linear_model.compute_scores(build_design_matrix(terms, data.batch)) - base_scores
        weights = data.effective_weights / data.effective_weights.mean()
        factor = fit_scale_factor(base_scores, deviations, data.class_indices, weights, 0.5)[0]
    return shrink_linear_model(linear_model, base_scores, factor)
