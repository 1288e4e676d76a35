"""The state that all fits of one training run share, and the conversion of table chunks to examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from rosenblatt.core.arrays import Floats, Integers, find_first_occurrences
from rosenblatt.core.diagnostics import Diagnostic
from rosenblatt.core.privacy import Hashes
from rosenblatt.data.features.values import CategoricalColumn, ColumnBatch, build_column_batch
from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.data.schema.parsing import CellAnomalies
from rosenblatt.data.schema.schema import TableSchema
from rosenblatt.data.table import TableChunk
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.gam.duplicates import Duplicates
from rosenblatt.model.scoring.batch import read_sample_weights
from rosenblatt.model.scoring.pipeline import ModelConfig
from rosenblatt.training.duplicates import RowHasher
from rosenblatt.training.examples import ExampleBlock, compute_group_ids
from rosenblatt.training.options import TrainOptions
from rosenblatt.training.series import Series


@dataclass(frozen=True)
class TrainingContext:
    """The options, and what was inferred from a sample of the table: its schema, groups and duplicates."""

    source: str
    options: TrainOptions
    schema: TableSchema
    class_counts: tuple[int, ...]
    diagnostics: tuple[Diagnostic, ...]
    config: ModelConfig  # saved with the model
    auxiliary_columns: tuple[ColumnSpec, ...] = ()  # parsed, but not used as features
    special_values: Mapping[str, Sequence[float]] = field(default_factory=dict)  # by column name
    group_column: str | None = None
    time_column: str | None = None
    time_cutoff: float = 0.0  # the first time in the validation set
    candidate_group_column: str | None = None  # inferred, and used only for auxiliary metrics
    duplicates: tuple[RowHasher, Duplicates] | None = None
    shared_bins: Mapping[object, FeatureBins] = field(default_factory=dict)  # by feature, if the folds share them
    series: Series | None = None
    excluded_row_count: int = 0  # the rows of the excluded rare classes

    @property
    def row_count(self) -> int:
        return sum(self.class_counts)

    @property
    def parsed_columns(self) -> tuple[ColumnSpec, ...]:
        return (*self.schema.used_columns, *self.auxiliary_columns)

    @property
    def date_column(self) -> str | None:
        """The name of the first feature column that holds dates."""
        return next((column.name for column in self.schema.used_columns if column.type.is_date), None)

    @property
    def order_column(self) -> str | None:
        return self.time_column or self.date_column

    def get_frequency_weights(self, examples: ExampleBlock) -> Floats | None:
        """Return the sample weights of `examples` if they are row counts, and otherwise None."""
        return examples.sample_weights if self.config.has_frequency_weights else None

    def parse_chunk(self, chunk: TableChunk, anomalies: CellAnomalies | None = None) -> TableChunk:
        """Return the labelled rows of `chunk`, with parsed columns and with class indices as labels."""
        class_indices = self.schema.encode_labels(chunk)
        has_class = class_indices >= 0
        chunk = chunk.select_rows(has_class)
        cells = replace(self.schema, columns=self.parsed_columns).parse(chunk, anomalies)
        read_sample_weights(chunk, cells, self.config.weight_column)  # Raises for an invalid weight.
        labels = pl.Series(self.schema.label.name, class_indices[has_class])
        return replace(chunk, cells=cells.with_columns(labels))

    def build_examples(self, chunks: Sequence[TableChunk], *, is_complete: bool) -> ExampleBlock:
        """Concatenate parsed `chunks` into a block with folds. `is_complete` means that they are the entire table."""
        cells = pl.concat((chunk.cells for chunk in chunks), rechunk=True)
        values = build_column_batch(cells, self.parsed_columns)
        row_indices = np.concatenate([chunk.row_indices for chunk in chunks])
        duplicate_ids = self.assign_duplicate_ids(values, row_indices)
        group_ids = None
        if self.series:
            group_ids = compute_group_ids(self.series.assign_blocks(values, row_indices), row_indices)
            if is_complete and duplicate_ids is not None:  # Otherwise a duplicate in another block is never held out.
                group_ids = group_ids[find_first_occurrences(duplicate_ids)]
        elif self.group_column is not None:
            group_ids = compute_group_ids(values.columns[self.group_column], row_indices)
        weight_column = self.config.weight_column
        examples = ExampleBlock(
            values=values,
            class_indices=cells[self.schema.label.name].to_numpy(),
            line_numbers=np.concatenate([chunk.line_numbers for chunk in chunks]),
            row_indices=row_indices,
            location_prefixes=self._build_location_prefixes(chunks),
            sample_weights=None if weight_column is None else values.columns[weight_column] / self.config.mean_weight,
            group_ids=group_ids,
            duplicate_ids=duplicate_ids,
        )
        seed = self.options.perceptron_config.seed
        examples = examples.assign_folds(seed, stratified=is_complete)
        if self.config.has_frequency_weights and self.group_column is None:
            return examples.split_counts_across_folds(seed)
        return examples

    def assign_duplicate_ids(self, values: ColumnBatch, row_indices: Integers) -> Hashes | None:
        """Return an id for each row that only its duplicates share, or None if the table has none."""
        if self.duplicates is None:
            return None
        hasher, duplicates = self.duplicates
        return duplicates.assign_ids(hasher.hash_columns(values), row_indices)

    def record_anomalies(self, anomalies: CellAnomalies) -> TrainingContext:
        """Return a copy whose schema and diagnostics include the `anomalies` from parsing all rows."""
        schema = replace(self.schema, columns=anomalies.mark_columns(self.schema.columns))
        return replace(self, schema=schema, diagnostics=(*self.diagnostics, *anomalies.get_diagnostics()))

    def add_diagnostic(self, diagnostic: Diagnostic) -> TrainingContext:
        """Return a copy with `diagnostic` appended."""
        return replace(self, diagnostics=(*self.diagnostics, diagnostic))

    def exclude_columns(self, names: Sequence[str]) -> TrainingContext:
        return replace(self, schema=self.schema.exclude_columns(names))

    def _build_location_prefixes(self, chunks: Sequence[TableChunk]) -> CategoricalColumn:
        prefixes = [
            chunk.location_unit if chunk.source == self.source else f"{chunk.source}, {chunk.location_unit}"
            for chunk in chunks
        ]
        distinct_prefixes, prefix_indices = np.unique(prefixes, return_inverse=True)
        chunk_sizes = [len(chunk) for chunk in chunks]
        return CategoricalColumn(
            np.repeat(prefix_indices.astype(np.int32), chunk_sizes), distinct_prefixes.tolist(), ()
        )
