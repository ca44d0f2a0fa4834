"""What can be said of setup.cfg without installing it. .ci/lowest runs its lowest versions."""

from configparser import ConfigParser
from pathlib import Path

from packaging.requirements import Requirement


def test_everything_that_a_user_installs_has_a_floor():
    config = ConfigParser()
    config.read(Path(__file__).parent.parent / "setup.cfg")
    extras = [lines for name, lines in config["options.extras_require"].items() if name not in ("test", "dev")]
    requirements = [
        Requirement(line) for lines in (config["options"]["install_requires"], *extras) for line in lines.split()
    ]
    assert "keras" in {each.name for each in requirements}
    assert [each.name for each in requirements if [bound.operator for bound in each.specifier] != [">="]] == []
