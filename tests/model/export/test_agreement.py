"""Each engine's outputs equal the model's."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb
from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.data.features.values import build_column_batch
from rosenblatt.data.readers.frames import read_frame
from rosenblatt.data.schema.parsing import parse_chunk
from rosenblatt.gam.additive_model import AdditiveModel, BinnedTerm
from rosenblatt.gam.bins import FeatureBins
from rosenblatt.model.export.dialects import DIALECTS
from rosenblatt.model.scoring.pipeline import Predictor


def make_random_model(frame, classes=("no", "yes"), gate_count=30, coefficient_scale=1.0, **options):
    """Return a model of `frame`'s columns with random coefficients, so that every feature is used.

    `coefficient_scale` is their standard deviation. The bin edges and special values are values of `frame`.
    """
    rng = np.random.default_rng(0)
    output_count = 1 if len(classes) == 2 else len(classes)
    labels = {"label": [False, True] * (frame.height // 2) + [True] * (frame.height % 2)}
    model = rb.train(frame.with_columns(pl.DataFrame(labels)), "label", interactions=0, **options)
    columns = model.schema.used_columns
    column_batch = build_column_batch(parse_chunk(next(read_frame(frame).chunks), columns), columns)
    unfitted_encoder = FeatureEncoder.from_columns(columns, column_batch, is_linear=True)
    encoder = unfitted_encoder.fit(unfitted_encoder.count_values(column_batch), model.config.min_rows)
    bins = []
    slopes = {}
    for index, (feature, feature_values) in enumerate(
        zip(encoder.features, encoder.encode(column_batch)[1], strict=True)
    ):
        bins.append(FeatureBins(level_count=len(feature.levels)))
        if not feature.levels:
            distinct_values = np.unique(feature_values[~np.isnan(feature_values)])
            edges = np.unique(rng.choice(distinct_values, 30))
            special_values = distinct_values[len(distinct_values) // 2 :][:1]
            bins[index] = FeatureBins(
                edges,
                special_values,
                lower_bound=distinct_values[0],
                upper_bound=distinct_values[-1],
                mean=distinct_values.mean(),
            )
            slopes[index] = rng.normal(0, coefficient_scale, output_count) / max(np.abs(distinct_values).max(), 1)

    def make_term(feature_indices, grid_size, is_gate):
        axes = tuple(rng.integers(grid_size, size=bins[index].bin_count) for index in feature_indices)
        shape = (grid_size,) * len(feature_indices)
        return BinnedTerm(
            feature_indices, axes, rng.normal(0, coefficient_scale, (*shape, output_count)), np.zeros(shape), is_gate
        )

    binned_terms = [
        make_term((index,), feature_bins.bin_count, is_gate=False) for index, feature_bins in enumerate(bins)
    ]
    for index in range(gate_count):
        feature_indices = tuple(rng.integers(len(bins), size=2 + index % 2).tolist())
        is_gate = index % 10 != 0
        binned_terms.append(make_term(feature_indices, grid_size=3 if is_gate else 5, is_gate=is_gate))
    bins = tuple(
        replace(feature_bins, class_counts=np.zeros((feature_bins.bin_count, len(classes)))) for feature_bins in bins
    )
    schema = replace(model.schema, label=replace(model.label, classes=tuple(classes)))
    additive_model = AdditiveModel(bins, rng.normal(0, coefficient_scale, output_count), slopes, tuple(binned_terms))
    return replace(model, predictor=Predictor(schema, encoder, additive_model))


def make_customers(seed, row_count=400):
    rng = np.random.default_rng(seed)

    def sample_values(*values):
        return [values[index] for index in rng.integers(len(values), size=row_count)]

    return pl.DataFrame(
        {
            "age": rng.integers(18, 80, row_count),
            "bill": pl.Series(rng.uniform(0, 90, row_count).round(2)).scatter([3, 9, 27], None),
            "plan": sample_values("Basic", "Plus", "Pro", None),
            "region": sample_values("north", "south", "west"),
            "town": [f"town {index}" for index in rng.zipf(1.6, row_count)],
            "member": sample_values(True, False),
        }
    )


def add_unseen_values(frame):
    """Return `frame` with missing, extreme and unseen values."""
    return frame.with_columns(
        frame["age"].clone().scatter([0, 1, 2, 3], [None, -5, 10**15, None]),
        frame["bill"].clone().scatter([0, 4, 5, 6], [None, float("nan"), 1e300, -1e300]),
        frame["plan"].clone().scatter([0, 7, 8, 9, 10], ["Gold", " PLUS ", "", "N/A", "?"]),
        frame["region"].clone().scatter([0, 11], [None, "east"]),
        frame["member"].clone().scatter([0, 12], None),
    )


@cache
def train_customer_model(class_count):
    frame = make_customers(1, 1500)
    is_young = frame["age"] < 40
    is_north = frame["region"] == "north"
    label = (is_young ^ is_north).cast(pl.Int64) + ((frame["bill"].fill_null(0) > 60) & (class_count > 2))
    return rb.train(frame.with_columns(label=label), "label")


@pytest.mark.parametrize("class_count", [2, 3])
def test_export_matches_trained_model_with_interactions(engine, assert_outputs_match, class_count):
    model = train_customer_model(class_count)
    frame = add_unseen_values(make_customers(2))
    assert model.gates or model.pairs
    assert_outputs_match(engine.score(model, frame), model, frame)


def test_export_matches_model_with_special_values(engine, assert_outputs_match):
    rng = np.random.default_rng(0)
    special_values = rng.choice([0, -999, 5000], 600, p=[0.94, 0.03, 0.03])
    z = rng.normal(size=600)
    frame = pl.DataFrame(
        {
            "x": np.where(special_values, special_values, rng.normal(size=600)),
            "z": z,
            "y": (z > 0) ^ (special_values != 0),
        }
    )
    model = rb.train(frame)
    assert {-999, 5000} == set(model.predictor.additive_model.bins[0].special_values)
    test_frame = frame.drop("y").with_columns(pl.when(pl.col("z") < 1).then("x"))
    assert_outputs_match(engine.score(model, test_frame), model, test_frame)


@pytest.mark.parametrize("model_name", ["gates", "updated"])
def test_export_matches_format_2_model(engine, assert_outputs_match, model_name):
    saved_directory = Path(__file__).parent.parent / "saved"
    model = rb.load(saved_directory / f"2-{model_name}.model")
    frame = pl.read_csv(saved_directory / "2-later.csv", try_parse_dates=True)
    assert_outputs_match(engine.score(model, frame), model, frame)


def test_export_matches_updated_model(engine, assert_outputs_match):
    frame = add_unseen_values(make_customers(2)).with_columns(pl.col("bill").clip(0, 200))
    model = train_customer_model(2).update(frame.with_columns(label=pl.col("member").cast(pl.Int64)))
    assert_outputs_match(engine.score(model, frame), model, frame)


@pytest.mark.parametrize("classes", [(False, True), (-1, 1), (0.5, 1.5, 2.5), ("a", "b", "c")])
def test_export_matches_on_bin_edges_and_unseen_values(engine, assert_outputs_match, classes):
    model = make_random_model(make_customers(1), classes, gate_count=150)
    frame = pl.concat([make_customers(1), add_unseen_values(make_customers(2))])
    assert_outputs_match(engine.score(model, frame), model, frame)


def test_export_matches_on_doubles_adjacent_to_bin_edges(engine, assert_outputs_match):
    # SQLite 3.40 parses the first three literals as adjacent doubles.
    values = np.array([2.295987, 9.82e-06, 0.004887387538, 0.1, 0.1 + 0.2, 1 / 3, 1e22, -7e-300])
    model = make_random_model(pl.DataFrame({"x": values}), gate_count=100, number="x")
    adjacent_values = [np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)]
    frame = pl.DataFrame({"x": np.concatenate(adjacent_values)})
    assert_outputs_match(engine.score(model, frame), model, frame)


@pytest.mark.parametrize("threshold", [0, 0.2, 0.9])
def test_export_applies_decision_threshold(engine, assert_outputs_match, threshold):
    frame = make_customers(1)
    model = make_random_model(make_customers(1), coefficient_scale=0.3)
    outputs = engine.score(model.with_threshold(threshold), frame)
    assert_outputs_match(outputs, model.with_threshold(threshold), frame)
    assert list(outputs["prediction"]) == [
        "yes" if probability >= threshold else "no" for probability in outputs["probability"]
    ]
    assert list(outputs["prediction"]) != model.predict(frame).tolist()


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_large_scores_neither_overflow_nor_underflow(engine, assert_outputs_match, classes):
    frame = make_customers(1)
    model = make_random_model(frame, classes, coefficient_scale=1000)
    assert np.ptp(model.scores(frame)) > 2000
    assert_outputs_match(engine.score(model, frame), model, frame)


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_tie_predicts_first_class(engine, classes):
    outputs = engine.score(
        make_random_model(make_customers(1), classes, coefficient_scale=0), make_customers(2).head(3)
    )
    assert list(outputs["prediction"]) == ["a"] * 3
    assert outputs["probability"] == pytest.approx([1 / len(classes)] * 3)


def test_empty_input_gives_empty_output(engine):
    assert len(engine.score(train_customer_model(3), make_customers(1).clear())["score"]) == 0


def make_timestamps(seed, year_range, nullable_columns):
    rng = np.random.default_rng(seed)
    start_time = datetime(year_range[0], 1, 1)
    range_seconds = 365 * 86_400 * (year_range[1] - year_range[0])
    opened = [start_time + timedelta(seconds=int(seconds)) for seconds in rng.integers(range_seconds, size=300)]
    closed = [(timestamp + timedelta(int(rng.integers(90)))).date() for timestamp in opened]
    frame = pl.DataFrame({"opened": opened, "closed": closed, "x": rng.normal(size=300)})
    return frame.with_columns(frame[name].scatter([index], None) for index, name in enumerate(nullable_columns))


@pytest.mark.parametrize("time_zone", [None, "America/St_Johns"])
def test_export_matches_all_date_features(engine, assert_outputs_match, time_zone):
    training_frame = make_timestamps(1, (1990, 2030), ["closed"])
    model = make_random_model(training_frame, gate_count=200)
    boundary_timestamps = [
        datetime(2000, 2, 29, 23, 59, 59, microseconds) for microseconds in (0, 123_456, 998_700, 999_700)
    ]
    boundary_timestamps += [datetime(1969, 12, 31, 23, 59, 59), datetime(2100, 3, 1), datetime(1600, 2, 29)]
    frame = pl.concat(
        [
            training_frame,
            make_timestamps(2, (1940, 2035), ["opened", "closed"]),
            pl.DataFrame({"opened": boundary_timestamps, "closed": date(2000, 3, 1), "x": 0.0}),
        ]
    )
    if time_zone:
        frame = frame.filter(pl.col("opened").dt.year().is_between(1940, 2035))
        localized_timestamps = pl.col("opened").dt.replace_time_zone("UTC").dt.convert_time_zone(time_zone)
        frame = frame.with_columns(localized_timestamps)
        model = make_random_model(frame.head(300), gate_count=200)
        frame = frame.with_columns(pl.col("opened").dt.to_string("%Y-%m-%d %H:%M:%S%.6f%:z"))
    assert_outputs_match(engine.score(model, frame), model, frame)


def test_model_without_features_exports_intercept(engine, assert_outputs_match):
    frame = make_timestamps(1, (2020, 2021), []).select("closed")
    model = rb.train(frame.with_columns(y=np.arange(300) % 2).with_columns(closed=date(2020, 1, 1)))
    assert model.features == []
    assert_outputs_match(engine.score(model, frame), model, frame)


@pytest.mark.parametrize(
    ("training_values", "test_values"),
    [
        ([True, False], [True, False, None]),
        (["Yes", "No"], [True, False, None]),
        (["Yes", "No"], [1, 0]),
        ([True, False], ["yes", "N", "TRUE", "f", "maybe"]),
        ([0, 1], [True, False]),
        ([0, 1], [1.0, 0.0, float("nan")]),
        ([1, 2, -3, None], [1, 2, -3, 4, None]),
        ([1, 2, -3, None], [1.0, 2.0, -3.0, 2.5, float("nan")]),
        ([1.5, 2.0, 0.25], [1.5, 2.0, 0.25]),
        (["1", "2", "3+"], [1, 2, 3]),
        ([10**17 + 1, 10**17 + 2, 5], [10**17 + 1, 10**17 + 2, 10**17 + 3]),
        (["AA", "Aa", "aa", None], ["AA", "Aa", " aa", "aA", "NA", None]),
        (["US", "NA", "DE", None], ["us", "NA", "na", "", "null"]),
        (["Île", "İzmir", "Izmir", "東京"], ["Île", "île", "ÎLE", "İzmir", "izmir", "東京", "Ile"]),
        (["😀", "😡", "a😀", "𐐀"], ["😀", "😡", "A😀", "😺", "𐐀"]),
        (["m²", "ＡＢＣ", "a  b", "c\u00a0d", "e\r\nf", "\tg", "'h'", "007", "e\u0301"], None),
    ],
)
def test_category_matches_across_types_and_aliases(engine, assert_outputs_match, training_values, test_values):
    model = make_random_model(pl.DataFrame({"kind": training_values * 10}), category="kind")
    frame = pl.DataFrame({"kind": test_values or training_values})
    assert_outputs_match(engine.score(model, frame), model, frame)


CASE_INSENSITIVE_COLLATIONS = {
    "sqlite": ["COLLATE NOCASE"],
    "duckdb": ["SET default_collation = 'nocase'", "COLLATE NOCASE.NOACCENT"],
    "postgresql": [
        "CREATE COLLATION case_insensitive (provider = icu, locale = 'und-u-ks-level1', deterministic = off)",
        "COLLATE case_insensitive",
    ],
}


@pytest.mark.parametrize("exact_column", [None, "kind"])
def test_case_insensitive_collation_does_not_merge_categories(database, assert_outputs_match, exact_column):
    cells = ["AA", "aa", "Aa", "ée", "ee", "7"] if exact_column else ["aa", "ée", "ee", "7"]
    model = make_random_model(pl.DataFrame({"kind": cells * 10}), category="kind", exact=exact_column)
    frame = pl.DataFrame({"kind": [*cells, "aA", "èe"]})
    database.load(frame, "source_rows")
    *setup_statements, collation = CASE_INSENSITIVE_COLLATIONS[database.dialect]
    for statement in *setup_statements, f"CREATE TABLE data (kind TEXT {collation})":
        database.connection.execute(statement)
    database.connection.execute("INSERT INTO data SELECT * FROM source_rows")
    assert database.select("SELECT count(*) AS n FROM data WHERE kind = 'aA'")["n"][0] > 1
    assert_outputs_match(database.select(model.to_sql(database.dialect)), model, frame)


@pytest.mark.parametrize("exact_column", [None, "kind"])
@pytest.mark.parametrize("tokens", [("Yes", "No"), ("T", "F"), ("True", "False"), ("y", "N")])
def test_boolean_column_matches_training_tokens(database, assert_outputs_match, tokens, exact_column):
    model = make_random_model(pl.DataFrame({"kind": [*tokens, "Maybe"] * 10}), exact=exact_column)
    if database.dialect != "sqlite":  # SQLite has no boolean type.
        outputs = database.score(model, pl.DataFrame({"kind": [True, False, None]}))
        assert_outputs_match(outputs, model, pl.DataFrame({"kind": [*tokens, None]}))
    text_frame = pl.DataFrame({"kind": ["true", "false", "Maybe", *tokens]})
    assert_outputs_match(database.score(model, text_frame), model, text_frame)


def test_sqlite_parses_all_iso_timestamp_formats(assert_outputs_match, sqlite):
    model = make_random_model(make_timestamps(1, (2020, 2025), []).select("opened"))
    time_suffixes = ["", " 23:30", "T23:30:15", " 23:30:15.75"]
    zone_suffixes = ["Z", "+00", "-03", "+0530", "-0330", "+05:30", " +05:30", " UTC"]
    suffixes = time_suffixes + [
        time_suffix + zone_suffix for time_suffix in time_suffixes[1:] for zone_suffix in zone_suffixes
    ]
    cells = [f"2024-02-29{suffix}" for suffix in suffixes] + [" 2023-01-31 ", "", "NA", None]
    frame = pl.DataFrame({"opened": cells})
    assert_outputs_match(sqlite.score(model, frame), model, frame)


def test_widened_float32_gives_same_predictions(engine, cases_directory):
    float32_frame = pl.read_parquet(cases_directory / "models" / "float32.parquet")
    model = rb.train(float32_frame)
    float64_frame = float32_frame.cast({"ratio": pl.Float64})
    assert (float64_frame["ratio"] != float64_frame["ratio"].round(1)).any()
    expected = model.predict(float32_frame).tolist()
    assert np.mean(float32_frame["fault"].to_numpy() == expected) > 0.9
    assert model.predict(float64_frame).tolist() == expected
    assert list(engine.score(model, float64_frame)["prediction"]) == expected


def test_decimal_column_matches_category_by_value(database, assert_outputs_match):
    model = make_random_model(pl.DataFrame({"kind": [1.5, 2.0, 0.25] * 10}), category="kind")
    frame = pl.DataFrame({"kind": map(Decimal, ["1.50", "2.00", "0.25", "3.00"])})
    assert_outputs_match(database.score(model, frame), model, frame)


@pytest.mark.parametrize(
    "test_values",
    [
        pl.Series([0.1, 0.7, 1.1, None], dtype=pl.Float32),
        pl.Series([Decimal("0.10"), Decimal("0.70"), Decimal("1.10")]),
        pl.Series(["0.1", "0.7", "", " ", None]),
    ],
    ids=["real", "decimal", "text"],
)
def test_number_is_read_as_its_decimal_representation(database, assert_outputs_match, test_values):
    model = make_random_model(pl.DataFrame({"x": [0.1, 0.7, 1.1] * 4}))
    frame = test_values.to_frame("x")
    needs_float64 = database.dialect == "sqlite" and test_values.dtype == pl.Float32  # SQLite has no float32.
    database_frame = frame.cast(pl.String).cast(pl.Float64) if needs_float64 else frame
    assert_outputs_match(database.score(model, database_frame), model, frame)


def test_boolean_column_is_read_as_zero_or_one(engine, assert_outputs_match):
    model = make_random_model(pl.DataFrame({"x": [0, 1, 1] * 4}))
    frame = pl.DataFrame({"x": [True, False, None]})
    assert model.roles == {"x": "number"}
    assert_outputs_match(engine.score(model, frame), model, frame)


SPECIAL_CHARACTER_STRINGS = [
    "it's",
    'say "hi"',
    "back\\slash\\",
    "x'); DROP TABLE data; --",
    "/* open",
    "two\nlines",
    "select",
    "100% :name $1 ? {x}",
    "score",
    "prediction",
    "probability",
    "features",
    "t",
    "Concat_20",
    "\x1b[31m",
    "é" * 29 + "1",
    "é" * 29 + "2",
]


def test_special_characters_in_names_and_values_are_escaped(engine, assert_outputs_match):
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(SPECIAL_CHARACTER_STRINGS, 200) for name in SPECIAL_CHARACTER_STRINGS[::2]}
    frame = pl.DataFrame(columns | {name: rng.normal(size=200) for name in SPECIAL_CHARACTER_STRINGS[1::2]})
    for classes in (SPECIAL_CHARACTER_STRINGS, SPECIAL_CHARACTER_STRINGS[4:6]):
        model = make_random_model(frame, classes, gate_count=10)
        assert_outputs_match(engine.score(model, frame), model, frame)


def test_gate_count_may_exceed_column_and_depth_limits(engine, assert_outputs_match):
    frame = pl.DataFrame(np.random.default_rng(0).choice([0.5, 1.5], size=(200, 20)))
    gate_count = 1100 if engine.dialect == "duckdb" else 2100  # DuckDB limits only the expression depth.
    model = make_random_model(frame, gate_count=gate_count)
    assert_outputs_match(engine.score(model, frame), model, frame)


def test_grid_index_is_inlined_past_column_limit(database, assert_outputs_match, monkeypatch):
    monkeypatch.setattr(DIALECTS[database.dialect], "max_column_count", 8)
    model = make_random_model(make_customers(1))
    frame = add_unseen_values(make_customers(2))
    assert '"gate 9' not in model.to_sql(database.dialect)
    assert_outputs_match(database.score(model, frame), model, frame)


def test_export_matches_with_hundreds_of_classes(engine, assert_outputs_match):
    frame = make_customers(1, 60)
    model = make_random_model(frame, range(450), gate_count=2, columns=["age", "plan"])
    assert_outputs_match(engine.score(model, frame), model, frame)


def test_export_matches_with_thousands_of_levels(engine, assert_outputs_match):
    frame = pl.DataFrame({"shop": [f"shop {index}" for index in range(3000)] * 3})
    model = make_random_model(frame, "abc", gate_count=2, category="shop")
    assert_outputs_match(engine.score(model, frame[::47]), model, frame[::47])


def test_infinity_falls_in_outermost_bins(engine, assert_outputs_match):
    model = make_random_model(pl.DataFrame({"x": [0.5, 1.5, 7.0] * 4}))
    frame = pl.DataFrame({"x": [np.inf, -np.inf, 1.5]})
    assert_outputs_match(engine.score(model, frame), model, frame)


def test_export_matches_on_number_pairs(engine, assert_outputs_match):
    cells = [f"{100 + 3 * index}/{60 + index % 7}.5" for index in range(30)]
    model = make_random_model(pl.DataFrame({"x": cells}))
    frame = pl.DataFrame({"x": [*cells, None, "7 / 9"]})
    assert_outputs_match(engine.score(model, frame), model, frame)


def test_special_tokens_are_supported_in_sql_but_not_onnx(database, assert_outputs_match):
    x = np.random.default_rng(0).uniform(1, 5, 300).round(2)
    cells = ["NEW"] * 40 + ["ask", *x[41:].astype(str)]
    model = rb.train({"x": cells, "y": (x > 3) | (np.arange(300) < 40)})
    frame = pl.DataFrame({"x": ["new", "NEW", "call", "1.5", "4.5", None]})
    assert_outputs_match(database.score(model, frame), model, frame)
    with pytest.raises(rb.DataError, match='the words among the values of "x"'):
        model.to_onnx("never.onnx")


def test_list_column_raises_with_its_name(cases_directory):
    with pytest.raises(rb.DataError, match='the lists in "tools"'):
        rb.train(cases_directory / "reading" / "multi_valued.csv").to_sql()
