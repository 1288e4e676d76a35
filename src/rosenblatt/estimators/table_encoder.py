"""The feature encoding of `train`'s linear model, as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from rosenblatt.core.arrays import Matrix
from rosenblatt.core.pickling import EstimatorPickleMixin, State
from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.data.features.inputs import NumericFeature
from rosenblatt.data.features.values import ColumnBatch, build_column_batch
from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.readers.frames import build_series, read_frame
from rosenblatt.data.schema.column_options import ColumnReferences, ColumnSelection, get_verbatim_columns
from rosenblatt.data.schema.columns import ColumnRole
from rosenblatt.data.schema.labels import MAX_CLASS_COUNT
from rosenblatt.data.schema.matching import open_inference_table
from rosenblatt.data.schema.parsing import CellAnomalies
from rosenblatt.data.schema.sample import merge_samples, sample_chunks
from rosenblatt.data.schema.schema import TableSchema, infer_schema
from rosenblatt.data.table import ReadOptions, SourceTable
from rosenblatt.errors import DataError
from rosenblatt.gam.additive_model import FeatureBatch, TrainingData
from rosenblatt.gam.linear_features import build_design_matrix
from rosenblatt.model.scoring.pipeline import ModelConfig, Predictor
from rosenblatt.model.serialization.pipeline import deserialize_pipeline, serialize_pipeline
from rosenblatt.model.term_descriptions import iter_linear_features
from rosenblatt.reporting.messages import warn_diagnostics
from rosenblatt.training.fit import initialize_linear_terms, select_date_features
from rosenblatt.utils.validation import check_integer_option, check_option

_PLACEHOLDER_LABEL = "\0label"  # A schema requires a label column, so a constant one is added.


class TableEncoder(EstimatorPickleMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Encodes a raw pandas or Polars frame as the named features of `train`'s linear model.

    Parameters
    ----------
    columns, ignore, number, category, list, text, date, exact
        As in `train`.
    decimal, day_first, lenient, min_rows
        As in `train`.
    sparse_output : bool or None
        Whether to return a CSR array. None does so if most entries are 0, unless `set_output` requests a frame.

    Attributes
    ----------
    roles_ : each column's role.
    feature_names_in_, n_features_in_ : the input column names, if there are any, and the column count.

    Examples
    --------
    >>> frame = {"price": ["$4.50", None, "$1.50"], "size": ["S", "L", "S"]}
    >>> encoder = TableEncoder(min_rows=1).fit(frame)
    >>> encoder.get_feature_names_out().tolist()
    ['price', 'price is missing', 'size = L', 'size = S']
    >>> encoder.transform(frame)
    array([[4.5, 0. , 0. , 1. ],
           [3. , 1. , 1. , 0. ],
           [1.5, 0. , 0. , 1. ]])
    """

    __module__ = "rosenblatt"  # Pickles refer to the class by its public module.
    _public_class_name = "TableEncoder"
    _converted_attributes = ("_predictor",)

    def __init__(
        self,
        *,
        columns: ColumnReferences | None = None,
        ignore: ColumnReferences = (),
        number: ColumnReferences = (),
        category: ColumnReferences = (),
        list: ColumnReferences = (),
        text: ColumnReferences = (),
        date: ColumnReferences = (),
        exact: str | Sequence[str | int] | None = None,
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
        lenient: bool | None = None,
        min_rows: int = ModelConfig.min_rows,
        sparse_output: bool | None = None,
    ) -> None:
        self.columns = columns
        self.ignore = ignore
        self.number = number
        self.category = category
        self.list = list
        self.text = text
        self.date = date
        self.exact = exact
        self.decimal = decimal
        self.day_first = day_first
        self.lenient = lenient
        self.min_rows = min_rows
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Infer the features of `X`. If `y` contains class labels, only informative date features are kept."""
        self._fit_encoder(X, y)
        return self

    def fit_transform(self, X: Any, y: ArrayLike | None = None) -> Matrix:
        """Fit and transform `X`, reading it once."""
        return self._build_matrix(self._fit_encoder(X, y))

    def transform(self, X: Any) -> Matrix:
        """Return the feature matrix of `X`. Columns are matched by name if both tables have names, else by position."""
        check_is_fitted(self)
        schema = self._predictor.schema
        frame = _as_frame(X)
        if not (_has_column_names(X) and hasattr(self, "feature_names_in_")):
            frame = pl.concat(chunk.cells for chunk in read_frame(frame).chunks)
            if frame.width != self.n_features_in_:
                raise DataError(
                    f"X has {frame.width} features, but TableEncoder is expecting "
                    f"{self.n_features_in_} features as input."
                )
            frame.columns = list(schema.layout.column_names[:-1])
        with open_inference_table(
            frame, self._build_read_options(), schema, (), requires_labels=False
        ) as inference_table:
            parsed_chunks = [parsed for _, parsed in inference_table.parsed_chunks]
        warn_diagnostics(inference_table.table.diagnostics)
        if not parsed_chunks:
            raise DataError("The table has no rows.")
        return self._build_matrix(self._predictor.encoder.prepare_batch(pl.concat(parsed_chunks), schema.used_columns))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the output feature names. `input_features` names the columns of an array input."""
        check_is_fitted(self)
        fitted_names = self._predictor.schema.layout.column_names[:-1]
        input_names = fitted_names if input_features is None else tuple(map(str, np.ravel(input_features)))
        if hasattr(self, "feature_names_in_") and input_names != fitted_names:
            raise DataError("input_features is not equal to feature_names_in_.")
        if len(input_names) != len(fitted_names):
            raise DataError(f"input_features should have length equal to {len(fitted_names)}, as X had.")
        predictor = _rename_columns(self._predictor, dict(zip(fitted_names, input_names, strict=True)))
        return np.array([name for name, _, _ in iter_linear_features(predictor)], object)

    def _fit_encoder(self, X: Any, y: ArrayLike | None) -> ColumnBatch:
        for name in "roles_", "feature_names_in_":  # A failed fit must leave no stale result.
            self.__dict__.pop(name, None)
        check_integer_option("min_rows", self.min_rows, minimum=1)
        is_valid = self.sparse_output in (None, True, False)
        check_option("sparse_output", self.sparse_output, is_valid, "True, False or None")
        table = read_frame(_as_frame(X))
        schema, values = self._parse_table(table)
        class_indices = _encode_classes(y, len(values))
        unfitted_encoder = FeatureEncoder.from_columns(schema.used_columns, values, is_linear=True)
        encoder = unfitted_encoder.fit(unfitted_encoder.count_values(values), self.min_rows)
        if class_indices is not None:
            data = TrainingData(FeatureBatch(*encoder.encode(values)), class_indices, int(class_indices.max()) + 1)
            encoder = select_date_features(encoder, data)
        data = TrainingData(FeatureBatch(*encoder.encode(values)), np.zeros(len(values), int), 2)
        self._predictor = Predictor(schema, encoder, initialize_linear_terms(encoder, self.min_rows, {}, data))
        if _has_column_names(X):
            self.feature_names_in_ = np.array(table.layout.column_names, object)
        self.n_features_in_ = len(table.layout.column_names)
        self.roles_ = {column.name: column.role for column in schema.columns}
        return values

    def _parse_table(self, table: SourceTable) -> tuple[TableSchema, ColumnBatch]:
        roles: dict[ColumnRole, ColumnReferences] = {
            "left out": self.ignore,
            "number": self.number,
            "category": self.category,
            "list": self.list,
            "text": self.text,
            "date": self.date,
        }
        resolve_names = NameResolver(table.layout.column_names, table.source).find_all
        columns = None if self.columns is None else resolve_names(self.columns)
        selection = ColumnSelection(
            _PLACEHOLDER_LABEL,
            columns,
            {role: resolve_names(references) for role, references in roles.items() if references is not None},
        )
        read_options = self._build_read_options()
        label = pl.lit(0).alias(_PLACEHOLDER_LABEL)
        chunks = (
            replace(chunk, cells=chunk.cells.with_columns(label), read_options=read_options) for chunk in table.chunks
        )
        layout = replace(table.layout, column_names=(*table.layout.column_names, _PLACEHOLDER_LABEL))
        table = replace(table, layout=layout, chunks=chunks)
        _, explicit_roles = selection.resolve(table)
        sampled_chunks = list(sample_chunks(table, _PLACEHOLDER_LABEL, get_verbatim_columns(explicit_roles)))
        sample = merge_samples(table, (sample for _, sample in sampled_chunks))
        schema, _, diagnostics = infer_schema(
            table, sample, read_options, selection, explicit_roles, is_training=False, min_rows=self.min_rows
        )
        anomalies = CellAnomalies()
        parsed = pl.concat(schema.parse(chunk, anomalies) for chunk, _ in sampled_chunks)
        warn_diagnostics([*diagnostics, *anomalies.get_diagnostics()])
        values = build_column_batch(parsed, schema.used_columns)
        return replace(schema, columns=anomalies.mark_columns(schema.columns)), values

    def _build_read_options(self) -> ReadOptions:
        return ReadOptions(decimal=self.decimal, day_first=self.day_first, exact=self.exact, lenient=self.lenient)

    def _build_matrix(self, values: ColumnBatch) -> Matrix:
        # scikit-learn has no public accessor for the `set_output` configuration.
        output_format = getattr(self, "_sklearn_output_config", {}).get("transform")
        is_frame = (output_format or get_config()["transform_output"]) != "default"
        is_sparse = bool(self.sparse_output) if is_frame else self.sparse_output
        return build_design_matrix(self._predictor.additive_model, self._predictor.encode(values), is_sparse)

    def _serialize_fit(self) -> State:
        return {"pipeline": serialize_pipeline(self._predictor)} if hasattr(self, "_predictor") else {}

    def _restore_fit(self, fit_state: State) -> None:
        if "pipeline" in fit_state:
            self._predictor = deserialize_pipeline(fit_state["pipeline"])

    def __sklearn_is_fitted__(self) -> bool:
        return "roles_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _has_column_names(X: Any) -> bool:
    if hasattr(X, "columns"):
        return any(isinstance(name, str) for name in X.columns)
    return isinstance(X[0] if isinstance(X, list) and X else X, dict) and not issparse(X)


