import random

import numpy as np
import pytest

from rosenblatt.proof.deadline import Deadline
from rosenblatt.proof.separation.exact_solve import solve_linear_system


@pytest.mark.parametrize(("unknown_count", "bit_count"), [(3, 4), (50, 60), (130, 2), (12, 1500)])
def test_solution_satisfies_linear_system(unknown_count, bit_count):
    draw_integer = random.Random(unknown_count).randint
    system = np.array(
        [[draw_integer(-(2**bit_count), 2**bit_count) for _ in range(unknown_count + 1)] for _ in range(unknown_count)],
        object,
    )
    numerators, denominator = solve_linear_system(system[:, :-1], system[:, -1], Deadline(None))
    assert denominator > 0
    assert (system[:, :-1] @ numerators == system[:, -1] * denominator).all()
