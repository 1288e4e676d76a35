"""Diagnostics are saved as codes with safe fields, so no note reveals a row's value."""

import json
import zipfile

import numpy as np
import pytest

import rosenblatt as rb
from rosenblatt.core.diagnostics import DiagnosticCode
from rosenblatt.reporting import messages

ROW_COUNT = 200


def make_table(seed):
    rng = np.random.default_rng(seed)
    amounts = rng.integers(100, 900, ROW_COUNT)
    return {
        "amount": amounts.astype(str).tolist(),
        "branch": rng.choice(["north", "south", "east"], ROW_COUNT).tolist(),
        "label": np.where(amounts + rng.normal(0, 100, ROW_COUNT) > 500, "yes", "no").tolist(),
    }


def read_exported_text(model, directory):
    """Return the text of the outputs that a user distributes: the model file and its report."""
    model.save(directory / "shared.model")
    return (directory / "shared.model").read_bytes().decode("latin-1") + rb.report(model).html


def test_every_code_has_a_formatter():
    modules = messages.readers, messages.schema, messages.labels, messages.training, messages.scoring
    assert sorted(code for module in modules for code in module.FORMATTERS) == sorted(DiagnosticCode)


@pytest.mark.parametrize(
    ("column", "cell", "secret"),
    [
        ("amount", "call Zorblatt", "Zorblatt"),
        ("amount", 'the "Zorblatt" file', "Zorblatt"),
        ("label", 'a "Zorblatt" case', "Zorblatt"),
        ("label", "yES", "yES"),
    ],
)
def test_training_note_shows_a_cell_but_saved_outputs_do_not(column, cell, secret, tmp_path):
    table = make_table(seed=0)
    table[column][7] = cell
    model = rb.train(table)
    assert any(secret in note for note in model.summary.notes)
    assert secret not in read_exported_text(model, tmp_path)
    assert len(rb.load(tmp_path / "shared.model").summary.notes) == len(model.summary.notes)


@pytest.mark.parametrize(
    ("column", "cell", "row_count"),
    [("amount", "987654", 1), ("amount", "-987654", 1), ("label", "Zorblatt", 1), ("branch", "Zorblatt", 100)],
)
def test_update_note_shows_a_cell_but_saved_outputs_do_not(column, cell, row_count, tmp_path):
    batch = make_table(seed=1)
    batch[column][:row_count] = [cell + str(index or "") for index in range(row_count)]
    model = rb.train(make_table(seed=0)).update(batch)
    assert any(cell in note for note in model.summary.notes)
    assert cell not in read_exported_text(model, tmp_path)


def test_outlier_of_an_update_is_in_neither_file_nor_report(cases_directory, tmp_path):
    model = rb.train(cases_directory / "defaults/plain.csv").update(cases_directory / "defaults/update_outlier.csv")
    assert any("987654" in note for note in model.summary.notes)
    assert "987654" not in read_exported_text(model, tmp_path)


def test_saved_diagnostic_has_a_code_a_column_and_values(tmp_path):
    table = make_table(seed=0)
    table["amount"][7] = "call Zorblatt"
    rb.train(table).save(tmp_path / "saved.model")
    with zipfile.ZipFile(tmp_path / "saved.model") as archive:
        summary = json.loads(archive.read("model.json"))["summary"]
    values = {"cell_count": 1, "locations": ["row 7"]}
    assert summary["diagnostics"] == [{"code": "unparsed_cells", "column": "amount", "values": values}]
    notes = rb.load(tmp_path / "saved.model").summary.notes
    assert notes == ('Read 1 unparsed cell of "amount" as missing: row 7.',)
