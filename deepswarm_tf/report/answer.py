"""The top of the report: the delivered model, or the best so far, with its scores, layers and learning curves."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from deepswarm_tf.report.charts import Chart, Point, Series, count_axis, linear_axis, score_axis
from deepswarm_tf.report.wording import format_score, model_heading, result_rows
from deepswarm_tf.space.architecture import Architecture, Layer
from deepswarm_tf.storage.record import Record, Training

_BLOCK_WIDTHS, _BLOCK_HEIGHTS = (8, 52), (4, 26)  # in pixels


class DrawnLayer(NamedTuple):
    layer: Layer
    width: float  # grows with the output's side
    height: float  # grows with its channels
    share_of_work: float


@dataclass(frozen=True)
class Answer:
    training: Training
    headline: str
    layers: list[DrawnLayer]
    curves: list[Chart]
    verdict: str | None
    export: str | None
    yours: dict[str, str]


def answer(record: Record) -> Answer | None:
    if record.best is None:
        return None
    rows, delivered = dict(result_rows(record)), record.delivered
    heading = model_heading(delivered)
    architecture = (
        Architecture.from_plain(delivered["architecture"])
        if delivered
        else record.trials[record.best.job.trial].architecture
    )
    return Answer(
        record.best,
        f"{heading}: {rows[heading]}",
        _drawn(architecture),
        _curves(record, record.best),
        rows.get("Verdict"),
        rows.get("As int8"),
        {name: text for name, text in rows.items() if name.startswith("Yours")},
    )


def _drawn(architecture: Architecture) -> list[DrawnLayer]:
    def scaled(sizes: list[int], least: int, most: int) -> list[float]:
        return [round(least + (most - least) * math.sqrt(size / (max(sizes) or 1)), 1) for size in sizes]

    layers = architecture.layers
    widths = scaled([layer.shape[0] if len(layer.shape) > 1 else 0 for layer in layers], *_BLOCK_WIDTHS)
    heights = scaled([layer.shape[-1] for layer in layers], *_BLOCK_HEIGHTS)
    shares = [layer.multiply_adds / max(architecture.multiply_adds, 1) for layer in layers]
    return list(map(DrawnLayer, layers, widths, heights, shares))


def _curves(record: Record, training: Training) -> list[Chart]:
    curve: list[dict[str, Any]] = training.outcome.curve if training.outcome else []
    losses = [Point(at["step"], at["loss"], f"Step {at['step']:,}: {at['loss']:.5g}") for at in curve]
    scores = [
        Point(at["step"], at["score"], f"Step {at['step']:,}: {format_score(record, at['score'])}")
        for at in curve
        if math.isfinite(at.get("score", math.nan))
    ]
    if len(losses) < 2:
        return []
    steps = count_axis("steps", 0, curve[-1]["step"])
    plotted = [("Training loss", linear_axis("loss", [point.y for point in losses]), losses)]
    if len(scores) > 1:
        plotted.append(("Validation score", score_axis(record, [point.y for point in scores]), scores))
    colour = training.job.purpose
    return [
        Chart(title, steps, axis, [Series("", "line", colour, points), Series("", "dot", colour, points)])
        for title, axis, points in plotted
    ]
