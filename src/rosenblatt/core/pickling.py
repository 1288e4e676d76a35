"""The versioned state with which public classes are pickled.

A state holds only built-in types and NumPy or SciPy arrays, under explicit keys. Internal classes and their
attributes can therefore be renamed without invalidating a pickle.
"""

from typing import Any, ClassVar

from rosenblatt.errors import DataError

STATE_VERSION = 1

type State = dict[str, Any]


def create_state(entries: State) -> State:
    """Return `entries` with the current state version."""
    return {"state_version": STATE_VERSION, **entries}


def upgrade_state(state: State, class_name: str) -> State:
    """Return the unpickled `state` of the public class `class_name` in the current version."""
    if "state_version" not in state:
        from rosenblatt.core.legacy_pickles import convert_legacy_state

        return convert_legacy_state(state, class_name)
    if state["state_version"] > STATE_VERSION:
        raise DataError(
            f"This pickled {class_name} has state version {state['state_version']}, and this rosenblatt reads up "
            f"to {STATE_VERSION}. Upgrade rosenblatt to load it."
        )
    return state


class EstimatorPickleMixin:
    """Pickles an estimator's public attributes by name, and its private ones through an explicit conversion.

    Attributes that a subclass or scikit-learn adds are pickled as they are.
    """

    _public_class_name: ClassVar[str]
    _converted_attributes: ClassVar[tuple[str, ...]]  # Cache attributes, and those that `_serialize_fit` converts.

    def _serialize_fit(self) -> State:
        """Return the `_converted_attributes` that are set, as built-in types and arrays."""
        raise NotImplementedError

    def _restore_fit(self, fit_state: State) -> None:
        """Set the `_converted_attributes` from the result of `_serialize_fit`."""
        raise NotImplementedError

    def __getstate__(self) -> State:
        fit_state = self._serialize_fit()
        attributes = {name: value for name, value in vars(self).items() if name not in self._converted_attributes}
        return create_state({"attributes": attributes, "fit": fit_state})

    def __setstate__(self, state: State) -> None:
        state = upgrade_state(state, self._public_class_name)
        vars(self).update(state["attributes"])
        self._restore_fit(state["fit"])
