"""Editing in the playground by mouse, touch, keyboard, file import and URL."""

import itertools
import json
import shlex
from random import Random
from urllib.parse import urlencode

import pytest

import rosenblatt as rb
from rosenblatt.reporting.html.report import render_playground

PHONE_SIZE = 390, 800
AND_BUTTON = '[data-example="1"]'
XOR_BUTTON = '[data-example="3"]'


@pytest.fixture(scope="module")
def html():
    return render_playground().html


def get_points(tab):
    script = """[...document.querySelectorAll("#points tbody tr")]
        .map((row) => [...row.querySelectorAll("input, select")].map((field) => +field.value))"""
    return tab.evaluate_script(script)


def get_initial_weights(tab):
    return tab.evaluate_script('[...document.querySelectorAll("#start input")].map((field) => +field.value)')


def compute_expected_headline(tab, **options):
    """Return the headline that Python computes for the page's current points and initial weights."""
    X, y = zip(*(([x1, x2], label) for x1, x2, label in get_points(tab)), strict=True)
    bias, *weights = get_initial_weights(tab)
    return rb.report(rb.pla(X, y, rb.Unit(weights, bias), **options)).finding


def select_tool(tab, tool):
    tab.click(f'#tools label:has([value="{tool}"])')


def import_pasted_csv(tab, csv_text):
    tab.evaluate_script("document.querySelector('details').open = true")
    tab.set_control_value("#pasted", csv_text)
    tab.click("#use-pasted")


def generate_random_cases():
    """Yield random problems, on coarse grids so that ties, cycles and coincident rows are common."""
    rng = Random(0)
    selection_rules = ["cycle", "first", "random", "worst", "all", "shuffle"]
    tie_rules = ["mistake", "step", "negative"]
    option_combinations = itertools.product(selection_rules, tie_rules, [True, False], [0, 0.2, 1], [2, 3, 4])
    for pick, ties, learn_bias, theta, class_count in option_combinations:
        coordinate_values = rng.choice([[0, 1], [-2, -1, 0, 1, 2], [-0.3, 0.1, 0.2, 0.7, 1.25]])
        y = [*range(class_count), *rng.choices(range(class_count), k=rng.randint(0, 4))]
        rng.shuffle(y)
        X = [rng.choices(coordinate_values, k=2) for _ in y]
        weight_values = rng.choice([[0], [-1, -0.2, 0, 0.1, 0.3, 1]])
        unit_count = class_count if class_count > 2 else 1
        unit_weights = [rng.choices(weight_values, k=3) for _ in range(unit_count)]
        options = {
            "rate": rng.choice([1, 0.1, 0.25]),
            "pick": pick,
            "ties": ties,
            "theta": theta,
            "learn_bias": learn_bias,
            "seed": rng.randrange(2**32),
            "max_updates": rng.choice([3, 60, 60]),
            "max_passes": rng.choice([None, 1, 4]) if pick in ("cycle", "all", "shuffle") else None,
        }
        yield X, y, unit_weights, options


def build_url_fragment(X, y, unit_weights, options):
    fields = {
        "name": ["a", "b"],
        "class": sorted(set(y)),
        "points": "_".join(f"{x1},{x2},{label}" for (x1, x2), label in zip(X, y, strict=True)),
        "start": "_".join(",".join(map(str, weights)) for weights in unit_weights),
        "learnBias": json.dumps(options["learn_bias"]),
        "maxUpdates": options["max_updates"],
        "maxPasses": options["max_passes"] or "",
        "hand": "",
    }
    fields |= {name: options[name] for name in ("rate", "pick", "ties", "theta", "seed")}
    return urlencode(fields, doseq=True)


