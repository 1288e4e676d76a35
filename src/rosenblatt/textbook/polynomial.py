"""Explicit feature map of the polynomial kernel (1 + x·x′)ᴺ.

The kernel is a sum of terms such as 2·(x₁x₂)(x₁′x₂′). So the kernel perceptron equals the linear one on the monomials
of degree up to N, with each monomial's learning rate multiplied by its multinomial coefficient.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement
from math import comb, factorial, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rosenblatt.errors import DataError
from rosenblatt.logic.decimals import as_floats, to_fraction
from rosenblatt.message_templates import OptionReference

_MAX_CELL_COUNT = 10**8
_MAX_MONOMIAL_COUNT = 5_000
_MAX_EXACT_CELL_COUNT = 50_000  # Fractions are slow, so a larger matrix is multiplied in floats.
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def expand_polynomial_features(X: NDArray[Any], degree: int | None) -> NDArray[Any]:
    """Return each row's monomials of degree 1 to `degree`, or `X` itself if `degree` is None."""
    if degree is None:
        return X
    row_count, feature_count = X.shape
    monomial_count = comb(feature_count + degree, degree) - 1
    cell_count = row_count * monomial_count
    if monomial_count > _MAX_MONOMIAL_COUNT or cell_count > _MAX_CELL_COUNT:
        raise DataError(
            t"{OptionReference('degree', degree)} makes {monomial_count:,} terms for each of {row_count:,} rows. The "
            t"limit is {_MAX_MONOMIAL_COUNT:,} terms and {_MAX_CELL_COUNT:,} values. Use KernelPerceptron."
        )
    X = np.asarray(np.frompyfunc(to_fraction, 1, 1)(X)) if cell_count <= _MAX_EXACT_CELL_COUNT else as_floats(X)
    with np.errstate(over="ignore"):  # `build_problem` rejects a product that overflows.
        return np.column_stack([X[:, monomial].prod(axis=1) for monomial in _list_monomials(feature_count, degree)])


def compute_multinomial_coefficients(feature_count: int, degree: int) -> list[int]:
    """Return each monomial's coefficient in the expansion of the kernel."""
    coefficients = []
    for monomial in _list_monomials(feature_count, degree):
        exponents = [degree - len(monomial), *Counter(monomial).values()]
        coefficients.append(factorial(degree) // prod(map(factorial, exponents)))
    return coefficients


def format_monomial_names(names: Sequence[str], degree: int) -> tuple[str, ...]:
    """Return the name of each monomial in the features `names`.

    >>> format_monomial_names(["a", "b"], 2)
    ('a', 'b', 'a²', 'a·b', 'b²')
    """

    def format_power(feature_index: int, exponent: int) -> str:
        name = names[feature_index]
        base = name if name.isidentifier() else f"({name})"
        return base if exponent == 1 else base + str(exponent).translate(_SUPERSCRIPTS)

    return tuple(
        "·".join(format_power(feature_index, exponent) for feature_index, exponent in Counter(monomial).items())
        for monomial in _list_monomials(len(names), degree)
    )


def _list_monomials(feature_count: int, max_degree: int) -> list[tuple[int, ...]]:
    """List each monomial as a tuple of feature indices, in order of degree."""
    return [
        monomial
        for degree in range(1, max_degree + 1)
        for monomial in combinations_with_replacement(range(feature_count), degree)
    ]
