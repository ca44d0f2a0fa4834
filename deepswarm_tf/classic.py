"""The step-by-step front, with the calls of the DeepSwarm authors' package."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deepswarm_tf.api import result_of
from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import UserError
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.result import Result
from deepswarm_tf.run.on_request import train_best_further
from deepswarm_tf.run.request import Request
from deepswarm_tf.run.session import Session
from deepswarm_tf.settings.load import SettingsSource, describe_source, load_settings
from deepswarm_tf.sources.dataset import Dataset
from deepswarm_tf.train.orders import Custom

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class TFKerasBackend:
    dataset: Dataset
    optimizer: Any = None


class DeepSwarm:
    def __init__(self, backend: TFKerasBackend, settings: SettingsSource = None) -> None:
        if settings is None:
            files = (Path("settings", f"{name}.yaml") for name in (Path(sys.argv[0]).stem, "default"))
            settings = next((path for path in files if path.is_file()), None)
        # The final training is train_topology's, so the whole limit goes to find_topology's search.
        loaded = load_settings(settings, {"final.epochs": 0})
        self._request = Request(
            loaded, backend.dataset, custom=Custom(optimizer=backend.optimizer), origin=describe_source(settings)
        )
        self._request.check()
        self._problem: Problem | None = None
        self.result: Result | None = None

    def find_topology(self) -> "keras.Model":
        """Search, and return the best candidate with the weights that it has so far."""
        return self._carry_out(Session.run)

    def train_topology(
        self, model: "keras.Model", epochs: int, augment: Mapping[str, Any] | None = None
    ) -> "keras.Model":
        """Train the model that was found for more epochs, and return it with its best weights by validation."""
        final = load_settings({"final": {"epochs": epochs, "augment": dict(augment or {})}}).search.final
        assert final.augment != "auto"
        augmentation, found = final.augment, self.result and self.result.model
        if not found or [each.shape for each in model.weights] != [each.shape for each in found.weights]:
            raise UserError(
                "train_topology takes the model that find_topology returned. Train any other with model.fit."
            )
        return self._carry_out(lambda session: train_best_further(session, epochs, augmentation)) if epochs else model

    def evaluate_topology(self, model: "keras.Model") -> float:
        """Print and return the model's score on the test data, or without any on the validation data."""
        if self._problem is None or self.result is None:
            raise UserError("Call find_topology first: it reads the data and fixes the label coding.")
        from deepswarm_tf.model.inference import predict_part

        problem = self._problem
        name, part = next((name, part) for name in ("test", "validation", "train") if (part := getattr(problem, name)))
        rule = self.result.codec.labels.decision_weights
        answers = predict_part(model, part, reduce=lambda outputs: problem.metric.answers(outputs, rule))
        score = problem.metric.score(part.labels, answers)
        print(f"{problem.metric.name.capitalize()} on the {name} data: {score:.4f}")
        return score

    def _carry_out(self, action: Any) -> "keras.Model":
        def act(session: Session) -> None:
            self._problem = session.problem
            action(session)

        self.result = result_of(self._request, act, Clock())
        settings = self._request.settings
        in_folder = settings.search.model_copy(update={"save_folder": str(self.result.folder)})
        self._request = replace(self._request, settings=settings.model_copy(update={"search": in_folder}))
        model, labels = self.result.model, self.result.codec.labels
        # Such scripts go on to call evaluate and fit, which is sound where their labels need no coding.
        if labels.task == "classification" and labels.classes == list(range(labels.outputs)):
            model.compile(
                "adam", "sparse_" * (labels.form != "matrix") + "categorical_crossentropy", metrics=["accuracy"]
            )
        return model
