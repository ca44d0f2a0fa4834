"""Small spaces whose every candidate can be counted."""

from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.choices import Candidate, Choice
from deepswarm_tf.strategies import Pace, make_strategy

WIDTHS = (8, 16, 32)


class Chains:
    """One to `max_depth` layers, each a pool or a convolution of some width, with at most `max_pools` pools."""

    def __init__(self, max_depth=6, max_pools=2):
        self.max_depth, self.max_pools = max_depth, max_pools

    def walk(self, choose, depth):
        layers = []
        for at in range(1, depth + 1):
            options = ("conv", "pool", "end") if layers else ("conv", "pool")
            kind = choose(Choice(f"{at}:next", options, (1.0,) * len(options)))
            if kind == "end":
                break
            layers.append(choose(Choice(f"{at}:width", WIDTHS, (1.0,) * 3, ordered=True)) if kind == "conv" else 0)
        return self.candidate(layers)

    def cross(self, mother, father, rng):
        head, tail = layers_of(mother), layers_of(father)
        return self.candidate(head[: rng.randint(0, len(head))] + tail[rng.randint(0, len(tail)) :])

    def mutate(self, parent, mutation, rng):
        layers = layers_of(parent)
        at = rng.randrange(len(layers))
        new = {"insert_pool": [0], "remove": []}.get(mutation, [rng.choice(WIDTHS)])
        return self.candidate(layers[:at] + new + layers[at + (mutation in ("remove", "alter")) :])

    def candidate(self, layers):
        if not 1 <= len(layers) <= self.max_depth or layers.count(0) > self.max_pools:
            return None
        choices = {}
        for at, width in enumerate(layers, 1):
            choices |= {f"{at}:next": "conv", f"{at}:width": width} if width else {f"{at}:next": "pool"}
        return Candidate("-".join(map(str, layers)), choices, {"depth": len(layers) / 3})


def layers_of(candidate):
    return [int(width) for width in candidate.key.split("-")]


def fitness_of(candidate):
    """1 for 16-0-32-32-0-8, and less for each layer that differs."""
    return sum(a == b for a, b in zip(layers_of(candidate), (16, 0, 32, 32, 0, 8), strict=False)) / 6


def strategy_for(space=None, minimise=False, **settings):
    return make_strategy(space or Chains(), SearchSettings(**settings), minimise=minimise)


def run(strategy, trials, fitness=fitness_of, pace=Pace()):  # noqa: B008
    proposals = []
    while len(proposals) < trials and (proposal := strategy.ask(pace)):
        strategy.tell(proposal, fitness(proposal.candidate))
        proposals.append(proposal)
    return proposals
