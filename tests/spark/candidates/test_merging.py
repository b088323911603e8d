import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dppspark.spark.candidates.merging import merge_events


@pytest.mark.parametrize("batch_rows", [7_001, 10**6])
def test_histories_equal_a_grouping_even_when_a_user_spans_many_batches(batch_rows):
    rng = np.random.default_rng(0)
    user = np.repeat(rng.permutation(300), [90_000, *rng.integers(1, 90, 298), 70_000])
    highest = {"key": 40_000, "likes": 2, "time": 10**9, "mark": 2}
    values = {name: rng.integers(most, size=len(user)) for name, most in highest.items()}
    events = pd.DataFrame({"user_id": user.astype(str), "user": user, **values})
    batches = pa.Table.from_pandas(events).to_batches(batch_rows)

    merged = pa.Table.from_batches(merge_events(batches))
    assert len(merged) == 300
    lists = merged["history"].combine_chunks()
    found = pa.RecordBatch.from_struct_array(lists.flatten()).to_pandas()
    found["user_id"] = merged["user_id"].take(lists.value_parent_indices()).to_pandas()
    expected = events.groupby(["user_id", "key"]).agg(
        time=("time", "max"), strength=("likes", "sum"), mark=("mark", "max")
    )
    expected["strength"] = np.log2(1 + expected.strength).astype(np.float32)
    pd.testing.assert_frame_equal(found.set_index(["user_id", "key"]).sort_index(), expected)
