import gzip
import io
import json
import sys
from itertools import chain, compress
from pathlib import Path

import pytest

import rosenblatt as rb


@pytest.fixture(scope="module")
def english_corpus():
    return rb.read_corpus("english")


@pytest.fixture(scope="module")
def model_path(english_corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("tagger") / "english.model"
    rb.Tagger().fit(*english_corpus).save(path)
    return path


def format_corpus(line_template, sentences, tag_sequences):
    """Return CoNLL text, formatting each token's line with `line_template`."""
    lines = []
    for words, tags in zip(sentences, tag_sequences, strict=True):
        for token_id, (word, tag) in enumerate(zip(words, tags, strict=True), 1):
            entity_tag = "B-NAME" if tag == "PROPN" else "O"
            lines.append(line_template.format(id=token_id, word=word, tag=tag, lower=tag.lower(), name=entity_tag))
        lines.append("")
    return "".join(f"{line}\n" for line in lines)


def test_train_evaluates_on_every_tenth_sentence_and_saves_full_refit(run_cli, english_corpus, model_path, tmp_path):
    result = json.loads(run_cli("tagger", "train", "english", "--json", "-o", tmp_path / "new").out)
    train_sentences, train_tags = ([item for i, item in enumerate(items) if i % 10 != 9] for items in english_corpus)
    test_sentences, test_tags = (items[9::10] for items in english_corpus)
    predicted_tags = rb.Tagger().fit(train_sentences, train_tags).predict(test_sentences)
    is_correct = [gold == predicted for gold, predicted in zip(chain(*test_tags), chain(*predicted_tags), strict=True)]
    vocabulary = set(chain(*train_sentences))
    is_oov_correct = list(compress(is_correct, (word not in vocabulary for word in chain(*test_sentences))))
    assert result["accuracy"] == pytest.approx(sum(is_correct) / len(is_correct))
    assert result["unseen_accuracy"] == pytest.approx(sum(is_oov_correct) / len(is_oov_correct))
    assert "f1" not in result
    assert rb.load(tmp_path / "new").strongest() == rb.load(model_path).strongest()


def test_span_corpus_reports_span_metrics_and_uses_middle_column_as_input(
    run_cli, english_corpus, write_file, tmp_path
):
    input_path = write_file(format_corpus("{word} {tag} {name}", *english_corpus))
    saved_path = tmp_path / "names"
    assert "Inputs: column 1, column 2." in run_cli("tagger", "train", input_path, "-o", saved_path).out
    result = json.loads(run_cli("tagger", "evaluate", saved_path, input_path, "--json").out)
    assert (result["f1"], result["precision"], result["recall"]) == (1, 1, 1)
    assert result["span_types"]["NAME"]["spans"] == list(chain(*english_corpus[1])).count("PROPN")
    assert run_cli("tagger", "tag", saved_path, write_file("Oslo PROPN\nis AUX\n")).out == (
        "Oslo PROPN B-NAME\nis AUX O\n"
    )
    assert "no inputs in column 2" in run_cli("tagger", "tag", saved_path, write_file("Oslo\n")).err


def test_evaluate_and_tag_reuse_tag_column_from_training(run_cli, english_corpus, write_file, tmp_path):
    line_template = "{id}\t{word}\t_\t{tag}\t{lower}\t_\t_\t_\t_\t_"
    saved_path = tmp_path / "xpos"
    input_path = write_file(format_corpus(line_template, *english_corpus))
    train_result = run_cli(
        "tagger", "train", input_path, "--tag", "xpos", "--test", input_path, "-o", saved_path, "--json"
    )
    evaluate_result = run_cli("tagger", "evaluate", saved_path, input_path, "--json")
    assert json.loads(train_result.out)["accuracy"] == json.loads(evaluate_result.out)["accuracy"] > 0.9
    first_examples = english_corpus[0][:2], english_corpus[1][:2]
    untagged_path = write_file(format_corpus(line_template.replace("{lower}", "_"), *first_examples))
    assert run_cli("tagger", "tag", saved_path, untagged_path).out == format_corpus(line_template, *first_examples)


@pytest.mark.parametrize(
    "pattern",
    [
        "# text = The dog\r\n1-2\tThedog" + "\t_" * 8 + "\r\n1\tThe\tthé\t{}\tx\t_\t2\tdet\t_\t_\r\n"
        "1.1\tbig\t_\tADJ" + "\t_" * 6 + "\r\n2\tdog\tdog\t{}\t_\t_\t0\troot\t_\t_\r\n\r\n\r\n",
        "-DOCSTART- O\n\n  The   é {}  \ndog y {}",
        "The\té\t{}\t\ndog\t\t {} \n\t\n",
    ],
    ids=["conllu", "spaces", "tabs"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tag_changes_only_the_tag_column(run_cli, model_path, write_file, tmp_path, pattern, encoding):
    input_path = write_file(pattern.format("_", "VERB").encode(encoding))
    assert run_cli("tagger", "tag", model_path, input_path, "-o", tmp_path / "out").status == 0
    assert (tmp_path / "out").read_bytes() == pattern.format("DET", "NOUN").encode(encoding)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ('"The dog barks..."\n\nU.S.-made (3.5)!', [], '" The dog barks ... "|U.S.-made ( 3.5 ) !'),
        ("The dog barks.\n", ["--format", "words"], "The dog barks."),
        ("Dogs bark\nCats sleep\n", [], "Dogs bark|Cats sleep"),
        ("# is a sign\n", [], "# is a sign"),
        ("The\ndog\n\nHello\n", [], "The dog|Hello"),
        ("The\ndog\n", ["--format", "text"], "The|dog"),
    ],
)
def test_tag_detects_format_and_tokenizes_text(run_cli, model_path, write_file, text, options, words):
    sentences, tags = rb.read_corpus(write_file(run_cli("tagger", "tag", model_path, write_file(text), *options).out))
    assert sentences == [sentence.split() for sentence in words.split("|")]
    assert tags == rb.load(model_path).predict(sentences)


def test_tokenization_follows_training_vocabulary(run_cli, write_file, tmp_path):
    words = ["Mr.", "n't", "'s", "l'", "o'clock", "'clock"]
    rb.Tagger(min_rows=1).fit([words], [list("ABABAB")]).save(tmp_path / "model")
    stdout = run_cli("tagger", "tag", tmp_path / "model", write_file("Mr. O'Neil's l'eau isn’t o'clock.")).out
    assert stdout.split()[::2] == ["Mr.", "O'Neil", "'s", "l'", "eau", "is", "n’t", "o'clock", "."]


def test_tag_compresses_output_with_gz_extension(run_cli, model_path, write_file, tmp_path):
    run_cli("tagger", "tag", model_path, write_file("The dog\n"), "-o", tmp_path / "out.gz")
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == b"The\tDET\ndog\tNOUN\n\n"


def test_ambiguous_format_suggests_conll_option(run_cli, model_path, write_file):
    input_path = write_file("The DT\ndog NN\nbarks VBZ\n")
    assert "--format conll" in run_cli("tagger", "tag", model_path, input_path).err
    assert run_cli("tagger", "tag", model_path, input_path, "--format", "conll").out.startswith("The DET\ndog NOUN")


def test_tag_escapes_control_characters_on_terminal(run_cli, model_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"The \x1b[31mdog\n")))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run_cli("tagger", "tag", model_path, "-").out.startswith("The\tDET\n\\x1b[31mdog\t")


