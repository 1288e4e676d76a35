"""Compare rb.Tagger with CRFsuite's averaged perceptron and NLTK's tagger, on tokenized sentences.

    python benchmarks/tagger.py [dev] [CORPUS ...] [nltk] [min-rows]

Metrics are on the test files, or with "dev" on the development files. Times are CPU seconds on one
thread, including feature extraction. "nltk" adds NLTK, which is slow. "min-rows" compares values of `min_rows`.
"""

import random
import re
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import pycrfsuite
from common import get_data_directory, measure_call
from seqeval.metrics import f1_score

import rosenblatt as rb

CORPUS_EXTENSIONS = {"en_ewt": "conllu", "vi_vtb": "conllu", "wnut17": "conll"}
EPOCH_COUNT = 10


def extract_features(words):
    """Return conventional CRFsuite features for each of `words`: 28 templates, over a window of radius 2."""
    lowercase_words = ["", "", *(word.lower() for word in words), "", ""]
    word_shapes = ["", "", *map(compute_word_shape, words), "", ""]
    return [
        [
            *("bias", f"w={word}", f"l={lowercase_words[i]}", f"h={word_shapes[i]}"),
            *[f"p{length}={lowercase_words[i][:length]}" for length in (1, 2, 3, 4)],
            *[f"s{length}={lowercase_words[i][-length:]}" for length in (1, 2, 3, 4, 5)],
            *(f"l-2={lowercase_words[i - 2]}", f"l-1={lowercase_words[i - 1]}", f"h-1={word_shapes[i - 1]}"),
            *(f"l+2={lowercase_words[i + 2]}", f"l+1={lowercase_words[i + 1]}", f"h+1={word_shapes[i + 1]}"),
            *(f"s2-1={lowercase_words[i - 1][-2:]}", f"s3-1={lowercase_words[i - 1][-3:]}"),
            *(f"s2+1={lowercase_words[i + 1][-2:]}", f"s3+1={lowercase_words[i + 1][-3:]}"),
            *(
                f"l-1l={lowercase_words[i - 1]} {lowercase_words[i]}",
                f"ll+1={lowercase_words[i]} {lowercase_words[i + 1]}",
            ),
            *(f"h-1h={word_shapes[i - 1]} {word_shapes[i]}", f"hh+1={word_shapes[i]} {word_shapes[i + 1]}"),
            f"l-1l+1={lowercase_words[i - 1]} {lowercase_words[i + 1]}",
        ]
        for i, word in enumerate(words, 2)
    ]


def compute_word_shape(word):
    shape = "".join(
        "X" if char.isupper() else "x" if char.isalpha() else "9" if char.isdigit() else char for char in word
    )
    return re.sub(r"(.)\1+", r"\1", shape)


def train_crfsuite(sentences, tags, directory):
    """Train on `sentences` and `tags`, and return a function that tags a list of sentences."""
    trainer = pycrfsuite.Trainer("ap", {"max_iterations": EPOCH_COUNT}, verbose=False)
    for words, sentence_tags in zip(sentences, tags, strict=True):
        trainer.append(extract_features(words), sentence_tags)
    trainer.train(str(directory / "crfsuite"))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(directory / "crfsuite"))
    return lambda test_sentences: [tagger.tag(extract_features(words)) for words in test_sentences]


def train_nltk(sentences, tags, directory):
    from nltk.tag import PerceptronTagger

    random.seed(0)
    tagger = PerceptronTagger(load=False)
    tagger.train([list(zip(*example, strict=True)) for example in zip(sentences, tags, strict=True)])
    return lambda test_sentences: [[tag for _, tag in tagger.tag(words)] for words in test_sentences]


def train_rosenblatt(sentences, tags, directory):
    tagger = rb.Tagger().fit(sentences, tags)
    tagger.predict(sentences[:1])  # Build the lazy decoder now, so that it is included in the training time.
    return tagger.predict


def measure_cpu_time(function, *arguments, repeat_count):
    return measure_call(lambda: function(*arguments), repeat_count, clock=time.process_time)


def format_score(corpus_name, gold_tags, predicted_tags):
    if corpus_name == "wnut17":
        return f"F1 {100 * f1_score(gold_tags, predicted_tags):.2f}"
    is_correct = [
        gold_tag == predicted_tag
        for gold_tag, predicted_tag in zip(chain(*gold_tags), chain(*predicted_tags), strict=True)
    ]
    return f"accuracy {100 * sum(is_correct) / len(is_correct):.2f}"


def load_split(corpus_name, split):
    return rb.read_corpus(
        get_data_directory() / "tagging" / f"{corpus_name}-{split}.{CORPUS_EXTENSIONS[corpus_name]}.gz"
    )


def compare_taggers(corpus_name, train_set, test_set, trainers, directory):
    """Print the score and speed of each of `trainers`, with times relative to the first."""
    sentences, gold_tags = test_set
    word_count = sum(map(len, sentences))
    print(f"{corpus_name}: {sum(map(len, train_set[0])):,} training words, {word_count:,} test words")
    reference_seconds = None
    for name, train_tagger in trainers.items():
        predict_tags, train_seconds = measure_cpu_time(
            train_tagger, *train_set, directory, repeat_count=1 if name == "nltk" else 2
        )
        predicted_tags, predict_seconds = measure_cpu_time(predict_tags, sentences, repeat_count=5)
        if reference_seconds is None:
            reference_seconds = train_seconds, predict_seconds
        print(
            f"  {name:10} {format_score(corpus_name, gold_tags, predicted_tags)}   training {train_seconds:6.2f} s "
            f"({train_seconds / reference_seconds[0]:4.1f} × as long)   {word_count / predict_seconds:9,.0f} words "
            f"per second ({predict_seconds / reference_seconds[1]:4.1f} × as long)"
        )


def compare_min_rows(corpus_name, train_set, test_set, directory):
    sentences, gold_tags = test_set
    model_path = directory / "tagger"
    for min_rows in 1, 2, 3, 5:
        tagger = rb.Tagger(min_rows=min_rows).fit(*train_set)
        tagger.save(model_path)
        _, load_seconds = measure_cpu_time(lambda: rb.load(model_path).predict([["word"]]), repeat_count=3)
        print(
            f"  min_rows={min_rows} {format_score(corpus_name, gold_tags, tagger.predict(sentences))}   "
            f"{model_path.stat().st_size / 1e6:4.1f} MB   loaded in {load_seconds:.3f} s"
        )


def main(directory):
    rb.Tagger().fit(*rb.read_corpus("english")).predict([["Compile", "first"]])
    trainers = {"rosenblatt": train_rosenblatt, "crfsuite": train_crfsuite}
    if "nltk" in sys.argv:
        trainers["nltk"] = train_nltk
    for corpus_name in [name for name in CORPUS_EXTENSIONS if name in sys.argv] or CORPUS_EXTENSIONS:
        train_set = load_split(corpus_name, "train")
        test_set = load_split(corpus_name, "dev" if "dev" in sys.argv else "test")
        compare_taggers(corpus_name, train_set, test_set, trainers, directory)
        if "min-rows" in sys.argv:
            compare_min_rows(corpus_name, train_set, test_set, directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
