from types import SimpleNamespace

import polars as pl
import pytest

from rosenblatt.data.readers.source import open_table
from rosenblatt.data.schema.column_options import ColumnSelection, get_verbatim_columns
from rosenblatt.data.schema.matching import open_inference_table
from rosenblatt.data.schema.sample import merge_samples, sample_chunks
from rosenblatt.data.schema.schema import infer_schema
from rosenblatt.data.table import ReadOptions
from rosenblatt.reporting.messages import format_diagnostics


@pytest.fixture(scope="session")
def read_table():
    """Return a function that reads a table as training does. The result's `parse_table` reads inference tables."""

    def read_training_table(data, target=None, roles=None, positive=None, **options):
        read_options = ReadOptions(**options)
        selection = ColumnSelection(target, None, roles or {}, (), positive)
        with open_table(data, read_options, selection.expected_layout) as table:
            label, explicit_roles = selection.resolve(table)
            sampled_chunks = list(sample_chunks(table, label, get_verbatim_columns(explicit_roles)))
        sample = merge_samples(table, (sample for _, sample in sampled_chunks))
        schema, counts, diagnostics = infer_schema(table, sample, read_options, selection, explicit_roles)

        def parse_table(data, **options):
            with open_inference_table(
                data, ReadOptions(**options), schema, (), requires_labels=False
            ) as inference_table:
                cells = pl.concat(parsed for _, parsed in inference_table.parsed_chunks)
            return SimpleNamespace(
                cells=cells.to_dict(as_series=False), notes=list(format_diagnostics(inference_table.table.diagnostics))
            )

        return SimpleNamespace(
            schema=schema,
            columns={column.name: column for column in schema.columns},
            roles={column.name: column.role for column in schema.columns},
            classes=dict(zip(schema.label.classes, counts, strict=True)),
            row_count=sum(counts),
            cells=pl.concat(schema.parse(chunk) for chunk, _ in sampled_chunks).to_dict(as_series=False),
            notes=" ".join(format_diagnostics(diagnostics)),
            parse_table=parse_table,
        )

    return read_training_table


@pytest.fixture(scope="session")
def edge_cases(cases_directory):
    """The directory of files that are easily misread."""
    return cases_directory / "reading"
