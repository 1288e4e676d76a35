"""Threshold conditions, and the base class of the estimators whose terms are such conditions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rosenblatt.errors import DataError, suggest_name
from rosenblatt.estimators.base import BasePerceptron
from rosenblatt.gam.bins import restore_decimal_edge
from rosenblatt.gam.monotone import parse_monotone_option
from rosenblatt.logic.decimals import format_number
from rosenblatt.logic.inputs import make_default_names
from rosenblatt.utils.text import escape_control_characters


@dataclass(frozen=True)
class ThresholdCondition:
    """`x[feature] >= threshold` if `above`, and otherwise `x[feature] < threshold`."""

    feature: int
    threshold: float
    above: bool

    def format(self, names: Sequence[str]) -> str:
        threshold = format_number(restore_decimal_edge(self.threshold))
        return f"{names[self.feature]} {'≥' if self.above else '<'} {threshold}"


@dataclass(frozen=True, repr=False)
class NamedThresholdCondition(ThresholdCondition):
    """A condition whose repr uses its feature's name."""

    names: Sequence[str] = field(compare=False)

    def __repr__(self) -> str:
        return escape_control_characters(self.format(self.names))


class BaseAdditiveClassifier(BasePerceptron):
    def _get_feature_names(self) -> Sequence[str]:
        return list(getattr(self, "feature_names_in_", ())) or make_default_names(self.n_features_in_)

    def _parse_monotone_constraints(self, class_count: int) -> dict[int, int]:
        """Return `monotone` as a dict from feature index to 1 (increasing) or -1 (decreasing)."""
        if not (signs := parse_monotone_option(self.monotone)):
            return {}
        if class_count > 2:
            raise DataError(f"monotone is for two classes, and y has {class_count:,}.")
        names = self._get_feature_names()
        index_by_key = {key: index for index, name in enumerate(names) for key in (index, name)}
        for key in signs.keys() - index_by_key.keys():
            raise DataError(
                f"monotone names {key!r}, which is neither a column name nor an index from 0 to "
                f"{len(names) - 1}.{suggest_name(str(key), names)}"
            )
        return {index_by_key[key]: sign for key, sign in signs.items()}
