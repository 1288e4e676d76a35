"""A message names an option as a keyword in Python, and as a flag on the command line."""

import pickle

import pytest

import rosenblatt as rb
from rosenblatt.message_templates import Interface, OptionName, OptionReference, join_messages, render_message


@pytest.mark.parametrize(
    ("option", "expected_keyword", "expected_flag"),
    [
        (OptionReference("max_iter"), "max_iter=", "--max-iter"),
        (OptionName("max_iter"), "max_iter", "--max-iter"),
        (OptionReference("ignore", "unit price"), "ignore='unit price'", "--ignore 'unit price'"),
        (OptionReference("header", True), "header=True", "--header"),
        (OptionReference("day_first", False), "day_first=False", "--month-first"),
    ],
)
def test_option_is_rendered_for_each_interface(option, expected_keyword, expected_flag):
    assert option.render(Interface.PYTHON) == expected_keyword
    assert option.render(Interface.COMMAND_LINE) == expected_flag


def test_nested_error_keeps_both_forms_after_pickling():
    cause = rb.DataError(t"{1200:,} rows need {OptionReference('stream', True)}.")
    error = pickle.loads(pickle.dumps(rb.DataError(join_messages(" ", ["Failed:", cause]))))
    assert str(error) == "Failed: 1,200 rows need stream=True."
    assert render_message(t"{error}", Interface.COMMAND_LINE) == "Failed: 1,200 rows need --stream."


def test_command_and_python_name_the_same_option_differently(run_cli, write_file):
    path = write_file("x,y\n1,a\n2,a\n")
    assert "Check --target." in run_cli("train", path).err
    with pytest.raises(rb.DataError, match=r"Check target\."):
        rb.train(path)
