"""The base class of dense and sparse features."""

from rosenblatt.data.schema.columns import COLUMN_TYPES, ColumnType


class ColumnFeature:
    """A feature that is derived from columns of one type."""

    @property
    def role(self) -> str:
        """The role of the source columns."""
        raise NotImplementedError

    @property
    def type(self) -> ColumnType:
        return COLUMN_TYPES[self.role]
