"""What `predict` returns for long tables, with a stand-in for the model."""

import numpy as np
import pandas as pd

from deepswarm_tf.data import Dataset, prepare
from deepswarm_tf.result import Result
from deepswarm_tf.settings.schema import DataSettings


class SignOfFirstStep(Result):
    def __init__(self, table, cache, **settings):
        self.codec = prepare(Dataset(table), DataSettings(target="label", **settings), seed=0, cache=cache).codec

    def _outputs(self, inputs, reduce=np.asarray):
        return reduce(np.eye(2)[(inputs[:, 0, 0] > 0).astype(int)])


def log(rows, bout):
    steps = np.arange(rows)
    is_up = steps // bout % 2 == 1
    x = np.where(is_up, 1, -1) * np.random.default_rng(0).uniform(1, 2, rows)
    return pd.DataFrame({"trial": steps // bout, "step": steps, "x": x, "label": np.where(is_up, "up", "down")})


def test_a_series_is_answered_beside_its_name(tmp_path):
    table = log(240, 20)
    table[::-1].to_csv(tmp_path / "new.csv", index=False)
    result, expected = SignOfFirstStep(table, tmp_path, series="trial"), table.groupby("trial").label.first()
    assert (result.predict(table) == expected).all()
    assert result.predict(tmp_path / "new.csv").to_dict() == expected.to_dict()
    assert result.predict_proba(tmp_path / "new.csv").argmax(axis=1).tolist() == [1, 0] * 6


def test_a_recording_is_answered_row_by_row(tmp_path):
    table = log(2000, 200).drop(columns="trial")
    result, shuffled = SignOfFirstStep(table, tmp_path, window=8), table.sample(frac=1, random_state=0)
    assert (result.predict(shuffled) == shuffled.label).mean() > 0.97
    assert result.predict_proba(shuffled).shape == (2000, 2)
