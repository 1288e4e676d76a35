"""Online learning for `partial_fit`: each batch is visited once, and new classes may appear at any time."""

from dataclasses import replace

import numpy as np

from rosenblatt.core.arrays import Floats, Integers, LabeledBlock, Matrix, Reals
from rosenblatt.core.classifiers import LinearModel
from rosenblatt.errors import DataError
from rosenblatt.perceptron.batch import PerceptronBatch
from rosenblatt.perceptron.jit import update
from rosenblatt.perceptron.linear import LinearLearner
from rosenblatt.perceptron.pocket import Pocket
from rosenblatt.perceptron.settings import PerceptronConfig
from rosenblatt.perceptron.step_sizes import estimate_online_noise_ratio

# Rescaling reads every column, which costs far more than training on one sparse row. So it waits until the row
# count has grown by this factor.
_RESCALE_GROWTH_FACTOR = 1.03


class OnlineLearner:
    """The training state that persists between calls of `partial_fit`."""

    def __init__(self, feature_count: int, class_count: int, config: PerceptronConfig) -> None:
        self.uniform_class_weights = np.ones(max(2, class_count))
        self.learner = LinearLearner(feature_count, self.uniform_class_weights, config)
        self.learner.is_streaming = True
        self.pocket: LinearModel | None = None
        # The inputs of `estimate_online_noise_ratio`.
        self.class_counts = np.zeros(len(self.uniform_class_weights))
        self.mistake_count = 0.0

    def set_config(self, config: PerceptronConfig) -> None:
        """Continue training with `config`."""
        if config.early_stopping:
            raise DataError("partial_fit cannot stop early. Set early_stopping=False.")
        previous_config = self.learner.config
        if replace(previous_config, seed=config.seed) == config:
            return
        if (previous_config.scale, previous_config.fit_intercept) != (config.scale, config.fit_intercept):
            raise DataError(
                "scale and fit_intercept cannot change between calls of partial_fit. "
                "Set them back, or start again with fit."
            )
        class_count = len(self.learner.class_weights)
        self._rebuild_learner(config, np.arange(class_count), class_count)

    def expand_classes(self, new_indices: Integers, class_count: int) -> None:
        """Grow to `class_count` classes. Existing class i becomes class `new_indices[i]`."""
        self._rebuild_learner(self.learner.config, new_indices, class_count)

    def _rebuild_learner(self, config: PerceptronConfig, new_indices: Integers, class_count: int) -> None:
        """Replace the learner with one for `config` and `class_count`, copying the trained state."""
        old_learner = self.learner
        new_stream = OnlineLearner(self.learner.n_features, class_count, config)
        new_learner = new_stream.learner
        if config.requires_moments == old_learner.config.requires_moments:
            new_learner.scaler = old_learner.scaler
            old_learner.scaler.config = config
            new_learner.state = new_learner.state._replace(scaling=old_learner.state.scaling)
        new_learner.step_count = old_learner.step_count
        # The step-weighted sums also have a row per output. They start at 0 if the old learner had none.
        for source_array, target_array in zip(old_learner.state[:4], new_learner.state[:4], strict=True):
            if len(new_indices) and source_array.size and target_array.size:
                target_array[:] = _reorder_outputs(source_array, new_indices, class_count, config.is_log_loss)
        new_learner.rescale()
        vars(self).update(vars(new_stream))

    def train(self, block: LabeledBlock, class_weights: Floats | None) -> Floats:
        """Add `block` to the scaling statistics, train one epoch on it, and return its (updates, mistakes, loss)."""
        learner = self.learner
        scaler = self.learner.scaler
        class_weights = self.uniform_class_weights if class_weights is None else class_weights
        batch = PerceptronBatch(block, learner.config)
        learner.class_weights = class_weights
        if learner.config.requires_moments:
            scaler.accumulate(batch, class_weights)
            if scaler.row_count > _RESCALE_GROWTH_FACTOR * scaler.finalized_row_count:
                scaler.update_factors(learner.state)
                learner.rescale(estimate_online_noise_ratio(self.mistake_count, self.class_counts, scaler.row_count))
            else:
                scaler.update_factors(learner.state, _find_nonzero_columns(batch.X))
        if not learner.step_count:
            learner.initialize_weights(batch.sum_class_weights(class_weights))
        epoch_stats = learner.train(batch, batch.generate_visit_orders(learner.step_count))
        if learner.config.is_log_loss:
            self.mistake_count += epoch_stats[0, update.MISTAKES_COLUMN]
            self.class_counts += np.bincount(batch.class_indices, minlength=len(self.class_counts))
        if learner.config.keep == "best":
            self._update_pocket(batch, class_weights)
        return epoch_stats

    def _update_pocket(self, batch: PerceptronBatch, class_weights: Floats) -> None:
        # Earlier batches are not stored, so the previous best model is evaluated again on this one.
        pocket: Pocket[LinearModel] = Pocket()
        for model in (self.pocket, self.learner.get_model()):
            if model is not None:
                error_weight, _ = batch.compute_weighted_errors(model, class_weights, use_validation_rows=False)
                pocket.update(model, error_weight)
        self.pocket = pocket.model

    def get_model(self) -> LinearModel:
        """Return the model to predict with: the pocket if there is one, and otherwise the current model."""
        return self.pocket or self.learner.get_model()

    def set_model(self, model: LinearModel) -> None:
        """Continue training from `model`, unless it equals the current model."""
        current_model = self.get_model()
        if not (
            np.array_equal(current_model.weights, model.weights) and np.array_equal(current_model.bias, model.bias)
        ):
            self.learner.initialize_weights(model)
            self.pocket = None


def _find_nonzero_columns(X: Matrix) -> Integers:
    """Return the indices of the columns of `X` that have a nonzero entry, possibly with duplicates."""
    if isinstance(X, np.ndarray):
        nonzero_indices: Integers = (X[0] if len(X) == 1 else X.any(axis=0)).nonzero()[0]
        return nonzero_indices
    column_indices: Integers = X.indices[: X.nnz][X.data[: X.nnz] != 0]
    return column_indices.astype(np.intp)


def _reorder_outputs(values: Reals, new_indices: Integers, class_count: int, is_log_loss: bool) -> Floats:
    """Return the per-output rows of `values` for `class_count` classes, with class i moved to `new_indices[i]`."""
    class_values = np.zeros((max(2, class_count), *values.shape[1:]))
    if len(values) > 1:
        class_values[new_indices] = values
        return class_values
    # A single output scores for the second class and against the first.
    class_values[new_indices] = np.concatenate([-values, values])[: len(new_indices)]
    if class_count > 2:
        return class_values / 2 if is_log_loss else class_values  # Log odds are differences between outputs.
    return -class_values[:1] if new_indices[0] == 0 else class_values[1:]
