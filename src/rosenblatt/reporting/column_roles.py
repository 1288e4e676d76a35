"""Descriptions of each column's role in a model."""

from collections import Counter
from itertools import compress

from rosenblatt.data.schema.columns import ExclusionReason
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.utils.text import pluralize


def describe_column_roles(model: TrainedModel) -> dict[str, str]:
    """Return each column's role with its details, such as "category (3 values)"."""
    suffixes = _format_details(model)
    return {name: role + suffixes[name] for name, role in model.roles.items()}


def group_columns_by_role(model: TrainedModel) -> dict[str, list[tuple[str, str]]]:
    """Return, for each role, the name of each column and the suffix with its details."""
    suffixes = _format_details(model)
    groups: dict[str, list[tuple[str, str]]] = {}
    for column in model.schema.columns:
        if column.exclusion_reason == ExclusionReason.NOT_ON_CARD:
            groups.setdefault(column.exclusion_reason, []).append((column.name, ""))
        else:
            groups.setdefault(column.role, []).append((column.name, suffixes[column.name]))
    return groups


def _format_details(model: TrainedModel) -> dict[str, str]:
    """Return each column's details as a suffix in parentheses, or an empty string."""
    suffixes = {}
    for name, details in _collect_details(model).items():
        text = ", ".join(dict.fromkeys(filter(None, details)))
        suffixes[name] = f" ({text})" if text else ""
    return suffixes


def _collect_details(model: TrainedModel) -> dict[str, list[str]]:
    encoder = model.predictor.encoder
    additive_model = model.predictor.additive_model
    details = {column.name: column.type.list_details(column) for column in model.schema.columns}
    for column in model.schema.used_columns:
        details[column.name] = [f"in {column.time_unit}"] if column.time_unit else []
    used_indices = set(additive_model.used_feature_indices)
    list_value_counts = Counter[str]()
    for feature_index, (feature, bins) in enumerate(zip(encoder.features, additive_model.bins, strict=True)):
        column_details = details[feature.column]
        if feature.type.is_categorical:
            seen_levels = list(compress(feature.levels, bins.row_counts.tolist())) or feature.levels
            column_details.append(pluralize(sum(1 for level in seen_levels if level), "value"))
            if bins.row_counts[-1]:
                column_details.append("and rare ones")
            if "" in seen_levels:
                column_details.append("some missing")
        elif feature.type.is_number and bins.row_counts[-1]:
            column_details.append("some missing")
        elif feature.type.is_list:
            list_value_counts[feature.column] += 1
        elif feature.type.is_date and feature_index in used_indices:
            for name in feature.source_columns:
                details[name].append(feature.component)  # type: ignore[union-attr]
    for sparse_feature in encoder.sparse_features:
        if sparse_feature.type.is_text:
            details[sparse_feature.column].append(pluralize(len(sparse_feature.vocabulary), "term"))
        elif sparse_feature.type.is_list:
            list_value_counts[sparse_feature.column] += len(sparse_feature.vocabulary)
    for name, value_count in list_value_counts.items():
        details[name].append(pluralize(value_count, "value"))
    return details
