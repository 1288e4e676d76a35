"""No value that fewer than `min_rows` distinct rows share appears in a model file, report or export."""

import json
import re
import zipfile
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb
from rosenblatt.training import stores


def export_artifacts(model, directory):
    """Return the bytes of the model file, the report and each export, by name."""
    model.save(directory / "model")
    with zipfile.ZipFile(directory / "model") as archive:
        artifacts = {"file": b"".join(map(archive.read, archive.namelist()))}
    artifacts["page"] = rb.report(model).html.encode()
    if not {"text", "list"} & set(model.roles.values()):  # Some exports cannot express these.
        model.to_onnx(directory / "onnx")
        artifacts["onnx"] = (directory / "onnx").read_bytes()
        artifacts["sql"] = "".join(map(model.to_sql, ["postgresql", "duckdb", "sqlite"])).encode()
    return artifacts


def contains_value(value, content):
    """Return whether `content` contains `value` as text, or as the bytes of a double."""
    if isinstance(value, str):
        return value.encode() in content or value.lower().encode() in content
    if isinstance(value, date):
        epoch_days = np.float64((value - date(1970, 1, 1)).days)
        return contains_value(value.isoformat(), content) or epoch_days.tobytes() in content
    formatted_values = [format(value, format_spec).encode() for format_spec in (".12g", ",.12g")]
    variants = [variant for variant in formatted_values if variant in content]
    return np.float64(value).tobytes() in content or any(
        re.search(rb"(?<![\d.])%s(?!\d)" % re.escape(variant), content) for variant in variants
    )


def find_leaks(artifacts, secrets):
    return [
        (artifact_name, secret)
        for artifact_name in artifacts
        for secret in secrets
        if contains_value(secret, artifacts[artifact_name])
    ]


