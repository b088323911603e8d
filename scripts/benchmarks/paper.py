"""The experiment of Foulds and Görür, on MovieTweetings and EB-NeRD.

python scripts/benchmarks/paper.py DATA_FOLDER [PICTURE]

A user's clicked and skipped items after a cut-off are split into five folds. Weights are tuned
on four and scored, by expected precision, on the fifth. Profiles come from the user's clicks before
the cut-off, and item vectors from the clicks of users who are not in the experiment.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import print_table
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import normalize, scale
from threadpoolctl import threadpool_limits

from dppspark import DPP, tune_weights

SIZES, USERS, MOST_ITEMS, LEAST_ITEMS = (1, 2, 4, 8), 120, 100, 50
BLENDS = {"Mixture": "mixture", "Kernel mixture": "kernel", "Eigenmixture": "eigen"}
PANELS = {
    "Diversity against preference": ("diverse", "preferred"),
    "Short against long term": ("short term", "long term"),
    "Two people on one account": ("first person", "second person"),
}


class Person(NamedTuple):
    vectors: np.ndarray  # of the items shown after the cut-off
    clicked: np.ndarray
    history: np.ndarray  # vectors of the earlier clicks, oldest first


def movietweetings(data: Path) -> pd.DataFrame:
    """A rating of 8 or more is a click. A user's first fifth of ratings is their history."""
    path, names = data / "movietweetings" / "ratings.dat", ["user", "item", "rating", "time"]
    log = pd.read_csv(path, sep="::", engine="python", names=names).sort_values("time")
    later = log.groupby("user")["time"].rank(pct=True) > 0.2
    return log.assign(clicked=log["rating"] >= 8, later=later)


def ebnerd(data: Path) -> pd.DataFrame:
    """The second week's impressions are scored; the three weeks before it are history."""
    folder = data / "ebnerd" / "validation"
    past = pd.read_parquet(folder / "history.parquet", columns=["user_id", "article_id_fixed"])
    week = pd.read_parquet(folder / "behaviors.parquet")
    parts = [
        frame[["user_id", column]]
        .explode(column)
        .set_axis(["user", "item"], axis=1)
        .assign(clicked=clicked, later=later)
        for frame, column, clicked, later in (
            (past, "article_id_fixed", True, False),
            (week, "article_ids_clicked", True, True),
            (week, "article_ids_inview", False, True),
        )
    ]
    return pd.concat(parts).drop_duplicates(["user", "item"])


def people(log: pd.DataFrame) -> Iterator[Person]:
    rng, shown = np.random.default_rng(0), log[log["later"]].groupby("user")["clicked"]
    busy = shown.size().index[(shown.size() >= LEAST_ITEMS) & (shown.sum() >= 10)]
    subjects = rng.permutation(busy)[: 2 * USERS]
    others = log[log["clicked"] & ~log["user"].isin(subjects)]
    rows, items = others["item"].factorize()
    matrix = normalize(
        sparse.csr_array((np.ones(len(rows)), (rows, others["user"].factorize()[0])))
    )
    vectors = pd.DataFrame(normalize(TruncatedSVD(32, random_state=0).fit_transform(matrix)), items)
    for _, own in log[log["user"].isin(subjects) & log["item"].isin(items)].groupby("user"):
        past = own[own["clicked"] & ~own["later"]]
        later = own[own["later"]].sample(frac=1, random_state=0).head(MOST_ITEMS)
        if (
            len(past) >= 4
            and len(later) >= LEAST_ITEMS
            and 5 <= later["clicked"].sum() <= len(later) - 5
        ):
            yield Person(
                vectors.loc[later["item"]].values,
                later["clicked"].values,
                vectors.loc[past["item"]].values,
            )


def cases(panel: str, persons: list[Person]) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
    """Yield the factors of two components of equal trace, and the clicks."""
    for person, partner in zip(persons[:USERS], persons[1:] + persons[:1], strict=False):
        vectors, clicked, history = person
        profiles = [history[-max(len(history) // 4, 1) :], history]
        if panel.startswith("Two"):
            vectors = np.vstack([vectors[::2], partner.vectors[::2]])
            clicked, profiles = (
                np.append(clicked[::2], partner.clicked[::2]),
                [history, partner.history],
            )
        apart = np.eye(len(vectors))
        alike = np.hstack([vectors, 0.2 * apart])  # of full rank, so that every size is possible
        first, second = (np.exp(scale(vectors @ past.mean(axis=0)))[:, None] for past in profiles)
        factors = (
            [alike, second * apart] if panel.startswith("Div") else [first * alike, second * alike]
        )
        if 5 <= clicked.sum() <= len(clicked) - 5:
            yield [factor / np.linalg.norm(factor) for factor in factors], clicked


def cross_validate(factors: list[np.ndarray], clicked: np.ndarray) -> np.ndarray:
    """Return (sizes, methods) precision: the two components, the blends, then a random set."""
    scores = np.zeros((len(SIZES), 3 + len(BLENDS)))
    for folds in StratifiedKFold(5, shuffle=True, random_state=0).split(clicked, clicked):
        sides = [([DPP.from_features(f[fold]) for f in factors], clicked[fold]) for fold in folds]
        for row, k in zip(scores, SIZES, strict=True):
            curves = [
                [tune_weights(*side, k, blend).values for side in sides]
                for blend in BLENDS.values()
            ]
            row += [
                *curves[0][1],
                *[test[train.argmax()] for train, test in curves],
                sides[1][1].mean(),
            ]
    return scores / 5


def gain(differences: np.ndarray) -> str:
    return f"{differences.mean():+.3f} ± {1.96 * differences.std() / np.sqrt(len(differences)):.3f}"


def size_rows(results: np.ndarray) -> Iterator[list[object]]:
    """Describe (users, sizes, methods) precision at the smallest and largest sizes."""
    for k, found in zip(SIZES, results.transpose(1, 2, 0), strict=True):
        first, second, mixture, _, eigen, _ = found
        better = max(first, second, key=np.mean)
        if k in (SIZES[0], SIZES[-1]):
            means = [f"{value:.3f}" for value in found.mean(axis=1)]
            yield [k, *means, gain(eigen - better), gain(eigen - mixture)]


def main(data: Path, picture: str | None = None) -> None:
    figure, rows = Figure(figsize=(12, 6.5), layout="constrained"), []
    for log, charts in zip((movietweetings, ebnerd), figure.subplots(2, 3), strict=True):
        persons = list(people(log(data)))
        for (panel, singles), chart in zip(PANELS.items(), charts, strict=True):
            with threadpool_limits(1):
                results = np.array([cross_validate(*case) for case in cases(panel, persons)])
            title = f"{log.__name__}: {panel.lower()} ({len(results)})"
            rows += [
                [name, *row] for name, row in zip((title, ""), size_rows(results), strict=True)
            ]
            chart.plot(SIZES, results.mean(axis=0), marker=".", label=[*singles, *BLENDS, "random"])
            chart.set(title=title, xlabel="set size", ylabel="precision")
            chart.legend(fontsize=7)
    gains = "Eigenmixture less the better single", "Eigenmixture less mixture"
    print_table(["Panel (users)", "k", "First", "Second", *BLENDS, "Random", *gains], rows)
    if picture:
        figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
