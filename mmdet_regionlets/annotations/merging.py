"""One record for each image, where several files label it."""

from .ledger import Ledger
from .records import Box, Record, class_key

_PREFERRED = ('COCO', 'CVAT', 'VOC', 'labelme', 'CSV', 'YOLO', '')  # The earlier ones can say more about a box.
_ROUNDING = 2.0  # Pixels by which a conversion to another format may move an edge.


def _are_alike(ours: list[Box], theirs: list[Box], slack: float, by_name: bool) -> bool:
    if len(ours) != len(theirs):
        return False
    left = sorted(theirs, key=lambda box: box.corners, reverse=True)
    for box in sorted(ours, key=lambda box: box.corners):
        for index in range(len(left) - 1, -1, -1):
            other = left[index]
            if all(abs(a - b) <= slack for a, b in zip(box.corners, other.corners, strict=True)) and (
                not by_name or class_key(box.name) == class_key(other.name)
            ):
                del left[index]
                break
        else:
            return False
    return True


def _agree(kept: Record, other: Record) -> bool:
    """Whether ``other`` is a copy of ``kept``, or its conversion, which may lack the difficult objects and crowds."""
    if kept.format == other.format:
        return _are_alike(kept.boxes, other.boxes, 0.01, True)
    plain = [box for box in kept.boxes if not (box.difficult or box.crowd)]
    return any(_are_alike(boxes, other.boxes, _ROUNDING, not other.numbered) for boxes in (kept.boxes, plain))


def merge(records: list[Record], ledger: Ledger) -> dict[str, Record]:
    """By image. Files that label one image differently are an error."""
    merged: dict[str, Record] = {}
    repeats: dict[str, str] = {}
    for record in sorted(records, key=lambda record: _PREFERRED.index(record.format)):
        if (kept := merged.setdefault(record.image, record)) is record:
            continue
        if _agree(kept, record):
            repeats.setdefault(record.source, kept.source)
        elif kept.source == record.source:
            ledger.error('labelled-twice', record.source, f'it lists {record.image} twice, with different boxes')
        else:
            fix = 'remove one, or give the file that governs the right labels as the data'
            ledger.error('labelled-twice', record.source, f'{kept.source} labels {record.image} differently; {fix}')
    for source, first in repeats.items():
        ledger.pass_over(source, f'it repeats the labels of {first}')
    firsts = {record.format: record for record in reversed(merged.values()) if record.format}
    for record in list(firsts.values())[:-1]:
        message = (
            f'it is {record.format}, unlike {list(firsts.values())[-1].source}; the labels of both formats are used'
        )
        ledger.warn('mixed-formats', record.source, message)
    return merged
