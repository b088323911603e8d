import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dppspark import InputError, MondrianRegressor
from tests.mondrian.oracles import raw_table, waves

# Written by dppspark 0.1.0. Never regenerate them: users hold models like these.
RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("scale", ["learned", "minmax"])
def test_a_model_from_the_first_release_predicts_what_it_did_then(scale):
    rows = pd.read_csv(RELEASED / "predictions.csv", parse_dates=["day"])
    model = MondrianRegressor.load(RELEASED / f"{scale}.npz")
    np.testing.assert_allclose(model.predict(rows[model.feature_names_in_]), rows[scale], 1e-12)


@pytest.mark.parametrize("scale", ["learned", "standard"])
def test_a_saved_model_predicts_the_same_and_holds_no_pickles(tmp_path, scale):
    table, labels = raw_table(300)
    model = MondrianRegressor(np.int64(10), scale=scale).fit(table, labels)
    model.save(tmp_path / "model")
    loaded = MondrianRegressor.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    assert loaded.curve_.equals(model.curve_)
    assert {array.dtype.kind for array in np.load(tmp_path / "model").values()} == {"u", "f"}


def test_other_versions_and_other_files_are_refused(tmp_path):
    MondrianRegressor(5).fit(*waves(20)).save(tmp_path / "model")
    arrays = dict(np.load(tmp_path / "model"))
    header = json.loads(arrays["header"].tobytes()) | {"version": 99}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "newer.npz", **arrays)
    with pytest.raises(InputError, match="format version 99"):
        MondrianRegressor.load(tmp_path / "newer.npz")
    for content in (b"", b"a,b\n1,2\n", (tmp_path / "model").read_bytes()[:-100]):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(InputError, match="not a saved Mondrian model"):
            MondrianRegressor.load(tmp_path / "bad")
