"""An independent interpreter of the printed scorecard reproduces the model's scores."""

import html
import re
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import rosenblatt as rb

RARE_VALUE = "a rare or new value"


class PrintedLine(NamedTuple):
    formula: str
    condition: str
    row_count: int


class PrintedCard(NamedTuple):
    intercept: float
    sections: dict[str, list[PrintedLine]]

    def get_lines(self, column=None):
        """Return all lines, or those of the main effect of `column`."""
        prefix = f"{column} (" if column else ""
        return [line for heading, lines in self.sections.items() if heading.startswith(prefix) for line in lines]


def parse_terminal_cards(model, run_cli, directory):
    """Return the scorecard that `show` prints for each scored class."""
    model.save(directory / "model")
    cards = []
    for block in run_cli("show", directory / "model").out.split("\nScore of ")[1:]:
        title, *lines = block.splitlines()
        cards.append(PrintedCard(float(title.rpartition(" ")[2]), {}))
        for text in lines:
            if not text.startswith("    "):
                section = cards[-1].sections[text.strip()] = []
                continue
            formula, condition, row_count = re.fullmatch(r" +(.*?) if (.*) \(([\d,]+) rows?\)", text).groups()
            section.append(PrintedLine(formula, condition, int(row_count.replace(",", ""))))
    return cards


def parse_html_cells(row):
    cells = re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row, re.S)
    return [" ".join(html.unescape(re.sub("<[^>]*>", " ", cell)).split()) for cell in cells]


def parse_page_cards(model):
    """Return the scorecard that the HTML page shows for each scored class."""
    markup = rb.report(model).html.partition('id="scorecard"')[2].partition("</section>")[0]
    cards = []
    for table in re.findall("<table.*?</table>", markup, re.S):
        _, intercept_row, *rows = map(parse_html_cells, re.findall("<tr.*?</tr>", table, re.S))
        cards.append(PrintedCard(float(intercept_row[0]), {}))
        for cells in rows:
            if len(cells) == 1:
                section = cards[-1].sections[cells[0]] = []
                continue
            formula, condition, row_count = cells
            section.append(PrintedLine(formula, condition.removeprefix("if "), int(row_count.replace(",", ""))))
    return cards


def parse_number(text):
    """Parse a printed number, or a date as its ordinal."""
    is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", text)
    return date.fromisoformat(text).toordinal() if is_date else float(text)


def split_condition(text, operator):
    """Split `text` at each `operator` that is outside parentheses."""
    return re.split(rf" {operator} (?![^(]*\)|new value)", text)


