"""Count what the slates hold and what they lost."""

from collections import Counter

from pydantic import BaseModel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.app.nightly.freshness import with_new_items
from dppspark.slates.layout import SOURCES
from dppspark.slates.rules import UNMET
from dppspark.spark.slates.batches import DROPS

# These candidates were sound, and were left out on purpose.
_BY_DESIGN = ("excluded", "ineligible", "trimmed")


class SlateCounts(BaseModel):
    """The counts of one date's slates. Each `dict` is by reason, and leaves out zeros.

    Attributes:
        users: All known users. Each has a slate, or is counted in `no_slate`.
        short: Slates with fewer than k items.
        fallback: Slates of users who had nothing to score.
        rows: The rows of the output, by their `source`.
        duplicates: Repeated items within a slate, and repeated slates of a user.
        dropped_candidates: Candidates that could not be used.
        withheld_candidates: Candidates left out by a rule, or by `max_candidates`.
        dropped_pins: Pins that were unknown, or that another rule overruled.
        unmet: The places where a floor or exploration gave way.
        holdout: Slates in the arm that gets top-k.
        churn: Among users who had an earlier slate, the share of items that are new.
    """

    users: int
    slates: int
    no_slate: dict[str, int]
    short: dict[str, int]
    fallback: int
    rows: dict[str, int]
    duplicates: int
    candidates: int
    dropped_candidates: dict[str, int]
    withheld_candidates: dict[str, int]
    dropped_pins: int
    unmet: dict[str, int] = {}
    holdout: int = 0
    churn: float | None


def count_slates(slates: DataFrame, users: int, earlier: DataFrame | None = None) -> SlateCounts:
    """Count the result of `user_slates` for `users` known users, and its churn since `earlier`."""
    if earlier is None:
        slates = slates.withColumn("new_items", F.lit(None).cast("int"))
    else:
        slates = with_new_items(slates, earlier)
    total = _totals(slates)
    # Counted beside the totals, distinct users would have every total shuffled for each user.
    by_outcome = slates.groupBy("short_reason", (F.size("item_id") > 0).alias("served"))
    groups = by_outcome.agg(F.count_distinct("user_id").alias("users")).collect()
    served = sum(group.users for group in groups if group.served)
    no_slate = Counter({g.short_reason: g.users for g in groups if not g.served})
    no_slate["no_candidates"] += users - served - no_slate.total()
    lost = {reason: total[f"dropped_{reason}"] for reason in DROPS if reason != "pins"}
    return SlateCounts(
        users=users,
        slates=served,
        no_slate=_found(no_slate),
        short=_found({g.short_reason: g.users for g in groups if g.served and g.short_reason}),
        fallback=total["fallback_slates"],
        rows=_found({source: total[source] for source in SOURCES}),
        duplicates=total["repeats"] + total["slates"] - sum(group.users for group in groups),
        candidates=total["candidates"],
        dropped_candidates=_found({r: n for r, n in lost.items() if r not in _BY_DESIGN}),
        withheld_candidates=_found({r: n for r, n in lost.items() if r in _BY_DESIGN}),
        dropped_pins=total["dropped_pins"],
        unmet=_found({rule: total[f"unmet_{rule}"] for rule in UNMET}),
        holdout=total["holdout"],
        churn=total["new_items"] / total["compared"] if total["compared"] else None,
    )


def _totals(slates: DataFrame) -> Counter[str]:
    size = F.size("item_id")
    counts = {
        "slates": F.count("user_id"),
        "fallback_slates": F.count_if(F.array_contains("source", "fallback")),
        "repeats": F.sum(size - F.size(F.array_distinct("item_id"))),
        "compared": F.sum(F.when(F.col("new_items").isNotNull(), size)),
        **{source: F.sum(_rows_from(source)) for source in SOURCES},
        **{name: F.sum(name) for name in ("new_items", "candidates")},
        **{f"dropped_{reason}": F.sum(f"dropped_{reason}") for reason in DROPS},
        **{f"unmet_{rule}": F.sum(f"unmet_{rule}") for rule in UNMET},
    }
    if "arm" in slates.columns:
        counts["holdout"] = F.count_if((F.col("arm") == "holdout") & (size > 0))
    (row,) = slates.agg(*[count.alias(name) for name, count in counts.items()]).collect()
    return Counter({name: count or 0 for name, count in row.asDict().items()})


def _rows_from(source: str) -> Column:
    return F.size("source") - F.size(F.array_remove("source", source))


def _found(counts: dict[str, int]) -> dict[str, int]:
    """Keep the reasons that occurred, the commonest first."""
    ranked = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))
    return {reason: count for reason, count in ranked if count > 0}


def by_reason(counts: dict[str, int]) -> str:
    """Spell counts by reason, as in "null user 12, null item 3"."""
    return ", ".join(f"{reason.replace('_', ' ')} {count:,}" for reason, count in counts.items())
