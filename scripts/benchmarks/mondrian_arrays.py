"""Mondrian regression and features beside LightGBM and scikit-learn, on one thread.

    python scripts/benchmarks/mondrian_arrays.py DATA_FOLDER [boosting] [raw] [cpu] [features]

Times are for fitting and predicting, after compilation. The exact kernel and Nystroem are handed
the lifetime and ridge value that suit the data, and pay nothing for choosing them.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import lightgbm
import numpy as np
from harness import duration, print_table, ratio, side_by_side
from mondrian_data import Split, cpu_activity, flights, protein
from scipy.linalg import solve
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomTreesEmbedding
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from threadpoolctl import threadpool_limits

from dppspark import MondrianFeatures, MondrianRegressor

SEEDS = range(5)
Line = list[str]


class ExactLaplace(BaseEstimator):
    """Kernel ridge regression by one Cholesky solve."""

    def __init__(self, lifetime: float, ridge: float) -> None:
        self.lifetime, self.ridge = lifetime, ridge

    def fit(self, inputs: np.ndarray, labels: np.ndarray) -> ExactLaplace:
        kernel = laplacian_kernel(inputs, gamma=self.lifetime)
        kernel[np.diag_indices_from(kernel)] += self.ridge
        self.inputs_, self.mean_ = inputs, labels.mean()
        self.duals_ = solve(
            kernel.T, labels - self.mean_, assume_a="pos", overwrite_a=True, check_finite=False
        )
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return laplacian_kernel(inputs, self.inputs_, self.lifetime) @ self.duals_ + self.mean_


class Boosting:
    """LightGBM at its defaults, stopped early on a tenth of the rows."""

    def fit(self, inputs: np.ndarray, labels: np.ndarray) -> Boosting:
        cut = len(labels) // 10
        rows = lightgbm.Dataset(inputs[cut:], labels[cut:])
        self.booster = lightgbm.train(
            {"num_threads": 1, "verbose": -1},
            rows,
            5_000,
            [rows.create_valid(inputs[:cut], labels[:cut])],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        return self

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.booster.predict(inputs, num_threads=1)


def nystroem(centres: int, lifetime: float, ridge: float) -> Any:
    features = Nystroem("laplacian", gamma=lifetime, n_components=centres, random_state=0)
    return make_pipeline(MinMaxScaler(), features, Ridge(ridge, copy_X=False))


def trial(data: Split, model: Any) -> tuple[float, float]:
    """Return the test error of `model`, and the time to fit and predict."""
    start = perf_counter()
    error = data.error(model.fit(data.inputs, data.labels).predict(data.test_inputs))
    return error, perf_counter() - start


def summary(name: str, trials: list[tuple[float, float]]) -> Line:
    """Return the median error and time of `trials`, and the range of their errors."""
    errors, times = zip(*trials, strict=True)
    spread = f" ({min(errors):#.3g} to {max(errors):#.3g})" if len(trials) > 1 else ""
    return [name, f"{median(errors):#.3g}{spread}", duration(median(times))]


def line(name: str, data: Split, *models: Any) -> Line:
    return summary(name, [trial(data, model) for model in models])


def raw_cpu(folder: Path) -> Iterator[Line]:
    data = cpu_activity(folder)
    settings: dict[str, Any] = {"n_trees": 350, "scale": None, "max_lifetime": 1e-6}
    # The error hangs on a few rare cuts in the narrow columns, so it varies widely with the seed.
    sweeps = [trial(data, MondrianRegressor(**settings, random_state=seed)) for seed in range(25)]
    yield summary("Mondrian sweep, 350 trees, five seeds", sweeps[: len(SEEDS)])
    yield summary("Mondrian sweep, 350 trees, 25 seeds", sweeps)
    yield line("exact Laplace", data, ExactLaplace(1e-6, 1e-4))


def default_cpu(folder: Path) -> Iterator[Line]:
    data = cpu_activity(folder)
    defaults = [MondrianRegressor(random_state=seed) for seed in SEEDS]
    yield line("Mondrian, defaults, five seeds", data, *defaults)
    yield line("Mondrian forest", data, MondrianRegressor(method="forest"))
    yield line("exact Laplace", data, make_pipeline(MinMaxScaler(), ExactLaplace(0.1, 0.01)))
    yield line("Nystroem, 300 centres", data, nystroem(300, 0.1, 0.01))


def against_boosting(folder: Path) -> Iterator[Line]:
    delays = flights()
    fewer = delays._replace(inputs=delays.inputs[:20_000], labels=delays.labels[:20_000])
    tables = [("CPU activity", cpu_activity(folder)), ("Flights", fewer)]
    for name, data in [*tables, ("Protein", protein(folder)), ("Flights", delays)]:
        ours, theirs = (trial(data, model) for model in (MondrianRegressor(), Boosting()))
        cells = [
            cell for error, time in (ours, theirs) for cell in (f"{error:#.3g}", duration(time))
        ]
        yield [f"{name}, {len(data.labels):,} rows", *cells, ratio(ours[1], theirs[1])]


def featurising(name: str, inputs: np.ndarray, trees: int = 100) -> Iterator[Line]:
    """Time each at about 1,000 cells a tree. The peer has two ways to ask for that."""
    ours = MondrianFeatures(trees, 4.0, "minmax")
    while not 950 < (cells := len(ours.fit(inputs).map_.cells.keys) / trees) < 1050:
        ours.lifetime *= (1000 / cells) ** 0.3
    peers = [
        RandomTreesEmbedding(trees, random_state=0, **shape).fit(inputs[:20_000])
        for shape in ({"max_depth": 10}, {"max_depth": None, "max_leaf_nodes": 1000})
    ]
    narrow = inputs.astype(np.float32)
    for call in ("apply", "transform"):
        calls = [partial(getattr(ours, call), inputs)]
        calls += [partial(getattr(peer, call), narrow) for peer in peers]
        timed = side_by_side(dict(zip("abc", calls, strict=True)), repeats=3)
        mine, *theirs = (time * 1e9 / trees / len(inputs) for time in timed.values())
        yield [
            f"{name}, `{call}`",
            f"{mine:.1f} ns",
            *(f"{time:.1f} ns ({ratio(time, mine)})" for time in theirs),
        ]


def all_featurising(folder: Path) -> Iterator[Line]:
    yield from featurising("protein", protein(folder).inputs)
    yield from featurising("flights", flights().inputs[:130_000])


TABLES: dict[str, tuple[Line, Callable[[Path], Iterator[Line]]]] = {
    "boosting": (
        [
            "Defaults",
            "Mondrian's error",
            "Its time",
            "LightGBM's error",
            "Its time",
            "Times as long",
        ],
        against_boosting,
    ),
    "raw": (["CPU activity, raw inputs, lifetime up to 1e-6", "Error, %", "Time"], raw_cpu),
    "cpu": (["CPU activity, scaled", "Error, %", "Time"], default_cpu),
    "features": (
        ["Per row and tree", "Mondrian", "`max_depth=10`", "`max_leaf_nodes=1000`"],
        all_featurising,
    ),
}


def main(folder: str, *names: str) -> None:
    with threadpool_limits(1):
        warm_up = np.random.default_rng(0).random((200, 2))
        MondrianRegressor(4).fit(warm_up, warm_up[:, 0]).features(warm_up)
        for name in names or TABLES:
            header, lines = TABLES[name]
            print_table(header, lines(Path(folder)))


if __name__ == "__main__":
    main(*sys.argv[1:])
