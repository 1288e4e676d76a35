"""The additive learner: a generalized additive model with interactions (GA²M; Lou et al., 2013).

    score = intercept + Σ main effects + Σ pairwise interactions + Σ rules + Σ text terms

`fit_gam` runs these stages, which docs/algorithm.md describes. None depends on the caller's seed.

1. binning.py: quantile bins.
2. design_effects.py, main_effects.py: smooth main effects, by penalized IRLS.
3. step_functions.py: a few steps in place of a curve, where they have more evidence.
4. interactions.py: pairs and rules, by score-test screening and Laplace evidence.
5. boosting.py: many weak rules, if validation rows show a gain.
6. text_terms.py: a coefficient for each token.
7. compression.py: each feature's effect as a slope or a few merged bins.
8. shrinkage.py: a small table has too little evidence for stages 2 to 6, so it gets a linear fit
   that is shrunk by cross-validation.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from rosenblatt.core.arrays import Floats
from rosenblatt.core.blocks import LocalBlockCollection
from rosenblatt.core.classifiers import TrainingHistory, is_misclassified
from rosenblatt.gam.additive_model import AdditiveModel, FeatureBatch, TrainingData
from rosenblatt.gam.binning import DEFAULT_MAX_INTERACTIONS, TermConstraints
from rosenblatt.gam.boosting import boost_rules
from rosenblatt.gam.compression import compress_fit
from rosenblatt.gam.config import DEFAULT_CONFIG, GamConfig
from rosenblatt.gam.context import GamContext
from rosenblatt.gam.design_effects import apply_design_effects
from rosenblatt.gam.interactions import build_split_catalog, select_interactions
from rosenblatt.gam.irls import GamFit
from rosenblatt.gam.main_effects import fit_main_effects, fit_null_model, fit_small_table
from rosenblatt.gam.refit import update_additive_model
from rosenblatt.gam.shrinkage import BITS_PER_WEIGHT, compute_base_scores, estimate_shrinkage, shrink_terms
from rosenblatt.gam.step_functions import select_step_functions
from rosenblatt.gam.text_terms import fit_text_terms
from rosenblatt.gam.truth_table_fit import fit_truth_table, is_truth_table
from rosenblatt.perceptron.settings import count_outputs
from rosenblatt.utils.validation import SMALL_TABLE_ROW_COUNT, check_integer_option

_STOP_REASON = "the solver had converged"


class GamResult(NamedTuple):
    additive_model: AdditiveModel
    main_effects_model: AdditiveModel | None  # set only if requested and `additive_model` has interactions
    history: TrainingHistory


class _StageFits(NamedTuple):
    final_fit: GamFit
    main_effects: GamFit | None  # None for a truth table or a small table, which skip term selection


def resolve_max_interactions(gates: int | None, interactions: int | None) -> int:
    """Return the limit on pairs and rules together: the smaller of `gates` and `interactions`, or the default."""
    limits = []
    for option_name, limit in ("gates", gates), ("interactions", interactions):
        if limit is not None:
            check_integer_option(option_name, limit, minimum=0)
            limits.append(limit)
    return min(limits, default=DEFAULT_MAX_INTERACTIONS)


def fit_gam(
    data: TrainingData,
    constraints: TermConstraints,
    on_step: Callable[[], None] = lambda: None,
    include_main_effects_model: bool = False,
    *,
    config: GamConfig = DEFAULT_CONFIG,
) -> GamResult:
    """Fit an additive model to `data`.

    In a large table a uniform sample selects the terms, and the remaining rows refine their
    coefficients. `on_step` is called between solver runs, and may raise to cancel the fit.
    """
    row_count = data.batch.row_count
    sample_size = _compute_sample_size(len(constraints.level_counts), data.n_classes, config)
    sample_mask = None
    if config.enable_subsampling and row_count > sample_size and not data.batch.sparse_matrices:
        sample_mask = np.random.default_rng(0).permutation(row_count) < sample_size
    sample_data = data if sample_mask is None else data.select_rows(sample_mask)

    context = GamContext.from_data(sample_data, constraints, config, on_step)
    is_small_table = config.enable_small_table_fit and bool(data.row_counts.sum() < SMALL_TABLE_ROW_COUNT)
    fits = _run_stages(context, is_small_table=is_small_table)
    models = [_compress_final_fit(fits, context)]
    if include_main_effects_model and models[0].interactions and fits.main_effects is not None:
        additive_fit = _fit_without_interactions(fits.main_effects, fits.final_fit)
        models.append(compress_fit(additive_fit, context, should_prune=True))

    if _should_shrink(context, is_small_table=is_small_table):
        shrinkage_factor = _cross_validate_shrinkage(models[0], fits.final_fit, context, is_small_table=is_small_table)
        base_scores = compute_base_scores(sample_data)
        models = [shrink_terms(model, base_scores, shrinkage_factor) for model in models]

    if sample_mask is not None:
        remaining_indices = np.flatnonzero(~sample_mask)
        block_count = math.ceil(len(remaining_indices) / sample_size)
        blocks = LocalBlockCollection(np.array_split(remaining_indices, block_count), data.select_rows)
        sample_row_count = sample_data.row_counts.sum()
        models = [
            update_additive_model(
                model, sample_data.class_weight_sums, sample_row_count, blocks, on_step, config=config
            )
            for model in models
        ]
    main_effects_model = models[1] if len(models) > 1 else None
    return GamResult(models[0], main_effects_model, build_solver_history(models[0], data))


def build_solver_history(model: AdditiveModel, data: TrainingData) -> TrainingHistory:
    """Return a history with one entry: the number of rows of `data` that `model` misclassifies."""
    error_count = int(is_misclassified(model.compute_scores(data.batch), data.class_indices).sum())
    return TrainingHistory([], [error_count], _STOP_REASON, error_count == 0)


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Return a context in which BLAS uses one thread, so that results do not depend on the thread count."""
    thread_limiter: AbstractContextManager[Any] = _get_threadpool_controller().limit(limits=1, user_api="blas")
    return thread_limiter


