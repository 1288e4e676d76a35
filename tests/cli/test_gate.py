import json
import subprocess
import sys

import pytest


def test_xor_prints_truth_table_and_weights(run_cli):
    lines = [line.split() for line in run_cli("gate", "XOR", "--hidden").out.splitlines()]
    assert lines[0] == ["x1", "x2", "│", "nand", "or", "xor"]
    assert [line[-1] for line in lines[1:5]] == ["0", "1", "1", "0"]
    assert " ".join(lines[-1]) == "xor nand + or − 1.5 ≥ 0"


@pytest.mark.parametrize(
    ("gate_spec", "weights", "bias"),
    [
        ("and", [1, 1], -1.5),
        ("2-of-3", [1, 1, 1], -1.5),
        ("a & (b | c)", [2, 1, 1], -3),
        ("0111", [1, 1], -1),
    ],
)
def test_gate_accepts_name_expression_or_bit_string(run_cli, gate_spec, weights, bias):
    (unit,) = json.loads(run_cli("gate", gate_spec, "--json").out)["units"]
    assert (unit["weights"], unit["bias"]) == (weights, bias)


def test_inseparable_function_prints_certificate(run_cli):
    stdout = run_cli("gate", "a ^ b").out
    assert 'One unit cannot compute "output"' in stdout
    assert "2 units, the smallest number possible" in stdout
    proof = json.loads(run_cli("gate", "a ^ b", "--json").out)["one_unit"]["output"]
    assert (proof["possible"], sorted(proof["rows"])) == (False, [0, 1, 2, 3])


def test_minimality_is_not_claimed_after_timeout(run_cli):
    result = run_cli("gate", "a ^ b ^ c ^ d ^ e ^ f ^ g", "--time-limit", 0)
    assert (result.status, "smallest" in result.out) == (0, False)
    assert "64 more rows" in result.out


def test_saved_truth_table_round_trips(run_cli, tmp_path):
    run_cli("gate", "rain & ~roof", "--table", tmp_path / "wet.csv")
    assert "rain − roof − 1 ≥ 0" in run_cli("gate", tmp_path / "wet.csv").out
    assert run_cli("gate", tmp_path / "wet.csv", "--table", tmp_path / "wet.csv").status == 1


def test_espresso_file_gives_known_weights(run_cli, data_directory):
    (unit,) = json.loads(run_cli("gate", data_directory / "pla" / "majority.pla", "--json").out)["units"]
    assert (unit["weights"], unit["bias"]) == ([1, 1, 1, 3, 1], -3)


def test_diagram_and_plot_files_are_written(run_cli, tmp_path):
    dot_path, svg_path = tmp_path / "xor.dot", tmp_path / "xor.svg"
    assert run_cli("gate", "xor", "--diagram", dot_path, "--input", "1,0", "--plot", svg_path).status == 0
    assert "xor = 1" in dot_path.read_text("utf-8")
    assert "<svg" in svg_path.read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["xorr"], 1, 'Did you mean "xor"'),
        (["missing.pla"], 1, "missing.pla"),
        (["a +"], 1, "not a Boolean expression"),
        (["011"], 1, "not 3"),
        (["1-of-999999999"], 1, "at most 20"),
        (["2-of-4", "--plot", "p.png", "--diagram", "d.svg"], 1, "two or three inputs"),
        (["and", "--plot", "p.png", "--diagram", "d.doc"], 1, ".svg"),
        (["and", "--input", "1"], 2, "2 inputs"),
    ],
)
def test_invalid_arguments_report_error_and_write_no_file(run_cli, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    result = run_cli("gate", *arguments)
    assert (result.status, result.out, list(tmp_path.iterdir())) == (status, "", [])
    assert message in result.err


@pytest.mark.parametrize("arguments", [["gate", "xor"], ["--help"]])
def test_named_gate_and_help_import_no_heavy_dependency(arguments):
    script = (
        "import atexit, sys; from rosenblatt.cli.main import main;"
        "atexit.register(lambda: print(*sys.modules)); main(sys.argv[1:])"
    )
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, check=True)
    heavy_modules = {"numba", "sklearn", "scipy", "highspy", "flint", "polars", "matplotlib"}
    assert not heavy_modules & set(process.stdout.decode().split())


def test_saved_truth_table_escapes_control_characters(run_cli, write_file, tmp_path):
    run_cli("gate", write_file("a\x1b[31m,y\n0,1\n1,0\n"), "--table", tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().startswith("a\\x1b[31m,y\n")
