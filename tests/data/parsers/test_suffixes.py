"""A cell with a magnitude suffix is parsed at its true magnitude, or is an error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rosenblatt as rb


def add_labels(cells):
    return {"x": list(cells), "y": [index % 2 for index in range(len(cells))]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.2K", "3M"], [1200, 3e6]),
        (["1.2k", "3.5m", "40"], [1200, 3.5e6, 40]),
        (["950M", "1.2B", "2B"], [950e6, 1.2e9, 2e9]),
        (["$5m", "$7m"], [5e6, 7e6]),
        (["$512B", "$2.9K"], [512e9, 2900]),
        (["5 million", "7 million"], [5e6, 7e6]),
        (["45000", "51K", "82000"], [45000, 51000, 82000]),
        (["950000", "1.2M"], [950000, 1.2e6]),
        (["7", "950", "1.2K", "14K"], [7, 950, 1200, 14000]),
    ],
)
def test_suffix_is_multiplier_when_column_shows_it(read_table, cells, expected):
    assert read_table(add_labels(cells * 10)).cells["x"][: len(cells)] == pytest.approx(expected)


@pytest.mark.parametrize("roles", [{}, {"number": "x"}], ids=["inferred", "specified"])
@pytest.mark.parametrize("name", ["suffix_bytes", "suffix_kelvin"])
def test_training_rejects_suffix_that_may_be_unit(cases_directory, name, roles):
    table = pl.read_csv(cases_directory / "defaults" / f"{name}.csv", infer_schema=False)
    with pytest.raises(rb.DataError, match=r'row \d+, column "x": "[\d.]+[KB]"'):
        rb.train(table.rename({table.columns[0]: "x"}), **roles)


@pytest.mark.parametrize(("template", "value"), [("{} m", 12), ("{} g", 3500), ("{}B", 512), ("{} KB", 4000)])
def test_unit_may_be_omitted_from_number_that_cannot_be_in_full(read_table, template, value):
    table = read_table(add_labels([template.format(number) for number in range(5, 900, 7)]))
    assert table.parse_table({"x": [template.format(value), str(value)]}).cells["x"] == [value, value]


def test_bare_zeros_do_not_hide_unit(read_table):
    cells = [cell for number in range(1, 40) for cell in ("0", f"{number}k")]
    assert read_table(add_labels(cells)).cells["x"][:4] == [0, 1, 0, 2]


def test_currency_may_be_added_to_scaled_column(read_table):
    assert read_table(add_labels(["1.2K", "3M"] * 10)).parse_table({"x": ["$2B", "$5K"]}).cells["x"] == [2e9, 5000]


def test_repeated_codes_with_suffix_letters_are_categories(read_table):
    assert read_table(add_labels(["1A", "1B", "2A", "2B", "3M", "3T"] * 10)).roles["x"] == "category"


@pytest.mark.parametrize(
    "table",
    [{"salary": 32000}, [{"salary": "32000"}], pl.DataFrame({"salary": [32000]}), pd.DataFrame({"salary": [32000.0]})],
    ids=["record", "text", "polars", "pandas"],
)
def test_bare_number_is_rejected_in_any_container_when_unit_is_k(cases_directory, table):
    model = rb.train(cases_directory / "defaults" / "suffix_k.csv")
    with pytest.raises(rb.DataError, match=r'32000.* could be in full or in "k".*write it with "k"'):
        model.predict(table)


@pytest.mark.parametrize(("template", "cell"), [("{} kEUR", "32000"), ("5/{}k", "5/32000"), ("{}m", "500000")])
def test_bare_number_is_rejected_when_it_could_be_in_full(read_table, template, cell):
    table = read_table(add_labels([template.format(number) for number in range(10, 60)]))
    with pytest.raises(rb.DataError, match="could be in full"):
        table.parse_table({"x": [cell]})


def test_bare_number_error_names_line_of_file(cases_directory):
    model = rb.train(cases_directory / "defaults" / "suffix_k.csv")
    with pytest.raises(rb.DataError, match=r'line 3, column "salary": "?32000'):
        model.predict(cases_directory / "defaults" / "suffix_k_new.csv")


def test_later_byte_count_is_rejected_when_training_had_no_billions(tmp_path):
    rb.train(add_labels(["2.9K", "3M"] * 10)).save(tmp_path / "sizes.model")
    with pytest.raises(rb.DataError, match='"512B" could be bytes or billions'):
        rb.load(tmp_path / "sizes.model").predict({"x": "512B"})


# The range of true values, and each suffix with its true factor.
QUANTITIES = {
    "salary": (2e4, 2e5, {"k": 1e3}),
    "followers": (50, 9e4, {"K": 1e3}),
    "population": (2e5, 9e7, {"M": 1e6}),
    "revenue": (2e8, 9e10, {"B": 1e9}),
    "views": (50, 9e12, {"K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}),
    "colour temperature": (2000, 9000, {"K": 1}),
    "air temperature": (250, 320, {"K": 1}),
    "elevation": (2, 4000, {"m": 1}),
    "distance": (100, 42000, {"m": 1, "k": 1e3}),
    "mass": (5, 9e6, {"g": 1, "t": 1e6}),
    "file size": (20, 9e10, {"B": 1, "K": 1e3, "M": 1e6, "G": 1e9}),
    "download size": (20, 9e8, {"B": 1, "KB": 1e3, "MB": 1e6}),
}


def generate_cells(rng, quantity, suffix_probability, row_count, template):
    """Return cells of `quantity` and their true values. `template` formats a number and its suffix."""
    low, high, factors = QUANTITIES[quantity]
    cells, values = [], []
    for value in np.exp(rng.uniform(np.log(low), np.log(high), row_count)):
        suffix, factor = "", 1
        if rng.random() < suffix_probability:
            suffix = max(
                (key for key in factors if factors[key] <= value), key=factors.get, default=next(iter(factors))
            )
            factor = factors[suffix]
        number = f"{value / factor:.{0 if factor == 1 else 2}f}"
        cells.append(template(number, suffix))
        values.append(float(number) * factor)
    return cells, np.array(values)


def call_or_get_error(function, table):
    try:
        return function(table)
    except rb.DataError as error:
        return error


@pytest.mark.parametrize("suffix_probability", [0.02, 0.5, 0.9, 1])
@pytest.mark.parametrize("quantity", QUANTITIES)
@pytest.mark.parametrize("seed", range(3))
def test_parsed_values_share_one_scale_or_raise(read_table, quantity, suffix_probability, seed):
    rng = np.random.default_rng([seed, [*QUANTITIES].index(quantity)])
    is_amount = min(QUANTITIES[quantity][2].values()) > 1
    currency, separator = rng.choice(["", "$" * is_amount]), rng.choice(["", " "])
    change_case = [str, str.lower, str.swapcase if is_amount else str][seed]

    def format_cell(number, suffix):
        return f"{currency}{number}{separator}{change_case(suffix)}".strip()

    cells, values = generate_cells(rng, quantity, suffix_probability, 200, format_cell)
    table = call_or_get_error(read_table, add_labels(cells))
    if isinstance(table, rb.DataError):
        assert not currency
        assert any(f'column "x": "{cell}"' in str(table) for cell in cells)
        return
    assert table.roles["x"] == "number"
    scales = np.array(table.cells["x"], float) / values
    np.testing.assert_allclose(scales, scales[0])
    for cell, value in zip(*generate_cells(rng, quantity, 0.5, 8, format_cell), strict=True):
        result = call_or_get_error(table.parse_table, {"x": [cell]})
        if isinstance(result, rb.DataError):
            assert cell in str(result)
        else:
            assert result.cells["x"] == pytest.approx([value * scales[0]])
