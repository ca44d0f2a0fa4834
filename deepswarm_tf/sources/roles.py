"""Which split a folder's name stands for."""

import re
from collections.abc import Iterable

ROLES = ("train", "validation", "test")
PLAIN_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WORDS = {
    **PLAIN_NAMES,
    **dict.fromkeys(("trainval", "trainvalid", "trn"), "train"),
    **dict.fromkeys(("validate", "validating", "devel"), "validation"),
    "tst": "test",
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), "held out"),
    **dict.fromkeys(("pred", "predict", "prediction", "unlabeled", "unlabelled", "inference"), "unlabelled"),
}
_SUFFIX = re.compile(r"(data)?(set|images?|imgs?|dir|files?|split)?s?$")


def role_of(name: str) -> str | None:
    """One of `ROLES`, "held out" (which may validate or test) or "unlabelled": seg_train and TrainSet are "train"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[a-z]+", re.sub(r"(h[oe]ld)[\W_](out)", r"\1\2", spaced))
    found = {_WORDS.get(_SUFFIX.sub("", word, count=1)) for word in words} - {None}
    if found == {"train", "validation"}:
        return "train"
    return found.pop() if len(found) == 1 else None


def candidates(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that claim each of `ROLES`. A plain name, such as train, beats one like train_extra."""
    claims: dict[str | None, list[str]] = {}
    for name in names:
        claims.setdefault(role_of(name), []).append(name)
    held_out = sorted(claims.get("held out", []), key=lambda name: "eval" in name.lower())
    free = [role for role in ("test", "validation") if role not in claims]
    if free and len(held_out) > len(free):
        claims[free[0]] = held_out
    else:
        claims |= {role: [name] for role, name in zip(free, held_out, strict=False)}
    return {
        role: [name for name in claims[role] if name.lower() in PLAIN_NAMES] or claims[role]
        for role in ROLES
        if role in claims
    }
