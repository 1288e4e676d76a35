"""Compare the compiled structured perceptron with a reference implementation on strings and dictionaries."""

import re
from collections import Counter, defaultdict
from itertools import chain, pairwise, product
from random import Random

import numpy as np
import pytest

import rosenblatt as rb
from rosenblatt.core.archive import read_archive
from rosenblatt.tagging.decoder import ViterbiDecoder
from rosenblatt.tagging.serialization import StoredTagModel
from rosenblatt.tagging.templates import WORD_PROPERTIES, build_templates


def compute_property(word, property_name):
    lowercase_word = word.lower()
    full_shape = re.sub("[0-9]", "9", re.sub("[A-Z]", "X", re.sub("[a-z]", "x", word)))
    segments = re.split("(?<=.)[ _-](?=.)", lowercase_word)
    properties = {"nothing": "", "spelling": word, "word": lowercase_word, "full shape": full_shape}
    properties |= {"shape": re.sub(r"(.)\1+", r"\1", full_shape)}
    properties |= {"first part": segments[0], "last part": segments[-1]}
    properties |= {f"prefix {length}": lowercase_word[:length] for length in range(1, 6)}
    properties |= {f"suffix {length}": lowercase_word[-length:] for length in range(1, 6)}
    return properties[property_name]


def extract_features(tokens):
    """Return each token's features, as (template index, first value, second value)."""
    token_tuples = [(token,) if isinstance(token, str) else token for token in tokens]
    templates = build_templates(len(token_tuples[0])).tolist()

    def compute_value(position, property_index, offset, column):
        if not 0 <= position + offset < len(token_tuples):
            return ""
        return compute_property(token_tuples[position + offset][column], WORD_PROPERTIES[property_index])

    return [
        [
            (template_index, compute_value(position, *first_component), compute_value(position, *second_component))
            for template_index, (first_component, second_component) in enumerate(templates)
        ]
        for position in range(len(token_tuples))
    ]


class ReferenceTagger:
    """Weights are keyed by (feature, tag) or (tag, next tag). None is the sentence boundary."""

    def __init__(self, margin, tags=(), allowed_features=None):
        self.margin = margin
        self.tags = list(tags)
        self.allowed_features = allowed_features
        self.weights = defaultdict(float)
        self.weighted_sums = defaultdict(float)
        self.step_count = 0

    def extract_allowed_features(self, tokens):
        return [
            [feature for feature in token_features if not self.allowed_features or feature in self.allowed_features]
            for token_features in extract_features(tokens)
        ]

    def decode(self, weights, features, gold_tags=None):
        def find_best_predecessor(paths, tag):
            return max(paths, key=lambda previous_tag: paths[previous_tag][0] + weights.get((previous_tag, tag), 0))

        paths = {None: (0, [])}  # The best (score, path) that ends in each tag.
        for position, token_features in enumerate(features):
            extended_paths = {}
            for tag in self.tags:
                score = sum(weights.get((feature, tag), 0) for feature in token_features)
                score += self.margin if gold_tags and tag != gold_tags[position] else 0
                previous_tag = find_best_predecessor(paths, tag)
                previous_score, previous_path = paths[previous_tag]
                score += previous_score + weights.get((previous_tag, tag), 0)
                extended_paths[tag] = score, [*previous_path, tag]
            paths = extended_paths
        return paths[find_best_predecessor(paths, None)][1]

    def train(self, tokens, gold_tags):
        self.tags += [tag for tag, _ in Counter(gold_tags).most_common() if tag not in self.tags]
        features = self.extract_allowed_features(tokens)
        predicted_tags = self.decode(self.weights, features, gold_tags)
        for path, sign in (predicted_tags, -1), (gold_tags, +1):
            for token_features, tag in zip(features, path, strict=True):
                for feature in token_features:
                    self.weights[feature, tag] += sign
            for transition in pairwise([None, *path, None]):
                self.weights[transition] += 2 * sign
        self.step_count += 1
        for key, weight in self.weights.items():
            self.weighted_sums[key] += weight * (self.step_count**3 - (self.step_count - 1) ** 3)

    def assert_matches(self, tagger, test_sentences):
        averaged_weights = {key: weighted_sum / self.step_count**3 for key, weighted_sum in self.weighted_sums.items()}
        for tag, successors in tagger.transitions().items():
            expected_successors = {next_tag: averaged_weights.get((tag, next_tag), 0) for next_tag in successors}
            assert successors == pytest.approx(expected_successors, abs=1e-3)
        for tag, top_features in tagger.strongest(None).items():
            expected_weights = [
                weight
                for (feature, weight_tag), weight in averaged_weights.items()
                if weight_tag == tag and isinstance(feature, tuple) and weight > 1e-5
            ]
            actual_weights = [weight for _, weight in top_features if weight > 1e-5]
            assert actual_weights == pytest.approx(sorted(expected_weights, reverse=True), abs=1e-3)
        expected_tags = [
            self.decode(averaged_weights, self.extract_allowed_features(tokens)) for tokens in test_sentences
        ]
        assert tagger.predict(test_sentences) == expected_tags


