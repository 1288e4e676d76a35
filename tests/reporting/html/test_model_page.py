"""A model's HTML page: its content, privacy, layout and interactive controls."""

import csv
import html
import io
import re
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest

import rosenblatt as rb

PHONE_SIZE = 360, 740
MARKUP = ["</script><img src=x>", "</svg><img src=x>", '"><img src=x>', "<!--<script>&lt;{{7*7}}"]


def extract_text(page, element_id=None):
    """Return the visible text of `page`, starting at the element `element_id`."""
    markup = page[page.index(f'id="{element_id}"' if element_id else "<main") :].partition(">")[2]
    markup = re.sub("<script.*</script>", "", markup, flags=re.S)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def expand_sections(tab):
    tab.evaluate_script("document.querySelectorAll('details').forEach((section) => (section.open = true))")


@pytest.fixture
def parcels_path(write_file):
    """A CSV file in which heavy parcels are late, except on line 12. The note column is private."""
    rows = [f"{90 + i % 7 if i % 2 else 10 + i % 5},secret{i % 3},{'late' if i % 2 else 'prompt'}" for i in range(60)]
    rows[10] = "99,secret1,prompt"
    return write_file("\n".join(["kilos,note,arrival", *rows]), "parcels.csv")


@pytest.fixture(scope="module")
def claims_table_and_model():
    """A table with 10% positive rows, mostly where age ≥ 60 and plan = basic, and its model."""
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 2000)
    subscription = rng.choice(["basic", "plus", "gold"], 2000)
    probabilities = np.where((age >= 60) & (subscription == "basic"), 0.7, 0.03)
    claim = np.where(rng.random(2000) < probabilities, "yes", "no")
    table = {"age": age, "plan": subscription, "noise": rng.normal(size=2000), "claim": claim}
    return table, rb.train(table)


def test_page_has_expected_sections_in_order(run_cli, parcels_path, monkeypatch):
    monkeypatch.chdir(parcels_path.parent)
    run_cli("train", "parcels.csv", "--ignore", "note", "--report", "model.html")
    page = Path("model.html").read_text()
    expected_headings = ["How good is it?", "What drives it?", "Where does it fail?", "What should I do?"]
    assert re.findall("<h2>(.*)</h2>", page)[:4] == expected_headings
    assert 'gets "arrival" right for 98.3% of rows, against 50.0%' in extract_text(page)[:200]
    assert 'depend on "kilos" alone' in extract_text(page)
    assert "↑ towards arrival = prompt" in extract_text(page, "drivers")
    assert "late prompt late 30 0 prompt 1 29" in extract_text(page, "confusion")
    assert "late 30 96.8% 100.0% prompt 30 100.0% 96.7%" in extract_text(page, "classes")
    assert "predicted by a model trained without it" in extract_text(page, "mistakes")
    assert 'line 12 is "prompt", but was predicted "late". Misled by kilos' in extract_text(page)
    assert "kilos number, about 10 to 100" in extract_text(page, "columns")
    assert "rosenblatt train parcels.csv --ignore note" in extract_text(page, "reproduce")


def test_rare_class_page_leads_with_prevalence_and_lists_rule(claims_table_and_model):
    table, model = claims_table_and_model
    report = rb.report(model)
    assert report.finding.startswith(f'"claim" is "yes" in {np.mean(table["claim"] == "yes"):.1%}')
    assert report.html.index("AUC") < report.html.index('id="accuracy"')
    row_count = np.sum((table["age"] >= 60) & (table["plan"] == "basic"))
    assert f"if age ≥ 60 and plan = basic {row_count}" in extract_text(report.html, "scorecard")
    assert f"plan = basic ({np.sum(table['plan'] == 'basic')} rows)" in extract_text(report.html)


@pytest.mark.parametrize("has_gates", [True, False])
def test_category_bar_matches_change_in_mean_score(claims_table_and_model, has_gates):
    table, model = (
        claims_table_and_model
        if has_gates
        else (claims_table_and_model[0], rb.train(claims_table_and_model[0], gates=0))
    )
    effects_text = extract_text(rb.report(model).html, "drivers")
    bars = dict(re.findall(r"plan = (\w+) \(\d+ rows\): (\S+)", effects_text))
    assert bars.keys() == {"basic", "plus", "gold"}
    for subscription, points in bars.items():
        score_changes = model.scores(table | {"plan": np.full(2000, subscription)}) - model.scores(table)
        assert float(points) == pytest.approx(score_changes.mean(), abs=0.15)


