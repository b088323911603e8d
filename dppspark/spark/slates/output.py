"""A batch of slates as Arrow columns: one row for each user, with what was dropped and why."""

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from dppspark.dpp.arrays import Array
from dppspark.dpp.layout import FALLBACK, PINNED, SOURCES
from dppspark.dpp.propensities import propensities
from dppspark.dpp.settings import Settings
from dppspark.dpp.slates import choose_slates
from dppspark.spark.arrow import as_lists, lengths
from dppspark.spark.slates.batches import DROPS, UserBatch
from dppspark.spark.slates.weights import Weights

SHORT_REASONS = ("null_user", "caps", "exclusions", "no_candidates", "few_candidates")


def slates_schema(user: T.DataType, item: T.DataType, settings: Settings) -> T.StructType:
    """Return the schema of `slate_columns`."""
    fields = {"user_id": user, "item_id": T.ArrayType(item), "source": T.ArrayType(T.StringType())}
    if settings.propensities:
        fields |= {"propensity": T.ArrayType(T.DoubleType()), "propensity_exact": T.BooleanType()}
    fields |= {"short_reason": T.StringType(), "candidates": T.IntegerType()}
    fields |= {f"dropped_{reason}": T.IntegerType() for reason in DROPS}
    return T.StructType([T.StructField(name, kind) for name, kind in fields.items()])


def slate_columns(users: UserBatch, settings: Settings, weights: Weights) -> list[object]:
    """Choose the batch's slates. The rows of a null user are counted, and get none."""
    table, batch, catalogue, drops = users
    shares, diversity = weights.of(table, settings)
    slates = choose_slates(batch, settings, shares, diversity)
    nobody = table["user_id"].is_null().to_numpy(zero_copy_only=False)
    shown = (slates.rows >= 0) & ~nobody[:, None]
    sizes, sources = shown.sum(axis=1), slates.sources
    if "fallback" in table.schema.names:
        cold = table["fallback"].fill_null(False).to_numpy(zero_copy_only=False)
        sources = np.where(cold[:, None] & (sources != PINNED), FALLBACK, sources)
    columns = [
        table["user_id"],
        as_lists(sizes, catalogue.ids.take(slates.rows[shown])),
        as_lists(sizes, pa.array(SOURCES).take(sources[shown])),
    ]
    if settings.propensities:
        chances, exact = propensities(batch, settings, shares, diversity, slates)
        columns += [as_lists(sizes, pa.array(chances[shown])), exact]
    usable = np.diff(batch.lists.offsets)
    received = lengths(table["item_id"]) + _lost_in_the_jvm(table)
    lost = {reason: np.where(nobody, 0, counts) for reason, counts in drops.items()}
    lost["null_user"] = np.where(nobody, received, 0)
    reasons = _short_reasons(
        nobody, sizes, usable, lost["excluded"] + lost["ineligible"], settings.k
    )
    return [*columns, reasons, received, *[lost[reason] for reason in DROPS]]


def _lost_in_the_jvm(table: pa.RecordBatch) -> Array:
    names = {"null_items", "trimmed"} & set(table.schema.names)
    return np.sum([table[name].fill_null(0).to_numpy() for name in names], axis=0)


def _short_reasons(nobody: Array, sizes: Array, usable: Array, barred: Array, k: int) -> pa.Array:
    """Return the first of `SHORT_REASONS` that holds for each short slate; null for a full one."""
    holds = np.array([nobody, usable > sizes, barred > 0, usable == 0, sizes < k])
    return pa.array(SHORT_REASONS).take(pa.array(holds.argmax(axis=0), mask=sizes == k))
