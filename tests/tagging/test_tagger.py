import copy
import pickle
import re
import unicodedata
from itertools import chain

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

import rosenblatt as rb


def test_tagger_supports_sklearn_clone_cross_validation_and_grid_search(english_corpus):
    assert clone(rb.Tagger(margin=3)).get_params()["margin"] == 3
    assert cross_val_score(rb.Tagger(), *english_corpus, cv=3).min() > 0.75
    search = GridSearchCV(rb.Tagger(), {"min_rows": [1000, 1]}, cv=2).fit(*english_corpus)
    assert search.best_params_ == {"min_rows": 1}


def test_fit_is_deterministic_per_seed_and_does_not_mutate_input(english_corpus, tagger):
    corpus = copy.deepcopy(english_corpus)
    refitted_tagger = rb.Tagger().fit([["x"]], [["Y"]]).fit(*corpus)
    assert corpus == english_corpus
    assert refitted_tagger.strongest() == tagger.strongest()
    assert rb.Tagger(random_state=1).fit(*english_corpus).strongest() != tagger.strongest()


def test_predictions_are_independent_of_batch_and_container_type(english_corpus, tagger):
    sentences = english_corpus[0]
    expected_tags = [tagger.predict([words])[0] for words in sentences]
    assert tagger.predict(sentences * 70) == expected_tags * 70  # More than one batch.
    assert tagger.predict(np.array(words) for words in sentences) == expected_tags
    assert tagger.predict([[[word] for word in words] for words in sentences]) == expected_tags
    assert pickle.loads(pickle.dumps(tagger)).predict(sentences) == expected_tags


def test_empty_sentences_get_no_tags_and_do_not_affect_training(english_corpus, tagger):
    tagger_with_empty_sentences = rb.Tagger().fit([[], *english_corpus[0], []], [[], *english_corpus[1], []])
    assert tagger_with_empty_sentences.strongest() == tagger.strongest()
    assert tagger.predict([[], ["the"], []]) == [[], ["DET"], []]
    assert (tagger.predict([]), tagger.predict([[]])) == ([], [[]])


def test_words_in_any_script_match_across_unicode_normalization_forms():
    words = ["hải quân", "Ωμέγα", "東京", "🙂", "\ud800", "İ", "a\nb", ""]
    tags = list("ABCDEFGH")
    tagger = rb.Tagger(min_rows=1).fit([[word] for word in words], [[tag] for tag in tags])
    decomposed_sentences = [[unicodedata.normalize("NFD", word)] for word in words]
    assert list(chain(*tagger.predict(decomposed_sentences))) == tags
    assert 'word is "hải quân"' in dict(tagger.strongest(None)["A"])


def test_second_input_column_affects_predictions():
    sentences = [
        [("x", column_value) for column_value in column_values] for column_values in ["ab", "ba", "aab", "bba"]
    ]
    tags = [[column_value.upper() for _, column_value in tokens] for tokens in sentences]
    tagger = rb.Tagger().fit(sentences, tags)
    assert tagger.predict([[("y", "b"), ("y", "a"), ("y", "b")]]) == [["B", "A", "B"]]


def test_integer_tags_stay_integers_after_save_and_load(tmp_path):
    rb.Tagger(min_rows=1).fit([["a", "b"]], np.array([[7, 0]])).save(tmp_path / "model")
    assert rb.load(tmp_path / "model").predict([["a", "b"]]) == [[7, 0]]


def test_partial_fit_accumulates_distinct_sentence_counts_across_calls():
    tagger = rb.Tagger()
    for _ in range(3):
        tagger.partial_fit([["a", "secret", "secret"], ["a", "word"]], [list("DNN"), list("DN")])
    assert tagger.mask_known_words(["A", "secret", "word"]) == [True, False, False]
    tagger.partial_fit([["word", "up"]], [["N", "R"]])
    assert tagger.mask_known_words(["secret", "word"]) == [False, True]


def test_partial_fit_after_load_adds_tag_and_retains_accuracy(english_corpus, tagger, tmp_path):
    tagger.save(tmp_path / "model")
    loaded_tagger = rb.load(tmp_path / "model")
    for _ in range(5):
        loaded_tagger.partial_fit(
            [["It", "is", "§"], ["§", "is", "new"]], [["PRON", "AUX", "SYM"], ["SYM", "AUX", "ADJ"]]
        )
    assert loaded_tagger.predict([["This", "is", "§"]])[0][-1] == "SYM"
    assert loaded_tagger.score(*english_corpus) > tagger.score(*english_corpus) - 0.02


