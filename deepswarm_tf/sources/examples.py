"""What every reader returns."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from deepswarm_tf.sources.rows import Rows

if TYPE_CHECKING:
    from deepswarm_tf.sources.cells import Table

Kind = Literal["image", "signal", "flat"]
Task = Literal["classification", "multilabel", "regression"]
OriginKind = Literal["file", "series", "row"]
FEW_INTEGERS = 20  # up to so many different whole numbers are taken for classes


@dataclass(frozen=True, eq=False)
class FileCells:
    """A table's column of images or sounds, each decoded once however many rows name it."""

    decoded: Rows
    digests: np.ndarray
    positions: np.ndarray  # for each row, that of its file; -1 if it has none


@dataclass(eq=False)
class Examples:
    """Inputs with the user's own labels, not yet coded or split."""

    inputs: "Rows | Table"
    labels: np.ndarray
    targets: tuple[str, ...] = ()  # names of the label columns
    task: Task | None = None  # where the source settles it
    kind: Kind | None = None  # likewise, and then the inputs have their final shape
    groups: np.ndarray | None = None
    grouped_by: str | None = None  # the column that the groups were found in, if the user named none
    times: np.ndarray | None = None  # the latest examples validate
    weights: np.ndarray | None = None
    positions: np.ndarray | None = None  # of each in what the user gave, if some may have been left out or moved
    given: int | None = None  # how many the user gave, likewise
    names: np.ndarray | None = None  # of each one's file or series
    file_digests: np.ndarray | None = None  # unlike pixels or samples, the same under any decoder
    files: dict[str, FileCells] = field(default_factory=dict)  # by column
    notes: list[str] = field(default_factory=list)

    @classmethod
    def unread(cls, labels: np.ndarray, targets: tuple[str, ...] = ()) -> "Examples":
        """Labels whose inputs a reader has yet to put in."""
        return cls(Rows.of(np.empty((len(labels), 0))), labels, targets)

    @property
    def places(self) -> np.ndarray:
        """Each example's position in what the user gave."""
        return np.arange(len(self.labels)) if self.positions is None else self.positions

    def selected(self, inputs: Rows, chosen: np.ndarray) -> "Examples":
        """Other inputs, each with the label, group and weight of the example at its position in `chosen`."""
        return replace(
            self,
            inputs=inputs,
            labels=self.labels[chosen],
            groups=None if self.groups is None else self.groups[chosen],
            times=None if self.times is None else self.times[chosen],
            weights=None if self.weights is None else self.weights[chosen],
            positions=self.places[chosen],
            given=self.given or len(self.labels),
            notes=list(self.notes),
        )

    @property
    def origin_kind(self) -> OriginKind:
        return "row" if self.names is None else "series" if self.file_digests is None else "file"


@dataclass(eq=False)
class Source:
    """A source's own division of its examples."""

    train: Examples
    validation: Examples | None = None
    test: Examples | None = None
    location: str | None = None
