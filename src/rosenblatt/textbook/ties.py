"""The tie rule: how a row is classified when its binary score is exactly 0, or two class scores are equal.

A `tie_sign` is the label sign that a binary score of 0 receives, or 0 if a tie is a mistake for every class.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.core.arrays import Floats, Mask

TIE_SIGNS = {"mistake": 0, "step": 1, "negative": -1}


def is_binary_tie_lost(tie_sign: int, label_sign: Any) -> Any:
    """Return whether a tie is a mistake for `label_sign`, a nonzero number or an array of them."""
    return tie_sign * label_sign <= 0


def is_multiclass_tie_lost(tie_sign: int, class_index: int, competing_index: int) -> bool:
    """Return whether a tie is a mistake for `class_index`. Unless `tie_sign` is 0, the lower index wins."""
    return tie_sign == 0 or competing_index < class_index


def mask_binary_mistakes(margins: Floats, label_signs: NDArray[Any] | int, tie_sign: int) -> Mask:
    """Mask the `margins` that are negative or a lost tie. `label_signs` is broadcast along the last axis."""
    is_tie_lost = is_binary_tie_lost(tie_sign, label_signs)
    if np.all(is_tie_lost):
        return margins <= 0
    return np.asarray((margins < 0) | ((margins == 0) & is_tie_lost))


def get_prediction_tie_sign(tie_sign: int) -> int:
    """Return `tie_sign`, or 1 (positive) if it is 0, since a prediction must assign a class to every tie."""
    return tie_sign or 1


def predict_binary(scores: Floats, tie_sign: int) -> NDArray[np.int64]:
    """Return the class index, 0 or 1, of each of the `scores`."""
    is_negative = mask_binary_mistakes(scores, label_signs=1, tie_sign=get_prediction_tie_sign(tie_sign))
    return np.asarray(~is_negative, np.int64)
