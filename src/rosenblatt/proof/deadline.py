"""A cooperative time limit, which every long-running step checks."""

from numbers import Real
from time import monotonic

from rosenblatt.errors import DataError


class DeadlineExceededError(TimeoutError):
    """The time limit has passed."""


class Deadline:
    """A deadline `time_limit` seconds from now. None means no limit."""

    def __init__(self, time_limit: float | None) -> None:
        limit_seconds = float("inf") if time_limit is None else time_limit
        if not isinstance(limit_seconds, int | float | Real) or not limit_seconds >= 0:
            raise DataError(f"The time limit must be 0 or more seconds, not {time_limit!r}.")
        self._end_time: float = monotonic() + float(limit_seconds)

    @property
    def remaining_seconds(self) -> float:
        return max(self._end_time - monotonic(), 0.0)

    def check(self) -> None:
        """Raise DeadlineExceededError if the deadline has passed."""
        if monotonic() >= self._end_time:
            raise DeadlineExceededError("The time limit passed before the answer was found.")
