"""Item vectors learned by Spark's implicit-feedback ALS."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from dppspark.spark.candidates.interactions import strength

_BUCKETS = 2**20


@dataclass(frozen=True)
class AlsSettings:
    """The `[candidates.als]` settings."""

    rank: int
    iterations: int
    regularization: float
    alpha: float
    max_events: int
    blocks: int


def with_item_factors(
    pairs: DataFrame, activity: DataFrame, likes: int, settings: AlsSettings
) -> DataFrame:
    """Fit ALS on the `likes` events summed up in `pairs`, and add `vector` to `activity`.

    The result is the same to the last bit whatever the input's partitioning and order. ALS seeds
    its factors by block, and adds floats in the order in which blocks arrive. So it gets sorted
    rows in a fixed number of blocks, by default one, and a sample of users bounds its work.
    """
    from pyspark.ml.recommendation import ALS  # slow to import, and workers do not need it

    user = F.hash(F.col("user_id").cast("string"))  # a rare clash only merges two training users
    sampled = F.pmod(user, F.lit(_BUCKETS)) < _BUCKETS * settings.max_events / likes
    numbers = activity.select("item_id", "number")
    ratings = (
        pairs.where((F.col("likes") > 0) & sampled)
        .join(F.broadcast(numbers), "item_id", "inner")
        .select(user.alias("user"), F.col("number").alias("item"), strength().alias("rating"))
        .repartition(settings.blocks, "user")
        .sortWithinPartitions("user", "item", "rating")
    )
    model = ALS(
        implicitPrefs=True,
        rank=settings.rank,
        maxIter=settings.iterations,
        regParam=settings.regularization,
        alpha=settings.alpha,
        numUserBlocks=settings.blocks,
        numItemBlocks=settings.blocks,
        checkpointInterval=-1,
        seed=0,
    ).fit(ratings)
    return activity.join(model.itemFactors.toDF("number", "vector"), "number", "left")
