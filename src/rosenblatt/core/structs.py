"""The base class of the structs that define a storage format."""

from typing import Any, Self

import msgspec
import numpy as np


class StoredStruct(msgspec.Struct, frozen=True, kw_only=True):
    """Part of a stored document. Each field's name is a key of the format, so it is never renamed.

    A field's default is the value to assume for an older document that lacks the key.
    """

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """Validate the types in `document`, and return it as a struct. Unknown keys are ignored."""
        return msgspec.convert(document, cls, str_keys=True)

    def to_document(self) -> dict[str, Any]:
        """Return the fields as built-in types and arrays, preceded by the tag of a tagged struct."""
        config = self.__struct_config__
        tag = {} if config.tag_field is None else {config.tag_field: config.tag}
        return tag | {key: to_builtins(value) for key, value in msgspec.structs.asdict(self).items()}


def to_builtins(value: Any) -> Any:
    """Return `value` with its structs and NumPy scalars converted to built-in types. Arrays are kept."""
    match value:
        case np.generic():
            return value.item()
        case StoredStruct():
            return value.to_document()
        case dict():
            return {to_builtins(key): to_builtins(item) for key, item in value.items()}
        case list() | tuple():
            return [item if type(item) in (str, float) else to_builtins(item) for item in value]
        case _:
            return value
