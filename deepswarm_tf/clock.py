"""A stopwatch that does not run while the process is suspended."""

import threading
import time
import weakref

_TICK_SECONDS = 0.25
_SUSPENSION_SECONDS = 2.0


class Clock:
    def __init__(self, elapsed: float = 0.0) -> None:
        self._elapsed = elapsed
        self._wall, self._cpu = time.monotonic(), time.process_time()
        self._lock = threading.RLock()
        threading.Thread(target=_keep_reading, args=(weakref.ref(self),), daemon=True).start()

    def now(self) -> float:
        with self._lock:
            wall, cpu = time.monotonic(), time.process_time()
            gap = wall - self._wall
            # The clock is read several times a second, so a long gap without work means that nothing could run.
            suspended = gap > _SUSPENSION_SECONDS and cpu - self._cpu < gap / 4
            self._elapsed += _TICK_SECONDS if suspended else gap
            self._wall, self._cpu = wall, cpu
            return self._elapsed

    def add(self, seconds: float) -> None:
        with self._lock:
            self._elapsed += seconds


def _keep_reading(reference: "weakref.ref[Clock]") -> None:
    while clock := reference():
        clock.now()
        del clock
        time.sleep(_TICK_SECONDS)


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (0 if hours else rest, "s"))
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount)
