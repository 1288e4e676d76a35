"""`Model`: the public class that predicts, explains, evaluates, updates, saves and exports."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rosenblatt.core.archive import ModelDocument, read_archive, write_archive
from rosenblatt.core.arrays import Floats, Integers
from rosenblatt.core.classifiers import KernelModel, LinearModel, compute_probabilities
from rosenblatt.core.diagnostics import Diagnostic, DiagnosticCode, DiagnosticValues
from rosenblatt.core.pickling import State
from rosenblatt.data.schema.labels import ClassLabel, LabelSpec
from rosenblatt.errors import DataError
from rosenblatt.logic.unit import Unit
from rosenblatt.message_templates import OptionReference
from rosenblatt.model.linear_terms import LinearTerm, Scorecard, group_terms_by_column, rank_linear_terms
from rosenblatt.model.metrics import Evaluation, classify_scores
from rosenblatt.model.scoring.batch import StageProgressCallback, open_scored_table
from rosenblatt.model.scoring.drift import detect_record_drift
from rosenblatt.model.scoring.evaluation import evaluate_scored_table
from rosenblatt.model.scoring.records import read_records
from rosenblatt.model.serialization.consistency import check_consistency
from rosenblatt.model.serialization.model_file import deserialize_model, serialize_model
from rosenblatt.model.serialization.model_pickle import deserialize_model_state, serialize_model_state
from rosenblatt.model.term_descriptions import format_rule_names, iter_linear_features
from rosenblatt.model.term_summary import build_item_rows, summarize_interactions
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.reporting.messages import warn_diagnostics
from rosenblatt.reporting.messages.conditions import format_condition
from rosenblatt.utils.files import StrPath
from rosenblatt.utils.text import format_percent, pluralize, quote_value
from rosenblatt.utils.validation import check_option, is_finite_number


@dataclass(frozen=True, eq=False)
class Model(TrainedModel):
    """A model of a table. `train` fits one, and `load` reads a saved one.

    A method's `table` is a path, a data frame, a dict of columns or a list of dicts, and its
    `read_options` are those of `train`, such as `sheet` or `decimal`.

    >>> from rosenblatt import train
    >>> model = train({"hours": [1, 2, 4, 7, 8, 9], "result": ["fail"] * 3 + ["pass"] * 3})
    >>> model.predict({"hours": [0.5, 10]})
    array(['fail', 'pass'], dtype='<U4')
    """

    __module__ = "rosenblatt"  # Pickles name the class by this.

    def __post_init__(self) -> None:
        check_threshold(self.threshold, self.label)
        if self.threshold is not None:
            self.require_full_model("a threshold")

    def __getstate__(self) -> State:
        return serialize_model_state(self)

    def __setstate__(self, state: State) -> None:
        vars(self).update(vars(deserialize_model_state(state)))

    def __repr__(self) -> str:
        classes = pluralize(len(self.classes), "class", "classes")
        return (
            f"<Model of {quote_value(self.label.name)}: {classes}, "
            f"{pluralize(len(self.features), 'feature')}, accuracy {format_percent(self.summary.accuracy)}>"
        )

    @cached_property
    def rule(self) -> LinearModel | KernelModel:
        """The equivalent linear model of `features`, or the kernel model. Its arrays are read-only."""
        classifier = self.scorer.to_classifier()
        return replace(classifier, **{name: _make_read_only(value) for name, value in vars(classifier).items()})

    @property
    def features(self) -> list[str]:
        """The name of each feature of `rule`. The gates come last."""
        return [feature.name for feature in iter_linear_features(self.predictor)]

    @property
    def gates(self) -> list[str]:
        """The condition of each gate."""
        return format_rule_names(self.predictor)

    @property
    def pairs(self) -> list[tuple[str, ...]]:
        """The feature names of each pairwise interaction."""
        return [term.feature_names for term in summarize_interactions(self.predictor) if not term.is_rule]

    @property
    def importance(self) -> dict[str, float]:
        """Each column's feature importance, in descending order.

        That is the absolute change in the probabilities without the column, normalized to a sum of 1.
        """
        self.require_full_model("importances")
        return dict(self.column_importances)

    @property
    def unit_(self) -> Unit:
        """A points card as a threshold unit of its items, which fires where the positive class is predicted."""
        if not self.scorer.is_points_card:
            raise AttributeError("Only a points card is one unit. Train with points=5, for example.")
        items = build_item_rows(self.predictor)
        weights = [int(item.contributions[0]) for item in items]
        names = [format_condition(item.condition) for item in items]
        return Unit(weights, -self.predictor.additive_model.find_points_cutoff(self.threshold), names)

    def terms(self, max_count: int | None = None) -> dict[ClassLabel, list[LinearTerm]]:
        """Return each scored class's `max_count` linear terms with the largest absolute effect.

        Of two classes, only the last is scored. A kernel model has no terms.
        """
        if not self.scorer.is_additive:
            return {}
        return dict(zip(self.scored_classes, rank_linear_terms(self.predictor, max_count), strict=True))

    def scorecards(self, max_count: int | None = None) -> dict[ClassLabel, Scorecard]:
        """Return `terms` grouped by column, with at most `max_count` for each column."""
        return {
            label: group_terms_by_column(terms, self.column_importances, bias, max_count)
            for (label, terms), bias in zip(self.terms().items(), self.rule.bias.tolist(), strict=False)
        }

    def with_threshold(self, threshold: float | None) -> Model:
        """Return a copy that predicts the positive class where its probability is at least `threshold`.

        The summary is not recomputed.
        """
        return replace(self, threshold=threshold)

    def predict(self, table: Any, **read_options: Any) -> NDArray[Any]:
        """Return the predicted label of each row."""
        return self._class_array[classify_scores(self.scores(table, **read_options), self.threshold)]

    def probabilities(self, table: Any, **read_options: Any) -> Floats:
        """Return probabilities of shape (n_rows, n_classes), in the order of `classes`."""
        self.require_full_model("probabilities")
        return compute_probabilities(self.scores(table, **read_options))

    def scores(self, table: Any, **read_options: Any) -> Floats:
        """Return scores of shape (n_rows, n_classes). Two classes have one column: the log odds of the last."""
        predictor = self.predictor
        if not read_options and (values := read_records(table, self.schema.used_columns, predictor.encoder)):
            batch = predictor.encode(values)
            warn_diagnostics(detect_record_drift(predictor, batch, values))
            return predictor.compute_scores(batch)
        with open_scored_table(table, read_options, predictor) as scored_table:
            chunk_scores = [chunk.scores for chunk in scored_table.chunks]
        warn_diagnostics(scored_table.table.diagnostics)
        return np.concatenate([np.empty((0, self.scorer.output_count)), *chunk_scores])

    def points(self, table: Any, **read_options: Any) -> Integers:
        """Return each row's total on a points card or a scorecard."""
        scale = self.scorer.points_scale
        if scale is None:
            raise DataError("This model has no integer points. Train with points= or scorecard=.")
        return scale.to_points(self.scores(table, **read_options)[:, 0])

    def explain(self, table: Any, **read_options: Any) -> pl.DataFrame:
        """Return, for each row, the `base` score and each column's contribution.

        They sum to the row's score: with more than two classes, that of the predicted class.
        """
        self.require_full_model("reasons")
        with open_scored_table(table, read_options, self.predictor) as scored_table:
            chunks = [self.predictor.explain_top_scores(chunk.batch, chunk.scores) for chunk in scored_table.chunks]
        warn_diagnostics(scored_table.table.diagnostics)
        names = ["base"]
        for name in self.predictor.column_names:
            while name in names:
                name += " (column)"
            names.append(name)
        explanations = np.concatenate([np.empty((0, len(names))), *chunks])
        return pl.from_numpy(explanations, names, orient="row")

    def evaluate(
        self,
        table: Any,
        *,
        by: str | int | None = None,
        progress: StageProgressCallback | None = None,
        **read_options: Any,
    ) -> Evaluation:
        """Return the metrics on a labelled `table`, overall and for each value of the column `by`."""
        with open_scored_table(table, read_options, self.predictor, self.weight_column_specs) as scored_table:
            evaluation = evaluate_scored_table(
                scored_table, self.config, self.threshold, by, progress, is_calibrated=not self.is_score_only
            )
        warn_diagnostics(evaluation.diagnostics)
        return evaluation

    def update(self, table: Any, **read_options: Any) -> Model:
        """Return a new model that is also fitted to `table`. Its summary evaluates this model on those rows."""
        from rosenblatt.model.update import update_model

        model = update_model(self, table, read_options)
        warn_diagnostics(model.summary.diagnostics)
        return model

    def save(self, path: StrPath) -> None:
        """Write the model to `path` atomically."""
        write_archive(path, serialize_model(self), read_model)
        if kernel := self.predictor.kernel:
            values: DiagnosticValues = {"path": str(path), "row_count": kernel.rows.shape[0]}
            warn_diagnostics([Diagnostic(DiagnosticCode.KERNEL_STORES_ROWS, values=values)])

    def to_sql(
        self,
        dialect: str = "postgresql",
        table: str = "data",
        *,
        copy: str | Iterable[str] = (),
        explain: int = 0,
        against: bool = False,
    ) -> str:
        """Return a SELECT statement that gives each row of `table` a prediction, a score and a probability.

        `dialect` is "postgresql", "duckdb" or "sqlite". `copy` names columns, such as an id, to
        select before those. `explain` is the number of reasons to add, and `against` restricts them to
        adverse-action reasons.
        """
        from rosenblatt.model.export.sql import export_sql

        return export_sql(self, dialect, table, copy, explain, against)

    def to_onnx(self, path: StrPath) -> None:
        """Write an ONNX model, with an input for each column and the outputs of `to_sql`."""
        from rosenblatt.model.export.onnx import export_onnx

        export_onnx(self, path)

    @cached_property
    def _class_array(self) -> NDArray[Any]:
        return np.array(self.classes)


