"""Which folders of images or sounds are classes, which are splits, and which are left by unpacking an archive."""

import filecmp
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.roles import PLAIN_NAMES, candidates, role_of
from deepswarm_tf.sources.tree import Folder
from deepswarm_tf.wording import some

Classes = dict[str, Folder]

_NUMBERED_PART = re.compile(r"(fold|split|part|batch|shard|set)[\W_]*\d+", re.IGNORECASE)


@dataclass
class Layout:
    splits: dict[str, Classes] = field(default_factory=dict)  # by role; "train" is always there
    left_out: dict[str, str] = field(default_factory=dict)  # a folder's path → the reason

    def notes(self, root: Folder) -> list[str]:
        """Names everything under `root` that is not read."""
        read = {path for classes in self.splits.values() for folder in classes.values() for path in folder.examples}

        def unread(folder: Folder) -> Iterator[str]:
            for entry in folder.entries:
                if isinstance(entry, str):
                    yield from () if entry in read else (entry,)
                elif entry.path not in self.left_out:
                    yield from (entry.path,) if read.isdisjoint(entry.examples) else unread(entry)

        notes = [f"Left out {path}: {reason}" for path, reason in self.left_out.items()]
        if others := [os.path.relpath(path, root.path) for path in unread(root)]:
            notes.append(f"Left out of {root.path}, as not {root.medium.noun}s in a class folder: {some(others)}")
        return notes


def find_layout(root: Folder, known: frozenset[str] = frozenset()) -> Layout:
    """`known` holds the training classes, when `root` is validation or test data."""
    layout = Layout()
    folder = _unwrapped(root, known, layout)
    children = folder.children
    if not children:
        raise _no_classes(folder)
    if _are_known(children, known):
        layout.splits["train"] = _by_name(children)
    elif _splits_are_inside_classes(children):
        for role, name in _roles(folder, {split.name for child in children for split in child.children}).items():
            layout.splits[role] = {c.name: split for c in children for split in c.children if split.name == name}
        unused = {split.path for c in children for split in c.children}.difference(
            split.path for classes in layout.splits.values() for split in classes.values()
        )
        layout.left_out |= dict.fromkeys(sorted(unused), "another folder has its role")
    elif _are_splits(folder):
        _read_splits(folder, known, layout)
    else:
        # Below a folder named train come classes, even if they hold like-named subfolders.
        layout.splits["train"] = _classes(folder, settled=folder.name.lower() in PLAIN_NAMES)
    return layout


def _by_name(folders: list[Folder]) -> Classes:
    return {folder.name: folder for folder in folders}


def _are_known(folders: list[Folder], known: frozenset[str]) -> bool:
    return bool(folders) and all(folder.name in known for folder in folders)


def _inner(folder: Folder, known: frozenset[str] = frozenset()) -> Folder:
    """What is inside any chain of lone folders, as in data/data/cats."""
    while len(folder.children) == 1 and folder.children[0].children and not _are_known(folder.children, known):
        folder = folder.children[0]
    return folder


def _class_names(folder: Folder) -> set[str]:
    """The folder's subfolders, if there are several and they hold most of its examples."""
    children = _inner(folder).children
    if len(children) < 2 or 2 * sum(len(child.examples) for child in children) <= len(folder.examples):
        return set()
    return {child.name.lower() for child in children}


def _is_copy(copy: Folder, original: Folder) -> bool:
    """Whether each example of `copy` is at the same place in `original`."""
    twins = ((path, original.path + path[len(copy.path) :]) for path in copy.examples)
    try:
        return all(filecmp.cmp(path, twin, shallow=False) for path, twin in twins)
    except OSError:
        return False


def _unwrapped(folder: Folder, known: frozenset[str], layout: Layout) -> Folder:
    """The folder without the wrappers and second copies that unpacking an archive leaves."""
    folder = _inner(folder, known)
    first_alike: dict[tuple[object, ...], Folder] = {}
    copies = set()
    for child in filter(_class_names, folder.children):
        inner = _inner(child)
        # A test folder that repeats the training folder is a leak to report, so the role must match too.
        twin = first_alike.setdefault((role_of(child.name), len(inner.examples), *sorted(_class_names(inner))), inner)
        original = next((other for other in (folder, twin) if other is not inner and _is_copy(inner, other)), None)
        if original:
            copies.add(child)
            layout.left_out[child.path] = f"it is a copy of {original.path}"
    if not copies:
        return folder
    return _unwrapped(
        replace(folder, entries=[entry for entry in folder.entries if entry not in copies]), known, layout
    )


def _sharing_classes(folders: list[Folder]) -> list[Folder]:
    """Those whose subfolders are mostly named like another's."""
    names = {folder: _class_names(folder) for folder in folders}
    counts = Counter(name for held in names.values() for name in held)
    return [f for f, held in names.items() if sum(counts[name] > 1 for name in held) >= max(2, len(held) / 2)]


def _splits_are_inside_classes(children: list[Folder]) -> bool:
    """As in cats/train, cats/test, dogs/train and dogs/test."""
    splits = [split for child in children for split in child.children]
    return (
        all(role_of(split.name) for split in splits)
        and len({role_of(split.name) for split in splits}) > 1
        and all(any(role_of(split.name) == "train" for split in child.children) for child in children)
        and not all(role_of(child.name) or _NUMBERED_PART.fullmatch(child.name) for child in children)
        and not _sharing_classes(splits)
    )