@pytest.mark.slow
def test_slider_updates_confusion_matrix_precision_and_recall(tab, claims_table_and_model):
    model = claims_table_and_model[1]
    validation_scores = model.summary.held_out
    probabilities = 1 / (1 + np.exp(-validation_scores.scores[:, 0]))
    is_positive = validation_scores.codes == 1
    tab.load_html(rb.report(model).html)
    assert tab.get_texts("#threshold td") == tab.get_texts("#confusion td")
    marker_positions = []
    for stop in 17, 90:
        tab.set_control_value("#slider", stop)
        threshold = tab.get_text("[data-metric=threshold]")
        is_flagged = probabilities >= float(threshold)
        cells = [
            np.sum((is_positive == label) & (is_flagged == prediction))
            for label, prediction in product((0, 1), repeat=2)
        ]
        assert tab.get_texts("#threshold td") == [f"{count:,}" for count in cells]
        assert tab.get_text("[data-metric=precision]") == f"{is_positive[is_flagged].mean():.1%}"
        assert tab.get_text("[data-metric=recall]") == f"{is_flagged[is_positive].mean():.1%}"
        assert tab.get_text("#apply").endswith(f"--threshold {threshold}")
        marker_positions += tab.get_centers("#marker")
    assert marker_positions[0][0] > marker_positions[1][0]


def test_calibration_curve_counts_every_row_once(claims_table_and_model):
    page = rb.report(claims_table_and_model[1]).html
    groups = re.findall(r"([\d,]+) rows: predicted ([\d.]+)%, observed ([\d.]+)%", page)
    row_counts, predicted, observed = np.array([[float(text.replace(",", "")) for text in group] for group in groups]).T
    assert row_counts.sum() == 2000
    assert row_counts @ observed / 100 == pytest.approx(np.sum(claims_table_and_model[0]["claim"] == "yes"), abs=2)
    assert (np.diff(predicted) > 0).all()


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"kernel": "rbf"}], ids=str)
def test_page_omits_row_values_by_default(write_file, options, monkeypatch):
    rows = "".join(
        f"{i % 13},secret{i % 3},town{i if i < 50 else i % 12}x,dear sir name{i}x,{'ab'[i % 2]}\n" for i in range(200)
    )
    directory = write_file("size,note,town,letter,kind\n" + rows).parent
    monkeypatch.chdir(directory)
    model = rb.train("table.csv", ignore="note", category="town", text="letter", **options)
    page = rb.report(model).html
    assert re.search(r"line \d+ is", extract_text(page, "mistakes"))
    assert not re.search(rf"secret|name\d|town(1[2-9]|[2-4]\d)x|{directory.name}", page)


@pytest.mark.slow
def test_report_cells_option_shows_delimited_cell_values(chromium, render_report, parcels_path):
    path = parcels_path.with_name("bare.csv")
    path.write_text(parcels_path.read_text().partition("\n")[2])
    chromium.load_html(render_report("train", path, "--report-cells"))
    assert chromium.get_text(".cells") == "column 1 = 99; column 2 = secret1"
    assert "no header" in chromium.get_text("#notes")
    assert chromium.get_text(".driver summary").startswith("column 1 (about 10 to 100)")


def test_page_of_updated_model_mentions_the_update(parcels_path):
    page = rb.report(rb.train(parcels_path).update(parcels_path)).html
    assert "parcels.csv, then updated with further rows · 120 rows" in extract_text(page)
    assert "as it was before its last update" in extract_text(page, "quality")
    assert "To reproduce it" not in extract_text(page)
    assert '(3 values), "secret0", "secret1", "secret2"' in extract_text(page, "columns")


def test_kernel_page_has_effects_but_no_scorecard(parcels_path):
    page = rb.report(rb.train(parcels_path, kernel="rbf")).html
    assert re.search(r"kilos \d+\.\d% ↑ towards arrival = prompt", extract_text(page, "drivers"))
    assert "scorecard" not in extract_text(page)


@pytest.mark.parametrize("kind", ["linear", "kernel"])
def test_format_1_model_page_states_its_format(kind):
    page = rb.report(rb.load(Path(__file__).parents[2] / f"model/saved/1-{kind}.model")).html
    assert "saved in format 1" in extract_text(page, "drivers")


@pytest.mark.slow
def test_importance_of_single_column_does_not_wrap(chromium, render_report, parcels_path):
    chromium.load_html(render_report("train", parcels_path, "--ignore", "note"), size=PHONE_SIZE)
    element = "document.querySelector('.driver summary b')"
    assert chromium.evaluate_script(f"{element}.scrollWidth <= {element}.clientWidth && {element}.offsetHeight < 30")


