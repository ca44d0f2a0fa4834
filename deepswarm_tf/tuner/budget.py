"""How long a search may go on, and the messages by which a trial learns when to stop."""

import math
from time import monotonic

# They travel as a trial's metrics, because those reach the other side when the oracle is a chief.
PROGRESS = "tuner/progress"  # the best objective value so far, by epoch
SECONDS_LEFT = "tuner/seconds_left"  # of the search
TURN_LEFT = "tuner/turn_left"  # the seconds that the trial's first execution may still take


class Budget:
    """Counts only while a search runs."""

    def __init__(self, limit: float | None, earlier: float = 0.0) -> None:
        self.limit = math.inf if limit is None else limit
        self._earlier = earlier
        self._started: float | None = None

    @property
    def spent(self) -> float:
        return self._earlier + (0.0 if self._started is None else monotonic() - self._started)

    @property
    def left(self) -> float:
        return self.limit - self.spent

    @property
    def is_up(self) -> bool:
        """A trial begun in the last hundredth would overrun while it is being built."""
        return self.spent >= 0.99 * self.limit

    def start(self) -> None:
        self._earlier, self._started = self.spent, monotonic()

    def pause(self) -> None:
        self._earlier, self._started = self.spent, None
