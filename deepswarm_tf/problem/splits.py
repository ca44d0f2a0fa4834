"""Which rows train and which validate."""

import io
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.settings.schema import DataSettings
from deepswarm_tf.sources.rows import atomic_file
from deepswarm_tf.wording import counted

FOLDS_BELOW_ROWS = 800
_BLOCKS = 10
# With fewer different inputs than this, each many times over, repeats are the nature of the data and not copies.
_FEW_DISTINCT, _MANY_REPEATS = 20, 5

Pair = tuple[np.ndarray, np.ndarray]


class Structure(NamedTuple):
    """What a split must respect, with a value for each row."""

    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    found_in: str = ""  # the columns that it was read from, in words
    alike: np.ndarray | None = None  # near-identical images share a number


@dataclass(frozen=True, eq=False)
class Split:
    """Positions in the training source. `validation` is empty with folds, and with validation data given apart."""

    train: np.ndarray
    validation: np.ndarray
    folds: tuple[Pair, ...]
    notes: tuple[str, ...]
    units: np.ndarray | None = None  # as in `Part`
    blocks: np.ndarray | None = None  # for each row, if features are cross-fitted

    @property
    def known(self) -> np.ndarray:
        """The rows whose labels a delivered model may have learnt from."""
        return np.sort(np.concatenate([self.train, self.validation]))

    @property
    def is_in_time_order(self) -> bool:
        """Of a split that holds rows out. Only then are the rows not exchangeable."""
        return self.units is None

    def save(self, path: Path, fingerprint: str) -> None:
        arrays = {"train": self.train, "validation": self.validation, "notes": self.notes, "fingerprint": fingerprint}
        arrays |= {} if self.units is None else {"units": self.units}
        arrays |= {} if self.blocks is None else {"blocks": self.blocks}
        for number, (train, held) in enumerate(self.folds):
            arrays |= {f"fold_{number}_train": train, f"fold_{number}_held": held}
        with atomic_file(path) as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: Path) -> tuple["Split", str]:
        saved = np.load(io.BytesIO(path.read_bytes()), allow_pickle=False)
        count = sum(name.endswith("_held") for name in saved)
        folds = tuple((saved[f"fold_{number}_train"], saved[f"fold_{number}_held"]) for number in range(count))
        notes = tuple(saved["notes"].tolist())
        split = cls(saved["train"], saved["validation"], folds, notes, saved.get("units"), saved.get("blocks"))
        return split, str(saved["fingerprint"])


def strata_of(labels: np.ndarray, classes: bool, bins: int = 10) -> np.ndarray:
    """A stratum for each row, numbered from the rarest: its class, its rarest label or its target's quantile."""
    if labels.ndim == 1:
        strata = labels
    elif classes:
        strata = np.where(labels > 0, labels.sum(axis=0), np.inf).argmin(axis=1) + labels.any(axis=1)
    else:
        strata = np.searchsorted(np.quantile(labels[:, 0], np.arange(1, bins) / bins), labels[:, 0])
    return np.bincount(strata).argsort(kind="stable").argsort()[strata]


def _units(hashes: np.ndarray, groups: np.ndarray | None, notes: list[str]) -> np.ndarray:
    """A number for each row. Rows that must stay together share one."""
    distinct, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    units = first.argsort().argsort()[inverse]  # in order of appearance, so that the split owes nothing to the digests
    if _repeats_by_nature(hashes, len(distinct)):
        notes.append(f"Only {len(distinct)} different inputs occur, so equal ones are on both sides of the split")
        units = np.arange(len(hashes))
    elif len(distinct) < len(hashes):
        notes.append(f"{counted(len(hashes) - len(distinct), 'repeated example')} kept with the first copy")
    return units if groups is None else joined(units, groups)


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest groups in which the groups of both numberings stay whole."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = len(first) + second.max() + 1
    links = coo_array((np.ones(len(first), bool), (first, len(first) + second)), shape=(nodes, nodes))
    return np.unique(connected_components(links, directed=False)[1][first], return_inverse=True)[1]


