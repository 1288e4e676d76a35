from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rosenblatt as rb
from rosenblatt.data.points import read_points
from rosenblatt.data.table import ReadOptions

ROW_COUNT = 60
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=ROW_COUNT).round(3).tolist()
SORTED_LABELS = ["no"] * (ROW_COUNT // 2) + ["yes"] * (ROW_COUNT // 2)
DISTINCT_INTEGERS = RNG.choice(90_000, ROW_COUNT, replace=False).tolist()


def train_with_column(name, values, **options):
    return rb.train({name: values, "noise": NOISE, "y": SORTED_LABELS}, max_iter=2, **options)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("n", list(range(1, ROW_COUNT + 1)), "left out"),
        ("customer", list(range(5001, 5001 + ROW_COUNT)), "left out"),
        ("Unnamed: 0", sorted(DISTINCT_INTEGERS), "left out"),
        ("shuffled", RNG.permutation(ROW_COUNT).tolist(), "left out"),
        ("CustomerID", DISTINCT_INTEGERS, "left out"),
        ("userid", DISTINCT_INTEGERS, "left out"),
        ("code", [f"AB-{number}" for number in DISTINCT_INTEGERS], "left out"),
        ("blank", [None] * ROW_COUNT, "left out"),
        ("EmployeeNumber", sorted(DISTINCT_INTEGERS), "left out"),
        ("badge_no", sorted(DISTINCT_INTEGERS), "left out"),
        ("thinned", sorted(RNG.choice(2 * ROW_COUNT, ROW_COUNT, replace=False).tolist()), "left out"),
        ("winning_bid", sorted(DISTINCT_INTEGERS), "number"),
        ("financial aid", DISTINCT_INTEGERS, "number"),
        ("Chlorid", DISTINCT_INTEGERS, "number"),
        ("NO", DISTINCT_INTEGERS, "number"),
        ("zip", ["02134", "00501", "10001"] * 20, "category"),
        ("price", [f"R$ {number}.50" for number in DISTINCT_INTEGERS], "number"),
        ("price", [f"USD {number}" for number in DISTINCT_INTEGERS], "number"),
        ("price", [" $-  ", *(f"${number}" for number in DISTINCT_INTEGERS[1:])], "number"),
        ("tenure", [f"{number % 9} year{'s' * (number % 9 != 1)}" for number in range(ROW_COUNT)], "number"),
        ("area", DISTINCT_INTEGERS, "number"),
        ("income", sorted(DISTINCT_INTEGERS), "number"),
        ("amount paid", DISTINCT_INTEGERS, "number"),
        ("uric acid", DISTINCT_INTEGERS, "number"),
        ("year", list(range(1950, 1950 + ROW_COUNT)), "number"),
        ("age", ["?", "?", *map(str, DISTINCT_INTEGERS[2:])], "number"),
        ("price", [f"${number:,}.50" for number in DISTINCT_INTEGERS], "number"),
        ("mass", [f"{number / 10} kg" for number in DISTINCT_INTEGERS], "number"),
        ("shop_id", [number % 5 for number in DISTINCT_INTEGERS], "category"),
        ("children", ["0", "1", "2", "0", "1", "3+"] * 10, "category"),
        ("city", ["New York City", "Oslo"] * 30, "category"),
        ("member", [True, False] * 30, "category"),
        ("remark", [f"it came on day {number} in one piece" for number in DISTINCT_INTEGERS], "text"),
        ("sold", [date(2024, 1, 1) + timedelta(number % 300) for number in DISTINCT_INTEGERS], "date"),
        ("sold", [f"{number % 28 + 1}/{number % 12 + 1}/2024" for number in DISTINCT_INTEGERS], "date"),
    ],
)
def test_role_is_inferred_from_name_and_values(name, values, role):
    assert train_with_column(name, values).roles[name] == role


def test_row_counter_does_not_leak_label_of_sorted_file():
    model = train_with_column("n", list(range(ROW_COUNT)))
    assert model.summary.accuracy < 0.75
    assert 'Left out "n": it is a row counter.' in model.summary.notes


def test_row_counter_is_kept_when_it_is_only_column():
    assert rb.train({"level": list(range(ROW_COUNT)), "y": SORTED_LABELS}).summary.accuracy > 0.9


