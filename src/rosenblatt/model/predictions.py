"""The output table of `predict`, and its CSV and Parquet writers."""

import gzip
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import polars as pl

from rosenblatt.core.arrays import Floats
from rosenblatt.core.classifiers import compute_probabilities
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.schema.column_options import ColumnReferences
from rosenblatt.data.table import TableChunk
from rosenblatt.errors import DataError
from rosenblatt.gam.additive_model import FeatureBatch
from rosenblatt.model.metrics import classify_scores
from rosenblatt.model.scoring.batch import ScoredTable
from rosenblatt.model.scoring.pipeline import MIN_REASON_CONTRIBUTION, Predictor
from rosenblatt.model.term_descriptions import format_bin_labels
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.utils.files import write_atomically
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import (
    FORMULA_START_PATTERN,
    NON_FORMULA_PATTERN,
    escape_control_characters,
    escape_spreadsheet_formula,
    quote_value,
)

_DELIMITERS_BY_EXTENSION = {".csv": ",", ".tsv": "\t", ".txt": ",", "": ","}
_NO_ADVERSE_TOKEN_LABEL = "fewer reassuring words than usual"


def iter_prediction_chunks(
    model: TrainedModel, scored_table: ScoredTable, copy: ColumnReferences, explain: int, against: bool
) -> Iterator[TableChunk]:
    """Yield chunks with the columns to `copy`, the prediction, its score and probability, and `explain` reasons.

    The score and probability are of the positive class or, for more than two classes, of the predicted class.
    With `against`, the reasons are adverse-action reasons.
    """
    model.check_reason_options(explain, against=against)
    table = scored_table.table
    copied_names = NameResolver(table.layout.column_names, table.source).find_all(copy)
    predictor = model.predictor
    bin_labels = {}
    if against:
        feature_indices = predictor.additive_model.used_feature_indices
        bin_labels = {index: pl.Series(format_bin_labels(predictor, index)) for index in feature_indices}
    for chunk, _, batch, scores in scored_table.chunks:
        columns = _build_score_columns(model, scores)
        if against:
            columns += _build_adverse_reason_columns(predictor, batch, explain, bin_labels)
        elif explain:
            explanations = predictor.explain_top_scores(batch, scores)
            columns += _build_reason_columns(explanations, predictor.column_names, explain)
        if conflicts := [column.name for column in columns if column.name in copied_names]:
            raise DataError(f"{quote_value(conflicts[0])} cannot be copied: the output has such a column.")
        yield replace(chunk, cells=pl.DataFrame([*(chunk.cells[name] for name in copied_names), *columns]))


def _build_score_columns(model: TrainedModel, scores: Floats) -> list[pl.Series]:
    columns = [
        pl.Series("prediction", model.classes).gather(classify_scores(scores, model.threshold)),
        pl.Series("score", scores.max(axis=1)),
    ]
    if not model.is_score_only:
        probabilities = compute_probabilities(scores)[:, -scores.shape[1] :]
        columns.append(pl.Series("probability", probabilities.max(axis=1)))
    if scale := model.scorer.points_scale:
        columns.append(pl.Series("points", scale.to_points(scores[:, 0])))
    return columns


def _build_reason_columns(explanations: Floats, column_names: list[str], reason_count: int) -> list[pl.Series]:
    """Return the baseline, each row's columns with the largest absolute contributions, and the remainder."""
    contributions = explanations[:, 1:]
    order = np.argsort(-np.abs(contributions), axis=1, kind="stable")
    sorted_contributions = np.take_along_axis(contributions, order, axis=1)
    columns = [pl.Series("base", explanations[:, 0])]
    for rank in range(min(reason_count, len(column_names))):
        columns.append(pl.Series(f"reason_{rank + 1}", column_names).gather(order[:, rank]))
        columns.append(pl.Series(f"contribution_{rank + 1}", sorted_contributions[:, rank]))
    return [*columns, pl.Series("others", sorted_contributions[:, reason_count:].sum(axis=1))]