class CardInterpreter:
    """Evaluates one printed scorecard on every row of a table."""

    def __init__(self, card, table):
        self.card = card
        self.table = table

    def get_numbers(self, name):
        if interval := re.fullmatch(r"days from (\w+) to (\w+)", name):
            return self.get_numbers(interval[2]) - self.get_numbers(interval[1])
        column = self.table[name]
        offset = date(1970, 1, 1).toordinal() if column.dtype == pl.Date else 0
        return column.to_physical().cast(float).to_numpy() + offset

    def mask_values(self, name, values):
        if self.table[name].dtype == pl.String:
            return self.table[name].is_in(values).fill_null(False).to_numpy()
        return np.isin(self.get_numbers(name), list(map(parse_number, values)))

    def mask_named_values(self, name):
        """Mask the rows whose value is named by a line of the column's main effect."""
        lines = [line for line in self.card.get_lines(name) if RARE_VALUE not in line.condition]
        return np.any([self.evaluate(line.condition) for line in lines], axis=0)

    def evaluate(self, condition):
        """Mask the rows that match `condition`."""
        for operator, combine in ("and", np.all), ("or", np.any):
            if len(operands := split_condition(condition, operator)) > 1:
                return combine([self.evaluate(operand) for operand in operands], axis=0)
        if condition.startswith("("):
            return self.evaluate(condition[1:-1])
        if match := re.fullmatch(r"(.*), other than (.*)", condition):
            name = re.search(r"[a-z]\w*", match[1])[0]
            return self.evaluate(match[1]) & ~self.mask_values(name, match[2].split(", "))
        if match := re.fullmatch(r"(\S+) ≤ (.*) < (\S+)", condition):
            return self.evaluate(f"{match[2]} ≥ {match[1]} and {match[2]} < {match[3]}")
        name, operator, value = re.fullmatch(r"(.*?) (<|≥|=|≠|is not|is) (.*)", condition).groups()
        if operator in "<≥":
            compare = np.less if operator == "<" else np.greater_equal
            return compare(self.get_numbers(name), parse_number(value))
        if operator in ("≠", "is not"):
            negation = f"{name} {'=' if operator == '≠' else 'is'} {value}"
            is_covered = np.any([self.evaluate(line.condition) for line in self.card.get_lines(name)], axis=0)
            return is_covered & ~self.evaluate(negation)
        if operator == "=":
            return self.mask_values(name, [value])
        if value in ("missing", "known"):
            name = re.sub("the .* of ", "", name)
            is_missing = self.table[name].is_null() if name in self.table else np.isnan(self.get_numbers(name))
            return np.asarray(is_missing) == (value == "missing")
        if value == RARE_VALUE:
            return ~self.mask_named_values(name) & self.evaluate(f"{name} is known")
        preposition, level = value.split()
        levels = self.table[name].dt.strftime({"a": "%a", "in": "%b"}[preposition])
        return (levels == level).fill_null(False).to_numpy()

    def compute_contributions(self, heading, line):
        """Return the value of the line's formula, for the rows that match its condition."""
        constant, slope, variable = re.fullmatch(r"([+-]\d+\.\d{3})(?: ([+-] \S+) × (.*))?", line.formula).groups()
        if not slope:
            return float(constant)
        if match := re.fullmatch("days since (.*)", variable):
            name = re.match(r"\w+", heading)[0]
            pivot = parse_number(match[1])
        elif match := re.fullmatch(r"\((.*) ([−+]) (\S+)\)", variable):
            name = match[1]
            pivot = float(match[3]) if match[2] == "−" else -float(match[3])
        else:
            name = variable
            pivot = 0
        bounds = map(parse_number, re.search(r"clipped to (\S+) … (\S+)", heading).groups())
        return float(constant) + float(slope.replace(" ", "")) * (self.get_numbers(name).clip(*bounds) - pivot)

    def compute_scores(self):
        scores = np.full(len(self.table), self.card.intercept)
        for heading, lines in self.card.sections.items():
            for line in lines:
                scores += np.where(self.evaluate(line.condition), self.compute_contributions(heading, line), 0)
        return scores


def make_loans(row_count, seed, class_count=2):
    """Return a table whose model has every kind of scorecard line."""
    rng = np.random.default_rng(seed)
    income = rng.normal(50, 12, row_count).round(1)
    age = rng.integers(18, 80, row_count)
    months = rng.integers(60, size=row_count)
    a, b, c = rng.integers(10, size=(3, row_count))
    subscription = rng.choice(["basic", "plus", "gold"], row_count)
    region = rng.choice([*"nsew"], row_count)
    days = rng.integers(600, size=row_count)
    opened = pl.Series([date(2022, 1, 1) + timedelta(days=int(day)) for day in days])
    is_age_missing, is_special, is_rare, is_date_missing = rng.random((4, row_count)) < [[0.1], [0.08], [0.05], [0.03]]
    score = (
        (income - 50) / 12
        + np.where(is_age_missing, 1.5, 2 * (abs(age - 45) > 15) - 1)
        + np.where(is_special, -2, months / 30 - 1)
        + np.where(is_rare, 2, np.where(np.isin(region, ["n", "s"]) == (subscription == "basic"), 1.2, -1.2))
        + 5 * ((a >= 5) & (b >= 5) & (c >= 5))
        + 1.5 * (opened.dt.weekday() > 5).to_numpy()
        + days / 300
        - 2.5
    )
    table = pl.DataFrame(
        {
            "income": income,
            "age": pl.Series(age).scatter(np.flatnonzero(is_age_missing), None),
            "months": np.where(is_special, -999, months),
            "plan": subscription,
            "region": np.where(is_rare, [f"r{seed}x{index}" for index in range(row_count)], region),
            "opened": opened.scatter(np.flatnonzero(is_date_missing), None),
        }
    )
    class_edges = [0] if class_count == 2 else [-1.5, 1.5]
    return table.with_columns(a=a, b=b, c=c, y=np.digitize(score + rng.logistic(size=row_count), class_edges))


@pytest.fixture(scope="module", params=["two classes", "three classes", "linear", "updated"])
def model_and_table(request):
    """A model, and all the rows that it was fitted to."""
    table = make_loans(4000, seed=0, class_count=3 if request.param == "three classes" else 2)
    model = rb.train(table, gates=0 if request.param == "linear" else None)
    if request.param != "updated":
        return model, table
    update_table = make_loans(600, seed=1).with_columns(
        pl.col("plan").replace("gold", "student"), pl.when(pl.col("a") > 1).then("income")
    )
    return model.update(update_table), pl.concat([table, update_table])


