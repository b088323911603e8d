"""`diversify` from Parquet to Parquet on local[2], beside the usual ways to do it on Spark.

python scripts/benchmarks/slates_spark.py DATA_FOLDER [greedy] [eigen] [growth] [large] [cold]
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import duration, print_table, ratio, seconds, side_by_side
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from shop import Shop

from dppspark.app.runtime.session import start_session
from dppspark.spark import diversify

K, SLATES = 10, "user_id long, item_id long, rank int"
Choose = Callable[[np.ndarray, list[np.ndarray]], np.ndarray]


@dataclass
class Bench:
    spark: SparkSession
    folder: Path

    def tables(self, shop: Shop, form: str) -> tuple[DataFrame, DataFrame]:
        return shop.read(self.spark, self.folder, form), shop.read(self.spark, self.folder, "items")

    def job(self, build: Callable[[], DataFrame]) -> Callable[[], None]:
        """Return work that builds a query, features and all, and writes it."""
        return lambda: build().write.mode("overwrite").parquet(str(self.folder / "out"))

    def race(
        self, builders: dict[str, Callable[[], DataFrame]], **options: int
    ) -> dict[str, float]:
        return side_by_side({name: self.job(b) for name, b in builders.items()}, **options)


def with_pyversity(features: np.ndarray, scores: list[np.ndarray]) -> np.ndarray:
    from peers import pyversity_greedy

    return pyversity_greedy(features, scores[0], K)


def with_dppy(features: np.ndarray, scores: list[np.ndarray]) -> np.ndarray:
    from peers import DppyEigenmixture, quality_of

    unit = features / np.linalg.norm(features.astype(float), axis=1, keepdims=True)
    blend = DppyEigenmixture(unit, [quality_of(score, 0.5) for score in scores], K)
    return np.array(blend.sample(np.array([0.5, 0.5]), np.random.mtrand._rand))


def peer_job(
    candidates: DataFrame, items: DataFrame, choose: Choose, per_user: bool = False
) -> DataFrame:
    """Run a peer on broadcast features, which it finds by subtraction since the ids are a range."""
    table = items.orderBy("item_id").select("item_id", "features").toArrow()
    first, names = table["item_id"][0].as_py(), candidates.columns[2:]
    matrix = table["features"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    shared = items.sparkSession.sparkContext.broadcast(matrix)

    def slates(users: object, lists: object, *scores: object) -> pd.DataFrame:
        picks = [
            ids[choose(shared.value[ids - first], own)]
            for ids, *own in zip(lists, *scores, strict=True)
        ]
        ranks = np.tile(np.arange(1, K + 1, dtype=np.int32), len(picks))
        return pd.DataFrame(
            {"user_id": np.repeat(users, K), "item_id": np.concatenate(picks), "rank": ranks}
        )

    def one(rows: pd.DataFrame) -> pd.DataFrame:
        return slates(rows["user_id"].values[:1], *([rows[c].values] for c in ["item_id", *names]))

    def many(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for rows in batches:
            yield slates(*(rows[c].values for c in ["user_id", "item_id", *names]))

    if per_user:
        return candidates.groupBy("user_id").applyInPandas(one, SLATES)
    return candidates.mapInPandas(many, SLATES)


def greedy(bench: Bench) -> None:
    (long, items), (wide, _) = bench.tables(Shop(), "long"), bench.tables(Shop(), "wide")
    shuffled, _ = bench.tables(Shop(), "shuffled")
    lists = long.groupBy("user_id").agg(*[F.collect_list(c).alias(c) for c in long.columns[1:]])
    rank = F.row_number().over(Window.partitionBy("user_id").orderBy(F.desc("score_0")))
    seen = wide.select("user_id", F.explode(F.slice("item_id", 1, 10)).alias("item_id"))
    bench.job(lambda: seen)()
    seen = bench.spark.read.parquet(str((bench.folder / "out").rename(bench.folder / "seen")))
    rules = {
        "exclude": seen,
        "eligible": "in_stock",
        "caps": {"category": 2},
        "pins": bench.spark.sql("select 1000000007L item_id, 3 position"),
    }
    times = bench.race(
        {
            "long": lambda: diversify(long, items, K, "score_0"),
            "rules": lambda: diversify(long, items, K, "score_0", **rules),
            "wide": lambda: diversify(wide, items, K, "score_0"),
            "lists": lambda: peer_job(lists, items, with_pyversity),
            "rows": lambda: peer_job(wide, items, with_pyversity),
            "top": lambda: long.withColumn("rank", rank).where(F.col("rank") <= K),
        },
        repeats=3,
        warm_ups=2,
    )
    times |= bench.race(
        {
            "shuffled": lambda: diversify(shuffled, items, K, "score_0"),
            "shuffled top": lambda: shuffled.withColumn("rank", rank).where(F.col("rank") <= K),
        },
        repeats=3,
    )
    times["groups"] = seconds(bench.job(lambda: peer_job(long, items, with_pyversity, True)))
    rows = [
        ("Long input, grouped by user", "long", "`groupBy.applyInPandas` + pyversity", "groups"),
        (
            "Long input, grouped by user",
            "long",
            "`collect_list` + `mapInPandas` + pyversity",
            "lists",
        ),
        ("Long input, grouped by user", "long", "SQL `row_number` top-k, no diversity", "top"),
        ("Long input, shuffled", "shuffled", "SQL `row_number` top-k", "shuffled top"),
        ("One row per user", "wide", "`mapInPandas` + pyversity", "rows"),
        (
            "Long, with exclusions, eligibility, a cap and a pin",
            "rules",
            "itself, no rules",
            "long",
        ),
    ]
    print_table(
        ["Greedy", "dppspark", "Peer", "Its time", "Ratio"],
        [
            (a, duration(times[b]), c, duration(times[d]), f"{times[d] / times[b]:.2f}x")
            for a, b, c, d in rows
        ],
    )


def eigen(bench: Bench) -> None:
    shop = Shop(components=2)
    wide, items = bench.tables(shop, "wide")

    def ours() -> DataFrame:
        return diversify(wide, items, K, shop.scores, None, "eigen", "sample", 0.5)

    bench.job(lambda: peer_job(wide.sample(0.05, seed=0), items, with_dppy))()  # warms it up
    theirs = seconds(bench.job(lambda: peer_job(wide, items, with_dppy)))
    taken = bench.race({"ours": ours}, repeats=3)["ours"]
    row = ["One row per user", duration(taken), duration(theirs), ratio(theirs, taken)]
    print_table(
        ["Eigenmixture samples", "dppspark", "`mapInPandas` + DPPy's parts", "Ratio"], [row]
    )


def growth(bench: Bench) -> None:
    def peak_megabytes(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Report on the reused workers that ran `diversify`. An RDD would get others."""
        status = Path("/proc/self/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) // 1024
        return (pa.record_batch({"peak": [peak]}) for _ in batches)

    shops = {
        "50,000 users": Shop(),
        "Ten times the users": Shop(users=500_000),
        "Ten times the catalogue": Shop(items=200_000),
    }
    inputs, rows, first = [bench.tables(shop, "long") for shop in shops.values()], [], None
    for name, tables in zip(shops, inputs, strict=True):
        work = {name: lambda tables=tables: diversify(*tables, K, "score_0")}
        taken = bench.race(work, repeats=1 if first else 3, warm_ups=0 if first else 2)[name]
        peaks = bench.spark.range(8, numPartitions=8).mapInArrow(peak_megabytes, "peak long")
        worker = max(row.peak for row in peaks.collect())
        first, driver = first or taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        rows.append([name, duration(taken), ratio(taken, first), f"{worker} MB", f"{driver} MB"])
    print_table(
        [
            "Growth, long input",
            "Time",
            "Against the first",
            "Python worker's peak",
            "Python driver's peak",
        ],
        rows,
    )


def large(bench: Bench) -> None:
    """Time catalogues that are too large to broadcast, beside passing the items to Python once."""

    def nothing(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (batch[:0] for batch in batches)

    rows = []
    for count, width in (600_000, 512), (10_000_000, 32):
        shop, path = Shop(users=8_000, items=count, width=width), bench.folder / f"{count}.parquet"
        pq.write_table(shop._items(), path, row_group_size=2**23 // width)  # 32 MiB, as in a lake
        wide = shop.read(bench.spark, bench.folder, "wide")
        items = bench.spark.read.parquet(str(path)).select("item_id", "features")
        times = bench.race(
            {
                "ours": lambda wide=wide, items=items: diversify(wide, items, K, "score_0"),
                "read": lambda items=items: items.mapInArrow(nothing, items.schema),
            },
            repeats=1,
        )
        taken = [*map(duration, times.values()), ratio(times["ours"], times["read"])]
        rows.append([f"{count:,} items x {width}", *taken])
    print_table(["8,000 users", "dppspark", "Passing the items to Python", "Times as long"], rows)


def cold(bench: Bench) -> None:
    """Time whole processes: start Python and Spark, run one tiny job, and stop."""
    bench.tables(Shop(users=100, items=500), "long")

    def process(job: str, cache: Callable[[], str]) -> Callable[[], object]:
        command = [sys.executable, __file__, str(bench.folder), job]
        return lambda: subprocess.run(
            command, env=os.environ | {"NUMBA_CACHE_DIR": cache()}, check=True
        )

    times = side_by_side(
        {
            "An empty pandas UDF": process("--empty", lambda: str(bench.folder)),
            "`diversify`, compiled before": process("--diversify", lambda: str(bench.folder)),
            "`diversify`, with no cache": process(
                "--diversify", lambda: tempfile.mkdtemp(dir=bench.folder)
            ),
        },
        repeats=1,
    )
    empty = min(times.values())
    rows = [(name, duration(taken), f"{taken - empty:+.1f} s") for name, taken in times.items()]
    print_table(["Cold start", "Whole process", "More than the first"], rows)


def tiny_job(bench: Bench, job: str) -> None:
    long, items = bench.tables(Shop(users=100, items=500), "long")
    if job == "--empty":
        bench.job(lambda: long.mapInPandas(lambda batches: batches, long.schema))()
    else:
        bench.job(lambda: diversify(long, items, K, "score_0"))()


def session() -> SparkSession:
    """Return the session that the jobs use, with a 2 GB heap."""
    settings = {
        "spark.master": "local[2]",
        "spark.driver.memory": "2g",
        "spark.executorEnv.PYTHONPATH": str(Path(__file__).parent),
    }
    return start_session("benchmark", settings)


def main(arguments: list[str]) -> None:
    parts = {part.__name__: part for part in (growth, greedy, eigen, large, cold)}
    if arguments[-1].startswith("--"):
        return tiny_job(Bench(session(), Path(arguments[0])), arguments[-1])
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(session(), Path(folder))
        for name in arguments[1:] or parts:
            parts[name](bench)


if __name__ == "__main__":
    main(sys.argv[1:])
