"""Migration of the pickles of releases 0.2 and 0.3, which name internal classes and hold their attributes.

Those classes are loaded as plain records, and converted to version 1 of the state that `pickling.py` describes.
Every name here is stored data: it does not follow a rename in the source. Later pickles need nothing from this module.
"""

import copy
import re
from collections import namedtuple
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from rosenblatt.core.structs import to_builtins
from rosenblatt.utils.text import quote_value

type LegacyState = dict[str, Any]

# The classes that each removed module held.
_LEGACY_CLASSES = {
    "learning.additive.arrays": "ArrayTerms",
    "learning.additive.bins": "Bins",
    "learning.additive.terms": "Scale Table Terms Words",
    "learning.compiled.buffers": "Scaling StepSizes Units",
    "learning.compiled.update": "StepSizes",
    "learning.compiled.weights": "Scaling Units",
    "learning.estimators.conditions": "NamedCondition",
    "learning.perceptron.linear": "Learner",
    "learning.perceptron.online": "Stream",
    "learning.perceptron.scaling": "RunningScaler",
    "learning.rules": "History KernelRule LinearRule",
    "learning.settings": "Settings",
    "learning.textbook.delta": "DeltaHistory",
    "learning.textbook.history": "History",
    "learning.textbook.problem": "Problem Settings",
    "learning.textbook.run": "Run",
    "learning.training.learner": "Learner",
    "learning.training.online": "Stream",
    "learning.training.scaling": "RunningScaler",
    "logic.truth": "TruthTable",
    "model.evaluation": "Evaluation Scored",
    "model.scoring.predictor": "Predictor Recipe",
    "model.trained": "Batch Mistake OtherFigure Summary",
    "tables.features.bags": "Listed Sparse Text",
    "tables.features.encoding": "Encoding",
    "tables.features.inputs": "Calendar Category Flag Number",
    "tables.features.values": "Tokenizer",
    "tables.schema.columns": "Column",
    "tables.schema.labels": "Label",
    "tables.schema.schema": "Schema",
    "tables.table": "Hints Layout",
    "tagging.features": "Index",
    "tagging.learner": "Decoder Learner",
    "tagging.model": "TagModel",
    "tagging.perceptron": "Weights",
}
_PUBLIC_CLASSES = {"Run", "TruthTable"}
# The named tuples, whose fields were pickled by position.
_TUPLE_FIELDS = {
    "Scaling": "center factor centered_indices",
    "StepSizes": "rate bias_rate margin tolerance min_step max_norm",
    "Units": "weights bias weight_sums bias_sums scaling",
    "TagModel": "templates tags transitions seen keys kinds names features targets weights",
    "Weights": "block_indices emissions transitions emission_sums transition_sums counters",
    "learning.textbook.problem.Settings": "threshold bias_input tie_sign rounding_bound exact_size_limit",
}
_INPUT_KINDS = {
    "Number": "number",
    "Calendar": "calendar",
    "Category": "category",
    "Flag": "flag",
    "Text": "text",
    "Listed": "list",
    "Sparse": "sparse",
}
_MISSING_MARKERS = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat", "\\n")


class LegacyRecord:
    """The attributes of an instance of a removed class."""


class LegacyModuleLoader(Loader):
    """Populates a removed module with a placeholder for each of its classes."""

    def exec_module(self, module: ModuleType) -> None:
        module_name = module.__name__.removeprefix("rosenblatt.")
        for class_name in _LEGACY_CLASSES.get(module_name, "").split():
            setattr(module, class_name, _create_class(module_name, class_name))


def find_legacy_module(full_name: str) -> ModuleSpec | None:
    """Return the spec of a removed module or package that a pickle may name, or None for any other."""
    module_name = full_name.removeprefix("rosenblatt.")
    is_package = any(name.startswith(f"{module_name}.") for name in _LEGACY_CLASSES)
    if is_package or module_name in _LEGACY_CLASSES:
        return ModuleSpec(full_name, LegacyModuleLoader(), is_package=is_package)
    return None


def _create_class(module_name: str, class_name: str) -> Any:
    if class_name in _PUBLIC_CLASSES:
        return getattr(import_module("rosenblatt"), class_name)
    field_names = _TUPLE_FIELDS.get(class_name) or _TUPLE_FIELDS.get(f"{module_name}.{class_name}")
    if field_names:
        return namedtuple(class_name, field_names, defaults=[None])  # In 0.2, `Units` lacked its last field.
    return type(class_name, (LegacyRecord,), {})


