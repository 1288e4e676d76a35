from itertools import chain, pairwise
from random import Random

import pytest

import rosenblatt as rb
from rosenblatt.tagging.evaluation import evaluate_tags, select_test_sentences


def make_random_sentences(rng, lengths):
    return [[rng.choice("abcdef") for _ in range(length)] for length in lengths]


def make_valid_span_tags(rng, scheme, span_types):
    """Return one sentence's tags: 1 to 4 segments, which are each "O" or a span in `scheme`, "BI" or "BIES"."""
    tags = []
    for _ in range(rng.randint(1, 4)):
        span_type = rng.choice(span_types)
        span_length = rng.randint(0, 3)
        if span_length == 0:
            tags.append("O")
            continue
        prefixes = ["B", *"I" * (span_length - 1)]
        if "E" in scheme:
            prefixes[-1] = "E" if span_length > 1 else "S"
        tags += [f"{prefix}-{span_type}" for prefix in prefixes]
    return tags


@pytest.mark.filterwarnings("ignore:.*ill-defined")
@pytest.mark.parametrize("scheme", ["BI", "BIES"])
def test_span_metrics_match_seqeval_on_invalid_sequences(scheme):
    metrics = pytest.importorskip("seqeval.metrics")
    rng = Random(0)
    tag_set = ["O", *(f"{prefix}-{span_type}" for prefix in scheme for span_type in ("PER", "a-b"))]
    gold_tags = [rng.choices(tag_set, k=rng.randint(1, 8)) for _ in range(300)]
    predicted_tags = [[tag if rng.random() < 0.7 else rng.choice(tag_set) for tag in tags] for tags in gold_tags]
    evaluation = evaluate_tags(gold_tags, predicted_tags, [True] * sum(map(len, gold_tags)))
    report = metrics.classification_report(gold_tags, predicted_tags, output_dict=True)
    for span_type, span_counts in (evaluation.span_types | {"micro avg": evaluation.spans}).items():
        expected_metrics = [report[span_type][key] for key in ("precision", "recall", "f1-score", "support")]
        assert [span_counts.precision, span_counts.recall, span_counts.f1, span_counts.gold_count] == pytest.approx(
            expected_metrics
        )


def test_token_metrics_match_hand_computed_values():
    evaluation = evaluate_tags([list("NVN"), list("NN")], [list("NNN"), list("VV")], [1, 0, 0, 1, 1])
    assert (evaluation.words, evaluation.unseen_words, evaluation.unseen_accuracy) == (5, 2, 0.5)
    assert evaluation.accuracy == pytest.approx(0.4)
    assert (evaluation.confusions, evaluation.spans) == ([("N", "V", 2), ("V", "N", 1)], None)


@pytest.mark.parametrize("span_type_count", [2, 40])  # 40 types give more tags than the beam width.
@pytest.mark.parametrize("scheme", ["BI", "BIES"])
def test_predictions_follow_span_scheme_when_words_are_uninformative(scheme, span_type_count):
    rng = Random(1)
    gold_tags = [make_valid_span_tags(rng, scheme, range(span_type_count)) for _ in range(300)]
    tagger = rb.Tagger(max_iter=2).fit(make_random_sentences(rng, map(len, gold_tags)), gold_tags)
    predicted_tags = tagger.predict(make_random_sentences(rng, [1, 2, 3, 9] * 100))
    assert any(tag[0] in "IE" for tag in chain(*predicted_tags))
    for tag, next_tag in chain(*(pairwise(["O", *tags, "O"]) for tags in predicted_tags)):
        is_same_span = tag[0] in "BI" and next_tag[0] in "IE" and tag[2:] == next_tag[2:]
        assert is_same_span or next_tag[0] not in "IE"
        assert is_same_span or scheme == "BI" or tag[0] not in "BI"


def test_inside_tag_can_start_span_after_doing_so_in_training():
    tagger = rb.Tagger(min_rows=1).fit([["in", "New", "York"]], [["O", "B-LOC", "I-LOC"]])
    assert tagger.predict([["York"]]) != [["I-LOC"]]
    for _ in range(5):
        tagger.partial_fit([["in", "York"]], [["O", "I-LOC"]])
    assert tagger.predict([["in", "York"]]) == [["O", "I-LOC"]]


def test_split_selects_ten_percent_and_keeps_duplicates_together():
    test_mask = select_test_sentences([[str(index % 1000)] for index in range(2000)])
    assert sum(test_mask) == 200
    assert test_mask[:1000] == test_mask[1000:]
