"""The pickled state of a `partial_fit` stream.

A full state resumes exactly. A checkpoint is far smaller: it resumes from the fitted coefficients, with rounded
column statistics.
"""

import copy

from rosenblatt.core.classifiers import LinearModel
from rosenblatt.core.pickling import State
from rosenblatt.perceptron.jit.update import UpdateParameters
from rosenblatt.perceptron.jit.weights import FeatureScaling, WeightState
from rosenblatt.perceptron.online import OnlineLearner
from rosenblatt.perceptron.scaling import RunningScaler
from rosenblatt.perceptron.settings import PerceptronConfig


def create_checkpoint(scaler: RunningScaler, step_count: int) -> State:
    """Return the state for `restore_from_checkpoint`, without coefficients. `step_count` counts row visits."""
    return {"settings": _serialize_config(scaler.config), "step_count": step_count, "scaler": scaler.pack()}


def restore_from_checkpoint(
    checkpoint: State, model: LinearModel, output_count: int, feature_count: int
) -> OnlineLearner:
    stream = OnlineLearner(feature_count, output_count, _deserialize_config(checkpoint["settings"]))
    stream.learner.scaler.unpack(checkpoint["scaler"])
    stream.learner.rescale()
    stream.learner.initialize_weights(model)
    stream.learner.step_count = checkpoint["step_count"]
    return stream


def serialize_stream(stream: OnlineLearner) -> State:
    learner = stream.learner
    pocket = stream.pocket
    return {
        "feature_count": learner.n_features,
        "settings": _serialize_config(learner.config),
        "class_weights": learner.class_weights,
        "class_counts": stream.class_counts,
        "mistake_count": stream.mistake_count,
        "step_count": learner.step_count,
        "step_sizes": _serialize_step_sizes(learner.update_parameters),
        "scaler": _serialize_scaler(learner.scaler),
        "weights": _serialize_weights(learner.state),
        "pocket": None if pocket is None else {"weights": pocket.weights, "bias": pocket.bias},
    }


def deserialize_stream(state: State) -> OnlineLearner:
    state = copy.deepcopy(state)  # joblib may supply read-only memory maps, and compiled code writes to the arrays.
    stream = OnlineLearner(state["feature_count"], len(state["class_counts"]), _deserialize_config(state["settings"]))
    stream.class_counts = state["class_counts"]
    stream.mistake_count = state["mistake_count"]
    if (pocket := state["pocket"]) is not None:
        stream.pocket = LinearModel(weights=pocket["weights"], bias=pocket["bias"])
    learner = stream.learner
    learner.class_weights = state["class_weights"]
    learner.step_count = state["step_count"]
    learner.update_parameters = _deserialize_step_sizes(state["step_sizes"])
    learner.state = _deserialize_weights(state["weights"])
    _restore_scaler(learner.scaler, state["scaler"])
    return stream


def _serialize_config(config: PerceptronConfig) -> State:
    return {
        "keep": config.keep,
        "margin": config.margin,
        "scale": config.scale,
        "multiclass": config.multiclass,
        "max_iter": config.max_iter,
        "seed": config.seed,
        "n_jobs": config.n_jobs,
        "penalty": config.penalty,
        "alpha": config.alpha,
        "l1_ratio": config.l1_ratio,
        "fit_intercept": config.fit_intercept,
        "shuffle": config.shuffle,
        "eta0": config.eta0,
        "tol": config.tol,
        "early_stopping": config.early_stopping,
        "validation_fraction": config.validation_fraction,
        "n_iter_no_change": config.n_iter_no_change,
        "verbose": config.verbose,
    }


def _deserialize_config(state: State) -> PerceptronConfig:
    return PerceptronConfig(
        keep=state["keep"],
        margin=state["margin"],
        scale=state["scale"],
        multiclass=state["multiclass"],
        max_iter=state["max_iter"],
        seed=state["seed"],
        n_jobs=state["n_jobs"],
        penalty=state["penalty"],
        alpha=state["alpha"],
        l1_ratio=state["l1_ratio"],
        fit_intercept=state["fit_intercept"],
        shuffle=state["shuffle"],
        eta0=state["eta0"],
        tol=state["tol"],
        early_stopping=state["early_stopping"],
        validation_fraction=state["validation_fraction"],
        n_iter_no_change=state["n_iter_no_change"],
        verbose=state["verbose"],
    )


def _serialize_step_sizes(step_sizes: UpdateParameters) -> State:
    return {
        "rate": step_sizes.learning_rate,
        "bias_rate": step_sizes.bias_learning_rate,
        "margin": step_sizes.margin,
        "tolerance": step_sizes.tie_tolerance,
        "min_step": step_sizes.min_step,
        "max_norm": step_sizes.max_squared_norm,
    }


def _deserialize_step_sizes(state: State) -> UpdateParameters:
    return UpdateParameters(
        learning_rate=state["rate"],
        bias_learning_rate=state["bias_rate"],
        margin=state["margin"],
        tie_tolerance=state["tolerance"],
        min_step=state["min_step"],
        max_squared_norm=state["max_norm"],
    )


def _serialize_weights(weight_state: WeightState) -> State:
    return {
        "weights": weight_state.weights,
        "bias": weight_state.bias,
        "weight_sums": weight_state.step_weighted_sums,
        "bias_sums": weight_state.step_weighted_bias_sums,
        "scaling": None if weight_state.scaling is None else _serialize_scaling(weight_state.scaling),
    }


def _deserialize_weights(state: State) -> WeightState:
    return WeightState(
        weights=state["weights"],
        bias=state["bias"],
        step_weighted_sums=state["weight_sums"],
        step_weighted_bias_sums=state["bias_sums"],
        scaling=None if state["scaling"] is None else _deserialize_scaling(state["scaling"]),
    )


def _serialize_scaling(scaling: FeatureScaling) -> State:
    return {"center": scaling.center, "factor": scaling.factor, "centered_indices": scaling.centered_columns}


def _deserialize_scaling(state: State) -> FeatureScaling:
    return FeatureScaling(center=state["center"], factor=state["factor"], centered_columns=state["centered_indices"])


def _serialize_scaler(scaler: RunningScaler) -> State:
    return {
        "moments": scaler.moments,
        "row_count": scaler.row_count,
        "weight_sum": scaler.sample_weight_sum,
        "weight_norm": scaler.sample_weight_norm,
        "length_statistics": scaler.row_norm_statistics,
        "finalized_row_count": scaler.finalized_row_count,
        "unscaled_mask": scaler.unscaled_mask,
        "scaled_norm": scaler.scaled_squared_norm,
        "unscaled_norm": scaler.unscaled_squared_norm,
        "scaling": _serialize_scaling(scaler.scaling),
    }


def _restore_scaler(scaler: RunningScaler, state: State) -> None:
    scaler.moments = state["moments"]
    scaler.row_count = state["row_count"]
    scaler.sample_weight_sum = state["weight_sum"]
    scaler.sample_weight_norm = state["weight_norm"]
    scaler.row_norm_statistics = state["length_statistics"]
    scaler.finalized_row_count = state["finalized_row_count"]
    scaler.unscaled_mask = state["unscaled_mask"]
    scaler.scaled_squared_norm = state["scaled_norm"]
    scaler.unscaled_squared_norm = state["unscaled_norm"]
    scaler.scaling = _deserialize_scaling(state["scaling"])