def _build_adverse_reason_columns(
    predictor: Predictor, batch: FeatureBatch, reason_count: int, bin_labels: dict[int, pl.Series]
) -> list[pl.Series]:
    """Return the baseline, each row's features that most increase the score with their bins, and the remainder.

    A row with fewer than `reason_count` such features has nulls.
    """
    model = predictor.additive_model
    features = predictor.encoder.all_features
    bin_indices = model.assign_bins(batch, model.used_feature_indices)
    contributions_by_feature = dict(model.iter_contributions(batch))
    feature_indices = np.array([*contributions_by_feature], int)
    contributions = np.hstack([np.empty((batch.row_count, 0)), *contributions_by_feature.values()])
    order = np.argsort(-contributions, axis=1, kind="stable")[:, :reason_count]
    remainders = contributions.sum(axis=1)
    columns = [pl.Series("base", np.full(batch.row_count, model.baseline_scores[0]))]
    for rank, positions in enumerate(order.T, 1):
        reason_contributions = contributions[np.arange(batch.row_count), positions]
        reason_contributions[reason_contributions <= MIN_REASON_CONTRIBUTION] = 0
        reasons = pl.repeat(None, batch.row_count, dtype=pl.String, eager=True).alias(f"reason_{rank}")
        labels = pl.repeat(None, batch.row_count, dtype=pl.String, eager=True).alias(f"band_{rank}")
        for feature_index in np.unique(feature_indices[positions[reason_contributions > 0]]).tolist():
            row_indices = np.flatnonzero((feature_indices[positions] == feature_index) & (reason_contributions > 0))
            reasons.scatter(row_indices, features[feature_index].column)
            sparse_index = feature_index - len(model.bins)
            if sparse_index < 0:
                labels.scatter(row_indices, bin_labels[feature_index].gather(bin_indices[feature_index][row_indices]))
            else:
                token_labels = [
                    predictor.format_top_tokens(sparse_index, batch, row_index, np.ones(1)) or _NO_ADVERSE_TOKEN_LABEL
                    for row_index in row_indices.tolist()
                ]
                labels.scatter(row_indices, token_labels)
        columns += [reasons, labels, pl.Series(f"contribution_{rank}", reason_contributions).replace(0, None)]
        remainders -= reason_contributions
    return [*columns, pl.Series("others", remainders)]


def mark_top_rows(frame: pl.DataFrame, model: TrainedModel, row_count: int) -> tuple[pl.DataFrame, Diagnostic]:
    """Return `frame` with only the `row_count` highest scores predicted positive, and a diagnostic of the cutoff."""
    model.require_full_model("a risk")
    is_flagged = frame["score"].rank("ordinal", descending=True) <= row_count
    cutoff_row = frame.filter(is_flagged).sort("score").row(0, named=True)
    values = {
        "row_count": int(is_flagged.sum()),
        "min_probability": cutoff_row["probability"],
        "tie_count": int((frame["score"].filter(~is_flagged) == cutoff_row["score"]).sum()),
    }
    predictions = pl.Series("prediction", model.classes).gather(is_flagged.cast(pl.UInt8))
    return frame.with_columns(predictions), Diagnostic(DiagnosticCode.TOP_ROWS_FLAGGED, values=values)


def write_predictions(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Write `frames` in the format of the extension of `path`, which is validated before any frame is consumed."""
    name = path.name.lower()
    delimiter = _DELIMITERS_BY_EXTENSION.get(Path(name.removesuffix(".gz")).suffix)
    if delimiter is None and not name.endswith(".parquet"):
        raise DataError(f"{path}: end the name in .csv, .tsv, .csv.gz, .tsv.gz or .parquet.")
    with write_atomically(path, OutputKind.PREDICTIONS) as file:
        if delimiter is None:
            _write_parquet(frames, file)
        elif name.endswith(".gz"):
            with gzip.GzipFile(path.stem, "wb", fileobj=file) as compressed_file:
                write_csv(frames, cast(BinaryIO, compressed_file), delimiter)
        else:
            write_csv(frames, file, delimiter)


def write_csv(frames: Iterable[pl.DataFrame], file: BinaryIO, delimiter: str = ",") -> None:
    """Write `frames` as CSV, with spreadsheet formulas and terminal control characters escaped."""
    for frame_index, frame in enumerate(frames):
        columns = [
            _escape_cells(column).alias(escape_spreadsheet_formula(escape_control_characters(column.name)))
            for column in frame
        ]
        file.write(pl.DataFrame(columns).write_csv(include_header=frame_index == 0, separator=delimiter).encode())


def _escape_cells(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    has_formula_start = cells.str.contains(f"^(?:{FORMULA_START_PATTERN})")
    is_formula = has_formula_start & ~cells.str.contains(f"^(?:{NON_FORMULA_PATTERN})$")
    has_control_character = cells.str.contains(r"[\p{Cc}\p{Cf}--\n]")
    unsafe_values = cells.filter(is_formula | has_control_character).unique()
    escaped_values = [
        escape_spreadsheet_formula("\n".join(map(escape_control_characters, value.split("\n"))))
        for value in unsafe_values
    ]
    return cells.replace(unsafe_values, escaped_values) if escaped_values else cells


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    # Polars cannot append to a Parquet file, but it can stream several files into one.
    with tempfile.TemporaryDirectory() as directory:
        paths = []
        for frame_index, frame in enumerate(frames):
            path = Path(directory, f"{frame_index}.arrow")
            frame.write_ipc(path)
            paths.append(path)
        pl.scan_ipc(paths, glob=False).sink_parquet(file)
