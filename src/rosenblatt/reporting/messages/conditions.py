"""The text of a `Condition`, such as "18 ≤ age < 65"."""

from rosenblatt.core.conditions import Condition, FeatureClause, Predicate, PredicateKind

# For each kind, the template of the predicate and, where it can be negated, that of its negation.
_TEMPLATES = {
    PredicateKind.AT_MOST: ("{subject} ≤ {value}",),
    PredicateKind.AT_LEAST: ("{subject} ≥ {value}",),
    PredicateKind.EQUALS: ("{subject} = {value}", "{subject} ≠ {value}"),
    PredicateKind.MISSING: ("{subject} is missing", "{subject} is known"),
    PredicateKind.RARE: ("{subject} is a rare or new value", "{subject} is not a rare or new value"),
    PredicateKind.CONTAINS: ('{subject} has "{value}"', '{subject} lacks "{value}"'),
    PredicateKind.LACKS: ('{subject} lacks "{value}"', '{subject} has "{value}"'),
    PredicateKind.CALENDAR: ("{subject} is {preposition} {value}", "{subject} is not {preposition} {value}"),
    PredicateKind.CALENDAR_MISSING: (
        "the {component} of {subject} is missing",
        "the {component} of {subject} is not missing",
    ),
    PredicateKind.OTHER: ("{subject} is anything else",),
    PredicateKind.UNSEEN: ("{subject} is unknown",),
}
_CALENDAR_PREPOSITIONS = {"weekday": "a", "month": "in", "hour": "in the hour from"}


def format_condition(condition: Condition) -> str:
    """Return `condition` as text.

    >>> is_adult = Condition.from_predicate(Predicate(PredicateKind.INTERVAL, "age", lower="18"))
    >>> is_rare = Condition.from_predicate(Predicate(PredicateKind.RARE, "city"))
    >>> format_condition(Condition.from_conjunction(is_adult, is_rare))
    'age ≥ 18 and (city is a rare or new value)'
    """
    texts = [_format_clause(clause) for clause in condition.clauses]
    if len(texts) == 1:
        return texts[0]
    return " and ".join(map(_add_parentheses, texts))


def _add_parentheses(text: str) -> str:
    # The text is tested, not the clause, because a category such as "cash or card" is ambiguous too.
    is_ambiguous = " or " in text or ", other than " in text
    return f"({text})" if is_ambiguous else text


def _format_clause(clause: FeatureClause) -> str:
    separator = " and " if clause.is_negated else " or "
    return separator.join(_format_predicate(predicate, is_negated=clause.is_negated) for predicate in clause.predicates)


def _format_predicate(predicate: Predicate, *, is_negated: bool) -> str:
    if predicate.kind is PredicateKind.INTERVAL:
        return _format_interval(predicate)
    template = _TEMPLATES[predicate.kind][1 if is_negated else 0]
    return template.format(
        subject=predicate.subject,
        value=predicate.value,
        component=predicate.component,
        preposition=_CALENDAR_PREPOSITIONS.get(predicate.component),
    )


def _format_interval(interval: Predicate) -> str:
    if interval.lower and interval.upper:
        text = f"{interval.lower} ≤ {interval.subject} < {interval.upper}"
    elif interval.lower:
        text = f"{interval.subject} ≥ {interval.lower}"
    elif interval.upper:
        text = f"{interval.subject} < {interval.upper}"
    else:
        text = f"{interval.subject} is known"
    if interval.excluded_values:
        return f"{text}, other than {', '.join(interval.excluded_values)}"
    return text
