"""A whole model as plain data: its network, and how that is trained."""

import hashlib
from dataclasses import dataclass

from deepswarm_tf.space.architecture import Architecture


@dataclass(frozen=True)
class Recipe:
    """What a walk chose from the lists under `backend`. None leaves it to the settings."""

    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    augmentation: str | None = None

    def to_plain(self) -> dict[str, float | str]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class ModelSpec:
    architecture: Architecture
    recipe: Recipe

    @property
    def key(self) -> str:
        """Names the trial. Run folders store it, so it never changes."""
        if not self.recipe.to_plain():
            return self.architecture.key
        return hashlib.sha256(repr((self.architecture.key, self.recipe.to_plain())).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        return str(self.architecture) + self._recipe_in_words

    def brief(self) -> str:
        return self.architecture.brief() + self._recipe_in_words

    @property
    def _recipe_in_words(self) -> str:
        return "".join(f"; {name} {value}" for name, value in self.recipe.to_plain().items())
