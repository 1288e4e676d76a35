"""Detection of cell formats, and their consistent use in scoring, explanation and update."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rosenblatt as rb

RNG = np.random.default_rng(0)
AMOUNTS = [f"{amount:.2f}" for amount in RNG.uniform(1, 90, 60)]


def add_labels(cells):
    return {"x": list(cells), "y": [index % 2 for index in range(len(cells))]}


def to_epoch_days(*date_fields):
    return (date(*date_fields) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("name", "column", "role", "min_accuracy"),
    [
        ("stray_word.csv", "stars", "number", 0.9),
        ("infinite.csv", "debt_to_income", "number", 0.87),
        ("multi_valued.csv", "tools", "list", 0.93),
        ("scaled_amounts.csv", "takings", "number", 0.87),
        ("pair_pressure.csv", "pressure", "two numbers", 0.87),
        ("local_hours.csv", "at", "date", 0.99),
    ],
)
def test_detected_format_supports_save_score_explain_and_update(edge_cases, tmp_path, name, column, role, min_accuracy):
    rb.train(edge_cases / name).save(tmp_path / "m")
    model = rb.load(tmp_path / "m")
    assert model.roles[column] == role
    assert model.summary.accuracy > min_accuracy
    scores = model.scores(edge_cases / name)
    rows = pl.read_csv(edge_cases / name, infer_schema=False)
    for row_index, row in enumerate(rows.head(45).to_dicts()):
        assert np.array_equal(model.scores(row), scores[row_index : row_index + 1])
    assert np.ptp(np.asarray(model.explain(edge_cases / name)[column])) > 1
    assert model.update(edge_cases / name).evaluate(edge_cases / name).accuracy > min_accuracy


@pytest.mark.parametrize("unparsed_cell", ["NEW", "1.99.", "900 - 1100", "12 kg", "ask", "4 or 5", "<5"])
def test_unparsed_cell_in_numeric_column_is_missing(read_table, unparsed_cell):
    table = read_table(add_labels([*AMOUNTS[:9], unparsed_cell, *AMOUNTS[9:]]))
    assert table.cells["x"][8:11] == [float(AMOUNTS[8]), None, float(AMOUNTS[9])]


@pytest.mark.parametrize("unparsed_cell", ["TBD", "2024-02-31", "spring 2024"])
def test_unparsed_cell_in_date_column_is_missing(read_table, unparsed_cell):
    table = read_table(add_labels([f"2024-03-{index:02}" for index in range(1, 30)] + [unparsed_cell]))
    assert table.cells["x"][-2:] == [to_epoch_days(2024, 3, 29), None]


def test_unparsed_cell_diagnostic_gives_count_and_first_lines(edge_cases):
    note = 'Read 3 unparsed cells of "stars" as missing: "NEW" (line 39), "3.1." (line 153)'
    assert note in " ".join(rb.train(edge_cases / "stray_word.csv").summary.notes)


def test_frequent_token_in_numeric_column_gets_separate_bin():
    x = RNG.uniform(1, 5, 600).round(2)
    cell_kinds = RNG.choice(3, 600, p=[0.8, 0.1, 0.1])
    cells = np.choose(cell_kinds, [x.astype(str), "NEW", ""])
    model = rb.train({"x": cells, "y": np.choose(cell_kinds, [x > 3, True, False])})
    assert model.predict({"x": ["new", "", "1.5", "4.5"]}).tolist() == [True, False, False, True]
    assert any("NEW" in feature for feature in model.features)


def test_unparsed_cell_at_inference_is_missing_only_if_training_had_one():
    strict_model = rb.train(add_labels(AMOUNTS))
    lenient_model = rb.train(add_labels([*AMOUNTS, "ask"]))
    assert np.array_equal(lenient_model.scores({"x": ["call"]}), lenient_model.scores({"x": [None]}))
    with pytest.raises(rb.DataError, match=r'"call" is not a number.*lenient=True'):
        strict_model.scores({"x": ["call"]})
    assert np.array_equal(strict_model.scores({"x": ["call"]}, lenient=True), strict_model.scores({"x": [None]}))


@pytest.mark.parametrize(("template", "invalid_cell"), [("{:,}", "1,50"), ("{}", "$2K"), ("{}.5", "7,25")])
def test_number_in_other_notation_raises_error_instead_of_missing(template, invalid_cell):
    cells = [template.format(index) for index in range(990_000, 1_020_000, 100)]
    model = rb.train(add_labels([*cells, "ask"]))
    with pytest.raises(rb.DataError, match=invalid_cell.replace("$", ".")):
        model.predict({"x": [*cells, invalid_cell]})


def test_error_lists_every_ambiguous_column(run_cli, write_file):
    path = write_file("a;b;c;y\n" + "1.200;01/02/2024;3,400;p\n5.600;03/04/2024;7,800;q\n" * 20)
    lines = run_cli("train", path).err.splitlines()
    assert [line.split('"')[1] for line in lines] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$43.2M", "$944K", "$1.1B", "$950"], [43.2e6, 944e3, 1.1e9, 950]),
        (["12k", "1.5k", "800", "3K"], [12e3, 1500, 800, 3000]),
        (["2 bn", "1,5 Mio", "3,25 Mio", "7 thousand"], [2e9, 1.5e6, 3.25e6, 7000]),
        (["5 m", "12 m", "7.5 m", "1 m"], [5, 12, 7.5, 1]),
        (["inf", "-Infinity", "∞", "1.5", "2.5"], [np.inf, -np.inf, np.inf, 1.5, 2.5]),
        (["Nov-2001", "Aug-2004"], [to_epoch_days(2001, 11, 1), to_epoch_days(2004, 8, 1)]),
        (
            ["Nov-01", "Aug-04", "Jan-99"],
            [to_epoch_days(2001, 11, 1), to_epoch_days(2004, 8, 1), to_epoch_days(1999, 1, 1)],
        ),
        (["2004-08", "2011-12"], [to_epoch_days(2004, 8, 1), to_epoch_days(2011, 12, 1)]),
        (["March 2020", "11/2019"], [to_epoch_days(2020, 3, 1), to_epoch_days(2019, 11, 1)]),
    ],
)
def test_detected_format_parses_to_expected_values(read_table, cells, values):
    assert read_table(add_labels(cells * 10)).cells["x"][: len(cells)] == pytest.approx(values)


def test_infinity_falls_in_outermost_bin():
    x = RNG.normal(size=200)
    model = rb.train({"x": x, "y": x > 0})
    assert model.predict({"x": [np.inf, -np.inf]}).tolist() == [True, False]


@pytest.mark.parametrize(
    "format_list", [";".join, " | ".join, ", ".join, str, list], ids=["semicolon", "bar", "comma", *"sl"]
)
@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_list_items_become_indicator_features(format_list, frame):
    rng = np.random.default_rng(0)
    words = ["oak", "ash", "elm", "red fir", "yew", "box"]
    lists = [rng.choice(words, rng.integers(1, 5), False).tolist() for _ in range(300)]
    model = rb.train(frame({"x": list(map(format_list, lists)), "y": ["elm" in items for items in lists]}))
    inference_table = frame({"x": list(map(format_list, [["elm"], ["new", "oak"], ["new", "elm"]]))})
    assert model.predict(inference_table).tolist() == [True, False, True]


def test_town_and_state_pairs_are_categories(read_table):
    towns = [f"{town}, {state}" for town in ("Ada", "Bly", "Cove") for state in ("OR", "OH", "OK")]
    assert read_table(add_labels(towns * 10)).roles["x"] == "category"


def test_chemical_formulas_are_lists_of_elements():
    rng = np.random.default_rng(0)
    elements = ["Ba", "Cu", "O", "Y", "La", "Sr", "Fe", "Ni"]
    element_lists = [rng.choice(elements, 4, False) for _ in range(300)]
    cells = ["".join(f"{name}{rng.integers(2, 99)}" for name in items) for items in element_lists]
    model = rb.train({"x": cells, "y": ["Cu" in items for items in element_lists]})
    assert model.predict({"x": ["Ba2Cu3O7", "Fe2O3"]}).tolist() == [True, False]


def test_mostly_rare_categories_produce_diagnostic(read_table):
    notes = read_table(add_labels([f"kind{index // 2}x" for index in range(200)])).notes
    assert "too rare to keep" in notes
    assert "text=" in notes


def test_ratios_parsed_as_durations_produce_diagnostic(read_table):
    assert "as times" in read_table(add_labels(["2:10", "3:35", "1:15", "4:20"] * 10)).notes


def test_weekday_uses_local_time_and_trend_uses_utc():
    cells = ["2024-03-04T23:00-05:00", "2024-03-05T04:00Z", "2024-03-06T01:00Z"]
    encoder = rb.TableEncoder(sparse_output=False).fit({"at": cells * 10})
    features = dict(zip(encoder.get_feature_names_out(), encoder.transform({"at": cells}).T))  # noqa: B905
    trend = features["at (days since 1970)"]
    assert trend[0] == trend[1] < trend[2]
    assert features["at is a Mon"].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "mode", [{"stream": True}, pytest.param({"cluster": "local", "n_jobs": 1}, marks=pytest.mark.slow)], ids=str
)
def test_unparsed_cells_are_recorded_in_stream_and_cluster_modes(edge_cases, mode):
    model = rb.train(edge_cases / "stray_word.csv", **mode)
    assert "Read 3 unparsed cells" in " ".join(model.summary.notes)
    assert np.array_equal(model.scores({"stars": "old"}), model.scores({"stars": None}))