@pytest.fixture(scope="module")
def expected_runs():
    """Return the stop status and the steps that `pla` computes for each random case, keyed by URL fragment."""
    expected_by_fragment = {}
    for X, y, unit_weights, options in generate_random_cases():
        initial_units = [rb.Unit(weights, bias) for bias, *weights in unit_weights]
        initial_model = initial_units if len(initial_units) > 1 else initial_units[0]
        run = rb.pla(X, y, initial_model, **options).abridged
        updated_rows = [[row_index] for row_index in run.rows.tolist()]
        if options["pick"] == "all":
            updated_rows = [run.wrong_rows(step).tolist() for step in range(run.updates)]
        weights = [[repr(weight).removesuffix(".0") for weight in step.ravel().tolist()] for step in run.weights]
        stop_status = [run.converged, list(run.cycle) if run.cycle else run.cycle]
        expected_by_fragment[build_url_fragment(X, y, unit_weights, options)] = [
            *stop_status,
            [[], *updated_rows],
            run.errors.tolist(),
            weights,
        ]
    return expected_by_fragment


@pytest.mark.slow
def test_javascript_pla_matches_python_for_every_option_combination(tab, html, expected_runs):
    script = """argument.map((text) => runPla(parseUrlFragment(new URLSearchParams(text)))).map((run) => [
        run.stopReason === "converged", run.cycle && [run.cycle.start, run.cycle.length],
        run.steps.map((step) => step.rows), run.steps.map((step) => step.errorCount),
        run.steps.map((step) => step.units.flat().map(String))])"""
    actual_runs = tab.load_html(html).evaluate_script(script, list(expected_runs))
    assert dict(zip(expected_runs, actual_runs, strict=True)) == expected_runs
    assert len({(converged, bool(cycle)) for converged, cycle, *_ in expected_runs.values()}) == 3


@pytest.mark.slow
def test_find_conflict_agrees_with_separability(chromium, html):
    rng = Random(1)
    tables = [[[rng.randint(0, 3), rng.randint(0, 3), row % 2] for row in range(rng.randint(2, 7))] for _ in range(150)]
    script = """argument.map((rows) => findConflict(rows.map(([a, b, label], rowNumber) => (
        {x: [a, b].map(Rational.parse), label, rowNumber})))?.flat().map((point) => point.rowNumber))"""
    conflicts = chromium.load_html(html).evaluate_script(script, tables)
    for table, conflict_indices in zip(tables, conflicts, strict=True):
        rows = [table[index] for index in conflict_indices] if conflict_indices else table
        verdict = rb.separability([row[:2] for row in rows], [row[2] for row in rows])
        assert verdict.separable == (conflict_indices is None)


def test_playground_command_writes_page(run_cli, tmp_path, monkeypatch, html):
    monkeypatch.chdir(tmp_path)
    assert run_cli("playground").status == run_cli("playground", "-o", "other.html").status == 0
    assert {path.read_text("utf-8") for path in tmp_path.iterdir()} == {html}
    assert "there is no directory" in run_cli("playground", "-o", "nowhere/page.html").err


@pytest.mark.slow
def test_xor_example_shows_cycle_then_two_gate_solution(tab, html):
    tab.load_html(html).click(XOR_BUTTON)
    assert "a cycle of 4 updates" in tab.get_text("#headline")
    for _ in range(4):
        tab.send_key_press("ArrowRight")
    assert "back where it was at the start" in tab.get_text("#outcome")
    tab.click("#next")
    assert tab.get_texts("#update tr") == [
        "point gate 1 (OR) gate 2 (NAND) AND",
        *["(0, 0) 0 1 0", "(0, 1) 1 1 1", "(1, 0) 1 1 1", "(1, 1) 1 0 0"],
    ]
    assert len(tab.get_centers("#lines .after")) == 2
    assert "no line" in tab.get_text("#rules")
    assert "≥" not in tab.get_text("#rules")


