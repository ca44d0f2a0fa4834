"""Dates as people write them.

Run folders hold a fingerprint of what is read here, so it must stay what pandas and dateutil read for earlier releases.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone

import numpy as np

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?P<time>(?:t|,? )\d{1,2}:\d\d.*)?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/.]) ?(\d{{1,2}})\2 ?(\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_MONTH_NAMED = rf"(?P<word>[a-z]+,? )?(?P<named>(?:{_DAY}[- ]{_MONTH},?[- ]|{_MONTH} {_DAY},? )(?:\d{{4}}|\d\d))"
_UNMISTAKABLE = re.compile(
    rf"(?:(?P<numeric>\d{{4}}([-/.])\d{{1,2}}\2\d{{1,2}}|\d{{4}}-(?:0\d|1[012]))|{_MONTH_NAMED}){_TIME}",
    re.IGNORECASE,
)
# What ISO 8601 also allows, such as 20240131T1200. It is read in a column of dates, but does not make one.
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:([-/. \\])(\d\d?)(?:\2(\d\d?))?|(\d\d)(\d\d))?"
    r"(?:[T ](?:(\d\d)(?:(\d\d)(\d\d(?:\.\d*)?)?)?( ?[-+Z].*)?|(\d\d?:.*)))?"
)
_TIME_OF_DAY = re.compile(
    r"[t, ]*(?P<hour>\d\d?):(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:[.,](?P<fraction>\d*))?)?"
    r" ?(?:(?P<half>[ap])\.?(?:m\.?)?)?,? ?(?P<utc>z|utc|gmt)?(?P<space> ?)"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d?)?(?: \([a-z]{3,5}\))?)?",
    re.IGNORECASE,
)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])} | {
    "sept": 9
}
_BEFORE_A_DATE = ("mon", "tue", "wed", "thu", "fri", "sat", "sun", "on", "at")
_EPOCH, _EPOCH_UTC, _MICROSECOND = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min


def looks_like_date(text: str) -> bool:
    return bool(_UNMISTAKABLE.fullmatch(text) or _YEAR_LAST.fullmatch(text))


def day_order(texts: Sequence[str]) -> tuple[set[bool], str | None]:
    """What the dates show about the day coming first, and one date that could be read both ways."""
    shown, doubtful = set(), None
    for text in texts:
        if not text[:4].isdecimal() and (match := _YEAR_LAST.fullmatch(text)):
            first, second = int(match[1]), int(match[3])
            if first > 12 or second > 12 or match[2] == ".":
                shown.add(second <= 12)
            elif first != second:
                doubtful = doubtful or text
    return shown, doubtful


def days(moments: np.ndarray) -> np.ndarray:
    """From datetime64 to days since 1970, with NaN for a gap."""
    return (moments.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def parse_days(texts: Sequence[str], day_first: bool) -> np.ndarray:
    """Days since 1970 in UTC, with NaN for what is no date."""
    return days(np.array([_microseconds(text, day_first) for text in texts], np.int64).view("datetime64[us]"))


def _microseconds(text: str, day_first: bool) -> int:
    try:
        moment = _usual_moment(text) or _moment(text, day_first)
    except ValueError:
        return _NOT_A_TIME
    return (moment - (_EPOCH_UTC if moment.tzinfo else _EPOCH)) // _MICROSECOND


def _usual_moment(text: str) -> datetime | None:
    """Nearly all dates begin like 2024-01-31 or 2024-01-31 12:00, for which this is many times faster."""
    try:
        return datetime.fromisoformat(text) if text[4:14:3] in ("--", "-- :", "--T:") else None
    except ValueError:
        return None


def _moment(text: str, day_first: bool) -> datetime:
    if match := _YEAR_LAST.fullmatch(text):
        first, second, last = match.group(1, 3, 4)
        if int(first) > 31 and len(last) == 2:  # it can only be the year
            month, day = (last, second) if day_first and int(last) <= 12 else (second, last)
            return _at(_year(first), int(month), int(day), match["time"])
        is_day_first = int(first) > 12 or (day_first and int(second) <= 12)
        month, day = (second, first) if is_day_first else (first, second)
        return _at(_year(last), int(month), int(day), match["time"])
    if (match := _UNMISTAKABLE.fullmatch(text)) and match["numeric"]:
        year, month, day, *_ = *re.findall(r"\d+", match["numeric"]), "1"
        return _at(int(year), int(month), int(day), match["time"])
    if match and (match["word"] or "on").lower().startswith(_BEFORE_A_DATE):
        day, year = re.findall(r"\d+", match["named"])
        day, year = (year, day) if int(day) > 31 else (day, year)
        name = re.findall(_MONTH, match["named"].lower())[0].rstrip(".")
        return _at(_year(year), _MONTHS.get(name, 0), int(day), match["time"])
    if match := _YEAR_FIRST.fullmatch(text):
        time = f"{match[7]}:{match[8] or 0}:{match[9] or 0}{match[10] or ''}" if match[7] else match[11]
        return _at(int(match[1]), int(match[3] or match[5] or 1), int(match[4] or match[6] or 1), time)
    raise ValueError(text)


def _year(digits: str) -> int:
    """Two digits stand for the year within fifty of this one."""
    earliest = datetime.now().year - 50
    return int(digits) if len(digits) > 2 else earliest + (int(digits) - earliest) % 100


def _at(year: int, month: int, day: int, time: str | None) -> datetime:
    if not time:
        return datetime(year, month, day)
    if not (clock := _TIME_OF_DAY.fullmatch(time)):
        raise ValueError(time)
    hour, minute, second, hours, minutes = (
        int(digits or 0) for digits in clock.group("hour", "minute", "second", "hours", "minutes")
    )
    if clock["half"]:
        if hour > 12:
            raise ValueError(time)
        hour = hour % 12 + 12 * (clock["half"] in "pP")
    # As dateutil has it: GMT+2 is POSIX's notation for two hours behind, and in "GMT +2" the name counts.
    sign = (-1 if clock["sign"] == "-" else 1) * (1 if not clock["utc"] else 0 if clock["space"] else -1)
    zone = timezone(timedelta(hours=hours, minutes=minutes) * sign)
    return datetime(year, month, day, hour, minute, second, int(f"{clock['fraction'] or ''}000000"[:6]), zone)