def test_scorecard_reproduces_predictions_for_large_values(write_file):
    seconds = 1_700_000_000 + np.arange(40)
    path = write_file("when,y\n" + "".join(f"{second}.5,{'ab'[i >= 20]}\n" for i, second in enumerate(seconds)))
    model = rb.train(path, number="when", gates=0)
    pattern = r"(\S+) to start with .*? (\S+) \+ (\S+) × \(when − (\S+)\)"
    start, points, slope, feature_mean = map(float, re.search(pattern, extract_text(rb.report(model).html)).groups())
    scorecard_predictions = np.where(start + points + slope * (seconds + 0.5 - feature_mean) > 0, "b", "a")
    assert scorecard_predictions.tolist() == model.predict(path).tolist()


def test_headline_reports_accuracy_at_or_below_baseline(write_file):
    rows = "".join(f"{i % 2},{'rare' if i % 5 == 0 else 'usual'}\n" for i in range(100))
    report = rb.report(rb.train(write_file("x,y\n" + rows)))
    assert report.finding.startswith("The model does not beat guessing")
    assert 'It misses most of the rows labelled "rare"' in extract_text(report.html)
    assert extract_text(report.html, "advice").startswith("Do not decide by it yet")


def test_page_truncates_class_tables_for_many_classes(write_file):
    rows = "".join(f"k{i % 102},class{i % 102}\n" for i in range(408))
    page = rb.report(rb.train(write_file("key,y\n" + rows), category="key", gates=0, max_iter=2)).html
    assert "matrix of 102 classes would not fit" in extract_text(page, "confusion")
    assert "100 of 102 classes" in extract_text(page, "classes")
    assert extract_text(page, "scorecard").count("The points for") == 102
    assert len(page.encode()) < 2_000_000


def test_report_rejects_unsupported_type():
    with pytest.raises(TypeError, match="got Unit"):
        rb.report(rb.gates.AND)


@pytest.mark.slow
def test_phone_layout_keeps_words_intact_and_scrolls_wide_tables(chromium):
    names = ["Hemiptera", "Lepidoptera", "Hymenoptera", "Coleoptera", "Orthoptera"]
    names += [f"Neuroptera{count}" for count in range(9)]
    table = {"antenna_length_millimetres": np.arange(140) / 10, "order": np.repeat(names, 10)}
    chromium.load_html(rb.report(rb.train(table, gates=0)).html, size=PHONE_SIZE)
    expand_sections(chromium)
    split_words_script = """[...document.querySelectorAll("main :not(script)")]
        .flatMap((element) => [...element.childNodes].filter((node) => node.data))
        .flatMap((node) => [...node.data.matchAll(/\\w+/g)].filter((word) => {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            return range.getClientRects().length > 1;
        }).map(String))"""
    assert chromium.evaluate_script(split_words_script) == []
    assert chromium.get_horizontal_overflow() == 0
    assert chromium.evaluate_script("document.querySelector('#confusion .scroll').scrollWidth") > PHONE_SIZE[0]


@pytest.mark.slow
def test_markup_in_names_labels_and_cells_is_escaped(tab, render_report, write_file):
    table = io.StringIO()
    rows = [[MARKUP[i % 3], i % 7, MARKUP[2 + i % 2]] for i in range(60)]
    csv.writer(table).writerows([[MARKUP[0], "W" * 300, MARKUP[1]], *rows])
    path = write_file(table.getvalue(), "<img src=x>.csv")
    tab.load_html(render_report("train", path, "--header", "--category", "1", "--report-cells"), size=PHONE_SIZE)
    assert MARKUP[1] in tab.get_text("h1")
    assert set(tab.get_texts("#classes tbody th")) == set(MARKUP[2:])
    assert f"{MARKUP[0]} = " in tab.get_text(".cells")
    assert "<img src=x>.csv" in tab.get_text("#reproduce")
    assert "&lt;/" not in tab.get_text("main")
    assert (len(tab.get_texts("img")), len(tab.get_texts("script"))) == (0, 2)
    assert tab.get_horizontal_overflow() == 0


LONG_NAME = "days_between_the_last_two_payments_made_on_the_main_accounts"
CLIPPED_ELEMENTS_SCRIPT = """[...document.querySelectorAll("main :not(script, .scroll *, svg *)")]
    .filter((element) => element.getClientRects().length)
    .filter((element) => {
        const box = element.getBoundingClientRect();
        const isClipping = getComputedStyle(element).overflow === "hidden";
        const page = document.body.getBoundingClientRect();
        return box.left < page.left - 1 || box.right > page.right + 1 || (isClipping
            && (element.scrollWidth > element.clientWidth + 1 || element.scrollHeight > element.clientHeight + 1));
    })
    .map((element) => element.textContent.trim())"""


