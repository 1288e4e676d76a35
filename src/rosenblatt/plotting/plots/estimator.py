"""Plots of a fitted classifier's decision regions, linear or not."""

import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats
from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import as_floats
from rosenblatt.logic.inputs import as_points, make_default_names
from rosenblatt.plotting import plane
from rosenblatt.plotting.canvas import add_title_and_legend, draw_class_points
from rosenblatt.plotting.plots.logic import get_axis_names, plot_network, to_dense
from rosenblatt.utils.text import sort_class_labels


def plot_estimator(ax: Axes, estimator: Any, X: Any, y: Any) -> Axes:
    """Plot the decision regions of `estimator` and the points `X`, coloured by `y` or else by prediction."""
    estimator_name = type(estimator).__name__
    if not hasattr(estimator, "classes_"):
        raise DataError(f"This {estimator_name} is not a fitted classifier. Call fit first.")
    if X is None and hasattr(estimator, "network_"):
        return plot_network(ax, estimator.network_, X, y)
    plane.check_plot_dimensions(estimator.n_features_in_, "Fit on two columns to see the regions.")
    if X is None:
        raise DataError("An estimator does not store its training points. Call plot(estimator, X, y).")
    feature_names = list(getattr(estimator, "feature_names_in_", make_default_names(estimator.n_features_in_)))
    points = as_floats(as_points(to_dense(X), feature_names)[0])
    plane.configure_axes(ax, points, get_axis_names(feature_names, X))

    def call_estimator(method_name: str, rows: Floats) -> NDArray[Any]:
        # A pipeline may select columns by name, so it receives a data frame of the same type as X.
        needs_frame = hasattr(estimator, "feature_names_in_") and hasattr(X, "columns")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            estimator_input = type(X)(dict(zip(feature_names, rows.T, strict=True))) if needs_frame else rows
            return np.asarray(getattr(estimator, method_name)(estimator_input))

    grid = plane.make_mesh_grid(ax)[:, : len(feature_names)]
    fitted_classes = np.asarray(estimator.classes_)
    prediction_mask = call_estimator("predict", grid)[:, None] == fitted_classes
    scores = call_estimator("decision_function", grid) if hasattr(estimator, "decision_function") else None
    sorted_classes = sort_class_labels(fitted_classes.tolist())
    colour_indices = [sorted_classes.index(label) for label in fitted_classes.tolist()]
    plane.draw_decision_contours(ax, _compute_margins(prediction_mask, scores), colour_indices)

    labels = np.ravel(call_estimator("predict", points) if y is None else y).tolist()
    if len(labels) != len(points):
        raise DataError(f"X has {len(points):,} rows but y has {len(labels):,}. Pass one label per row.")
    classes = list(dict.fromkeys([*sorted_classes, *labels]))
    index_by_label = {label: class_index for class_index, label in enumerate(classes)}
    class_indices = np.array([index_by_label[label] for label in labels])
    draw_class_points(ax, plane.pad_to_2d(points), class_indices, classes)
    return add_title_and_legend(ax, estimator_name)


def _compute_margins(prediction_mask: NDArray[np.bool_], scores: Any) -> Any:
    """Return values of shape (n_classes, n_points) that are positive exactly where a class is predicted.

    `prediction_mask` has shape (n_points, n_classes). `scores` is the result of `decision_function`, or None.
    """
    if scores is not None:
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        # Scores locate a boundary between grid points, which makes it smooth, but must agree with the predictions.
        if scores.shape == prediction_mask.shape and prediction_mask.shape[1] > 1:
            second_scores, top_scores = np.sort(scores, axis=1)[:, -2:].T
            margins = scores - np.where(prediction_mask, second_scores[:, None], top_scores[:, None])
            if (margins[prediction_mask] >= 0).all() and (top_scores > second_scores).mean() > 0.99:
                return margins.T
    return prediction_mask.T - 0.5
