"""Write two synthetic loan tables for docs/cards.md: loans.csv, and june.csv, in which debt has drifted."""

import numpy as np
import polars as pl


def make_loans(row_count, first_id, mean_debt_ratio):
    rng = np.random.default_rng(first_id)
    income = rng.lognormal(10.6, 0.5, row_count).round(-2)
    debt_ratio = rng.beta(2, 2 / mean_debt_ratio - 2, row_count).round(2)
    late_payment_count = rng.poisson(0.5, row_count)
    home = rng.choice(["own", "mortgage", "rent"], row_count, p=[0.2, 0.4, 0.4])
    log_odds = -3.6 - np.log(income / 40_000) + 3 * debt_ratio + 0.8 * late_payment_count + 0.7 * (home == "rent")
    has_defaulted = rng.random(row_count) < 1 / (1 + np.exp(-log_odds))
    return pl.DataFrame(
        {
            "id": first_id + np.arange(row_count),
            "income": income,
            "debt": debt_ratio,
            "late": late_payment_count,
            "home": home,
            "sex": rng.choice(["F", "M"], row_count),
            "default": np.where(has_defaulted, "yes", "no"),
        }
    )


make_loans(row_count=5000, first_id=1, mean_debt_ratio=0.3).write_csv("loans.csv")
make_loans(row_count=1000, first_id=5001, mean_debt_ratio=0.45).write_csv("june.csv")
