"""From records as they were stored to records that match their images. Shared by all formats."""

import re
from functools import lru_cache

from .images import Header, read_header
from .ledger import Ledger
from .records import LARGEST_FRACTION, Box, Record, class_key
from .visiting import visit

FRAMES = ('raw', 'turned')
_CONTROL = re.compile(r'[\x00-\x1f\x7f-\x9f]')


def clean_all(records: list[Record], exif: str | None, ledger: Ledger) -> list[Record]:
    """The records whose images can be read, cleaned. ``exif`` is the user's word on the boxes' frame, and is final."""
    headers = visit(read_header, list(dict.fromkeys(record.image for record in records)), ledger)
    pairs = [(record, headers[record.image]) for record in records if record.image in headers]
    votes = {_stored_frame(*pair) for pair in pairs} - {None}
    usual = votes.pop() if len(votes) == 1 else None
    for record, header in pairs:
        frame = exif or _stored_frame(record, header) or ('turned' if record.upright else usual)
        _clean(record, header, frame, ledger)
    return [record for record, _ in pairs]


def _has_fractions(record: Record) -> bool:
    """Some converters write fractions of the image into formats that count pixels. All boxes would be specks."""
    are_small = all(max(box.corners) <= LARGEST_FRACTION for box in record.boxes)
    return are_small and any(value % 1 for box in record.boxes for value in box.corners)


def _stored_frame(record: Record, header: Header) -> str | None:
    """Whether the boxes lie in the stored pixels or in the image as shown, where the stored size tells."""
    if header.size == header.raw_size or record.size not in (header.size, header.raw_size):
        return None
    return None if not record.size_tells_frame else 'turned' if record.size == header.size else 'raw'


@lru_cache(maxsize=4096)
def _fault_of(name: str) -> str | None:
    if not name.strip():
        return 'one of its boxes has an empty class name; name the class'
    return f'the class name {name[:80]!r} holds a control character' if _CONTROL.search(name.strip()) else None


def _clean(record: Record, header: Header, frame: str | None, ledger: Ledger) -> None:
    """Bring the boxes into the image as a viewer shows it, put them in order, clip or drop them."""
    if record.boxes and header.orientation != 1 and frame is None:
        ledger.error(
            'exif',
            record.image,
            'EXIF turns it, and nothing tells whether its boxes were drawn before or after; pass --exif turned '
            "if the labelling tool showed it upright, or --exif raw (in a config: exif='turned')",
        )
    if record.boxes and 0 not in record.size and record.size not in (header.size, header.raw_size):
        ledger.error(
            'size',
            record.source,
            f'it gives {record.image} the size {record.size[0]}x{record.size[1]}, but the image is '
            f'{header.size[0]}x{header.size[1]}; restore the image that was labelled, or correct the size',
        )
    if not record.fractional and _has_fractions(record):
        message = f'the boxes of {record.image} are fractions, not pixels; multiply them by its width and height'
        ledger.error('bad-file', record.source, message)
    raw = frame == 'raw' and header.orientation != 1
    width, height = header.raw_size if raw else header.size
    kept: dict[tuple, Box] = {}
    repeats = 0
    for box in record.boxes:
        if fault := _fault_of(box.name):
            ledger.error('bad-file', record.source, fault)
            continue
        if record.fractional:
            x1, y1, x2, y2 = box.corners
            box.corners = x1 * width, y1 * height, x2 * width, y2 * height
        if _fit(box, width, height, record, ledger):
            key = class_key(box.name), box.corners, box.crowd
            if key in kept:
                repeats += 1
            else:
                kept[key] = _turn(box, header) if raw else box
    if repeats:
        ledger.warn(
            'repeated-box', record.source, f'it repeats {repeats} of the boxes of {record.image}; each counts once'
        )
    record.boxes, record.size, record.fractional = list(kept.values()), header.size, False
    record.thumbnail = header.thumbnail


def _fit(box: Box, width: int, height: int, record: Record, ledger: Ledger) -> bool:
    def report(kind: str, fate: str) -> None:
        corners = ', '.join(f'{value:g}' for value in box.corners)
        ledger.warn(kind, record.source, f'the {box.name!r} box ({corners}) of {record.image} {fate}')

    x1, y1, x2, y2 = box.corners
    if 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height:
        return True
    ordered = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
    left, top, right, bottom = max(ordered[0], 0), max(ordered[1], 0), min(ordered[2], width), min(ordered[3], height)
    if right <= left or bottom <= top:
        report('dropped-box', 'has no area on the image, and is dropped')
        return False
    if ordered != box.corners:
        report('inverted-box', 'has its corners swapped, and is put in order')
    # An overhang of up to half a pixel comes from rounding, and is clipped without a warning.
    if max(abs(a - b) for a, b in zip(ordered, (left, top, right, bottom), strict=True)) > 0.5:
        report('clipped-box', 'overhangs the image, and is clipped')
    box.corners = left, top, right, bottom
    return True


def _turn(box: Box, header: Header) -> Box:
    """Every EXIF orientation is a transposition or none, then a mirror in x or none, then one in y or none."""
    x1, y1, x2, y2 = box.corners
    width, height = header.size
    if header.orientation > 4:
        x1, y1, x2, y2 = y1, x1, y2, x2
    if header.orientation in (2, 3, 6, 7):
        x1, x2 = width - x2, width - x1
    if header.orientation in (3, 4, 7, 8):
        y1, y2 = height - y2, height - y1
    return Box(box.name, (x1, y1, x2, y2), box.difficult, box.crowd)  # Without the mask, which is not turned.
