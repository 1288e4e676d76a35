"""Invalid input gives a one-line error and exit status 1, and no file is modified."""

import gzip
import subprocess
import sys
from compression import zstd

import pytest

VALID_CSV = "x,z,y\n" + "1.5,2,a\n2.5,1,b\n" * 6

INVALID_FILES = {
    "empty": ("", "is empty"),
    "blank": ("\n \n", "is empty"),
    "header only": ("x,y\n", "has no rows"),
    "binary": (bytes(range(256)) * 8, "not a table"),
    "short row": (VALID_CSV + "1,a\n" + VALID_CSV[6:], "line 14: 2 cells where the table has 3"),
    "long row": (VALID_CSV + "1,2,3,a\n", "line 14: 4 cells where the table has 3"),
    "a short row and a long one": (VALID_CSV + "1,a\n1,2,3,a\n", "line 14: 2 cells"),
    "truncated row": (VALID_CSV + "1.5,", "line 14: 2 cells"),
    "truncated quoted field": (VALID_CSV + '1.5,2,"a', "line 14: a quote opens"),
    "truncated zstd": (zstd.compress(VALID_CSV.encode())[:-9], "damaged or truncated"),
    "truncated gzip": (gzip.compress(VALID_CSV.encode())[:-9], "damaged or truncated"),
    "truncated workbook": (b"PK\x03\x04" + bytes(40), "not a workbook"),
    "truncated Parquet": (b"PAR1\x15" + bytes(40), "damaged or truncated"),
    "duplicate column name": (VALID_CSV.replace("z", "x"), 'line 1: 2 columns are named "x"'),
    "one class": (VALID_CSV.replace("b", "a"), "needs two classes"),
    "one column": ("y\na\nb\n", "no feature column"),
    "too many columns": ("1," * 100_001 + "a\n", "the limit is 100,000"),
    "too many classes": ("x,y\n" + "".join(f"1,c{index}\n" * 3 for index in range(2001)), "limit is 2,000"),
    "LIBSVM index": ("1 1:1\n0 2:1 99999999999:1\n", 'line 2: "99999999999:1" is not index:value'),
    "LIBSVM value": ("1 1:1\n1 1:1\n0 2:x\n", 'line 3: "2:x" is not index:value'),
    "LIBSVM duplicate index": ("1 1:1\n0 2:1 2:3\n", "line 2: index 2 occurs twice"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_reports_one_error_line_and_writes_no_output(name, run_cli, write_file, tmp_path):
    content, message = INVALID_FILES[name]
    path = write_file(content)
    result = run_cli("train", path, "-o", tmp_path / "out.model")
    assert (result.status, result.out) == (1, "")
    [line] = result.err.splitlines()
    assert message in line
    assert str(path) in line
    assert list(tmp_path.iterdir()) == [path]


def test_misspelled_name_suggests_closest_match(run_cli, fruit_file):
    assert 'Did you mean "colour"?' in run_cli("train", fruit_file, "--target", "color").err
    assert 'Did you mean "fruit.csv"?' in run_cli("train", fruit_file.with_name("friut.csv")).err


def test_directory_input_requires_files_with_matching_columns(run_cli, write_file, tmp_path):
    assert "contains no files" in run_cli("train", tmp_path).err
    write_file(VALID_CSV, "a.csv")
    write_file(VALID_CSV.replace("z", "w"), "b.csv")
    assert "b.csv has other columns" in run_cli("train", tmp_path).err


def test_output_path_equal_to_input_is_rejected(run_cli, fruit_file, tmp_path):
    model_path = tmp_path / "model"
    link_path = tmp_path / "link"
    original_content = fruit_file.read_bytes()
    link_path.symlink_to(fruit_file)
    assert run_cli("train", fruit_file, "-o", link_path).status == 1
    assert run_cli("train", fruit_file, "-o", model_path, "--report", model_path).status == 1
    assert run_cli("train", fruit_file, "-o", model_path).status == 0
    assert run_cli("predict", model_path, fruit_file, "-o", model_path).status == 1
    assert run_cli("predict", model_path, fruit_file, "-o", fruit_file).status == 1
    assert fruit_file.read_bytes() == original_content


def test_unwritable_output_path_is_rejected(run_cli, fruit_file, tmp_path):
    assert "there is no directory" in run_cli("train", fruit_file, "-o", tmp_path / "no" / "model").err
    assert "is a directory" in run_cli("train", fruit_file, "-o", tmp_path).err


def test_failed_predict_preserves_existing_output(run_cli, fruit_file, write_file, tmp_path):
    run_cli("train", fruit_file, "-o", tmp_path / "model")
    output_path = write_file("prediction,score\npear,-1\n", "out.csv")
    invalid_path = write_file("weight,sugar,colour\n1x,2,red\n")
    assert '"1x"' in run_cli("predict", tmp_path / "model", invalid_path, "-o", output_path).err
    assert output_path.read_text() == "prediction,score\npear,-1\n"
    assert not list(tmp_path.glob(".*"))


def test_predict_exits_silently_on_broken_pipe(run_cli, fruit_file, write_file, tmp_path):
    run_cli("train", fruit_file, "-o", tmp_path / "model")
    input_path = write_file("weight,sugar,colour,kind\n" + "".join(fruit_file.read_text().splitlines(True)[1:]) * 1250)
    command = [sys.executable, "-m", "rosenblatt", "predict", tmp_path / "model", input_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"prediction,score,probability\n"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_invalid_usage_exits_with_status_2(run_cli):
    assert run_cli("train", "iris", "--keep", "all").status == 2
    assert run_cli("train", "iris", "--degree", "2").status == 2


def test_train_rejects_a_table_extension_for_a_model(run_cli, tmp_path):
    assert run_cli("train", "iris", "-o", tmp_path / "predictions.csv").status == 2
    assert not list(tmp_path.iterdir())
