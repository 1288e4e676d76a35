"""Token accuracy and span metrics of predicted tags, and the train/test split of a corpus."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from rosenblatt.tagging.sentences import Tag, get_word
from rosenblatt.tagging.spans import extract_spans, is_span_scheme


class SpanCounts(NamedTuple):
    """Span counts. A predicted span is a true positive if its type, start and end equal those of a gold span.

    A metric with a zero denominator is 0.
    """

    true_positive_count: int
    predicted_count: int
    gold_count: int

    @property
    def precision(self) -> float:
        return self.true_positive_count / max(self.predicted_count, 1)

    @property
    def recall(self) -> float:
        return self.true_positive_count / max(self.gold_count, 1)

    @property
    def f1(self) -> float:
        return 2 * self.true_positive_count / max(self.predicted_count + self.gold_count, 1)


@dataclass(frozen=True)
class TaggerEvaluation:
    """Metrics on tagged sentences.

    `unseen_words` and `unseen_accuracy` cover the out-of-vocabulary tokens. `spans` is None unless
    the tags are BIO or BIOES.
    """

    sentences: int
    words: int
    accuracy: float
    unseen_words: int
    unseen_accuracy: float | None
    confusions: list[tuple[Tag, Tag, int]]  # (gold tag, predicted tag, count), most frequent first
    spans: SpanCounts | None
    span_types: dict[str, SpanCounts]


def evaluate_tags(
    gold_tags: Sequence[Any], predicted_tags: Sequence[Any], vocabulary_mask: Sequence[bool]
) -> TaggerEvaluation:
    """Compare `predicted_tags` with `gold_tags`, which both have one tag sequence per sentence.

    `vocabulary_mask` has one item per token, which is false if its word is out of vocabulary.
    """
    tag_pairs = list(zip(chain.from_iterable(gold_tags), chain.from_iterable(predicted_tags), strict=True))
    confusion_counts = Counter(
        (gold_tag, predicted_tag) for gold_tag, predicted_tag in tag_pairs if gold_tag != predicted_tag
    )
    is_oov_correct = [
        gold_tag == predicted_tag
        for (gold_tag, predicted_tag), is_in_vocabulary in zip(tag_pairs, vocabulary_mask, strict=True)
        if not is_in_vocabulary
    ]
    has_spans = is_span_scheme(list(set(chain.from_iterable(tag_pairs))))
    counts_by_type = _count_spans_by_type(gold_tags, predicted_tags) if has_spans else {}
    total_counts = SpanCounts(*map(sum, zip(*counts_by_type.values(), strict=True))) if counts_by_type else None
    return TaggerEvaluation(
        sentences=len(gold_tags),
        words=len(tag_pairs),
        accuracy=1 - confusion_counts.total() / len(tag_pairs),
        unseen_words=len(is_oov_correct),
        unseen_accuracy=sum(is_oov_correct) / len(is_oov_correct) if is_oov_correct else None,
        confusions=[(*tag_pair, error_count) for tag_pair, error_count in confusion_counts.most_common()],
        spans=total_counts,
        span_types=counts_by_type,
    )


def select_test_sentences(sentences: Sequence[Any]) -> list[bool]:
    """Return a mask that selects 10% of `sentences` for testing. Duplicate sentences get the same mask value.

    The test set is ten contiguous blocks, so that few test sentences share a document with training sentences.
    """
    ids_by_sentence: dict[Any, int] = {}
    sentence_ids = [ids_by_sentence.setdefault(tuple(tokens), len(ids_by_sentence)) for tokens in sentences]
    block_size = max(len(ids_by_sentence) // 100, 1)
    return [sentence_id // block_size % 10 == 9 for sentence_id in sentence_ids]


def evaluate_test_sentences(
    predict: Callable[[Any], Any], train_sentences: Sequence[Any], test_sentences: Sequence[Any], test_tags: Any
) -> TaggerEvaluation:
    """Evaluate `predict` on `test_sentences`. The vocabulary is the case-sensitive words of `train_sentences`."""
    vocabulary = set(map(get_word, chain.from_iterable(train_sentences)))
    vocabulary_mask = [get_word(token) in vocabulary for token in chain.from_iterable(test_sentences)]
    return evaluate_tags(test_tags, predict(test_sentences), vocabulary_mask)


def _count_spans_by_type(gold_tags: Sequence[Any], predicted_tags: Sequence[Any]) -> dict[str, SpanCounts]:
    gold_spans = _collect_spans(gold_tags)
    predicted_spans = _collect_spans(predicted_tags)
    true_positive_counts = Counter(span[0] for span in gold_spans & predicted_spans)
    predicted_counts = Counter(span[0] for span in predicted_spans)
    gold_counts = Counter(span[0] for span in gold_spans)
    return {
        span_type: SpanCounts(true_positive_counts[span_type], predicted_counts[span_type], gold_counts[span_type])
        for span_type in sorted(predicted_counts | gold_counts)
    }


def _collect_spans(tag_sequences: Sequence[Any]) -> set[tuple[str, int, int, int]]:
    """Return every span as (type, start, end, sentence index)."""
    return {
        (*span, sentence_index) for sentence_index, tags in enumerate(tag_sequences) for span in extract_spans(tags)
    }
