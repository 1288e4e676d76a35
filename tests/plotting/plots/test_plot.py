import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier

import rosenblatt as rb
from rosenblatt import DataError, Unit, gates

BINARY_INPUTS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def plot_on_new_axes(*arguments, **options):
    return rb.plot(*arguments, ax=Figure(layout="constrained").subplots(), **options)


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_scatter_collections(ax):
    return [collection for collection in ax.collections if hasattr(collection, "get_sizes")]


def get_region_classes(ax, points):
    """Return the legend index of the class whose region colour is rendered at each of `points`, or -1."""
    marker_colours = np.array([to_rgb(collection.get_facecolor()[0]) for collection in get_scatter_collections(ax)])
    region_colours = 1 - 0.14 * (1 - marker_colours)  # Alpha 0.14 on a white background.
    for artist in [*get_scatter_collections(ax), *ax.lines]:
        artist.set_visible(False)
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255
    pixel_columns, pixel_rows = ax.transData.transform(points).astype(int).T
    distances = abs(pixels[pixel_rows, pixel_columns][:, None] - region_colours).max(axis=2)
    return np.where(distances.min(axis=1) < 0.01, distances.argmin(axis=1), -1).tolist()


@pytest.mark.parametrize(("negative_label", "positive_label"), [(-1, 1), (1, 2), ("no", "yes"), ("-", "+")])
def test_points_and_regions_use_same_class_colour(negative_label, positive_label):
    ax = plot_on_new_axes(gates.AND, BINARY_INPUTS, [negative_label, negative_label, negative_label, positive_label])
    assert get_legend_labels(ax) == [str(negative_label), str(positive_label)]
    assert get_scatter_collections(ax)[1].get_offsets().tolist() == [[1, 1]]
    assert len({len(collection.get_paths()[0]) for collection in get_scatter_collections(ax)}) == 2
    assert get_region_classes(ax, BINARY_INPUTS) == [0, 0, 0, 1]


def test_vertical_boundary_spans_axes():
    ax = plot_on_new_axes(Unit([2, 0], -1))
    assert ax.lines[0].get_xydata().tolist() == [[0.5, y] for y in ax.get_ylim()]


@pytest.mark.parametrize(("bias", "expected_class"), [(0, 1), (-1, 0)])
def test_zero_weights_shade_one_class_and_show_note(bias, expected_class):
    ax = plot_on_new_axes(Unit([0, 0], bias), BINARY_INPUTS, [0, 0, 0, 1])
    assert "No line" in ax.texts[0].get_text()
    assert get_region_classes(ax, BINARY_INPUTS) == [expected_class] * 4


def test_view_fits_data_far_from_origin():
    X = np.array([[1.7e9 + second, second % 2] for second in range(4)])
    ax = plot_on_new_axes(Unit([1, 0], -1700000001.5), X)
    assert np.ptp(ax.get_xlim()) < 4
    assert "1700000001.5" in ax.get_title("left")
    assert get_region_classes(ax, X) == [0, 0, 1, 1]