def test_show_prints_feature_descriptions_and_transitions(run_cli, model_path):
    stdout = run_cli("tagger", "show", model_path).out
    assert 'ADV if word ends in "ly"' in stdout
    assert "DET, then NOUN" in stdout
    assert json.loads(run_cli("tagger", "show", model_path, "--json").out)["features"]["ADV"][0][1] > 0


def test_train_skips_evaluation_on_tiny_corpus(run_cli, write_file):
    result = run_cli("tagger", "train", write_file("Dogs N\nbark V\n"))
    assert "Nothing was tested" in result.out
    assert "--min-rows 1" in result.err


def test_invalid_usage_reports_cause(run_cli, model_path, write_file, tmp_path):
    input_path = write_file("The B-X\ndog B-X\n", "corpus.model")
    table_model_path = Path(__file__).parents[1] / "model" / "saved" / "1-linear.model"
    for arguments, message in [
        (["train", input_path], 'has only the tag "B-X" in column 2'),
        (["train", input_path, "-o", input_path], "already an input"),
        (["evaluate", model_path, input_path], "that were not seen in training"),
        (["evaluate", model_path, input_path, "--columns", "1,2"], "expects 1 input column, got 2"),
        (["evaluate", input_path, input_path], "is not a rosenblatt model"),
        (["tag", table_model_path, input_path], "is a model of a table, not a tagger"),
        (["tag", model_path, tmp_path / "absent"], "absent"),
    ]:
        result = run_cli("tagger", *arguments)
        assert (result.status, message in result.err) == (1, True), result.err
