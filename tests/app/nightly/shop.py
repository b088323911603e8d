"""A tiny shop whose right slates can be worked out by hand.

Item i is of kind i // 4, and items of one kind are identical. Everyone scores item i at -i.
"""

from datetime import date
from io import StringIO

import numpy as np
import pandas as pd
from rich.console import Console

from dppspark.app.config import Config

DAY = date(2024, 5, 1)
ITEMS, KINDS = 24, 6


def candidates(users=(1, 2, 3)):
    rows = [(user, item, -item, item % 4) for user in users for item in range(ITEMS)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "score", "margin"])


def write_shop(folder, scores=None):
    ids = np.arange(ITEMS)
    items = pd.DataFrame(
        {
            "item_id": ids,
            "title": [f"[b]Item {item}" for item in ids],
            "kind": [f"kind {item // 4}" for item in ids],
            "vector": list(np.eye(KINDS)[ids // 4]),
            "ends": ["2024-04-30" if item == 4 else "2024-05-31" for item in ids],
        }
    )
    items.to_parquet(folder / "items.parquet")
    (candidates() if scores is None else scores).to_parquet(folder / "candidates.parquet")


def shop_config(folder, **sections):
    base = {
        "items": {"path": str(folder / "items.parquet"), "embedding": "vector"},
        "candidates": {"path": str(folder / "candidates.parquet")},
        "slates": {"k": 3},
        "output": {"path": str(folder / "slates")},
    }
    names = base.keys() | sections.keys()
    return Config.model_validate({n: base.get(n, {}) | sections.get(n, {}) for n in names})


def published_rows(folder, day=DAY):
    rows = pd.read_parquet(folder / "slates" / f"run_date={day}")
    return rows.sort_values(["user_id", "rank"], ignore_index=True)


def published(folder, day=DAY):
    return published_rows(folder, day).groupby("user_id").item_id.agg(list).to_dict()


def printed(summary):
    console = Console(file=StringIO(), width=200, markup=False)
    console.print(summary)
    return console.file.getvalue()
