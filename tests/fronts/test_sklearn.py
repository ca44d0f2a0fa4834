"""The scikit-learn estimators. `.ci/estimators` runs scikit-learn's own checks."""

import pickle
import tempfile

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from deepswarm_tf.sklearn import SwarmClassifier, SwarmRegressor

LINEAR = {
    "Input": {"type": "Input", "transitions": {"Ridge": 1}},
    "Ridge": {"type": "Ridge", "transitions": {"Output": 1}},
    "Output": {"type": "Output"},
}
QUICK = {"trials": 1, "settings": {"Nodes": LINEAR}}
RNG = np.random.default_rng(0)


def test_a_classifier_takes_a_frame_with_gaps_survives_a_pickle_and_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    frame = pd.DataFrame(
        {"town": RNG.choice(["Oslo", "Riga", "Lima"], 120), "age": RNG.choice([1.5, 2.5, np.nan], 120)}
    )
    y = np.where(frame.town != "Lima", "north", "south")
    fitted = pickle.loads(pickle.dumps(SwarmClassifier(**QUICK).fit(frame, y)))
    assert fitted.score(frame, y) == 1
    assert fitted.classes_[fitted.predict_proba(frame).argmax(axis=1)].tolist() == y.tolist()
    assert not [each for each in tmp_path.iterdir() if each.is_dir() and each.name != "__pycache__"]


def test_a_regressor_is_cross_validated_in_a_pipeline():
    x = RNG.normal(size=(120, 3))
    scores = cross_val_score(make_pipeline(StandardScaler(), SwarmRegressor(**QUICK)), x, x @ [1, 2, 3], cv=2)
    assert scores.min() > 0.95
