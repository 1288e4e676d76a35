"""Layout of the run page at many viewport sizes.

The page is loaded in an iframe of each size, because a Firefox window cannot be as narrow as a phone.
"""

import itertools
import math
from html import escape

import pytest

import rosenblatt as rb
from rosenblatt.reporting.html.report import render_playground

pytestmark = pytest.mark.slow

PHONE_SIZES = [(320, 620), (360, 640), (390, 664), (430, 740), (667, 375), (844, 390), (932, 430)]
WINDOW_SIZES = [(width, 800) for width in (500, 620, 768, 832, 834, 900, 1024, 1150, 1280, 1440, 1920)]

# Resizes the iframe, waits for a redraw, and stores the bounding boxes of each selector's matches.
MEASURE_SCRIPT = """void (async ([width, height, selectors]) => {
    const frame = document.querySelector("iframe");
    window.layoutMeasurements = null;
    Object.assign(frame, {width, height});
    for (const _ of [1, 2]) await new Promise((resolve) => frames[0].requestAnimationFrame(resolve));
    const page = frame.contentDocument;
    const getBoxes = (selector) => [...page.querySelectorAll(selector)].map((element) => {
        const {left, top, right, bottom} = element.getBoundingClientRect();
        const {width, height} = element.getBBox?.() ?? element.getBoundingClientRect(); // Excludes the stroke.
        return {left, top, right, bottom, width, height, text: element.textContent};
    });
    const {scrollWidth, clientWidth} = page.documentElement;
    window.layoutMeasurements = [scrollWidth - clientWidth, ...selectors.map(getBoxes)];
})(argument)"""


def load_in_iframe(tab, html):
    tab.load_html(f'<meta charset="utf-8"><iframe style="border: 0" srcdoc="{escape(html)}"></iframe>')
    tab.wait_until("frames[0].document.querySelector('#marks path')")
    tab.evaluate_script("frames[0].document.getElementById('next').click()")


def measure_layout(tab, viewport_size, *selectors):
    """Return the horizontal overflow in pixels, followed by the bounding boxes of each of `selectors`."""
    tab.evaluate_script(MEASURE_SCRIPT, [*viewport_size, selectors])
    tab.wait_until("window.layoutMeasurements")
    return tab.evaluate_script("window.layoutMeasurements")


def get_centre(box):
    return (box["left"] + box["right"]) / 2, (box["top"] + box["bottom"]) / 2


def is_overlapping(first_box, second_box):
    """Return whether the digits in two text boxes overlap. Digits fill about two thirds of a line's height."""
    first_x, first_y = get_centre(first_box)
    second_x, second_y = get_centre(second_box)
    overlaps_horizontally = abs(first_x - second_x) < (first_box["width"] + second_box["width"]) / 2
    overlaps_vertically = abs(first_y - second_y) < (first_box["height"] + second_box["height"]) / 3
    return overlaps_horizontally and overlaps_vertically


@pytest.fixture(scope="module")
def clouds_html():
    return rb.report(rb.pla(*rb.datasets.make_clouds(), [10, -12, 3])).html


def test_controls_plot_and_update_table_fit_every_viewport(tab, clouds_html):
    load_in_iframe(tab, clouds_html)
    for viewport_size in PHONE_SIZES + WINDOW_SIZES:
        selectors = "#slider", "#next", "#plot", "#player .controls", "#update"
        overflow, [slider], [button], [plot], [controls], [update] = measure_layout(tab, viewport_size, *selectors)
        assert overflow == 0, viewport_size
        assert slider["width"] >= 140, viewport_size
        assert button["height"] >= (44 if viewport_size in PHONE_SIZES else 36), viewport_size
        if plot["bottom"] <= controls["top"]:
            assert plot["width"] > 0.75 * viewport_size[0], viewport_size
            assert update["bottom"] - plot["top"] <= viewport_size[1], viewport_size
        else:  # Side by side, the plot stays visible while the other column scrolls.
            assert plot["bottom"] <= viewport_size[1], viewport_size
            assert update["bottom"] - controls["top"] <= viewport_size[1], viewport_size


@pytest.mark.parametrize("input_count", [1, 2])
def test_row_label_is_nearest_to_its_point_and_overlaps_no_other(tab, clouds_html, input_count):
    if input_count == 2:
        html = clouds_html
    else:
        X = [[x] for x in (1, 1.5, 2, 2.4, 3, 4, 5.5, 6, 6.4, 7, 9)]
        html = rb.report(rb.pla(X, [0] * 6 + [1] * 5)).html
    load_in_iframe(tab, html)
    for viewport_size in (320, 620), (390, 664), (844, 390), (1280, 800):
        _, row_labels, markers = measure_layout(tab, viewport_size, "#rings text", "#marks path")
        assert len(row_labels) >= (11 if input_count == 1 else 14), viewport_size
        for row_label in row_labels:
            nearest_marker = min(markers, key=lambda marker: math.dist(get_centre(marker), get_centre(row_label)))
            assert markers.index(nearest_marker) == int(row_label["text"]), viewport_size
        assert not any(is_overlapping(*pair) for pair in itertools.combinations(row_labels, 2)), viewport_size


@pytest.mark.parametrize("scroll_offset", [0, 120])
def test_plot_and_controls_do_not_shift_on_phone(tab, scroll_offset):
    tab.load_html(render_playground().html, size=(390, 664)).evaluate_script(f"scrollTo(0, {scroll_offset})")
    initial_top_coordinates = [box[1] for box in tab.get_bounding_boxes("#plot, #next")]
    selectors = [
        '[data-example="3"]',
        "#next",
        "#next",
        '[data-example="1"]',
        "[value=hand]",
        "#clear",
    ]
    for selector in selectors:
        tab.evaluate_script("document.querySelector(argument).click()", selector)
        assert [box[1] for box in tab.get_bounding_boxes("#plot, #next")] == pytest.approx(
            initial_top_coordinates, abs=1.5
        )
