"""A small generated shop, and slates as plain dicts."""

from collections import defaultdict

import numpy as np

rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(60, 6)).astype(np.float32)
CANDIDATES = np.array([rng.choice(60, 20, replace=False) for _ in range(12)])
SCORES = rng.random((12, 20, 2))


def items_frame(spark, to_id=int, kind="long"):
    rows = [(to_id(i), row.tolist(), f"c{i % 4}", i % 5 != 0) for i, row in enumerate(FEATURES)]
    schema = f"item_id {kind}, features array<float>, category string, in_stock boolean"
    return spark.createDataFrame(rows, schema)


def long_rows():
    return [
        (user, int(item), *map(float, SCORES[user, slot]))
        for user, items in enumerate(CANDIDATES)
        for slot, item in enumerate(items)
    ]


def long_frame(spark, rows=None):
    schema = "user_id long, item_id long, score double, other double"
    return spark.createDataFrame(long_rows() if rows is None else rows, schema)


def wide_frame(spark):
    rows = [(u, items.tolist(), *SCORES[u].T.tolist()) for u, items in enumerate(CANDIDATES)]
    schema = "user_id long, item_id array<long>, score array<double>, other array<double>"
    return spark.createDataFrame(rows, schema)


def by_user(slates, column=1):
    found = defaultdict(list)
    for row in sorted(slates.collect(), key=lambda row: row["rank"]):
        found[row[0]].append(row[column])
    return dict(found)
