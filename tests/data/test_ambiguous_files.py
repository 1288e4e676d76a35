"""Files that are easily misread, tested through the CLI."""

import json

import pytest

import rosenblatt as rb


@pytest.fixture
def train_model(run_cli, edge_cases, tmp_path):
    def run_train(name, *options):
        result = run_cli("train", edge_cases / name, "-o", tmp_path / "model", "--json", *options)
        assert result.status == 0, result.err
        return tmp_path / "model", json.loads(result.out)

    return run_train


@pytest.mark.parametrize(
    ("name", "column", "role", "min_accuracy"),
    [
        ("euro.csv", "price", "number", 0.96),
        ("genotype.csv", "genotype", "category", 1),
        ("na_country.csv", "country", "category", 1),
        ("duration.csv", "call_length", "number", 0.9),
        ("clock.csv", "time", "number", 0.9),
        ("japanese.csv", "review", "text", 0.95),
        ("thai.csv", "review", "text", 0.95),
        ("urls.csv", "url", "text", 0.95),
    ],
)
def test_train_infers_role_of_predictive_column(train_model, name, column, role, min_accuracy):
    _, result = train_model(name)
    assert result["columns"][column] == role
    assert result["accuracy"] >= min_accuracy


@pytest.mark.parametrize(
    ("training_file", "inference_file", "min_accuracy"),
    [
        ("bool_train.csv", "bool_new.csv", 1),
        ("bool_new.csv", "bool_train.csv", 1),
        ("pct.csv", "pct.xlsx", 0.99),
        ("pct.xlsx", "pct.csv", 0.99),
        ("born4.csv", "born2.csv", 0.97),
        ("born2.csv", "born4.csv", 0.97),
    ],
)
def test_evaluate_gives_same_accuracy_in_another_notation(
    run_cli, edge_cases, train_model, training_file, inference_file, min_accuracy
):
    model, _ = train_model(training_file)
    training_output, inference_output = (
        run_cli("evaluate", model, edge_cases / name, "--json").out for name in (training_file, inference_file)
    )
    assert json.loads(inference_output)["accuracy"] == json.loads(training_output)["accuracy"] >= min_accuracy


def test_predict_uses_decimal_option_from_training(run_cli, edge_cases, train_model):
    model, _ = train_model("de_train.csv", "--decimal", ",")
    for options in ["--decimal", ","], []:
        lines = run_cli("predict", model, edge_cases / "de_round.csv", *options).out.splitlines()
        assert [line.split(",")[0] for line in lines[1:]] == ["hoch", "hoch"]


def test_single_inconsistent_cell_is_reported_with_its_line(run_cli, edge_cases, train_model):
    model, _ = train_model("dayfirst.csv")
    assert 'line 4, column "day"' in run_cli("predict", model, edge_cases / "dayfirst_typo.csv").err
    assert 'line 6, column "price": "1,50"' in run_cli("train", edge_cases / "thou_typo.csv").err


def test_predict_scores_every_row_and_warns_of_blank_lines(edge_cases, train_model):
    model = rb.load(train_model("sample.csv")[0])
    assert len(model.predict(edge_cases / "last_total.csv")) == 5
    with pytest.warns(rb.DataWarning, match="line 4 holds no data"):
        assert len(model.predict(edge_cases / "blankrow.csv")) == 4


@pytest.mark.parametrize(
    ("name", "row_count", "columns", "label"),
    [
        ("hdr_spam.csv", 60, {"message": "text"}, "spam"),
        ("gbk.csv", 24, {"颜色": "category", "密度": "number"}, "好瓜"),
        ("single_quotes.csv", 40, {"column 1": "number", "column 2": "category"}, "column 3"),
        ("experience.csv", 200, {"experience": "category", "x": "number"}, "leaves"),
        (
            "rownames_subset.csv",
            24,
            {"unnamed 1": "left out", "temp": "number", "light": "number"},
            "used",
        ),
        ("named_index.parquet", 120, {"k": "left out", "a": "number"}, "y"),
        ("offset_zone.parquet", 120, {"a": "number", "t": "date"}, "y"),
        ("period.parquet", 120, {"a": "number", "per": "date"}, "y"),
        ("tiny.arff", 24, {"size": "number", "colour": "category"}, "sold"),
        ("rows.jsonl", 24, {"text": "text"}, "label"),
        ("one_table.zip", 24, {"x": "number"}, "y"),
    ],
)
def test_reader_infers_row_count_roles_and_label(read_table, edge_cases, name, row_count, columns, label):
    table = read_table(edge_cases / name)
    assert (table.row_count, table.roles, table.schema.label.name) == (row_count, columns, label)


def test_labels_that_differ_by_trailing_zero_are_distinct_classes(read_table, edge_cases):
    assert list(read_table(edge_cases / "code_labels.csv").classes) == ["250.0", "345.1", "345.10"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("orange_words.tab", "is an Orange file"),
        ("x.vw", "is a Vowpal Wabbit file"),
        ("fasttext.txt", "is a fastText file"),
    ],
)
def test_unsupported_format_error_names_format(run_cli, edge_cases, name, message):
    assert message in run_cli("train", edge_cases / name).err


@pytest.mark.parametrize(
    ("name", "row_count"), [("credit-g.arff", 1000), ("labor.arff", 57), ("weather.nominal.arff", 14)]
)
def test_arff_reader_reads_weka_sample_files(read_table, data_directory, name, row_count):
    assert read_table(data_directory / "arff" / name).row_count == row_count
