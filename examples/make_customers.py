"""Make up data/customers.csv: three kinds of customer, in a table with the usual faults.

Usage: python examples/make_customers.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

ROWS = 2_000
SHARES = [0.5, 0.3, 0.2]  # occasional, loyal and lapsed
HABITS = np.array([(4, 35, 45), (30, 60, 9), (7, 130, 300)])  # orders, basket, days since
CHANNELS = {"app": [0.2, 0.65, 0.1], "web": [0.6, 0.25, 0.2], "store": [0.2, 0.1, 0.7]}


def customers() -> pl.DataFrame:
    rng = np.random.default_rng(0)
    kind = rng.choice(3, ROWS, p=SHARES)
    orders, basket, days = (HABITS[kind] * rng.lognormal(0, [0.4, 0.35, 0.5], (ROWS, 3))).T
    orders = np.ceil(orders).astype(int)
    discount = rng.normal(np.array([18, 6, 11])[kind], 4).clip(0).round(1)
    discount[417] = 1250  # a typo for 12.50
    odds = np.transpose([*CHANNELS.values()])
    table = {
        "customer_id": 100_000 + rng.choice(900_000, ROWS, replace=False),
        "orders": orders,
        "spend": (orders * basket).round(2),
        "days_since": np.ceil(days).astype(int),
        "discount_pct": np.where(rng.random(ROWS) < 0.06, np.nan, discount),
        "channel": [rng.choice([*CHANNELS], p=odds[each]) for each in kind],
    }
    return pl.DataFrame(table, nan_to_null=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "data"
    folder.mkdir(exist_ok=True)
    customers().write_csv(folder / "customers.csv")
