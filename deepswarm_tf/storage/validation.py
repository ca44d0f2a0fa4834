"""validation.npz: the delivered model's answers for held-out rows, beside their labels. It holds no inputs."""

import io
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from deepswarm_tf.atomic import write_atomically
from deepswarm_tf.problem.labels import choose_classes
from deepswarm_tf.problem.problem import Problem

VALIDATION = "validation.npz"
MOST_PROBABILITIES = 2_000_000  # beyond this, only the chosen classes are kept


def save_validation(
    folder: Path, problem: Problem, labels: np.ndarray, outputs: np.ndarray, decision_weights: list[float] | None
) -> None:
    in_units = problem.codec.labels.in_units
    arrays = {"labels": in_units(labels), "outputs": in_units(outputs)}
    if problem.task == "classification":
        arrays["predicted"] = choose_classes(outputs, decision_weights)
        if outputs.size > MOST_PROBABILITIES:
            del arrays["outputs"]
    content = io.BytesIO()
    np.savez(content, **arrays)  # type: ignore[arg-type]
    write_atomically(folder / VALIDATION, content.getvalue())


def load_validation(folder: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """The labels, and the chosen classes or else the outputs. None if the file is missing or damaged."""
    try:
        with (folder / VALIDATION).open("rb") as file, np.load(file) as saved:
            labels, answers = saved["labels"], saved["predicted" if "predicted" in saved else "outputs"]
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None
    return labels, answers.argmax(axis=1) if answers.ndim > labels.ndim else answers


def load_outputs(folder: Path, problem: Problem) -> np.ndarray:
    """As the model gives them."""
    with np.load(folder / VALIDATION) as saved:
        return saved["outputs"] - np.array(problem.codec.labels.offset or 0, np.float32)
