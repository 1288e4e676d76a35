"""Voting between two notations: decimal point or comma, and day first or month first.

A cell that is valid in only one notation votes for it. A cell that has a different value in each, such as
1,234 or 02/11/2024, is ambiguous, and is counted under None.
"""

from collections import Counter

MIN_DECISIVE_VOTE_COUNT = 3  # This many cells in one notation are unlikely to be typos.


def choose_notation[Notation: str | bool](
    votes: Counter[Notation | None],
    prior: Notation | None = None,
    *,
    is_strong_prior: bool = False,
    vote_weight: int = 1,
) -> Notation | None:
    """Return the notation that wins `votes`, or else `prior`.

    One or two typos must not decide how many ambiguous cells are parsed, so the required votes grow with the
    ambiguous count. In a short column, each vote outweighs `vote_weight` ambiguous cells. Overriding `prior`
    takes more votes, and with `is_strong_prior` is impossible if any cell votes for it.

    >>> choose_notation(Counter({",": 1, None: 40})), choose_notation(Counter({",": 5, None: 40}))
    (None, ',')
    >>> choose_notation(Counter({",": 5, None: 40}), prior=".")
    '.'
    """
    candidates = [(vote_count, notation) for notation, vote_count in votes.items() if notation is not None]
    vote_count, winner = max(candidates, default=(0, None))
    ambiguous_count = votes[None]
    if prior is None:
        min_vote_count = min(ambiguous_count / vote_weight, max(MIN_DECISIVE_VOTE_COUNT, ambiguous_count / 50))
    elif vote_count <= votes[prior] or (is_strong_prior and votes[prior]):
        return prior
    else:
        min_vote_count = max(10, ambiguous_count / 3) if ambiguous_count else 0
    return winner if vote_count and vote_count >= min_vote_count else prior
