"""Feature templates: each is one property, or a pair of properties, of the tokens in a context window."""

import numpy as np

from rosenblatt.core.arrays import Integers

# Model files store indices into this tuple, so new properties may only be appended.
WORD_PROPERTIES = (
    *("nothing", "spelling", "word", "shape", "full shape", "first part", "last part"),
    *(f"prefix {length}" for length in range(1, 6)),
    *(f"suffix {length}" for length in range(1, 6)),
)
WINDOW_RADIUS = 2  # The maximum absolute offset of a template, in tokens.

type _TemplateComponent = tuple[int, int, int]  # (property index, token offset, column)
_EMPTY_COMPONENT = (0, 0, 0)

# A component is "property @offset", and "&" joins the two components of a pair template.
_WORD_TEMPLATE_SPECS = """
    nothing; spelling; word; shape; full shape; first part; last part;
    prefix 1; prefix 2; prefix 3; prefix 4; prefix 5;
    suffix 1; suffix 2; suffix 3; suffix 4; suffix 5;
    word @-2; word @-1; word @1; word @2; shape @-1; shape @1;
    suffix 2 @-1; suffix 3 @-1; suffix 2 @1; suffix 3 @1;
    word @-2 & word @-1; word @-1 & word; word & word @1; word @1 & word @2; word @-1 & word @1;
    shape @-1 & shape; shape & shape @1;
    suffix 2 @-1 & word; word & suffix 2 @1; word @-1 & suffix 2; suffix 2 & word @1
"""
_OFFSET_DESCRIPTIONS = ("word two back", "previous word", "word", "next word", "word two on")
_PREDICATES = {"word": "is", "spelling": "is spelt", "pre": "starts with", "suf": "ends in"}


def build_templates(column_count: int) -> Integers:
    """Return the templates for tokens of `column_count` columns, of shape (n_templates, 2, 3).

    A template has two components of (property index, token offset, column). The second component of
    a unigram template is empty. Unigram templates come first, sorted by offset and column.
    """
    templates = [_parse_template(spec) for spec in _WORD_TEMPLATE_SPECS.split(";")]
    current_word = (WORD_PROPERTIES.index("word"), 0, 0)
    offsets = range(-WINDOW_RADIUS, WINDOW_RADIUS + 1)
    for column_index in range(1, column_count):
        components = {offset: (WORD_PROPERTIES.index("spelling"), offset, column_index) for offset in offsets}
        templates += [(component, _EMPTY_COMPONENT) for component in components.values()]
        templates += [(components[offset], components[offset + 1]) for offset in offsets[:-1]]
        templates.append((current_word, components[0]))
    templates.sort(key=lambda template: (template[1] != _EMPTY_COMPONENT, template[0][1:]))
    return np.array(templates, np.int64)


def find_word_template_index(templates: Integers) -> int:
    """Return the index in `templates` of the unigram template for the current lowercase word."""
    return int((templates == _parse_template("word")).all(axis=(1, 2)).argmax())


def format_feature(template: Integers, feature_name: str) -> str:
    """Return an English description of a feature. `feature_name` has its tab-separated property values."""
    descriptions = [
        _format_component(property_value, property_index, offset, column)
        for (property_index, offset, column), property_value in zip(
            template.tolist(), feature_name.split("\t"), strict=False
        )
        if property_index
    ]
    return " and ".join(descriptions) if descriptions else "always"


def _format_component(value: str, property_index: int, offset: int, column: int) -> str:
    subject = _OFFSET_DESCRIPTIONS[offset + WINDOW_RADIUS]
    if not value and offset:
        return f"no {subject}"
    if column:
        return f'{subject} has "{value}" as input {column + 1}'
    property_name = WORD_PROPERTIES[property_index]
    property_kind, _, affix_length_text = property_name.partition("fix ")
    if affix_length_text and len(value) < int(affix_length_text):
        return f'{subject} is "{value}" (as its {property_name})'
    predicate = _PREDICATES.get(property_kind, f"has the {property_name}")
    return f'{subject} {predicate} "{value}"'


def _parse_template(spec: str) -> tuple[_TemplateComponent, _TemplateComponent]:
    components = []
    for component_spec in spec.split("&"):
        property_name, _, offset_text = component_spec.partition("@")
        components.append((WORD_PROPERTIES.index(property_name.strip()), int(offset_text or 0), 0))
    return components[0], components[1] if len(components) > 1 else _EMPTY_COMPONENT
