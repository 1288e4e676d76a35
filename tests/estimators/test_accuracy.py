import gzip

import numpy as np
import pytest
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rosenblatt import Perceptron


def test_accuracy_on_unscaled_features_matches_scaled_logistic_regression():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    accuracy_gaps = []
    for name in "iris", "wine", "breast_cancer", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        reference_accuracy, accuracy = (
            cross_val_score(model, X, y, cv=folds).mean() for model in (logistic, Perceptron())
        )
        accuracy_gaps.append(reference_accuracy - accuracy)
    assert np.mean(accuracy_gaps) <= 0.005
    assert max(accuracy_gaps) <= 0.03


def test_a9a_test_accuracy_meets_baseline(data_directory):
    X, y, X_test, y_test = datasets.load_svmlight_files([data_directory / "a9a", data_directory / "a9a.t"])
    assert Perceptron().fit(X, y).score(X_test, y_test) >= 0.845


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mnist_test_accuracy_meets_baseline(data_directory, dtype):
    def read_idx_file(name, header_size):
        compressed = (data_directory / "mnist" / f"{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(compressed), np.uint8, offset=header_size)

    X, X_test = (read_idx_file(f"{split}-images-idx3", 16).reshape(-1, 784) for split in ("train", "t10k"))
    model = Perceptron().fit(X.astype(dtype), read_idx_file("train-labels-idx1", 8))
    assert model.score(X_test, read_idx_file("t10k-labels-idx1", 8)) >= 0.925