def _repeats_by_nature(hashes: np.ndarray, distinct: int) -> bool:
    return distinct < _FEW_DISTINCT and len(hashes) >= _MANY_REPEATS * distinct


def copies_among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A mask of the rows that repeat one of the others."""
    both = np.append(hashes, others)
    return np.isin(hashes, others) & (not _repeats_by_nature(both, len(np.unique(both))))


def blocks_of(hashes: np.ndarray, structure: Structure, seed: int) -> np.ndarray:
    """A block for each row: a period if rows have an order in time, and otherwise a random set of whole units."""
    units = _units(hashes, structure.groups, [])
    if structure.times is None:
        return (np.random.default_rng(seed).permutation(units.max() + 1) % _BLOCKS).astype(np.int8)[units]
    first = np.full(units.max() + 1, np.inf)
    np.minimum.at(first, units, structure.times)
    return (np.searchsorted(np.sort(first[units]), first[units]) * _BLOCKS // len(units)).astype(np.int8)


def beside_validation(hashes: np.ndarray, validation_hashes: np.ndarray) -> Split:
    """Every row trains, except copies of the validation examples."""
    copies = copies_among(hashes, validation_hashes)
    if copies.mean() > 0.5:
        raise DataError(
            f"{copies.sum():,} of the {len(hashes):,} training examples are also in the validation data, which "
            "would reward memorising. Give other examples, or leave the validation data out to have it split off."
        )
    notes = [f"Left out {counted(copies.sum(), 'training example')} found in the validation data"] * int(copies.any())
    return Split(np.flatnonzero(~copies), np.arange(0), (), ("validation data as given", *notes))


def make_split(
    labels: np.ndarray, classes: bool, hashes: np.ndarray, structure: Structure, settings: DataSettings, seed: int
) -> Split:
    count, (groups, times, found_in, alike) = len(labels), structure
    notes: list[str] = []
    units = _units(hashes, groups, notes)
    if alike is not None and alike.max() + 1 < count and (together := joined(units, alike)).max() < units.max():
        units, sizes = together, np.bincount(together)
        notes.append(
            f"{sizes[sizes > 1].sum():,} near-identical images, such as frames of a burst, form "
            f"{counted((sizes > 1).sum(), 'group')}, each kept on one side (data.split=random would not)"
        )
    share = settings.validation_split or float(np.clip(500 / count, 0.1, 0.2))
    small = settings.validation_split is None and count < FOLDS_BELOW_ROWS
    folds = settings.folds or ((5 if count < FOLDS_BELOW_ROWS / 2 else 3) if small else 1)
    if times is not None:
        method, pairs = (
            found_in or "in time order",
            _in_time_order(times, units, share, folds, groups is not None, notes),
        )
        if labels.ndim == 1 and settings.split == "auto" and not settings.date:
            _check_classes_overlap(labels, pairs, found_in)
    else:
        method = found_in or ("stratified" if groups is None else "by group")
        rng = np.random.default_rng(seed)
        strata = _unit_strata(strata_of(labels, classes, int(np.clip((units.max() + 1) // 20, 1, 10))), units)
        held = _hold_out(strata, units, share, rng) if folds == 1 else _deal(strata, units, folds, rng)
        masks = [_sparing_classes(held[units] == fold, labels, units) for fold in range(min(folds, count))]
        pairs = [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]
    pairs = [pair for pair in pairs if len(pair[0]) and len(pair[1])]
    if not pairs or (settings.folds and len(pairs) < folds):
        raise DataError(
            f"The {count:,} examples cannot be split {'in two' if folds == 1 else f'into {folds} folds'} with every "
            f"class left to train on: they form only {counted(units.max() + 1, 'separate group')}, counting "
            "identical examples as one. Add examples or groups, lower data.folds, or give validation data."
            + f" The split keeps {found_in}; data.split=random would not."
            * bool(found_in)
        )
    exchangeable = units if times is None else None
    if len(pairs) == 1:
        return Split(*pairs[0], (), (method, *notes), exchangeable)
    return Split(np.arange(count), np.arange(0), tuple(pairs), (method, *notes), exchangeable)


def _unit_strata(strata: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A unit belongs to the rarest stratum among its rows."""
    rarest = np.full(units.max() + 1, strata.max())
    np.minimum.at(rarest, units, strata)
    return rarest


