"""Layer spaces from settings, and random members of them."""

from random import Random

from deepswarm_tf.settings.load import load_settings
from deepswarm_tf.space.grammar import Grammar
from deepswarm_tf.space.layers import LayerSpace

MUTATIONS = ("insert", "insert_pool", "remove", "alter")


def shape_for(name):
    return {"signals": (130, 3), "tables": (7,)}.get(name, (19, 14, 3))


def space_of(source, shape=(8, 8, 1), outputs=3, **overrides):
    settings = load_settings(source, overrides)
    grammar = Grammar(settings)
    grammar.keep_backbones(())
    return LayerSpace(grammar, settings.search, shape, outputs)


def family(space, seed):
    """Two walks, their child, and a mutant of each kind."""
    rng = Random(seed)
    walks = (space.walk(lambda choice: rng.choice(choice.options), rng.randint(1, space.max_depth)) for _ in range(2))
    parents = list(filter(None, walks))
    if not parents:
        return []
    bred = [space.cross(parents[0], parents[-1], rng), *(space.mutate(parents[0], each, rng) for each in MUTATIONS)]
    return parents + list(filter(None, bred))
