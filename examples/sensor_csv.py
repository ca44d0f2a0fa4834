"""A sensor log as a CSV, with a row for each step: which gesture was each trial?"""

import numpy as np
import pandas as pd

import deepswarm_tf

rng = np.random.default_rng(0)
trials = []
for trial in range(240):
    gesture, time = ("wave", "shake")[trial % 2], np.arange(rng.integers(40, 80)) / 50
    angle = (10 if gesture == "wave" else 25) * time + rng.uniform(0, 6)
    x, y = np.array([np.sin(angle), np.cos(angle)]) + rng.normal(0, 0.5, (2, len(time)))
    trials.append(
        pd.DataFrame({"trial": trial, "person": trial // 20, "time": time, "x": x, "y": y, "gesture": gesture})
    )
pd.concat(trials[:200]).to_csv("gestures.csv", index=False)
pd.concat(trials[200:]).to_csv("new_people.csv", index=False)

# The same as: deepswarm-tf --data gestures.csv --target gesture --series trial --group person --test new_people.csv
result = deepswarm_tf.search(
    "gestures.csv",
    target="gesture",
    series="trial",
    overrides={"data.group": "person"},
    test_data="new_people.csv",
    time="30s",
)
print(result.predict("new_people.csv").head(3).to_dict())
