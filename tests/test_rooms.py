"""The layout that docs/architecture.md describes is the real one."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_a_room_imports_only_rooms_listed_above_it():
    rows = re.findall(r"(?m)^\| ((?:`\w+`(?:, )?)+) \|", (ROOT / "docs/architecture.md").read_text())
    level = {room: place for place, row in enumerate(rows) for room in re.findall(r"\w+", row)}
    backwards = []
    for path in (ROOT / "deepswarm_tf").rglob("[!_]*.py"):
        room = path.relative_to(ROOT / "deepswarm_tf").parts[0].removesuffix(".py")
        imported = re.findall(r"from deepswarm_tf\.(\w+)", path.read_text())
        backwards += [(path.name, other) for other in imported if level[other] > level[room]]
    assert backwards == []
