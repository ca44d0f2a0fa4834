"""Finding a settings file, applying overrides, and saying what is wrong with the result."""

import copy
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from deepswarm_tf.errors import SettingsError, suggest
from deepswarm_tf.settings.schema import Settings
from deepswarm_tf.settings.yaml_text import MAX_BYTES, parse_yaml

SettingsSource = str | os.PathLike[str] | Mapping[str, Any] | Settings | None

_PACKAGE = Path(__file__).parent.parent
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent / "settings"
_FILE_FOR_KIND = {"image": "images", "signal": "signals", "sound": "sounds", "flat": "tables"}


def shipped_names() -> list[str]:
    return sorted(path.relative_to(SHIPPED).with_suffix("").as_posix() for path in SHIPPED.rglob("*.yaml"))


def find_settings(name: str | os.PathLike[str]) -> Path:
    """A path as given, else that name under ./settings, else a shipped file."""
    stem = os.fspath(name).removesuffix(".yaml")
    for path in (Path(name).expanduser(), Path("settings", f"{stem}.yaml"), SHIPPED / f"{stem}.yaml"):
        if path.is_file():
            return path
    hint = "To search on data, use --data." if Path(name).exists() else suggest(stem, shipped_names())
    raise SettingsError(f"'{name}' is neither a settings file nor the name of a shipped one. {hint}")


