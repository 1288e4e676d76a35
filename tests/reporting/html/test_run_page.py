"""The run page, rendered in a browser."""

import json
import re

import numpy as np
import pytest

import rosenblatt as rb

BINARY_INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]
PHONE_SIZE = 360, 740
MARKUP_STRINGS = ["</script><img src=x>", "</svg><img src=x>", '"><img src=x>', "<!--<script>&lt;{{7*7}}"]


def parse_embedded_example(html):
    """Return the problem and the run that are embedded in `html` as JSON."""
    [example] = json.loads(re.search('application/json">(.*?)</script>', html)[1])["examples"]
    return example["problem"], example["run"]


def get_positive_region_mask(tab):
    """Return whether each point is drawn inside the positive region."""
    script = """argument.map((position) => {
        const region = document.getElementById("regions").lastChild;
        const inverseMatrix = region.getScreenCTM().inverse();
        return region.isPointInFill(new DOMPoint(...position).matrixTransform(inverseMatrix));
    })"""
    return tab.evaluate_script(script, tab.get_centers("#marks path"))


@pytest.fixture
def render_clouds_page(render_report, cases_directory):
    initial_weights = "7.41404,6.04215,5.28556"
    return lambda pick: render_report(
        "pla", cases_directory / "two_clouds.csv", "--start", initial_weights, "--pick", pick
    )


@pytest.mark.slow
def test_buttons_step_through_known_run(tab, render_clouds_page):
    tab.load_html(render_clouds_page("first"))
    assert tab.get_text("#update tbody") == "weights 7.41404 6.04215 5.28556"
    assert get_positive_region_mask(tab) == [False] * 10 + [True] * 10
    for step, (row_index, old_error_count, new_error_count) in enumerate([(0, 20, 16), (1, 16, 2), (14, 2, 0)], 1):
        previous_boundary_centers = tab.get_centers("#lines .after")
        tab.click("#next")
        assert tab.get_text("#title") == f"Update {step} of 3"
        assert tab.get_text("#outcome") == f"Wrong rows: {old_error_count} → {new_error_count} of 20."
        [ring_center] = tab.get_centers("#rings .ring")
        assert ring_center == pytest.approx(tab.get_centers("#marks path")[row_index], abs=1)
        assert tab.get_centers("#lines .before")[0] == pytest.approx(previous_boundary_centers[0], abs=1)
    assert tab.get_texts("#update tbody tr")[1:] == [
        "− 1 × (1, x) −1 −2.75056 −4.70278",
        "after 8.41404 −6.58252 −2.568119",
    ]
    assert get_positive_region_mask(tab) == [True] * 10 + [False] * 10
    assert tab.get_text("#rules .rule") == "−6.58252 × x1 − 2.568119 × x2 + 8.41404 ≥ 0"
    tab.send_key_press("ArrowRight")
    tab.send_key_press("ArrowLeft")
    assert tab.get_text("#title") == "Update 2 of 3"
    tab.drag(tab.get_centers("#marks path")[14])
    assert tab.get_text("#tooltip") == 'Row 14: (2.75056, 4.70278), "-1"'


@pytest.mark.slow
def test_play_button_pauses_and_plays_to_last_step(chromium):
    run = rb.pla([[1, 1]], [1], rb.Unit([3, 4], -10), rate=0.1, ties="step")
    chromium.load_html(rb.report(run, seconds=60).html).click("#play")
    assert chromium.get_texts("#title, #play") == ["Pause", "Update 1 of 10"]
    chromium.click("#play")
    assert chromium.get_texts("#title, #play") == ["Play", "Update 1 of 10"]
    chromium.load_html(rb.report(run, seconds=0.02).html).click("#play")
    chromium.wait_until("title.textContent === 'Update 10 of 10' && play.textContent === 'Play'")
    assert chromium.get_text("#calculation") == "score = −9.1 + 3.9 × 1 + 4.9 × 1 = −0.3"
    assert chromium.get_text("#update .total") == "after −9 4 5"


