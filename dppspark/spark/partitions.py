"""Giving each of a few numbered parts of the work a task of its own."""

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def one_task_each(rows: DataFrame, column: str, parts: int) -> DataFrame:
    """Send the rows whose `column` is n, from 0 to `parts - 1`, to partition n, and sort by it.

    Hashed, the numbers would collide, and leave some tasks with several parts and others with none.
    So each is replaced by a value that Spark's hash sends to its partition.
    """
    if parts == 1:
        return rows.repartition(1)
    tries = f"transform(sequence(0, {30 * parts}), value -> pmod(hash(value), {parts}))"
    homes = rows.sparkSession.sql(f"SELECT {tries} FROM VALUES (0)").collect()[0][0]
    labels = ", ".join(map(str, np.unique(homes, return_index=True)[1]))
    label = F.get(F.expr(f"array({labels})"), F.col(column).cast("int"))
    return rows.repartition(parts, label).sortWithinPartitions(column)
