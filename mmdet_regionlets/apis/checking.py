"""The verb `check`."""

from collections import Counter
from typing import Any

from ..annotations import Folder, class_key
from ..paths import StrPath


def check(data: StrPath, exif: str | None = None) -> dict[str, Any]:
    """The classes, counts, ledger and problems of a folder of labelled images, or of the file that governs it."""
    folder = Folder(data, exif)
    splits = {}
    for name, records in folder.splits.items():
        counts = Counter(class_key(box.name) for record in records for box in record.boxes)
        by_class = {label: counts[class_key(label)] for label in folder.classes}
        splits[name] = dict(images=len(records), boxes=counts.total(), by_class=by_class)
    return dict(
        format=folder.format,
        classes=folder.classes,
        governing_files=folder.governing_files,
        splits=splits,
        roles=folder.roles if splits else {},
        ledger=dict(
            folder.ledger.counts(),
            totals=folder.ledger.totals(),
            unused=[dict(file=file, reason=reason) for file, reason in sorted(folder.ledger.unused.items())],
        ),
        problems=[problem._asdict() for problem in folder.problems],
    )
