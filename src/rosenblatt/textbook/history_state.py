"""Conversion of a run's trace to and from its pickled state. The keys are stored data."""

from rosenblatt.core.pickling import State
from rosenblatt.textbook.delta import DeltaRuleTrace
from rosenblatt.textbook.history import PlaTrace
from rosenblatt.textbook.problem import MarginConfig, PlaProblem


def serialize_history(trace: PlaTrace) -> State:
    delta_rule = None
    if isinstance(trace, DeltaRuleTrace):
        delta_rule = {"weights": trace.weights_by_step, "outcome": trace.stop_reason}
    return {
        "problem": _serialize_problem(trace.problem),
        "pick": trace.selection_strategy,
        "updated_rows": trace.update_rows,
        "checkpoints": trace.checkpoints,
        "computed_update_count": trace.computed_update_count,
        "is_exact": trace.is_exact,
        "max_passes": trace.max_passes,
        "seed": trace.seed,
        "is_pass_limit_reached": trace.has_reached_max_passes,
        "shuffled_visits": trace.shuffled_visit_indices,
        "delta_rule": delta_rule,
    }


def deserialize_history(state: State) -> PlaTrace:
    trace = PlaTrace(
        problem=_deserialize_problem(state["problem"]),
        selection_strategy=state["pick"],
        update_rows=state["updated_rows"],
        checkpoints=state["checkpoints"],
        computed_update_count=state["computed_update_count"],
        is_exact=state["is_exact"],
        max_passes=state["max_passes"],
        seed=state["seed"],
        has_reached_max_passes=state["is_pass_limit_reached"],
        shuffled_visit_indices=state["shuffled_visits"],
    )
    if (delta_rule := state["delta_rule"]) is None:
        return trace
    return DeltaRuleTrace(**vars(trace), weights_by_step=delta_rule["weights"], stop_reason=delta_rule["outcome"])


def _serialize_problem(problem: PlaProblem) -> State:
    config = problem.margin_config
    return {
        "scaled_rows": problem.Z,
        "class_indices": problem.class_indices,
        "initial_weights": problem.initial_weights,
        "rates": problem.learning_rates,
        "weight_unit": problem.weight_scale,
        "threshold": config.theta,
        "bias_input": config.bias_input,
        "tie_sign": config.tie_sign,
        "rounding_bound": config.relative_error_bound,
        "exact_size_limit": config.max_exact_norm,
    }


def _deserialize_problem(state: State) -> PlaProblem:
    config = MarginConfig(
        theta=state["threshold"],
        bias_input=state["bias_input"],
        tie_sign=state["tie_sign"],
        relative_error_bound=state["rounding_bound"],
        max_exact_norm=state["exact_size_limit"],
    )
    return PlaProblem(
        Z=state["scaled_rows"],
        class_indices=state["class_indices"],
        initial_weights=state["initial_weights"],
        learning_rates=state["rates"],
        weight_scale=state["weight_unit"],
        margin_config=config,
    )