def make_table_with_secrets(seed, support, row_count=400):
    """Return a table, the values that occur in only `support` positive rows, and a rare label."""
    rng = np.random.default_rng(seed)

    def generate_names(count):
        return ["".join(rng.choice([*"bcdfghjklmnpqrstvwxz"], 9)).title() for _ in range(count)]

    def insert_values(column, values):
        indices = rng.choice(np.flatnonzero(y), support * len(values), replace=False)
        return pl.Series(column).scatter(indices, values * support)

    salary = (rng.lognormal(10.5, 0.4, row_count) // 1 + rng.choice([0.13, 0.37], row_count)).round(2)
    y = np.log(salary) + rng.normal(0, 0.3, row_count) > 10.5
    guardians = generate_names(3)
    towns = generate_names(4)
    tokens = generate_names(4)
    [label] = generate_names(1)
    bonus, *debts = (rng.uniform(1e4, 9e4, 3) // 1 + 0.29).round(2).tolist()
    phones = rng.integers(555_000_000, 556_000_000, row_count) * 10 + 7
    table = pl.DataFrame(
        {
            "salary": salary,
            "phone": phones,
            "bonus": insert_values(pl.Series([None] * row_count, dtype=float), [bonus]),
            "debt": insert_values(np.zeros(row_count), debts),
            "guardian": insert_values(pl.Series([None] * row_count, dtype=str), guardians),
            "town": insert_values(rng.choice(["Leeds", "York"], row_count), towns),
            "remark": insert_values(
                np.where(y, "paid in full", "paid too late"), [f"ask for {token}" for token in tokens]
            ),
            "y": insert_values(np.where(y, "yes", "no"), [label]),
        }
    )
    unique_values = [*table.filter(pl.col("salary").is_unique())["salary"], *phones.tolist()]
    return table, [*guardians, *towns, *tokens, label, bonus, *debts, *unique_values], label


@pytest.mark.parametrize(
    ("seed", "options"),
    list(enumerate([{}, {"gates": 0}, {"stream": True}, {"min_rows": 6}])),
    ids=str,
)
@pytest.mark.parametrize("role", ["text", "category"])
def test_rare_values_are_not_published_after_training(seed, options, role, tmp_path):
    table, secrets, _ = make_table_with_secrets(seed, support=options.get("min_rows", 3) - 1)
    model = rb.train(table, **{role: "remark"}, **options)
    assert find_leaks(export_artifacts(model, tmp_path), secrets) == []


@pytest.mark.parametrize("row_count", [1, 2, 30, 400])
@pytest.mark.parametrize("role", ["text", "category"])
def test_rare_values_are_not_published_after_update(row_count, role, tmp_path):
    training_table, secrets, _ = make_table_with_secrets(0, support=2)
    batch_table, batch_secrets, label = make_table_with_secrets(1, support=2)
    batch = batch_table.sort(pl.col("y") != label, "guardian", "bonus", nulls_last=True).head(row_count)
    model = rb.train(training_table, **{role: "remark"}).update(batch.with_columns(y=pl.lit("yes")))
    assert find_leaks(export_artifacts(model, tmp_path), secrets + batch_secrets) == []


def test_single_row_label_of_update_is_not_published(tmp_path):
    batch_table, _, label = make_table_with_secrets(1, support=1)
    model = rb.train(make_table_with_secrets(0, support=1)[0]).update(batch_table)
    assert find_leaks(export_artifacts(model, tmp_path), [label]) == []


def test_leak_search_detects_values_kept_with_min_rows_one(tmp_path):
    table, _, label = make_table_with_secrets(0, support=2)
    artifacts = export_artifacts(rb.train(table, min_rows=1), tmp_path)
    assert {artifact_name for artifact_name, _ in find_leaks(artifacts, [label])} == set(artifacts)


@pytest.mark.parametrize("seed", range(3))
def test_extreme_dates_are_not_published(seed, tmp_path):
    rng = np.random.default_rng(seed)
    day_offsets = np.sort(rng.choice(25_000, 300, replace=False))
    birth_dates = [date(1930, 1, 1) + timedelta(days=int(day_offset)) for day_offset in day_offsets]
    model = rb.train({"born": birth_dates, "y": day_offsets + rng.normal(0, 5000, 300) > 12_000})
    assert model.summary.accuracy > 0.7
    assert find_leaks(export_artifacts(model, tmp_path), [birth_dates[0], birth_dates[-1]]) == []


def test_names_phone_numbers_and_single_row_class_are_not_published(cases_directory, tmp_path):
    path = cases_directory / "trust" / "private.csv"
    table = pl.read_csv(path)
    secrets = ["Testname", "yse", *table["phone"], *table.filter(y="yse")["salary"]]
    assert find_leaks(export_artifacts(rb.train(path), tmp_path), secrets) == []


def read_document(model, directory):
    model.save(directory / "model")
    with zipfile.ZipFile(directory / "model") as archive:
        return json.loads(archive.read("model.json"))


def get_levels(model, column):
    return next(set(feature.levels) - {""} for feature in model.predictor.encoder.features if feature.name == column)


def make_table_with_copies(seed, copy_count, row_count=300):
    """Return a table in which one row occurs `copy_count` times, and the values that only that row has.

    The copies differ in letter case and in `id`.
    """
    rng = np.random.default_rng(seed)
    town, token, item, unparsed_cell = ("".join(rng.choice([*"bcdfghjklmnpqrstvwxz"], 9)) for _ in range(4))
    debt, code, bonus = (rng.integers(100, 900, 3) * 100 + 19.29).round(2).tolist()
    income = rng.normal(40_000, 9000, row_count).round()
    table = pl.DataFrame(
        {
            "income": income,
            "debt": np.zeros(row_count),
            "score": rng.integers(0, 50, row_count).astype(float),
            "bonus": pl.Series([None] * row_count, dtype=float),
            "dose": rng.integers(1, 30, row_count).astype(str),
            "town": rng.choice(["Leeds", "York"], row_count),
            "tags": rng.choice(["red;blue", "blue;green", "red"], row_count),
            "remark": rng.choice(["paid in full", "paid too late"], row_count),
            "y": np.where(income + rng.normal(0, 5000, row_count) > 40_000, "yes", "no"),
        }
    )
    case_converters = [str.lower, str.upper, str.title]
    copies = [
        (
            41_000.0,
            debt,
            -code,
            bonus,
            unparsed_cell,
            convert_case(town),
            convert_case(f"red;{item}"),
            convert_case(f"ask for {token}"),
            "yes",
        )
        for convert_case in (case_converters[index % 3] for index in range(copy_count))
    ]
    table = pl.concat([table, pl.DataFrame(copies, table.schema, orient="row")])
    table = table.sample(fraction=1, shuffle=True, seed=seed)
    secrets = [town, town.upper(), town.title(), token, item, unparsed_cell, debt, code, -code, bonus]
    return table.with_row_index("id"), secrets


ROLE_OPTIONS = {"ignore": ["id"], "list": "tags", "number": ["debt", "bonus", "dose"]}


@pytest.mark.parametrize(
    ("seed", "copy_count", "role", "options"),
    [
        (0, 3, "category", {}),
        (1, 9, "text", {}),
        (2, 60, "category", {"gates": 0}),
        (3, 60, "text", {"stream": True}),
        (4, 12, "category", {"stream": True}),
    ],
    ids=str,
)
def test_copies_of_a_row_count_once_in_training(seed, copy_count, role, options, tmp_path, monkeypatch):
    if options.get("stream"):
        monkeypatch.setattr(stores, "BLOCK_ROWS", 80)
    table, secrets = make_table_with_copies(seed, copy_count)
    model = rb.train(table, **ROLE_OPTIONS, **{role: "remark"}, **options)
    assert get_levels(model, "town") == {"Leeds", "York"}
    assert find_leaks(export_artifacts(model, tmp_path), secrets) == []


@pytest.mark.parametrize(("row_count", "copy_count"), [(0, 5), (0, 40), (100, 30)])
@pytest.mark.parametrize("role", ["text", "category"])
def test_copies_of_a_row_count_once_in_updates(row_count, copy_count, role, tmp_path):
    model = rb.train(make_table_with_copies(0, copy_count=1)[0], **ROLE_OPTIONS, **{role: "remark"})
    batch, secrets = make_table_with_copies(1, copy_count, row_count)
    updated_model = model.update(batch).update(batch)
    assert find_leaks(export_artifacts(updated_model, tmp_path), secrets) == []


def test_copies_of_a_row_do_not_make_a_new_class():
    model = rb.train(make_table_with_copies(0, copy_count=1)[0], **ROLE_OPTIONS)
    batch, _ = make_table_with_copies(1, copy_count=10)
    batch = batch.with_columns(y=pl.when(pl.col("debt") > 0).then(pl.lit("fraud")).otherwise("y"))
    assert model.update(batch).classes == model.classes


def test_frequency_weight_does_not_raise_support(tmp_path):
    towns = ["Leeds", "York", "Hull"]
    records = [(town, age, tier, y) for town in towns for age in range(20, 60) for tier in "abcd" for y in "ny"]
    table = pl.DataFrame([*records, ("Zorbville", 33, "a", "y")], ["town", "age", "plan", "y"], orient="row")
    counts = np.append(np.random.default_rng(0).integers(1, 9, len(records)), 40)
    model = rb.train(table.with_columns(n=counts), "y", weight="n")
    assert model.config.has_frequency_weights
    assert get_levels(model, "town") == set(towns)


def test_a_value_with_one_distinct_row_in_each_block_is_kept(monkeypatch):
    monkeypatch.setattr(stores, "BLOCK_ROWS", 50)
    rng = np.random.default_rng(0)
    towns = [f"town {first_letter}{second_letter}" for first_letter in "abcde" for second_letter in "abcdefgh"]
    table = {"x": rng.normal(size=200), "town": towns * 5, "y": rng.random(200) < 0.5}
    assert get_levels(rb.train(table, category="town", stream=True), "town") == set(towns)


@pytest.mark.parametrize("repeat_count", [1, 3, 50])
def test_a_repeated_truth_table_of_words_is_learned(repeat_count):
    table = {"a": ["cold", "cold", "warm", "warm"], "b": ["wet", "dry", "wet", "dry"], "y": ["p", "q", "q", "p"]}
    model = rb.train({name: cells * repeat_count for name, cells in table.items()})
    assert model.predict(table).tolist() == table["y"]


@pytest.mark.parametrize("values", [("yes", "no"), ("smoker", "abstainer"), (73_519.0, 12.0)], ids=str)
def test_a_single_binary_column_is_learned(values):
    table = {"x": [*values] * 100, "y": ["p", "q"] * 100}
    assert rb.train(table).summary.accuracy == 1


def test_a_contingency_table_is_learned():
    table = {"arm": ["drug", "drug", "placebo", "placebo"], "n": [90, 10, 20, 80], "y": ["well", "ill"] * 2}
    model = rb.train(table, "y", weight="n")
    assert model.predict({"arm": ["drug", "placebo"]}).tolist() == ["well", "ill"]


@pytest.mark.parametrize(
    ("file_name", "secret"),
    [("private_copies.csv", "202-555-0142"), ("private_spelling.csv", "nORThbY"), ("private_mean.csv", 73_519)],
)
def test_recorded_private_value_is_not_published(cases_directory, file_name, secret, tmp_path):
    artifacts = export_artifacts(rb.train(cases_directory / "defaults" / file_name), tmp_path)
    if isinstance(secret, str):  # The key of a frequent level is in lower case.
        assert not any(secret.encode() in content for content in artifacts.values())
    else:
        assert find_leaks(artifacts, [secret]) == []


def test_update_saves_nothing_that_confirms_a_rare_category(cases_directory, tmp_path):
    model = rb.train(cases_directory / "defaults" / "private_checksum.csv")
    batch = pl.read_csv(
        cases_directory / "defaults" / "private_checksum_update.csv", schema_overrides={"pin": pl.String}
    )
    document = read_document(model.update(batch), tmp_path)
    candidate_batches = (
        batch.with_columns(pl.col("pin").replace("483920", str(pin))) for pin in range(100_000, 100_020)
    )
    assert any(read_document(model.update(candidate), tmp_path) == document for candidate in candidate_batches)


def test_a_new_category_needs_min_rows_in_one_batch(cases_directory):
    table = pl.read_csv(cases_directory / "defaults" / "private_spelling.csv")
    model = rb.train(table)
    new_category_table = table.with_columns(town=pl.lit("Newby"))
    assert "Newby" not in get_levels(model.update(new_category_table[:2]).update(new_category_table[2:4]), "town")
    assert "Newby" in get_levels(model.update(new_category_table[:3]), "town")


@pytest.mark.parametrize("row_count", [4, 19, 200])
@pytest.mark.parametrize("seed", range(2))
def test_statistics_are_the_same_for_close_rare_numbers(seed, row_count, tmp_path):
    """If two values yield identical statistics, neither value can be recovered from the statistics."""
    rng = np.random.default_rng(seed)
    income = rng.normal(40_000, 9000, row_count).round()
    y = np.arange(row_count) % 2
    secret = float(rng.integers(20, 90) * 1000 + 219)

    def get_saved_bins(bonus):
        zeros = np.zeros(row_count - 2)
        columns = {
            "one": [bonus, 0, *zeros],
            "pair": [bonus, bonus + 1, *zeros],
            "alone": [bonus, None, *zeros * np.nan],
        }
        model = rb.train({"income": income, **columns, "y": y}, number=[*columns])
        return read_document(model, tmp_path)["bins"]

    assert get_saved_bins(secret) == get_saved_bins(secret + 13)


@pytest.mark.parametrize("row_count", [2, 6, 12])
def test_a_short_table_keeps_no_text_that_one_row_has(row_count, tmp_path):
    names = ["Zorblatt", *["Ann", "Bob"] * row_count][:row_count]
    hours = np.arange(row_count) * 1.5
    table = {"name": names, "hours": hours, "y": np.where(hours > hours.mean(), "pass", "fail")}
    model = rb.train(table, category="name")
    assert model.predict(table).tolist() == table["y"].tolist()
    assert find_leaks(export_artifacts(model, tmp_path), ["Zorblatt"]) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_one_row_update_is_the_same_for_close_numbers(seed, tmp_path):
    rng = np.random.default_rng(seed)
    income = rng.normal(40_000, 9000, 400).round()
    age = rng.uniform(20, 70, 400).round(1)
    y = (income - 40_000) / 9000 + (age - 45) / 15 > rng.logistic(size=400)
    model = rb.train({"income": income, "age": age, "y": y})
    assert 0 in model.predictor.additive_model.slopes
    first_document, second_document = (
        read_document(model.update({"income": [secret], "age": [61.0], "y": [False]}), tmp_path)
        for secret in (51_219.0, 51_220.0)
    )
    assert first_document["slopes"] != read_document(model, tmp_path)["slopes"]
    assert first_document == second_document


def test_sparse_statistics_are_the_same_for_close_entries(tmp_path):
    def get_statistics(secret):
        lines = [f"{index % 2} {1 + index % 2}:1 3:{index}" for index in range(1, 60)]
        (tmp_path / "rows.svm").write_text("\n".join([*lines, f"1 2:1 9:{secret}"]))
        model = rb.train(tmp_path / "rows.svm", gates=0).update(tmp_path / "rows.svm")
        sparse_term = model.predictor.additive_model.sparse_terms[0]
        return sparse_term.means.tolist(), sparse_term.standard_deviations.tolist()

    assert get_statistics(73_219) == get_statistics(73_232)


def test_the_saved_mean_weight_is_the_same_for_close_rare_weights(cases_directory, tmp_path):
    table = pl.read_csv(cases_directory / "defaults" / "plain.csv").head(40)

    def get_mean_weight(secret):
        model = rb.train(table.with_columns(w=np.array([secret, *[1.5] * 39])), "default", weight="w")
        return read_document(model, tmp_path)["recipe"]["mean_weight"]

    assert get_mean_weight(732.19) == get_mean_weight(732.32) == 20


def test_frequent_value_with_few_rows_in_frequency_table_is_kept():
    regions = ["north", "south", "east", "west", "centre", "coast"]
    towns = [f"{region} {suffix}" for region in regions for suffix in ("town", "ville")]
    table = {
        "town": towns * 2,
        "region": np.repeat(regions, 2).tolist() * 2,
        "n": range(50, 74),
        "y": [*"p" * 12, *"q" * 12],
    }
    assert get_levels(rb.train(table, "y", weight="n", category=["town", "region"]), "town") == set(towns)
