import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rosenblatt as rb


def make_orders(row_count=300):
    """Return a raw table, and labels that are "late" for weekend or expensive orders."""
    rng = np.random.default_rng(0)
    days = [date(2024, 1, 1) + timedelta(int(number)) for number in rng.integers(300, size=row_count)]
    prices = rng.integers(1, 2000, row_count)
    table = {
        "order": [f"A-{number:05}" for number in range(row_count)],
        "price": [f"${price:,.2f}" if price % 20 else None for price in prices],
        "shop": rng.choice(["North", "South", "East"], row_count).tolist(),
        "placed": [day.isoformat() for day in days],
        "note": [" ".join(rng.choice(list("abcdefgh"), 6)) + " item" for _ in range(row_count)],
    }
    is_weekend = np.array([day.weekday() >= 5 for day in days])
    return table, np.where(is_weekend | (prices > 1500), "late", "prompt")


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame_class(request):
    return request.param


@pytest.mark.parametrize("options", [{}, {"ignore": "note", "min_rows": 1}], ids=str)
def test_encoded_matrix_matches_train_features(frame_class, options):
    table, y = make_orders()
    model = rb.train(table | {"y": y}, gates=0, **options)
    encoder = rb.TableEncoder(**options)
    X = encoder.fit_transform(frame_class(table), y)
    assert encoder.get_feature_names_out().tolist() == model.features
    assert "placed is a Sat" in model.features
    assert encoder.roles_ == model.roles
    assert X @ model.rule.weights.T + model.rule.bias == pytest.approx(model.scores(table))
    assert abs(X - encoder.transform(frame_class(table))).max() == 0


def test_transform_matches_columns_by_name_with_fitted_schema():
    encoder = rb.TableEncoder(min_rows=1).fit(pd.DataFrame({"x": [1.5, 2.5, 5], "c": ["a", "b", "a"]}))
    inference_data = pl.DataFrame({"other": 0, "c": ["B", "new", None], "x": [None, 99, 2]})
    assert encoder.transform(inference_data).tolist() == [[3, 0, 1], [5, 0, 0], [2, 0, 0]]
    with pytest.raises(rb.DataError, match='no column "x"'):
        encoder.transform(inference_data.drop("x"))


