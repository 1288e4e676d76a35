import json
import subprocess
import sys

import pytest
from PIL import Image

WORKED_EXAMPLE_OPTIONS = ["--start", "7.41404,6.04215,5.28556", "--pick", "first"]


@pytest.fixture
def write_csv(tmp_path):
    def write_rows(text):
        (tmp_path / "rows.csv").write_text(text)
        return tmp_path / "rows.csv"

    return write_rows


def test_worked_example_prints_each_step(run_cli, cases_directory):
    stdout = run_cli("pla", cases_directory / "two_clouds.csv", *WORKED_EXAMPLE_OPTIONS).out
    rows = [line.split() for line in stdout.splitlines()]
    assert ["3", "14", "16", "8.41404", "−6.58252", "−2.568119", "0", "20"] in rows
    assert "Converged after 3 updates" in stdout
    assert "Novikoff" not in stdout


def test_json_contains_final_weights_and_steps(run_cli, cases_directory):
    result = json.loads(run_cli("pla", cases_directory / "two_clouds.csv", *WORKED_EXAMPLE_OPTIONS, "--json").out)
    assert (result["converged"], result["updates"], result["exact"]) == (True, 3, True)
    assert (result["weights"], result["bias"]) == ([-6.58252, -2.568119], 8.41404)
    assert [step["errors"] for step in result["steps"]] == [20, 16, 2, 0]


def test_rate_and_ties_options_affect_update_count(run_cli, write_csv):
    options = ["--start", "-10,3,4", "--rate", "0.1", "--ties", "step", "--json"]
    assert json.loads(run_cli("pla", write_csv("a,b,y\n1,1,1\n"), *options).out)["updates"] == 10


def test_summary_prints_update_count_with_novikoff_bound(run_cli, data_directory):
    stdout = run_cli("pla", data_directory / "ntu" / "hw1_15_train.dat").out
    assert "bound is 952 updates; this run made 45" in stdout


def test_xor_reports_cycle_and_inseparability(run_cli, write_csv):
    stdout = run_cli("pla", write_csv("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")).out
    assert "a cycle of 4 updates, back at the start" in stdout
    assert "100,000" not in stdout
    assert "no number of updates" in stdout
    assert "lines 2 and 5" in stdout
    assert len(stdout.splitlines()) < 16


def test_truncated_separable_run_reports_eventual_convergence(run_cli, write_csv):
    stdout = run_cli("pla", write_csv("a,b,y\n0,0,0\n0,1,0\n1,0,0\n1,1,1\n"), "--max-updates", 5).out
    assert "with enough updates" in stdout
    assert "bound is 51 updates" in stdout


def test_columns_and_classes_options_select_subset(run_cli):
    options = ["--columns", "3,4", "--classes", "setosa,virginica", "--pick", "all", "--json"]
    result = json.loads(run_cli("pla", "iris", *options).out)
    assert (len(result["weights"]), result["classes"]) == (2, ["setosa", "virginica"])
    assert (result["converged"], result["bound"]) == (True, None)


def test_read_options_are_applied(run_cli, write_csv):
    input_path = write_csv("a note\n0,5|no\n1,5|yes\n")
    options = ["--skip", 1, "--delimiter", "|", "--decimal", ",", "--no-header", "--json"]
    assert json.loads(run_cli("pla", input_path, *options).out)["steps"][1]["weights"] == [-0.5]


def test_plot_curves_and_animation_files_are_written(run_cli, tmp_path):
    files = {"--plot": "p.png", "--curves": "c.png", "--animate": "a.gif"}
    run_cli("pla", "clouds", *(argument for flag, name in files.items() for argument in (flag, tmp_path / name)))
    for name in files.values():
        with Image.open(tmp_path / name) as image:
            assert image.format.lower() == name[2:]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--rate", "0"], 2),
        (["--rate", "nan"], 2),
        (["--start", "1,x"], 2),
        (["--pick", "best"], 2),
        (["--theta", "-1"], 2),
        (["--pick", "all", "--pass-plot", "p.png"], 2),
        (["--weights-before"], 2),
        (["--shape", "1", "2"], 2),
        (["--weights-plot", "w.png"], 1),
        (["--degree", "2", "--report", "run.html"], 1),
        (["--rule", "delta", "--animate", "run.gif"], 1),
        (["--start", "1,2"], 1),
        (["--theta", "nan"], 2),
        (["--positive", "7"], 1),
        (["--pick", "worst", "--max-passes", "2"], 1),
        (["--table", "t.xlsx"], 1),
        (["--animate", "run.mp4"], 1),
    ],
)
def test_invalid_options_exit_with_error_and_empty_stdout(run_cli, options, status):
    result = run_cli("pla", "clouds", *options)
    assert (result.status, result.out) == (status, "")


def test_report_and_terminal_agree_on_value_beyond_float_precision(run_cli, write_csv, tmp_path):
    input_path = write_csv("x,y\n0.10000000000000000001,1\n0.1,0\n")
    stdout = run_cli("pla", input_path, "--max-updates", 3, "--report", tmp_path / "run.html").out
    for text in stdout, (tmp_path / "run.html").read_text("utf-8"):
        assert "The classes are linearly separable" in text
        assert "floating point" in text.lower()
        assert "Exact, as with pencil" not in text


