"""Timing and Markdown tables, shared by the benchmarks."""

import time
from collections.abc import Callable, Iterable, Sequence
from statistics import median


def seconds(work: Callable[[], object]) -> float:
    """Return the wall time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(
    contenders: dict[str, Callable[[], object]], repeats: int = 5, warm_ups: int = 1
) -> dict[str, float]:
    """Return each contender's median time. They take turns, so that drift is shared."""
    rounds = [
        {name: seconds(work) for name, work in contenders.items()}
        for _ in range(warm_ups + repeats)
    ]
    return {name: median(times[name] for times in rounds[warm_ups:]) for name in contenders}


def duration(time_taken: float) -> str:
    """Format seconds with three digits, in a unit that suits them."""
    unit, size = next(
        (u, s) for u, s in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)) if time_taken >= s or u == "µs"
    )
    value = time_taken / size
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def ratio(slower: float, faster: float) -> str:
    """Format how many times faster one time is than another."""
    return f"{slower / faster:,.{0 if slower >= 100 * faster else 1}f}x"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
