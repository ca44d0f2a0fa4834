"""Which columns mattered."""

import numpy as np
import pandas as pd
import pytest

import deepswarm_tf
from deepswarm_tf.report.page import write_report
from deepswarm_tf.storage.importance import load_importance
from deepswarm_tf.storage.record import Record


@pytest.mark.parametrize(("head", "rows"), [("Ridge", 300), ("Dense", 1000)])
def test_columns_are_ranked_by_their_effect_and_their_names_stay_text(tmp_path, head, rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["noise", "=weak", "<b>strong"])
    y = 3 * frame["<b>strong"] + frame["=weak"] + rng.normal(0, 0.5, rows)
    nodes = {
        "Input": {"type": "Input", "transitions": {"Head": 1}},
        "Head": {
            "type": head,
            "attributes": {"output_size": 16} if head == "Dense" else {},
            "transitions": {"Output": 1},
        },
        "Output": {"type": "Output"},
    }
    deepswarm_tf.search(frame, y.to_numpy(), trials=1, settings={"Nodes": nodes}, run=tmp_path, verbose=False)
    strong, weak, noise = load_importance(tmp_path)
    assert (strong.column, weak.column, noise.column) == ("<b>strong", "=weak", "noise")
    assert strong.low > weak.high and weak.low > 1 and abs(noise.increase) < 0.2
    assert "&lt;b&gt;strong" in write_report(Record(tmp_path)).read_text()
    assert "\n=weak" not in (tmp_path / "importance.csv").read_text()
