import csv
import gzip
import io
import json
import os
import shlex
import subprocess
import sys

import polars as pl
import pytest

import rosenblatt as rb


@pytest.fixture
def model_path(run_cli, fruit_file, tmp_path):
    assert run_cli("train", fruit_file, "--gates", 0, "-o", tmp_path / "fruit.model").status == 0
    return tmp_path / "fruit.model"


def parse_predictions(result):
    return [row["prediction"] for row in csv.DictReader(io.StringIO(result.out))]


def test_train_summary_has_key_results_and_fits_one_screen(run_cli):
    stdout = run_cli("train", "iris").out
    for fragment in ("150 rows", '"species"', "cross-validation", "33.3%", "straight line", "if petal"):
        assert fragment in stdout
    assert "--kernel" not in stdout
    assert len(stdout.splitlines()) <= 26


def test_train_json_contains_schema_and_metrics(run_cli, fruit_file):
    result = json.loads(run_cli("train", fruit_file, "--json").out)
    assert result["columns"] == {"weight": "number", "sugar": "number", "colour": "category"}
    assert (result["rows"], result["classes"], result["baseline"]) == (40, ["melon", "pear"], 0.5)
    assert result["accuracy"] > 0.9
    assert result["separable"] is True


def test_recorded_command_reproduces_model_bytes(run_cli, fruit_file, tmp_path):
    first_path, second_path = tmp_path / "first", tmp_path / "second"
    run_cli("train", fruit_file, "--ignore", "sugar", "--no-scale", "--seed", 4, "-o", first_path)
    run_cli(*shlex.split(rb.load(first_path).summary.command)[1:], "-o", second_path)
    assert first_path.read_bytes() == second_path.read_bytes()


def test_train_reads_gzipped_standard_input(run_cli, fruit_file, monkeypatch):
    compressed = gzip.compress(fruit_file.read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(compressed)))
    assert json.loads(run_cli("train", "-", "--json").out)["rows"] == 40


@pytest.mark.parametrize(
    "csv_text",
    [
        "weight,sugar,colour\n2500,9,red\n",
        "COLOUR;Sugar;note;Weight\nred;9,5;x;2.500\n",
        "weight,sugar,colour,kind\n2500,,,\n",
        "weight,sugar,colour\n2500,9,purple",
        "2500,9,red\n",
        "2500,9,\n",
        "2500,9,red,pear\n",
    ],
)
def test_predict_accepts_single_row_in_varied_layouts(run_cli, model_path, write_file, csv_text):
    assert parse_predictions(run_cli("predict", model_path, write_file(csv_text))) == ["melon"]


def test_predict_reports_missing_column_and_unseen_category(run_cli, model_path, write_file):
    result = run_cli("predict", model_path, write_file("weight,suger,colour\n2500,9,red\n"))
    assert result.status == 1
    assert 'no column "sugar", which the model needs. Did you mean "suger"?' in result.err
    assert '"purple" in "colour"' in run_cli("predict", model_path, write_file("2500,9,purple\n")).err


def test_predict_reads_text_line_with_commas_as_one_field(run_cli, write_file, tmp_path):
    lines = [f"spam\twin a prize, call {index} now\nham\tsee you at {index}, my dear\n" for index in range(20)]
    run_cli("train", write_file("".join(lines), "sms.tsv"), "--target", 1, "-o", tmp_path / "model")
    result = run_cli("predict", tmp_path / "model", write_file("Call now, and win, win\nhello dear\n"))
    assert parse_predictions(result) == ["spam", "ham"]


@pytest.mark.parametrize(
    ("name", "read_frame"),
    [("out.csv", pl.read_csv), ("out.csv.gz", pl.read_csv), ("out.parquet", pl.read_parquet)],
)
def test_predict_writes_csv_gzip_and_parquet(run_cli, model_path, fruit_rows, fruit_file, tmp_path, name, read_frame):
    run_cli("predict", model_path, fruit_file, "--copy", "weight", "-o", tmp_path / name)
    frame = read_frame(tmp_path / name)
    assert frame.columns == ["weight", "prediction", "score", "probability"]
    assert frame["prediction"].to_list() == [row[-1] for row in fruit_rows[1:]]
    assert ((frame["score"] > 0) == (frame["prediction"] == "pear")).all()


def test_printed_weights_reproduce_predicted_score(run_cli, model_path, write_file):
    document = json.loads(run_cli("show", model_path, "--json").out)
    weights = dict(zip(document["features"], document["weights"][0], strict=True))
    expected_sum = 2500 * weights["weight"] + 9 * weights["sugar"] + weights["colour = red"]
    score = run_cli("predict", model_path, write_file("2500,9,red\n")).out.split(",")[-2]
    assert float(score) == pytest.approx(expected_sum + document["bias"][0])
    assert f"- {-weights['weight']:.5g} × (weight" in run_cli("show", model_path).out


def test_evaluate_matches_hand_counted_confusion_matrix(run_cli, model_path, write_file):
    rows = "2500,9,red,MELON\n1000,9,red,pear\n2500,9,red,pear\n1000,9,red,fig\n1000,9,red,\n"
    result = run_cli("evaluate", model_path, write_file("weight,sugar,colour,kind\n" + rows), "--json")
    metrics = json.loads(result.out)
    assert (metrics["rows"], metrics["accuracy"], metrics["unseen"]) == (4, 0.5, {"fig": 1})
    assert metrics["confusion"] == [[1, 0], [1, 1]]
    assert '"fig" was not seen in training' in result.err
    assert "1 row with no label" in result.err


def test_kernel_model_supports_predict_evaluate_and_show(run_cli, write_file, tmp_path):
    xor_path = write_file("a,b,y\n" + "0,0,0\n0,1,1\n1,0,1\n1,1,0\n" * 5)
    assert "No single line separates the classes; the gates do." in run_cli("train", xor_path).out
    assert "training rows" in run_cli("train", xor_path, "--kernel", "poly", "-o", tmp_path / "model").err
    assert parse_predictions(run_cli("predict", tmp_path / "model", xor_path))[:4] == ["0", "1", "1", "0"]
    assert "100.0%" in run_cli("evaluate", tmp_path / "model", xor_path).out
    assert "no weight for each column" in run_cli("show", tmp_path / "model").out


def test_output_escapes_markup_control_characters_and_formulas(run_cli, write_file, tmp_path):
    input_path = write_file("[bold]x\x1b[2J,y\n1,=cmd()\n2,=cmd()\n8,-5\n9,-5\n15,\x1b[31m\n16,\x1b[31m\n")
    train_result = run_cli("train", input_path, "-o", tmp_path / "model")
    predict_result = run_cli("predict", tmp_path / "model", input_path)
    assert "[bold]x\\x1b[2J" in train_result.out
    assert "\x1b" not in train_result.out + train_result.err + predict_result.out
    assert parse_predictions(predict_result)[::2] == ["'=cmd()", "-5", "\\x1b[31m"]


def test_output_is_utf8_under_ascii_locale():
    command = [sys.executable, "-m", "rosenblatt", "gate", "and"]
    process = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert "− 1.5" in process.stdout.decode()
