"""What split names mean, and the held-out part for folders that have none."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from .files import Files
from .records import Part, Record, class_key

HELD_OUT = 0.2

_WORD = r'(trainval|train|val|test)(?:ing|id|idation)?'
_IN_NAME = re.compile(rf'(?<![a-z]){_WORD}(?![a-z])', re.IGNORECASE)
_FOLDER = re.compile(rf'(?:obj_|images?_)?{_WORD}[-_ ]?(?:\d*|data|set|images|labels|annotations)', re.IGNORECASE)


def meaning(name: str) -> str:
    """``'train'``, ``'val'``, ``'trainval'`` or ``'test'`` for a name such as ``valid`` or ``train2017``, or ``''``."""
    found = _IN_NAME.findall(name)
    return found[-1].lower() if found else ''


def split_folder(files: Files, path: str) -> str:
    """The innermost folder above ``path`` that names a split, or ``''``."""
    return next((name for name in files.folder_of(path).split(os.sep)[::-1] if _FOLDER.fullmatch(name)), '')


def parts_by_folder(files: Files, images: Iterable[str], read: Callable[[list[str]], list[Record]]) -> list[Part]:
    groups = defaultdict(list)
    for image in images:
        groups[split_folder(files, image)].append(image)
    return [Part(name, lambda group=group: read(group)) for name, group in groups.items()]  # type: ignore[misc]


def hold_out(records: list[Record], root: str) -> tuple[list[Record], list[Record]]:
    """(train, val). A hash of each image's path decides, so added images move few others.

    An image stays in training if it holds the last training example of a class.
    """

    def classes(record: Record) -> set[str]:
        return {class_key(box.name) for box in record.boxes}

    left: dict[str, int] = defaultdict(int)
    for record in records:
        for name in classes(record):
            left[name] += 1
    held: set[str] = set()
    wanted = max(1, round(len(records) * HELD_OUT))
    ranked = sorted(records, key=lambda record: hashlib.sha256(os.fsencode(record.image[len(root) :])).digest())
    for record in ranked:
        names = classes(record)
        if len(held) < wanted and (names or held) and all(left[name] > 1 for name in names):
            held.add(record.image)
            for name in names:
                left[name] -= 1
    return [r for r in records if r.image not in held], [r for r in records if r.image in held]
