import csv
import io

import numpy as np
import pytest

from rosenblatt import DataError, pla


def test_fixed_threshold_table_matches_hand_computation():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    run = pla(X, [0, 0, 0, 1], [-0.2, 0.3, -0.1], 0.1, ties="step", learn_bias=False)
    assert run.table().to_csv().splitlines()[:5] == [
        "pass,row,x1,x2,target,score,output,Δw1,Δw2,bias,w1,w2",
        "1,0,0,0,0,-0.2,0,0,0,-0.2,0.3,-0.1",
        "1,1,0,1,0,-0.3,0,0,0,-0.2,0.3,-0.1",
        "1,2,1,0,0,0.1,1,-0.1,0,-0.2,0.2,-0.1",
        "1,3,1,1,1,-0.1,0,0.1,0.1,-0.2,0.3,0",
    ]


def test_exact_score_prints_every_digit():
    run = pla([[0.123456789012]], [1])
    assert "1.015241578753153483936144" in str(run.table())


def test_names_and_labels_are_escaped_in_every_format():
    table = pla([[1, 2], [-1, 3]], ["=A1", "<b>"], names=["a_b&c|$", "\x1b[2J"]).table()
    header, first_line, *_ = csv.reader(io.StringIO(table.to_csv()))
    assert (header[3], first_line[4]) == (r"\x1b[2J", "'=A1")
    assert r"a\_b\&c\|\$" in table.to_markdown()
    assert r"a\_b\&c$|$\$" in table.to_latex()
    assert "<b>" not in table._repr_html_()
    assert "\x1b" not in str(table)


def test_latex_escapes_non_ascii_symbols():
    latex = pla([[1, 2, 3]], [1], names=["x₁", "λ≥Θ", "a_b & 50%"]).table().to_latex()
    assert r"x$_1$ & $\lambda$$\geq$$\Theta$ & a\_b \& 50\%" in latex
    assert latex.isascii()


def test_feature_named_like_builtin_column_gets_unique_header():
    columns = pla([[1, 2]], [1], names=["score", "pass"]).table().columns
    assert len(set(columns)) == len(columns)


@pytest.mark.parametrize(("extension", "expected_prefix"), [("csv", "pass,"), ("md", "| pass"), ("tex", "\\be")])
def test_save_selects_format_by_extension(extension, expected_prefix, tmp_path):
    pla([[1]], [1]).table().save(tmp_path / f"key.{extension}")
    assert (tmp_path / f"key.{extension}").read_text("utf-8").startswith(expected_prefix)


def test_oversized_table_has_preview_but_cannot_be_saved(tmp_path):
    table = pla(np.arange(4)[:, None], [0, 1, 0, 1], max_passes=10**6).table()
    assert repr(table).endswith("and 3,999,800 more lines")
    with pytest.raises(DataError, match="max_passes"):
        table.save(tmp_path / "key.csv")
    assert not list(tmp_path.iterdir())