def load_settings(source: SettingsSource = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """`overrides` maps dotted keys under `DeepSwarm` to values."""
    plain, origin = _read(source)
    overrides = overrides or {}
    for key, value in overrides.items():
        _assign(plain, ["DeepSwarm", *key.removeprefix("DeepSwarm.").split(".")], value)
    search = plain.get("DeepSwarm")
    if isinstance(search, dict) and any(given.get("trials") and "time" not in given for given in (overrides, search)):
        search["time"] = None
    try:
        return Settings.model_validate(plain)
    except ValidationError as error:
        raise SettingsError(f"{origin}: " + "\n".join(_explain(error.errors(), plain))) from None


def describe_source(source: SettingsSource) -> str:
    """Which settings are in force, in words."""
    if source is None:
        return "the defaults" + " (a file in ./settings is read only if you name it)" * any(
            Path().glob("settings/*.yaml")
        )
    return str(find_settings(source)) if isinstance(source, str | os.PathLike) else "as given in the call"


def shipped_nodes_for(kind: str) -> Path:
    return SHIPPED / f"{_FILE_FOR_KIND[kind]}.yaml"


def with_nodes_for(kind: str, settings: Settings, has_own_optimizer: bool = False) -> Settings:
    """Without Nodes, the shipped ones come with their starts, and with their lists for what the user has left open."""
    if settings.nodes:
        return settings
    shipped, search = load_settings(shipped_nodes_for(kind)), settings.search
    is_usual = search.backend.recipe == "fast" and not (search.backend.optimizer or has_own_optimizer)
    lists = {
        name: choices
        for name, choices in shipped.search.backend.searched.items()
        if getattr(search.backend, name) is None
        and (search.final.augment == "auto" if name == "augmentation" else is_usual)
    }
    search = search.model_copy(update={"backend": search.backend.model_copy(update=lists)})
    return settings.model_copy(
        update={"search": search, "nodes": shipped.nodes, "starts": settings.starts or shipped.starts}
    )


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SettingsError(f"--set {assignment}: write key=value, such as --set aco.ant_count=8.")
        overrides[key.strip().removeprefix("DeepSwarm.")] = parse_yaml(value, f"--set {key}")
    return overrides


def flatten(plain: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in plain.items():
        nested = isinstance(value, Mapping) and value
        flat.update(flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value})
    return flat


def _read(source: SettingsSource) -> tuple[dict[str, Any], str]:
    if isinstance(source, Settings):
        return source.to_plain(), "settings"
    if source is None or isinstance(source, Mapping):
        plain = copy.deepcopy(dict(source or {}))
        if "DeepSwarm" not in plain:
            sections: dict[str, Any] = {key: plain.pop(key) for key in ("extends", "Nodes", "Starts") if key in plain}
            plain = {**sections, "DeepSwarm": plain}
        return _extended(plain, ()), "settings"
    path = find_settings(source)
    return _read_file(path, ()), str(path)


def _read_file(path: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    with path.open("rb") as file:
        parsed = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    if not isinstance(parsed, dict | None):
        raise SettingsError(
            f"{path} should hold the sections 'DeepSwarm:' and 'Nodes:'. To search on data, use --data."
        )
    return _extended(parsed or {}, (*extending, path.resolve()))


def _extended(plain: dict[str, Any], files: tuple[Path, ...]) -> dict[str, Any]:
    """`extends` names a file beside this one, or else a shipped one. `files` are those that led here."""
    if (name := plain.pop("extends", None)) is None:
        return plain
    stem, beside = str(name).removesuffix(".yaml"), files[-1].parent if files else Path()
    found = (folder / f"{stem}.yaml" for folder in (beside, SHIPPED))
    if not (path := next((each for each in found if each.is_file() and each.resolve() not in files), None)):
        raise SettingsError(f"extends: there is no other settings file '{name}'. {suggest(stem, shipped_names())}")
    base, own = _read_file(path, files), plain.get("DeepSwarm")
    if isinstance(own, dict) and own.get("trials") and isinstance(base.get("DeepSwarm"), dict):
        base["DeepSwarm"].pop("time", None)  # as everywhere, trials alone lift the time limit
    return _merged(base, plain)


def _merged(base: Any, own: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    return {**base, **{key: _merged(base.get(key), value) for key, value in own.items()}}


def _assign(section: dict[str, Any], keys: list[str], value: Any) -> None:
    for key in keys[:-1]:
        if not isinstance(section.get(key), dict):
            section[key] = {}
        section = section[key]
    section[keys[-1]] = value


def _explain(errors: list[Any], plain: dict[str, Any]) -> Iterator[str]:
    by_key: dict[tuple[str, ...], list[Any]] = {}
    for error in errors:
        by_key.setdefault(_written_path(error, plain), []).append(error)
    for path, found in by_key.items():
        if any(other != path and other[: len(path)] == path for other in by_key):
            continue  # one branch of a union got further, and says more
        key, first = ".".join(path), found[0]
        if first["type"] == "extra_forbidden":
            yield f"{key} is not a setting. {_nearest_key(path)}"
        elif first["type"] == "missing":
            yield f"{key} is missing. Add it."
        else:
            yield f"{key} {describe_invalid(found)}"


def describe_invalid(errors: list[Any]) -> str:
    """Pydantic's complaints about one value, as the end of a sentence that begins with its key."""
    wants = [re.sub(r"^(Input|Value error,) | or instance of \w+", "", error["msg"]) for error in errors]
    sentence = f"{', or '.join(dict.fromkeys(wants))}; found {errors[0]['input']!r}."
    words = [word for error in errors for word in re.findall(r"'(\w+)'", error.get("ctx", {}).get("expected", ""))]
    hint = suggest(errors[0]["input"], words)
    return f"{sentence} {hint}" if hint.startswith("Did") else sentence


def _written_path(error: Any, plain: Any) -> tuple[str, ...]:
    """The error's location without the names that pydantic gives to the branches of a union."""
    path = []
    for part in error["loc"]:
        if isinstance(plain, dict) and part in plain:
            path.append(str(part))
            plain = plain[part]
    return (*path, str(error["loc"][-1])) if error["type"] == "missing" else tuple(path)


def _nearest_key(path: tuple[str, ...]) -> str:
    pattern = ("Nodes", "*", *path[2:]) if path[0] == "Nodes" and len(path) > 2 else path
    known = list(setting_paths(Settings))
    elsewhere = [".".join(other) for other in known if other[-1] == path[-1]]
    hint = suggest(path[-1], [other[-1] for other in known if other[:-1] == pattern[:-1]])
    return f"It belongs at {' or '.join(elsewhere)}." if elsewhere and not hint.startswith("Did") else hint


def setting_paths(model: type[BaseModel], prefix: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        path = (*prefix, field.alias or name)
        yield path
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, BaseModel):
                yield from setting_paths(inner, (*path, "*") if path == ("Nodes",) else path)