@pytest.mark.parametrize("viewport_size", [(1280, 720), PHONE_SIZE])
@pytest.mark.slow
def test_xor_conflict_is_explained_in_first_viewport(chromium, viewport_size):
    report = rb.report(rb.pla(BINARY_INPUTS, [0, 1, 1, 0]))
    chromium.load_html(report.html, size=viewport_size)
    assert chromium.get_text("#headline") == report.finding
    assert "a cycle of 4 updates" in report.finding
    assert '(0, 0) and (1, 1) cross the "1" points (0, 1) and (1, 0)' in chromium.get_text("#convergence")
    assert chromium.get_centers("#convergence")[0][1] < viewport_size[1] / 2
    _, run_data = parse_embedded_example(report.html)
    assert [step["update"] for step in run_data["steps"]] == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_step_table_lists_every_update_of_long_run(tab, render_report, cases_directory):
    tab.load_html(render_report("pla", cases_directory / "pages/students.csv"), "#step=110").click("#next")
    assert tab.get_text("#title") == "Update 111 of 427"
    assert tab.get_text("#summary") == 'students.csv · label "Admitted" · 8 rows, numbered from 0'
    tab.wait_until("document.querySelector('#steps tbody')")
    assert tab.get_texts("#steps tbody th") == ["start", *map(str, range(1, 428))]
    tab.set_control_value("#slider", 300)
    tab.wait_until("steps.querySelector('[aria-current] th').textContent === '300'")
    container_box, row_box = tab.get_bounding_boxes("[role=region], #steps [aria-current]")
    _, container_top, _, container_bottom = container_box
    _, row_top, _, row_bottom = row_box
    assert container_top < row_top < row_bottom < container_bottom
    assert tab.evaluate_script("scrollY") == 0


@pytest.mark.slow
def test_coincident_rows_show_both_class_markers(chromium, render_report, cases_directory):
    chromium.load_html(render_report("pla", cases_directory / "pages/same_place.csv"))
    script = "[...marks.children].slice(0, 2).map((mark) => mark.getBoundingClientRect().width)"
    outer_width, inner_width = chromium.evaluate_script(script)
    assert outer_width > 1.5 * inner_width
    for marker_center in chromium.get_centers("#marks path")[:2]:
        assert marker_center == pytest.approx(chromium.to_screen_position(1, 1), abs=1)
    assert "rows 0 and 1 have the same inputs" in chromium.get_text("#convergence")


@pytest.mark.slow
def test_excluded_row_is_reported_in_notes(chromium, render_report, cases_directory):
    chromium.load_html(render_report("pla", cases_directory / "pages/missing.csv"))
    assert "1 row" in chromium.get_text("#notes")


@pytest.mark.slow
def test_truncated_names_keep_distinguishing_suffix(chromium, render_report, cases_directory):
    chromium.load_html(render_report("pla", cases_directory / "pages/long_names.csv"), size=PHONE_SIZE)
    assert chromium.get_texts("#update thead th")[2:] == ["…first semester", "…second semester"]
    assert chromium.get_texts("#legend li")[:2] == ["…with conditions", "…without conditions"]
    assert chromium.get_horizontal_overflow() == 0


@pytest.mark.slow
def test_batch_update_highlights_every_misclassified_row(chromium, render_clouds_page):
    chromium.load_html(render_clouds_page("all"), "#step=1")
    assert len(chromium.get_centers("#rings .ring")) == 20
    assert chromium.get_text("#update .total") == "after 7.41404 −93.15228 −30.604336"


