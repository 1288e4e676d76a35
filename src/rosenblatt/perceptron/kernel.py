"""The kernel perceptron (Freund and Schapire, 1999): score(x) = sum_i weight_i * k(x_i, x) + bias.

The primal weights are a sum of training rows, so only those rows (the support vectors) and their dual weights are
stored. Each block of rows is scored against the support vectors by matrix products. The compiled perceptron loop
then runs over the block, correcting those scores after each update.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from rosenblatt.core.arrays import Floats, Integers, LabeledBlock, Mask, Matrix
from rosenblatt.core.calibration import fit_inverse_temperature
from rosenblatt.core.classifiers import KernelModel
from rosenblatt.core.folds import assign_folds
from rosenblatt.core.input_checks import (
    check_finite,
    check_model_size,
    make_no_rows_error,
    make_overflow_error,
    translate_memory_error,
)
from rosenblatt.core.kernels import (
    TILE_ROW_COUNT,
    KernelFunction,
    KernelTile,
    as_tile,
    get_block_row_count,
    scale_block,
)
from rosenblatt.errors import DataError
from rosenblatt.perceptron.batch import PerceptronBatch
from rosenblatt.perceptron.epochs import FitProgressCallback, PerceptronFit, apply_temperature_scaling, run_epochs
from rosenblatt.perceptron.jit.rows import GramBlock, as_readonly
from rosenblatt.perceptron.jit.update import LOSS_COLUMN, MISTAKES_COLUMN, JitDataset, create_workspace, train_epochs
from rosenblatt.perceptron.jit.weights import FeatureScaling, WeightState, create_weight_state
from rosenblatt.perceptron.scaling import RunningScaler
from rosenblatt.perceptron.settings import KernelConfig, PerceptronConfig
from rosenblatt.perceptron.step_sizes import (
    LinearSchedule,
    compute_hard_update_parameters,
    compute_initial_bias,
    compute_kernel_update_parameters,
    compute_linear_update_parameters,
    estimate_noise_ratio,
)

_MAX_PILOT_ROW_COUNT = 3072
_CALIBRATION_FOLD_COUNT = 3
_MIN_CALIBRATION_ROW_COUNT = 30  # A smaller batch cannot be split for cross-validation.


def fit_kernel(
    blocks: Sequence[LabeledBlock],
    n_classes: int,
    config: PerceptronConfig,
    kernel: KernelConfig,
    *,
    class_weights: Floats | None = None,
    unscaled_mask: Mask | None = None,
    progress: FitProgressCallback | None = None,
    calibrate: bool = False,
) -> PerceptronFit[KernelModel]:
    """Train like `fit_linear` on a single block, with `kernel` in place of the dot product.

    A nonlinear model is more confident on its training rows than it should be on new rows. `calibrate` corrects
    that by cross-validation, for a caller that has no validation set.
    """
    if config.penalty:
        raise DataError("A kernel perceptron does not support a penalty. Remove the kernel or the penalty.")
    [block] = blocks
    class_weights = np.ones(max(2, n_classes)) if class_weights is None else class_weights
    # Overflow is detected from the loss.
    with translate_memory_error(), np.errstate(over="ignore", invalid="ignore"):
        batch = PerceptronBatch(block, config)
        trainer = _KernelTrainer(batch, kernel, class_weights, unscaled_mask)
        fit = run_epochs(trainer, trainer.scaler.config, progress)
        if calibrate and trainer.noise_ratio is not None and len(batch.training_indices) >= _MIN_CALIBRATION_ROW_COUNT:
            return _calibrate_scores(fit, trainer, unscaled_mask)
        return apply_temperature_scaling(fit, trainer) if trainer.update_parameters.min_step else fit


def _calibrate_scores(
    fit: PerceptronFit[KernelModel], trainer: _KernelTrainer, unscaled_mask: Mask | None
) -> PerceptronFit[KernelModel]:
    """Return `fit` with its scores scaled to log odds, by temperature scaling on out-of-fold scores."""
    batch = trainer.batch
    output_count = len(trainer.bias)
    # Scores shrink toward the class priors, unless the model has converged: its predictions must then not change.
    shrinks_to_prior = trainer.update_parameters.min_step and not fit.history.converged
    origin = trainer.bias if shrinks_to_prior else np.zeros(output_count)
    row_indices, scores = _compute_out_of_fold_scores(trainer, unscaled_mask)
    scores = np.nan_to_num(scores) - origin
    max_magnitude = np.quantile(np.abs(scores), 0.98)  # Clipping keeps one outlier from determining the factor.
    scores = scores.clip(-max_magnitude, max_magnitude)
    class_indices = batch.class_indices[row_indices]
    weights = batch.get_effective_weights(row_indices, trainer.class_weights)
    if output_count == 1 or batch.config.multiclass != "ovr":
        return fit.scale_scores(fit_inverse_temperature(scores, class_indices, weights, offsets=origin), origin)

    inverse_temperatures = []
    for output_index in range(output_count):  # Each output is an independent binary classifier.
        is_positive = (class_indices == output_index).astype(int)
        inverse_temperatures.append(
            fit_inverse_temperature(scores[:, [output_index]], is_positive, weights, offsets=origin[[output_index]])
        )
    return fit.scale_scores(float(np.median(inverse_temperatures)), origin)


def _compute_out_of_fold_scores(full_trainer: _KernelTrainer, unscaled_mask: Mask | None) -> tuple[Integers, Floats]:
    """Return a sample of row indices, and their scores from smaller fits that did not train on them."""
    batch = full_trainer.batch
    class_weights = full_trainer.class_weights
    max_epochs = batch.config.get_max_epochs(len(batch.training_indices))
    config = replace(batch.config, max_iter=max_epochs, verbose=0)
    kernel = KernelConfig(*full_trainer.kernel, max_stored=max(2, full_trainer.support.capacity))
    rng = np.random.default_rng(config.seed)
    row_indices = rng.permutation(batch.training_indices)[:_MAX_PILOT_ROW_COUNT]
    fold_indices = assign_folds(batch.class_indices[row_indices], _CALIBRATION_FOLD_COUNT, rng)
    fold_results = []
    for fold_index in range(_CALIBRATION_FOLD_COUNT if len(row_indices) < _MAX_PILOT_ROW_COUNT else 1):
        training_indices = row_indices[fold_indices != fold_index]
        validation_indices = row_indices[fold_indices == fold_index]
        weights = batch.sample_weights[training_indices] if batch.sample_weights.size else None
        fold_batch = PerceptronBatch(
            (batch.X[training_indices], batch.class_indices[training_indices], weights), config
        )
        trainer = _KernelTrainer(fold_batch, kernel, class_weights, unscaled_mask, full_trainer.noise_ratio)
        model = run_epochs(trainer, config).model
        fold_results.append((validation_indices, model.compute_scores(batch.X[validation_indices])))
    row_indices, scores = map(np.concatenate, zip(*fold_results, strict=True))
    return row_indices, scores


class _KernelTrainer:
    """A `PerceptronTrainer` for one batch. `noise_ratio` is a nonlinear kernel's `estimate_noise_ratio`, if known."""

    def __init__(
        self,
        batch: PerceptronBatch,
        kernel: KernelConfig,
        class_weights: Floats,
        unscaled_mask: Mask | None,
        noise_ratio: float | None = None,
    ) -> None:
        if not len(batch.training_indices):
            raise make_no_rows_error()
        check_finite(batch.X)
        self.batch = batch
        self.class_weights = class_weights
        config = batch.config
        self.scaler = RunningScaler(batch.X.shape[1], config, unscaled_mask)
        self.scaler.accumulate(batch, class_weights)
        self.scaler.finalize()
        self.class_counts = batch.count_class_rows(len(class_weights))
        self.bias = compute_initial_bias(batch.sum_class_weights(class_weights), self.scaler)
        self.support = _SupportVectors(batch, kernel, self.scaler.scaling, self.bias)
        self.kernel, diagonal = self._resolve_gamma(kernel)

        self._initialize_row_weights(diagonal)

        self.step_count = 0
        self.noise_ratio = noise_ratio
        self.linear_schedule: LinearSchedule | None = None
        if kernel.name == "linear":
            self.linear_schedule = LinearSchedule(self.scaler, self.class_counts)
            self.update_parameters, _ = compute_linear_update_parameters(self.scaler, len(self.bias))
            return
        batch.is_block_shuffled = False  # Memory access is negligible compared with the kernel.
        if not config.is_log_loss:
            self.update_parameters = compute_hard_update_parameters(self.scaler, self.mean_squared_norm)
            return
        if self.noise_ratio is None:
            self.noise_ratio = self._estimate_noise_ratio()
        self.update_parameters = compute_kernel_update_parameters(
            self.scaler, self.mean_squared_norm, self.bias_squared_norm, self.noise_ratio
        )
        # Discard the pilot run's state.
        self.step_count = 0
        bias = self.bias if self.update_parameters.min_step else np.zeros_like(self.bias)
        self.support = _SupportVectors(batch, kernel, self.scaler.scaling, bias)

    def _initialize_row_weights(self, diagonal: Floats) -> None:
        """Set `row_weights` and the mean squared norms. `diagonal` is |k(x, x)| for each training row."""
        batch = self.batch
        training_indices = batch.training_indices
        self.row_weights = np.ones(batch.X.shape[0])
        if self.kernel.name == "poly" and batch.config.margin != 0:
            # The power gives some rows a far larger norm, and their updates would dominate. So updates are
            # normalized, except under the textbook rule.
            self.row_weights[training_indices] = 1 / np.sqrt(diagonal + 1)
        self.bias_squared_norm = float(self.row_weights[training_indices].mean())
        self.mean_squared_norm = float(diagonal @ self.row_weights[training_indices]) / len(training_indices)
        if self.kernel.name == "linear":
            # Outliers take smaller steps. The compiled loop does this itself only for rows in primal form.
            parameters, _ = compute_linear_update_parameters(self.scaler, len(self.bias))
            self.row_weights[training_indices] /= np.maximum(1, diagonal / parameters.max_squared_norm)
        if batch.sample_weights.size:
            self.row_weights *= batch.sample_weights

    def _resolve_gamma(self, kernel: KernelConfig) -> tuple[KernelFunction, Floats]:
        """Return the kernel with a numeric `gamma`, and |k(x, x)| for each training row."""
        feature_count = max(1, self.batch.X.shape[1])
        value_sum = 0.0
        block_norms = []
        for block in map(self.support.scale_rows, self.support.split_blocks(self.batch.training_indices)):
            value_sum += float(block.values.sum(dtype=np.float64))
            block_norms.append(block.squared_norms)
        squared_norms = np.concatenate(block_norms, dtype=np.float64)
        # As in SVC, "scale" is 1 / (n_features * X.var()).
        total_variance = squared_norms.mean() - np.square(value_sum / len(squared_norms)) / feature_count
        gamma_by_name = {"scale": 1 / total_variance if total_variance > 0 else 1, "auto": 1 / feature_count}
        gamma = gamma_by_name[kernel.gamma] if isinstance(kernel.gamma, str) else kernel.gamma
        kernel_function = KernelFunction(kernel.name, int(kernel.degree), float(gamma), float(kernel.coef0))
        return kernel_function, np.abs(kernel_function.compute_diagonal(squared_norms), dtype=np.float64)

    def _estimate_noise_ratio(self) -> float:
        """Return the noise ratio of a pilot run: train on half of a sample, and count mistakes on the other half."""
        self.update_parameters = compute_kernel_update_parameters(
            self.scaler, self.mean_squared_norm, self.bias_squared_norm, noise_ratio=0
        )
        batch = self.batch
        rng = np.random.default_rng(self.batch.config.seed)
        warmup_indices, evaluation_indices = np.array_split(
            rng.permutation(batch.training_indices)[:_MAX_PILOT_ROW_COUNT], 2
        )
        self._train_rows(warmup_indices)
        mistake_count = self._train_rows(evaluation_indices)[0, MISTAKES_COLUMN]
        expected_class_counts = self.class_counts * len(evaluation_indices) / len(batch.training_indices)
        return estimate_noise_ratio(mistake_count, expected_class_counts)

    def train(self, max_epochs: int, report_row_count: Callable[[int], None]) -> Floats:
        [visit_order] = self.batch.generate_visit_orders(self.step_count)
        epoch_stats = self._train_rows(visit_order, report_row_count)
        if self.linear_schedule and self.linear_schedule.needs_noise_estimate:
            noise_ratio, margin = self.linear_schedule.estimate_noise_and_margin(epoch_stats)
            self.update_parameters, _ = compute_linear_update_parameters(
                self.scaler, len(self.bias), noise_ratio, margin
            )
        return epoch_stats

    def _train_rows(self, visit_order: Integers, report_row_count: Callable[[int], None] | None = None) -> Floats:
        epoch_stats = np.zeros((1, 3))
        for row_indices in self.support.split_blocks(visit_order):
            self._train_block(row_indices, epoch_stats)
            if not math.isfinite(epoch_stats[0, LOSS_COLUMN]):
                raise make_overflow_error()
            self.step_count += len(row_indices)
            if report_row_count:
                report_row_count(len(row_indices))
        return epoch_stats

    def _train_block(self, row_indices: Integers, epoch_stats: Floats) -> None:
        support = self.support
        config = self.batch.config
        block = support.scale_rows(row_indices)
        output_count = len(support.state.bias)
        target_indices, projection_factors = support.project_updates(self.kernel, row_indices, block)
        if target_indices is row_indices:
            gram_matrix = self.kernel.compute_gram_matrix(block, block).astype(np.float64, copy=False)
        else:
            gram_matrix = (
                self.kernel.compute_gram_matrix(block, support.scale_rows(target_indices)) * projection_factors
            )
        initial_scores = self.kernel.compute_scores(block, support.tiles, support.state.weights)
        gram_block = GramBlock(gram_matrix, initial_scores)
        class_indices = as_readonly(self.batch.class_indices[row_indices])
        weights = as_readonly(self.row_weights[row_indices])
        dataset = JitDataset(gram_block, class_indices, weights, self.class_weights, prefetch_distance=0)
        block_state = create_weight_state(output_count, len(row_indices), averaged=config.keep == "average")
        block_state = block_state._replace(
            bias=support.state.bias, step_weighted_bias_sums=support.state.step_weighted_bias_sums
        )
        joint_mode = config.get_joint_mode(output_count)
        order = np.arange(len(row_indices), dtype=np.int32)
        workspace = create_workspace(0, output_count, np.float64)
        train_epochs(
            dataset,
            order[None],
            block_state,
            self.update_parameters,
            joint_mode,
            None,
            workspace,
            self.step_count,
            epoch_stats,
        )
        support.add_updates(block_state, target_indices, projection_factors)

    def get_model(self, *, last: bool = False, idle_step_count: int = 0) -> KernelModel:
        support = self.support
        averaged_step_count = 0 if last else self.step_count + idle_step_count
        weights, bias = support.state.compute_average(len(support.sources), averaged_step_count)
        return KernelModel(
            rows=support.get_matrix(),
            weights=weights,
            bias=bias,
            centre=support.center,
            factor=support.factor,
            name=self.kernel.name,
            degree=self.kernel.degree,
            gamma=self.kernel.gamma,
            coef0=self.kernel.coef0,
            sources=support.sources,
        )

    def map[Result](self, function: Callable[[PerceptronBatch], Result]) -> Iterable[Result]:
        return [function(self.batch)]