_get_threadpool_controller = cache(ThreadpoolController)


def _compute_sample_size(feature_count: int, class_count: int, config: GamConfig) -> int:
    max_row_count = config.max_sample_value_count / max(1, feature_count) / math.sqrt(count_outputs(class_count))
    return int(np.clip(max_row_count, config.min_sample_row_count, config.max_sample_row_count))


def _run_stages(context: GamContext, *, is_small_table: bool) -> _StageFits:
    """Run the stages between binning and compression."""
    null_fit = fit_null_model(context)
    if (exact_fit := fit_truth_table(null_fit, context)) is not None:
        return _StageFits(exact_fit, main_effects=None)
    if is_small_table:
        return _StageFits(fit_small_table(null_fit, context), main_effects=None)
    null_fit = apply_design_effects(null_fit, context)
    main_effects = fit_main_effects(null_fit, context)
    main_effects = select_step_functions(main_effects, context)
    catalog = build_split_catalog(main_effects, context)
    fit = select_interactions(main_effects, context, catalog)
    fit = boost_rules(fit, context, catalog, main_effects_loss=main_effects.loss, null_loss=null_fit.loss)
    fit = fit_text_terms(fit, context)
    return _StageFits(fit, main_effects)


def _compress_final_fit(fits: _StageFits, context: GamContext) -> AdditiveModel:
    # Pruning is disabled for a truth table or a small table, whose training labels must be reproduced.
    return compress_fit(fits.final_fit, context, should_prune=fits.main_effects is not None)


def _fit_without_interactions(main_effects: GamFit, final_fit: GamFit) -> GamFit:
    """Return `main_effects`, with the text terms of `final_fit`."""
    text_terms = [term for term in final_fit.terms if term.kind == "text"]
    return main_effects.fit_terms([*main_effects.terms, *text_terms], max_solver_runs=2) if text_terms else main_effects


def _should_shrink(context: GamContext, *, is_small_table: bool) -> bool:
    """Return whether `context` has too few rows to estimate the penalties, so that the model needs shrinkage."""
    data = context.data
    if not context.config.enable_shrinkage:
        return False
    if data.batch.sparse_matrices:
        return bool(data.row_counts.sum() < context.config.min_unshrunk_text_row_count)
    return is_small_table and not is_truth_table(data)


def _cross_validate_shrinkage(model: AdditiveModel, fit: GamFit, context: GamContext, *, is_small_table: bool) -> float:
    """Return the shrinkage factor for `model`, which was compressed from `fit`."""

    def score_fold(training_data: TrainingData, validation_batch: FeatureBatch) -> Floats:
        fold_context = GamContext.from_data(training_data, context.constraints, context.config, context.on_step)
        fold_fits = _run_stages(fold_context, is_small_table=is_small_table)
        return _compress_final_fit(fold_fits, fold_context).compute_scores(validation_batch)

    capacity_bits = BITS_PER_WEIGHT * sum(term.coefficients.size for term in fit.terms)
    scores = model.compute_scores(context.data.batch)
    return estimate_shrinkage(context.data, scores, score_fold, capacity_bits=capacity_bits, config=context.config)
