import pytest

import rosenblatt as rb


@pytest.fixture(scope="session")
def english_corpus():
    return rb.read_corpus("english")


@pytest.fixture(scope="session")
def tagger(english_corpus):
    return rb.Tagger().fit(*english_corpus)
