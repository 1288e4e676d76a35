import json
from fractions import Fraction

import pytest


@pytest.fixture
def xor_path(tmp_path):
    path = tmp_path / "xor.csv"
    path.write_text("A title\n\na,b,y\n0,0,off\n0,1,on\n\n1,0,on\n1,1,off\n")
    return path


def test_conflict_reports_source_line_numbers(run_cli, xor_path):
    result = run_cli("separable", xor_path)
    assert result.status == 0
    assert "Not linearly separable" in result.out
    assert 'lines 4 and 8 ("off")' in result.out
    assert 'lines 5 and 7 ("on")' in result.out


def test_json_certificate_verifies_in_exact_arithmetic(run_cli, cases_directory):
    for path in sorted((cases_directory / "separability").glob("*.csv")):
        proof = json.loads(run_cli("separable", path, "--json").out)
        header, *rows = (line.split(",") for line in path.read_text().splitlines())
        signed_rows = [[Fraction(row[-1]) * Fraction(x) for x in ["1", *row[:-1]]] for row in rows]
        if proof["separable"]:
            weights_by_column = dict(zip(proof["columns"], proof["weights"], strict=True))
            hyperplane = [
                Fraction(w) for w in [proof["bias"], *(weights_by_column.get(name, 0) for name in header[:-1])]
            ]
            assert all(sum(w * x for w, x in zip(hyperplane, row, strict=True)) > 0 for row in signed_rows)
        else:
            weighted_lines = list(zip(proof["lines"], map(Fraction, proof["multipliers"]), strict=True))
            assert all(multiplier > 0 for _, multiplier in weighted_lines)
            for j in range(len(header)):
                assert sum(multiplier * signed_rows[line - 2][j] for line, multiplier in weighted_lines) == 0, path.name


def test_decimals_beyond_float_precision_affect_verdict(run_cli, tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("x,y\n0.5,a\n1,a\n1.00000000000000000001,b\n2.5,b\n")
    assert json.loads(run_cli("separable", path, "--json").out)["separable"] is True


def test_multiclass_table_gets_one_vs_rest_verdicts(run_cli):
    result = json.loads(run_cli("separable", "iris", "--json").out)
    assert result["separable"] is False
    verdicts_by_class = {label: proof["separable"] for label, proof in result["each"].items()}
    assert verdicts_by_class == {"setosa": True, "versicolor": False, "virginica": False}
    assert '"virginica" against the rest' in run_cli("separable", "iris").out


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("sonar.csv", True),
        ("wdbc.data --target 2 --ignore 1", True),
        ("iris.csv --classes Iris-setosa,Iris-versicolor", True),
        ("iris.csv --classes Iris-setosa,Iris-virginica", True),
        ("iris.csv --classes Iris-versicolor,Iris-virginica", False),
        ("penguins.csv --target species --columns 3,4,5,6 --classes Adelie,Chinstrap", True),
        ("penguins.csv --target species --columns 3,4,5,6 --classes Adelie,Gentoo", True),
        ("penguins.csv --target species --columns 3,4,5,6 --classes Gentoo,Chinstrap", True),
        ("Raisin_Dataset.xlsx", False),
        ("heart_scale", False),
        ("ntu/hw1_18_train.dat", False),
    ],
)
def test_public_dataset_gets_known_verdict(run_cli, data_directory, arguments, expected):
    name, *options = arguments.split()
    result = run_cli("separable", data_directory / name, *options, "--json")
    assert json.loads(result.out)["separable"] is expected


def test_zero_time_limit_gives_undecided_verdict(run_cli, xor_path):
    assert "Undecided" in run_cli("separable", xor_path, "--time-limit", 0).out
    for source in (xor_path, "iris"):
        result = run_cli("separable", source, "--time-limit", 0, "--json")
        assert json.loads(result.out)["separable"] is None


def test_plot_requires_two_classes(run_cli, xor_path, tmp_path):
    assert run_cli("separable", xor_path, "--plot", tmp_path / "xor.png").status == 0
    assert (tmp_path / "xor.png").read_bytes().startswith(b"\x89PNG")
    result = run_cli("separable", "iris", "--plot", tmp_path / "iris.png")
    assert (result.status, result.out) == (1, "")
    assert "--classes" in result.err


def test_plot_is_written_for_undecided_verdict(run_cli, tmp_path):
    class_names = "versicolor,virginica"
    plot_path = tmp_path / "proof.svg"
    assert (
        "Undecided"
        in run_cli("separable", "iris", "--classes", class_names, "--time-limit", 0, "--plot", plot_path).out
    )
    assert "Undecided: time ran out" in plot_path.read_text("utf-8")