@pytest.mark.parametrize(("cell", "separable"), [("0.5", True), ("0.30000000000000004", None)])
def test_only_exact_convergence_proves_separability(run_cli, write_csv, cell, separable):
    stdout = run_cli("pla", write_csv(f"x,y\n{cell},1\n-1,0\n"), "--time-limit", 0, "--json").out
    assert (json.loads(stdout)["converged"], json.loads(stdout)["separable"]) == (True, separable)


AND_CSV = "a,b,y\n0,0,0\n0,1,0\n1,0,0\n1,1,1\n"
DUAL_EXAMPLE_CSV = "x1,x2,y\n3,3,+\n4,3,+\n1,1,-\n"


@pytest.mark.parametrize(
    ("csv_text", "options", "expected"),
    [
        ("a,b,y\n-1,-1,+\n1,0,-\n-1,10,+\n", "--no-learn-bias", (0, [-6, 5], 6)),
        (
            "a,b,y\n1,2,+1\n-1,2,−1\n0,-1,−1\n",
            "--no-learn-bias --ties step --start 1,-0.8",
            (0, [3, 0.2], 3),
        ),
        (AND_CSV, "--no-learn-bias --ties step --start -0.2,0.3,-0.1 --rate 0.1", (-0.2, [0.1] * 2, 6)),
        ("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,1\n", "--ties negative --start -2,-2,0", (0, [1, 2], 6)),
        ("a,b,y\n1,1,1\n1,0,0\n0,1,0\n0,0,0\n", "--theta 0.2 --rate 0.1", (-1, [0.6, 0.7], 54)),
        (
            "a,b,y\n1,1,-\n3,2,+\n2,4,+\n3,4,+\n2,3,-\n",
            "--start -1,0,0 --max-passes 1",
            (-1, [1, -1], 2),
        ),
        (DUAL_EXAMPLE_CSV, "", (-3, [1, 1], 7)),
        (DUAL_EXAMPLE_CSV, "--positive -", (3, [-1, -1], 7)),
        (
            "a,b,c,y\n-2,3,1,r\n9,9,9,q\n1,1,1,p\n",
            "--no-learn-bias --start -2,2,1;0,3,4;1,4,-2 --max-updates 1",
            ([0, 0, 0], [[-2, 2, 1], [2, 0, 3], [-1, 7, -1]], 1),
        ),
    ],
)
def test_each_update_convention_gives_expected_weights(run_cli, write_file, csv_text, options, expected):
    result = json.loads(run_cli("pla", write_file(csv_text), *options.split(), "--json").out)
    assert (result["bias"], result["weights"], result["updates"]) == expected


def test_negative_ties_print_strict_inequality(run_cli, write_csv):
    assert "  2·a + b − 2 > 0" in run_cli("pla", write_csv(AND_CSV), "--ties", "negative").out


def test_trace_table_is_printed_saved_or_serialized(run_cli, write_csv, tmp_path):
    stdout = run_cli("pla", write_csv(DUAL_EXAMPLE_CSV), "--table", "--views").out
    assert ["1", "2", "1", "1", "-", "7", "+", *["−1"] * 3, "0", "2", "2"] in [
        line.split() for line in stdout.splitlines()
    ]
    assert "31/18·x1 + 31/18·x2 − 23/18" in stdout
    assert "on each row: 2, 0, 5" in stdout
    assert "from the start: 0, 2, 3, 3, 1, 2, 3, 4" in stdout
    assert "old bias" in run_cli("pla", write_csv(DUAL_EXAMPLE_CSV), "--table", "--weights-before").out
    run_cli("pla", write_csv(DUAL_EXAMPLE_CSV), "--table", tmp_path / "key.csv")
    assert len((tmp_path / "key.csv").read_text("utf-8").splitlines()) == 1 + 18
    assert json.loads(run_cli("pla", write_csv(DUAL_EXAMPLE_CSV), "--json", "--table").out)["table"][1]["score"] == 22


def test_constant_column_of_ones_suggests_no_learn_bias(run_cli, write_csv):
    assert "--no-learn-bias" in run_cli("pla", write_csv("one,x,y\n1,0,0\n1,2,1\n")).err


@pytest.mark.parametrize(
    ("csv_text", "options", "message"),
    [
        (DUAL_EXAMPLE_CSV, "--no-learn-bias", "only with a bias"),
        ("x,z,y\n-1,-1,1\n1,0,0\n-1,10,1\n", "--no-learn-bias --max-updates 1", "with no bias"),
        (AND_CSV, "--no-learn-bias --start -0.2,0,0", "never converges"),
        ("x,y\n1,a\n2,b\n3,c\n", "--max-updates 1", "with enough updates"),
        ("x,y\n1,a\n2,b\n3,a\n4,c\n", "--max-updates 1", "no number of updates"),
    ],
)
def test_convergence_message_depends_on_update_convention(run_cli, write_csv, csv_text, options, message):
    assert message in run_cli("pla", write_csv(csv_text), *options.split()).out


