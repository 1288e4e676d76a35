"""The arrays of a fitted tagger."""

from typing import NamedTuple

import numpy as np

from rosenblatt.core.arrays import Integers, Reals
from rosenblatt.tagging.sentences import Tag
from rosenblatt.tagging.spans import mask_forbidden_transitions
from rosenblatt.tagging.templates import format_feature


class TaggerModel(NamedTuple):
    """Templates, features and averaged weights. Tag and feature IDs start at 1, and tag 0 is the sentence boundary."""

    templates: Integers
    tags: tuple[Tag, ...] = ()
    transitions: Reals = np.zeros((1, 1), np.float32)  # Indexed by [tag, next tag].
    observed_transitions: Integers = np.zeros((0, 2), np.int32)  # The (tag, next tag) pairs in the training data.
    # One item per feature:
    feature_keys: Integers = np.zeros(0, np.uint64)
    feature_templates: Integers = np.zeros(0, np.int32)  # Indices into `templates`.
    feature_names: str = ""  # One line of tab-separated property values per feature.
    # One item per nonzero weight, in coordinate format:
    weight_feature_ids: Integers = np.zeros(0, np.int32)
    weight_tag_ids: Integers = np.zeros(0, np.int32)
    weights: Reals = np.zeros(0, np.float32)

    @property
    def column_count(self) -> int:
        return 1 + int(self.templates[..., 2].max())

    def get_top_features(self, max_count: int | None) -> dict[Tag, list[tuple[str, float]]]:
        """Return each tag's `max_count` largest positive weights, or all if None, as (description, weight)."""
        feature_names = self.feature_names.split("\n")
        top_features = {}
        for tag_id, tag in enumerate(self.tags, 1):
            positive_indices = np.flatnonzero((self.weight_tag_ids == tag_id) & (self.weights > 0))
            top_indices = positive_indices[np.argsort(-self.weights[positive_indices], kind="stable")[:max_count]]
            descriptions = [
                format_feature(self.templates[self.feature_templates[feature_index]], feature_names[feature_index])
                for feature_index in self.weight_feature_ids[top_indices] - 1
            ]
            top_features[tag] = list(zip(descriptions, self.weights[top_indices].tolist(), strict=True))
        return top_features

    def get_allowed_transitions(self) -> dict[Tag | None, dict[Tag | None, float]]:
        """Return the weights of the allowed transitions, by tag and next tag. None is the sentence boundary."""
        states = [None, *self.tags]
        is_allowed = ~mask_forbidden_transitions(self.tags, self.observed_transitions)
        is_allowed[0, 0] = False
        return {
            state: {states[next_id]: float(row_weights[next_id]) for next_id in np.flatnonzero(row_mask)}
            for state, row_weights, row_mask in zip(states, self.transitions, is_allowed, strict=True)
        }
