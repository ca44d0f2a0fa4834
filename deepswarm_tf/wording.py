"""Phrases that messages share."""

from collections.abc import Iterable


def some(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def dimensions(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape))


def in_bytes(count: float) -> str:
    size, unit = next(
        each for each in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")) if max(count, 1) >= 0.9995 * each[0]
    )
    return f"{count / size:.3g} {unit}"


def in_milliseconds(amount: float) -> str:
    return f"{float(f'{amount:.3g}'):f}".rstrip("0").rstrip(".") + " ms"
