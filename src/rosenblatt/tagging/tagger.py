"""`Tagger`: the public class of the sequence tagger. Its learning rule is in structured_perceptron.py."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rosenblatt.core.archive import ModelDocument, write_archive
from rosenblatt.core.pickling import EstimatorPickleMixin, State
from rosenblatt.errors import DataError, DataWarning, suggest_name
from rosenblatt.message_templates import OptionReference
from rosenblatt.tagging.evaluation import TaggerEvaluation, evaluate_tags
from rosenblatt.tagging.sentences import (
    InputToken,
    Tag,
    encode_sentences,
    get_word,
    split_by_sentence,
    validate_sequences,
    validate_tags,
)
from rosenblatt.tagging.serialization import StoredTaggerOptions, StoredTaggerParameters, StoredTagModel
from rosenblatt.tagging.tagger_model import TaggerModel
from rosenblatt.tagging.templates import build_templates
from rosenblatt.utils.files import StrPath
from rosenblatt.utils.text import quote_value
from rosenblatt.utils.validation import check_integer_option, check_option, is_finite_number

if TYPE_CHECKING:
    from rosenblatt.tagging.decoder import ViterbiDecoder
    from rosenblatt.tagging.trainer import TaggerTrainer

Sentences = Iterable[Sequence[InputToken]]
Tags = Iterable[Sequence[Tag]]
type TaggerProgressCallback = Callable[[int, int], None]


@dataclass(eq=False, kw_only=True)
class Tagger(EstimatorPickleMixin):
    """A sequence tagger, trained as an averaged structured perceptron.

    A token is a word, or a tuple of strings with the word first. Tags are strings or integers.
    The class follows scikit-learn's estimator protocol without importing scikit-learn, which takes a second.

    Parameters
    ----------
    max_iter : the number of epochs in `fit`.
    margin : the score by which the gold tag must exceed every other tag to avoid an update.
    dropout : the fraction of features that each training step drops.
    min_rows : the minimum number of distinct sentences in which a word or other feature must occur.
    random_state : the seed for shuffling and dropout.

    >>> from rosenblatt import read_corpus
    >>> tagger = Tagger().fit(*read_corpus("english"))
    >>> tagger.predict([["My", "neighbour", "painted", "the", "fence", "."]])
    [['PRON', 'NOUN', 'VERB', 'DET', 'NOUN', 'PUNCT']]
    """

    __module__ = "rosenblatt"  # Pickles record this module path.
    _public_class_name = "Tagger"
    _converted_attributes = ("read_options_", "_model", "_trainer", "_decoder")

    max_iter: int = 10
    margin: float = 100.0
    dropout: float = 0.2
    min_rows: int = 2
    random_state: int | None = 0

    def __post_init__(self) -> None:
        # The --tag and --columns arguments of `tagger train`, by file format.
        self.read_options_: dict[str, dict[str, str]] = {}
        self._trainer: TaggerTrainer | None = None  # The unaveraged weights of `partial_fit`.

    def fit(self, sentences: Sentences, tags: Tags, progress: TaggerProgressCallback | None = None) -> Self:
        """Train on `sentences` and `tags`, discarding any earlier fit. Call `progress(done, total)` periodically."""
        trainer = self._train_epochs(None, sentences, tags, epoch_count=self.max_iter, progress=progress)
        if trainer.rare_word_fraction > 0.5:
            warnings.warn(
                DataWarning(
                    t"Most words occur in fewer than {self.min_rows} distinct sentences, and were dropped from the "
                    t"vocabulary. For a corpus this small, give {OptionReference('min_rows', 1)}."
                ),
                stacklevel=2,
            )
        self._reset_fit(trainer=None)
        self._model = trainer.build_averaged_model()
        return self

    def partial_fit(self, sentences: Sentences, tags: Tags) -> Self:
        """Continue training for one epoch on `sentences` and `tags`, which may contain new words and tags."""
        trainer = self._trainer
        if trainer is None and "_model" in vars(self):
            trainer = self._create_trainer(self._model)
        trainer = self._train_epochs(trainer, sentences, tags, epoch_count=1, progress=None)
        self._reset_fit(trainer)
        return self

    def predict(self, sentences: Sentences, progress: TaggerProgressCallback | None = None) -> list[list[Any]]:
        """Return a list of predicted tags for each of `sentences`."""
        model = self._model
        sentence_list = validate_sequences(sentences, "sentences")
        tags_by_id = np.array([None, *model.tags], object)
        # The decoder caches a score per distinct string and tag, so more tags or columns need smaller batches.
        batch_size = 2**17 // (max(len(tags_by_id), 16) * model.column_count) + 1
        predicted_tags: list[list[Any]] = []
        for start in range(0, len(sentence_list), batch_size):
            batch = encode_sentences(sentence_list[start : start + batch_size], model.column_count, start_index=start)
            token_tags = tags_by_id[self._decoder.decode(batch)].tolist()
            predicted_tags += split_by_sentence(token_tags, batch.sentence_offsets)
            if progress:
                progress(len(predicted_tags), len(sentence_list))
        return predicted_tags

    def score(self, sentences: Sentences, tags: Tags) -> float:
        """Return the token accuracy on `sentences`, against the gold `tags`."""
        return self.evaluate(sentences, tags).accuracy

    def evaluate(
        self, sentences: Sentences, tags: Tags, progress: TaggerProgressCallback | None = None
    ) -> TaggerEvaluation:
        """Return accuracy, confusions and span metrics. `mask_known_words` defines the out-of-vocabulary words."""
        sentence_list = validate_sequences(sentences, "sentences")
        gold_tags = validate_tags(tags, sentence_list)
        predicted_tags = self.predict(sentence_list, progress)
        vocabulary_mask = self.mask_known_words(map(get_word, chain.from_iterable(sentence_list)))
        return evaluate_tags(gold_tags, predicted_tags, vocabulary_mask)

    def mask_known_words(self, words: Iterable[str]) -> list[bool]:
        """Return whether each of `words` is in the tagger's vocabulary, ignoring case."""
        return self._decoder.mask_known_words(encode_sentences([list(words)], column_count=1))

    @property
    def classes_(self) -> list[Tag]:
        """The tags, most frequent first."""
        return list(self._model.tags)

    @property
    def n_columns_(self) -> int:
        """The number of input columns per token."""
        return self._model.column_count

    def strongest(self, top: int | None = 10) -> dict[Tag, list[tuple[str, float]]]:
        """Return each tag's `top` largest positive weights, or all if None, as (feature description, weight)."""
        return self._model.get_top_features(top)

    def transitions(self) -> dict[Tag | None, dict[Tag | None, float]]:
        """Return the weights of the allowed transitions, by tag and next tag. None is the sentence boundary."""
        return self._model.get_allowed_transitions()

    def save(self, path: StrPath) -> None:
        """Write the tagger to `path`, in a data-only format that `rosenblatt.load` reads."""
        self._check_parameters()
        parameters = StoredTaggerParameters(
            max_iter=self.max_iter,
            margin=self.margin,
            dropout=self.dropout,
            min_rows=self.min_rows,
            random_state=self.random_state,
        )
        options = StoredTaggerOptions(parameters=parameters, reading=self.read_options_)
        document = {"kind": "tagger"} | options.to_document() | StoredTagModel.from_model(self._model).to_document()
        write_archive(path, document, read_tagger)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **parameters: Any) -> Self:
        for name in parameters.keys() - self.get_params():
            hint = suggest_name(name, self.get_params())
            raise DataError(f"Tagger has no parameter {quote_value(name)}.{hint}")
        vars(self).update(parameters)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        return utils.Tags(estimator_type=None, target_tags=utils.TargetTags(required=True))

    def __sklearn_is_fitted__(self) -> bool:
        return self._trainer is not None or "_model" in vars(self)

    @cached_property
    def _model(self) -> TaggerModel:
        if self._trainer is None:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("This Tagger is not fitted yet. Call fit first.")
        return self._trainer.build_averaged_model()

    @cached_property
    def _decoder(self) -> ViterbiDecoder:
        from rosenblatt.tagging.decoder import ViterbiDecoder  # Deferred, because it imports Numba.

        return ViterbiDecoder(self._model)

    def _serialize_fit(self) -> State:
        fit_state: State = {"read_options": self.read_options_}
        if self._trainer is not None:
            from rosenblatt.tagging.trainer_state import serialize_trainer

            fit_state["trainer"] = serialize_trainer(self._trainer)
        elif self.__sklearn_is_fitted__():
            fit_state["model"] = StoredTagModel.from_model(self._model).to_document()
        return fit_state

    def _restore_fit(self, fit_state: State) -> None:
        self.read_options_ = fit_state["read_options"]
        self._trainer = None
        if "trainer" in fit_state:
            from rosenblatt.tagging.trainer_state import deserialize_trainer

            self._trainer = deserialize_trainer(fit_state["trainer"])
        elif "model" in fit_state:
            self._model = StoredTagModel.from_document(fit_state["model"]).to_model()

    def _reset_fit(self, trainer: TaggerTrainer | None) -> None:
        """Replace the trainer, and invalidate the cached model and decoder."""
        for attribute_name in ("_model", "_decoder"):
            vars(self).pop(attribute_name, None)
        self._trainer = trainer

    def _create_trainer(self, model: TaggerModel) -> TaggerTrainer:
        from rosenblatt.tagging.trainer import TaggerTrainer

        self._check_parameters()
        return TaggerTrainer(model, self.random_state)

    def _train_epochs(
        self,
        trainer: TaggerTrainer | None,
        sentences: Sentences,
        tags: Tags,
        epoch_count: int,
        progress: TaggerProgressCallback | None,
    ) -> TaggerTrainer:
        """Validate the input, and return `trainer`, or a new one if it is None, after `epoch_count` epochs."""
        self._check_parameters()
        sentence_list = validate_sequences(sentences, "sentences")
        gold_tags = list(chain.from_iterable(validate_tags(tags, sentence_list)))
        encoded_sentences = encode_sentences(sentence_list, column_count=trainer.column_count if trainer else None)
        if trainer is None:
            trainer = self._create_trainer(TaggerModel(build_templates(encoded_sentences.token_ids.shape[1])))
        # Drop empty sentences, which must not count as training steps.
        encoded_sentences = encoded_sentences._replace(sentence_offsets=np.unique(encoded_sentences.sentence_offsets))
        trainer.train(
            encoded_sentences,
            gold_tags,
            min_rows=self.min_rows,
            epoch_count=epoch_count,
            margin=self.margin,
            dropout=self.dropout,
            progress=progress,
        )
        return trainer

    def _check_parameters(self) -> None:
        check_integer_option("max_iter", self.max_iter, minimum=1)
        check_integer_option("min_rows", self.min_rows, minimum=1)
        is_valid_margin = is_finite_number(self.margin) and 0 <= self.margin <= 1e6
        check_option("margin", self.margin, is_valid_margin, "a number from 0 to 1,000,000")
        is_valid_dropout = is_finite_number(self.dropout) and 0 <= self.dropout < 1
        check_option("dropout", self.dropout, is_valid_dropout, "a number >= 0 and < 1")
        if self.random_state is not None:
            check_integer_option("random_state", self.random_state, minimum=0)


def read_tagger(document: ModelDocument) -> Tagger:
    """Return the tagger in a file's `document`, after validating every shape and index."""
    options = StoredTaggerOptions.from_document(document)
    stored_model = StoredTagModel.from_document(document)
    stored_model.validate()
    tagger = Tagger(
        max_iter=options.parameters.max_iter,
        margin=options.parameters.margin,
        dropout=options.parameters.dropout,
        min_rows=options.parameters.min_rows,
        random_state=options.parameters.random_state,
    )
    tagger.read_options_ = options.reading
    tagger._model = stored_model.to_model()
    return tagger


__test__ = {"Tagger": Tagger}  # doctest skips a class whose `__module__` is another module.
