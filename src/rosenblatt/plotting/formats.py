"""The file formats of plots, diagrams and animations. Commands validate them before doing any work."""

from pathlib import Path

from rosenblatt.errors import DataError
from rosenblatt.utils.files import StrPath

PLOT_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
DIAGRAM_FORMATS = ("svg", "png", "pdf", "dot", "gv")
ANIMATION_FORMATS = ("gif", "html")


def get_file_format(path: StrPath, formats: tuple[str, ...]) -> str:
    """Return the lowercase extension of `path`, or raise DataError if it is not one of `formats`."""
    extension = Path(path).suffix.lower().removeprefix(".")
    if extension not in formats:
        extensions = ", ".join(f".{name}" for name in formats)
        raise DataError(f"{path}: that format cannot be written. Use one of these extensions: {extensions}")
    return extension
