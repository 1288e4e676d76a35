"""The extension of `predict -o` selects the format."""

import gzip
from pathlib import Path

import pytest

import rosenblatt as rb


@pytest.fixture(autouse=True)
def working_directory(fruit_file, monkeypatch):
    """Change to the directory of fruit.csv, and save its model there as `fruit`."""
    monkeypatch.chdir(fruit_file.parent)
    rb.train(fruit_file).save("fruit")


@pytest.mark.parametrize(("name", "delimiter"), [("p.csv", ","), ("p", ","), ("p.TSV", "\t"), ("p.tsv.gz", "\t")])
def test_predict_infers_delimiter_from_extension(run_cli, name, delimiter):
    expected = run_cli("predict", "fruit", "fruit.csv").out.replace(",", delimiter)
    assert run_cli("predict", "fruit", "fruit.csv", "-o", name).status == 0
    content = Path(name).read_bytes()
    assert (gzip.decompress(content) if name.endswith(".gz") else content).decode() == expected


@pytest.mark.parametrize("extension", ["json", "jsonl.gz", "xlsx", "parquet.gz", "csv.zip", "model"])
def test_predict_rejects_unsupported_output_extension(run_cli, extension):
    result = run_cli("predict", "fruit", "fruit.csv", "-o", f"p.{extension}")
    assert (result.status, Path(f"p.{extension}").exists()) == (1, False)
    assert "end the name in .csv" in result.err
