"""The scoring pipeline: from parsed rows to scores, contributions and feature importances."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rosenblatt.core.arrays import Floats
from rosenblatt.core.classifiers import KernelModel
from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.data.features.values import ColumnBatch
from rosenblatt.data.schema.columns import ExclusionReason
from rosenblatt.data.schema.labels import LabelSpec
from rosenblatt.data.schema.schema import TableSchema
from rosenblatt.errors import DataError
from rosenblatt.gam.additive_model import AdditiveModel, BinIndices, FeatureBatch, compute_ablation_importances
from rosenblatt.message_templates import OptionName
from rosenblatt.model.scoring.scorers import AdditiveScorer, KernelScorer, Scorer
from rosenblatt.utils.text import format_list, quote_value

MIN_REASON_CONTRIBUTION = 1e-9  # A smaller contribution is rounding error.
_MIN_IMPORTANCE_ROW_COUNT = 50
_MAX_REASON_TOKEN_COUNT = 3


@dataclass(frozen=True)
class ModelConfig:
    """The training options that also apply to evaluation and updates."""

    min_rows: int = 3  # the support that a value needs to be stored in the model
    class_weights: tuple[float, ...] | None = None
    weight_column: str | None = None  # the column of sample weights
    mean_weight: float = 1.0  # Sample weights are divided by this.
    has_frequency_weights: bool = False  # whether the sample weights are row counts
    points: int | None = None  # the maximum number of items on a points card
    scorecard: tuple[float, float, float] | None = None  # base points, base odds, and points to double the odds
    monotone: dict[str, int] = field(default_factory=dict)  # by column: 1 for increasing, -1 for decreasing

    @property
    def is_card(self) -> bool:
        return bool(self.points or self.scorecard)

    def check_class_count(self, label: LabelSpec) -> None:
        """Raise `DataError` if an option needs two classes and `label` has more."""
        binary_options = [name for name in ("points", "scorecard", "monotone") if getattr(self, name)]
        if binary_options and len(label.classes) > 2:
            raise DataError(
                t"{OptionName(binary_options[0])} is for two classes, and {quote_value(label.name)} has "
                t"{len(label.classes):,}: {format_list(label.classes)}. Join them into two."
            )

    def get_monotone_constraints(self, encoder: FeatureEncoder) -> dict[int, int]:
        """Return `monotone`, keyed by feature index."""
        indices = {feature.name: index for index, feature in enumerate(encoder.features) if feature.type.is_number}
        return {indices[name]: sign for name, sign in self.monotone.items() if name in indices}


@dataclass(frozen=True, eq=False)
class Predictor:
    """A schema, a feature encoder and a scorer. With a `kernel`, `additive_model` only defines the design matrix."""

    schema: TableSchema
    encoder: FeatureEncoder
    additive_model: AdditiveModel
    kernel: KernelModel | None = None
    has_estimated_counts: bool = False  # whether the row counts of numeric bins are estimates

    @cached_property
    def scorer(self) -> Scorer:
        if self.kernel is None:
            return AdditiveScorer(self.additive_model, self.source_column_indices)
        return KernelScorer(self.kernel, self.additive_model, self.source_column_indices, len(self.column_names))

    @cached_property
    def column_names(self) -> list[str]:
        return [column.name for column in self.schema.used_columns]

    @cached_property
    def source_column_indices(self) -> list[list[int]]:
        """For each dense and then each sparse feature, the indices in `column_names` of its source columns."""
        indices = {name: index for index, name in enumerate(self.column_names)}
        return [[indices[name] for name in feature.source_columns] for feature in self.encoder.all_features]

    def drop_unused_features(self) -> Predictor:
        """Return a card without the features that have no term, so that their columns are not required."""
        used_indices = self.additive_model.used_feature_indices
        if not used_indices:
            raise DataError(
                "No column tells the classes apart, so the card would be empty. It takes no free "
                "text, and a monotone column only in its direction."
            )
        features = tuple(self.encoder.features[index] for index in used_indices)
        unused_columns = set(self.column_names).difference(*(feature.source_columns for feature in features))
        additive_model = replace(
            self.additive_model,
            bins=tuple(self.additive_model.bins[index] for index in used_indices),
            binned_terms=tuple(
                replace(term, feature_indices=(used_indices.index(term.feature_indices[0]),))
                for term in self.additive_model.binned_terms
            ),
        )
        schema = self.schema.exclude_columns(unused_columns, ExclusionReason.NOT_ON_CARD.value)
        return Predictor(schema, FeatureEncoder(features), additive_model)

    def encode(self, values: ColumnBatch) -> FeatureBatch:
        return FeatureBatch(*self.encoder.encode(values))

    def compute_scores(self, batch: FeatureBatch, bin_indices: BinIndices | None = None) -> Floats:
        """Return scores of shape (n_rows, n_outputs). A row's scores are bitwise equal in any batch."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.scorer.compute_scores(batch, bin_indices)

    def explain_top_scores(self, batch: FeatureBatch, scores: Floats) -> Floats:
        """Decompose each row's highest score into the baseline and contributions, of shape (n_rows, 1 + n_columns)."""
        output_indices = scores.argmax(axis=1)
        row_indices = np.arange(batch.row_count)
        explanations = np.zeros((batch.row_count, 1 + len(self.column_names)), order="F")
        explanations[:, 0] = self.scorer.baseline_scores[output_indices]
        for column_index, contributions in self.scorer.iter_contributions(batch):
            explanations[:, 1 + column_index] = contributions[row_indices, output_indices]
        return explanations

    def find_top_contributors(
        self, batch: FeatureBatch, output_weights: Floats, max_count: int
    ) -> list[tuple[tuple[str, float], ...]]:
        """Return for each row the columns that most increase the weighted sum of its scores, and by how much.

        `output_weights` has shape (n_rows, n_outputs). A text column is named with its top tokens.
        """
        if not self.scorer.is_additive or not batch.row_count:
            return [()] * batch.row_count
        increases = np.zeros((batch.row_count, len(self.column_names)))
        for column_index, contributions in self.scorer.iter_contributions(batch):
            increases[:, column_index] = (contributions * output_weights).sum(axis=1)
        contributors = []
        for row_index, row_increases in enumerate(increases):
            order = np.argsort(-row_increases, kind="stable")[:max_count]
            top_indices = [index for index in order if row_increases[index] > 0]
            names = [
                self._format_contributor(index, batch, row_index, output_weights[row_index]) for index in top_indices
            ]
            contributors.append(tuple(zip(names, row_increases[top_indices].tolist(), strict=True)))
        return contributors

    def format_top_tokens(
        self, sparse_index: int, batch: FeatureBatch, row_index: int, output_weights: Floats
    ) -> str | None:
        """Name the tokens of one sparse feature that most increase the weighted sum of a row's scores, if any do."""
        feature = self.encoder.sparse_features[sparse_index]
        matrix = batch.sparse_matrices[sparse_index]
        entries = slice(*matrix.indptr[row_index : row_index + 2])
        token_indices = matrix.indices[entries]
        coefficients = self.additive_model.sparse_terms[sparse_index].coefficients[token_indices]
        increases = matrix.data[entries] * (coefficients @ output_weights)
        top_entries = [entry for entry in np.argsort(-increases)[:_MAX_REASON_TOKEN_COUNT] if increases[entry] > 0]
        tokens = [feature.vocabulary[token_index] for token_index in token_indices[top_entries]]
        if not tokens or feature.type.is_sparse:
            return None
        return f"{feature.column} has {format_list(tokens)}"

    def compute_importances(self, sample: ColumnBatch) -> dict[str, float]:
        """Return each column's feature importance, in descending order.

        That is the absolute change in the probabilities without the column's contribution, normalized to a sum of 1.
        """
        row_count = max(_MIN_IMPORTANCE_ROW_COUNT, self.scorer.importance_row_count)
        batch = self.encode(sample.subsample_rows(row_count))
        importances = compute_ablation_importances(
            self.compute_scores(batch), self.scorer.iter_contributions(batch, use_ablation=True), len(self.column_names)
        )
        order = np.argsort(-importances, kind="stable")
        return {self.column_names[index]: float(importances[index]) for index in order}

    def _format_contributor(
        self, column_index: int, batch: FeatureBatch, row_index: int, output_weights: Floats
    ) -> str:
        name = self.column_names[column_index]
        for sparse_index, feature in enumerate(self.encoder.sparse_features):
            if feature.column != name:
                continue
            if tokens := self.format_top_tokens(sparse_index, batch, row_index, output_weights):
                return tokens
        return name