def _are_splits(folder: Folder) -> bool:
    """Without class folders inside it, "train" is a class like "car" and "bus"."""
    children = _by_name(folder.children)
    claims = candidates(children)
    if "train" not in claims:
        return all(map(role_of, children)) and any(map(_class_names, children.values()))
    if any(_class_names(children[name]) for name in claims["train"]):
        return True
    plain = sum(name.lower() in PLAIN_NAMES for name in children)
    if len(claims) > 1 and (plain > 1 or all(map(role_of, children))):
        raise _no_classes(children[claims["train"][0]])
    return False


def _roles(folder: Folder, names: set[str]) -> dict[str, str]:
    claims = candidates(sorted(names))
    for role, rivals in claims.items():
        if len(rivals) > 1:
            raise DataError(
                f"In {folder.path}, {some(rivals)} each look like the {role} split. Merge them, or give the "
                "folder to train on as --data and the one to test on as --test."
            )
    return {role: rivals[0] for role, rivals in claims.items()}


def _read_splits(folder: Folder, known: frozenset[str], layout: Layout) -> None:
    labelled = _by_name([child for child in folder.children if _class_names(child)])
    names = {name for name in labelled if role_of(name) != "unlabelled"}
    first = _roles(folder, names).get("train") or (min(names) if len(names) == 1 else None)
    if first is None:
        raise _unclear(folder, folder.children)
    train = _classes(_unwrapped(labelled[first], known, layout), settled=True)

    held: dict[str, Classes] = {}
    for child in folder.children:
        if child.name == first:
            continue
        inner = _unwrapped(child, frozenset(train), layout)
        # One folder that is no class, as in test/images, holds unlabelled images.
        if len(inner.children) > 1 or _are_known(inner.children, frozenset(train)):
            held[child.name] = _by_name(inner.children)
        else:
            layout.left_out[child.path] = f"it has no class folders of {folder.medium.noun}s"
    roles = _roles(folder, {first, *held}) if role_of(first) == "train" else {}
    layout.splits = {"train": train} | {role: held.pop(name) for role, name in roles.items() if name != first}

    unnamed = [child for child in folder.children if not role_of(child.name)]
    # Beside folders of no known role, "train" alone or "freight_train" may be a class with subfolders.
    doubtful = len(unnamed) == len(folder.children) - 1 or first.lower() not in PLAIN_NAMES
    if doubtful and (any(child.name in held for child in unnamed) or (len(unnamed) > 1 and len(roles) < 2)):
        raise _unclear(folder, folder.children)
    used = ", ".join(f"{name} ({role})" for role, name in roles.items()) or first
    for name in held:
        layout.left_out[_by_name(folder.children)[name].path] = f"the splits in use are {used}"


def _classes(folder: Folder, *, settled: bool) -> Classes:
    """The subfolders as classes. Unless that is `settled`, ones that hold the same subfolders may be splits."""
    children = folder.children
    sharing = _sharing_classes(children)
    named_as_parts = sum(bool(role_of(f.name) or _NUMBERED_PART.fullmatch(f.name)) for f in sharing)
    if 2 * len(sharing) >= len(children) and not settled:
        raise _unclear(folder, sharing)
    if named_as_parts > 1 and 2 * named_as_parts > len(sharing):
        raise _unclear(folder, sharing, may_be_classes=False)
    names = {child.name.lower() for child in children}
    for child in () if sharing else children:
        held = _class_names(child)
        if len(held & (names - {child.name.lower()})) >= max(2, len(held) / 2):
            raise DataError(
                f"{child.path} holds the same class folders as those beside it, with other files. Merge it into "
                "them, or move it out of there and give it as --data or --test."
            )
    return _by_name(children)


def _unclear(folder: Folder, parts: list[Folder], *, may_be_classes: bool = True) -> DataError:
    inside = sorted({name for part in parts for name in _class_names(part)})
    return DataError(
        f"In {folder.path}, it is unclear what {some(part.name for part in parts)} are: there are folders such as "
        f"{some(inside, 4)} inside. If they are splits, give the one to train on as --data and the one to test on "
        "as --test, or rename them train, val and test."
        + (" If they are the classes, move them into a new folder named train there." if may_be_classes else "")
    )


def _no_classes(folder: Folder) -> DataError:
    return DataError(
        f"{folder.path} has no class folders with {folder.medium.noun}s in them. Put each class's images or sounds "
        "in a folder named after it, such as cats/1.jpg and dogs/1.jpg; or give a CSV or .npz file itself."
    )


def legacy_layout(folder: Folder) -> Layout:
    """The layout that release 0.2.1 saw, since its runs can resume only on the same files and labels."""
    while len(folder.subfolders) == 1 and folder.subfolders[0].subfolders:
        folder = folder.subfolders[0]
    splits = {PLAIN_NAMES[f.name.lower()]: f for f in folder.subfolders if f.name.lower() in PLAIN_NAMES}
    if "train" not in splits or not splits["train"].subfolders:
        splits = {"train": folder}
    if not splits["train"].children:
        raise _no_classes(splits["train"])
    return Layout({role: _by_name(split.children) for role, split in splits.items() if split.children})
