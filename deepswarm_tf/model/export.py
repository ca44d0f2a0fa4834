"""A saved model → SavedModel, LiteRT or ONNX, each checked by running it, and with a script that serves it."""

import io
import json
import tempfile
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.errors import RunFolderError, SearchError, SettingsError, UserError, suggest
from deepswarm_tf.model.litert import run_litert
from deepswarm_tf.model.runtimes import model_digest, model_files, open_onnx, open_saved_model
from deepswarm_tf.model.script import SCRIPT, script_path, script_text
from deepswarm_tf.model.timing import litert_ms, median_ms
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.metrics import Metric
from deepswarm_tf.problem.problem import sample_size
from deepswarm_tf.startup import import_keras, muted_stderr

# Each format, with the name that it gets inside a folder.
FORMATS = {
    "savedmodel": "savedmodel",
    "litert": "model.tflite",
    "litert-int8": "model-int8.tflite",
    "onnx": "model.onnx",
}
# Both are in probability, or for regression in standard deviations of the outputs.
_LARGEST_FLOAT_DIFFERENCE = 1e-2
_MEAN_INT8_DIFFERENCE = 0.03
_NO_EXAMPLES = (
    "Weights are int8. Activations stay float32, since their ranges must be measured on examples and the run's data "
    "is not at hand. To make them int8 too, give some inputs with --data (in Python, data=)."
)


@dataclass(frozen=True)
class ExportReport:
    path: Path
    bytes: int
    score: float | None  # None without labelled examples
    keras_score: float | None  # on the same rows
    largest_difference: float
    labels_path: Path
    metric: str
    rows: int
    note: str
    checked_on: str
    script_path: Path  # predict.py, or another name if that one is taken
    latency_ms: float = field(compare=False)  # for one example; on one core, except for a SavedModel

    def __str__(self) -> str:
        scores = (
            "" if self.score is None else f"{self.metric} {self.score:.5g}, against {self.keras_score:.5g} in Keras; "
        )
        taken = "" if self.script_path.name == SCRIPT else f" ({SCRIPT} there is for another model, or is your own)"
        cores = "all cores" if self.path.is_dir() else "one core"
        return (
            f"Exported {self.path} ({self.bytes / 1000:,.0f} kB), with its labels in {self.labels_path.name}.\n"
            f"One example takes {self.latency_ms:.3g} ms on {cores} of this machine.\n"
            f"To predict for raw inputs without this package, use {self.script_path.name}{taken}.\n"
            f"On {self.rows:,} {self.checked_on}: {scores}"
            f"the largest difference in an output is {self.largest_difference:.2g}.\n{self.note}"
        ).strip()


def export(
    model_path: Path,
    format: str,
    destination: Path,
    codec: Codec,
    metric: Metric,
    inputs: np.ndarray | None,
    labels: np.ndarray | None,
) -> ExportReport:
    """Write the model into the folder `destination`, or as that file if it ends in .tflite or .onnx.

    `inputs` check the export, and set the ranges of int8 activations. Without any, made-up ones check it.
    """
    path = _checked_path(format, Path(destination))
    script = script_path(path)
    keras = import_keras()
    if keras.backend.backend() != "tensorflow":
        raise UserError("Export needs Keras's TensorFlow backend. Run it with KERAS_BACKEND=tensorflow.")
    model = keras.saving.load_model(model_path, compile=False)
    from deepswarm_tf.model.inference import predict_rows
    from deepswarm_tf.model.network import made_up_inputs

    x = made_up_inputs(model, sample_size(codec)) if inputs is None else np.asarray(inputs, np.float32)
    x = x.reshape(len(x), *model.input_shape[1:])
    expected = predict_rows(model, len(x), x.__getitem__)
    unit = (
        np.maximum(expected.std(axis=0), 1e-3 * np.abs(expected).mean(axis=0) + 1e-30) if codec.classes is None else 1
    )

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as scratch:
        draft, note = Path(scratch) / FORMATS[format], ""
        # The converters chatter about themselves. Their failures are raised, so nothing is lost.
        with muted_stderr(), redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            if format == "litert-int8" and inputs is None:
                outputs, note = _int8_weights(model, draft, x), _NO_EXAMPLES
            elif format == "litert-int8":
                outputs, note = _int8(model, draft, x, lambda found: np.abs(found - expected) / unit)
            else:
                outputs = _WRITERS[format](model, draft, x)
        difference = np.abs(outputs - expected)
        if not (difference / unit <= (np.inf if format == "litert-int8" else _LARGEST_FLOAT_DIFFERENCE)).all():
            raise SearchError(
                f"The {format} export differs from {model_path} by up to {difference.max():.3g}, so it was not kept. "
                "Try another format."
            )
        sha256, latency = model_digest(draft), _latency_ms(format, draft, x[:1])
        record = {
            "task": codec.labels.task,
            "classes": codec.classes,
            "outputs": codec.output_names,
            "decision_weights": codec.labels.decision_weights,
            "output_offset": codec.labels.offset,
            "input_offset": codec.offset,
            "input_shape": list(x.shape[1:]),
            "codec": codec.to_plain(),
            "sha256": sha256,
        }
        script_draft = Path(scratch) / SCRIPT
        script_draft.write_text(script_text(codec, format, path.name, sha256, x.shape[1:]), encoding="utf-8")
        if path.exists():
            path.replace(Path(scratch) / "earlier")
        _labels_path(path).write_text(json.dumps(record, indent=1, ensure_ascii=False), encoding="utf-8")
        draft.replace(path)
        script_draft.replace(script)
    size = sum(file.stat().st_size for file in model_files(path))
    score, keras_score = (
        None if labels is None else metric.score(labels, metric.answers(each, codec.labels.decision_weights))
        for each in (outputs, expected)
    )
    checked_on = "made-up inputs" if inputs is None else "given examples" if labels is None else "validation examples"
    largest = float(difference.max())
    return ExportReport(
        path,
        size,
        score,
        keras_score,
        largest,
        _labels_path(path),
        metric.name,
        len(x),
        note,
        checked_on,
        script,
        latency,
    )


