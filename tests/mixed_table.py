"""A table with every kind of column, whose structure is known."""

import numpy as np
import pandas as pd


def shop(rows=3000, seed=0):
    """`town` fixes `region`, `price` follows `size`, and only members have `points`."""
    rng = np.random.default_rng(seed)
    town, size = rng.integers(70, size=rows), rng.normal(size=rows)
    member = rng.random(rows) < np.where(size > 0, 0.8, 0.2)
    return pd.DataFrame(
        {
            "town": [f"town {i}" for i in town],
            "region": pd.Categorical.from_codes(town % 3, ["north", "east", "south"], ordered=True),
            "size": size,
            "price": np.round(20 * np.exp(0.5 * size + 0.1 * rng.normal(size=rows)), 2),
            "member": member,
            "points": pd.Series(rng.poisson(200, rows), dtype="Int64").where(member),
            "refund": np.where(rng.random(rows) < 0.6, 0, rng.exponential(size=rows)),
            "stars": rng.integers(1, 6, rows).astype(np.int8),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
            "currency": "EUR",
        }
    )
