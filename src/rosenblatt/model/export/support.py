"""The limits of the exports, and the units that their callers must supply."""

from rosenblatt.data.schema.columns import ColumnSpec
from rosenblatt.errors import DataError
from rosenblatt.message_templates import OptionName, OptionReference, join_messages
from rosenblatt.model.trained_model import TrainedModel
from rosenblatt.utils.text import escape_control_characters, format_list


def check_exportable(model: TrainedModel, format_name: str, *, supports_tokens_in_numbers: bool) -> None:
    """Raise one `DataError` that lists everything unsupported in `model`, so that retraining once is enough."""
    model.require_full_model(f"an export to {format_name}")
    if "sparse" in model.roles.values():
        raise DataError(
            f"A model of a LIBSVM file cannot be exported to {format_name}, as its rows have no named "
            "columns. Train on a table, or fit rb.Perceptron to the matrix and use its to_onnx."
        )
    problems = []
    remedies = []
    if kernel := model.predictor.kernel:
        problems.append(f"the {kernel.name} kernel")
        remedies.append(t"without {OptionName('kernel')}")
    if text_columns := [column.name for column in model.schema.columns if column.type.is_text]:
        problems.append(f"the text in {format_list(text_columns)}")
    if list_columns := [column.name for column in model.schema.columns if column.type.is_list]:
        problems.append(f"the lists in {format_list(list_columns)}")
    token_columns = [
        column.name
        for column in model.schema.used_columns
        if column.special_tokens and (column.type.is_date or not supports_tokens_in_numbers)
    ]
    if token_columns:
        problems.append(f"the words among the values of {format_list(token_columns)}")
    if unsupported_columns := text_columns + list_columns + token_columns:
        remedies.append(t"with {OptionReference('ignore', ','.join(unsupported_columns))}")
    if problems:
        raise DataError(
            t"An export to {format_name} cannot express {' or '.join(problems)}. "
            t"Train again {join_messages(' and ', remedies)}."
        )


def describe_numeric_unit(column: ColumnSpec) -> str:
    """Return the unit in which an export expects the values of `column`, or "" if training saw no unit."""
    if column.time_unit:
        return f"in {column.time_unit}"
    if column.is_percent_fraction:
        return "as a fraction: 0.25 for 25%"
    if column.unit == "%":
        return "in percent: 25 for 25%"
    if column.bare_limit and column.type.is_number:
        return f"in {column.unit}, as text such as 32{column.unit}"
    unit = f"in {escape_control_characters(column.unit)}" if column.display_unit else ""
    return f"{unit} in full: 1500000 for 1.5M".strip() if column.has_magnitude_suffixes else unit
