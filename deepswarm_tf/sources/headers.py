"""Whether the first row of a file names its columns, and their names if it does not."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources import dates, notation
from deepswarm_tf.wording import counted

_YEARS = range(1900, 2100)
_CHANCE_MATCH = 3  # up to this many cells of data could be their columns' numbers by chance


def no_header(title: object) -> DataError:
    return DataError(
        f"{title} seems to have no header. Add a first line that names the columns, or train with data.header set to "
        "false, which names them 1, 2, 3 and so on. If the first line does hold names, set it to true."
    )


def _is_value(text: str) -> bool:
    return not np.isnan([notation.number(text, "point"), notation.number(text, "comma")]).all() or (
        dates.looks_like_date(text)
    )


def is_word(text: str) -> bool:
    return text.casefold() not in notation.GAPS_AMONG_NUMBERS and not _is_value(text)


def is_data(first: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Whether the first row is like those below it: numbers above numbers, and words that their columns repeat."""
    numbers, repeated, unrepeated, free = [], 0, 0, 0
    for position, cell in enumerate(map(str.strip, first)):
        if cell.casefold() in notation.GAPS_AMONG_NUMBERS:
            continue
        if _is_value(cell):
            numbers.append(notation.number(cell, "point"))
            continue
        below = [row[position].strip() for row in body if position < len(row)]
        below = [text for text in below if text.casefold() not in notation.GAPS_AMONG_NUMBERS]
        if cell in below:
            repeated += 1
        elif below and all(map(_is_value, below[:5])):
            return False
        elif len(set(below)) <= len(below) / 2:
            unrepeated += 1
        else:
            free += 1
    if unrepeated >= max(repeated, 1) or free > len(numbers) + repeated:
        return False
    if repeated or not numbers:
        return bool(repeated)
    all_recur = all(any(row[at : at + 1] == first[at : at + 1] for row in body) for at in range(len(first)))
    return all_recur or not _is_a_scale(numbers)


def _is_a_scale(numbers: list[float]) -> bool:
    """Numbers that could be names: positions, years or wavelengths."""
    steps = [after - before for before, after in pairwise(numbers)]
    if (numbers[0] in (0, 1) or (steps and numbers[0] in _YEARS)) and all(step == 1 for step in steps):
        return True
    return len(steps) > 1 and steps[0] != 0 and bool(np.allclose(steps, steps[0]))


def names_for(title: object, width: int, layouts: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """Numbers from 1 for a training file. Any other has the training table's columns, perhaps without the target."""
    if not layouts:
        return tuple(map(str, range(1, width + 1)))
    for names in layouts:
        if len(names) == width:
            return names
    raise DataError(
        f"{title} has no header and {counted(width, 'column')}, but the training table has {len(layouts[0])}. Give "
        "the same columns in the same order, with or without the target."
    )


def is_named(first: Sequence[str], layouts: Sequence[tuple[str, ...]]) -> bool:
    """Whether a file that need have no header has the training table's names for one, in any order."""
    cells = sorted(map(str.strip, first))
    could_be_data = len(cells) <= _CHANCE_MATCH and all(map(str.isdecimal, cells))
    return not could_be_data and any(cells == sorted(names) for names in layouts)
