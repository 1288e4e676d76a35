"""The SQL for each row's largest contributions, as `predict --explain` reports them."""

from collections.abc import Callable, Mapping
from itertools import count

from rosenblatt.core.arrays import Floats
from rosenblatt.gam.additive_model import BinnedTerm
from rosenblatt.model.export.sql_builder import (
    CteBuilder,
    SqlLines,
    add_alias,
    build_case_expression,
    build_sum_expression,
)
from rosenblatt.model.export.sql_inputs import SqlFeature
from rosenblatt.model.scoring.pipeline import MIN_REASON_CONTRIBUTION, Predictor
from rosenblatt.model.term_descriptions import format_bin_labels


class SqlReasonBuilder:
    """Ranks one candidate reason for each column or, if `is_adverse_only`, for each feature with its bin label."""

    def __init__(self, cte_builder: CteBuilder, predictor: Predictor, *, is_adverse_only: bool) -> None:
        self._ctes = cte_builder
        self._dialect = cte_builder.dialect
        self._predictor = predictor
        self._is_adverse_only = is_adverse_only
        # Each list has one entry for each candidate reason.
        self._name_literals: list[str] = []
        self._contribution_aliases: list[str] = []
        self._bin_label_aliases: list[str] = []

    def build_contribution_columns(
        self, features: Mapping[int, SqlFeature], build_term_lookup: Callable[[BinnedTerm, Floats], SqlLines]
    ) -> list[SqlLines]:
        """Return the select items for each candidate's contribution and bin label. `features` is keyed by index."""
        predictor = self._predictor
        additive_model = predictor.additive_model
        attributions = additive_model.compute_attributions()

        def build_summands(feature_index: int, fraction: float) -> list[SqlLines]:
            summands = []
            if feature_index in additive_model.slopes:
                summands.append(
                    features[feature_index].build_linear_term(fraction * additive_model.slopes[feature_index][0])
                )
            for term, contributions in attributions[feature_index]:
                summands.append(build_term_lookup(term, fraction * contributions[:, 0]))
            return summands

        items = []
        if self._is_adverse_only:
            for feature_index in additive_model.used_feature_indices:
                name = predictor.encoder.features[feature_index].column
                items.append(self._add_candidate(name, build_summands(feature_index, fraction=1)))
                alias = self._ctes.make_alias(f"band of {name}")
                self._bin_label_aliases.append(alias)
                bin_labels = list(map(self._dialect.quote_string, format_bin_labels(predictor, feature_index)))
                items.append(add_alias(features[feature_index].build_bin_lookup(bin_labels), alias))
            return items
        source_columns = predictor.source_column_indices
        features_by_column = additive_model.group_features_by_column(source_columns)
        for column_index, name in enumerate(predictor.column_names):
            column_summands = []
            for feature_index in features_by_column.get(column_index, ()):
                column_summands += build_summands(feature_index, fraction=1 / len(source_columns[feature_index]))
            items.append(self._add_candidate(name, column_summands))
        return items

    def _add_candidate(self, name: str, summands: list[SqlLines]) -> SqlLines:
        """Register a candidate reason, and return the select item of its contribution."""
        alias = self._ctes.make_alias(f"part of {name}")
        self._name_literals.append(self._dialect.quote_string(name))
        self._contribution_aliases.append(alias)
        return add_alias(build_sum_expression(self._dialect.format_double_literal(0), summands), alias)

    def build_ranked_outputs(self, reason_count: int) -> dict[str, SqlLines]:
        """Add a CTE for each rank, which selects the largest remaining contribution, and return the outputs by name."""
        format_double = self._dialect.format_double_literal
        baseline = format_double(self._predictor.additive_model.baseline_scores[0])
        candidates_by_output = {"reason": self._name_literals}
        if self._is_adverse_only:
            candidates_by_output["band"] = self._bin_label_aliases
            sort_keys = self._contribution_aliases
            min_sort_key = format_double(MIN_REASON_CONTRIBUTION)
        else:
            sort_keys = [f"abs({alias})" for alias in self._contribution_aliases]
            min_sort_key = format_double(-0.5)  # below any absolute value, and above the -1 of a ranked candidate
        candidates_by_output["contribution"] = self._contribution_aliases

        outputs = {"base": [baseline]}
        remainder = [f"score - ({baseline})"]
        index_aliases: list[str] = []
        for rank in range(1, min(reason_count, len(sort_keys)) + 1):
            argmax = self._build_argmax(sort_keys, min_sort_key, excluded_indices=index_aliases)
            index_alias = self._ctes.make_alias(f"place {rank}")
            index_aliases.append(index_alias)
            self._ctes.add_cte(f"rank_{rank}", f"The index of reason {rank}.", [["*"], add_alias(argmax, index_alias)])
            for output_name, candidates in candidates_by_output.items():
                outputs[f"{output_name}_{rank}"] = build_case_expression([index_alias], count(), [*candidates, "NULL"])
            remainder += ["- coalesce(", *outputs[f"contribution_{rank}"], ", 0)"]
        return outputs | {"others": remainder}

    def _build_argmax(self, sort_keys: list[str], min_sort_key: str, excluded_indices: list[str]) -> SqlLines:
        """Return an expression for the first index of the largest key, or -1 if none exceeds `min_sort_key`."""
        excluded = ", ".join(["-1", *excluded_indices])
        masked_keys = [
            f"CASE WHEN {index} IN ({excluded}) THEN -1 ELSE {key} END" for index, key in enumerate(sort_keys)
        ]
        keys = [min_sort_key, *masked_keys]
        indices = [*map(str, range(-1, len(masked_keys))), "NULL"]
        return build_case_expression([self._ctes.build_max_expression(keys)], keys, indices)
