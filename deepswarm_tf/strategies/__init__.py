"""Search strategies. They ask and tell on any `Space`, and know nothing of training."""

from deepswarm_tf.strategies.base import Strategy
from deepswarm_tf.strategies.colony import Colony
from deepswarm_tf.strategies.genetic import GeneticSearch
from deepswarm_tf.strategies.messages import Pace, Proposal
from deepswarm_tf.strategies.random_search import RandomSearch
from deepswarm_tf.strategies.registry import check_strategy, make_strategy

__all__ = [
    "Colony",
    "GeneticSearch",
    "Pace",
    "Proposal",
    "RandomSearch",
    "Strategy",
    "check_strategy",
    "make_strategy",
]
