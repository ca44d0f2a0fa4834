"""The space of networks that a grammar allows for one problem: walks, breeding, and their architectures."""

import copy
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise, product
from random import Random
from typing import Any, NamedTuple

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.problem.features import Feature, check_names, places_of
from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.architecture import Architecture, Attributes, Layer, trace_layer
from deepswarm_tf.space.choices import Candidate, Choice, Chooser, Mutation
from deepswarm_tf.space.cost import Limits
from deepswarm_tf.space.grammar import Grammar, Node
from deepswarm_tf.space.net import Facts, Shape, Unbuildable
from deepswarm_tf.space.node_types import NODE_TYPES, WIDTH_ATTRIBUTES
from deepswarm_tf.space.spec import ModelSpec, Recipe

_FLATTENING = ("Flatten", "GlobalPool", "Dense", "Output")
_FIRST_IN_BRANCH = ("Features", "Pretrained", "Whitening", "PiecewiseLinear", "Periodic")


class Gene(NamedTuple):
    """A node with its attributes chosen. A genome starts with the input and leaves out the completion."""

    node: str
    attributes: Attributes


Genome = tuple[Gene, ...]


class LayerSpace:
    def __init__(
        self,
        grammar: Grammar,
        settings: SearchSettings,
        shape: Shape,
        outputs: int,
        may_fit: bool = True,
        features: Sequence[Feature] = (),
        facts: Facts = Facts(),  # noqa: B008 (frozen)
    ) -> None:
        self.max_depth = settings.max_depth
        self.refusal = ""  # why the latest network was turned down, for the message when all are
        self._grammar, self._settings, self._shape, self._outputs = grammar, settings, shape, outputs
        self.can_fit = may_fit and any(node.type == "Ridge" for node in grammar.nodes.values())
        self.can_train = grammar.can_train
        self.limits = Limits.of(settings)
        self._functions = NODE_TYPES | {node.type: node.function for node in grammar.nodes.values()}
        self._features, self._facts = features, replace(facts, places_of=partial(places_of, features))
        if features and len(shape) == 1:
            amounts = tuple(place for each in features for place in each.amounts)
            ranks = tuple((each.places[-1], each.ranked) for each in features if each.ranked)
            crossed = sum(len(each.places) for each in features if each.kind == "cross")
            self._facts = replace(self._facts, amounts=amounts, ranks=ranks, crossed=crossed)
        for node in (node for node in grammar.nodes.values() if node.type == "Features"):
            check_names(f"Nodes.{node.name}.attributes.names", node.attributes["names"], features)
        self._width = 1.0  # of every candidate, against what the Nodes list
        self._express = lru_cache(maxsize=2000)(self._express_uncached)
        self._options = {name: dict(node.attributes) for name, node in grammar.nodes.items()}
        self._options[grammar.output.name] = {}
        # The recipe is chosen at the input, so it is walked, bred and modelled like any attribute.
        self._recipes = settings.backend.searched
        self._options[grammar.input.name] |= self._recipes
        scales = [each for each in facts.target_scales if each in grammar.input.attributes.get("target", ())]
        if "target" in grammar.input.attributes or "plain" not in facts.target_scales:
            self._options[grammar.input.name]["target"] = tuple(scales or sorted(facts.target_scales)[-1:])
        if "crosses" in grammar.input.attributes and not self._facts.crossed:
            self._options[grammar.input.name]["crosses"] = (False,)
        if factors := grammar.input.attributes.get("downscale"):
            name = grammar.input.name
            usable = tuple(each for each in factors if self._expand((Gene(name, (("downscale", each),)),)))
            if not usable:
                raise SettingsError(f"Nodes.{name}.attributes.downscale: {self.refusal}. Add 1 to the choices.")
            self._options[name]["downscale"] = usable

    def walk(self, choose: Chooser, depth: int) -> Candidate | None:
        node = self._grammar.input
        genome: Genome = (self._gene(node, 0, choose),)
        while len(genome) <= depth and (choice := self._next_node_choice(node, len(genome) - 1)).options:
            node = self._grammar.nodes[choose(choice)]
            longer = (*genome, self._gene(node, len(genome), choose))
            if not self._expand(longer):
                break
            genome = longer
        # A completion can pass a limit that the walk kept; then the walk ends sooner.
        return next(filter(None, (self._candidate(genome[:end]) for end in range(len(genome), 1, -1))), None)

    def cross(self, mother: Candidate, father: Candidate, rng: Random) -> Candidate | None:
        head, tail = self._genome(mother), self._genome(father)
        return self._bred(head[: rng.randint(1, len(head))] + tail[rng.randint(1, len(tail)) :])

    def mutate(self, parent: Candidate, mutation: Mutation, rng: Random) -> Candidate | None:
        def at_random(choice: Choice) -> Any:
            return rng.choice(choice.options)

        genome = list(self._genome(parent))
        if mutation == "remove":
            if len(genome) < 3:
                return None
            del genome[rng.randrange(1, len(genome))]
        elif mutation == "alter":
            place = rng.randrange(len(genome))
            genome[place] = self._gene(self._grammar.nodes[genome[place].node], place, at_random)
        else:
            place = rng.randint(1, len(genome))
            names = self._next_node_choice(self._grammar.nodes[genome[place - 1].node], place - 1).options
            genes = [self._gene(self._grammar.nodes[name], place, at_random) for name in names]
            genes = [gene for gene in genes if self._pools(gene) == (mutation == "insert_pool")]
            if not genes:
                return None
            genome.insert(place, rng.choice(genes))
        child = self._bred(tuple(genome))
        return child if child and child.key != parent.key else None

    def architecture(self, candidate: Candidate, width: float = 1.0) -> Architecture | None:
        """The graph of a candidate, with every width multiplied. None if that is past a limit."""
        return self._express(self._genome(candidate), width)

    def spec(self, candidate: Candidate) -> ModelSpec | None:
        return self._spec(self._genome(candidate))

    def adopt(self, candidate: Candidate) -> Candidate | None:
        """A candidate of another run, if this space allows it."""
        defaults = {f"0:{self._grammar.input.name}.{name}": options[0] for name, options in self._recipes.items()}
        try:
            return self._bred(self._genome(replace(candidate, choices=defaults | dict(candidate.choices))))
        except KeyError:
            return None

    @property
    def starts(self) -> list[Candidate]:
        """Those of the listed starts that can be built for this data and within the limits."""
        genomes = (self._written_walk(text) for text in self._grammar.starts)
        return [each for genome in genomes if isinstance(genome, tuple) and (each := self._bred(genome))]

    @cached_property
    def pretrained_starts(self) -> list[Candidate]:
        """The shortest walk through each `Pretrained` node, for each backbone, resolution and choice of mirroring."""
        grammar, genomes = self._grammar, list[Genome]()
        for node in (node for node in grammar.nodes.values() if node.type == "Pretrained"):
            way = (grammar.input, node, *grammar.completions[node.name][:-1])
            genomes += product(*(self._genes(each, ("backbone", "resolution", "mirror")) for each in way))
        return list(filter(None, map(self._bred, genomes)))

    def _genes(self, node: Node, varied: tuple[str, ...]) -> list[Gene]:
        lists = {name: each if name in varied else each[:1] for name, each in self._options[node.name].items()}
        return [Gene(node.name, tuple(zip(lists, values, strict=True))) for values in product(*lists.values())]

    @property
    def unfit_starts(self) -> list[str]:
        mistakes = {text: self._written_walk(text) for text in self._grammar.starts}
        return [f"Passing over the start {text}: {why}." for text, why in mistakes.items() if isinstance(why, str)]

    def _written_walk(self, text: str) -> Genome | str:
        """From such as `Narrow(32, max) Wide`, or else its mistake. A value left out is the first listed."""
        genome = []
        for name, listed in re.findall(r"([^\s(]+)(?:\(([^)]*)\))?", text):
            if name not in self._grammar.nodes:
                return f"there is no node {name}"
            values, node, attributes = re.findall(r"[^\s,]+", listed.lower()), self._grammar.nodes[name], []
            for place, (attribute, options) in enumerate(self._options[name].items()):
                choices = node.attributes.get(attribute, options)
                spelt = {text: each for each in choices for text in (str(each).lower(), str(each).removesuffix(".0"))}
                if place < len(values) and values[place] not in spelt:
                    return f"{name} lists no {attribute} of {values[place]}"
                attributes.append((attribute, spelt[values[place]] if place < len(values) else options[0]))
            genome.append(Gene(name, tuple(attributes)))
        has_input = genome and genome[0].node == self._grammar.input.name
        whole = tuple(genome) if has_input else (self._first_listed(self._grammar.input), *genome)
        gaps = (f"no transition leads from {a.node} to {b.node}" for a, b in pairwise(whole) if not self._leads(a, b))
        is_usable = all(value in self._options[gene.node][name] for gene in whole for name, value in gene.attributes)
        return next(gaps, whole if is_usable else ())

    def _leads(self, gene: Gene, following: Gene) -> bool:
        return bool(self._grammar.nodes[gene.node].transitions.get(following.node))

    def _first_listed(self, node: Node) -> Gene:
        return Gene(node.name, tuple((name, options[0]) for name, options in self._options[node.name].items()))

    def unlimited(self) -> "LayerSpace":
        free = copy.copy(self)
        free.limits, free._express = Limits(), lru_cache(maxsize=2000)(free._express_uncached)
        return free

    def time_arithmetic(self, arithmetic: float) -> None:
        self._facts = replace(self._facts, arithmetic=arithmetic)
        self._express.cache_clear()

    def narrow(self, width: float) -> None:
        self._width = width
        self._express.cache_clear()

    def _next_node_choice(self, node: Node, depth: int) -> Choice:
        open_ways = {name: heuristic for name, heuristic in node.transitions.items() if heuristic > 0}
        return Choice(f"{depth}:{node.name}", tuple(open_ways), tuple(open_ways.values()))

    def _gene(self, node: Node, depth: int, choose: Chooser) -> Gene:
        attributes = []
        for name, options in self._options[node.name].items():
            value = options[0]
            if len(options) > 1:
                ordered = all(isinstance(option, int | float) for option in options)
                listed = tuple(sorted(options)) if ordered else options
                value = choose(Choice(f"{depth}:{node.name}.{name}", listed, (1.0,) * len(options), ordered))
            attributes.append((name, value))
        return Gene(node.name, tuple(attributes))

    def _genome(self, candidate: Candidate) -> Genome:
        def recorded(choice: Choice) -> Any:
            if candidate.choices[choice.key] not in choice.options:
                raise KeyError(choice.key)
            return candidate.choices[choice.key]

        genome = [self._gene(self._grammar.input, 0, recorded)]
        while name := candidate.choices.get(f"{len(genome) - 1}:{genome[-1].node}"):
            genome.append(self._gene(self._grammar.nodes[name], len(genome), recorded))
        return tuple(genome)

    def _choices(self, genome: Genome) -> Iterator[tuple[str, Any]]:
        for depth, gene in enumerate(genome):
            if depth:
                yield f"{depth - 1}:{genome[depth - 1].node}", gene.node
            for name, value in gene.attributes:
                if len(self._options[gene.node][name]) > 1:
                    yield f"{depth}:{gene.node}.{name}", value

    def _bred(self, genome: Genome) -> Candidate | None:
        allowed = all(self._leads(a, b) for a, b in pairwise(genome))
        return self._candidate(genome) if allowed and 1 < len(genome) <= self.max_depth + 1 else None

    def _spec(self, genome: Genome) -> ModelSpec | None:
        if (architecture := self._express(genome, 1.0)) is None:
            return None
        chosen = {
            name: value
            for name, value in genome[0].attributes
            if name in self._recipes and value not in ("auto", "none")
        }
        return ModelSpec(architecture, Recipe() if architecture.is_fitted else Recipe(**chosen))

    def _candidate(self, genome: Genome) -> Candidate | None:
        if (spec := self._spec(genome)) is None:
            return None
        traits = {
            "multiply_adds": math.log2(spec.architecture.multiply_adds) / 2,
            "parameters": math.log2(spec.architecture.parameters) / 3,
            "depth": len(spec.architecture.layers) / 4,
        }
        return Candidate(
            spec.key, dict(self._choices(genome)), traits | ({"fitted": 1} if spec.architecture.is_fitted else {})
        )

    def _express_uncached(self, genome: Genome, width: float) -> Architecture | None:
        return self._expand((*genome, *map(self._first_listed, self._grammar.completions[genome[-1].node])), width)

    def _expand(self, genome: Genome, width: float = 1.0) -> Architecture | None:
        layers: list[Layer] = []
        branch_start, branch_ends = 0, list[int]()

        def add(type_name: str, attributes: Attributes, *inputs: int) -> None:
            shapes = tuple(layers[index].shape if layers else self._shape for index in inputs)
            is_padded, function = bool(layers) and layers[inputs[0]].is_padded, self._functions[type_name]
            layers.append(trace_layer(type_name, function, attributes, inputs, shapes, self._facts, is_padded))

        try:
            for type_name, attributes in self._stack(genome, width * self._width):
                if branch_ends and type_name in ("Join", "Ridge", "Output"):
                    add("Join", (), *branch_ends, len(layers) - 1)
                    branch_ends = []
                self._check_fit(layers, type_name)
                last = len(layers) - 1
                if dict(attributes).get("mirror") and type_name == "Ridge" and len(self._shape) < 3:
                    raise Unbuildable("only images have a mirror image")
                if type_name in _FIRST_IN_BRANCH and last != branch_start:
                    raise Unbuildable("it must be the first node of its branch")
                if type_name == "Branch":
                    branch_start, branch_ends = len(layers), [*branch_ends, last]
                    add(type_name, attributes, 0)
                elif type_name == "Skip":
                    add(type_name, attributes, last, max(branch_start, last - dict(attributes).get("span", 1)))
                elif type_name != "Join":
                    add(type_name, attributes, last)
        except Unbuildable as reason:
            self.refusal = f"{type_name} cannot be built: {reason}"
            return None
        architecture = Architecture(tuple(layers))
        if cost := self.limits.passed_by(architecture.cost):
            self.refusal = f"the last one tried is over DeepSwarm.max_{cost}"
            return None
        return architecture

    def _check_fit(self, layers: list[Layer], following: str) -> None:
        if layers and layers[-1].type == "Ridge" and following != "Output":
            raise Unbuildable("only the output can follow Ridge")
        if layers and layers[-1].type == "Ridge":
            keys = [branch.key for branch in Architecture((*layers, layers[-1])).branches]
            if len(set(keys)) < len(keys):
                raise Unbuildable("two of its frozen branches are the same")
        if following != "Ridge":
            return
        if not self.can_fit:
            raise Unbuildable("a closed-form fit cannot take this loss, or so many outputs")
        if any(each.is_trained for layer in layers for each in layer.operations) or any(
            each.type == "Join" for each in layers[:-1]
        ):
            raise Unbuildable("all before it must be frozen, and joined only there")

    def _stack(self, genome: Genome, width: float) -> Iterator[tuple[str, Attributes]]:
        """The layers of a genome. In cell search its spatial part repeats, pooled and twice as wide each time."""
        types = [self._grammar.nodes[gene.node].type for gene in genome]
        body_end = next((place for place, name in enumerate(types) if name in _FLATTENING), len(genome))
        idle = (("target", "plain"), ("crosses", bool(self._facts.crossed)))  # these change nothing
        at_input = (each for each in genome[0].attributes if each not in idle)
        yield types[0], tuple(each for each in at_input if each[0] not in self._recipes)
        for cell in range((self._settings.cells or 1) if body_end > 1 else 0):
            if cell:
                yield f"Pool{len(self._shape) - 1}D", ()
            yield from self._widened(types[1:body_end], genome[1:body_end], width * 2**cell)
        yield from self._widened(types[body_end:], genome[body_end:], width)

    def _widened(self, types: Sequence[str], genes: Genome, width: float) -> Iterator[tuple[str, Attributes]]:
        for type_name, (_, attributes) in zip(types, genes, strict=True):
            if type_name == "Output":
                attributes = (("output_size", self._outputs),)
            elif width != 1:
                attributes = tuple(
                    (name, _rounded(value * width) if name.endswith(WIDTH_ATTRIBUTES) and value else value)
                    for name, value in attributes
                )
            yield type_name, attributes

    def _pools(self, gene: Gene) -> bool:
        attributes = dict(gene.attributes)
        is_pool = self._grammar.nodes[gene.node].type.startswith("Pool")
        return is_pool or attributes.get("pool", "none") != "none" or attributes.get("stride", 1) > 1


def _rounded(width: float) -> int:
    """Vector units work on 16 channels at a time, so widths in between cost as much as the next."""
    block = 16 if width > 20 else 4
    return max(block, round(width / block) * block)
