"""`rosenblatt tagger`: train, evaluate, apply and inspect a sequence tagger."""

import gzip
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

import typer

from rosenblatt.cli import options
from rosenblatt.errors import DataError
from rosenblatt.reporting.terminal import (
    print_compilation_note,
    print_json,
    print_line,
    print_note,
    print_table,
    print_warnings_as_notes,
    report_saved_files,
    show_progress_bar,
)
from rosenblatt.utils.files import write_atomically
from rosenblatt.utils.output_kinds import OutputKind
from rosenblatt.utils.text import escape_control_characters, format_list, pluralize, quote_value

if TYPE_CHECKING:
    from rosenblatt.tagging.corpus import ConllCorpus
    from rosenblatt.tagging.evaluation import SpanCounts, TaggerEvaluation
    from rosenblatt.tagging.tagger import Tagger

app = typer.Typer(
    help="Tag the words of sentences, as with parts of speech or named entities.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

CorpusArgument = Annotated[
    str,
    typer.Argument(metavar="FILE", help="A file, - for standard input, or the sample, english."),
]
TaggerFileArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by tagger train.")]
TagColumnOption = Annotated[
    str | None,
    typer.Option("--tag", metavar="COL", help="The tag column: a position from 1, or a CoNLL-U field name."),
]
InputColumnsOption = Annotated[str | None, typer.Option(metavar="COL,COL", help="The input columns, the word first.")]
EncodingOption = Annotated[str | None, typer.Option(metavar="NAME", help="The text encoding, such as latin-1.")]
_MAX_PRINTED_CONFUSIONS = 5


class _TaggedSentences(NamedTuple):
    sentences: list[Any]
    tags: list[Any]

    def select(self, mask: list[bool]) -> Self:
        return self._replace(sentences=list(compress(self.sentences, mask)), tags=list(compress(self.tags, mask)))


@app.command("train")
def train_tagger(
    corpus_path: CorpusArgument,
    output: Annotated[Path | None, options.make_output_option("MODEL", "Save the tagger.")] = None,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Evaluate on this file, instead of a held-out split.")
    ] = None,
    tag: TagColumnOption = None,
    columns: InputColumnsOption = None,
    min_rows: Annotated[
        int, typer.Option(min=1, metavar="N", help="Drop words that occur in fewer than N distinct sentences.")
    ] = 2,
    max_iter: Annotated[int, typer.Option(min=1, metavar="N", help="The number of epochs.")] = 10,
    encoding: EncodingOption = None,
    seed: options.SeedOption = 0,
    as_json: options.JsonOption = False,
) -> None:
    """Train a tagger on a CoNLL-U or CoNLL file, and evaluate it."""
    options.check_output_paths([(output, OutputKind.TAGGER)], filter(None, [corpus_path, test]))

    from rosenblatt.tagging.corpus import ConllCorpus, read_decoded_text
    from rosenblatt.tagging.evaluation import evaluate_test_sentences, select_test_sentences
    from rosenblatt.tagging.tagger import Tagger

    tagger = Tagger(max_iter=max_iter, min_rows=min_rows, random_state=seed)
    with _report_progress() as update_progress:
        corpus = ConllCorpus(read_decoded_text(corpus_path, encoding))
        corpus.select_columns(tag, columns)
        column_options = {"tag": tag, "columns": columns}
        tagger.read_options_[corpus.format_name] = {name: value for name, value in column_options.items() if value}
        dataset = _TaggedSentences(corpus.read_tokens(), corpus.read_tags())
        tag_set = sorted(set(chain(*dataset.tags)))
        tag_column_name = corpus.get_column_name(corpus.tag_column)
        if len(tag_set) < 2:
            raise DataError(
                f"{corpus.source} has only the tag {quote_value(tag_set[0])} in {tag_column_name}, and training "
                "needs at least two. If the tags are in another column, select it with --tag."
            )

        if test:
            test_corpus = ConllCorpus(read_decoded_text(test, encoding))
            _select_columns(test_corpus, tagger, input_count=len(corpus.input_columns))
            train_set = dataset
            test_set = _read_test_set(test_corpus, tag_set)
        else:
            test_mask = select_test_sentences(dataset.sentences)
            train_set = dataset.select([not is_test for is_test in test_mask])
            test_set = dataset.select(test_mask)

        tagger.fit(*train_set, progress=partial(update_progress, "Training"))
        evaluation = None
        if test_set.sentences:
            evaluation = evaluate_test_sentences(tagger.predict, train_set.sentences, *test_set)
        if output:
            if len(train_set.sentences) < len(dataset.sentences):
                tagger.fit(*dataset, progress=partial(update_progress, "Training on all sentences"))
            tagger.save(output)

    sentence_count = len(dataset.sentences)
    word_count = sum(map(len, dataset.sentences))
    if as_json:
        metrics = _serialize_evaluation(evaluation) if evaluation else {}
        print_json({"trained_on": {"sentences": sentence_count, "words": word_count, "tags": tag_set}} | metrics)
    else:
        sentences_text = pluralize(sentence_count, "sentence")
        input_names = ", ".join(map(corpus.get_column_name, corpus.input_columns))
        print_line(f"Read {sentences_text} ({pluralize(word_count, 'word')}) of {corpus.source}.")
        print_line(f"Inputs: {input_names}. Tags: {len(tag_set):,} in {tag_column_name}.")
        if evaluation is None:
            print_line("Nothing was tested, as there are fewer than 10 distinct sentences. Give a file with --test.")
        else:
            holdout_description = f"held out, for a tagger trained on the other {len(train_set.sentences):,}"
            test_description = f"of {test}" if test else holdout_description
            _print_evaluation(evaluation, test_description, oov_description="not seen in training")
        if output:
            print_line(f"The saved tagger was trained on all {sentences_text}.")
    report_saved_files(output)