@pytest.fixture(scope="module")
def model(model_and_table):
    return model_and_table[0]


@pytest.fixture(scope="module")
def inference_table():
    """Typical rows, and copies in which one column is missing, an outlier or an unseen category."""
    rows = make_loans(60, seed=2).drop("y")
    replacements = [
        *((name, None) for name in rows.columns),
        ("income", -500.0),
        ("income", 1e6),
        ("age", 200),
        ("months", -998),
        ("plan", "platinum"),
        ("region", "abroad"),
        ("opened", date(2031, 5, 3)),
    ]
    variants = [rows.with_columns(pl.lit(value, rows[name].dtype).alias(name)) for name, value in replacements]
    return pl.concat([make_loans(1000, seed=3).drop("y"), *variants])


def test_loan_table_produces_every_kind_of_scorecard_line(run_cli, tmp_path):
    model = rb.train(make_loans(4000, seed=0))
    [card] = parse_terminal_cards(model, run_cli, tmp_path)
    lines = "\n".join(" ".join(line[:2]) for line in card.get_lines())
    for expected in (
        "× (income",
        "age is missing",
        "months = -999",
        "≤ age <",
        "is a Sat",
        "days since",
    ):
        assert expected in lines
    assert f"region is {RARE_VALUE}" in lines
    assert {"plan", "region"} in map(set, model.pairs)
    assert model.gates


def test_printed_scorecard_sums_to_model_scores(model, inference_table, run_cli, tmp_path):
    cards = parse_terminal_cards(model, run_cli, tmp_path)
    interpreted_scores = np.transpose([CardInterpreter(card, inference_table).compute_scores() for card in cards])
    # A row adds at most one value from each term, and each has a rounding error of up to 0.0005.
    addend_count = 1 + len(cards[0].sections)
    np.testing.assert_allclose(interpreted_scores, model.scores(inference_table), rtol=0, atol=0.0005 * addend_count)


def test_page_and_terminal_show_the_same_scorecard(model, run_cli, tmp_path):
    assert parse_page_cards(model) == parse_terminal_cards(model, run_cli, tmp_path) != []


def test_conditions_of_a_term_are_mutually_exclusive(model, inference_table, run_cli, tmp_path):
    card = parse_terminal_cards(model, run_cli, tmp_path)[0]
    interpreter = CardInterpreter(card, inference_table)
    for heading, lines in card.sections.items():
        assert np.sum([interpreter.evaluate(line.condition) for line in lines], axis=0).max() == 1, heading


def test_stated_link_function_gives_model_probabilities(model, inference_table, run_cli, tmp_path):
    model.save(tmp_path / "model")
    text = " ".join(run_cli("show", tmp_path / "model").out.split())
    odds = np.exp(model.scores(inference_table))
    if len(model.classes) == 2:
        assert 'The probability of "1" is 1/(1+e^−score)' in text
        odds = np.column_stack([np.ones(len(inference_table)), odds])
    else:
        assert "e^score, divided by the sum" in text
    np.testing.assert_allclose(model.probabilities(inference_table), odds / odds.sum(axis=1, keepdims=True))


def test_scorecard_with_month_and_date_interval_sums_to_model_scores(run_cli, tmp_path):
    rng = np.random.default_rng(0)
    order_days = rng.integers(19_000, 20_400, 2000)
    delays = rng.integers(1, 40, 2000)
    table = pl.DataFrame({"ordered": order_days, "sent": order_days + delays}).cast(pl.Date)
    is_summer = table["ordered"].dt.month().is_between(6, 8).to_numpy()
    y = 2 * is_summer + delays / 8 + rng.logistic(size=2000) > 3
    model = rb.train(table.with_columns(y=y))
    [card] = parse_terminal_cards(model, run_cli, tmp_path)
    assert {"ordered is in Jul", "days from ordered to sent is known"} <= {line.condition for line in card.get_lines()}
    inference_table = pl.concat([table, table.with_columns(sent=None), table.with_columns(pl.col("sent").reverse())])
    np.testing.assert_allclose(
        CardInterpreter(card, inference_table).compute_scores(), model.scores(inference_table)[:, 0], atol=0.003
    )


def test_printed_row_counts_match_training_rows(model_and_table, run_cli, tmp_path):
    model, table = model_and_table
    card = parse_terminal_cards(model, run_cli, tmp_path)[0]
    interpreter = CardInterpreter(card, table)
    lines = card.get_lines()
    expected_counts = {line.condition: interpreter.evaluate(line.condition).sum() for line in lines}
    assert {line.condition: line.row_count for line in lines} == expected_counts
