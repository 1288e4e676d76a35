"""The results of `Model.terms` and `Model.scorecards`: each term's design columns, with their linear weights."""

from dataclasses import dataclass

import numpy as np

from rosenblatt.gam.linear_features import compute_feature_statistics
from rosenblatt.model.scoring.pipeline import Predictor
from rosenblatt.model.term_descriptions import iter_linear_features
from rosenblatt.model.term_summary import LinearTermKind


@dataclass(frozen=True)
class LinearTerm:
    """A feature of the equivalent linear model, with its weight."""

    name: str
    weight: float  # in the data's units
    effect: float  # the change in score for one standard deviation of the feature
    rows: int | None  # the number of training rows on which it is nonzero, if known
    columns: tuple[str, ...]
    kind: LinearTermKind
    position: int  # its index in `Model.features`


@dataclass(frozen=True)
class ColumnSection:
    """The terms that depend on only one column."""

    column: str
    importance: float | None
    terms: list[LinearTerm]
    unlisted: int  # the number of omitted terms


@dataclass(frozen=True)
class Scorecard:
    sections: list[ColumnSection]  # by descending feature importance
    joint: list[LinearTerm]  # the terms of several columns, by descending absolute effect
    unlisted: int  # the number of omitted `joint` terms
    bias: float


def rank_linear_terms(predictor: Predictor, max_count: int | None) -> list[list[LinearTerm]]:
    """Return, for each output of an additive model, its nonzero terms by descending absolute effect."""
    features = list(iter_linear_features(predictor))
    _, standard_deviations, row_counts = compute_feature_statistics(predictor.additive_model)

    def build_term(index: int, weight: float) -> LinearTerm:
        return LinearTerm(
            name=features[index].name,
            weight=weight,
            effect=weight * float(standard_deviations[index]),
            rows=None if predictor.has_estimated_counts else round(row_counts[index]),
            columns=features[index].columns,
            kind=features[index].kind,
            position=index,
        )

    terms_by_output = []
    for weights in predictor.scorer.to_classifier().weights:
        order = np.argsort(-np.abs(weights * standard_deviations), kind="stable")
        top_indices = order[weights[order] != 0][:max_count].tolist()
        terms_by_output.append([build_term(index, float(weights[index])) for index in top_indices])
    return terms_by_output


def group_terms_by_column(
    terms: list[LinearTerm], importances: dict[str, float], bias: float, max_count: int | None
) -> Scorecard:
    """Group ranked `terms`, keeping `max_count` for each column and `max_count` of those with several columns."""
    terms_by_column: dict[str, list[LinearTerm]] = {name: [] for name in importances}
    joint_terms = []
    for term in terms:
        if len(term.columns) == 1:
            terms_by_column.setdefault(term.columns[0], []).append(term)
        else:
            joint_terms.append(term)
    sections = []
    for name, column_terms in terms_by_column.items():
        if column_terms:
            top_terms = sorted(column_terms[:max_count], key=lambda term: term.position)
            sections.append(ColumnSection(name, importances.get(name), top_terms, len(column_terms) - len(top_terms)))
    top_joint_terms = joint_terms[:max_count]
    return Scorecard(sections, top_joint_terms, len(joint_terms) - len(top_joint_terms), bias)