@pytest.mark.slow
def test_update_draws_weight_vectors_and_hatches_incorrect_side(tab):
    tab.load_html(rb.report(rb.pla([[2, 0], [1, 2]], [1, 0])).html, "#step=2")
    # The weights (2, 0) minus the row (1, 2) give (1, −2), at half scale. The row was right of x1 = −0.5.
    assert "(arrows × 0.5)" in tab.get_texts("#legend li")
    script = """[...arrows.children].flatMap((arrow) => arrow.getAttribute("d").split("M")[1]
        .split("L").map((end) => new DOMPoint(...end.split(",")))
        .map((end) => end.matrixTransform(arrow.getScreenCTM())).flatMap(({x, y}) => [x, y]))"""
    endpoints = [(0, 0), (1, 0), (1, 0), (0.5, -1), (0, 0), (0.5, -1)]
    assert tab.evaluate_script(script) == pytest.approx(
        [coordinate for endpoint in endpoints for coordinate in tab.to_screen_position(*endpoint)], abs=1
    )
    boundary_center, hatching_center = tab.get_centers("#lines :is(.before, .wrong-side)")
    assert boundary_center[0] == pytest.approx(tab.to_screen_position(-0.5, 0)[0], abs=1)
    assert hatching_center[0] > boundary_center[0] + 3


@pytest.mark.parametrize(
    ("X", "y"), [(BINARY_INPUTS, [0, 1, 1, 0]), ([[3, 3], [4, 3], [1, 1]], [1, 1, 0]), ([[1], [2]], [0, 1])]
)
@pytest.mark.slow
def test_boundaries_of_small_problem_are_visible(chromium, X, y):
    run = rb.pla(X, y).abridged
    chromium.load_html(rb.report(run).html)
    for step, (_, *weights) in enumerate(run.weights):
        chromium.set_control_value("#slider", step)
        assert len(chromium.get_centers("#lines .after")) == any(weights)


@pytest.mark.slow
def test_pocket_is_unchanged_when_update_increases_errors(chromium):
    chromium.load_html(rb.report(rb.pla(BINARY_INPUTS, [0, 1, 1, 0], max_updates=2)).html, "#step=2")
    assert "2 → 3 of 4" in chromium.get_text("#outcome")
    assert "2 wrong, from update 1" in chromium.get_text("#outcome")


@pytest.mark.slow
def test_single_input_boundary_is_drawn_at_threshold(chromium):
    chromium.load_html(rb.report(rb.pla([[1], [5]], [0, 1], rb.Unit([1], -3))).html)
    (left_x, _), (right_x, _) = chromium.get_centers("#marks path")
    assert chromium.get_centers("#lines .after")[0][0] == pytest.approx((left_x + right_x) / 2, abs=1)


@pytest.mark.parametrize("zero_column_count", [0, 5])
@pytest.mark.slow
def test_row_scores_are_plotted_with_more_than_two_inputs(chromium, zero_column_count):
    X = np.pad([[1, 0, 0], [0, 2, 0], [3, 0, 1]], [(0, 0), (0, zero_column_count)])
    chromium.load_html(rb.report(rb.pla(X, [1, 0, 1])).html, "#step=2")
    assert chromium.get_text("#update .total").startswith("after 0 1 −2 0")
    assert chromium.get_text("#calculation").endswith("= 1")
    for row_index, (marker_center, expected_score) in enumerate(
        zip(chromium.get_centers("#marks path"), [1, -4, 3], strict=True)
    ):
        assert marker_center == pytest.approx(chromium.to_screen_position(row_index, expected_score), abs=1)


@pytest.mark.slow
def test_multiclass_update_shows_true_and_competing_units(chromium):
    initial_units = [rb.Unit(weights) for weights in ([-2, 2, 1], [0, 3, 4], [1, 4, -2])]
    run = rb.pla([[-2, 3, 1]], ["c"], initial_units, learn_bias=False, classes=["a", "b", "c"])
    chromium.load_html(rb.report(run).html, "#step=1")
    assert chromium.get_text("#calculation") == 'score of "c" = 8, score of "b" = 13'
    assert chromium.get_texts("#update .total") == ['"c" after 0 −1 7 −1', '"b" after 0 2 0 3']