def test_options_override_roles():
    assert train_with_column("n", list(range(ROW_COUNT)), number="n").roles["n"] == "number"
    assert train_with_column("n", [1, 2, 3] * 20, category=["N"]).features[1:] == ["n = 1", "n = 2", "n = 3"]
    assert train_with_column("n", DISTINCT_INTEGERS, ignore="1").features == ["noise"]
    assert train_with_column("n", DISTINCT_INTEGERS, columns="n").features == ["n"]


@pytest.mark.parametrize("typo", ["12..5", "about 5", "1O"])
def test_invalid_number_error_gives_line_when_not_lenient(typo, fruit_rows, write_file):
    rows = [*fruit_rows[:11], ["1000", typo, "red", "pear"], *fruit_rows[11:]]
    with pytest.raises(rb.DataError, match=rf'line 12, column "sugar": "{typo}" is not a number'):
        rb.train(write_file("\n".join(map(",".join, rows))), lenient=False)


def test_missing_value_is_mean_imputed_with_indicator_feature():
    model = rb.train({"x": ["1", "?", "5", "9"], "y": [0, 0, 1, 1]})
    assert model.features == ["x", "x is missing"]
    [[weight, missing]], [bias] = model.rule.weights, model.rule.bias
    assert model.scores({"x": [None]}).item() == pytest.approx(5 * weight + missing + bias)


def test_ambiguous_notation_error_names_option(write_file):
    with pytest.raises(rb.DataError, match="day_first=True or day_first=False"):
        train_with_column("sold", ["01/02/2024", "03/04/2024"] * 30)
    assert train_with_column("sold", ["01/02/2024", "03/04/2024"] * 30, day_first=True).roles["sold"] == "date"
    path = write_file("x;y\n1.200;a\n3.400;b\n")
    with pytest.raises(rb.DataError, match=r"line 2.*decimal="):
        rb.train(path)
    assert read_points(path, ReadOptions(decimal=",")).X.tolist() == [[1200], [3400]]
    assert read_points(path, ReadOptions(decimal=".")).X.tolist() == [[1.2], [3.4]]


def test_numeric_header_requires_header_or_target_option(write_file):
    path = write_file("400,410,kind\n" + "1,2,a\n3,4,b\n" * 10)
    with pytest.raises(rb.DataError, match="header=True or header=False"):
        rb.train(path)
    assert [*rb.train(path, header=True).roles] == [*rb.train(path, "kind").roles] == ["400", "410"]


def test_pandas_default_column_names_are_detected_as_header(write_file):
    frame = pd.DataFrame(np.column_stack([NOISE, NOISE, np.arange(ROW_COUNT) % 2]))
    assert rb.train(write_file(frame.to_csv(index=False))).summary.rows == ROW_COUNT


class TestLabels:
    def test_number_variants_map_to_one_class(self, write_file):
        assert rb.train(write_file("x,y\n1,1\n2,1.0\n3,+1\n4,0\n5,0.0\n")).classes == (0, 1)

    def test_numeric_classes_are_sorted_numerically(self, write_file):
        assert rb.train(write_file("x,y\n1,10\n2,9\n3,10\n4,9\n")).classes == (9, 10)

    @pytest.mark.parametrize("pair", [(False, True), (-1, 1), ("0", "1"), (0.0, 1.0), ("+", "-")])
    def test_predicted_labels_keep_their_source_type(self, pair):
        model = rb.train({"x": [0.5, 1.5], "y": list(pair)})
        predicted = model.predict({"x": [0.5, 1.5]}).tolist()
        assert [(type(label), label) for label in predicted] == [(type(label), label) for label in pair]

    def test_unlabelled_rows_are_excluded_and_counted(self, write_file):
        summary = rb.train(write_file("x,y\n1,a\n2,\n3,NA\n4,b\n")).summary
        assert summary.rows == 2
        assert summary.notes[0].startswith("Excluded 2 rows with no label")

    @pytest.mark.parametrize("total_row", ["Total,78,6", "Sum,78,"])
    def test_total_row_does_not_add_class(self, write_file, total_row):
        rows = "".join(f"{'ab'[number % 2]},{number},{int(number > 6)}\n" for number in range(1, 13))
        model = rb.train(write_file(f"shop,sales,y\n{rows}{total_row}\n"))
        assert (model.classes, model.summary.rows) == ((0, 1), 12)

    def test_class_named_total_is_kept(self, write_file):
        rows = "".join(f"{['total', 'partial'][number % 2]},{number % 7}.5\n" for number in range(21))
        assert rb.train(write_file("loss,x\n" + rows), "loss").summary.counts == (10, 11)

    def test_training_succeeds_with_single_row_class(self):
        model = rb.train({"x": NOISE, "y": [0] * (ROW_COUNT - 1) + [1]})
        assert model.summary.evaluation.confusion.sum(axis=1).tolist() == [ROW_COUNT - 1, 1]

    @pytest.mark.parametrize("values", [[0.1, 0.2, 0.3, 0.4], [120, 3400, 560, 78_000]])
    def test_continuous_label_is_rejected(self, values):
        with pytest.raises(rb.DataError, match="looks continuous"):
            rb.train({"x": [1, 2, 3, 4], "y": values})