def test_encoder_supports_cross_validation_and_grid_search(frame_class):
    table, y = make_orders()
    pipeline = make_pipeline(rb.TableEncoder(ignore=["note"]), rb.Perceptron())
    assert cross_val_score(pipeline, frame_class(table), y, cv=3).mean() > 0.85
    grid = {"tableencoder__ignore": [["note", "placed"], ["note"]]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(frame_class(table), y)
    assert search.best_params_ == {"tableencoder__ignore": ["note"]}
    assert search.best_estimator_[:-1].get_feature_names_out()[0] == "price"


@pytest.mark.parametrize("y", [None, np.linspace(0, 1, 300), np.arange(300), np.ones((300, 2))])
def test_date_column_keeps_all_features_without_class_labels(y):
    names = rb.TableEncoder().fit(make_orders()[0], y).get_feature_names_out()
    assert {"placed is a Mon", "placed is in Jan", "placed (days since 1970)"} <= set(names)


def test_encoder_works_in_column_transformer_for_regression():
    frame = pd.DataFrame(make_orders()[0])
    y = 2.5 * (frame["shop"] == "North")
    transformer = make_column_transformer((rb.TableEncoder(), ["shop", "price"]))
    assert make_pipeline(transformer, Ridge()).fit(frame, y).score(frame, y) > 0.99
    assert transformer.get_feature_names_out()[0] == "tableencoder__price"


def test_pickle_preserves_fit_and_clone_preserves_parameters():
    table, y = make_orders()
    encoder = rb.TableEncoder(category="price", min_rows=1).fit(table, y)
    assert (pickle.loads(pickle.dumps(encoder)).transform(table) != encoder.transform(table)).nnz == 0
    assert clone(encoder).get_params() == encoder.get_params()
    with pytest.raises(NotFittedError):
        clone(encoder).transform(table)


def test_output_is_dense_sparse_or_frame_as_configured():
    frame = pd.DataFrame(make_orders()[0], index=range(300, 0, -1))
    assert issparse(rb.TableEncoder().fit_transform(frame))
    assert issparse(rb.TableEncoder(columns="shop", sparse_output=True).fit_transform(frame))
    output = rb.TableEncoder(sparse_output=False).set_output(transform="pandas").fit_transform(frame)
    assert output["shop = North"].equals((frame["shop"] == "North") * 1.0)


def test_array_input_gets_numbered_column_names():
    encoder = rb.TableEncoder(min_rows=1).fit(np.array([[1.5, "a"], [2.5, "b"]], object))
    assert encoder.get_feature_names_out().tolist() == ["x0", "x1 = a", "x1 = b"]
    with pytest.raises(rb.DataError, match="X has 3 features"):
        encoder.transform(np.array([[0, 1.5, "a"]], object))


@parametrize_with_checks([rb.TableEncoder()])
def test_table_encoder_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("output_format", ["pandas", "polars"])
def test_high_cardinality_category_is_dense_with_frame_output(output_format):
    frame = pd.DataFrame({"shop": [f"shop {number}" for number in range(60)] * 5})
    encoder = rb.TableEncoder(category="shop")
    expected = encoder.fit_transform(frame).toarray()
    with config_context(transform_output=output_format):
        assert np.array_equal(encoder.transform(frame).to_numpy(), expected)
    output = clone(encoder.set_output(transform=output_format)).fit_transform(frame)
    assert list(output.columns) == encoder.get_feature_names_out().tolist()
    assert np.array_equal(output.to_numpy(), expected)


def test_columns_match_by_position_if_either_table_is_unnamed():
    frame = pd.DataFrame({"x": [1.5, 2.5], "c": ["a", "b"]})
    representations = frame, frame.to_numpy(), frame.to_numpy().tolist(), frame.set_axis([0, 1], axis=1)
    encoder = rb.TableEncoder(min_rows=1)
    for training_data in representations:
        assert hasattr(encoder.fit(training_data), "feature_names_in_") == (training_data is frame)
        for inference_data in representations:
            assert encoder.transform(inference_data).tolist() == [[1.5, 1, 0], [2.5, 0, 1]]


def test_array_input_preserves_decimals_and_dates():
    X = np.array([[0.1], [0.7], [1.1]])
    assert np.array_equal(rb.TableEncoder().fit(X).transform(X.astype("f4")), X)
    days = np.arange("2024-01-01", "2024-03-01", dtype="M8[D]").astype("M8[ns]")
    assert rb.TableEncoder().fit(days[:, None]).roles_ == {"x0": "date"}


def test_input_features_name_array_columns_and_must_match_frame_columns():
    frame = pd.DataFrame({"x": [1.5, 2.5], "c": ["a", "b"]})
    pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), rb.TableEncoder(min_rows=1)).fit(frame)
    assert pipeline.get_feature_names_out().tolist() == ["x", "c = a", "c = b"]
    with pytest.raises(ValueError, match="input_features should have length equal"):
        pipeline[1].get_feature_names_out(["x"])
    with pytest.raises(ValueError, match="input_features is not equal to feature_names_in_"):
        rb.TableEncoder().fit(frame).get_feature_names_out(["c", "x"])


def test_input_features_rename_date_and_text_features():
    frame = pd.DataFrame(make_orders()[0]).drop(columns="order")
    frame["sent"] = frame["placed"].to_numpy()[::-1]
    names = rb.TableEncoder().fit(frame.to_numpy()).get_feature_names_out(frame.columns)
    assert names.tolist() == rb.TableEncoder().fit(frame).get_feature_names_out().tolist()
    assert "days from placed to sent" in names


def test_excluded_column_emits_warning():
    with pytest.warns(rb.DataWarning, match='Left out "order"'):
        rb.TableEncoder().fit(make_orders()[0])


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (pd.Series([1, 2]), None, {}, "not this Series. For one column"),
        ({"a": [1, 2]}, [1], {}, "each of the 2 rows"),
        ({"a": [1, 2]}, None, {"ignore": "size"}, r'no column "size"\. It has "a"\.$'),
        ({"a": [1, 2]}, None, {"min_rows": 0}, "min_rows must be"),
        ({"a": []}, None, {}, "no rows"),
    ],
)
def test_invalid_input_raises_descriptive_errors(X, y, options, message):
    with pytest.raises(rb.DataError, match=message):
        rb.TableEncoder(**options).fit(X, y)