def _checked_path(format: str, destination: Path) -> Path:
    if format not in FORMATS:
        raise SettingsError(f"There is no export format '{format}'. {suggest(format, FORMATS)}")
    if format == "onnx" and not (find_spec("tf2onnx") and find_spec("onnxruntime")):
        raise UserError("ONNX export needs the `onnx` extra: pip install tf2onnx onnxruntime")
    is_file = destination.suffix in (".tflite", ".onnx")
    if is_file and not FORMATS[format].endswith(destination.suffix):
        raise SettingsError(f"{destination.name} is not a name for a {format} export. Give a folder instead.")
    if not is_file and destination.is_file():
        raise RunFolderError(f"{destination} is a file. Give a folder to export to.")
    path = destination if is_file else destination / FORMATS[format]
    labels_path = _labels_path(path)
    try:
        written = json.loads(labels_path.read_bytes())["sha256"]
    except (OSError, ValueError, KeyError, TypeError):
        written = None
    for existing, is_ours in (
        (path, path.exists() and model_digest(path) == written),
        (labels_path, written is not None),
    ):
        if existing.exists() and not is_ours:
            raise RunFolderError(f"{existing} exists, and is not an untouched export. Move it, or export elsewhere.")
    return path


def _labels_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.labels.json")


def _latency_ms(format: str, path: Path, batch: np.ndarray) -> float:
    if format.startswith("litert"):
        return litert_ms(path.read_bytes(), batch)
    with muted_stderr():
        # TensorFlow's number of threads cannot be changed once it has begun.
        run = open_onnx(path, threads=1) if format == "onnx" else open_saved_model(path)
        return median_ms(lambda: run(batch))


def _saved_model(model: Any, path: Path, x: np.ndarray) -> np.ndarray:
    model.export(str(path), format="tf_saved_model", verbose=False)
    return open_saved_model(path)(x)


def _onnx(model: Any, path: Path, x: np.ndarray) -> np.ndarray:
    import tensorflow as tf
    import tf2onnx
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    # Frozen first: `model.export` turns the mean and variance of a Normalization layer into inputs of the graph.
    signature = tf.TensorSpec((None, *x.shape[1:]), tf.float32, name="inputs")
    serve = tf.function(lambda inputs: model(inputs, training=False), autograph=False)
    frozen = convert_variables_to_constants_v2(serve.get_concrete_function(signature))
    tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(),
        input_names=[frozen.inputs[0].name],
        output_names=[frozen.outputs[0].name],
        tensors_to_rename={frozen.inputs[0].name: "inputs", frozen.outputs[0].name: "outputs"},
        custom_op_handlers={"Erfc": (_erfc_as_erf, [])},
        output_path=str(path),
    )
    return open_onnx(path)(x)


def _erfc_as_erf(graph: Any, node: Any, name: str, _: Any) -> None:
    """TensorFlow's GELU uses `erfc`, which ONNX lacks."""
    one, erf = graph.make_const(f"{name}/one", np.array(1, np.float32)), graph.make_node("Erf", node.input[:1])
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def _litert(model: Any, path: Path, x: np.ndarray, **converter_options: Any) -> np.ndarray:
    import tensorflow as tf

    # Built-in operations only, so that the file runs without the TensorFlow delegate.
    target = {"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]}
    model.export(str(path), format="litert", verbose=False, target_spec=target, **converter_options)
    return run_litert(path.read_bytes(), x)


def _int8(model: Any, path: Path, x: np.ndarray, error: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, str]:
    import tensorflow as tf

    options = {"optimizations": [tf.lite.Optimize.DEFAULT]}
    outputs = _litert(model, path, x, **options, representative_dataset=lambda: ([row[None]] for row in x))
    errors = error(outputs)
    if errors.max(axis=1).mean() <= _MEAN_INT8_DIFFERENCE:
        return outputs, "Weights and activations are int8; inputs and outputs are float32."
    # One 8-bit scale serves a whole tensor, which wipes out a small feature beside a large one.
    note = "Weights are int8. Activations stay float32, since in int8 they changed the outputs too much."
    return _int8_weights(model, path, x), note


def _int8_weights(model: Any, path: Path, x: np.ndarray) -> np.ndarray:
    import tensorflow as tf

    return _litert(model, path, x, optimizations=[tf.lite.Optimize.DEFAULT])


_WRITERS = {"savedmodel": _saved_model, "litert": _litert, "onnx": _onnx}
