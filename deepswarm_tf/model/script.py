"""The predict.py beside an export: the package's own code for one kind of data, and the fitted encoding as data."""

import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from deepswarm_tf import __version__
from deepswarm_tf.errors import RunFolderError
from deepswarm_tf.model import runtimes, serving
from deepswarm_tf.model.bundle import bundle
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.plain_codec import PlainCodec

SCRIPT = "predict.py"
_WIDTH = 120
_SEAL = "# A later export replaces this file only while it has this digest: "
# How each format is opened, and the package that this takes.
_RUNTIMES: dict[str, tuple[Callable[[Path], runtimes.Runner], str]] = {
    "savedmodel": (runtimes.open_saved_model, "tensorflow"),
    "litert": (runtimes.open_litert, "ai-edge-litert"),
    "litert-int8": (runtimes.open_litert, "ai-edge-litert"),
    "onnx": (runtimes.open_onnx, "onnxruntime"),
}
_HEAD = '''"""Predictions from an exported model, for raw inputs.

`predict(rows)` gives labels or values, and `predict_proba(rows)` a probability for each of `CLASSES`.
`rows` is {takes}.
Run as a command, with the paths as arguments, it writes both as CSV.

It needs Python 3.11 or later, the model in the same folder, and: pip install {packages}

deepswarm_tf {version} put it together from the code that read the training data. Begin reading at the end.
"""'''
_TAIL = '''# ---- This model

MODEL_FILE = {model_file}
MODEL_SHA256 = {sha256!r}
CODEC = {codec}
CLASSES = CODEC.classes
PREDICTOR = Predictor(
    CODEC, {read}, {open_model}, Path(__file__).absolute().with_name(MODEL_FILE), MODEL_SHA256, {shape}
)


def predict(rows: Any) -> np.ndarray:
    """Labels, or values in their own units, in the form that training got them."""
    return CODEC.labels.decode(PREDICTOR.outputs(rows))


def predict_proba(rows: Any) -> np.ndarray:
    """A probability for each of `CLASSES`; for regression, the values as a matrix."""
    return CODEC.labels.in_units(PREDICTOR.outputs(rows))


if __name__ == "__main__":
    sys.exit(PREDICTOR.command())
'''


def _reader(codec: Codec) -> tuple[Callable[..., Any], str, str]:
    """The function that reads inputs, what it takes, and the package that decodes files."""
    if codec.table:
        decoders = " ".join(sorted({"soundfile" if each.sample_rate else "pillow" for each in codec.files.values()}))
        read = serving.read_rows_with_files if codec.files else serving.read_table_rows
        return read, "a list of dictionaries, one dictionary, or the path of a CSV", decoders
    if codec.series:
        return serving.read_long_table, "a list of dictionaries, one for each step, or the path of a CSV", ""
    listed = ", or dictionaries or a CSV that name them" if codec.listing else ""
    if codec.sample_rate:
        read = serving.read_listed_sounds if listed else serving.read_sounds
        return read, f"a list of sound files, one file or a folder{listed}", "soundfile"
    if codec.kind == "image":
        read = serving.read_listed_images if listed else serving.read_images
        return read, f"an array of pixels, a list of image files, one file or a folder{listed}", "pillow"
    return serving.read_arrays, "an array or a list of examples, one example, or the path of an .npy or a CSV", ""


def script_text(codec: Codec, format: str, model_file: str, sha256: str, shape: tuple[int, ...]) -> str:
    """`shape` is that of one input to the model."""
    (read, takes, decoder), (open_model, runtime) = _reader(codec), _RUNTIMES[format]
    saved = Codec.from_plain(codec.to_plain())  # with Python's own numbers, where training may have left NumPy's
    plain = PlainCodec(**{each.name: getattr(saved, each.name) for each in fields(PlainCodec)})
    classes: dict[type, None] = {}
    tail = _TAIL.format(
        model_file=repr(model_file),
        sha256=sha256,
        shape=shape,
        codec=_literal(plain, classes),
        read=read.__name__,
        open_model=open_model.__name__,
    )
    head = _HEAD.format(takes=takes, packages=f"numpy {runtime} {decoder}".strip(), version=__version__)
    code = bundle([serving.Predictor, read, open_model, *classes], re.findall(r"\.(\w+)", _TAIL))
    return _sealed(f"{head}\n\n{code}\n\n\n{tail}")


def _literal(value: Any, classes: dict[type, None], indent: str = "") -> str:
    """An expression for plain data. Text enters only through `repr`. The classes that it calls are noted."""
    inner, items = indent + "    ", list[str]()
    if is_dataclass(value) or hasattr(value, "_fields"):
        classes[type(value)] = None
        if is_dataclass(value):
            names = [each.name for each in fields(value) if each.init and getattr(value, each.name) != each.default]
        else:
            names = value._fields
        start, end = f"{type(value).__name__}(", ")"
        items = [f"{name}={_literal(getattr(value, name), classes, inner)}" for name in names]
    elif isinstance(value, dict):
        start, end = "{}"
        items = [f"{key!r}: {_literal(item, classes, inner)}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        start, end = "[]" if isinstance(value, list) else "()"
        items = [_literal(item, classes, inner) for item in value]
    else:
        return f"float('{value}')" if isinstance(value, float) and not math.isfinite(value) else repr(value)
    flat = ", ".join(items) + ("," if start == "(" and len(items) == 1 else "")
    if "\n" not in flat and len(indent + start + flat) < _WIDTH - 20:  # the rest is for its own name
        return start + flat + end
    lines: list[str] = []
    for item in items:
        if lines and "\n" not in lines[-1] + item and len(lines[-1] + item) < _WIDTH - 1:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{inner}{item},")
    return "\n".join([start, *lines, indent + end])


def _sealed(text: str) -> str:
    return f"{text}{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:16]}\n"


def _is_untouched(script: Path, model_file: str) -> bool:
    """Whether this is a script as an export wrote it, for a model of this name."""
    try:
        text = script.read_text(encoding="utf-8")
    except (OSError, ValueError):
        return False
    return text == _sealed(text.rpartition(_SEAL)[0]) and f"\nMODEL_FILE = {model_file!r}\n" in text


def script_path(model: Path) -> Path:
    """predict.py, unless that is the user's own or serves another model. A model keeps the name that it got."""
    paths = [model.with_name(name) for name in (SCRIPT, "predict_" + re.sub(r"\W", "_", model.name) + ".py")]
    own = [path for path in paths if _is_untouched(path, model.name)]
    if usable := own or [path for path in paths if not (path.exists() or path.is_symlink())]:
        return usable[0]
    raise RunFolderError(
        f"{paths[0]} and {paths[1].name} exist, and neither is an untouched script for {model.name}. Move one, or "
        "export elsewhere."
    )
