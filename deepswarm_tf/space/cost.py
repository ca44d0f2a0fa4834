"""What a model costs, and the limits on that."""

import math
from dataclasses import dataclass, replace

from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.wording import in_bytes, in_milliseconds


@dataclass(frozen=True)
class Cost:
    parameters: float
    multiply_adds: float
    seconds: float = 0.0  # to assemble and test it
    networks: float = 1
    size: float = 0  # of the int8 LiteRT export, in bytes
    latency: float = 0.0  # likewise, in milliseconds

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, copies: float) -> "Cost":
        return Cost(*(amount * copies for amount in vars(self).values()))

    def mirrored(self) -> "Cost":
        """With a second pass over the mirror image. All but the weights, of a byte each, is stored twice."""
        size = 2 * self.size - min(self.size, self.parameters)
        return replace(self, multiply_adds=2 * self.multiply_adds, size=size, latency=2 * self.latency)


@dataclass(frozen=True)
class Limits:
    parameters: float = math.inf
    multiply_adds: float = math.inf
    seconds: float = math.inf
    networks: float = math.inf
    size: float = math.inf
    latency: float = math.inf

    @classmethod
    def of(cls, settings: SearchSettings) -> "Limits":
        """Those that hold on any machine."""
        return cls(settings.max_parameters or math.inf, settings.max_multiply_adds or math.inf)

    @classmethod
    def on_export(cls, settings: SearchSettings) -> "Limits":
        return cls(size=settings.max_size or math.inf, latency=settings.max_latency or math.inf)

    @property
    def bind_export(self) -> bool:
        return min(self.size, self.latency) < math.inf

    def less(self, cost: Cost) -> "Limits":
        return Limits(**{name: limit - getattr(cost, name) for name, limit in vars(self).items()})

    def passed_by(self, cost: Cost) -> str | None:
        """The name of the first limit that the cost is over."""
        return next((name for name, limit in vars(self).items() if getattr(cost, name) > limit), None)

    def admits(self, cost: Cost) -> bool:
        return self.passed_by(cost) is None

    def load(self, cost: Cost) -> float:
        """The largest share of any limit that the cost takes."""
        return max(getattr(cost, name) / limit for name, limit in vars(self).items())

    def remedy(self, cost: Cost) -> str:
        """The settings that would admit it."""
        wanted = {
            "parameters": f"max_parameters: {cost.parameters:.0f}",
            "multiply_adds": f"max_multiply_adds: {cost.multiply_adds:.0f}",
            "size": f"--max-size {in_bytes(_rounded_up(cost.size)).replace(' ', '')}",
            "latency": f"--max-latency {in_milliseconds(_rounded_up(cost.latency)).replace(' ', '')}",
        }
        return " and ".join(text for name, text in wanted.items() if getattr(cost, name) > getattr(self, name))


def _rounded_up(amount: float) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(amount or 1)) - 1)
    return math.ceil(amount / unit) * unit
