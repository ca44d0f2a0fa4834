"""What a search leaves: a view of its run folder."""

import html
import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from deepswarm_tf.errors import RunFolderError
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.inputs import pieces
from deepswarm_tf.problem.metrics import built_in_metric
from deepswarm_tf.problem.predictions import by_name, write_predictions
from deepswarm_tf.problem.problem import sample_size
from deepswarm_tf.report.wording import result_rows
from deepswarm_tf.run.sample import Sample, sample_of_run
from deepswarm_tf.startup import import_keras
from deepswarm_tf.storage import tables
from deepswarm_tf.storage.folder import BEST_MODEL, trial_file
from deepswarm_tf.storage.record import Record
from deepswarm_tf.wording import in_bytes

if TYPE_CHECKING:
    import keras

    from deepswarm_tf.model.export import ExportReport


class Result:
    """Holds the model and the label coding in memory, so it can be pickled and used without its folder."""

    def __init__(self, record: Record, trial: int | None = None, sample: Sample | None = None) -> None:
        self.folder = record.folder.absolute()
        self.model_path = self.folder / (BEST_MODEL if trial is None else trial_file(trial))
        if not self.model_path.exists():
            remedy = "Resume it." if trial is None else f"Make it with `train {record.folder} --trial {trial}`."
            raise RunFolderError(f"{record.folder} has no {self.model_path.name} yet. {remedy}")
        delivered = record.trained.get(trial or 0)
        self.summary = tables.summary(record, delivered)
        self.trials = [tables.trial_row(each) for each in tables.finished_trials(record)]
        codec = Codec.load(self.folder)
        self.codec = replace(codec, labels=replace(codec.labels, decision_weights=self.summary["decision_weights"]))
        self._sample = sample  # for checking exports; it is never saved or pickled
        self._rows = result_rows(record, delivered)
        self._model_file = self.model_path.read_bytes()

    @cached_property
    def model(self) -> "keras.Model":
        """A plain Keras model that takes raw inputs."""
        import_keras()
        from deepswarm_tf.model.inference import from_bytes

        return from_bytes(self._model_file)

    @property
    def validation_score(self) -> float:
        return self.summary["validation_score"]

    @property
    def test_score(self) -> float | None:
        return self.summary["test_score"]

    @property
    def classes(self) -> list[Any] | None:
        """The user's labels, in the order of the model's outputs."""
        return self.codec.classes

    def predict(self, inputs: Any) -> Any:
        """The user's own labels, or values in the user's own units, for anything that training takes.

        They are an array; for the whole series of a long table, a pandas object that is indexed by their names.
        """
        answers, series = self._answers(inputs, self.codec.decode)
        return by_name(answers, series, self.codec.labels.targets) if series else answers

    def predict_proba(self, inputs: Any) -> np.ndarray:
        """A probability for each of `classes`; for regression, the values as a matrix."""
        return self._answers(inputs, self.codec.labels.in_units)[0]

    def write_predictions(self, inputs: Any, stream: TextIO) -> list[str]:
        """Writes a CSV, and returns the files that could not be read."""
        return write_predictions(self.codec, inputs, self._outputs, stream)

    def export(
        self, format: str, destination: str | os.PathLike[str] | None = None, data: Any = None
    ) -> "ExportReport":
        """Converts the model, and checks the copy against it.

        `data` is inputs as `predict` takes them. Without it, validation examples serve if they can be found.
        """
        import_keras()
        from deepswarm_tf.model.export import export

        metric = built_in_metric(self.summary["metric"], self.codec)
        folder = Path(destination) if destination else self.folder / "export" / f"{self.model_path.stem}-{format}"
        if data is None:
            inputs, labels = self._sample or sample_of_run(self.folder) or (None, None)
        else:
            inputs, labels = self.codec.encode(data), None
            inputs = inputs[np.random.default_rng(0).permutation(len(inputs))[: sample_size(self.codec)]]
        report = export(self.model_path, format, folder, self.codec, metric, inputs, labels)
        if format == "litert-int8" and report.bytes > (limit := self.summary["max_size"] or math.inf):
            return replace(report, note=f"{report.note}\nThis file is over the run's max_size of {in_bytes(limit)}.")
        return report

    def _answers(
        self, inputs: Any, reduce: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, dict[str, list[Any]] | None]:
        """With the series' names, if each answer is for a whole one."""
        answers = []
        for piece in pieces(self.codec, inputs):
            answers.append(piece.spread(self._outputs(piece.inputs, reduce=reduce)))
        return np.concatenate(answers), piece.series

    def _outputs(self, inputs: np.ndarray, **options: Any) -> np.ndarray:
        model = self.model
        from deepswarm_tf.model.inference import predict_rows

        return predict_rows(model, len(inputs), inputs.__getitem__, **options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model"} | {"_sample": None}

    def __repr__(self) -> str:
        return "\n".join(f"{heading}: {text}" for heading, text in self._rows)

    def _repr_html_(self) -> str:
        cells = (
            (html.escape(heading), html.escape(text))
            for heading, text in [*self._rows, ("Model", str(self.model_path))]
        )
        rows = "".join(f'<tr><th>{heading}</th><td style="text-align:left">{text}</td></tr>' for heading, text in cells)
        return f"<table>{rows}</table>"


def load(run: str | os.PathLike[str], trial: int | None = None) -> Result:
    """The result of an earlier search; with `trial`, of a trial that the `train` command trained to the end."""
    return Result(Record(Path(run).expanduser()), trial)
