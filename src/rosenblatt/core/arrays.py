"""Array type aliases and indexing helpers that the learners share."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Reals = NDArray[np.floating]  # float32 or float64
type Integers = NDArray[np.integer]
type Mask = NDArray[np.bool_]
type Labels = NDArray[np.generic]

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    type Matrix = Reals | csr_array
else:
    Matrix = Any  # Annotations are evaluated when a model file is read, and SciPy is slow to import.

# (X, class_indices) or (X, class_indices, sample_weights). Class indices start at 0.
type LabeledBlock = tuple[Matrix, Integers] | tuple[Matrix, Integers, Floats | None]


def sum_by_index(indices: Integers, values: NDArray[Any] | None = None, size: int = 0) -> Floats:
    """Return the sum of `values` for each index, or the counts if `values` is None. `size` is the minimum length."""
    return np.bincount(indices, values, size).astype(np.float64, copy=False)


def find_first_occurrences(keys: Integers) -> Integers:
    """Return, for each entry of `keys`, the index of the first entry with the same key."""
    _, first_indices, key_indices = np.unique(keys, return_index=True, return_inverse=True)
    return first_indices[key_indices]
