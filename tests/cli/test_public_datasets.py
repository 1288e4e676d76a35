"""Train on raw public data sets, specifying only the label column."""

import json

import pytest


@pytest.mark.parametrize(
    ("name", "target", "row_count", "min_accuracy"),
    [
        ("titanic.csv", "Survived", 891, 0.78),
        ("sms.tsv", 1, 5574, 0.98),
        ("wdbc.data", 2, 569, 0.96),
        ("Raisin_Dataset.xlsx", "Class", 900, 0.85),
        ("penguins.csv", "species", 344, 0.97),
        ("winequality-red.csv", "quality", 1599, 0.55),
        ("heart_scale", "label", 270, 0.78),
        ("ntu/hw1_15_train.dat", 5, 400, 0.95),
        ("ntu/hw1_18_train.dat", 5, 500, 0.85),
        ("ntu/hw1_18_test.dat", 5, 500, 0.85),
    ],
)
def test_train_reads_every_row_and_reaches_minimum_accuracy(
    run_cli, data_directory, name, target, row_count, min_accuracy
):
    result = json.loads(run_cli("train", data_directory / name, "--target", target, "--json").out)
    assert result["rows"] == row_count
    assert result["accuracy"] >= min_accuracy
    assert result["columns"].get("PassengerId", "left out") == "left out"


def test_show_lists_token_features_of_text_model(run_cli, data_directory, tmp_path):
    run_cli("train", data_directory / "sms.tsv", "--target", 1, "-o", tmp_path / "model")
    assert 'has "txt"' in run_cli("show", tmp_path / "model").out


def test_evaluate_accepts_libsvm_file_with_fewer_features(run_cli, data_directory, tmp_path):
    run_cli("train", data_directory / "a9a", "-o", tmp_path / "model")
    result = json.loads(run_cli("evaluate", tmp_path / "model", data_directory / "a9a.t", "--json").out)
    assert result["rows"] == 16281
    assert result["accuracy"] >= 0.845


def test_evaluate_error_lists_unseen_labels(run_cli, data_directory, tmp_path):
    run_cli("train", data_directory / "adult-train.csv", "-o", tmp_path / "model")
    result = run_cli("evaluate", tmp_path / "model", data_directory / "adult-test.csv")
    assert (result.status, result.out) == (1, "")
    assert '"<=50K." and ">50K." were not seen in training' in result.err
