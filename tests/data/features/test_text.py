import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import rosenblatt as rb
from rosenblatt.data.features.encoding import FeatureEncoder
from rosenblatt.data.features.values import build_column_batch
from rosenblatt.data.schema.columns import ColumnSpec


def encode_texts(texts):
    columns = [ColumnSpec("t", "text")]
    batch = build_column_batch(pl.DataFrame({"t": texts}), columns)
    encoder = FeatureEncoder.from_columns(columns, batch)
    [text_feature] = encoder.fit(encoder.count_values(batch), min_rows=1).sparse_features
    return dict(zip(text_feature.vocabulary, text_feature.transform(batch).toarray().T, strict=True))


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (["not good not bad", "very good indeed", "", "bad"], {"ngram_range": (1, 2)}),
        (["ラーメンが好き", "ラーラー", "ราคาแย่"], {"ngram_range": (1, 3), "analyzer": "char"}),
    ],
)
def test_text_features_match_scikit_learn_tfidf(texts, options):
    vectorizer = TfidfVectorizer(sublinear_tf=True, **options)
    expected = vectorizer.fit_transform(texts).toarray()
    actual = encode_texts(texts)
    assert sorted(actual) == sorted(vectorizer.vocabulary_)
    for term, column in vectorizer.vocabulary_.items():
        np.testing.assert_allclose(actual[term], expected[:, column])


@pytest.mark.parametrize("name", ["japanese.csv", "thai.csv", "urls.csv"])
def test_train_learns_from_text_without_spaces(cases_directory, name):
    model = rb.train(cases_directory / "models" / name)
    assert list(model.roles.values()) == ["text"]
    assert model.summary.accuracy >= 0.95
