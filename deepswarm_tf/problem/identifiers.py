"""Columns that say who or what a row is about. A model would learn them by heart, and gain nothing on new rows."""

import re

import numpy as np
import pandas as pd

from deepswarm_tf.problem import leaks
from deepswarm_tf.sources.cells import Table

IDENTIFIER, FREE_TEXT = "identifier", "identifier or free text"

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z]I[dD]$")
# Such a name could also be that of a measurement, so it counts only if no value repeats.
_NUMBERING_NAME = re.compile(
    r"(^|[\W_])(key|idx|row|no\.?|nr|number|code|ref|serial|account|#)$|^(index|rownames|unnamed: \d+)$", re.IGNORECASE
)
# The patterns below are matched with a name's words, in lower case with single spaces.
_SUFFIX = r"(?:id|uuid|guid|identifier|no|nr|num|number|code|name|key|idx|index|ref|serial|#)"
_PEOPLE_AND_RECORDINGS = (
    "patient|subject|subj|participant|volunteer|respondent|user|customer|cust|client|person|individual|speaker|"
    "talker|writer|signer|student|employee|driver|player|athlete|donor|recording|session"
)
# Without a suffix, an `engine` is a size and an `animal` a species.
_THINGS = "device|sensor|unit|machine|specimen|household|series|sequence|clip|(?:engine|vehicle|animal|video)(?=.)"
_SUBJECT_NAME = re.compile(
    rf"(?:(?:.* )(?=.*{_SUFFIX}$)|(?:sensor|study|test|recording|time|user|id) ?)?"
    rf"(?:(?P<plain>{_PEOPLE_AND_RECORDINGS})|{_THINGS})(?P<suffix> ?{_SUFFIX})?"
)
# These ids describe the row's subject, as its department does, and new rows will have the same ones.
_ATTRIBUTE_NAME = re.compile(
    r"(?:.* )?(?:role|dept|department|division|team|office|manager|mgr|supervisor|category|type|status|region|country|"
    r"brand|genre) id"
)
_PERSONAL_NAME = re.compile(
    rf"(?:(?:full|first|last|sur|passenger|contact|{_PEOPLE_AND_RECORDINGS}) ?)?name|.*(?:address|street).*"
)
_CONTACT_NAME = re.compile(r"\b(?:e ?mail|(?:tele|cell|mobile)?phone(?:number|no)?|mobile|tel|fax|msisdn|whatsapp)\b")
_AMOUNT_NAME = re.compile(
    r"\b(?:price|cost|amount|cents|value|total|balance|revenue|sales|income|salary|budget|usd|eur|population|size|"
    r"bytes|count|volume|time|timestamp|epoch|seconds|ms)\b"
)
_EMAIL = re.compile(r"[\w.+-]@[\w-]+\.[^\W\d]|[\w.+-]@[\w-]+\.[\w-]+\.[^\W\d]")
_PHONE = re.compile(
    r"(?:\+\d(?:[ ()-]{0,2}\d){8,14}|(?:\+?1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
    r"|\(?0\d(?:[ ()/.-]{0,2}\d){8,10})(?: ?(?:x|ext\.?) ?\d+)?"
)
_PHONE_DIGITS = 7
_SAMPLED_VALUES = 100
_FEWEST_SUBJECTS = 5
_FEW_IDS = 12
_MANY_CODES = 20
_ROWS_FOR_EACH = 3
_FEWEST_WORDS, _FEWEST_WORDS_IF_REPEATED = 2.5, 5  # on average
_IDEOGRAPH = re.compile("[\u2e80-\ud7ff]")