def test_fit_warns_when_most_words_are_below_min_rows():
    with pytest.warns(rb.DataWarning, match="give min_rows=1"):
        rb.Tagger().fit([["Dogs", "bark"], ["Cats", "purr"]], [["N", "V"]] * 2)


@pytest.mark.parametrize(
    ("sentences", "tags", "message"),
    [
        ([["a"], ["b"]], [["X"]], "tags for 1 sentence, and words for 2"),
        ([["a"], ["b", "c"]], [["X"], ["Y"]], "sentences[1] has 2 words, and tags[1] has 1 tag"),
        ("Dogs bark", [["X"]], "sentences is 'Dogs bark', not a list"),
        (["Dogs", "bark"], ["N", "V"], "sentences[0] is 'Dogs', not a list"),
        ([["a"]], None, "tags is None, not a list"),
        ([["a", None]], [["X", "Y"]], "sentences[0][1] is None. Each token must be a string"),
        ([["a", ("b", "c")]], [["X", "Y"]], "sentences[0][1] is ('b', 'c')"),
        ([[("a", "b"), "cd"]], [["X", "Y"]], "sentences[0][1] is 'cd'. Each token must be a tuple"),
        ([[("a", "b"), ("c", 1)]], [["X", "Y"]], "sentences[0][1] is ('c', 1)"),
        ([[{"word": "a"}]], [["X"]], "sentences[0][0] is {'word': 'a'}"),
        ([[()]], [["X"]], "sentences[0][0] is ()"),
        ([["a", "b"]], [["X", None]], "tags[0][1] is None"),
        ([["a", "b"]], [[1, 2.5]], "tags[0][1] is 2.5"),
        ([[]], [[]], "There are no words"),
        ([["a"] * 10_001], [["X"] * 10_001], "the limit for a sentence is 10,000"),
        ([["a"] * 2_001], [range(2_001)], "2,001 distinct tags, and the limit is 2,000"),
        ([[("a",) * 21]], [["X"]], "21 columns, and the limit is 20"),
    ],
)
def test_invalid_input_error_reports_index_and_cause(sentences, tags, message):
    with pytest.raises(rb.DataError, match=re.escape(message)):
        rb.Tagger().fit(sentences, tags)


@pytest.mark.parametrize("parameters", [{"max_iter": 0}, {"margin": np.nan}, {"dropout": 1}, {"min_rows": 1.5}])
def test_invalid_parameter_error_names_parameter(parameters, english_corpus):
    with pytest.raises(rb.DataError, match=f"{next(iter(parameters))} must be"):
        rb.Tagger(**parameters).fit(*english_corpus)


def test_rejected_batch_leaves_trainer_state_unchanged(english_corpus):
    tagger = rb.Tagger().partial_fit(*english_corpus)
    for sentences, tags in ([[("a", "b")]], [["NEW"]]), ([["a"]], [[1]]):
        with pytest.raises(rb.DataError):
            tagger.partial_fit(sentences, tags)
    control_tagger = rb.Tagger().partial_fit(*english_corpus).partial_fit(*english_corpus)
    assert tagger.partial_fit(*english_corpus).strongest() == control_tagger.strongest()


def test_predict_before_fit_raises_not_fitted_error():
    with pytest.raises(NotFittedError, match="Call fit first"):
        rb.Tagger().predict([["a"]])
    assert not hasattr(rb.Tagger(), "classes_")


@pytest.mark.parametrize(("name_pattern", "min_score"), [("vi_vtb-{}.conllu.gz", 0.897), ("wnut17-{}.conll.gz", 0.30)])
def test_tagger_outperforms_crfsuite_on_public_corpora(data_directory, name_pattern, min_score):
    # CRFsuite, as benchmarks/tagger.py runs it, has an accuracy of 0.887 and an F1 of 0.241.
    train_corpus, dev_corpus = (
        rb.read_corpus(data_directory / "tagging" / name_pattern.format(split)) for split in ("train", "dev")
    )
    evaluation = rb.Tagger().fit(*train_corpus).evaluate(*dev_corpus)
    assert (evaluation.spans.f1 if evaluation.spans else evaluation.accuracy) > min_score
