"""A peer on a set of the suite. It needs NumPy, pandas and the peer's libraries, but not this package.

python -m benchmarks.suite_peers TOOL SET_FOLDER SECONDS SEED RUN_FOLDER PREDICTIONS.npz
"""

import json
import platform
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.suite_sets import LOG_LOSS, RMSE, SETS, DataSet, save_predictions

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Test errors on the archives' own splits, from HC2_accuracy.csv (resample 0) in the tsml-eval repository's results.
PUBLISHED = {
    "HIVE-COTE 2, published": {
        "OSULeaf": 0.033,
        "Adiac": 0.194,
        "ItalyPowerDemand": 0.030,
        "Earthquakes": 0.252,
        "FordA": 0.044,
        "Handwriting": 0.452,
        "NATOPS": 0.106,
    }
}


@dataclass
class Task:
    data: DataSet
    x: Any
    y: np.ndarray
    x_test: Any
    seed: int
    deadline: float
    folder: Path
    summary: dict = field(default_factory=dict)  # what the peer can say of its run

    @property
    def categories(self):
        return list(self.x if self.data.coded else self.x.select_dtypes(exclude="number"))

    def answers(self, model, x_test):
        """What the set's metric needs of a fitted scikit-learn estimator."""
        if self.data.metric == LOG_LOSS:
            return model.predict_proba(x_test), model.classes_
        return model.predict(x_test), ()


def build_mobilenet(class_count):
    import timm
    import torch

    model = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True, num_classes=class_count)
    # timm draws a head for few classes so large that its first gradients spoil the pretrained features.
    torch.nn.init.zeros_(model.get_classifier().weight)
    return model, model.parameters()


def build_dinov2(class_count, head_rate=1e-3):
    from transformers import Dinov2ForImageClassification

    model = Dinov2ForImageClassification.from_pretrained("facebook/dinov2-small", num_labels=class_count)
    model.register_forward_hook(lambda module, inputs, outputs: outputs.logits)
    return model, [{"params": model.dinov2.parameters()}, {"params": model.classifier.parameters(), "lr": head_rate}]


def fine_tuning(task, build_model=build_mobilenet, side=160, batch=32, rate=7e-4, warm_up=0.1, shift=16):
    import torch
    from PIL import Image

    device = "cuda" if torch.cuda.is_available() else "cpu"

    def decode(files):
        pixels = [Image.open(file).convert("RGB").resize((side, side), Image.Resampling.BICUBIC) for file in files]
        return torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2).to(device)

    def logits(images):
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            return model(((images / 255 - mean) / deviation).contiguous(memory_format=torch.channels_last))

    def augment(images):
        padded = torch.nn.functional.pad(images.float(), (shift,) * 4, mode="reflect")
        corners = torch.randint(2 * shift + 1, (len(images), 2)).tolist()
        moved = [image[:, y : y + side, x : x + side] for image, (y, x) in zip(padded, corners, strict=True)]
        return torch.stack([image.flip(-1) if task.data.flips and torch.rand(()) < 0.5 else image for image in moved])

    def batches():
        while True:
            yield from torch.randperm(len(images))[: len(images) // batch * batch].split(batch)

    torch.manual_seed(task.seed)
    classes, targets = np.unique(task.y, return_inverse=True)
    asked = time.monotonic()
    model, parameters = build_model(len(classes))
    deadline = task.deadline + time.monotonic() - asked  # a download is not charged
    model = model.to(device, memory_format=torch.channels_last).train()
    mean, deviation = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device).view(2, 3, 1, 1)
    images, targets = decode(task.x), torch.from_numpy(targets).to(device)
    optimizer = torch.optim.AdamW(parameters, rate)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    began = time.monotonic()
    for rows in batches():
        if (now := time.monotonic()) >= deadline:
            break
        progress = (now - began) / (deadline - began)
        for group, peak_rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak_rate * min(progress / warm_up, (1 - progress) / (1 - warm_up))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits(augment(images[rows])), targets[rows], label_smoothing=0.1).backward()
        optimizer.step()
    model.eval()
    with torch.inference_mode():
        chosen = torch.cat([logits(part).argmax(1) for part in decode(task.x_test).split(batch)])
    return classes[chosen.cpu().numpy()], ()


def multirocket_hydra(task):
    from aeon.classification.convolution_based import MultiRocketHydraClassifier
    from joblib import cpu_count  # aeon's own count includes cores that the process may not use

    x, x_test = (np.ascontiguousarray(part.transpose(0, 2, 1), float) for part in (task.x, task.x_test))
    return task.answers(MultiRocketHydraClassifier(n_jobs=cpu_count(), random_state=task.seed).fit(x, task.y), x_test)


