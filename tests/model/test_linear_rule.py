"""`Model.rule` is read-only, as a write to it could not change the model's scores consistently."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import rosenblatt as rb

pytestmark = pytest.mark.filterwarnings("ignore::rosenblatt.DataWarning")


@pytest.mark.parametrize("options", [{}, {"gates": 0}, {"points": 3}, {"kernel": "rbf"}], ids=str)
@pytest.mark.parametrize("has_text", [False, True])
def test_rule_arrays_are_read_only(cases_directory, tmp_path, options, has_text):
    table = pl.read_csv(cases_directory / "defaults" / "plain.csv").head(100)
    if has_text:
        table.insert_column(0, pl.Series("note", [f"the item{i % 7} was in box{i % 19} today" for i in range(100)]))
    model = rb.train(table, **options)
    model.save(tmp_path / "saved.model")
    for rule in model.rule, rb.load(tmp_path / "saved.model").rule:
        arrays = [value.data if sparse.issparse(value) else value for value in vars(rule).values()]
        arrays = [array for array in arrays if isinstance(array, np.ndarray)]
        assert len(arrays) >= 2
        for array in arrays:
            with pytest.raises(ValueError, match="read-only"):
                array[...] = 0
