"""Folders of class folders."""

from pathlib import Path

import numpy as np

from deepswarm_tf.sources import layouts
from deepswarm_tf.sources.examples import Examples, Source
from deepswarm_tf.sources.files import FileReader, FileReaders
from deepswarm_tf.sources.roles import ROLES
from deepswarm_tf.sources.tree import Folder


def _examples(classes: layouts.Classes, reader: FileReader) -> Examples:
    paths = [path for folder in classes.values() for path in folder.examples]
    examples = reader.read(
        paths, Examples.unread(np.repeat(list(classes), [len(each.examples) for each in classes.values()]))
    )
    examples.task = "classification"
    return examples


def folder_source(folder: Path, readers: FileReaders) -> Source:
    root = Folder.scan(folder)
    reader = readers.reader_for(root.files)
    root = root.holding(reader.medium)
    layout = layouts.legacy_layout(root) if readers.images.crop else layouts.find_layout(root, readers.classes)
    readers.classes = readers.classes or frozenset(layout.splits["train"])
    parts = {role: _examples(layout.splits[role], reader) for role in ROLES if role in layout.splits}
    parts["train"].notes += layout.notes(root)
    return Source(parts["train"], parts.get("validation"), parts.get("test"))