def _as_frame(X: Any) -> Any:
    """Return `X` as a frame. An array's columns are named x0, x1 and so on, as in scikit-learn."""
    if hasattr(X, "columns") or _has_column_names(X):
        return X
    if hasattr(X, "name"):
        raise DataError('TableEncoder takes a frame, not this Series. For one column, use [["a"]].')
    dtype = object if isinstance(X, list | tuple) else None
    X = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
    X = X.astype("M8[us]") if X.dtype.kind == "M" else X
    if X.dtype.kind in "biuf":
        return pl.DataFrame([pl.Series(f"x{index}", column) for index, column in enumerate(X.T)])
    return pl.DataFrame([build_series(f"x{index}", column.tolist()) for index, column in enumerate(X.T)])


def _rename_columns(predictor: Predictor, new_names: dict[str, str]) -> Predictor:
    def rename_feature(feature: Any) -> Any:
        if isinstance(feature, NumericFeature) and feature.component == "interval":
            feature = replace(feature, operand=new_names[str(feature.operand)])
        return replace(feature, column=new_names[feature.column])

    features = map(rename_feature, predictor.encoder.features)
    sparse_features = map(rename_feature, predictor.encoder.sparse_features)
    return replace(predictor, encoder=FeatureEncoder(tuple(features), tuple(sparse_features)))


def _encode_classes(y: ArrayLike | None, row_count: int) -> NDArray[np.int32] | None:
    """Return each row's class index, or None if `y` is not a column of class labels."""
    if y is None:
        return None
    labels = np.asarray(y)
    if labels.shape[:1] != (row_count,):
        raise DataError(f"y must hold a label for each of the {row_count:,} rows of X.")
    if labels.size != row_count or (labels.dtype.kind == "f" and (labels % 1 != 0).any()):
        return None
    classes, class_indices = np.unique(labels.ravel().astype(str), return_inverse=True)
    is_categorical = 2 <= len(classes) <= min(MAX_CLASS_COUNT, max(2, row_count / 2))
    return class_indices.astype(np.int32) if is_categorical else None


__test__ = {"TableEncoder": TableEncoder}  # doctest skips a class whose __module__ is another module.