def convert_legacy_state(state: LegacyState, class_name: str) -> dict[str, Any]:
    """Return version 1 of the state of the public class `class_name`, given its pickled attributes."""
    if class_name == "Model":
        return _convert_model(state)
    if class_name == "Run":
        return _convert_run(state)
    converters = _ESTIMATOR_CONVERTERS[class_name]
    attributes = {name: value for name, value in state.items() if name not in converters}
    fit_state: dict[str, Any] = {}
    for name, convert in converters.items():
        if convert is not None and state.get(name) is not None:
            fit_state |= convert(state[name])
    return {"attributes": attributes, "fit": fit_state}


def _to_dicts(value: Any) -> Any:
    """Return `value` with each record and named tuple replaced by a dict of its fields."""
    if isinstance(value, LegacyRecord):
        return _to_dicts(vars(value))
    if hasattr(value, "_asdict"):
        return _to_dicts(value._asdict())
    if isinstance(value, dict):
        return {key: _to_dicts(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_to_dicts, value))
    return value


def _rename_keys(record: Any, **old_keys: str) -> dict[str, Any]:
    """Return the fields of `record` as a dict. Each keyword is a new key, and its value is the old key."""
    new_keys = {old_key: new_key for new_key, old_key in old_keys.items()}
    return {new_keys.get(key, key): value for key, value in _to_dicts(record).items()}


def _convert_stream(stream: Any) -> dict[str, Any]:
    learner = stream.learner
    weights = _to_dicts(learner.units)
    scaler = _rename_keys(
        learner.scaler,
        row_count="rows",
        weight_sum="weight",
        length_statistics="lengths",
        finalized_row_count="concluded",
        unscaled_mask="unscaled",
        scaled_norm="norm",
    )
    if hasattr(learner, "online"):
        _convert_0_2_stream(learner, weights, scaler)
    state = {
        "feature_count": learner.columns,
        "settings": vars(learner.settings),
        "class_weights": learner.class_weights,
        "class_counts": stream.counts,
        "mistake_count": stream.mistakes,
        "step_count": learner.t,
        "step_sizes": _to_dicts(learner.sizes),
        "scaler": scaler,
        "weights": weights,
        "pocket": _to_dicts(stream.pocket),
    }
    return {"stream": state, "are_parameters_applied": False}


