"""Numbers, truth values and gaps as people write them."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deepswarm_tf.sources.formats import DecimalMark

GAPS = frozenset(("", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat", "\\n"))
# These could be categories, so they are gaps only among numbers or dates.
GAPS_AMONG_NUMBERS = GAPS | {"none", "nil", "missing", "unknown", "n.a.", "?", "-", "--", "–", "—", ".", ".."}
GAPS_AMONG_NUMBERS |= {"#div/0!", "#value!", "#num!", "#ref!", "inf", "-inf", "+inf", "infinity", "-infinity"}
TRUTH = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}

_CURRENCY = r"(?:(?:US|R)?\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY)"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_DRESSED = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[-+]?) ?{_CURRENCY}? ?(?P<inner>[-+]?)"
    rf"(?P<digits>[\d.,](?:[\d.,' ’]*[\d.,])?{_EXPONENT}) ?(?P<unit>%|{_CURRENCY})?(?(bracket)\)|(?P<last>-?))"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})(?:{point}\d*)?|{point}\d+){_EXPONENT}"
    )
    for mark, point, group in (("point", r"\.", "[,' ’]"), ("comma", ",", "[.' ’]"))
}
_PLAIN = re.compile(r"-?\d+(?:\.(\d+))?")
_NOT_PLAIN = str.maketrans("", "", "0123456789.eE+-\n")
_USUAL_GAPS = frozenset(("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?"))
# A point that cannot be separating thousands.
_DECIMAL_POINT = re.compile(
    r"\.(?:(?!\d{3}(?!\d))|(?<=\d{4}\.)|(?<!\d\.)|(?<=(?<!\d)0\.)|(?<=0\d\d\.)|(?<=(?<!\d)0\d\.))"
)
_ZERO_LED = re.compile(r"""\n(?:'|=")?0\d+"?\n""")
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d))?")
WITH_UNIT = re.compile(r"-?(?:[\d.,]+ |\d+[.,]\d+)(?:[^\W\d]|[°/]){1,6}[23]?")
_TO_PLAIN = {"point": str.maketrans("", "", ",' ’"), "comma": str.maketrans(",", ".", ".' ’")}
_TO_ASCII = str.maketrans("−–－．，％", "---.,%")
_TEXT_MARKER = re.compile(r"""^'|^="(?=.*"$)|(?<=\d)"$""")


def spelling_key(text: str) -> str:
    """The same for words that differ only in case, character width or a closing full stop."""
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".") or text


def number(text: str, mark: DecimalMark) -> float:
    """The number that the text spells with this decimal mark, or NaN. A clock time gives hours."""
    if plain := _PLAIN.fullmatch(text):
        if mark == "point" or plain[1] is None:
            return float(text)
        if len(plain[1]) != 3:
            return np.nan
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) + int(clock[2]) / 60 + int(clock[3] or 0) / 3600
    match = _DRESSED.fullmatch(_TEXT_MARKER.sub("", text).translate(_TO_ASCII))
    if not match or not _DIGITS[mark].fullmatch(match["digits"]):
        return np.nan
    value = float(match["digits"].translate(_TO_PLAIN[mark])) / (100 if match["unit"] == "%" else 1)
    return -value if match["bracket"] or "-" in match.group("sign", "inner", "last") else value


class PlainNumbers(NamedTuple):
    values: np.ndarray  # as `number` reads them with a decimal point
    has_point: bool
    shows_point: bool  # some cell cannot be read with a decimal comma
    zero_led: bool


def could_be_plain(cell: object) -> bool:
    return isinstance(cell, str) and (cell in _USUAL_GAPS or not cell.translate(_NOT_PLAIN))


def plain_numbers(cells: np.ndarray) -> PlainNumbers | None:
    """A whole column at once, if it holds only text such as -1.5e3, and gaps. Many times faster than `number`."""
    try:
        gaps, lines = None, "\n".join(cells.tolist())
        if "\n\n" in f"\n{lines}\n" or lines.translate(_NOT_PLAIN):
            gaps = np.fromiter(map(_USUAL_GAPS.__contains__, cells), bool, len(cells))
            lines = "\n".join(cells[~gaps].tolist())
            if not lines or lines.translate(_NOT_PLAIN):
                return None
        values = (cells if gaps is None else np.where(gaps, np.nan, cells)).astype(np.float64)
    except (TypeError, ValueError):
        return None
    return PlainNumbers(values, "." in lines, bool(_DECIMAL_POINT.search(lines)), has_leading_zero(lines))


def has_leading_zero(lines: str) -> bool:
    """Whether some line is a code such as 02134, which no one would write for an amount."""
    return bool(_ZERO_LED.search(f"\n{lines}\n"))


def doubtful_clock(texts: Sequence[str]) -> str | None:
    """A time such as 59:30 among others such as 1:02:03. Stopwatches leave out the hours, and clocks the seconds."""
    clocks = [clock for text in texts if ":" in text and (clock := _CLOCK.fullmatch(text))]
    if hours := [int(clock[1]) for clock in clocks if clock[3]]:
        longest = max(hours)
        return next((clock[0] for clock in clocks if not clock[3] and max(24, longest) < int(clock[1])), None)
    return None
