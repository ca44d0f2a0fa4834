"""The report, parsed as a reader gets it."""

import shlex
from html.parser import HTMLParser

from deepswarm_tf.report.page import write_report

MARKUP = "</title><blink onclick='x'>\"&"


class Page(HTMLParser):
    def __init__(self, record):
        super().__init__()
        self.sections, self.tags, self.code, self._open = {"header": ""}, [], [], []
        self.source = write_report(record).read_text(encoding="utf-8")
        self.feed(self.source)
        assert not self._open

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag not in ("meta", "link", "input", "img"):
            self._open.append(tag)
        if tag == "section":
            self.sections[dict(attributes)["id"]] = ""
        if tag == "pre":
            self.code.append("")

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, text):
        if not {"style", "script"} & set(self._open):
            self.sections[list(self.sections)[-1]] += text
        if "pre" in self._open:
            self.code[-1] += text

    def commands(self, name):
        lines = [shlex.split(line) for block in self.code for line in block.splitlines() if line.startswith("python")]
        return [words[4:] for words in lines if words[3] == name]
