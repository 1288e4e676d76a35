"""`rosenblatt show`: print a saved model as a scorecard."""

from typing import Annotated

import typer

from rosenblatt.cli import options, tagger
from rosenblatt.reporting.terminal import print_json

_DEFAULT_TAGGER_WEIGHT_COUNT = 5


def show_model(
    model_file: options.ModelFileArgument,
    top: Annotated[
        int | None,
        typer.Option(min=0, help="The maximum number of lines for a column; 0 is all. Default: all but words."),
    ] = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print a saved model as a scorecard, in the data's names and units."""
    from rosenblatt.model.loading import load

    model = load(model_file)
    if not hasattr(model, "predictor"):  # A tagger. Testing for `Model` would import the table pipeline.
        tagger.print_tagger_weights(model, _DEFAULT_TAGGER_WEIGHT_COUNT if top is None else top, as_json)
        return
    from rosenblatt.reporting.model_listing import print_model, serialize_model_listing

    if as_json:
        print_json(serialize_model_listing(model))
    else:
        print_model(model, top)
