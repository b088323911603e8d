"""Greedy, sampling and tuning on arrays, beside pyversity and DPPy, on one thread.

python scripts/benchmarks/slates_arrays.py DATA_FOLDER
"""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import duration, print_table, ratio, seconds, side_by_side
from peers import DppyEigenmixture, dppy_process, pyversity_greedy, quality_of
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from dppspark import DPP, Eigenmixture, select, tune_weights
from dppspark.arrays import Ragged
from dppspark.dpp.kernel import Features
from dppspark.dpp.randomness import draw_keys
from dppspark.slates.batch import Batch
from dppspark.slates.constraints import Constraints
from dppspark.slates.lists import clean, standardise
from dppspark.slates.spec import SlateSpec
from dppspark.slates.strategies import STRATEGIES
from dppspark.tuning.objective import expected_outcomes
from dppspark.tuning.search import simplex_grid

USERS, FEW = 4_000, 30  # timed through `select`, and one call at a time
TUNED = 4  # users whose weights are tuned
DIVERSITY = 0.5
WAYS = [(blend, mode) for blend, strategy in STRATEGIES.items() for mode in strategy.modes]


class Workload(NamedTuple):
    name: str
    features: np.ndarray  # (catalogue, d), unit rows
    candidates: np.ndarray | list[np.ndarray]
    scores: np.ndarray | list[np.ndarray]
    k: int

    def kernels(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Return a few users' features and two qualities, the second from shuffled scores."""
        rng, pairs = np.random.default_rng(0), zip(self.candidates[:FEW], self.scores, strict=False)
        return [
            (
                self.features[rows].astype(float),
                *(quality_of(s, DIVERSITY) for s in (scores, rng.permutation(scores))),
            )
            for rows, scores in pairs
        ]


def workload(name: str, features: np.ndarray, sizes: int | range, k: int) -> Workload:
    rng = np.random.default_rng(1)
    counts = [sizes] * USERS if isinstance(sizes, int) else rng.choice(sizes, USERS)
    candidates = [rng.choice(len(features), count, replace=False) for count in counts]
    scores = [rng.random(count) for count in counts]
    stack = np.array if isinstance(sizes, int) else list
    return Workload(
        name, normalize(features).astype(np.float32), stack(candidates), stack(scores), k
    )


def workloads(data: Path) -> Iterator[Workload]:
    rng = np.random.default_rng(0)
    for n, d, k in ((200, 64, 10), (50, 32, 5), (1000, 128, 20), (200, 384, 10)):
        yield workload(f"{n} x {d} x {k}", rng.normal(size=(20_000, d)), n, k)
    yield workload("ragged, 20-400 x 64 x 10", rng.normal(size=(20_000, 64)), range(20, 401), 10)
    folder, form = data / "movietweetings", {"sep": "::", "engine": "python", "header": None}
    genres = pd.read_csv(folder / "movies.dat", **form)[2].dropna().str.get_dummies("|")
    yield workload("film genres, 200 x 25 x 10", genres.to_numpy(float), 200, 10)
    ratings = pd.read_csv(folder / "ratings.dat", **form)
    seen = sparse.csr_array((np.ones(len(ratings)), (ratings[1].factorize()[0], ratings[0])))
    learned = TruncatedSVD(64, random_state=0).fit_transform(seen[seen.sum(axis=1) >= 5])
    yield workload("film embeddings, 200 x 64 x 10", learned, 200, 10)


def long_slates() -> Workload:
    return workload("300 x 768 x 100", np.random.default_rng(3).normal(size=(5000, 768)), 300, 100)


def greedy(work: Workload) -> list[str]:
    lists = list(zip(work.candidates[:500], work.scores, strict=False))
    gathered = [(work.features[rows], scores) for rows, scores in lists]

    def ours() -> np.ndarray:
        return select(work.features, work.candidates, work.scores, work.k, DIVERSITY)

    def theirs() -> list[np.ndarray]:
        return [pyversity_greedy(features, scores, work.k) for features, scores in gathered]

    same = [(rows[a] == b).all() for (rows, _), a, b in zip(lists, theirs(), ours(), strict=False)]
    default = partial(select, work.features, work.candidates, work.scores, work.k)
    calls = {"ours": ours, "theirs": theirs, "read": lambda: read(work), "default": default}
    times = side_by_side(calls, repeats=7)
    return [
        *compared(work, times["ours"] / USERS, times["theirs"] / len(lists)),
        f"{np.mean(same):.1%}",
        duration(times["read"] / USERS),
        *compared(work, times["default"] / USERS, times["theirs"] / len(lists))[1::2],
    ]


def read(work: Workload) -> None:
    """Gather each user's candidates' features, which any peer must do first."""
    for rows in work.candidates:
        work.features.take(rows, axis=0)


def every_way(work: Workload) -> list[str]:
    """Time `select` with five components, in each blend and mode."""
    rng, users = np.random.default_rng(2), work.candidates[:100]
    scores = [rng.random((len(rows), 5)) for rows in users]
    calls = {
        (blend, mode): partial(select, work.features, users, scores, work.k, blend=blend, mode=mode)
        for blend, mode in WAYS
    }
    return [work.name, *(duration(taken / len(users)) for taken in side_by_side(calls, 3).values())]


def sampling(work: Workload) -> list[list[str]]:
    """Return the rows for a first sample, a further one, and an eigenmixture's first."""
    kernels, k, rng, half = work.kernels(), work.k, np.random.RandomState(0), np.array([0.5, 0.5])
    ours, theirs = DPP.from_features(*kernels[0][:2]), dppy_process(*kernels[0][:2])
    tasks = {
        "first": (
            lambda seed, f, q, _: DPP.from_features(f, q).sample(k, seed),
            lambda seed, f, q, _: dppy_process(f, q).sample_exact_k_dpp(k, "GS", random_state=rng),
        ),
        "further": (
            lambda seed, *_: ours.sample(k, seed),
            lambda seed, *_: theirs.sample_exact_k_dpp(k, "GS", random_state=rng),
        ),
        "eigenmixture": (
            lambda seed, f, *qs: Eigenmixture([DPP.from_features(f, q) for q in qs]).sample(
                k, seed
            ),
            lambda seed, f, *qs: DppyEigenmixture(f, list(qs), k).sample(half, rng),
        ),
    }
    rows = []
    for pair in tasks.values():
        loops = {
            who: lambda task=task: [task(seed, *kernel) for seed, kernel in enumerate(kernels)]
            for who, task in zip(("ours", "theirs"), pair, strict=True)
        }
        times = side_by_side(loops, repeats=3)
        rows.append(compared(work, times["ours"] / FEW, times["theirs"] / FEW))
    bulk = side_by_side({"ours": lambda: ours.sample(k, draws=1000)}, repeats=3)["ours"]
    rows[1].append(duration(bulk / 1000))
    return rows


def tuning(work: Workload) -> list[str]:
    """Time a grid of 11 points. An error is the mean, over points, of a value's standard error."""
    (features, *qualities), k, rng = work.kernels()[0], work.k, np.random.RandomState(0)
    clicked, errors = rng.random(len(features)) < 0.25, []

    def ours(seed: int = 0) -> np.ndarray:
        parts = [DPP.from_features(features, quality) for quality in qualities]
        return tune_weights(parts, clicked, k, seed=seed).values

    def theirs() -> None:
        blend = DppyEigenmixture(features, qualities, k)
        for share in np.linspace(0, 1, 11):
            slates = [blend.sample(np.array([share, 1 - share]), rng) for _ in range(1000)]
            errors.append(clicked[slates].mean(axis=1).std() / np.sqrt(1000))

    error = np.std([ours(seed) for seed in range(200)], axis=0).mean()
    times = side_by_side({"ours": ours}, repeats=50)["ours"], seconds(theirs)
    return [*compared(work, *times), f"{error:.4f}", f"{np.mean(errors):.4f}"]


def sampled_blends(work: Workload) -> Iterator[list[str]]:
    """Time a grid of weights for a sampled kernel mixture and for an eigenmixture, per user.

    `tune_weights` has one kernel at a time. `tune`'s objective also tries its default diversities.
    """
    rng, users = np.random.default_rng(4), work.candidates[:TUNED]
    for count in 2, 3:
        scores = rng.standard_normal((count, *np.shape(users)))
        clicked = rng.random(np.shape(users)) < 0.05
        for name, job in ("`tune_weights`", on_arrays), ("`tune`'s objective", in_batch):
            jobs = {blend: job(work, scores, clicked, blend) for blend in ("kernel", "eigen")}
            kernel, eigen = (taken / TUNED for taken in side_by_side(jobs, 3).values())
            cells = duration(kernel), duration(eigen), ratio(kernel, eigen)
            yield [work.name, name, str(count), *cells]


def on_arrays(work: Workload, scores: np.ndarray, clicked: np.ndarray, blend: str) -> Callable:
    def tune() -> None:
        for user, rows in enumerate(work.candidates[:TUNED]):
            qualities = (quality_of(own, DIVERSITY) for own in scores[:, user])
            parts = [DPP.from_features(work.features[rows], quality) for quality in qualities]
            tune_weights(parts, clicked[user], work.k, blend)

    return tune


def in_batch(work: Workload, scores: np.ndarray, clicked: np.ndarray, blend: str) -> Callable:
    raw = Ragged.from_lengths([scores.shape[2]] * TUNED, np.ravel(work.candidates[:TUNED]))
    lists, _ = clean(raw, scores.reshape(len(scores), -1).copy())
    standardise(lists, lists.raw)
    batch = Batch(
        Features.from_dense(work.features), lists, Constraints.none(TUNED), draw_keys(0, TUNED)
    )
    grid, levels = simplex_grid(len(scores)), STRATEGIES[blend].diversities["sample"]
    points = np.tile(grid, (len(levels), 1)), np.repeat(levels, len(grid))
    spec = SlateSpec(work.k, blend, "sample", DIVERSITY)
    return partial(expected_outcomes, batch, spec, clicked.reshape(-1, 1), *points)


def alike(work: Workload) -> Workload:
    """Give each user the nearest neighbours of an item, as a retrieval step would."""
    seeds, count = np.array(work.candidates)[:TUNED, 0], len(work.candidates[0])
    nearest = np.argsort(-work.features[seeds] @ work.features.T, axis=1)[:, :count]
    return work._replace(name=f"nearest {work.name}", candidates=nearest)


def compared(work: Workload, ours: float, theirs: float) -> list[str]:
    return [work.name, duration(ours), duration(theirs), ratio(theirs, ours)]


def main(data: Path) -> None:
    works = list(workloads(data))
    with threadpool_limits(1), redirect_stdout(io.StringIO()):  # DPPy prints as it goes
        picks = [greedy(work) for work in works]
        first, further, eigen = zip(*map(sampling, works), strict=True)
        tuned = [tuning(works[0]), tuning(works[-1])]
        films = *works[-2:], alike(works[-1])
        blends = [row for work in films for row in sampled_blends(work)]
        ways = [every_way(work) for work in (*works, long_slates())]
    header = ["Greedy, per user", "dppspark", "pyversity", "Ratio", "Same slates", "Gathering"]
    print_table([*header, "Default strategy", "Its ratio"], picks)
    print_table(["First k-DPP sample of a kernel", "dppspark", "DPPy", "Ratio"], first)
    print_table(["Each further sample", "dppspark", "DPPy", "Ratio", "With `draws=1000`"], further)
    print_table(["Eigenmixture sample, 2 components", "dppspark", "DPPy's parts", "Ratio"], eigen)
    print_table(
        ["Grid tuning, 11 points", "dppspark", "DPPy's parts", "Ratio", "Our error", "Their error"],
        tuned,
    )
    header = ["Tuning a sampled blend, per user", "With", "Components", "Kernel mixture"]
    print_table([*header, "Eigenmixture", "Ratio"], blends)
    print_table(["Five components, per user", *(", ".join(way) for way in WAYS)], ways)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
