"""Export of a fitted estimator to ONNX."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from rosenblatt.errors import DataError
from rosenblatt.model.export.onnx_graph import OnnxGraphBuilder, add_prediction_outputs, add_score_nodes
from rosenblatt.utils.files import StrPath


def export_estimator(estimator: BaseEstimator, path: StrPath) -> None:
    if hasattr(estimator, "kernel"):
        raise DataError(
            f"An export to ONNX cannot express the {estimator.kernel} kernel. Fit a "
            "GatePerceptron or a Perceptron instead."
        )
    check_is_fitted(estimator)
    graph = OnnxGraphBuilder()
    X = graph.add_input("X", np.float64, estimator.n_features_in_)
    if hasattr(estimator, "coef_"):
        scores = X @ np.asarray(estimator.coef_, float).T + np.asarray(estimator.intercept_, float)
    else:
        model = estimator._get_model()
        values = {
            feature_index: X.apply_operator("Gather", int(model.binned_columns[feature_index]), axis=1)
            for feature_index in model.additive_model.used_feature_indices
        }
        scores = add_score_nodes(model.additive_model, values, X.apply_operator("Shape", end=1))
        for sparse_term in model.additive_model.sparse_terms:
            scores += (
                X.apply_operator("Gather", np.asarray(model.linear_columns, np.int64), axis=1)
                @ sparse_term.coefficients
            )
    is_ovr = getattr(estimator, "multiclass", None) == "ovr"
    add_prediction_outputs(
        scores, estimator.classes_, has_log_odds=hasattr(estimator, "predict_proba"), one_vs_rest=is_ovr
    )
    graph.save(path)