@pytest.fixture(scope="module")
def accounts_page():
    """The page of a model with a long name, a skewed column, a tiny slope and a pair."""
    rng = np.random.default_rng(0)
    days = rng.integers(90, size=4000)
    turnover = rng.normal(4e5, 1e5, 4000).round()
    gain = np.where(rng.random(4000) < 0.25, rng.lognormal(7, 1.6, 4000), 0).round()
    subscription = rng.choice(["basic", "plus", "gold"], 4000)
    score = (days - 45) / 20 * np.select([subscription == "basic", subscription == "plus"], [2, -1], 0.3)
    score += turnover / 1e5 - 4 + 3 * (gain > 300) - 5 * (gain > 1000) + 5 * (gain > 3000)
    table = {LONG_NAME: days, "turnover": turnover, "gain": gain, "plan": subscription}
    model = rb.train(table | {"late": score + rng.logistic(size=4000) > 0})
    assert {LONG_NAME, "plan"} in map(set, model.pairs)
    return rb.report(model).html


@pytest.mark.slow
def test_no_element_is_clipped_at_any_width(tab, accounts_page):
    tab.load_html(accounts_page)
    expand_sections(tab)
    assert len(LONG_NAME) == 60
    assert LONG_NAME in tab.get_texts(".driver summary > span")
    assert LONG_NAME in tab.get_texts(".x-title")
    for width in 320, 360, 480, 577, 768, 1024, 1920:
        tab.resize(width, 740)
        assert tab.evaluate_script(CLIPPED_ELEMENTS_SCRIPT) == [], width
        assert tab.evaluate_script("document.documentElement.scrollWidth <= innerWidth"), width


def test_skewed_feature_bins_are_spread_over_the_axis(accounts_page):
    figure = accounts_page.partition("How the score changes with gain")[2]
    line = re.search(r'<polyline[^>]* points="([^"]*)"', figure)[1]
    x_positions, y_positions = np.array([point.split(",") for point in line.split()], float).T
    steps = x_positions[1:][np.abs(np.diff(y_positions)) > 20]
    assert len(steps) >= 3
    assert np.ptp(steps) > 25  # percent of the width


@pytest.mark.slow
def test_heat_map_matches_scorecard_contributions(chromium, accounts_page):
    chromium.load_html(accounts_page)
    expand_sections(chromium)
    cell_labels = product(chromium.get_texts(".heat tbody th"), chromium.get_texts(".heat thead th[scope]"))
    card = chromium.get_text("#scorecard")
    cells = [cell.split() for cell in chromium.get_texts(".heat td")]
    assert len(cells) >= 6
    for (row_label, column_label), (points, row_count) in zip(cell_labels, cells, strict=True):
        assert f"{points} if {row_label} and {column_label} {row_count}" in card


def test_page_has_no_scientific_notation(accounts_page):
    assert re.search(r"0\.0000\d+ × \(turnover", extract_text(accounts_page))
    assert not re.search(r"\de[-−+]?\d", extract_text(accounts_page))


@pytest.mark.slow
def test_printing_expands_and_restores_collapsed_sections(chromium, accounts_page):
    collapsed_count_script = "document.querySelectorAll('details:not([open])').length"
    collapsed_count = chromium.load_html(accounts_page).evaluate_script(collapsed_count_script)
    chromium.evaluate_script(
        f"addEventListener('beforeprint', () => (window.whilePrinting = {collapsed_count_script}))"
    )
    chromium.page.pdf()
    assert collapsed_count > 0
    assert (chromium.evaluate_script("window.whilePrinting"), chromium.evaluate_script(collapsed_count_script)) == (
        0,
        collapsed_count,
    )


def test_misclassified_text_row_names_its_top_token():
    texts = [f"{word} at gate {index % 4}" for index in range(30) for word in ("jackpot", "tram")]
    table = {"message": [*texts, "jackpot at gate 1"], "y": ["spam", "ham"] * 30 + ["ham"]}
    page = rb.report(rb.train(table, text="message")).html
    assert re.search(r'Misled by message has "jackpot', extract_text(page, "mistakes"))


def test_probability_shift_note_appears_only_with_class_weights(claims_table_and_model):
    weighted = rb.train(claims_table_and_model[0], class_weight="balanced")
    assert "shift its probabilities" in extract_text(rb.report(weighted).html, "quality")
    assert "shift its probabilities" not in rb.report(claims_table_and_model[1]).html


@pytest.mark.slow
def test_scorecard_fits_narrow_viewport(chromium, accounts_page):
    chromium.load_html(accounts_page, size=(320, 740))
    expand_sections(chromium)
    [(_, _, right, _)] = chromium.get_bounding_boxes("#scorecard table")
    assert right <= 320


@pytest.mark.slow
def test_axis_labels_do_not_overlap_in_narrow_viewport(chromium, accounts_page):
    chromium.load_html(accounts_page, size=(320, 740))
    expand_sections(chromium)
    for first, second in pairwise(chromium.get_bounding_boxes(".x-ticks span")):
        assert first[1] != second[1] or first[2] <= second[0]