@pytest.mark.parametrize("use_touch", [False, True], ids=["mouse", "touch"])
@pytest.mark.slow
def test_run_is_recomputed_when_point_is_dragged_added_relabelled_or_deleted(tab, html, use_touch):
    tab.load_html(html, size=PHONE_SIZE if use_touch else (1280, 800))
    tab.drag(
        tab.to_screen_position(7, 6), tab.to_screen_position(6, 5), tab.to_screen_position(5, 7), use_touch=use_touch
    )
    assert get_points(tab)[2] == [5, 7, 1]
    assert tab.get_text("#headline") == compute_expected_headline(tab, rate=0.1)
    for tool, position, expected_point in (0, (2, 1), [2, 1, 0]), ("relabel", (2, 1), [2, 1, 1]):
        select_tool(tab, tool)
        tab.drag(tab.to_screen_position(*position), use_touch=use_touch)
        assert get_points(tab)[12] == expected_point
    assert "No line can divide the classes" in tab.get_text("#convergence")
    select_tool(tab, "delete")
    tab.drag(tab.to_screen_position(2, 1), use_touch=use_touch)
    assert len(get_points(tab)) == 12
    assert tab.get_text("#convergence") == ""
    for _ in range(4):
        tab.click("#undo")
    assert get_points(tab)[2] == [7, 6, 1]


@pytest.mark.slow
def test_initial_boundary_passes_through_dragged_handles(tab, html):
    tab.load_html(html)
    lower_handle, _ = sorted(tab.get_centers("#lines .handle"), key=lambda position: -position[1])
    tab.drag(lower_handle, tab.to_screen_position(10, 1))
    upper_handle = min(tab.get_centers("#lines .handle"), key=lambda position: position[1])
    tab.drag(upper_handle, tab.to_screen_position(2, 9.5))
    bias, x1_weight, x2_weight = get_initial_weights(tab)
    assert [-(bias + x1_weight * x1) / x2_weight for x1 in (10, 2)] == pytest.approx([1, 9.5], abs=0.5)
    assert tab.get_text("#headline") == compute_expected_headline(tab, rate=0.1)
    assert tab.get_text("#outcome") == "Wrong rows: 0 of 12."
    tab.click(AND_BUTTON)
    tab.click("#starting-line")
    assert len(tab.get_centers("#lines .handle")) == 2


@pytest.mark.slow
def test_keyboard_edits_points_weights_and_settings(tab, html):
    tab.load_html(html).click(AND_BUTTON)
    for field_name, weight in ("bias", "-0.2"), ("weight of x1", "0.3"), ("weight of x2", "-0.1"):
        tab.fill_field(f'[aria-label="The starting {field_name}"]', weight)
    tab.fill_field("#rate", "0.1")
    tab.set_control_value("#ties", "step")
    tab.set_control_value("#learnBias", "false")
    assert tab.get_text("#title") == "Update 6 of 6"
    assert tab.get_text("#rules .rule") == "0.1 × x1 + 0.1 × x2 − 0.2 ≥ 0"
    tab.fill_field('[aria-label="x2 of row 3"]', "x")
    assert "must be a number" in tab.get_text("#data .input-error")
    tab.fill_field('[aria-label="x2 of row 3"]', "0")
    assert "rows 2 and 3 have the same inputs" in tab.get_text("#convergence")
    tab.evaluate_script("""document.querySelector('[aria-label="Delete row 2"]').focus()""")
    tab.send_key_press("Enter")
    assert get_points(tab) == [[0, 0, 0], [0, 1, 0], [1, 0, 1]]


@pytest.mark.slow
def test_manual_mode_updates_only_on_misclassified_point(tab, html):
    select_tool(tab.load_html(html), "hand")
    tab.drag(tab.to_screen_position(9, 8))
    assert tab.get_text("#tooltip").endswith("is right, so the rule leaves it.")
    tab.drag(tab.to_screen_position(7, 2))
    assert tab.get_text("#calculation") == "score = −12 + 3 × 7 + (−1) × 2 = 7"
    assert tab.get_text("#update .total") == "after −12.1 2.3 −1.2"


@pytest.mark.parametrize("use_touch", [False, True], ids=["mouse", "touch"])
@pytest.mark.slow
def test_manual_mode_selects_point_despite_small_pointer_movement(tab, html, use_touch):
    select_tool(tab.load_html(html), "hand")
    original_points = get_points(tab)
    x, y = tab.to_screen_position(7, 2)
    tab.drag([x, y], [x + 7, y], [x + 9, y + 8], use_touch=use_touch)
    assert tab.get_text("#title") == "Update 1"
    assert get_points(tab) == original_points


