"""Inference files, which may be too short for their layout to be detected without the training schema."""

import numpy as np
import pandas as pd
import pytest

import rosenblatt as rb

SPAM_TEXT = "Hello, win a free prize now"
HAM_TEXT = "ok, see you at home"
POINTS = [(f"{index / 7 - 3:.2f}", f"{index % 5 / 3:.2f}", "yes" if index > 20 else "no") for index in range(40)]


def format_csv(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.fixture(params=[True, False], ids=["with_header", "without_header"])
def message_model(request, write_file):
    rows = [
        (f"{text} {index}", label) for index in range(15) for text, label in [(SPAM_TEXT, "spam"), (HAM_TEXT, "ham")]
    ]
    header = [("text", "kind")] if request.param else []
    return rb.train(write_file(format_csv(header + rows, "\t"), "messages.tsv"))


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (f"{SPAM_TEXT}\n", [SPAM_TEXT]),
        (f"win a prize\n{HAM_TEXT}\n{HAM_TEXT}\n", ["win a prize", HAM_TEXT, HAM_TEXT]),
        ("win a prize\nsee you at home\n", ["win a prize", "see you at home"]),
        (f'{SPAM_TEXT}\n""\n{HAM_TEXT}\n', [SPAM_TEXT, "", HAM_TEXT]),
        (f'text,kind\n"{SPAM_TEXT}",spam\n"{HAM_TEXT}",ham\n', [SPAM_TEXT, HAM_TEXT]),
    ],
)
def test_single_text_column_is_not_split_at_commas_or_spaces(message_model, write_file, content, texts):
    expected = message_model.scores({next(iter(message_model.roles)): texts})
    np.testing.assert_array_equal(message_model.scores(write_file(content)), expected)


def test_single_word_above_texts_is_header_only_if_name_is_known(message_model, write_file):
    assert message_model.predict(write_file(f"text\n{SPAM_TEXT}\n")).tolist() == ["spam"]
    with pytest.raises(rb.DataError, match="header=True or"):
        message_model.predict(write_file(f"sms\n{SPAM_TEXT}\n"))


@pytest.mark.parametrize("content", ["Average,,\nGood,1,1\nGood,2,1\nGood,1,1\n", "Good,1,1\n" * 3 + "Average,3,\n"])
def test_training_category_is_not_skipped_as_title_or_total(write_file, content):
    rows = [(["Good", "Average"][index % 2], *row) for index, row in enumerate(POINTS)]
    assert len(rb.train(write_file(format_csv(rows), "old.csv")).predict(write_file(content))) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [("1.2x,1.2\n1,2\n3,3\n", r'"1\.2x" is not a number'), ("3,0,\n", "in the label's position")],
)
def test_invalid_row_is_not_mistaken_for_header_or_labelled_row(write_file, content, message):
    model = rb.train(write_file(format_csv((y, x, z) for x, z, y in POINTS), "old.csv"), target=1)
    with pytest.raises(rb.DataError, match=message):
        model.predict(write_file(content))


def test_partially_matching_header_raises_missing_column_error(write_file):
    model = rb.train({"colour": ["red", "blue"] * 6, "size": ["s", "m", "l"] * 4, "y": [0, 1] * 6})
    with pytest.raises(rb.DataError, match='Did you mean "color"'):
        model.predict(write_file("size,color\ns,red\nm,blue\n"))


def test_predict_reports_blank_line_without_output(run_cli, write_file, tmp_path):
    rb.train(write_file(format_csv([("x", "z", "y"), *POINTS]), "old.csv")).save(model := tmp_path / "model")
    assert run_cli("predict", model, write_file('x,z,note\n1,2,"a\nb"\n1,2,c\n\n')).err == ""
    assert "line 3 holds no data" in run_cli("predict", model, write_file("x,z\n1,2\n,\n-1,2\n")).err


def test_training_decimal_mark_is_not_assumed_after_delimiter_change(write_file):
    point_model = rb.train(write_file(format_csv([("x", "z", "y"), *POINTS]), "points.csv"))
    comma_model = rb.train(write_file(format_csv([("x", "z", "y"), *POINTS], ";").replace(".", ","), "commas.csv"))
    expected = point_model.scores({"x": [1.234], "z": [2]})
    assert comma_model.scores(write_file("x;z\n1,234;2\n")) == expected
    assert comma_model.scores(write_file("x,z\n1.234,2\n")) == expected
    with pytest.raises(rb.DataError, match="decimal="):
        point_model.scores(write_file("x;z\n1,234;2\n"))


def test_fractions_are_rejected_when_training_had_percentages():
    model = rb.train({"share": [f"{index}%" for index in (5, 9, 60, 70)], "y": [0, 0, 1, 1]})
    assert model.predict({"share": [65]}).tolist() == [1]
    with pytest.raises(rb.DataError, match="a percentage or a fraction"):
        model.predict({"share": [0.65]})


def test_data_frame_dtypes_and_integer_names_are_preserved():
    frame = pd.DataFrame({0: pd.Categorical([10, 20, 35] * 4), 1: pd.to_timedelta([3, 90] * 6, "s"), 2: [0, 1] * 6})
    model = rb.train(frame, target=2)
    assert model.roles == {"0": "category", "1": "number"}
    assert model.predict({"0": [10, 10], "1": [3, 90]}).tolist() == [0, 1]
