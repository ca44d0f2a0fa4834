"""The small interface that the run loop sees."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from deepswarm_tf.jobs import TrainingProgress
from deepswarm_tf.startup import import_keras
from deepswarm_tf.train.orders import (
    Backend,
    BaselineOrder,
    DeliveryOrder,
    ExportOrder,
    ProfileOrder,
    Setup,
    TrainOrder,
    ignore_progress,
)

Order = TrainOrder | DeliveryOrder | ExportOrder | BaselineOrder | ProfileOrder
MakeBackend = Callable[[Setup], Backend]


@dataclass(frozen=True)
class Lost:
    """The answer to an order whose worker died or hung."""

    cause: str


def keras_backend(setup: Setup) -> Backend:
    import_keras()
    from deepswarm_tf.train.trainer import KerasBackend

    return KerasBackend(setup)


def carry_out(backend: Backend, order: Order) -> Any:
    match order:
        case TrainOrder():
            return backend.train(order)
        case DeliveryOrder():
            return backend.deliver(order)
        case ExportOrder():
            return backend.measure(order)
        case BaselineOrder():
            return backend.compare(order)
        case ProfileOrder():
            return backend.profile_device(order)


class Workers(ABC):
    count = 1
    report_progress: Callable[[TrainingProgress], None] = staticmethod(ignore_progress)  # called in this process

    @abstractmethod
    def load(self, make_backend: MakeBackend, setup: Setup) -> None:
        """Give the workers the data, and return when one of them is ready."""

    @property
    @abstractmethod
    def has_idle(self) -> bool: ...

    @abstractmethod
    def submit(self, ticket: int, order: Order, timeout: float) -> None: ...

    @abstractmethod
    def wait(self) -> list[tuple[int, Any]]:
        """The answers that have come, by ticket. It may return none, when a worker has become idle."""

    def shrink_pool(self, count: int) -> None:  # noqa: B027
        """Only so many orders will be out at once from now on."""

    def close(self) -> None:  # noqa: B027
        """Stop at once, whatever is in hand."""


class InProcess(Workers):
    def __init__(self) -> None:
        self._orders: list[tuple[int, Order]] = []

    def load(self, make_backend: MakeBackend, setup: Setup) -> None:
        self._backend = make_backend(replace(setup, report_progress=self.report_progress))

    @property
    def has_idle(self) -> bool:
        return not self._orders

    def submit(self, ticket: int, order: Order, timeout: float) -> None:
        self._orders.append((ticket, order))

    def wait(self) -> list[tuple[int, Any]]:
        ticket, order = self._orders.pop()
        return [(ticket, carry_out(self._backend, order))]
