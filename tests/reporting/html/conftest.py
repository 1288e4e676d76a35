"""Browser fixtures: one Chromium and one Firefox for all tests, with a common interface for user actions.

`tab` runs a test in both, and `chromium` only in Chromium. A JavaScript error fails the test.
"""

import itertools
import json
import shutil
import time

import pytest


class BrowserTab:
    def __init__(self, directory):
        self.paths = (directory / f"page{count}.html" for count in itertools.count())

    def load_html(self, html, fragment="", size=(1280, 800)):
        """Write `html` to a new file and open it at the URL `fragment`, in a viewport of `size` pixels."""
        path = next(self.paths)
        path.write_text(html, encoding="utf-8")
        self.resize(*size)
        self.open(path.as_uri() + fragment)
        return self

    def get_texts(self, selector):
        script = """[...document.querySelectorAll(argument)]
            .map((element) => element.innerText ?? element.textContent)"""
        return [" ".join(text.split()) for text in self.evaluate_script(script, selector)]

    def get_text(self, selector):
        return self.get_texts(selector)[0]

    def get_centers(self, selector):
        return [[(x0 + x1) / 2, (y0 + y1) / 2] for x0, y0, x1, y1 in self.get_bounding_boxes(selector)]

    def get_bounding_boxes(self, selector):
        """Return the left, top, right and bottom of each element that matches `selector`."""
        script = """[...document.querySelectorAll(argument)]
            .map((element) => element.getBoundingClientRect())
            .map((box) => [box.left, box.top, box.right, box.bottom])"""
        return self.evaluate_script(script, selector)

    def to_screen_position(self, x, y):
        """Convert data coordinates to viewport pixels, by interpolating the first two ticks of each axis."""
        grid = self.get_centers("#axes path.grid")
        x_ticks, y_ticks = (
            [float(text.replace("−", "-")) for text in self.get_texts(f"#axes .{axis}-tick")] for axis in "xy"
        )
        return [
            grid_lines[0][axis]
            + (value - ticks[0]) / (ticks[1] - ticks[0]) * (grid_lines[1][axis] - grid_lines[0][axis])
            for axis, value, ticks, grid_lines in [(0, x, x_ticks, grid), (1, y, y_ticks, grid[len(x_ticks) :])]
        ]

    def click(self, selector):
        self.evaluate_script("document.querySelector(argument).scrollIntoView({block: 'nearest'})", selector)
        self.drag(self.get_centers(selector)[0])

    def fill_field(self, selector, text):
        self.evaluate_script("document.querySelector(argument).focus()", selector)
        self.evaluate_script("document.activeElement.select()")
        self.send_keys(text)

    def set_control_value(self, selector, value):
        """Set the value of a form control, and dispatch its input and change events."""
        script = """Object.assign(document.querySelector(argument[0]), {value: argument[1]})
            && ["input", "change"].map((eventType) =>
                document.querySelector(argument[0]).dispatchEvent(new Event(eventType)))"""
        self.evaluate_script(script, [selector, value])

    def wait_until(self, condition):
        deadline = time.monotonic() + 10
        while not self.evaluate_script(f"Boolean({condition})"):
            assert time.monotonic() < deadline, condition
            time.sleep(0.03)

    def get_horizontal_overflow(self):
        return self.evaluate_script("document.documentElement.scrollWidth - document.body.clientWidth")


