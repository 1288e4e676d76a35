"""The logic gates. XOR and XNOR are networks, because they are not linearly separable.

>>> AND([[0, 0], [0, 1], [1, 0], [1, 1]])
array([0, 0, 0, 1])
"""

from numbers import Integral

from rosenblatt.errors import DataError
from rosenblatt.logic.network import Network
from rosenblatt.logic.unit import Unit

AND = Unit([1, 1], bias=-1.5)
OR = Unit([1, 1], bias=-0.5)
NOT = Unit([-1], bias=0.5)
NAND = Unit([-1, -1], bias=1.5)
NOR = Unit([-1, -1], bias=0.5)

_INPUTS = ["x1", "x2"]
XOR = Network(_INPUTS, {"nand": (NAND, _INPUTS), "or": (OR, _INPUTS), "xor": (AND, ["nand", "or"])})
XNOR = Network(_INPUTS, {"and": (AND, _INPUTS), "nor": (NOR, _INPUTS), "xnor": (OR, ["and", "nor"])})

GATES_BY_NAME: dict[str, Unit | Network] = {
    "and": AND,
    "or": OR,
    "not": NOT,
    "nand": NAND,
    "nor": NOR,
    "xor": XOR,
    "xnor": XNOR,
}


def at_least(k: int, n: int) -> Unit:
    """Return the unit that fires when at least `k` of its `n` inputs are 1.

    >>> print(at_least(2, 3))
    x1 + x2 + x3 − 1.5 ≥ 0
    """
    if not all(isinstance(count, Integral) for count in (k, n)) or n < 1 or not 0 <= k <= n:
        raise DataError(f"There is no gate for at least {k} of {n}. Give integers with 0 <= k <= n and n >= 1.")
    return Unit([1] * n, bias=0.5 - k)
