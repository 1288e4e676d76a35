"""Span tagging schemes: BIO, and BIOES with its aliases BILOU and BMES."""

import re
from collections.abc import Sequence

import numpy as np

from rosenblatt.core.arrays import Integers, Mask
from rosenblatt.tagging.sentences import Tag

SPAN_TAG_PATTERN = re.compile(r"O|[BIESLUM](-.+)?")
_BIOES_TRANSLATION = str.maketrans("LUM", "ESI")


def is_span_scheme(tags: Sequence[Tag]) -> bool:
    """Return whether the tag set `tags` follows a span tagging scheme.

    >>> is_span_scheme(["O", "B-PER", "I-PER"]), is_span_scheme(["B", "NOUN"])
    (True, False)
    """
    matches_pattern = all(isinstance(tag, str) and SPAN_TAG_PATTERN.fullmatch(tag) for tag in tags)
    return matches_pattern and any(tag == "B" or "-" in str(tag) for tag in tags)


def extract_spans(tags: Sequence[str]) -> list[tuple[str, int, int]]:
    """Return the (type, start, end) of each span in one sentence's `tags`, as conlleval and seqeval define them.

    >>> extract_spans(["B-PER", "I-PER", "O", "I-LOC"])
    [('PER', 0, 2), ('LOC', 3, 4)]
    """
    spans: list[tuple[str, int, int]] = []
    is_span_open = False
    for token_index, tag in enumerate(tags):
        prefix = tag[0].translate(_BIOES_TRANSLATION)
        span_type = tag[2:]
        if is_span_open and prefix in "IE" and spans[-1][0] == span_type:
            spans[-1] = span_type, spans[-1][1], token_index + 1
        elif prefix != "O":
            spans.append((span_type, token_index, token_index + 1))
        is_span_open = prefix in "BI"
    return spans


def mask_forbidden_transitions(tags: Sequence[Tag], observed_transitions: Integers) -> Mask:
    """Return a mask of the transitions that violate the span scheme, of shape (n_tags + 1, n_tags + 1).

    Tag IDs start at 1, and 0 is the sentence boundary. `observed_transitions` has shape (n_transitions, 2).
    If a tag starts or ends a span there, it is allowed to do so even where the scheme forbids it.
    """
    if not is_span_scheme(tags):
        return np.zeros((len(tags) + 1, len(tags) + 1), bool)
    tag_names = ["O", *map(str, tags)]
    prefixes = np.array([tag[0].translate(_BIOES_TRANSLATION) for tag in tag_names])
    type_ids = np.unique([tag[2:] for tag in tag_names], return_inverse=True)[1]
    leaves_span_open = np.isin(prefixes, ["B", "I"])
    continues_span = np.isin(prefixes, ["I", "E"])
    is_span_boundary = ~(leaves_span_open[:, None] & continues_span & (type_ids[:, None] == type_ids))

    is_observed_boundary = is_span_boundary[observed_transitions[:, 0], observed_transitions[:, 1]]
    tags_before_boundary, tags_after_boundary = observed_transitions[is_observed_boundary].T
    requires_successor = leaves_span_open & ("E" in prefixes)
    requires_successor[tags_before_boundary] = False
    requires_predecessor = continues_span.copy()
    requires_predecessor[tags_after_boundary] = False
    is_forbidden: Mask = is_span_boundary & (requires_successor[:, None] | requires_predecessor)
    return is_forbidden
