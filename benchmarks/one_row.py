"""Time the prediction of one 20-column record, against the equivalent scikit-learn pipeline."""

from functools import partial

import numpy as np
import pandas as pd
from common import measure_seconds
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Perceptron
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rosenblatt as rb

ROW_COUNT = 5000

rng = np.random.default_rng(0)
X = pd.DataFrame({f"x{j}": rng.normal(size=ROW_COUNT) for j in range(12)})
X = X.assign(**{f"c{j}": rng.choice(list("abcdef"), ROW_COUNT) for j in range(8)})
y = (X.x0 * X.x1 + np.sin(3 * X.x2) + (X.c0 == "a") * X.x3 + X.x4 > 0).to_numpy()

numeric_pipeline = make_pipeline(SimpleImputer(), StandardScaler())
encoder = make_column_transformer(
    (numeric_pipeline, make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore"),
)
pipeline = make_pipeline(encoder, Perceptron()).fit(X, y)
frame = X.head(1)
baseline_seconds = measure_seconds(partial(pipeline.predict, frame), call_count=50)
print(f"{'scikit-learn, a prebuilt frame':<34}{1000 * baseline_seconds:6.2f} ms")
for gates in 0, None:
    model = rb.train(X.assign(y=y), gates=gates)
    for record_type, record in ("a dict", frame.to_dict("records")), ("a pandas frame", frame):
        seconds = measure_seconds(partial(model.predict, record), call_count=200)
        label = f"{'a linear model' if gates == 0 else 'the default'}, {record_type}"
        print(f"{label:<34}{1000 * seconds:6.2f} ms, {baseline_seconds / seconds:.0f}× as fast")