def test_unit_without_points_shows_axis_intercepts():
    ax = plot_on_new_axes(Unit([2, 1], -18, ["Test", "Grade"]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Test", "Grade")
    assert get_region_classes(ax, [[8.5, 0], [9.5, 0], [0, 17], [0, 19]]) == [0, 1, 0, 1]


def test_single_input_is_drawn_on_horizontal_line():
    assert get_region_classes(plot_on_new_axes(gates.NOT), [[0, 0], [1, 0]]) == [1, 0]


def test_xor_region_lies_between_two_boundaries():
    ax = plot_on_new_axes(gates.XOR)
    assert [set(line.get_xydata().sum(axis=1)) for line in ax.lines] == [{1.5}, {0.5}]
    assert get_region_classes(ax, BINARY_INPUTS) == [0, 1, 1, 0]


def test_regions_are_correct_when_unit_reads_inputs_and_hidden_units():
    units = {"h": (gates.AND, ["a", "b"]), "y": (Unit([1, 1, -2], -0.5), ["a", "b", "h"])}
    ax = plot_on_new_axes(rb.Network(["a", "b"], units))
    assert get_region_classes(ax, [*BINARY_INPUTS, [1.4, 1.4]]) == [0, 1, 1, 0, 1]


def test_truth_table_plot_marks_dont_cares():
    ax = plot_on_new_axes(rb.TruthTable.from_bits("01-0"))
    assert [collection.get_offsets().tolist() for collection in get_scatter_collections(ax)[1:]] == [[[0, 1]], [[1, 0]]]


def test_labels_are_neither_parsed_as_mathtext_nor_hidden():
    ax = plot_on_new_axes(Unit([1, 1], -1.5, [r"$\oops$", "b"]), BINARY_INPUTS, ["$^$", "$^$", "$^$", "_yes"])
    ax.figure.savefig(io.BytesIO(), format="png")
    assert get_legend_labels(ax)[1].endswith("_yes")


def get_artists_by_label(ax):
    return {artist.get_label(): artist for artist in [*ax.lines, *ax.patches, *ax.collections]}


def test_run_draws_earlier_boundaries_dashed_and_last_solid():
    run = rb.pla([[1, 1], [-1, -2]], [1, 0], Unit([3, 4], -10), rate=0.4)
    ax = plot_on_new_axes(run, [[-2, -2], [4, 4]])
    assert [line.get_linestyle() for line in ax.lines].count("--") == 3
    assert get_artists_by_label(ax)["last line"].get_xydata() @ [4.2, 5.2] == pytest.approx([8.8, 8.8])


def test_small_run_shows_origin_and_weight_vector_with_equal_aspect():
    ax = plot_on_new_axes(rb.pla([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    (arrow,) = ax.texts
    assert (ax.get_aspect(), arrow.xyann, arrow.xy) == (1, (0, 0), (1, 1))
    assert max(ax.get_xlim()[0], ax.get_ylim()[0]) < 0


@pytest.mark.parametrize("X", [[[1e6, 1e6], [1e6 + 3, 1e6 + 2]], [[20, 30_000], [60, 90_000]]])
def test_run_view_fits_points_with_large_offset_or_unequal_scales(X):
    ax = plot_on_new_axes(rb.pla(X, [0, 1], max_updates=5))
    assert np.ptp(ax.get_xlim()) < 2 * (X[1][0] - X[0][0])


def test_long_weight_vector_is_scaled_to_fit_points():
    ax = plot_on_new_axes(rb.pla([[2, 9], [8, 3]], [0, 1], [-97, 24, -5]))
    assert "weights (× 0.2)" in get_legend_labels(ax)
    assert np.ptp(ax.get_xlim()) < 15


def test_multiclass_run_shades_each_class_region():
    X = [[1, 1], [-1, 2], [0, -2], [2, 1]]
    y = [0, 1, 2, 0]
    ax = plot_on_new_axes(rb.pla(X, y))
    for arrow in ax.texts:
        arrow.set_visible(False)
    assert get_region_classes(ax, X) == y


def test_cycle_is_named_in_title_and_drawn_once():
    run = rb.pla(BINARY_INPUTS, [0, 1, 1, 0])
    ax = plot_on_new_axes(run)
    assert "a cycle of 4 updates" in ax.get_title("left")
    assert get_legend_labels(ax)[3:] == ["update 2: x2 ≥ 0", "update 3: x1 + x2 + 1 ≥ 0", "update 4: no line"]
    artists = get_artists_by_label(plot_on_new_axes(run, kind="errors"))
    assert list(artists["errors"].get_ydata()) == [4, 2, 3, 2, 4]


def test_passes_plot_shows_update_count_per_pass():
    ax = plot_on_new_axes(rb.pla([[3, 3], [4, 3], [1, 1]], [1, 1, -1]), kind="passes")
    assert list(ax.lines[0].get_ydata()) == [2, 1, 1, 2, 1, 0]


def test_run_plot_draws_reference_boundary():
    X, y, reference_unit = rb.datasets.make_separable(return_line=True)
    ax = plot_on_new_axes(rb.pla(X, y), beside=reference_unit)
    endpoints = get_artists_by_label(ax)["given line"].get_xydata()
    assert reference_unit.score(endpoints) == pytest.approx([0, 0], abs=1e-9)
    assert (reference_unit.score(X) * y).min() > 0.1


def test_points_are_plotted_without_model():
    for ax in plot_on_new_axes(BINARY_INPUTS, list("abca")), plot_on_new_axes(X=BINARY_INPUTS, y=list("abca")):
        assert get_legend_labels(ax) == ["a", "b", "c"]
        assert len(get_scatter_collections(ax)[0].get_offsets()) == 2


def test_margin_plot_shows_boundary_and_support_vectors():
    artists = get_artists_by_label(plot_on_new_axes(rb.max_margin([[10, 10], [12, 10], [9, 11]], [0, 1, 0])))
    assert artists["widest line"].get_xydata()[:, 0].tolist() == [11, 11]
    assert artists["nearest rows"].get_offsets().tolist() == [[10, 10], [12, 10]]


@pytest.mark.parametrize(("threshold", "side_count", "positive_count"), [(1, 3, 7), (2, 6, 4), (3, 3, 1)])
def test_three_input_gate_is_drawn_as_cube_cross_section(threshold, side_count, positive_count):
    ax = plot_on_new_axes(gates.at_least(threshold, 3))
    assert len(ax.lines) == 12
    assert len(get_scatter_collections(ax)[1].get_offsets()) == positive_count
    assert len(get_artists_by_label(ax)["its plane"].get_xy()) == side_count + 1


def test_three_input_run_defaults_to_error_and_energy_curves():
    run = rb.pla([[1, 0, 0], [0, 1, 0]], [1, 0])
    curves = {line.get_label(): list(line.get_ydata()) for line in plot_on_new_axes(run).lines}
    assert (curves["errors"], curves["energy"]) == ([2, 1, 0], [0, 0, 2])
    assert get_legend_labels(plot_on_new_axes(run, kind="errors")) == ["errors"]


def test_long_run_curve_is_binned_and_ends_at_last_step():
    run = rb.pla(BINARY_INPUTS, [0, 1, 1, 0], pick="random", max_updates=5000)
    ax = plot_on_new_axes(run, kind="curves")
    assert len(ax.lines[0].get_xdata()) < 200
    assert ax.lines[0].get_xydata()[-1].tolist() == [5000, run.errors[-1]]


def test_verdict_shows_boundary_or_conflicting_rows():
    y = [0, 0, 0, 1]
    ax = plot_on_new_axes(rb.separability(BINARY_INPUTS, y), BINARY_INPUTS, y)
    assert get_region_classes(ax, BINARY_INPUTS) == y
    X = [*BINARY_INPUTS.tolist(), [0.5, 0.5]]
    y = [0, 1, 1, 0, 0]
    verdict = rb.separability(X, y)
    highlighted_points = get_scatter_collections(plot_on_new_axes(verdict, X, y))[2].get_offsets().tolist()
    assert highlighted_points == [X[row_index] for row_index in verdict.rows]
    with pytest.raises(DataError, match="other data"):
        plot_on_new_axes(verdict, X, [0, 0, 0, 1, 0])


def test_verdict_plot_keeps_explicit_positive_class():
    y = [0, 0, 0, 1]
    ax = plot_on_new_axes(rb.separability(BINARY_INPUTS, y, positive=0), BINARY_INPUTS, y)
    assert get_legend_labels(ax) == ["1", "0"]
    assert get_region_classes(ax, BINARY_INPUTS) == [1, 1, 1, 0]


def test_verdict_with_three_inputs_shows_scores_or_multipliers():
    X = np.column_stack([BINARY_INPUTS, BINARY_INPUTS.sum(axis=1)])
    scores_ax = plot_on_new_axes(rb.separability(X, [0, 0, 0, 1]), X, [0, 0, 0, 1])
    negative_points, positive_points = get_scatter_collections(scores_ax)
    assert negative_points.get_offsets()[:, 1].max() < 0 < positive_points.get_offsets()[:, 1].min()
    multipliers_ax = plot_on_new_axes(rb.separability(X, [0, 1, 1, 0]), X, [0, 1, 1, 0])
    multipliers = get_scatter_collections(multipliers_ax)
    assert [collection.get_offsets()[:, 1].tolist() for collection in multipliers] == [[0.5, 0.5]] * 2


@pytest.mark.parametrize(
    ("X", "y"), [(BINARY_INPUTS, [0, 1, 1, 1]), (BINARY_INPUTS / 9, [0, 0, 0, 1]), (BINARY_INPUTS[:, :1], [0, 0, 0, 1])]
)
def test_separable_verdict_rejects_different_data(X, y):
    with pytest.raises(DataError, match="other data"):
        plot_on_new_axes(rb.separability(BINARY_INPUTS, [0, 0, 0, 1]), X, y)


@pytest.mark.parametrize("label", [0, 1])
def test_single_class_verdict_shades_that_class(label):
    y = [label] * 4
    ax = plot_on_new_axes(rb.separability(BINARY_INPUTS, y), BINARY_INPUTS, y)
    assert get_region_classes(ax, BINARY_INPUTS) == y


@pytest.mark.parametrize(
    ("csv_text", "expected_texts"),
    [
        ("p,q,y\n0,0,0\n0,1,1\n\n1,0,1\n1,1,0", {"p", "q", "line 2", "line 3", "line 5", "line 6"}),
        ("p,q,y\n0.10000000000000000001,0,0\n1,1,1\n2,0,1", {"p", "q"}),
        ("p,q,r,y\n0,0,0,0\n0,1,1,1\n\n1,0,1,1\n1,1,2,0", {"Line", "2", "3", "5", "6"}),
    ],
)
def test_separable_command_plots_column_names_and_line_numbers(csv_text, expected_texts, run_cli, write_file, tmp_path):
    with rc_context({"svg.fonttype": "none"}):
        run_cli("separable", write_file(csv_text), "--plot", tmp_path / "verdict.svg")
    text_elements = ElementTree.parse(tmp_path / "verdict.svg").findall(".//{*}text")
    assert expected_texts <= {element.text for element in text_elements}


def test_gate_perceptron_is_plotted_with_points_or_as_network():
    estimator = rb.GatePerceptron().fit(BINARY_INPUTS, [0, 1, 1, 0])
    ax = plot_on_new_axes(estimator, BINARY_INPUTS, [0, 1, 1, 0])
    assert get_region_classes(ax, BINARY_INPUTS) == [0, 1, 1, 0]
    assert get_region_classes(plot_on_new_axes(estimator), BINARY_INPUTS) == [0, 1, 1, 0]


def test_kernel_perceptron_has_nonlinear_regions():
    ax = plot_on_new_axes(rb.KernelPerceptron().fit(BINARY_INPUTS, [0, 1, 1, 0]), BINARY_INPUTS, [0, 1, 1, 0])
    assert get_region_classes(ax, BINARY_INPUTS) == [0, 1, 1, 0]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("make_estimator", [lambda: rb.Perceptron(), lambda: KNeighborsClassifier(1)])
def test_multiclass_estimator_regions_match_columns_by_name(make_estimator):
    frame = pd.DataFrame({"a": [0, 4, 0], "b": [0, 0, 9]})
    y = ["q", "r", "p"]
    ax = plot_on_new_axes(make_estimator().fit(frame, y), frame[["b", "a"]], y)
    assert (get_legend_labels(ax), ax.get_xlabel()) == (["p", "q", "r"], "a")
    assert get_region_classes(ax, frame.to_numpy()) == [1, 2, 0]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([Unit([1, 1, 1, 1])], "one, two or three inputs"),
        ([BINARY_INPUTS], "their labels"),
        ([gates.AND, BINARY_INPUTS, [0, 1, 2, 2]], "more than two"),
        ([gates.AND, BINARY_INPUTS, [0, 1]], "4 rows"),
        ([KNeighborsClassifier(), BINARY_INPUTS], "Call fit"),
        ([KNeighborsClassifier(1).fit(BINARY_INPUTS, [0, 0, 0, 1])], "store its training points"),
    ],
)
def test_plot_rejects_invalid_arguments(arguments, expected_message):
    with pytest.raises(DataError, match=expected_message):
        plot_on_new_axes(*arguments)


def test_run_plot_rejects_unknown_labels_and_labels_without_points():
    run = rb.pla(BINARY_INPUTS, ["no", "no", "no", "yes"])
    with pytest.raises(DataError, match='y holds "0", but the classes are "no" and "yes"'):
        plot_on_new_axes(run, BINARY_INPUTS, [0, 0, 0, 1])
    with pytest.raises(DataError, match="Pass X too"):
        plot_on_new_axes(run, y=["no", "no", "no", "yes"])


def test_run_plot_accepts_new_points_of_single_class():
    ax = plot_on_new_axes(rb.pla(BINARY_INPUTS, ["no", "no", "no", "yes"]), [[2, 2], [3, 2]], ["yes", "yes"])
    assert [len(collection.get_offsets()) for collection in get_scatter_collections(ax)] == [0, 2]


def test_errors_plot_shows_training_and_test_error():
    run = rb.pla([[2], [-1], [0.5]], [1, 0, 0], max_passes=1)  # The final decision rule is 1.5·x ≥ 0.
    artists = get_artists_by_label(plot_on_new_axes(run, [[3], [-3], [-2], [-1]], [1, 0, 0, 0], kind="errors"))
    assert artists["training error"].get_ydata().tolist() == [2 / 3, 1 / 3]
    assert artists["test error"].get_ydata().tolist() == [3 / 4, 0]
    with pytest.raises(DataError, match="no other rows"):
        plot_on_new_axes(run, [[3]], [1], kind="energy")


def test_delta_rule_passes_plot_shows_squared_error():
    run = rb.pla(2 * BINARY_INPUTS - 1, [0, 0, 0, 1], rate=0.1, pick="all", rule="delta", max_passes=1)
    assert plot_on_new_axes(run, kind="passes").lines[0].get_ydata() == pytest.approx([4, 2.08])


@pytest.mark.parametrize("y", [[0, 1, 1, 0], [0, 1, 2, 0]])
def test_kernel_run_has_nonlinear_boundary(y):
    ax = plot_on_new_axes(rb.pla(2 * BINARY_INPUTS - 1, y, degree=2))
    assert len([text for text in ax.texts if text.get_text().startswith("α")]) == 4
    assert get_region_classes(ax, 2 * BINARY_INPUTS - 1) == y


def test_weight_images_use_one_colour_scale_centred_on_zero():
    [image] = plot_on_new_axes(Unit([1, 2, 3, 4, 5, -6]), kind="weights", shape=(2, 3)).images
    assert (image.get_array().tolist(), image.get_clim()) == ([[1, 2, 3], [4, 5, -6]], (-6, 6))
    X = np.eye(3, 4)
    y = list("abc")
    for model in rb.pla(X, y), rb.Perceptron().fit(X, y):
        ax = plot_on_new_axes(model, kind="weights")
        assert [image.get_array().argmax() for image in ax.images] == [0, 1, 2]
        assert [text.get_text() for text in ax.texts] == y
    with pytest.raises(DataError, match="shape="):
        plot_on_new_axes(Unit([1, 2, 3]), kind="weights")
