import gzip
import lzma
import re
from compression import zstd

import pytest

import rosenblatt as rb

CONLLU_TEXT = """\
# text = Vámonos al mar
1-2	Vámonos	_	_	_	_	_	_	_	_
1	Vamos	ir	VERB	v	_	0	root	_	_
2	nos	nosotros	PRON	p	Case=Acc	1	obj	_	_
2.1	fue	ir	VERB	v	_	_	_	0:root	_
3	mar adentro	mar	NOUN	n	_	1	obl	_	_

1	#	#	SYM	s	_	0	root	_	_

"""
CONLL_TEXT = """\
-DOCSTART- -X- O

# id = 1, a comment
José  NNP B-PER
won VBD O

# SYM O
#tag NN O
"""
EXPECTED_CONLL_CORPUS = (
    [[("José", "NNP"), ("won", "VBD")], [("#", "SYM"), ("#tag", "NN")]],
    [["B-PER", "O"], ["O"] * 2],
)


def test_read_corpus_skips_conllu_comments_multiword_tokens_and_empty_nodes(write_file):
    path = write_file(CONLLU_TEXT)
    words = [["Vamos", "nos", "mar adentro"], ["#"]]
    assert rb.read_corpus(path) == (words, [["VERB", "PRON", "NOUN"], ["SYM"]])
    assert rb.read_corpus(path, tag="FEATS") == (words, [["_", "Case=Acc", "_"], ["_"]])
    assert rb.read_corpus(path, 5, ["form", "upos"])[0][1] == [("#", "SYM")]


@pytest.mark.parametrize(
    "content",
    [
        CONLL_TEXT,
        CONLL_TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        CONLL_TEXT.replace("\n", "\r").encode("utf-16"),
        CONLL_TEXT.replace("\n", " \n").rstrip(),
        re.sub(r"(?m)^(\S+) +(\S+) (\S+)$", r"\1\t\2\t\3", CONLL_TEXT).replace("\n\n", "\n\t\n\n"),
        gzip.compress(CONLL_TEXT.encode(), mtime=0),
        lzma.compress(CONLL_TEXT.encode()),
        zstd.compress(CONLL_TEXT.encode()),
    ],
    ids=["plain", "windows", "utf-16", "spaces", "tabs", "gzip", "xz", "zstd"],
)
def test_read_corpus_accepts_each_encoding_separator_and_compression(write_file, content):
    assert rb.read_corpus(write_file(content)) == EXPECTED_CONLL_CORPUS


def test_default_inputs_are_columns_before_tag_excluding_id_column(write_file):
    assert rb.read_corpus(write_file(CONLL_TEXT), tag=2)[0][0] == ["José", "won"]
    assert rb.read_corpus(write_file("1 a X\n2 b Y\n\n1 c X")) == (
        [["a", "b"], ["c"]],
        [["X", "Y"], ["X"]],
    )


def test_non_utf8_file_is_decoded_explicitly_or_with_warning(write_file):
    path = write_file(CONLL_TEXT.encode("cp1252"))
    assert rb.read_corpus(path, encoding="latin-1") == EXPECTED_CONLL_CORPUS
    with pytest.warns(rb.DataWarning, match="is not UTF-8"):
        rb.read_corpus(path)


def test_non_bio_tag_among_bio_tags_warns_with_line_number(write_file):
    with pytest.warns(rb.DataWarning, match='line 4: "o" is not a BIO'):
        rb.read_corpus(write_file("a B-X\nb I-X\nc O\nd o\n"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a X\nb\n", {}, 'line 2: "b" has 1 column, and line 1 has 2'),
        ("a\tX\nb c\n", {}, "separated by tabs"),
        ("a\tX\n\tY\n", {}, "line 2: column 1 is empty"),
        ("a,X\nb,Y\n", {}, "line 1 has 1 column, so no tags"),
        ("\n# note\n", {}, "has no words"),
        ("a X\n" * 10_001, {}, "line 10,001: a sentence exceeds the limit of 10,000 words"),
        ("a X\n", {"tag": 1}, "must be in different columns"),
        ("a X\n", {"tag": 3}, "no tags in column 3"),
        ("a X\n", {"tag": "upos"}, "as it is not CoNLL-U"),
        ("a X\n", {"encoding": "klingon"}, 'cannot be decoded as "klingon"'),
        (CONLLU_TEXT, {"tag": "pos"}, "one of form, lemma, upos"),
        (CONLLU_TEXT, {"tag": "misc"}, 'has no tags: MISC is "_" on every line'),
        (CONLLU_TEXT.replace("PRON", "_"), {}, 'line 4: UPOS is "_"'),
        (CONLLU_TEXT.replace("\n\n", "\n"), {}, 'line 7: expected the ID 4, got "1"'),
        (CONLLU_TEXT.replace("\tobj", ""), {}, "has 9 columns, and line 2 has 10"),
        (gzip.compress(b"a X\n" * 99)[:-9], {}, "damaged or truncated"),
    ],
    ids=range(16),
)
def test_malformed_corpus_error_reports_line_and_cause(write_file, text, options, message):
    with pytest.raises(rb.DataError, match=re.escape(message)):
        rb.read_corpus(write_file(text), **options)