@pytest.mark.slow
def test_multiclass_points_lie_in_their_regions_after_convergence(chromium):
    chromium.load_html(rb.report(rb.pla([[0, 0], [4, 0], [0, 4]], list("abc"))).html, "#step=1000")
    script = """[...regions.children].map((region) => argument.findIndex((position) =>
        region.isPointInFill(new DOMPoint(...position).matrixTransform(region.getScreenCTM().inverse()))))"""
    assert chromium.evaluate_script(script, chromium.get_centers("#marks path")) == [0, 1, 2]


@pytest.mark.slow
def test_rows_use_file_line_numbers_when_given(chromium):
    run = rb.pla(BINARY_INPUTS, [0, 1, 1, 0])
    chromium.load_html(rb.report(run, lines=[2, 3, 5, 8]).html, "#step=3")
    assert chromium.get_text("#explanation").startswith("Row 5,")
    assert "numbered as in the file" in chromium.get_text("#summary")
    with pytest.raises(rb.DataError, match="each of the 4 rows"):
        rb.report(run, lines=[2, 3])


@pytest.mark.parametrize("input_count", [2, 8])
def test_large_table_is_sampled_but_error_counts_include_all_rows(input_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, input_count))
    y = rng.choice([-1, 1], 2000)
    run = rb.pla(X, y, max_updates=2500)
    html = rb.report(run).html
    problem, run_data = parse_embedded_example(html)
    assert len(html.encode()) < 2_000_000
    assert f"shows {len(problem['points']):,} of its 2,000 rows" in run_data["caveats"][1]
    assert min(step["errorCount"] for step in run_data["steps"]) == run.errors.min()
    for step in run_data["steps"][1:]:
        bias, *weights = run.weights[step["update"]]
        assert step["errorCount"] == (y * (X @ weights + bias) <= 0).sum()
        assert problem["points"][step["rows"][0]][0] == run.rows[step["update"] - 1]


def test_course_dataset_converges_to_published_weights(render_report, data_directory):
    _, run_data = parse_embedded_example(render_report("pla", data_directory / "ntu/hw1_15_train.dat"))
    last_step = run_data["steps"][-1]
    assert (last_step["update"], last_step["rows"]) == (45, [135])
    assert last_step["units"] == [["-3", "3.0841436", "-1.583081", "2.391305", "4.5287635"]]


@pytest.mark.slow
def test_convergence_analysis_uses_exact_inputs_beyond_float_precision(chromium):
    chromium.load_html(rb.report(rb.pla([[2**60], [2**60 + 1]], [0, 1], max_updates=4)).html)
    assert "The classes are linearly separable" in chromium.get_text("#convergence")


@pytest.mark.slow
def test_player_works_in_notebook_iframe(chromium):
    report = rb.report(rb.pla([[2, 0], [-1, 0]], ['"yes"', '"no"']))
    chromium.load_html(f'<meta charset="utf-8">{report._repr_html_()}')
    frame = chromium.page.frame_locator("iframe")
    frame.locator("#next").click()
    frame.locator("#steps tbody").wait_for()
    assert frame.locator("#outcome").inner_text() == "Wrong rows: 2 → 0 of 2."


@pytest.mark.slow
def test_print_layout_shows_last_step_without_controls(chromium, render_clouds_page):
    page = chromium.load_html(render_clouds_page("first")).page
    page.pdf()
    page.emulate_media(media="print")
    print_state = chromium.get_text("#title"), page.is_visible("#play")
    page.emulate_media(media="null")
    assert print_state == ("Update 3 of 3", False)


@pytest.mark.slow
def test_names_and_labels_are_not_parsed_as_markup(tab):
    run = rb.pla([[2, 1], [-1, 0]], MARKUP_STRINGS[2:], names=MARKUP_STRINGS[:2])
    tab.load_html(rb.report(run, source="<img src=x>", notes=MARKUP_STRINGS).html, "#step=1")
    assert tab.get_texts("#y-title, #x-title") == MARKUP_STRINGS[1::-1]
    assert tab.get_texts("#notes li") == MARKUP_STRINGS
    assert MARKUP_STRINGS[2] in tab.get_text("#explanation")
    assert len(tab.get_texts("img")) == 0
    assert len(tab.get_texts("script")) == 2
