"""A run's encoding: saved and loaded, and applied to anything that training takes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from deepswarm_tf.errors import RunFolderError
from deepswarm_tf.problem.encoding import encode_table, numbers_of
from deepswarm_tf.problem.plain_codec import PlainCodec
from deepswarm_tf.sources.rows import Rows, atomic_file

CODEC_FILE = "codec.json"


@dataclass(frozen=True)
class Codec(PlainCodec):
    def to_plain(self) -> dict[str, Any]:
        return TypeAdapter(Codec).dump_python(self, mode="json")

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Codec":
        return TypeAdapter(cls).validate_python(plain)

    def save(self, folder: Path) -> None:
        with atomic_file(Path(folder) / CODEC_FILE) as file:
            file.write(json.dumps(self.to_plain(), indent=1, ensure_ascii=False).encode())

    @classmethod
    def load(cls, folder: Path) -> "Codec":
        path = Path(folder) / CODEC_FILE
        try:
            return cls.from_plain(json.loads(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise RunFolderError(f"{path} is missing or damaged. Restore it, or start a new run.") from error

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """The user's labels or values, shaped like the labels that they trained with."""
        return self.labels.decode(outputs)

    def encode(self, inputs: Any) -> np.ndarray:
        """An array (n, *shape), from anything that training takes."""
        from deepswarm_tf.problem.inputs import pieces

        return np.concatenate([piece.inputs for piece in pieces(self, inputs)])

    def rows(self, inputs: Any, role: str) -> Rows:
        """Rows of `shape`, finite but for padding, from rows, an array, a table or a table's path."""
        if self.table is None and isinstance(inputs, Rows | np.ndarray):
            return self.array_rows(inputs, role)
        from deepswarm_tf.sources.tables import as_table

        if self.table is None:
            return self.array_rows(numbers_of(as_table(inputs), self.size), role)
        return Rows.of(encode_table(self.table, as_table(inputs, header=self.table.header))).reshape(self.shape)