class ChromiumTab(BrowserTab):
    def __init__(self, directory, page):
        super().__init__(directory)
        self.page, self.errors, self.url = page, [], ""
        page.set_default_timeout(10_000)
        page.on("console", lambda message: self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("request", lambda request: self.errors.extend({request.url} - {self.url}))

    def open(self, url):
        self.url = url.partition("#")[0]
        self.page.goto(url)

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def evaluate_script(self, expression, argument=None):
        # Playwright's serialization of a long list is a hundred times slower than JSON.
        script = f"(text) => JSON.stringify([((argument) => ({expression}))(JSON.parse(text))])"
        return json.loads(self.page.evaluate(script, json.dumps(argument)))[0]

    def send_keys(self, text):
        self.page.keyboard.type(text)

    def send_key_press(self, key):
        self.page.keyboard.press(key)

    def drag(self, start, *waypoints, use_touch=False):
        """Press the pointer at `start`, move it through `waypoints`, and release it."""
        if use_touch:
            send = self.page.context.new_cdp_session(self.page).send
            touch_events = [("Start", [start]), *(("Move", [position]) for position in waypoints), ("End", [])]
            for phase, positions in touch_events:
                points = [{"x": x, "y": y} for x, y in positions]
                send("Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": points})
            return
        self.page.mouse.move(*start)
        self.page.mouse.down()
        for position in waypoints:
            self.page.mouse.move(*position)
        self.page.mouse.up()


class FirefoxTab(BrowserTab):
    def __init__(self, directory, driver):
        super().__init__(directory)
        self.driver = driver

    def open(self, url):
        self.driver.navigate(url)  # This returns early if the previous page just changed its URL.
        file_url = url.partition("#")[0]
        self.wait_until(f"document.readyState === 'complete' && location.href.startsWith('{file_url}')")
        self.evaluate_script("addEventListener('error', (event) => (window.lastError = event.message))")

    @property
    def errors(self):
        return self.evaluate_script("window.lastError ? [window.lastError] : []")

    def resize(self, width, height):
        self.driver.set_window_rect(width=width, height=height + 85)

    def evaluate_script(self, expression, argument=None):
        script = f"const [argument] = arguments; return [{expression}]"
        # The result is lost if the page changes its URL during the call.
        while (result := self.driver.execute_script(script, [argument], sandbox=None)) is None:
            pass
        return result[0]

    def send_keys(self, text):
        self.driver.actions.sequence("key", "keyboard").send_keys(text).perform()

    def send_key_press(self, key):
        self.send_keys({"ArrowLeft": "\ue012", "ArrowRight": "\ue014", "Enter": "\ue007"}[key])

    def drag(self, start, *waypoints, use_touch=False):
        pointer_type = "touch" if use_touch else "mouse"
        pointer = self.driver.actions.sequence("pointer", pointer_type, {"pointerType": pointer_type})
        pointer.pointer_move(*map(round, start)).pointer_down()
        for position in waypoints:
            pointer.pointer_move(*map(round, position))
        pointer.pointer_up().perform()


def _find_executable(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    return path or pytest.skip(f"there is no {names[0]} on the PATH to open the pages in")


@pytest.fixture(scope="package")
def chromium_tab(tmp_path_factory):
    executable = _find_executable("chromium", "chromium-browser")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable)
        page = browser.new_page(has_touch=True, reduced_motion="reduce")
        yield ChromiumTab(tmp_path_factory.mktemp("chromium"), page)


@pytest.fixture(scope="package")
def firefox_driver(tmp_path_factory):
    executable = _find_executable("firefox-esr", "firefox")
    directory = tmp_path_factory.mktemp("firefox")
    driver = pytest.importorskip("marionette_driver.marionette").Marionette(
        bin=executable,
        headless=True,
        port=0,
        workspace=str(directory),
        gecko_log=str(directory / "log"),
        prefs={"ui.prefersReducedMotion": 1},
    )
    driver.start_session()
    yield driver
    driver.quit(in_app=False, clean=True)


@pytest.fixture
def chromium(chromium_tab):
    chromium_tab.errors.clear()
    yield chromium_tab
    assert chromium_tab.errors == []


@pytest.fixture
def firefox(firefox_driver, tmp_path):
    tab = FirefoxTab(tmp_path, firefox_driver)
    yield tab
    assert tab.errors == []


@pytest.fixture(params=["chromium", "firefox"])
def tab(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def render_report(run_cli, tmp_path):
    """A function that runs a command with --report and returns the HTML."""

    def render_report(*arguments):
        result = run_cli(*arguments, "--report", tmp_path / "report.html")
        assert result.status == 0, result.err
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return render_report
