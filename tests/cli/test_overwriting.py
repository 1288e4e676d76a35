"""Every writer replaces an earlier output of its kind, and no other file."""

import gzip
import os
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest
from matplotlib.figure import Figure
from PIL import Image

import rosenblatt as rb
from rosenblatt.cli.main import main

CASES_DIRECTORY = Path(__file__).parents[1] / "cases" / "defaults"
RELEASE_0_3_OUTPUTS = Path(__file__).parent / "saved"
TESTS_DIRECTORY = Path(__file__).parents[1]

# Each command ends in its output option: (kind, command, extensions).
COMMANDS = [
    ("model", "train plain.csv -o", ["model"]),
    ("model", "update m.model batch_a.csv -o", ["model"]),
    ("tagger", "tagger train private_name.conll -o", ["model"]),
    ("predictions", "predict m.model plain.csv --copy age --explain 2 -o", ["csv", "tsv.gz", "txt", "parquet"]),
    ("tagged", "tagger tag t.model sentence.txt -o", ["txt", "conll.gz"]),
    ("sql", "export m.model -o", ["sql"]),
    ("onnx", "export m.model -o", ["onnx"]),
    ("page", "train plain.csv --report", ["html"]),
    ("page", "playground -o", ["html"]),
    ("page", "pla points.csv --report", ["html"]),
    ("page", "pla points.csv --animate", ["html"]),
    ("plot", "gate and --plot", ["png", "svg", "pdf", "jpg"]),
    ("plot", "pla points.csv --curves", ["png"]),
    ("plot", "separable points.csv --plot", ["png"]),
    ("diagram", "gate xor --diagram", ["svg", "png", "pdf", "dot"]),
    ("animation", "pla points.csv --animate", ["gif"]),
    ("truth", "gate xor --table", ["csv", "md"]),
    ("run", "pla points.csv --table", ["csv", "md", "tex"]),
]
COMMAND_WRITERS = [(kind, command, extension) for kind, command, extensions in COMMANDS for extension in extensions]


def make_pla_run():
    return rb.pla([[2, 1], [-1, 0]], [1, 0])


# (kind, a function that returns the method to call with a path, extension)
PYTHON_WRITERS = [
    ("model", lambda: rb.load("m.model").save, "model"),
    ("tagger", lambda: rb.load("t.model").save, "model"),
    ("onnx", lambda: rb.load("m.model").to_onnx, "onnx"),
    ("onnx", lambda: rb.Perceptron().fit([[0.0], [1.0]], [0, 1]).to_onnx, "onnx"),
    ("page", lambda: rb.report(rb.load("m.model")).save, "html"),
    ("diagram", lambda: rb.diagram(rb.gates.AND).save, "dot"),
    ("animation", lambda: rb.animate(make_pla_run()).save, "gif"),
    ("truth", lambda: rb.truth_table("a | b").save, "csv"),
    ("run", lambda: make_pla_run().table().save, "tex"),
    ("run", lambda: make_pla_run().errors_by_pass().save, "csv"),
]

USER_TEXT_FILES = {
    "scores.csv": "id,prediction,score,comment\n1,yes,0.5,checked by hand\n",
    "binary.csv": "a,b,output\n0,1,1\n1,1,0\n0,1,0\n",
    "truth.csv": "x1,x2,y\n0,0,0\n0,1,1\n1,0,1\n1,1,1\n",
    "rows.csv": "row,x,target,score\n1,2,3,4\n",
    "index.html": '<!doctype html>\n<html lang="en">\n<head>\n<title>rosenblatt</title>\n',
    "query.sql": "-- Predicts churn.\nSELECT 1;\n",
    "table.md": "| a | b |\n|--:|--:|\n| 0 | 12 apples |\n",
    "table.tex": "\\begin{tabular}{rr}\n\\hline\na & b \\\\\n",
    "graph.dot": "digraph {\n  a -> b;\n}\n",
}


