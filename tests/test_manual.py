"""The manual's code runs, and its reference says what the code does."""

import re
import runpy
from pathlib import Path

import pytest

from deepswarm_tf.report.reference import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_code_in_the_docs_runs(page, quickly):
    names = {"__name__": "__main__"}
    for block in blocks(page):
        exec(block, names)
    assert len(names) > 2


@pytest.mark.parametrize(
    ("name", "last_line"),
    [
        ("image_folder", r"\['(even|odd)' '(even|odd)'\]"),
        ("csv_regression", r"\[( *\d{2,3}\.\d* *){5}\]"),
        ("signals", r"\[('(smooth|rattling)' ?){5}\]"),
        ("sensor_csv", r"\{(20[012]: '(wave|shake)'(, )?){3}\}"),
        ("sounds", r"\[('(rising|falling)' ?){2}\]"),
        ("custom_node_and_metric", r"Input > Gated\(filter_count=\d+\).*"),
        ("step_by_step", r"Accuracy on the test data: (0\.[89]|1\.0)\d+"),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_examples(name, last_line, quickly, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.fullmatch(last_line, capsys.readouterr().out.splitlines()[-1])


def test_the_settings_reference_is_up_to_date():
    assert reference() in (ROOT / "docs/settings.md").read_text(), "paste in: python -m deepswarm_tf.report.reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