def test_small_run_imports_no_heavy_dependency(write_csv):
    command = [sys.executable, "-X", "importtime", "-m", "rosenblatt", "pla", write_csv(AND_CSV)]
    imported_modules = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert not {"numba", "scipy", "sklearn", "matplotlib"} & set(imported_modules)


@pytest.mark.parametrize("classes", ["a,b,c", "1,2,3"])
def test_start_may_include_units_for_absent_classes(run_cli, write_csv, classes):
    input_path = write_csv(f"x,y,z,label\n-2,3,1,{classes[-1]}\n")
    options = "--start", "-2,2,1;0,3,4;1,4,-2", "--no-learn-bias", "--json"
    result = json.loads(run_cli("pla", input_path, "--classes", classes, *options).out)
    assert result["weights"] == [[-2, 2, 1], [2, 0, 3], [-1, 7, -1]]
    assert "No row has one of those" in run_cli("pla", input_path, "--classes", "p,q,r", *options).err


@pytest.mark.parametrize("start", ["zero", "0,0;0,0;0,0"])
def test_multiclass_order_follows_classes_option(run_cli, write_csv, start):
    input_path = write_csv("x,label\n1,a\n2,b\n3,c\n4,d\n")
    result = json.loads(run_cli("pla", input_path, "--classes", "c,A,b", "--start", start, "--json").out)
    assert (result["classes"], len(result["counts"])) == (["c", "a", "b"], 3)
    assert result["steps"][1]["rival"] == "c"


def test_held_out_file_prints_error_rates_and_per_pass_table(run_cli, data_directory):
    files = data_directory / "ntu/hw1_18_train.dat", "--test", data_directory / "ntu/hw1_18_test.dat"
    lines = [" ".join(line.split()) for line in run_cli("pla", *files, "--max-passes", 5).out.splitlines()]
    assert "last weights 0.154 (77 of 500 wrong)" in lines
    assert "average weights 0.1 (50 of 500 wrong)" in lines
    assert "pass updates training error test error" in lines


@pytest.mark.parametrize(
    ("test_text", "options"),
    [
        ("x,colour,y\n5,red,yes\n-5,blue,no\n-5,blue,yes\n", []),
        ("Y;Colour;X\nYES;Red;5,0\nNo;blue;-5\nYes;blue;-5\n", []),
        ("x,colour,y\n5,pink,yes\n5,pink,yes\n-5,pink,yes\n", []),
        ("x,colour,y\n5,red,yes\n-5,red,no\n0,red,maybe\n-5,red,yes\n", ["--classes", "no,yes"]),
    ],
    ids=["identical", "reordered", "other categories and one class", "other classes"],
)
def test_held_out_columns_are_aligned_by_name(run_cli, write_file, test_text, options):
    train_path = write_file("x,colour,y\n2,red,yes\n-2,blue,no\n3,green,yes\n")
    result = json.loads(run_cli("pla", train_path, "--test", write_file(test_text, "test.csv"), *options, "--json").out)
    assert result["test"]["last"] == result["errors_by_pass"][-1]["test error"] == 1 / 3


@pytest.mark.parametrize(
    ("test_text", "message"),
    [("a,c,y\n1,1,1\n", 'no input "b"'), ("a,b,y\n1,1,1\n0,1,7\n", 'line 3: the class "7"')],
)
def test_incompatible_test_file_is_rejected(run_cli, write_file, test_text, message):
    result = run_cli("pla", write_file(AND_CSV), "--test", write_file(test_text, "test.csv"))
    assert (result.status, result.out) == (1, "")
    assert message in result.err


def test_unseen_category_is_noted_and_missing_categorical_column_is_rejected(run_cli, write_file):
    train_path = write_file("x,colour,y\n2,red,yes\n-2,blue,no\n")
    result = run_cli("pla", train_path, "--test", write_file("x,colour,y\n1,pink,yes\n", "new.csv"))
    assert 'no weight for "colour = pink"' in result.err
    assert 'no input "colour"' in run_cli("pla", train_path, "--test", write_file("x,y\n1,yes\n", "few.csv")).err


def test_delta_rule_reports_squared_error_or_divergence(run_cli, write_file):
    input_path = write_file("a,b,y\n-1,-1,0\n-1,1,0\n1,-1,0\n1,1,1\n")
    stdout = run_cli("pla", input_path, "--rule", "delta", "--pick", "all", "--rate", 0.1, "--max-passes", 1).out
    assert "a squared error of 2.08:\n  0.2·a + 0.2·b − 0.2 ≥ 0" in stdout
    result = run_cli("pla", input_path, "--rule", "delta")
    assert "diverged" in result.out
    assert "below 0.66" in result.err


def test_kernel_run_reports_dual_counts_and_separability_at_its_degree(run_cli, write_file):
    input_path = write_file("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    assert "(α): 7, 5, 5, 4" in run_cli("pla", input_path, "--degree", 2).out
    stdout = run_cli("pla", input_path, "--degree", 2, "--max-passes", 1).out
    assert "are separable at degree 2, so with enough updates" in stdout
