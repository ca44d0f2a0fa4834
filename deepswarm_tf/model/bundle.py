"""Some of this package's definitions, with all that they use, as the source of one module that does not import it.

Definitions keep their text and comments. A method is left out if no attribute of its name is used.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

_PACKAGE = "deepswarm_tf"
_ROOT = Path(__file__).parent.parent.parent


@dataclass
class _Module:
    """What each top-level name is bound to."""

    lines: list[str]
    tree: ast.Module
    defined: dict[str, list[ast.stmt]] = field(default_factory=dict)
    borrowed: dict[str, str] = field(default_factory=dict)  # name → the module of this package that it comes from
    modules: dict[str, str] = field(default_factory=dict)  # name → the module of this package that it is
    foreign: dict[str, tuple[str, str]] = field(default_factory=dict)  # name → what follows `from` and `import`


def _file(module: str) -> Path:
    return _ROOT.joinpath(*module.split(".")).with_suffix(".py")


@cache
def _parsed(name: str) -> _Module:
    source = _file(name).read_text(encoding="utf-8")
    module = _Module(source.split("\n"), ast.parse(source))
    for node in module.tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = getattr(node, "module", "")
            for alias in node.names:
                if not origin.startswith(_PACKAGE):
                    module.foreign[alias.asname or alias.name.partition(".")[0]] = origin, ast.unparse(alias)
                elif _file(f"{origin}.{alias.name}").exists():
                    module.modules[alias.name] = f"{origin}.{alias.name}"
                else:
                    module.borrowed[alias.name] = origin
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            module.defined[node.name] = [node]
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                for each in (each for each in ast.walk(target) if isinstance(each, ast.Name)):
                    module.defined.setdefault(each.id, []).append(node)
    return module


class _Selection:
    """The statements and methods that some definitions lead to."""

    def __init__(self, wanted: Iterable[tuple[str, str]], attributes: Iterable[str]) -> None:
        self.kept: set[ast.stmt] = set()
        self.uses: dict[str, set[str]] = {}  # module → modules
        self.imports: set[tuple[str, str]] = set()
        self.qualified: dict[str, set[str]] = {}  # module → names that are used as module.name
        self._attributes = set(attributes)
        self._methods: list[tuple[str, ast.FunctionDef]] = []
        for module, name in wanted:
            self._need(module, name)
        while used := [(module, each) for module, each in self._methods if self._is_newly_used(each)]:
            for module, method in used:
                self._keep(module, method)

    def _is_newly_used(self, method: ast.FunctionDef) -> bool:
        return method not in self.kept and (method.name in self._attributes or method.name.startswith("__"))

    def _need(self, module: str, name: str, origin: str | None = None) -> None:
        """`name`, as `module` knows it or else from `origin`."""
        parsed, uses = _parsed(module), self.uses.setdefault(module, set())
        if origin := origin or parsed.borrowed.get(name):
            uses.add(origin)
            self._need(origin, name)
        elif name in parsed.foreign:
            self.imports.add(parsed.foreign[name])
        else:
            for statement in parsed.defined.get(name, ()):
                self._keep(module, statement)

    def _keep(self, module: str, statement: ast.stmt) -> None:
        if statement in self.kept:
            return
        self.kept.add(statement)
        methods = _methods(statement)
        self._methods += [(module, method) for method in methods]
        for node in (
            node for part in ast.iter_child_nodes(statement) if part not in methods for node in ast.walk(part)
        ):
            if isinstance(node, ast.Name):
                self._need(module, node.id)
            elif isinstance(node, ast.Attribute):
                origin = _parsed(module).modules.get(node.value.id) if isinstance(node.value, ast.Name) else None
                if origin and node.attr in _parsed(origin).defined | _parsed(origin).borrowed:
                    self.qualified.setdefault(origin, set()).add(node.attr)
                    self._need(module, node.attr, origin)
                else:
                    self._attributes.add(node.attr)


def _methods(statement: ast.stmt) -> list[ast.FunctionDef]:
    members = statement.body if isinstance(statement, ast.ClassDef) else []
    return [member for member in members if isinstance(member, ast.FunctionDef)]


def _with_lines(statements: list[ast.stmt], start: int) -> Iterator[tuple[ast.stmt, range]]:
    """A statement's lines include the comments and blank lines above it."""
    for statement in statements:
        yield statement, range(start, start := statement.end_lineno or start)


def _text(module: _Module, kept: set[ast.stmt]) -> str:
    numbers: list[int] = []
    for statement, lines in _with_lines(module.tree.body, 0):
        if statement in kept:
            unused = [method for method in _methods(statement) if method not in kept]
            members = _with_lines(statement.body, statement.lineno) if isinstance(statement, ast.ClassDef) else ()
            left_out = {number for member, span in members if member in unused for number in span}
            numbers += [number for number in lines if number not in left_out]
    return "\n".join(module.lines[number] for number in numbers).strip()


def _import_lines(imports: set[tuple[str, str]]) -> list[str]:
    origins = sorted({origin for origin, _ in imports} - {""})
    return [f"import {name}" for origin, name in sorted(imports) if not origin] + [
        f"from {origin} import {', '.join(sorted(name for each, name in imports if each == origin))}"
        for origin in origins
    ]


def bundle(definitions: Iterable[Any], attributes: Iterable[str]) -> str:
    """`definitions` are top-level functions and classes. `attributes` are those that the caller's own code uses."""
    selection = _Selection([(each.__module__, each.__name__) for each in definitions], attributes)
    imports = selection.imports | ({("types", "SimpleNamespace")} if selection.qualified else set())
    taken, sections = {name.split()[-1] for _, name in imports}, ["\n".join(_import_lines(imports))]
    for name in TopologicalSorter({name: sorted(uses) for name, uses in sorted(selection.uses.items())}).static_order():
        module, short = _parsed(name), name.rpartition(".")[2]
        if not (text := _text(module, selection.kept)):
            continue
        names = {each for each, statements in module.defined.items() if statements[0] in selection.kept}
        if members := sorted(selection.qualified.get(name, ())):
            text += f"\n\n\n{short} = SimpleNamespace(\n" + "".join(f"    {each}={each},\n" for each in members) + ")"
            names.add(short)
        for clash in sorted(names & taken):
            if not clash.startswith("_"):
                raise RuntimeError(f"{name} and another module both define {clash}. Rename one of them.")
            text = re.sub(rf"(?<![\w.]){clash}\b", f"_{short}{clash}", text)
        taken |= names
        sections.append(f"# ---- From {name.replace('.', '/')}.py\n\n{text}")
    return "\n\n\n".join(sections)
