"""A tiny ranker's output, with a config for it."""

import numpy as np
import pandas as pd

CONFIG = """
[candidates]
path = "{folder}/scores.csv"

[items]
path = "{folder}/items.parquet"
embedding = "vector"

[slates]
k = 3
mode = "sample"

[output]
path = "{folder}/slates"
"""


def write_shop(folder, users=12):
    """Write the files, and return the config's path."""
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"item_id": [f"{n:03}" for n in range(20)]})
    items.assign(vector=list(rng.normal(size=(20, 6)))).to_parquet(folder / "items.parquet")
    pairs = pd.merge(pd.DataFrame({"user_id": range(users)}), items, how="cross")
    pairs.assign(score=rng.random(len(pairs))).to_csv(folder / "scores.csv", index=False)
    (folder / "shop.toml").write_text(CONFIG.format(folder=folder.as_posix()))
    return str(folder / "shop.toml")
