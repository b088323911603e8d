"""Eligibility that sees the user, with no join of users and items.

Users who agree in the columns that the condition reads are of one kind, and so are items. The
condition is evaluated once for each pair of kinds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from dppspark.arrays import Array
from dppspark.errors import InputError
from dppspark.spark.arrow import lengths, whole_column
from dppspark.spark.columns import named, refusal, require_columns, type_of
from dppspark.spark.ids import match_ids
from dppspark.spark.slates.rules import Columns, Rules, holds, mentions

MAX_PAIRS = 20_000_000


class Verdicts(NamedTuple):
    user_keys: Array  # ascending
    item_keys: Array  # ascending
    allowed: Array  # (user kinds, item kinds)


def item_kind(items: DataFrame, rules: Rules) -> Column:
    """Return the key of each item's kind."""
    return _kind(_item_columns(items, rules))


def with_user_kinds(users: DataFrame, rules: Rules, columns: Columns) -> DataFrame:
    """Add `user_kind` to rows with a `user_id`, if `eligible` reads the users' columns.

    For a user who is not in that table, they are all null.
    """
    if rules.users is None or "user_kind" in users.columns or not (names := rules.user_columns):
        return users
    require_columns(rules.users, [columns.user], "users")
    kinds = rules.users.select(named(columns.user).alias("user_id"), _kind(names).alias("kind"))
    kinds = match_ids(kinds, "user_id", type_of(users, "user_id"), "users").dropna()
    problem = refusal(
        "users: user ", F.col("user_id"), " has rows that disagree. Keep one of them."
    )
    agreed = F.when(F.min("kind") == F.max("kind"), F.min("kind")).otherwise(problem)
    joined = users.join(kinds.groupBy("user_id").agg(agreed.alias("user_kind")), "user_id", "left")
    unknown = F.xxhash64(*(F.lit(True) for _ in names))
    return joined.withColumn("user_kind", F.coalesce("user_kind", unknown))


def verdicts(items: DataFrame, rules: Rules) -> Verdicts:
    """Evaluate `eligible` for every kind of user and of item."""
    assert rules.users is not None
    own, read = rules.user_columns, _item_columns(items, rules)
    nobody = items.sparkSession.range(1).select(*(F.lit(None).alias(name) for name in own))
    users = rules.users.select(*map(named, own)).union(nobody).distinct()
    users = users.select(F.struct("*").alias("user"), _kind(own).alias("_user"))
    kinds = items.select(*map(named, read), _kind(read).alias("_item")).dropDuplicates(["_item"])
    sides = users.select("_user", F.lit(True).alias("is_user"))
    keys = sides.union(kinds.select("_item", F.lit(False))).limit(MAX_PAIRS // 2).toArrow()
    is_user = keys["is_user"].to_numpy()
    user_keys, item_keys = (np.unique(keys["_user"].to_numpy()[at]) for at in (is_user, ~is_user))
    if max(len(user_keys) * len(item_keys), 2 * len(keys)) >= MAX_PAIRS:
        raise InputError(
            f"rules: eligible tells apart {len(user_keys):,} kinds of user (by {', '.join(own)}) "
            f"and {len(item_keys):,} of item (by {', '.join(read)}), and the limit is "
            f"{MAX_PAIRS:,} pairs. Round or band those columns, or list the pairs in exclude."
        )
    few, many = (users, kinds) if len(user_keys) < len(item_keys) else (kinds, users)
    pairs = many.crossJoin(F.broadcast(few)).where(~holds(rules.eligible))  # type: ignore[arg-type]
    barred = pairs.groupBy("_user").agg(F.collect_list("_item").alias("items")).toArrow()
    lists, allowed = whole_column(barred["items"]), np.ones((len(user_keys), len(item_keys)), bool)
    rows = np.searchsorted(user_keys, barred["_user"].to_numpy()).repeat(lengths(lists))
    allowed[rows, np.searchsorted(item_keys, lists.flatten().to_numpy())] = False
    return Verdicts(user_keys, item_keys, allowed)


def _item_columns(items: DataFrame, rules: Rules) -> list[str]:
    not_the_users = r"(?<!\w)(?<!\buser\.)"
    return [name for name in items.columns if mentions(rules.eligible, name, not_the_users)]


def _kind(names: Sequence[str]) -> Column:
    """Hash some columns. Spark's hash skips a null, so each also says whether it is one."""
    parts = [part for name in names for part in (named(name).isNull(), named(name))]
    return F.xxhash64(*parts or [F.lit(0)])
