"""The control that every other strategy has to beat."""

from random import Random

from deepswarm_tf.space.choices import Candidate
from deepswarm_tf.strategies.base import Strategy
from deepswarm_tf.strategies.walks import uniform


class RandomSearch(Strategy):
    """Uniform choices at full depth."""

    def draw(self, rng: Random) -> Candidate | None:
        return self.space.walk(uniform(rng), self.space.max_depth)
