"""Duplicate sentences count once toward the tagger's `min_rows`."""

import pytest

import rosenblatt as rb


def test_saved_tagger_omits_word_that_occurs_only_in_duplicate_sentences(cases_directory, tmp_path):
    rb.Tagger().fit(*rb.read_corpus(cases_directory / "defaults" / "private_name.conll")).save(tmp_path / "model")
    model_bytes = (tmp_path / "model").read_bytes().lower()
    assert b"farmer" in model_bytes
    assert b"zorblatt" not in model_bytes


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_vocabulary_counts_only_distinct_sentences(english_corpus, method):
    duplicate_sentences = [["Zorblatt", "paid"], ["ZORBLATT", "PAID"], ["Zorblatt", "paid"]]
    sentences = [*english_corpus[0], *duplicate_sentences, ["Quimby", "paid"], ["Quimby", "left"]]
    tagger = getattr(rb.Tagger(), method)(sentences, [*english_corpus[1], *[["PROPN", "VERB"]] * 5])
    assert tagger.mask_known_words(["Zorblatt", "Quimby"]) == [False, True]
    assert tagger.partial_fit(duplicate_sentences, [["PROPN", "VERB"]] * 3).mask_known_words(["Zorblatt"]) == [False]