def catboost(task):
    from catboost import CatBoostClassifier, CatBoostRegressor

    x, x_test = (
        part.assign(**{name: part[name].map(str) for name in task.categories}) for part in (task.x, task.x_test)
    )
    estimator = CatBoostRegressor if task.data.metric == RMSE else CatBoostClassifier
    model = estimator(cat_features=task.categories, random_seed=task.seed, verbose=False, allow_writing_files=False)
    return task.answers(model.fit(x, task.y), x_test)


def autogluon(task):
    from autogluon.tabular import TabularPredictor

    # It finds text categories and dates itself.
    x, x_test = (part.astype("category") if task.data.coded else part for part in (task.x, task.x_test))
    metric = "root_mean_squared_error" if task.data.metric == RMSE else "log_loss"
    problem = "regression" if task.data.metric == RMSE else None
    predictor = TabularPredictor(
        task.data.target, problem, metric, path=str(task.folder / "models"), learner_kwargs={"random_state": task.seed}
    )
    predictor.fit(
        x.assign(**{task.data.target: task.y}),
        time_limit=task.deadline - time.monotonic(),
        presets="best_quality",  # the default preset ends early, so ten minutes would buy it little
        # Otherwise it starts Ray, which listens on the network.
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        ds_args={"memory_safe_fits": False},
    )
    scores = predictor.leaderboard().set_index("model")["score_val"]
    task.summary = {"trials": len(scores), "metric": metric, "validation_score": -float(scores[predictor.model_best])}
    if task.data.metric == RMSE:
        return predictor.predict(x_test), ()
    probabilities = predictor.predict_proba(x_test)
    return probabilities, probabilities.columns


def tfidf(task):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.pipeline import make_pipeline, make_union

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    # The default penalty is far too strong for TF-IDF features when log loss is the score.
    model = make_pipeline(make_union(words, characters), LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000))
    x, x_test = (part.squeeze("columns").fillna("") for part in (task.x, task.x_test))
    return task.answers(model.fit(x, task.y), x_test)


def boosting(task):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.preprocessing import TargetEncoder

    regression = task.data.metric == RMSE
    if task.data.kind == "signals":
        x, x_test = (part.reshape(len(part), -1) for part in (task.x, task.x_test))
    else:
        many = [name for name in task.categories if task.x[name].nunique() > 255]  # more levels than it accepts
        types = {name: "category" for name in task.categories if name not in many}
        x, x_test = task.x.astype(types), task.x_test.astype(types)
        if many:
            np.random.seed(task.seed)  # for the encoder's folds
            encoder = TargetEncoder(target_type="continuous" if regression else "binary")
            x[many], x_test[many] = encoder.fit_transform(x[many], task.y), encoder.transform(x_test[many])
    estimator = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
    # With its default of 20 rows a leaf, a tree could hardly split the smallest sets.
    model = estimator(min_samples_leaf=min(20, len(task.y) // 10), random_state=task.seed)
    return task.answers(model.fit(x, task.y), x_test)


@dataclass(frozen=True)
class Peer:
    run: Callable[[Task], tuple]
    kinds: tuple[str, ...]
    libraries: tuple[str, ...]
    equal_time: bool = False
    limit: float | None = None  # with neither this nor equal time, it runs to its end


PEERS = {
    "fine-tuning": Peer(fine_tuning, ("photos",), ("timm", "torch"), equal_time=True),
    "fine-tuning 10m": Peer(fine_tuning, ("photos",), ("timm", "torch"), limit=600.0),
    # For `benchmarks.gpu`. It has no kinds, so the suite does not run it.
    "dinov2 fine-tuning": Peer(
        partial(fine_tuning, build_model=build_dinov2, side=224, batch=64, rate=2e-5), (), ("transformers", "torch")
    ),
    "multirocket-hydra": Peer(multirocket_hydra, ("signals",), ("aeon", "torch")),
    "catboost": Peer(catboost, ("tables",), ("catboost",)),
    "autogluon": Peer(autogluon, ("tables",), ("autogluon.tabular",), equal_time=True),
    "autogluon 10m": Peer(autogluon, ("tables",), ("autogluon.tabular",), limit=600.0),
    "tf-idf": Peer(tfidf, ("text",), ("scikit-learn",)),
    "boosting": Peer(boosting, ("tables", "signals"), ("scikit-learn",)),
}


def versions(*libraries):
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in libraries}


def main(tool, folder, seconds, seed, run, output):
    deadline, folder, run = time.monotonic() + float(seconds), Path(folder), Path(run)
    data, peer = SETS[folder.name], PEERS[tool]
    run.mkdir()
    task = Task(data, *data.read(folder, "train"), data.read(folder, "test")[0], int(seed), deadline, run)
    save_predictions(output, *peer.run(task))
    (run / "summary.json").write_text(json.dumps(task.summary | {"versions": versions(*peer.libraries)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