def _shuffled_strata(strata: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    order = rng.permutation(len(strata))
    order = order[strata[order].argsort(kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)


def _hold_out(strata: np.ndarray, units: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """0 for each unit that is held out, and -1 for the rest."""
    sizes, held = np.bincount(units), np.full(len(strata), -1)
    owed = 0.0  # rounding carries over, so that the total is the share asked for
    for members in _shuffled_strata(strata, rng):
        due = share * sizes[members].sum()
        fitting = members[sizes[members] <= max(due, sizes[members].min())]
        wanted = np.count_nonzero(sizes[fitting].cumsum() - sizes[fitting] / 2 <= due + np.clip(owed, -0.5, 0.5))
        chosen = fitting[: min(max(wanted, 1), len(members) - 1)]
        held[chosen] = 0
        owed += due - sizes[chosen].sum()
    return held


def _deal(strata: np.ndarray, units: np.ndarray, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each unit's fold: largest first, to the fold that has least of its stratum."""
    sizes, held = np.bincount(units), np.full(len(strata), -1)
    totals = [0] * min(folds, len(strata))
    for members in _shuffled_strata(strata, rng):
        loads = [0] * len(totals)
        for unit in members[(-sizes[members]).argsort(kind="stable")].tolist():
            held[unit] = fold = min(zip(loads, totals, range(folds), strict=False))[2]
            loads[fold] += sizes[unit]
            totals[fold] += sizes[unit]
    return held


def _sparing_classes(held: np.ndarray, labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The mask, less what it takes to leave an example of every class to train on."""
    if labels.ndim == 1:
        present, first = np.unique(labels, return_index=True)
        return held & ~np.isin(units, units[first[~np.isin(present, labels[~held])]])
    return held


def _in_time_order(
    times: np.ndarray, units: np.ndarray, share: float, folds: int, grouped: bool, notes: list[str]
) -> list[Pair]:
    """Each held-out block follows all that trains for it. Folds share the later half, and no moment is divided."""
    count, order = len(units), times.argsort(kind="stable")
    first = count // 2 if folds > 1 else count - max(1, round(share * count))
    wanted = [block[0] for block in np.array_split(np.arange(first, count), min(folds, count - first))]
    moments = np.flatnonzero(np.diff(times[order])) + 1
    starts = sorted({int(moments[np.abs(moments - start).argmin()]) for start in wanted}) if len(moments) else []
    pairs, recurring = [], False
    for start, end in pairwise([*starts, count]):
        earlier, block = np.sort(order[:start]), np.sort(order[start:end])
        new = block[~np.isin(units[block], units[earlier])]
        recurs = not grouped and 2 * len(new) < len(block)
        pairs.append((earlier, block if recurs else new))
        recurring |= recurs
    if recurring:
        notes[:] = ["Most later inputs also occur earlier, so equal ones are on both sides of the split"]
    return pairs


def _check_classes_overlap(labels: np.ndarray, pairs: list[Pair], found_in: str) -> None:
    """Classes that were collected one after another leave nothing to learn or to check on one side."""
    held = labels[np.concatenate([held for _, held in pairs])]
    unlearnt = sum(np.count_nonzero(~np.isin(labels[held], labels[train])) for train, held in pairs)
    if len(held) and (len(np.unique(held)) < 2 or 2 * unlearnt > len(held)):
        raise DataError(
            f"The rows that would validate ({found_in}) hold only one class, or mostly classes that came later than "
            "all others. If the date has no bearing on the class, leave it out with data.ignore and set data.split to "
            "random. To validate on the latest rows all the same, name the column in data.date."
        )