def _make_read_only(value: Any) -> Any:
    """Return a read-only view of a dense or sparse array, and any other value unchanged."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    elif hasattr(value, "indptr"):  # CSR, tested without importing SciPy
        value = copy.copy(value)
        value.data, value.indices, value.indptr = map(_make_read_only, (value.data, value.indices, value.indptr))
    return value


def read_model(document: ModelDocument) -> Model:
    """Return the model in a file's `document`, after validating it."""
    if document["kind"] == "tagger":
        raise DataError("This is a tagger, and not a model of a table. See `rosenblatt tagger`.")
    model = Model(**vars(deserialize_model(document)))
    check_consistency(model)
    return model


def load_table_model(path: StrPath) -> Model:
    return read_archive(path, read_model)


def check_threshold(threshold: float | None, label: LabelSpec) -> None:
    """Raise an error unless `threshold` is None, or a probability for a `label` of two classes."""
    if threshold is None:
        return
    is_valid = is_finite_number(threshold) and 0 <= threshold <= 1
    check_option("threshold", threshold, is_valid, "a probability, from 0 to 1")
    if len(label.classes) > 2:
        raise DataError(
            t"{OptionReference('threshold', threshold)} is for two classes, and {quote_value(label.name)} has "
            t"{len(label.classes):,}. Leave it out."
        )


__test__ = {"Model": Model}  # doctest skips a class whose `__module__` is another module.