class _SupportVectors:
    """The support vectors, scaled and split into tiles, with their dual weights in `state`."""

    def __init__(self, batch: PerceptronBatch, kernel: KernelConfig, scaling: FeatureScaling, bias: Floats) -> None:
        self.X = batch.X
        row_count, feature_count = batch.X.shape
        self.center = np.zeros(feature_count)
        self.factor = np.ones(feature_count)
        if batch.config.requires_moments:
            self.center[:] = scaling.center[:feature_count]
            self.factor[:] = scaling.factor[:feature_count]
        empty_matrix = np.empty((0, feature_count), np.float64 if kernel.name == "linear" else self.X.dtype)
        # Sparse products are faster than dense ones only when nearly all entries are 0.
        use_sparse_storage = batch.is_sparse and batch.entries_per_row * 50 < feature_count
        self.template: Matrix = sparse.csr_array(empty_matrix) if use_sparse_storage else empty_matrix
        self.state = create_weight_state(len(bias), 0, averaged=batch.config.keep == "average")
        self.state.bias[:] = bias
        self.capacity = kernel.max_stored or row_count
        self.tiles: list[KernelTile] = []
        self.sources = np.empty(0, np.intp)  # Each support vector's row index in X.
        self.support_indices = np.full(row_count, -1)  # Each row's support vector index, or -1.

    def split_blocks(self, row_indices: Integers) -> list[Integers]:
        block_row_count = get_block_row_count(self.template)
        return [row_indices[start : start + block_row_count] for start in range(0, len(row_indices), block_row_count)]

    def scale_rows(self, row_indices: Integers) -> KernelTile:
        return scale_block(self.X[row_indices], self.center, self.factor, self.template)

    def get_matrix(self) -> Matrix:
        return self._stack_matrices([self.template, *(tile.values for tile in self.tiles)])

    def project_updates(
        self, kernel: KernelFunction, row_indices: Integers, block: KernelTile
    ) -> tuple[Integers, Floats]:
        """Return, for each of `row_indices`, the index of the row that receives its updates, and their multiplier.

        A row that is stored, or fits within `capacity`, receives its own updates with multiplier 1. The updates of
        any other row are projected onto the nearest support vector.
        """
        overflow_indices = np.flatnonzero(self.support_indices[row_indices] < 0)[self.capacity - len(self.sources) :]
        projection_factors = np.ones(len(row_indices))
        if not len(overflow_indices):
            return row_indices, projection_factors
        target_indices = row_indices.copy()
        best_projections = np.zeros(len(overflow_indices))
        projection_factors[overflow_indices] = 0
        overflow_tile = KernelTile(block.values[overflow_indices], block.squared_norms[overflow_indices])
        for tile_index, tile in enumerate(self.tiles):
            norms = np.sqrt(np.maximum(kernel.compute_diagonal(tile.squared_norms), 1e-300))
            projections = kernel.compute_gram_matrix(overflow_tile, tile) / norms
            nearest_indices = projections.argmax(axis=1)
            max_projections = projections.max(axis=1)
            is_better = max_projections > best_projections
            best_projections[is_better] = max_projections[is_better]
            support_indices = tile_index * TILE_ROW_COUNT + nearest_indices[is_better]
            target_indices[overflow_indices[is_better]] = self.sources[support_indices]
            projection_factors[overflow_indices[is_better]] = (max_projections / norms[nearest_indices])[is_better]
        return target_indices, projection_factors

    def add_updates(self, block_state: WeightState, target_rows: Integers, projection_factors: Floats) -> None:
        """Add the weights in `block_state` to those of `target_rows`, storing any new support vectors."""
        updated_indices = np.flatnonzero(block_state.weights.any(axis=0))
        updated_indices = updated_indices[projection_factors[updated_indices] != 0]
        self._store_rows(target_rows[updated_indices])
        support_indices = self.support_indices[target_rows[updated_indices]]
        projection_factors = projection_factors[updated_indices]
        weights = block_state.weights[:, updated_indices] * projection_factors
        np.add.at(self.state.weights.T, support_indices, weights.T)
        if block_state.step_weighted_sums.size:
            weight_sums = block_state.step_weighted_sums[:, updated_indices] * projection_factors
            np.add.at(self.state.step_weighted_sums.T, support_indices, weight_sums.T)

    def _store_rows(self, row_indices: Integers) -> None:
        row_indices = row_indices[self.support_indices[row_indices] < 0]
        if not len(row_indices):
            return
        self.support_indices[row_indices] = len(self.sources) + np.arange(len(row_indices))
        self.sources = np.concatenate([self.sources, row_indices])
        weights, bias, weight_sums, _, _ = self.state
        check_model_size(len(bias), len(self.sources), copy_count=3)
        padding = ((0, 0), (0, len(row_indices)))
        self.state = self.state._replace(
            weights=np.pad(weights, padding), step_weighted_sums=np.pad(weight_sums, padding)
        )
        scaled_rows = self.scale_rows(row_indices).values
        if self.tiles:
            scaled_rows = self._stack_matrices([self.tiles.pop().values, scaled_rows])
        for start in range(0, scaled_rows.shape[0], TILE_ROW_COUNT):
            self.tiles.append(as_tile(scaled_rows[start : start + TILE_ROW_COUNT].copy()))

    def _stack_matrices(self, matrices: list[Matrix]) -> Matrix:
        return np.vstack(matrices) if isinstance(self.template, np.ndarray) else sparse.vstack(matrices, "csr")
