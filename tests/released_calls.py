"""The calls that wrote storage/formats. `predictions.npy` and `labels.json` are what each folder predicted."""

import numpy as np
import pandas as pd
from PIL import Image

SMALL = {"backend.epochs": 3, "final.epochs": 2, "final.finalists": 0, "max_depth": 2, "max_parameters": 3000}
CONVOLUTION = {
    "Input": {"type": "Input", "transitions": {"Conv": 1}},
    "Conv": {"type": "ConvBlock", "attributes": {"filter_count": [2, 3, 4]}, "transitions": {"Pool": 1}},
    "Pool": {"type": "GlobalPool", "transitions": {"Output": 1}},
    "Output": {"type": "Output"},
}


def table(scratch):
    """Cross-validated and imbalanced, with every kind of column whose reading has changed since format 1."""
    rng, rows = np.random.default_rng(0), 240
    frame = pd.DataFrame(
        {
            "patient_id": np.arange(rows) // 4,
            "seen": pd.date_range("2020-01-01", periods=rows),
            "postcode": rng.choice(["00123", "04567", "20345"], rows),
            "ward": pd.Categorical(rng.choice([7, 18, 55], rows)),
            "town": rng.choice(["Oslo", "Lima"], rows),
            "pulse": rng.normal(70, 9, rows).round(1),
        }
    )
    frame["grade"] = pd.array(np.where(frame["pulse"] > 80, "2", "1"), dtype="string")
    return {"x": frame, "target": "grade", "overrides": SMALL}


def photos(scratch):
    """Portrait and landscape files, which format 1 crops."""
    rng, files = np.random.default_rng(0), [str(scratch / f"{number}.png") for number in range(60)]
    for number, file in enumerate(files):
        pixels = rng.integers(0, 100 + 150 * (number % 2), (8, 14, 3), np.uint8)
        Image.fromarray(pixels if number % 4 < 2 else pixels.transpose(1, 0, 2)).save(file)
    overrides = {**SMALL, "data.folds": 1}
    return {"x": files, "y": ["dark", "light"] * 30, "settings": {"Nodes": CONVOLUTION}, "overrides": overrides}


def signals(scratch):
    """Of unequal length, with fitted trials, which are made again from the data and not from stored weights."""
    rng = np.random.default_rng(0)
    x = [
        np.sin(np.arange(30 + number % 7) / (1 + number % 2)) + rng.normal(0, 0.8, 30 + number % 7)
        for number in range(60)
    ]
    bank = {"filter_count": 4, "view": ["signal", "differences"]}
    nodes = {
        "Input": {"type": "Input", "transitions": {"Filters": 1}},
        "Filters": {"type": "FilterBank", "attributes": bank, "transitions": {"Ridge": 1}},
        "Ridge": {"type": "Ridge", "attributes": {"penalty": [0.1, 1.0]}, "transitions": {"Output": 1}},
        "Output": {"type": "Output"},
    }
    return {"x": x, "y": ["fast", "slow"] * 30, "settings": {"Nodes": nodes}}


def codes(scratch):
    """With target means and free text, which are fitted again from the data, and a skewed target."""
    rng, rows = np.random.default_rng(0), 900
    shop, mood = rng.integers(0, 90, rows), rng.choice(["good", "poor"], rows)
    frame = pd.DataFrame(
        {
            "shop": [f"s{number}" for number in shop],
            "review": [f"a {word} day {number} here" for number, word in enumerate(mood)],
            "area": rng.uniform(20, 200, rows).round(1),
        }
    )
    frame["sales"] = frame["area"] * np.exp(shop % 3 + (mood == "good") + rng.normal(0, 0.3, rows))
    nodes = {
        "Input": {"type": "Input", "attributes": {"target": ["log"]}, "transitions": {"Ramps": 1}},
        "Ramps": {
            "type": "PiecewiseLinear",
            "attributes": {"bins": [2, 3, 4], "size": 2},
            "transitions": {"Output": 1},
        },
        "Output": {"type": "Output"},
    }
    return {"x": frame, "target": "sales", "settings": {"Nodes": nodes}, "overrides": SMALL}


def listed(scratch):
    """File names beside another column, which format 3 leaves out."""
    call = photos(scratch)
    frame = pd.DataFrame({"file": call.pop("x"), "age": np.arange(60) % 7, "shade": call.pop("y")})
    return {**call, "x": frame, "target": "shade"}
