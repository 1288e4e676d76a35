"""The options of `train`, and their validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np

from rosenblatt.data.schema.column_options import ColumnReferences, ColumnSelection
from rosenblatt.data.schema.columns import ColumnRole
from rosenblatt.data.schema.labels import ClassLabel
from rosenblatt.data.table import ReadOptions
from rosenblatt.errors import DataError, suggest_name
from rosenblatt.gam.fitting import resolve_max_interactions
from rosenblatt.gam.monotone import parse_monotone_option
from rosenblatt.gam.points_card import check_item_count
from rosenblatt.gam.scorecard import validate_scorecard_option
from rosenblatt.message_templates import OptionName, OptionReference
from rosenblatt.model.scoring.pipeline import ModelConfig
from rosenblatt.perceptron.settings import ClassWeight, KernelConfig, PerceptronConfig
from rosenblatt.utils.validation import check_integer_option, check_option, is_finite_number

_ROLES_BY_KEYWORD: dict[str, ColumnRole] = {
    "number": "number",
    "category": "category",
    "list": "list",
    "text": "text",
    "date": "date",
    "ignore": "left out",
}
# These fields of `PerceptronConfig` apply to every learner, so they do not select the perceptron.
_SHARED_PERCEPTRON_KEYWORDS = {"seed", "n_jobs"}


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """The validated arguments of `rb.train` and `rosenblatt train`.

    Each field that defaults to None is a keyword of `rb.train`, and holds the caller's value.
    Columns are names, or positions from 1.
    """

    target: str | int | None = None
    columns: ColumnReferences | None = None
    positive: ClassLabel | None = None
    threshold: float | None = None
    class_weight: ClassWeight = None
    weight: str | int | None = None
    group: str | int | None = None
    time: str | int | None = None
    gates: int | None = None
    interactions: int | None = None
    codes: Mapping[Any, Any] | None = None
    points: int | None = None
    scorecard: Sequence[float] | None = None
    monotone: Mapping[Any, str] | None = None
    min_rows: int | None = None
    kernel: str | None = None
    stream: bool | None = None
    cluster: str | None = None

    # `from_keywords` collects the remaining keywords into these fields.
    roles: Mapping[ColumnRole, ColumnReferences] = field(default_factory=dict)
    read_options: ReadOptions = field(default_factory=ReadOptions)
    perceptron_config: PerceptronConfig = field(default_factory=PerceptronConfig)
    kernel_config: KernelConfig | None = field(default_factory=lambda: None)
    has_perceptron_options: bool = False

    @classmethod
    def list_keywords(cls) -> list[str]:
        """Return the names of the fields that are keywords of `rb.train`, in order."""
        return [option.name for option in fields(cls) if option.default is None]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Return the options for the keyword arguments of `rb.train`. An unknown keyword raises `TypeError`."""
        read_names = _get_field_names(ReadOptions)
        perceptron_names = _get_field_names(PerceptronConfig)
        kernel_names = _get_field_names(KernelConfig) - {"name"}
        known_names = {*cls.list_keywords(), *_ROLES_BY_KEYWORD, *read_names, *perceptron_names, *kernel_names}
        if unknown_names := sorted(keywords.keys() - known_names):
            hint = suggest_name(unknown_names[0], known_names | {"data", "progress"})
            raise TypeError(f"train() has no option {unknown_names[0]!r}.{hint}")

        def select_keywords(names: set[str]) -> dict[str, Any]:
            return {name: value for name, value in keywords.items() if name in names}

        kernel = keywords.get("kernel")
        kernel_keywords = select_keywords(kernel_names)
        if kernel_keywords and kernel is None:
            remedy = OptionReference("kernel", "rbf")
            raise DataError(t"{OptionReference(min(kernel_keywords))} is for kernel models. Add {remedy}.")
        perceptron_keywords = select_keywords(perceptron_names)
        perceptron_keywords.setdefault("n_jobs", -1)
        perceptron_only_names = perceptron_names - _SHARED_PERCEPTRON_KEYWORDS
        return cls(
            **select_keywords(set(cls.list_keywords())),
            roles={role: keywords[name] for name, role in _ROLES_BY_KEYWORD.items() if name in keywords},
            kernel_config=KernelConfig(kernel, **kernel_keywords) if kernel else None,
            read_options=ReadOptions(**select_keywords(read_names)),
            perceptron_config=PerceptronConfig(**perceptron_keywords),
            has_perceptron_options=any(keywords.get(name) is not None for name in perceptron_only_names),
        )

    def __post_init__(self) -> None:
        if self.min_rows is not None:
            check_integer_option("min_rows", self.min_rows, minimum=1)
        if self.kernel is not None and (self.stream or self.cluster or self.requests_interactions):
            raise DataError("A kernel model is trained in memory, with no gates, stream or cluster.")
        # The properties parse these values. Parsing them here reports an error before the table is read.
        resolve_max_interactions(self.gates, self.interactions)
        _parse_codes_option(self.codes)
        if self.scorecard is not None:
            validate_scorecard_option(self.scorecard)
        parse_monotone_option(self.monotone)
        self._check_card_options()
        if self.monotone and self.kernel:
            raise DataError(t"A kernel model does not support {OptionName('monotone')}. Omit one of them.")

    @property
    def column_selection(self) -> ColumnSelection:
        auxiliary_columns = tuple(column for column in (self.weight, self.group) if column is not None)
        return ColumnSelection(self.target, self.columns, self.roles, auxiliary_columns, self.positive)

    @property
    def use_perceptron(self) -> bool:
        """Whether the perceptron fits the model, instead of the additive model's solver."""
        return self.gates == 0 or self.has_perceptron_options or self.kernel is not None

    @property
    def requests_interactions(self) -> bool:
        return bool(self.gates or self.interactions)

    @property
    def max_interaction_count(self) -> int:
        return resolve_max_interactions(self.gates, self.interactions)

    @property
    def min_support(self) -> int:
        """`min_rows`, or its default."""
        return self.min_rows or ModelConfig.min_rows

    @property
    def special_values(self) -> dict[str | int, tuple[float, ...]]:
        """`codes`, as a tuple of numbers for each column."""
        return _parse_codes_option(self.codes)

    @property
    def monotone_directions(self) -> dict[str | int, int]:
        """`monotone`, with 1 for increasing and -1 for decreasing."""
        return parse_monotone_option(self.monotone)

    @property
    def scorecard_scaling(self) -> tuple[float, float, float] | None:
        """`scorecard`, as a base score, its odds, and the points that double the odds."""
        return None if self.scorecard is None else validate_scorecard_option(self.scorecard)

    def _check_card_options(self) -> None:
        points_name = OptionName("points")
        scorecard_name = OptionName("scorecard")
        has_scorecard = self.scorecard is not None
        if self.points is not None:
            check_item_count("points", self.points)
        if self.points and has_scorecard:
            raise DataError(t"{points_name} and {scorecard_name} make different cards. Choose one.")
        if (self.points or has_scorecard) and (self.use_perceptron or self.requests_interactions):
            raise DataError(
                t"{points_name if self.points else scorecard_name} makes a card, which takes no gate, kernel or "
                t"perceptron options. Remove them."
            )


def _get_field_names(dataclass_type: type[Any]) -> set[str]:
    return {option.name for option in fields(dataclass_type)}


def _parse_codes_option(codes: Mapping[Any, Any] | None) -> dict[str | int, tuple[float, ...]]:
    expected = 'numbers by column, as in {"bureau": [-7, -8]}'
    check_option("codes", codes, isinstance(codes, Mapping | None), expected)
    special_values = {column: tuple(np.ravel(values).tolist()) for column, values in (codes or {}).items()}
    is_valid = all(is_finite_number(value) for values in special_values.values() for value in values)
    check_option("codes", codes, is_valid, expected)
    return special_values
