"""The exported SQL query fails on the malformed number pairs and magnitude suffixes that `predict` rejects."""

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb

MALFORMED_PAIRS = [
    *("120", "120/", "/80", "/", "120/ ", "120/80/60", "120//80", "high", "a/b", "120/NA", "NA/80", "120/-"),
    *("120/NaN", "inf/80", "120/-inf", "1e999/80", "1_20/80", "0x78/80", "120/8 0", "120/."),
]


@pytest.fixture(scope="module", params=["both", "first", "second"])
def pair_model(request, cases_directory):
    if request.param == "both":
        return rb.train(cases_directory / "defaults" / "two_numbers.csv")
    numbers = np.random.default_rng(0).integers(50, 150, (300, 2))
    labels = numbers[:, int(request.param == "second")] > 100
    return rb.train({"pressure": [f"{first}/{second}" for first, second in numbers], "y": labels})


@pytest.mark.parametrize("cell", MALFORMED_PAIRS)
def test_query_fails_on_malformed_pair(database, pair_model, cell):
    frame = pl.DataFrame({"pressure": ["120/80", cell]})
    with pytest.raises(rb.DataError):
        pair_model.predict(frame)
    with pytest.raises(Exception, match="expected two numbers"):
        database.score(pair_model, frame)


def test_query_scores_valid_and_missing_pairs(database, assert_outputs_match, pair_model):
    cells = ["120/80", " 95 / 130 ", "+120.5/-.5", "1.2e2/80.", None, "", " ", "NA", "n/a", "-"]
    frame = pl.DataFrame({"pressure": cells})
    assert_outputs_match(database.score(pair_model, frame), pair_model, frame)


def test_query_scores_words_among_pairs(database, assert_outputs_match):
    cells = [f"{number}/{number % 17}" for number in range(100)] + ["left/right"] * 10 + ["ask"]
    model = rb.train({"x": cells, "y": [index >= 50 for index in range(len(cells))]})
    frame = pl.DataFrame({"x": ["70/3", "Left/Right", "other", "a/b"]})
    assert_outputs_match(database.score(model, frame), model, frame)


def test_query_uses_decimal_comma_of_pairs(database, assert_outputs_match):
    model = rb.train({"x": [f"{number},5/{number % 17}" for number in range(100)], "y": np.arange(100) >= 50})
    frame = pl.DataFrame({"x": ["70,5/3", "12/4,25"]})
    assert_outputs_match(database.score(model, frame), model, frame)
    with pytest.raises(Exception, match="expected two numbers"):
        database.score(model, pl.DataFrame({"x": ["1.500/3"]}))


@pytest.fixture(scope="module")
def salary_model(cases_directory):
    return rb.train(cases_directory / "defaults" / "suffix_k.csv")


def test_query_scores_text_with_training_suffix(database, assert_outputs_match, salary_model):
    frame = pl.DataFrame({"salary": ["32k", "109.5 K", "0", None]})
    assert_outputs_match(database.score(salary_model, frame), salary_model, frame)


@pytest.mark.parametrize("cell", [32000, 32.0, "32000", "3M", "k", "NAk"])
def test_query_fails_without_training_suffix(database, salary_model, cell):
    with pytest.raises(Exception, match=f"(?i){str(cell).removesuffix('.0')}"):
        database.score(salary_model, pl.DataFrame({"salary": [cell]}))