@pytest.mark.parametrize("margin", [0, 30])
def test_partial_fit_matches_reference_as_tag_set_grows(english_corpus, margin):
    # Appending the word's length gives more tags than one block has lanes.
    examples = [
        (words, [f"{tag}{len(word) % 3}" for word, tag in zip(words, tags, strict=True)])
        for words, tags in zip(*english_corpus, strict=True)
    ]
    examples.insert(3, (["Re-do", "New York", "B52", "a_b-c"], ["VERB0", "NOUN0", "NOUN0", "X"]))
    tagger = rb.Tagger(margin=margin, dropout=0, min_rows=1)
    reference_tagger = ReferenceTagger(margin)
    for words, tags in examples[:25]:
        tagger.partial_fit([words], [tags])
        reference_tagger.train(words, tags)
    assert len(tagger.classes_) > 16
    reference_tagger.assert_matches(tagger, english_corpus[0][25:40])


def test_fit_matches_reference_with_two_columns_and_rare_features_dropped(english_corpus):
    sentences = [[(word, str(len(word))) for word in words] for words in english_corpus[0][:40]]
    train_sentences = sentences[:30]
    train_tags = english_corpus[1][:30]
    feature_counts = Counter(feature for tokens in train_sentences for feature in set(chain(*extract_features(tokens))))
    frequent_features = {feature for feature, sentence_count in feature_counts.items() if sentence_count >= 2}
    tags_by_frequency = [tag for tag, _ in Counter(chain(*train_tags)).most_common()]
    reference_tagger = ReferenceTagger(margin=100, tags=tags_by_frequency, allowed_features=frequent_features)
    rng = np.random.default_rng(0)
    rng.integers(2**31)  # The tagger draws its dropout seed first.
    for sentence_index in [*rng.permutation(30), *rng.permutation(30)]:
        reference_tagger.train(train_sentences[sentence_index], train_tags[sentence_index])
    reference_tagger.assert_matches(rb.Tagger(max_iter=2, dropout=0).fit(train_sentences, train_tags), sentences[30:])


def test_reference_decoder_matches_exhaustive_search():
    rng = Random(0)
    weights = {key: rng.random() for key in product([None, *"ABC", 0, 1, 2, 3], [None, *"ABC"])}

    def score_path(path):
        return sum(weights[key] for key in [*enumerate(path), *pairwise([None, *path, None])])

    best_path = max(product("ABC", repeat=4), key=score_path)
    assert ReferenceTagger(margin=0, tags="ABC").decode(weights, [[0], [1], [2], [3]]) == list(best_path)


def test_dropout_removes_configured_fraction_of_features():
    words = [f"w{index}" for index in range(400)]
    tagger = rb.Tagger(dropout=0.3, min_rows=1, max_iter=1).fit([words], [["A", "B"] * 200])
    # With zero weights, the margin misclassifies every token, so each feature that is not dropped is updated.
    descriptions = [description for description, _ in chain(*tagger.strongest(None).values())]
    updated_feature_count = sum(bool(re.fullmatch(r'word is "w\d+"', description)) for description in descriptions)
    assert updated_feature_count / 400 == pytest.approx(0.7, abs=0.07)


def test_weights_stay_sparse_with_a_thousand_tags(tmp_path):
    rng = Random(0)
    tag_sequences = [[rng.randrange(1000) for _ in range(8)] for _ in range(1000)]
    sentences = [[f"w{tag}" for tag in tags] for tags in tag_sequences]
    tagger = rb.Tagger(max_iter=4, min_rows=1).fit(sentences, tag_sequences)
    assert tagger.score([words[::-1] for words in sentences], [tags[::-1] for tags in tag_sequences]) > 0.95
    tagger.save(tmp_path / "model")
    model = read_archive(tmp_path / "model", StoredTagModel.from_document).to_model()
    weights = ViterbiDecoder(model).weights
    assert weights.values.size < len(weights.block_indices) * 1000 / 10
