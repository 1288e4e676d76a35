"""Export of a model as one SELECT, with CTEs for the parsed columns, features, grid indices and scores."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, count

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.gam.additive_model import BinnedTerm
from rosenblatt.model.export.dialects import DIALECTS, SqlDialect, quote_identifier
from rosenblatt.model.export.sql_builder import (
    CteBuilder,
    SqlLines,
    add_alias,
    build_case_expression,
    build_sum_expression,
    format_addend,
)
from rosenblatt.model.export.sql_inputs import SqlFeatureTranslator
from rosenblatt.model.export.sql_reasons import SqlReasonBuilder
from rosenblatt.model.export.support import check_exportable, describe_numeric_unit
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.utils.text import format_list, quote_value
from rosenblatt.utils.validation import check_choice_option, check_option
from rosenblatt.version import __version__

_MAX_EXPONENT = 700  # PostgreSQL's exp raises an error on overflow and underflow.
_DELIMITED_IDENTIFIER_PATTERN = r'"(?:[^"]|"")+"'
_NAME_COMPONENT_PATTERN = rf"{_DELIMITED_IDENTIFIER_PATTERN}(?=\.|\Z)|[^.]+"


def export_sql(
    model: TrainedModel, dialect: str, table: str, copy: str | Iterable[str], reason_count: int, is_adverse_only: bool
) -> str:
    """Return the query of `Model.to_sql`, which describes the parameters."""
    check_choice_option("dialect", dialect, *DIALECTS)
    check_exportable(model, "SQL", supports_tokens_in_numbers=True)
    model.check_reason_options(reason_count, is_adverse_only)
    if reason_count and len(model.classes) > 2:
        raise DataError("SQL gives reasons for two classes only. For more, use predict.")
    builder = _QueryBuilder(model, DIALECTS[dialect], _parse_table_name(table), _parse_copied_columns(model, copy))
    return "\n".join(builder.build_lines(reason_count=reason_count, is_adverse_only=is_adverse_only)) + "\n"


def _parse_copied_columns(model: TrainedModel, copy: str | Iterable[str]) -> list[str]:
    """Return the distinct names in `copy`. An entry is split at commas, unless it is a column of the training table."""
    names = []
    for entry in [copy] if isinstance(copy, str) else map(str, copy):
        if entry in model.schema.layout.column_names:
            names.append(entry)
        else:
            names += [name.strip() for name in entry.split(",")]
    return list(dict.fromkeys(names))


def _parse_table_name(table: str) -> list[str]:
    """Split a qualified name such as sales.customers. A component in double quotes may contain a dot."""
    components: list[str] = re.findall(_NAME_COMPONENT_PATTERN, table) if isinstance(table, str) else []
    check_option("table", table, bool(components) and ".".join(components) == table, "a name, or schema.name")
    return [
        component[1:-1].replace('""', '"') if re.fullmatch(_DELIMITED_IDENTIFIER_PATTERN, component) else component
        for component in components
    ]


def _check_distinct_identifiers(names: Iterable[str], dialect: SqlDialect) -> None:
    names_by_key: dict[bytes, str] = {}
    for name in names:
        first_name = names_by_key.setdefault(dialect.normalize_identifier(name), name)
        if first_name != name:
            raise DataError(
                f"To {dialect.display_name}, the columns {format_list([first_name, name])} have the same "
                "name. Rename one, and train again."
            )


class _QueryBuilder:
    def __init__(
        self, model: TrainedModel, dialect: SqlDialect, table_path: list[str], copied_columns: list[str]
    ) -> None:
        self._model = model
        self._dialect = dialect
        self._additive_model = model.predictor.additive_model
        self._ctes = CteBuilder(dialect, table_path)
        features = model.predictor.encoder.features
        used_indices = self._additive_model.used_feature_indices
        source_names = {name for index in used_indices for name in features[index].source_columns}
        columns = [column for column in model.schema.used_columns if column.name in source_names]
        _check_distinct_identifiers((column.name for column in columns), dialect)
        self._translator = SqlFeatureTranslator(dialect, columns, self._ctes.make_alias)
        self._copied_aliases = {name: self._ctes.make_alias(name) for name in copied_columns}
        self._sql_features = {
            index: self._translator.translate_feature(features[index], self._additive_model.bins[index])
            for index in used_indices
        }
        self._grid_indices: list[SqlLines] = []  # for each interaction term, the row's flat index in its grid

    def build_lines(self, reason_count: int, *, is_adverse_only: bool) -> SqlLines:
        self._add_inputs_cte()
        self._add_features_cte()
        self._add_grid_indices_cte()
        if len(self._model.classes) > 2:
            outputs = self._build_multiclass_outputs()
        elif reason_count:
            reasons = SqlReasonBuilder(self._ctes, self._model.predictor, is_adverse_only=is_adverse_only)
            contributions = reasons.build_contribution_columns(self._sql_features, self._build_term_lookup)
            outputs = self._build_binary_outputs(contributions)
            outputs |= reasons.build_ranked_outputs(reason_count)
        else:
            outputs = self._build_binary_outputs(extra_items=[])
        if conflicts := [name for name in self._copied_aliases if name.lower() in outputs]:
            raise DataError(f"{quote_value(conflicts[0])} cannot be copied: the output has such a column.")
        copied_items = [add_alias([alias], quote_identifier(name)) for name, alias in self._copied_aliases.items()]
        output_items = [add_alias(expression, name) for name, expression in outputs.items()]
        return [*self._build_header(), *self._ctes.build_query([*copied_items, *output_items])]

    def _build_header(self) -> SqlLines:
        classes = self._model.classes
        dialect = self._dialect
        scored_class = "the class predicted" if len(classes) > 2 else quote_value(classes[-1])
        comments = [
            f"Predicts {quote_value(self._model.label.name)}. The score and probability are of {scored_class}.",
            f"Written for {dialect.display_name} by rosenblatt {__version__}.",
        ]
        if dialect.header_comment:
            comments.append(dialect.header_comment)
        if dialect.optimization_fence:
            comments.append(f"{dialect.optimization_fence} prevents each CTE from being evaluated repeatedly.")
        return [f"-- {comment}" for comment in comments]

    def _add_inputs_cte(self) -> None:
        # Without the qualifier t, SQLite would read the name of an absent column as a string literal.
        items = [[f"t.{quote_identifier(name)} AS {alias}"] for name, alias in self._copied_aliases.items()]
        for column in self._translator.columns.values():
            expressions = self._translator.translate_column(column, f"t.{quote_identifier(column.name)}")
            unit = describe_numeric_unit(column)
            comments = [f"-- {unit}"] if unit else []
            items += [[*comments, f"{expression} AS {alias}"] for alias, expression in expressions.items()]
        comment = "Numbers as doubles, dates as seconds since 1970 in UTC, and categories as text."
        self._ctes.add_cte("inputs", comment, items)

    def _add_features_cte(self) -> None:
        items = [add_alias(feature.expression, feature.name) for feature in self._sql_features.values()]
        comment = "The model's features. An unseen category is NULL."
        self._ctes.add_cte("features", comment, [*self._get_copied_items(), *items])

    def _add_grid_indices_cte(self) -> None:
        """Compute each interaction's grid index. Past the dialect's column limit, the expression is inlined instead."""
        features = self._model.predictor.encoder.features
        inherited_column_count = len(self._copied_aliases) + len(self._sql_features)
        items = [["*"]]
        for number, term in enumerate(self._additive_model.interactions, start=1):
            expression = self._build_grid_index(term)
            if inherited_column_count + len(items) > self._dialect.max_column_count:
                self._grid_indices.append(["(", *expression, ")"])
                continue
            feature_names = ", ".join(features[index].name for index in term.feature_indices)
            alias = self._ctes.make_alias(f"{'gate' if term.is_rule else 'pair'} {number}: {feature_names}")
            self._grid_indices.append([alias])
            items.append(add_alias(expression, alias))
        if self._grid_indices:
            self._ctes.add_cte("cells", "The row's index in the grid of each pair and gate.", items)

    def _build_grid_index(self, term: BinnedTerm) -> SqlLines:
        """Return an expression for the row-major index into the coefficients of `term`."""
        offsets = []
        stride = term.row_counts.size
        for feature_index, grid_indices, axis_size in zip(
            term.feature_indices, term.bin_to_grid, term.row_counts.shape, strict=True
        ):
            stride //= axis_size
            offsets_by_bin = [str(grid_index * stride) for grid_index in grid_indices.tolist()]
            offsets.append(self._sql_features[feature_index].build_bin_lookup(offsets_by_bin))
        return [*offsets[0], *chain.from_iterable(map(format_addend, offsets[1:]))]

    def _add_scores_cte(self, aliases: Sequence[str], extra_items: list[SqlLines]) -> None:
        items = [add_alias(self._build_score(output_index), alias) for output_index, alias in enumerate(aliases)]
        comment = "The intercept, plus the contribution of each feature, pair and gate."
        self._ctes.add_cte("scores", comment, [*self._get_copied_items(), *items, *extra_items])

    def _build_score(self, output_index: int) -> SqlLines:
        additive_model = self._additive_model
        summands = [
            self._sql_features[feature_index].build_linear_term(slope[output_index])
            for feature_index, slope in additive_model.slopes.items()
        ]
        for term in (*additive_model.main_effects.values(), *additive_model.interactions):
            summands.append(self._build_term_lookup(term, term.flat_coefficients[:, output_index]))
        intercept = self._dialect.format_double_literal(additive_model.intercept[output_index])
        return build_sum_expression(intercept, summands)

    def _build_term_lookup(self, term: BinnedTerm, values: Floats) -> SqlLines:
        """Return an expression that selects from `values`, which has one entry for each flat grid index of `term`."""
        literals = list(map(self._dialect.format_double_literal, values.tolist()))
        if len(term.feature_indices) > 1:
            grid_index = self._grid_indices[self._additive_model.interactions.index(term)]
            return build_case_expression(grid_index, count(), literals)
        literals_by_bin = [literals[index] for index in term.bin_to_grid[0].tolist()]
        return self._sql_features[term.feature_indices[0]].build_bin_lookup(literals_by_bin)

    def _build_binary_outputs(self, extra_items: list[SqlLines]) -> dict[str, SqlLines]:
        """Add the score CTEs, with `extra_items` as further columns, and return the outputs by name."""
        dialect = self._dialect
        card_outputs = {}
        if scale := self._additive_model.scale:
            total = self._ctes.make_alias("total")
            self._add_scores_cte([total], extra_items)
            offset = dialect.format_double_literal(scale.offset)
            factor = dialect.format_double_literal(scale.factor)
            self._ctes.add_cte(
                "odds", "The log odds of the total.", [["*"], [f"{offset} + {factor} * {total} AS score"]]
            )
            card_outputs["points"] = [f"CAST({total} AS bigint)"]
        else:
            self._add_scores_cte(["score"], extra_items)
        clipped_score = f"{dialect.min_function}({dialect.max_function}(score, -{_MAX_EXPONENT}), {_MAX_EXPONENT})"
        probability = f"1 / (1 + exp(-{clipped_score}))"
        threshold = self._model.threshold
        is_positive = (
            "score > 0" if threshold is None else f"{probability} >= {dialect.format_float_literal(threshold)}"
        )
        negative_class, positive_class = map(dialect.format_class_literal, self._model.classes)
        prediction = f"CASE WHEN {is_positive} THEN {positive_class} ELSE {negative_class} END"
        return {"prediction": [prediction], "score": ["score"], "probability": [probability], **card_outputs}

    def _build_multiclass_outputs(self) -> dict[str, SqlLines]:
        """Add the score CTEs, and return the outputs by name: the argmax, its score and its softmax probability."""
        dialect = self._dialect
        classes = self._model.classes
        aliases = [self._ctes.make_alias(f"score of {label}") for label in classes]
        self._add_scores_cte(aliases, extra_items=[])
        max_score = add_alias([self._ctes.build_max_expression(aliases)], "score")
        items = [*self._get_copied_items(), *([alias] for alias in aliases), max_score]
        self._ctes.add_cte("best", "The highest score. A tie goes to the first class.", items)
        branches = [
            f"  WHEN {alias} THEN {dialect.format_class_literal(label)}"
            for alias, label in zip(aliases, classes, strict=True)
        ]
        exponentials = [[f"exp({dialect.max_function}({alias} - score, -{_MAX_EXPONENT}))"] for alias in aliases]
        return {
            "prediction": ["CASE score", *branches, "END"],
            "score": ["score"],
            "probability": [*build_sum_expression("1 / (0", exponentials), ")"],
        }

    def _get_copied_items(self) -> list[SqlLines]:
        return [[alias] for alias in self._copied_aliases.values()]
