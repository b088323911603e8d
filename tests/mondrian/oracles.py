"""Independent truth, and generated tables, for the Mondrian tests."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist


def laplace(points, lifetime):
    return np.exp(-lifetime * cdist(points, points, "cityblock"))


def gram(features):
    return (features @ features.T).toarray()


def dense_ridge(features, labels, ridge):
    """Return the weights of ridge regression on centred labels, by a direct solve."""
    duals = np.linalg.solve(gram(features) + ridge * np.eye(len(labels)), labels - labels.mean())
    return features.T @ duals


def gaussian_process(rows, dimensions, lifetime, seed, noise=0.1):
    random = np.random.default_rng(seed)
    points = random.uniform(size=(rows, dimensions))
    covariance = laplace(points, lifetime) + noise**2 * np.eye(rows)
    return points, np.linalg.cholesky(covariance) @ random.normal(size=rows)


def waves(rows, seed=0, noise=0.1):
    random = np.random.default_rng(seed)
    points = random.uniform(size=(rows, 3))
    signal = np.sin(6 * points[:, 0]) * np.cos(4 * points[:, 1]) + points[:, 2]
    return points, signal + noise * random.normal(size=rows)


def raw_table(rows, seed=0):
    """A table with every awkward kind of column. Its label has noise of 0.1 and a spread of 1.3."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "bytes": np.exp(random.normal(10, 3, rows)),
            "tiny": random.uniform(0, 1e-6, rows),
            "constant": 7.0,
            "irrelevant": random.normal(0, 1e6, rows),
            "age": np.where(random.random(rows) < 0.2, np.nan, random.uniform(20, 60, rows)),
            "city": random.choice(["Oslo", "São Paulo", "Accra", None], rows),
            "member": random.random(rows) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 365, rows), "D"),
        }
    )
    label = (
        np.log(table.bytes) / 4
        + np.sin(table.tiny * 4e6)
        + table.age.isna()
        + (table.city == "São Paulo")
        + table.member * 0.5
        + table.day.dt.day_of_year / 365
    )
    return table, label.to_numpy() + 0.1 * random.normal(size=rows)


def rmse(predictions, labels):
    return np.sqrt(np.mean((predictions - labels) ** 2))
