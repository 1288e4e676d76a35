"""The stored form of a tagger's model, in its file and in a pickle. docs/model-file.md describes the format."""

from typing import Any, Self

import numpy as np

from rosenblatt.core.structs import StoredStruct
from rosenblatt.tagging.sentences import MAX_TAGS, MAX_TOKEN_COLUMNS
from rosenblatt.tagging.tagger_model import TaggerModel
from rosenblatt.tagging.templates import WINDOW_RADIUS, WORD_PROPERTIES

_MAX_TEMPLATES = 1000


class StoredTaggerParameters(StoredStruct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_iter: int
    margin: int | float
    dropout: int | float
    min_rows: int
    random_state: int | None


class StoredTaggerOptions(StoredStruct, frozen=True, kw_only=True):
    """A tagger's options, stored at the top level of the file's document with the fields of `StoredTagModel`."""

    parameters: StoredTaggerParameters
    reading: dict[str, dict[str, str]]


class StoredTagFeatures(StoredStruct, frozen=True, kw_only=True):
    keys: np.ndarray
    templates: np.ndarray
    names: str


class StoredTagWeights(StoredStruct, frozen=True, kw_only=True):
    features: np.ndarray
    tags: np.ndarray
    values: np.ndarray


class StoredTagModel(StoredStruct, frozen=True, kw_only=True):
    templates: np.ndarray
    tags: tuple[str | int, ...]
    transitions: np.ndarray
    seen: np.ndarray
    features: StoredTagFeatures
    weights: StoredTagWeights

    @classmethod
    def from_model(cls, model: TaggerModel) -> Self:
        return cls(
            templates=model.templates,
            tags=model.tags,
            transitions=model.transitions,
            seen=model.observed_transitions,
            features=StoredTagFeatures(
                keys=model.feature_keys, templates=model.feature_templates, names=model.feature_names
            ),
            weights=StoredTagWeights(
                features=model.weight_feature_ids, tags=model.weight_tag_ids, values=model.weights
            ),
        )

    def to_model(self) -> TaggerModel:
        return TaggerModel(
            templates=np.array(self.templates),  # Compiled code needs a writable array.
            tags=self.tags,
            transitions=self.transitions,
            observed_transitions=self.seen,
            feature_keys=self.features.keys,
            feature_templates=self.features.templates,
            feature_names=self.features.names,
            weight_feature_ids=self.weights.features,
            weight_tag_ids=self.weights.tags,
            weights=self.weights.values,
        )

    def validate(self) -> None:
        """Raise `ValueError` on a wrong type, shape or index, which compiled code would not detect."""
        _check_templates(self.templates)
        is_homogeneous = set(map(type, self.tags)) in ({str}, {int})
        if not (is_homogeneous and len(set(self.tags)) == len(self.tags) <= MAX_TAGS):
            raise ValueError("the tags are not distinct strings or integers")

        state_count = len(self.tags) + 1  # Tag 0 is the sentence boundary.
        _check_array(self.transitions, np.float32, (state_count, state_count))
        _check_array(self.seen, np.int32, (len(self.seen), 2), range(state_count))

        feature_count = self.features.names.count("\n")
        _check_array(self.features.keys, np.uint64, (feature_count,))
        _check_array(self.features.templates, np.int32, (feature_count,), range(len(self.templates)))

        weight_count = len(self.weights.values)
        _check_array(self.weights.features, np.int32, (weight_count,), range(1, feature_count + 1))
        _check_array(self.weights.tags, np.int32, (weight_count,), range(1, state_count))
        _check_array(self.weights.values, np.float32, (weight_count,))


def _check_templates(templates: np.ndarray) -> None:
    """Validate `templates`, of shape (n_templates, 2, 3): two components of (property, offset, column)."""
    _check_array(templates, np.int64, (len(templates), 2, 3))
    _check_range(templates[..., 0], range(len(WORD_PROPERTIES)))
    _check_range(templates[..., 1], range(-WINDOW_RADIUS, WINDOW_RADIUS + 1))
    _check_range(templates[..., 2], range(MAX_TOKEN_COLUMNS))
    is_paired = (templates[:, 1, 0] != 0).tolist()
    if is_paired != sorted(is_paired) or all(is_paired) or len(templates) > _MAX_TEMPLATES:
        raise ValueError("the templates exceed the limit, or are out of order")


def _check_array(array: np.ndarray, dtype: Any, shape: tuple[int, ...], value_range: range | None = None) -> None:
    if array.dtype != dtype or array.shape != shape:
        raise ValueError("an array has the wrong type or shape")
    if value_range is not None:
        _check_range(array, value_range)


def _check_range(array: np.ndarray, value_range: range) -> None:
    if array.size and not value_range.start <= array.min() <= array.max() < value_range.stop:
        raise ValueError("an index is out of range")
