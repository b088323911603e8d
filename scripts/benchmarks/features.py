"""Each feature through each interface, on a small and a large generated shop with text ids.

python scripts/benchmarks/features.py [DATA_FOLDER] [--only frames|processes] [--rows WORD ...]

DataFrame functions run in a warm session. A command, alone or under spark-submit, is a process of
its own, and its time includes Spark's start.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from commands import BIN, ROOT, measure, prepare
from harness import duration, print_table, seconds
from pyspark.sql import DataFrame, SparkSession
from scale import RUN_DATE, generate_events, generate_items

from dppspark import spark as dpp
from dppspark.app.runtime.session import start_session

SIZES = {"2,000 users": (2_000, 1_000), "60,000 users": (60_000, 30_000)}  # and items
FIRST_DATE = "2024-02-24"
RULES = {
    "eligible": "not (user.minor and brand = 'brand 1')",
    "caps": {"brand": 2},
    "floors": {"brand": {"brand 0": 2}},
    "boosts": {"brand = 'brand 2'": 1.3},
    "explore": 0.05,
}
PLAIN = """
events.path = "events.parquet"
items = { path = "items.parquet", tags = "tags" }
output.path = "{name}"
"""
WITH_RULES = """
users.path = "users.parquet"
experiment.holdout = 0.1
[rules]
eligible = "not (user.minor and brand = 'brand 1')"
caps = { brand = 2 }
floors = { brand = { "brand 0" = 2 } }
boosts = { "brand = 'brand 2'" = 1.3 }
explore = 0.05
max_share = 0.05
"""
# In this order, `explain` and `readout` find published slates.
PROCESSES = {
    "`slates`": ["slates", "--config=plain.toml", f"--run-date={FIRST_DATE}"],
    "`slates`, every rule": ["slates", "--config=rules.toml", f"--run-date={FIRST_DATE}"],
    "`explain`": ["explain", "--config=plain.toml", f"--run-date={FIRST_DATE}", "--user=u7"],
    "`similar`": ["similar", "--config=plain.toml", f"--run-date={RUN_DATE}"],
    "`readout`": ["readout", "--config=rules.toml", f"--run-date={RUN_DATE}"],
}


def write_shop(folder: Path, users: int, items: int) -> None:
    def as_text(table: pa.Table, name: str) -> pa.Table:
        ids = pc.binary_join_element_wise(name[0], table[name].cast(pa.string()), "")
        return table.set_column(table.column_names.index(name), name, ids)

    events = as_text(as_text(generate_events(users, 15, items), "user_id"), "item_id")
    brands = pa.array([f"brand {number % 37}" for number in range(items)])
    people = pa.table({"user_id": np.arange(users), "minor": np.arange(users) % 9 == 0})
    tables = {
        "events": events,
        "items": as_text(generate_items(items).append_column("brand", brands), "item_id"),
        "users": as_text(people, "user_id"),
    }
    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet", row_group_size=250_000)
    (folder / "plain.toml").write_text(PLAIN.replace("{name}", "plain"))
    (folder / "rules.toml").write_text(PLAIN.replace("{name}", "rules") + WITH_RULES)


def functions(spark: SparkSession, folder: Path) -> dict[str, Callable[[], DataFrame]]:
    events, items, users = (
        spark.read.parquet(str(folder / f"{name}.parquet")) for name in ("events", "items", "users")
    )
    shop = events, items
    recommend = partial(dpp.recommend, *shop, tags="tags")
    similar = partial(dpp.similar_items, *shop, tags="tags")
    return {
        "`recommend`": recommend,
        "With no item table": partial(dpp.recommend, events),
        "Buy it again": partial(recommend, only_seen=True),
        "MSD": partial(recommend, blend="msd"),
        "Sampled, with propensities": partial(recommend, mode="sample", propensities=True),
        "Rules and a holdout": partial(recommend, users=users, holdout=0.1, **RULES),
        "`max_share`": partial(recommend, max_share=0.05),
        "`generate_candidates`": partial(dpp.generate_candidates, *shop, tags="tags"),
        "`item_features`": partial(dpp.item_features, items, tags="tags"),
        "`explain`": partial(dpp.explain, *shop, "u7", tags="tags"),
        "`similar_items`": similar,
        "Goes with this": partial(similar, kind="goes_with"),
    }


def consume(function: Callable[[], DataFrame]) -> None:
    (rows := function()).write.format("noop").mode("overwrite").save()
    rows.unpersist()


def frame_rows(folders: list[Path], wanted: Callable[[str], bool]) -> Iterator[list[str]]:
    spark = start_session("features", {"spark.master": "local[2]", "spark.driver.memory": "4g"})
    by_size = [functions(spark, folder) for folder in folders]
    for name in filter(wanted, by_size[0]):
        consume(by_size[0][name])
        yield [name, *(duration(seconds(partial(consume, each[name]))) for each in by_size)]
    spark.stop()


def process_rows(folders: list[Path], wanted: Callable[[str], bool]) -> Iterator[list[str]]:
    for name in filter(wanted, PROCESSES):
        command, *arguments = PROCESSES[name]
        job = ROOT / "jobs" / f"{command}.py"
        calls = [[BIN / "dppspark", command], *[[BIN / "spark-submit", job]] * job.exists()]
        times = [measure([*call, *arguments], folder)[0] for call in calls for folder in folders]
        yield [name, *map(duration, times), *[""] * (2 * len(folders) - len(times))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--only", choices=["frames", "processes"])
    parser.add_argument("--rows", nargs="+", default=[""], help="only those with such a word")
    arguments = parser.parse_args()

    def wanted(name: str) -> bool:
        return any(word in name for word in arguments.rows)

    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(users)) for users, _ in SIZES.values()]
        for folder, size in zip(folders, SIZES.values(), strict=True):
            prepare(folder, Path(scratch))
            write_shop(folder, *size)
        if arguments.only != "processes":
            print_table(["On DataFrames", *SIZES], frame_rows(folders, wanted))
        if arguments.only != "frames":
            header = [f"{way}, {size}" for way in ("Command", "spark-submit") for size in SIZES]
            print_table(["As a process", *header], process_rows(folders, wanted))


if __name__ == "__main__":
    main()