@pytest.mark.slow
def test_arrow_keys_change_step_after_tool_is_clicked(tab, html):
    select_tool(tab.load_html(html), "hand")
    tab.drag(tab.to_screen_position(7, 2))
    select_tool(tab, "hand")
    for key, expected_title in ("ArrowLeft", "The start"), ("ArrowRight", "Update 1"):
        tab.send_key_press(key)
        assert tab.get_text("#title") == expected_title
        assert tab.evaluate_script("tools.querySelector(':checked').value") == "hand"


@pytest.mark.slow
def test_decimal_comma_is_parsed_and_ambiguous_comma_shows_inline_error(tab, html):
    field_selector = '[aria-label="Test of row 0"]'
    tab.load_html(html).fill_field(field_selector, "2,5")
    tab.wait_until("location.hash.includes('points=2.5,8,1_')")
    assert tab.get_texts(".input-error") == []
    tab.fill_field(field_selector, "2,500")
    [(left, _, _, bottom)] = tab.get_bounding_boxes(field_selector)
    [error_box] = tab.get_bounding_boxes(".input-error")
    assert error_box[:2] == pytest.approx([left, bottom], abs=8)
    assert 'not "2,500"' in tab.get_text(".input-error")


@pytest.mark.slow
def test_no_bias_option_fixes_bias_at_zero(chromium, html):
    chromium.load_html(html).set_control_value("#learnBias", "none")
    assert get_initial_weights(chromium) == [0, 3, -1]
    assert chromium.get_text("#command").endswith("--start=0,3,-1 --rate=0.1 --no-learn-bias")
    chromium.drag(chromium.get_centers("#lines .handle")[0], chromium.to_screen_position(6, 5))
    assert get_initial_weights(chromium)[0] == 0
    assert chromium.evaluate_script("learnBias.value") == "none"


@pytest.mark.slow
def test_run_truncated_by_page_limit_shows_warning(chromium, render_report):
    chromium.load_html(render_report("pla", "iris", "--columns", "1,2", "--max-updates", 5))
    chromium.set_control_value("#maxUpdates", "10000")
    assert "150 points of 3 classes, this page stops at 2,222" in chromium.get_text("#limit-warning")
    assert chromium.evaluate_script("maxUpdates.value") == "10000"
    assert chromium.get_text("#command").endswith("--max-updates=2222")


@pytest.mark.parametrize("options", ["", "--start random", "--start random --no-learn-bias"])
@pytest.mark.slow
def test_command_reproduces_random_run(chromium, render_report, write_file, monkeypatch, options):
    csv_path = write_file("a,b,y\n1,1,0\n3,2,1\n2,4,1\n-1,3,0\n0,-2,0\n", "points.csv")
    monkeypatch.chdir(csv_path.parent)
    chromium.load_html(
        render_report("pla", csv_path, "--pick", "random", "--seed", 3, "--max-updates", 30, *options.split())
    )
    expected_texts = chromium.get_texts("#headline, #rules")
    command = shlex.split(chromium.get_text("#command"))
    assert chromium.load_html(render_report(*command[1:])).get_texts("#headline, #rules") == expected_texts


@pytest.mark.slow
def test_url_restores_points_settings_and_step(tab, html):
    import_pasted_csv(tab.load_html(html), "a & b;c#;é=\n1,5;2;x,y\n-3;4;z\n0;0;z\n")
    tab.fill_field("#theta", "0.5")
    tab.set_control_value("#slider", 2)
    tab.wait_until("location.hash.includes('theta=0.5') && location.hash.endsWith('step=2')")
    fragment = tab.evaluate_script("location.hash")
    expected_texts = tab.get_texts("#headline, .card, #command")
    assert tab.load_html(html, fragment).get_texts("#headline, .card, #command") == expected_texts
    assert get_points(tab) == [[1.5, 2, 0], [-3, 4, 1], [0, 0, 1]]
    assert "cannot be read" in tab.load_html(html, fragment[:70]).get_text("#notes")