def reason_to_drop(table: Table, name: str, labels: np.ndarray | None = None) -> str | None:
    """IDENTIFIER, FREE_TEXT or None. Labels, if given, can show that a long number is an amount."""
    kind = table.cells(name).kind
    if kind != "category" and not table.is_whole(name):
        return None
    column = table.values(name, kind)
    rows = table.different_rows
    rows = rows[column[rows] != ""] if kind == "category" else rows[~np.isnan(column[rows])]
    values, words = column[rows], words_of(name)
    distinct = pd.unique(values) if kind == "category" else np.unique(values)
    if len(distinct) < 2:
        return None
    sample = distinct[:: max(1, len(distinct) // _SAMPLED_VALUES)]
    if _holds_contacts(table, name, sample):
        return IDENTIFIER
    seldom_repeats = len(distinct) > len(values) / 2
    # With several rows for each, a customer's id is still an identifier; the ids of a handful of shops are not.
    if ID_NAME.search(name) and (seldom_repeats or (len(distinct) > _FEW_IDS and not _ATTRIBUTE_NAME.fullmatch(words))):
        return IDENTIFIER
    if _names_subjects(words, values, sample, len(distinct)):
        return IDENTIFIER
    if _NUMBERING_NAME.search(name) and len(distinct) == len(values):
        return IDENTIFIER
    if kind == "category":
        if len(distinct) == len(values) or (seldom_repeats and len(distinct) > _MANY_CODES):
            return FREE_TEXT if any(" " in text or _IDEOGRAPH.search(text) for text in sample) else IDENTIFIER
        return None
    if table.has_one_input or len(distinct) < max(0.98 * len(values), 10):
        return None
    span, ascends = np.ptp(values) + 1, (np.diff(values) > 0).all()
    if span <= 1.2 * len(distinct) or (len(distinct) >= 30 and span <= 10 * len(distinct) and ascends):
        return IDENTIFIER  # it counts the rows
    long_code = values.min() >= 1e8 and np.ptp(np.floor(np.log10(values))) == 0
    if not long_code or _AMOUNT_NAME.search(words) or (labels is not None and _goes_with(values, labels[rows])):
        return None
    return IDENTIFIER


def is_free_text(table: Table, name: str, *, is_wanted: bool = False) -> bool:
    """Whether a column's words say more than its values do. People's names and addresses count only if wanted."""
    cells = table.cells(name)
    if cells.kind != "category" or len(texts := cells.texts) <= _MANY_CODES:
        return False
    sample = list(filter(None, texts[:: max(1, len(texts) // _SAMPLED_VALUES)]))
    words = np.mean([1 + text.count(" ") + len(_IDEOGRAPH.findall(text)) / 2 for text in sample])
    if len(texts) <= np.count_nonzero(table.categories(name)[table.different_rows] != "") / 2:
        return len(texts) > _SAMPLED_VALUES and bool(words >= _FEWEST_WORDS_IF_REPEATED)
    return is_wanted or (bool(words >= _FEWEST_WORDS) and not _PERSONAL_NAME.fullmatch(words_of(name)))


def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def _holds_contacts(table: Table, name: str, sample: np.ndarray) -> bool:
    """A name is not enough: `phone` may hold yes and no, or a make."""
    is_named = bool(_CONTACT_NAME.search(words_of(name)))
    if sample.dtype.kind == "f":
        if sample[len(sample) // 2] < 10 ** (_PHONE_DIGITS - 1):
            return False
        if is_named or table.cells(name).is_typed:
            return is_named and not _AMOUNT_NAME.search(words_of(name))
        return all(_PHONE.fullmatch(text) for text in table.cells(name).texts[:_SAMPLED_VALUES] if text[1:2].isdigit())
    found = [
        _EMAIL.search(text)
        or (_PHONE.fullmatch(text) and not text.isdecimal())
        or (is_named and ("@" in text or sum(map(str.isdecimal, text)) >= _PHONE_DIGITS))
        for text in sample
    ]
    return sum(map(bool, found)) >= len(sample) / 4


def _names_subjects(words: str, values: np.ndarray, sample: np.ndarray, distinct: int) -> bool:
    match = _SUBJECT_NAME.fullmatch(words)
    is_text = sample.dtype.kind != "f"
    if not match or (is_text and np.mean([text.count(" ") for text in sample]) > 2):  # as an e-mail's subject has
        return False
    if match["plain"]:
        return distinct >= (3 if match["suffix"] else _FEWEST_SUBJECTS)
    # A `device` may be a phone or a tablet, and a `sensor` may hold readings, some of which are rare.
    if is_text:
        return distinct > _FEW_IDS or (distinct >= _FEWEST_SUBJECTS and all(re.search(r"\d", text) for text in sample))
    recur = np.quantile(np.unique(values, return_counts=True)[1], 0.05) >= 2
    return distinct >= _FEWEST_SUBJECTS and bool(match["suffix"] or recur)


def _goes_with(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the labels differ between the fifths of the values by more than chance allows."""
    labels = labels.reshape(len(labels), -1)[:, 0]
    if labels.dtype.kind in "iuf" and len(pd.unique(labels)) > _FEWEST_SUBJECTS:
        labels = np.searchsorted(np.quantile(labels, [0.25, 0.5, 0.75]), labels)
    fifths = np.argsort(np.argsort(values)) * 5 // len(values)
    seen = pd.crosstab(fifths, labels).to_numpy()
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / len(values)
    freedom = 4 * (seen.shape[1] - 1)
    # Pearson's chi-squared, six of its standard deviations above its mean.
    return bool(((seen - expected) ** 2 / expected).sum() > freedom + 6 * np.sqrt(2 * freedom))


def fixes_the_label(table: Table, name: str, classes: leaks.Classes) -> bool:
    """Whether this is a code with many recurring values, each of which always has the same label, as a patient does."""
    kind, rows = table.cells(name).kind, table.different_rows
    if kind != "category" and not table.is_whole(name):
        return False
    values = table.values(name, kind)[rows]
    known = values != "" if kind == "category" else ~np.isnan(values)
    if len(set(values[known].tolist())) <= _MANY_CODES:
        return False
    codes, distinct = pd.factorize(values[known], sort=True)
    if len(codes) < _ROWS_FOR_EACH * len(distinct):
        return False
    labels = classes.numbers[rows][known]
    label_of = np.empty(len(distinct), labels.dtype)
    label_of[codes] = labels
    if (label_of[codes] != labels).any() or not leaks.rules_out_chance(labels):
        return False
    # An amount that decides the label, as an age may, changes it at a few thresholds. A code does so all along.
    changes = np.count_nonzero(np.diff(label_of))
    return kind == "category" or int(changes) >= max(2 * len(np.unique(label_of)) + 1, len(distinct) / 5)
