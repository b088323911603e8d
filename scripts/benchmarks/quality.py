"""What untuned slates cost in precision and gain in diversity, against top-k on the same scores.

python scripts/benchmarks/quality.py DATA_FOLDER [--window validation] [--cache FOLDER]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import print_table
from logs import LOGS, WINDOWS, Log, Window, load_window

from dppspark.app.config.candidates import Candidates
from dppspark.app.session import start_session
from dppspark.dpp.settings import DEFAULT_DIVERSITY, Settings
from dppspark.spark import evaluate
from dppspark.spark.evaluation.baselines import Method, run_methods
from dppspark.spark.evaluation.results import Evaluation
from dppspark.spark.slates.users import prepare_users
from dppspark.spark.slates.weights import Weights

COMPONENTS = Candidates().component_names
SCORES = {
    "default blend": np.array(Candidates().default_weights),
    **{name: np.eye(len(COMPONENTS))[COMPONENTS.index(name)] for name in ("long_term", "trending")},
}
SWEEP = {"greedy": {0.1, 0.25, 0.3, 0.5, 0.7}, "sample": {0.1, 0.2, 0.3}}
CHOICES = [
    (mode, diversity)
    for mode, values in SWEEP.items()
    for diversity in sorted(values | {DEFAULT_DIVERSITY[mode]})
]
TOP_K = ("greedy", 0.0)

Results = dict[str, Evaluation]


def measure(window: Window) -> Evaluation:
    """Evaluate top-k and every choice of mode and diversity, on each kind of score."""
    methods = [
        Method(label(score, choice), score, Settings(mode=choice[0], diversity=choice[1]), weights)
        for score, weights in SCORES.items()
        for choice in (TOP_K, *CHOICES)
    ]
    users = prepare_users(window.candidates, window.items, Settings(), COMPONENTS)
    lineup = run_methods(users, methods, Weights.read(None, COMPONENTS, "user_id"))
    return evaluate(lineup, window.relevant, window.measured_items)


def label(score: str, choice: tuple[str, float]) -> str:
    return f"{score} {choice}"


def compared(result: Evaluation, score: str, choice: tuple[str, float]) -> str:
    """Format the share of top-k's precision that is kept, and the gain in intra-list diversity."""
    ours, top = (result.metrics[label(score, each)] for each in (choice, TOP_K))
    kept, gain = (
        ours["precision"].value / top["precision"].value,
        ours["ild"].value - top["ild"].value,
    )
    return f"{kept:.1%}, {gain:+.3f}"


def default_rows(results: Results) -> Iterator[list[str]]:
    for log, result in results.items():
        for score in SCORES:
            top = result.metrics[label(score, TOP_K)]
            yield [
                f"{log} ({result.users:,} users)",
                score,
                f"{top['precision'].value:.4f} ± {top['precision'].error:.4f}",
                f"{top['ild'].value:.3f}",
                *(compared(result, score, choice) for choice in DEFAULT_DIVERSITY.items()),
            ]


def sweep_rows(results: Results) -> Iterator[list[object]]:
    for choice in CHOICES:
        cells = [compared(result, score, choice) for result in results.values() for score in SCORES]
        yield [*choice, *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--window", choices=WINDOWS, default="test")
    parser.add_argument("--cache", type=Path, help="keep each log's candidates here between runs")
    arguments = parser.parse_args()
    spark = start_session("quality", {"spark.master": "local[2]"})
    with tempfile.TemporaryDirectory() as scratch:

        def window_of(log: Log) -> Window:
            cache = arguments.cache or Path(scratch)
            return load_window(spark, arguments.data, cache, log, arguments.window)

        results = {log.name: measure(window_of(log)) for log in LOGS}
    defaults = [
        f"{mode} {value}: precision kept, ILD gain" for mode, value in DEFAULT_DIVERSITY.items()
    ]
    print_table(
        ["Log", "Scores", "Top-k precision@10", "Top-k ILD", *defaults], default_rows(results)
    )
    columns = [f"{log}, {score}" for log in results for score in SCORES]
    print_table(["Mode", "Diversity", *columns], sweep_rows(results))


if __name__ == "__main__":
    main()