def run_command(command):
    with pytest.raises(SystemExit) as exit_info:
        main(command.split())
    assert not exit_info.value.code, command


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A directory of inputs, with a directory of existing files for each kind and for the user's own."""
    directory = tmp_path_factory.mktemp("workspace")
    with chdir(directory):
        for name in "plain.csv", "batch_a.csv", "notes.txt", "private_name.conll", "sentence.txt":
            shutil.copy(CASES_DIRECTORY / name, name)
        Path("points.csv").write_text("a,b,y\n2,1,1\n-1,0,0\n")
        run_command("train plain.csv -o m.model")
        run_command("tagger train private_name.conll -o t.model")
        for index, (kind, command, extension) in enumerate(COMMAND_WRITERS):
            Path(kind).mkdir(exist_ok=True)
            run_command(f"{command} {kind}/{index}.{extension}")
        create_user_files(Path("user"))
    return directory


def create_user_files(directory):
    directory.mkdir()
    for name in "plain.csv", "notes.txt", "private_name.conll":
        shutil.copy(name, directory)
    for name, text in USER_TEXT_FILES.items():
        (directory / name).write_text(text)
    (directory / "plain.csv.gz").write_bytes(gzip.compress(Path("plain.csv").read_bytes()))
    (directory / "damaged.gz").write_bytes(b"\x1f\x8b and no more")
    pl.read_csv("plain.csv").write_parquet(directory / "plain.parquet")
    for extension in "png", "svg", "pdf", "jpg":
        Figure().savefig(directory / f"figure.{extension}")
    for extension in "png", "gif":
        Image.new("RGB", (1200, 810)).save(directory / f"photo.{extension}")


@pytest.fixture(autouse=True)
def working_directory(workspace, monkeypatch):
    monkeypatch.chdir(workspace)


def list_other_files(kind):
    paths = [path for path in sorted(Path().glob("*/*")) if path.parent.name != kind]
    assert len(paths) > 40
    return paths


@pytest.mark.parametrize(("kind", "command", "extensions"), COMMANDS)
def test_command_refuses_every_other_kind_under_its_extension(run_cli, tmp_path, kind, command, extensions):
    output_path = tmp_path / f"output.{extensions[0]}"
    for other_path in list_other_files(kind):
        shutil.copy2(other_path, output_path)
        result = run_cli(*command.split(), output_path)
        assert (result.status, result.out) == (1, ""), other_path
        assert "is not recognized as" in result.err
        assert output_path.read_bytes() == other_path.read_bytes()
    assert list(tmp_path.iterdir()) == [output_path]


@pytest.mark.parametrize(("kind", "get_writer", "extension"), PYTHON_WRITERS)
def test_method_refuses_every_other_kind_and_replaces_its_own(tmp_path, kind, get_writer, extension):
    write_output, output_path = get_writer(), tmp_path / f"output.{extension}"
    for other_path in list_other_files(kind):
        shutil.copy2(other_path, output_path)
        with pytest.raises(rb.DataError, match="is not recognized as"):
            write_output(output_path)
        assert output_path.read_bytes() == other_path.read_bytes()
    output_path.unlink()
    write_output(output_path)
    os.utime(output_path, (0, 0))
    write_output(output_path)
    assert output_path.stat().st_mtime > 0
    assert list(tmp_path.iterdir()) == [output_path]


@pytest.mark.parametrize(("kind", "command", "extension"), COMMAND_WRITERS)
def test_command_replaces_its_earlier_output(tmp_path, kind, command, extension):
    output_path = tmp_path / f"output.{extension}"
    shutil.copy2(f"{kind}/{COMMAND_WRITERS.index((kind, command, extension))}.{extension}", output_path)
    if kind != "tagged":
        os.utime(output_path, (0, 0))  # The signature must suffice without the timestamp tag.
    old_inode = output_path.stat().st_ino
    run_command(f"{command} {output_path}")
    assert output_path.stat().st_ino != old_inode


