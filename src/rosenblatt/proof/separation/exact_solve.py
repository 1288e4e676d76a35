"""Exact solution of integer linear systems, by FLINT or by Dixon's p-adic lifting."""

from collections.abc import Iterator
from math import isqrt, log2

import numpy as np
from flint import fmpz, fmpz_mat, fmpz_poly, nmod_mat

from rosenblatt.core.arrays import Floats
from rosenblatt.proof.deadline import Deadline
from rosenblatt.proof.separation.points import ExactArray

_LARGE_PRIME = 3141592653589793239
_MAX_FLINT_COST = 4_000_000  # Below this estimate of its work, FLINT's solver returns promptly.


def find_independent_columns(matrix: ExactArray) -> list[int]:
    """Return the indices of the columns that are not linear combinations of earlier ones.

    Elimination is modulo a prime. The returned columns are certainly independent, but an input constructed from that
    prime could have a higher rank.
    """
    echelon_form, rank = nmod_mat(fmpz_mat(matrix.tolist()), _LARGE_PRIME).rref()
    pivot_indices: list[int] = []
    for column_index in range(matrix.shape[1]):
        if len(pivot_indices) < rank and echelon_form[len(pivot_indices), column_index] != 0:
            pivot_indices.append(column_index)
    return pivot_indices


def multiply_matrices(matrix: ExactArray, other: ExactArray, deadline: Deadline) -> ExactArray:
    """Return `matrix @ other`, checking `deadline` before each row."""
    product = np.empty((len(matrix), *other.shape[1:]), object)
    for row_index, row in enumerate(matrix):
        deadline.check()
        product[row_index] = row @ other
    return product


def solve_linear_system(matrix: ExactArray, right_hand_side: ExactArray, deadline: Deadline) -> tuple[ExactArray, fmpz]:
    """Solve an invertible system. Return the numerators and their positive common denominator."""
    system = np.column_stack([matrix, right_hand_side])
    bit_count = np.abs(system).max().bit_length()
    if len(matrix) ** 3 * bit_count * (1 + bit_count / 256) > _MAX_FLINT_COST:
        # FLINT's solver cannot be interrupted, and at 800 unknowns it is four times slower.
        return _solve_by_lifting(system, deadline)
    solution = fmpz_mat(matrix.tolist()).solve(fmpz_mat(right_hand_side[:, None].tolist()))
    numerators, denominator = solution.numer_denom()
    return np.array(numerators.entries(), object), denominator


def _solve_by_lifting(system: ExactArray, deadline: Deadline) -> tuple[ExactArray, fmpz]:
    """Solve the augmented `system` by Dixon's method: p-adic lifting, then rational reconstruction."""
    prime, inverse = _invert_modulo_prime(system[:, :-1], deadline)
    unknown_count = len(system)
    digits = np.array(list(_iter_digits(system, prime, deadline)))
    matrix = np.ascontiguousarray(digits[:, :, :-1]).reshape(-1, unknown_count)
    residual = digits[:, :, -1].astype(np.int64)
    # By Hadamard's bound, no numerator or denominator has more bits than this.
    bit_count = sum((row @ row).bit_length() for row in system) / 2
    solution_digits = []
    for _ in range(int((2 * bit_count + 2) / log2(prime)) + 1):
        deadline.check()
        digit = (inverse @ (residual[0] % prime)).astype(np.int64) % prime
        solution_digits.append(digit)
        residual -= (matrix @ digit).astype(np.int64).reshape(-1, unknown_count)
        residual, remainders = np.divmod(residual, prime)
        residual[:-1] += remainders[1:]
    residues = []
    for unknown_digits in np.array(solution_digits).T:
        deadline.check()
        residues.append(fmpz_poly(unknown_digits.tolist())(prime))
    return _recover_rationals(residues, fmpz(prime) ** len(solution_digits), deadline)


def _invert_modulo_prime(matrix: ExactArray, deadline: Deadline) -> tuple[int, Floats]:
    """Return a prime small enough for exact float products of residues, and the inverse of `matrix` modulo it."""
    integer_matrix = fmpz_mat(matrix.tolist())
    prime = isqrt(2**53 // len(matrix))
    while True:
        deadline.check()
        prime -= 1
        if fmpz(prime).is_prime() and (residue_matrix := nmod_mat(integer_matrix, prime)).det() != 0:
            entries = np.fromiter(map(int, residue_matrix.inv().entries()), float)
            return prime, entries.reshape(matrix.shape)


def _iter_digits(numbers: ExactArray, base: int, deadline: Deadline) -> Iterator[Floats]:
    """Yield the signed digits of `numbers` in `base`, least significant first."""
    signs = np.where(numbers < 0, -1, 1)
    quotients = np.abs(numbers)
    while quotients.any():
        deadline.check()
        yield (quotients % base).astype(float) * signs
        quotients = quotients // base


def _recover_rationals(residues: list[fmpz], modulus: fmpz, deadline: Deadline) -> tuple[ExactArray, fmpz]:
    """Return the fractions congruent to `residues`, by the half-extended Euclidean algorithm."""
    magnitude_bound = (modulus // 2).isqrt()
    denominator = fmpz(1)
    for residue in residues:
        deadline.check()
        previous_remainder, remainder = modulus, residue * denominator % modulus
        previous_cofactor, cofactor = fmpz(0), fmpz(1)
        while remainder > magnitude_bound:
            deadline.check()
            quotient, next_remainder = divmod(previous_remainder, remainder)
            previous_remainder, remainder = remainder, next_remainder
            previous_cofactor, cofactor = cofactor, previous_cofactor - quotient * cofactor
        denominator *= abs(cofactor)
    numerators = [(residue * denominator + magnitude_bound) % modulus - magnitude_bound for residue in residues]
    return np.array(numerators, object), denominator