class TestPoints:
    def test_points_keep_line_numbers_and_drop_incomplete_rows(self, write_file):
        path = write_file("Title\nx,z,y\n1.5,2,a\n\n?,3,b\n2.5,4,b\n3.5,1,c\n")
        points = read_points(path, ReadOptions(), columns="z,x", classes="A,b")
        assert points.X.tolist() == [[2, 1.5], [4, 2.5]]
        assert (points.line_numbers.tolist(), points.y.tolist()) == ([3, 6], ["a", "b"])

    def test_requested_column_is_numeric_despite_identifier_name(self, write_file):
        path = write_file("id,zip,y\n7,10001,a\n3,20001,b\n90,10001,b\n")
        points = read_points(path, ReadOptions(), columns="1,2")
        assert points.X.tolist() == [[7, 10001], [3, 20001], [90, 10001]]

    def test_exact_matrix_preserves_digits_beyond_float_precision(self, write_file):
        points = read_points(write_file(f"x,y\n{2**60},a\n{2**60 + 1},b\n"), ReadOptions())
        assert points.X_exact.ravel().tolist() == [2**60, 2**60 + 1]


def test_pandas_parquet_index_is_not_a_feature(tmp_path):
    columns = {"noise": NOISE, "y": SORTED_LABELS, "__index_level_0__": sorted(DISTINCT_INTEGERS)}
    pl.DataFrame(columns).write_parquet(tmp_path / "table.parquet")
    assert rb.train(tmp_path / "table.parquet").roles == {"noise": "number"}


def test_monotonic_integer_column_is_kept_with_diagnostic():
    assert "If it is an identifier" in train_with_column("income", sorted(DISTINCT_INTEGERS)).summary.notes[0]


@pytest.mark.parametrize(
    "date_format",
    [
        "%d.%m.%y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d%b%Y %H:%M EST",
    ],
)
def test_timestamp_formats_train_identical_weights(date_format):
    timestamps = pd.date_range("2024-01-01", periods=ROW_COUNT, freq="37h")
    iso_model, variant_model = (
        train_with_column("at", timestamps.strftime(pattern).tolist()) for pattern in ("%F %T", date_format)
    )
    np.testing.assert_array_equal(iso_model.rule.weights, variant_model.rule.weights)


@pytest.mark.parametrize(
    "content",
    [
        '"x" "y"\n"1" 0.5 "a"\n"2" 1.5 "b"\n"3" 2.5 "b"\n',
        "# made by a, at b\n# units: m\nx,y\n0.5,a\n1.5,b\n2.5,b\n",
        "x,y\n0.5,a\n1.5,b\n2.5,b\n\x1a",
    ],
)
def test_row_names_comments_and_eof_character_are_skipped(write_file, content):
    model = rb.train(write_file(content))
    assert (model.features, model.summary.counts) == (["x"], (1, 2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\ty\n8.893\ta\n950\tb\n", "decimal="),
        ("1,3 1:0.5\n2 1:0.7\n", "several labels"),
    ],
)
def test_ambiguous_decimal_mark_and_multilabel_rows_are_rejected(write_file, content, message):
    with pytest.raises(rb.DataError, match=message):
        rb.train(write_file(content))