@pytest.mark.parametrize("old_path", sorted(RELEASE_0_3_OUTPUTS.iterdir()), ids=lambda path: path.name)
def test_command_replaces_output_of_release_0_3(tmp_path, old_path):
    _, command, extension = next(writer for writer in COMMAND_WRITERS if writer[0] == old_path.stem)
    output_path = tmp_path / f"output.{extension}"
    shutil.copy(old_path, output_path)
    old_inode = output_path.stat().st_ino
    run_command(f"{command} {output_path}")
    assert output_path.stat().st_ino != old_inode


def test_save_replaces_a_model_of_every_format_version(tmp_path):
    model, tagger, output_path = rb.load("m.model"), rb.load("t.model"), tmp_path / "output"
    old_paths = sorted(TESTS_DIRECTORY.rglob("*.model"))
    assert len(old_paths) > 10
    for old_path in old_paths:
        shutil.copy(old_path, output_path)
        is_tagger = isinstance(rb.load(old_path), rb.Tagger)
        (tagger if is_tagger else model).save(output_path)
        assert output_path.read_bytes() != old_path.read_bytes()


def test_tag_refuses_its_output_after_a_manual_correction(run_cli, tmp_path):
    output_path = tmp_path / "tagged.conll"
    run_command(f"tagger tag t.model sentence.txt -o {output_path}")
    run_command(f"tagger tag t.model private_name.conll -o {output_path}")
    corrected_text = output_path.read_text().replace("VERB", "AUX", 1)
    output_path.write_text(corrected_text)
    assert run_cli("tagger", "tag", "t.model", "sentence.txt", "-o", output_path).status == 1
    assert output_path.read_text() == corrected_text


@pytest.mark.parametrize("command", ["train absent.csv -o", "tagger train absent.conll -o", "pla absent.csv --report"])
def test_command_checks_output_before_reading_input(run_cli, command):
    assert "notes.txt exists" in run_cli(*command.split(), "notes.txt").err


def test_predict_refuses_an_input_of_the_output_kind(run_cli, tmp_path):
    path = tmp_path / "predictions.csv"
    run_command(f"predict m.model plain.csv --copy income,age -o {path}")
    assert "already an input" in run_cli("predict", "m.model", path, "-o", path).err
    with path.open("rb") as file:
        command = [sys.executable, "-m", "rosenblatt", "predict", "m.model", "-", "-o", path]
        assert b"already an input" in subprocess.run(command, stdin=file, capture_output=True).stderr


def test_save_follows_a_symbolic_link_to_an_empty_file(tmp_path):
    link_path, target_path = tmp_path / "link", tmp_path / "target"
    target_path.touch(mode=0o600)
    link_path.symlink_to(target_path)
    for _ in range(2):
        rb.load("m.model").save(link_path)
    assert link_path.is_symlink()
    assert target_path.read_bytes() == Path("m.model").read_bytes()
    assert target_path.stat().st_mode & 0o777 == 0o600


def test_several_outputs_may_be_the_null_device():
    run_command(f"train plain.csv -o {os.devnull} --report {os.devnull}")
    assert Path(os.devnull).is_char_device()


def test_predict_writes_to_a_named_pipe(run_cli, tmp_path):
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)
    with os.fdopen(os.open(pipe_path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        run_command(f"predict m.model batch_a.csv -o {pipe_path}")
        assert pipe.read().decode() == run_cli("predict", "m.model", "batch_a.csv").out


def test_predict_appends_to_redirected_standard_output(run_cli, write_file):
    log_path = write_file("Earlier lines.\n", "log")
    with log_path.open("ab") as log:
        command = [sys.executable, "-m", "rosenblatt", "predict", "m.model", "plain.csv", "-o", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert log_path.read_text() == "Earlier lines.\n" + run_cli("predict", "m.model", "plain.csv").out