def _convert_0_2_stream(learner: Any, weights: dict[str, Any], scaler: dict[str, Any]) -> None:
    """Convert `weights` and `scaler`, in place, to the array layout of release 0.3."""
    padded_column_count = (learner.columns // 16 + 2) * 16
    weights["weight_sums"] = weights["weight_sums"].reshape(-1, padded_column_count)
    identity_scaling = {
        "center": np.zeros(padded_column_count),
        "factor": np.ones(padded_column_count),
        "centered_indices": np.empty(0, np.int32),
    }
    scaler["scaling"] = scaler["scaling"] or identity_scaling
    if learner.settings.scale or learner.settings.margin != 0:  # Otherwise no column statistics are kept.
        weights["scaling"] = _to_dicts(learner.scaling) or copy.deepcopy(identity_scaling)
        scaler["moments"] = np.pad(scaler["moments"], ((0, 0), (0, padded_column_count - learner.columns)))


def _convert_checkpoint(packed: dict[str, Any]) -> dict[str, Any]:
    return {"checkpoint": _rename_keys(packed, step_count="t")}


def _convert_kernel(fields: dict[str, Any]) -> dict[str, Any]:
    return {"kernel": to_builtins(fields)}


def _convert_terms(terms: Any) -> Any:
    slopes = [{"input": index, "points": slope} for index, slope in terms.slopes.items()]
    return to_builtins(_to_dicts(terms) | {"slopes": slopes})


def _convert_matrix_model(model: Any) -> dict[str, Any]:
    state = {"terms": _convert_terms(model.terms), "binned_columns": model.inputs, "linear_columns": model.others}
    return {"matrix_model": state}


def _convert_items(items: list[Any]) -> dict[str, Any]:
    return {"items": [vars(item) for item in items]}


def _convert_unit(unit: Any) -> dict[str, Any]:
    return {"unit": {"weights": unit.weights, "bias": unit.bias, "names": unit.names}}


def _convert_pipeline(predictor: Any) -> dict[str, Any]:
    features = (*predictor.encoding.inputs, *predictor.encoding.bags)
    document = {
        "schema": _to_dicts(predictor.schema),
        "inputs": [_to_dicts(feature) | {"kind": _INPUT_KINDS[type(feature).__name__]} for feature in features],
        "kernel": _to_dicts(predictor.kernel),
        "estimated": predictor.estimated,
    }
    return {"pipeline": to_builtins(document) | _convert_terms(predictor.terms)}


def _convert_model(state: LegacyState) -> dict[str, Any]:
    summary = state["summary"]
    predictor = state["predictor"]
    validation_rows = getattr(summary, "held_out", None)  # A model read from a file omits fields that have a default.
    training_document = {
        "version": 3,
        "importance": state["shares"],
        "history": state["history"],
        "summary": _to_dicts(summary) | {"notes": _redact_notes(summary.notes, predictor)},
        "recipe": state["recipe"],
        "threshold": state["threshold"],
    }
    return {
        "document": to_builtins(_to_dicts(training_document)) | _convert_pipeline(predictor)["pipeline"],
        "mistake_cells": [mistake.cells for mistake in summary.mistakes],
        "held_out": None if validation_rows is None else _convert_scored_rows(validation_rows),
        "diagnostic_row_values": [{} for _ in summary.notes],
    }


def _convert_scored_rows(scored: Any) -> dict[str, Any]:
    unknown_indices = np.full(len(scored.codes), -1)  # Release 0.3 did not record each row's position.
    return _rename_keys(scored, class_indices="codes", sampling_keys="draws") | {"row_indices": unknown_indices}


def _redact_notes(notes: tuple[str, ...], predictor: Any) -> list[str]:
    """Remove the quoted cell values that the model does not store, as release 0.3 did when it wrote a file."""
    schema = predictor.schema
    stored_values = [*schema.layout.names, *schema.label.classes, *_MISSING_MARKERS]
    stored_values += [level for feature in predictor.encoding.inputs for level in getattr(feature, "levels", ())]
    stored_values += [value for column in schema.columns for value in getattr(column, "recurring", ())]
    allowed_quoted_values = set(map(quote_value, stored_values))
    return [
        re.sub(r'"[^"]*"', lambda match: match[0] if match[0] in allowed_quoted_values else '"…"', note)
        for note in notes
    ]


def _convert_tag_model(model: Any) -> dict[str, Any]:
    features = {"keys": model.keys, "templates": model.kinds, "names": model.names}
    weights = {"features": model.features, "tags": model.targets, "values": model.weights}
    return {"model": model._asdict() | {"features": features, "weights": weights}}


def _convert_tag_trainer(learner: Any) -> dict[str, Any]:
    state = {
        "templates": learner.templates,
        "tags": learner.tags,
        "observed_transitions": learner.seen,
        "feature_keys": learner.keys,
        "feature_templates": learner.kinds,
        "feature_names": learner.names,
        "candidate_keys": learner.index.keys[1 : learner.index.count],
        "candidate_counts": learner.tallies[: learner.index.count],
        "sentence_fingerprints": learner.met,
        "sentence_count": learner.sentences,
        "random_state": learner.random.bit_generator.state,
        "weights": _to_dicts(learner.weights),
    }
    return {"trainer": state}


def _convert_read_options(read_options: dict[str, Any]) -> dict[str, Any]:
    return {"read_options": read_options}


def _convert_run(state: LegacyState) -> dict[str, Any]:
    history = state["_history"]
    history_state = _rename_keys(
        history,
        updated_rows="rows",
        checkpoints="saved",
        computed_update_count="learned",
        is_exact="exact",
        is_pass_limit_reached="out_of_passes",
    )
    problem = _rename_keys(history.problem, scaled_rows="Z", class_indices="codes", initial_weights="start")
    history_state["problem"] = problem | problem["settings"]
    is_delta = hasattr(history, "outcome")
    history_state["delta_rule"] = {"weights": history.path, "outcome": history.outcome} if is_delta else None
    return state | {"exact_X": state["as_written"], "class_indices": state["codes"], "history": history_state}


# For each estimator, the converter of each attribute that is not kept as it is. None discards a cache.
_ESTIMATOR_CONVERTERS: dict[str, dict[str, Callable[[Any], dict[str, Any]] | None]] = {
    "Perceptron": {"_stream": _convert_stream, "_packed": _convert_checkpoint, "_used": None},
    "KernelPerceptron": {"_fields": _convert_kernel},
    "GatePerceptron": {"_terms": _convert_matrix_model},
    "PointsPerceptron": {"_terms": _convert_matrix_model, "items_": _convert_items, "unit_": _convert_unit},
    "TableEncoder": {"_line": _convert_pipeline},
    "Tagger": {
        "reading_": _convert_read_options,
        "_model": _convert_tag_model,
        "_learner": _convert_tag_trainer,
        "_decoder": None,
    },
}