@pytest.mark.parametrize(
    ("csv_text", "settings"),
    [
        ("x,y,class\n1,1,+\n3,2,-\n2,4,-\n0,0.5,+\n", {"theta": "0.2", "ties": "negative"}),
        ("1 5 b\n2 5 it's\n3 5 it's\n4 5 b\n", {"pick": "random", "seed": "7", "maxUpdates": "40"}),
        (
            "n,b,y\n" + "".join(f"{i},{i % 3},{['No', 'yes', 'no', 'NA'][i % 4]}\n" for i in range(40)),
            {"maxUpdates": "9"},
        ),
        ("a\tb\t=y\n0\t0\t10\n4\t0\t9\n0\t4\t2\n", {"maxPasses": "1", "learnBias": "false"}),
        ("1,5,a\n2,4,b\n3,7,a\n4,5,b\n", {"pick": "shuffle", "seed": "7", "maxPasses": "2"}),
        ("a,b,y\n1,1,cat\n-1,2,Dog\n0,-2,eel\n", {}),
    ],
    ids=["signs", "random", "label variants", "three classes", "shuffle", "capitals"],
)
@pytest.mark.slow
def test_exported_csv_and_command_reproduce_run(chromium, html, run_cli, tmp_path, monkeypatch, csv_text, settings):
    (tmp_path / "input.csv").write_text(csv_text)
    chromium.load_html(html).page.set_input_files("#file", tmp_path / "input.csv")
    chromium.wait_until("summary.textContent.startsWith('input.csv')")
    chromium.set_control_value("#start input", "-0.5")
    for control_id, value in settings.items():
        chromium.set_control_value(f"#{control_id}", value)
    with chromium.page.expect_download() as download:
        chromium.click("#save")
    download.value.save_as(tmp_path / download.value.suggested_filename)
    monkeypatch.chdir(tmp_path)
    result = run_cli(*shlex.split(chromium.get_text("#command"))[1:], "--report", "rerun.html")
    assert result.status == 0, result.err
    expected_texts = chromium.get_texts("#headline, #rules .rule")
    chromium.load_html((tmp_path / "rerun.html").read_text())
    assert chromium.get_texts("#headline, #rules .rule") == expected_texts


@pytest.mark.slow
def test_command_preserves_custom_class_order(chromium):
    run = rb.pla([[1, 1], [-1, 2], [0, -2]], list("abc"), classes="cab")
    assert chromium.load_html(rb.report(run).html).get_text("#command").endswith("--classes=c,a,b")


@pytest.mark.slow
def test_invalid_csv_shows_error_and_keeps_existing_points(chromium, html):
    original_points = get_points(chromium.load_html(html))
    for csv_text, expected_message in [
        ("1,2\n3,4", "Give three columns"),
        ("a,b,y\n1,2,yes\n3,four,no", '"b" in row 1 must be a number'),
        ("1,2,yes\n3,4,no,5", "has 4 cells"),
        ("a,a,y\n1,2,yes\n3,4,no", "a unique name"),
        ("1,2,yes\n3,4,yes", "two classes or more"),
        ("1,2,yes\n3,4,no\n" * 300, "up to 500 points"),
    ]:
        import_pasted_csv(chromium, csv_text)
        assert expected_message in chromium.get_text("#data .input-error")
        assert get_points(chromium) == original_points
    import_pasted_csv(chromium, "\ufeffa,b,y\r\n1,2,yes\r\n,4,no\r\n\r\n3,4,no\r\n")
    assert chromium.get_text("#notes") == "Excluded 1 row with a missing value."
    assert get_points(chromium) == [[1, 2, 1], [3, 4, 0]]


@pytest.mark.slow
def test_point_can_be_added_after_deleting_all_points(chromium, html):
    chromium.load_html(html).click("#clear")
    assert chromium.get_text("#headline").startswith("Add some points")
    chromium.click("#add")
    assert len(get_points(chromium)) == 1
    assert chromium.get_text("#command") == "# The command needs a point of each class."
