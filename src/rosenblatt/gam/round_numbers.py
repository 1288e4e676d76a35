"""Short decimals for bin edges and ranges, and their float32 values."""

import numpy as np

from rosenblatt.core.arrays import Floats

_STEP_MULTIPLES = np.array([[1000], [100], [50], [10], [5], [1], [0.5]])  # of a power of ten, roundest first
_MAX_EXACT_EXPONENT = 22  # A greater power of ten is not a float64.
_FLOAT32_DIGITS = 6  # A decimal with this many significant digits is recoverable from its float32 value.


def find_shortest_decimals(low: Floats, high: Floats, closed: bool = False) -> Floats:
    """Return a decimal with few significant digits in each interval (low, high], or [low, high] if `closed`.

    It is the multiple of the largest step, among 1 and 5 times a power of ten, that is nearest the midpoint.

    >>> find_shortest_decimals(np.array([37.0, 0.61, -3.0]), np.array([44.0, 0.68, 2.0]))
    array([40.  ,  0.65,  0.  ])
    """
    with np.errstate(all="ignore"):
        widths = high - low
        exponents = np.floor(np.log10(widths))
        powers_of_ten = 10.0**exponents
        midpoints = (low / 2 + high / 2) / powers_of_ten
        midpoints += 1e-15 * np.abs(midpoints)  # A tie rounds up, since `high` is always in the interval.
        significands = np.rint(midpoints / _STEP_MULTIPLES) * _STEP_MULTIPLES
        candidate_decimals = significands * powers_of_ten
        tolerance = 1e-9 * widths
        lower_limits = low - tolerance if closed else low + tolerance
        is_in_interval = (candidate_decimals > lower_limits) & (candidate_decimals <= high + tolerance)
        decimals = _build_decimals(significands[is_in_interval.argmax(axis=0), np.arange(len(low))], exponents)
    return np.where((decimals >= low) & (decimals <= high), decimals, high)


def _build_decimals(significands: Floats, exponents: Floats) -> Floats:
    """Return the nearest float64 to each significand × 10 ** exponent."""
    absolute_exponents = np.abs(exponents)
    powers_of_ten = 10.0**absolute_exponents
    decimals = np.where(exponents < 0, significands / powers_of_ten, significands * powers_of_ten)
    for index in (absolute_exponents > _MAX_EXACT_EXPONENT).nonzero()[0]:
        decimals[index] = float(f"{decimals[index]:.15g}")
    return decimals + 0.0  # Adding 0 normalizes -0.


def round_edges_to_float32(edges: Floats) -> Floats:
    """Round short decimal `edges` down to their float32 values, so that 0.7 has the same bin at either precision."""
    with np.errstate(all="ignore"):
        float32_edges = edges.astype(np.float32).astype(np.float64)
        exponents = np.floor(np.log10(np.abs(edges), where=edges != 0, out=np.zeros(len(edges)))) + 1 - _FLOAT32_DIGITS
        is_restorable = _build_decimals(np.rint(float32_edges / 10.0**exponents), exponents) == edges
    return np.where(is_restorable & (float32_edges < edges) & (exponents < 0), float32_edges, edges)