@app.command("evaluate")
def evaluate_tagger(
    model_file: TaggerFileArgument,
    corpus_path: CorpusArgument,
    tag: TagColumnOption = None,
    columns: InputColumnsOption = None,
    encoding: EncodingOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Evaluate a saved tagger on a CoNLL-U or CoNLL file."""
    tagger = _load_tagger(model_file)

    from rosenblatt.tagging.corpus import ConllCorpus, read_decoded_text

    with _report_progress() as update_progress:
        corpus = ConllCorpus(read_decoded_text(corpus_path, encoding))
        _select_columns(corpus, tagger, input_count=tagger.n_columns_, tag=tag, columns=columns)
        test_set = _read_test_set(corpus, tagger.classes_)
        evaluation = tagger.evaluate(*test_set, progress=partial(update_progress, "Tagging"))
    if as_json:
        print_json(_serialize_evaluation(evaluation))
    else:
        _print_evaluation(evaluation, f"of {corpus.source}", oov_description="out of vocabulary")


@app.command("tag")
def tag_file(
    model_file: TaggerFileArgument,
    corpus_path: CorpusArgument,
    output: Annotated[Path | None, options.make_output_option("FILE", "Write to this file.")] = None,
    input_format: Annotated[
        Literal["conll", "text", "words"] | None,
        typer.Option(
            "--format",
            help="conll has one word per line, and the others one sentence. words is tokenized at "
            "whitespace only. Default: conll or text, detected from the file.",
        ),
    ] = None,
    tag: TagColumnOption = None,
    columns: InputColumnsOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Tag a CoNLL-U or CoNLL file, or plain text."""
    options.check_output_paths([(output, OutputKind.TAGGED_TEXT)], [model_file, corpus_path])
    tagger = _load_tagger(model_file)

    from rosenblatt.tagging.corpus import ConllCorpus, read_decoded_text
    from rosenblatt.tagging.tokenization import is_raw_text, tokenize_lines

    with _report_progress() as update_progress:
        text = read_decoded_text(corpus_path, encoding)
        on_progress = partial(update_progress, "Tagging")
        if input_format is None:
            requires_columns = tag or columns or tagger.n_columns_ > 1
            input_format = "conll" if requires_columns or not is_raw_text(text, tagger.classes_) else "text"
        if input_format == "conll":
            corpus = ConllCorpus(text)
            _select_columns(corpus, tagger, input_count=tagger.n_columns_, tag=tag, columns=columns)
            lines = corpus.format_tagged_lines(tagger.predict(corpus.read_tokens(), on_progress))
        elif tagger.n_columns_ > 1:
            raise DataError(f"{model_file} needs {tagger.n_columns_} columns, and text has one.")
        else:
            sentences = tokenize_lines(text, None if input_format == "words" else tagger.mask_known_words)
            lines = []
            for words, tags in zip(sentences, tagger.predict(sentences, on_progress), strict=True):
                lines.extend(map("{}\t{}\n".format, words, tags, strict=True))
                lines.append("\n")
    _write_tagged_lines(lines, text.encoding, output)


@app.command("show")
def show_tagger(
    model_file: TaggerFileArgument,
    top: Annotated[int, typer.Option(min=0, help="The number of weights to list per tag; 0 lists all.")] = 5,
    as_json: options.JsonOption = False,
) -> None:
    """Print each tag's highest-weighted features and transitions."""
    print_tagger_weights(_load_tagger(model_file), top, as_json)


def print_tagger_weights(tagger: Tagger, top: int, as_json: bool) -> None:
    """Print each tag's `top` highest-weighted features and transitions, or all if `top` is 0."""
    top_features = tagger.strongest(top or None)
    transitions = tagger.transitions()
    if as_json:
        transition_rows = [
            [tag, next_tag, weight]
            for tag, successors in transitions.items()
            for next_tag, weight in successors.items()
        ]
        print_json({"tags": tagger.classes_, "features": top_features, "transitions": transition_rows})
        return
    print_line(f"A tagger of {pluralize(len(top_features), 'tag')}.")
    print_line("A sentence gets the tags whose features and transitions have the highest sum of weights.")
    print_line("In a shape, X stands for capitals, x for other letters and 9 for digits.")
    for tag, successors in transitions.items():
        features = [] if tag is None else top_features[tag]
        rows = [(f"{weight:+.1f}", f"{tag} if {description}") for description, weight in features]
        for next_tag in sorted(successors, key=successors.__getitem__, reverse=True)[: top or None]:
            rows.append((f"{successors[next_tag]:+.1f}", f"{tag or 'the start'}, then {next_tag or 'the end'}"))
        print_line()
        print_table(rows, left_aligned_columns=(1,))


@contextmanager
def _report_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a progress callback. In the block, warnings and the first JIT compilation are printed as notes."""
    from rosenblatt.perceptron.jit.compiler import on_first_compile

    with print_warnings_as_notes(), on_first_compile(print_compilation_note), show_progress_bar() as update_progress:
        yield update_progress


def _load_tagger(path: Path) -> Tagger:
    """Load the tagger at `path`, with its tags as strings, so that they compare equal to a corpus file's."""
    from rosenblatt.core.archive import ModelDocument, read_archive
    from rosenblatt.tagging.tagger import read_tagger

    def read_document(document: ModelDocument) -> Tagger:
        if document["kind"] != "tagger":
            raise DataError(
                f"{path} is a model of a table, not a tagger. Use it with rosenblatt predict, or "
                "create a tagger with rosenblatt tagger train."
            )
        return read_tagger(document | {"tags": list(map(str, document["tags"]))})

    return read_archive(path, read_document)


def _select_columns(
    corpus: ConllCorpus, tagger: Tagger, input_count: int, tag: str | None = None, columns: str | None = None
) -> None:
    """Select the columns of `corpus`. `tag` and `columns` default to those used in training on the same format."""
    training_options = tagger.read_options_.get(corpus.format_name, {})
    corpus.select_columns(tag or training_options.get("tag"), columns or training_options.get("columns"), input_count)


def _read_test_set(corpus: ConllCorpus, training_tags: list[Any]) -> _TaggedSentences:
    """Read `corpus`, and report the tags that are not in `training_tags`. It is an error if none is."""
    tags = corpus.read_tags()
    tag_set = set(chain(*tags))
    if unseen_tags := sorted(tag_set.difference(training_tags)):
        column_name = corpus.get_column_name(corpus.tag_column)
        message = (
            f"{corpus.source} has tags in {column_name} that were not seen in training: {format_list(unseen_tags)}."
        )
        if len(unseen_tags) == len(tag_set):
            raise DataError(f"{message} If that is the wrong column, select another with --tag.")
        print_note(f"{message} They count as errors.")
    return _TaggedSentences(corpus.read_tokens(), tags)


def _write_tagged_lines(lines: list[str], encoding: str, output_path: Path | None) -> None:
    """Write `lines` in `encoding` to `output_path` or standard output. A terminal gets escaped text instead."""
    if output_path is None and sys.stdout.isatty():
        for line in lines:
            print(*map(escape_control_characters, line.rstrip("\r\n").split("\t")), sep="\t")
        return
    try:
        content = "".join(lines).encode(encoding)
    except UnicodeError:
        raise DataError(f"The tags cannot be encoded in {encoding}. Convert the input file to UTF-8.") from None
    if output_path is None:
        sys.stdout.buffer.write(content)
    else:
        with write_atomically(output_path, OutputKind.TAGGED_TEXT) as file:
            file.write(gzip.compress(content, mtime=0) if output_path.suffix == ".gz" else content)
    report_saved_files(output_path)


def _print_evaluation(evaluation: TaggerEvaluation, test_description: str, oov_description: str) -> None:
    """Print the metrics. The descriptions qualify the test sentences and their out-of-vocabulary words."""
    test_size = f"{pluralize(evaluation.words, 'word')} in {pluralize(evaluation.sentences, 'sentence')}"
    print_line(f"Accuracy {evaluation.accuracy:.2%} on {test_size} {test_description}.")
    if evaluation.unseen_accuracy is not None:
        oov_size = pluralize(evaluation.unseen_words, "test word")
        print_line(f"Accuracy {evaluation.unseen_accuracy:.2%} on the {oov_size} {oov_description}.")
    if evaluation.spans:
        print_line("Spans, by exact match of type and boundaries:")
        rows = [["", "spans", "precision", "recall", "F1"]]
        for span_type, counts in [*evaluation.span_types.items(), ("all types", evaluation.spans)]:
            percentages = [f"{metric:.1%}" for metric in _get_span_metrics(counts).values()]
            rows.append([span_type, f"{counts.gold_count:,}", *percentages])
        print_table(rows)
    if evaluation.confusions:
        print_line("Most frequent confusions:")
        confusions = evaluation.confusions[:_MAX_PRINTED_CONFUSIONS]
        rows = [[f"{count:,}", f"{gold} tagged as {predicted}"] for gold, predicted, count in confusions]
        print_table(rows, left_aligned_columns=(1,))


def _get_span_metrics(counts: SpanCounts) -> dict[str, float]:
    return {"precision": counts.precision, "recall": counts.recall, "f1": counts.f1}


def _serialize_evaluation(evaluation: TaggerEvaluation) -> dict[str, Any]:
    field_names = ("sentences", "words", "accuracy", "unseen_words", "unseen_accuracy")
    document = {name: getattr(evaluation, name) for name in field_names}
    if evaluation.spans:
        document |= _get_span_metrics(evaluation.spans)
        document["span_types"] = {
            span_type: {"spans": counts.gold_count} | _get_span_metrics(counts)
            for span_type, counts in evaluation.span_types.items()
        }
    document["confusions"] = [
        {"tag": gold, "predicted": predicted, "count": count} for gold, predicted, count in evaluation.confusions
    ]
    return document
