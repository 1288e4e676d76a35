"""The options that select the label, the feature columns and their roles, and their resolution against a table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from rosenblatt.data.name_lookup import NameResolver
from rosenblatt.data.schema.columns import COLUMN_TYPES, ColumnRole
from rosenblatt.data.table import ExpectedLayout, ReadOptions, SourceTable
from rosenblatt.errors import DataError
from rosenblatt.utils.text import quote_value

type ColumnReferences = str | Iterable[str | int]


@dataclass(frozen=True)
class ColumnSelection:
    """The user's column options. A column is referenced by name or by 1-based position."""

    target: str | int | None = None
    columns: ColumnReferences | None = None  # if set, all other columns are excluded
    roles: Mapping[ColumnRole, ColumnReferences] = field(default_factory=dict)
    auxiliary_columns: tuple[str | int, ...] = ()  # non-feature columns, such as weights; not cast
    positive: str | float | None = None  # the positive class, which is ordered last

    @property
    def expected_layout(self) -> ExpectedLayout:
        """The layout that a reader can expect: a header that contains the label's name."""
        return ExpectedLayout((self.target,) if isinstance(self.target, str) else ())

    def resolve(self, table: SourceTable) -> tuple[str, dict[str, ColumnRole]]:
        """Return the name of the label column, and the explicit role of each column that has one."""
        if not table.layout.column_names:
            raise DataError(f"{table.source} has no columns.")
        resolver = NameResolver(table.layout.column_names, table.source)
        target = table.layout.column_names[-1] if self.target is None else resolver.find(self.target)
        explicit_roles: dict[str, ColumnRole] = {}
        for role, references in self.roles.items():
            for name in resolver.find_all(references):
                if name == target or explicit_roles.setdefault(name, role) != role:
                    conflicting_use = "the label" if name == target else explicit_roles[name]
                    raise DataError(
                        f"The column {quote_value(name)} cannot be both {conflicting_use} and {role}. Choose one."
                    )
        for name in map(resolver.find, self.auxiliary_columns):
            if name == target:
                raise DataError(f"The column {quote_value(name)} is the label. Choose another.")
            explicit_roles[name] = "left out"
        if self.columns is not None:
            unselected_names = set(table.layout.column_names) - {target, *resolver.find_all(self.columns)}
            explicit_roles |= dict.fromkeys(unselected_names, "left out")
        return target, explicit_roles


def get_verbatim_columns(explicit_roles: Mapping[str, ColumnRole]) -> set[str]:
    """Return the columns whose cells must remain strings even if they look like numbers."""
    return {name for name, role in explicit_roles.items() if not COLUMN_TYPES[role].is_number}


def get_exact_columns(read_options: ReadOptions, table: SourceTable) -> set[str]:
    """Return the columns that the `exact` option or the file marks to be read without normalization."""
    requested_names = (
        NameResolver(table.layout.column_names, table.source).find_all(read_options.exact) if read_options.exact else ()
    )
    return {*requested_names, *table.exact_columns}
