"""YAML text → plain values, strictly: no repeated keys, no code, bounded size."""

import re
from typing import Any

import yaml

from deepswarm_tf.errors import SettingsError

MAX_BYTES = 256_000
MAX_VALUES = 50_000  # counted with aliases expanded
MAX_NESTING = 20


class _Loader(yaml.SafeLoader):
    def __init__(self, text: bytes | str) -> None:
        super().__init__(text)
        self._path: list[str] = []
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._path.append(index.value if isinstance(index, yaml.ScalarNode) else "")
        if len(self._path) > MAX_NESTING:
            raise SettingsError(f"values are nested more than {MAX_NESTING} deep. Flatten them.")
        node = super().compose_node(parent, index)
        if id(node) not in self._sizes:
            self._measure(node)
        self._path.pop()
        return node

    def _measure(self, node: Any) -> None:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            self._refuse_repeated_keys(node)
            children = [value for _, value in node.value]
        # A child that is not yet measured is an alias of its own ancestor, which never ends.
        size = 1 + sum(self._sizes.get(id(child), MAX_VALUES) for child in children)
        if size > MAX_VALUES or node.end_mark is None:
            raise SettingsError(f"it holds more than {MAX_VALUES:,} values once aliases are expanded. Use fewer.")
        self._sizes[id(node)] = size

    def _refuse_repeated_keys(self, node: yaml.MappingNode) -> None:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                path = ".".join(filter(None, [*self._path, name]))
                raise SettingsError(f"{path} is repeated, on lines {lines[name]} and {line}. Keep one.")
            lines[name] = line


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", yaml.SafeLoader.yaml_constructors["tag:yaml.org,2002:seq"])
# YAML 1.1 reads 1e-3 as text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def parse_yaml(text: bytes | str, origin: str) -> Any:
    try:
        if len(text) > MAX_BYTES:
            raise SettingsError(f"it is larger than {MAX_BYTES // 1000} kB. Is it a settings file?")
        return yaml.load(text, _Loader)
    except SettingsError as error:
        raise SettingsError(f"{origin}: {error}") from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(f"{origin} is not UTF-8 text (at byte {error.position}). Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        remedy = "Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else "Correct the YAML there."
        raise SettingsError(f"{origin}, line {line}: {error.problem}. {remedy}") from None
