"""From records as they were stored to records that match their images. Shared by all formats."""

import re

from .files import reporting
from .images import Header, read_header
from .records import Box, Problems, Record

FRAMES = ('raw', 'turned')
_CONTROL = re.compile(r'[\x00-\x1f\x7f-\x9f]')


def stored_frame(record: Record, header: Header) -> str | None:
    """Whether the boxes lie in the stored pixels or in the image as shown, where the stored size tells."""
    if header.size == header.raw_size or record.size not in (header.size, header.raw_size):
        return None
    return 'turned' if record.size == header.size else 'raw'


def inspect(
    records: list[Record], problems: Problems, headers: dict[str, Header | None]
) -> list[tuple[Record, Header]]:
    """The records whose images can be read, each with its header. ``headers`` keeps those already read."""
    pairs = []
    for record in records:
        if record.image not in headers:
            headers[record.image] = None
            with reporting(problems, record.image):
                headers[record.image] = read_header(record.image)
        if header := headers[record.image]:
            pairs.append((record, header))
    return pairs


def is_undecided(record: Record, header: Header) -> bool:
    return bool(record.boxes) and header.orientation != 1 and stored_frame(record, header) is None


def clean(record: Record, header: Header, usual_frame: str | None, problems: Problems) -> None:
    """Bring the boxes into the image as a viewer shows it, put them in order, clip or drop them."""
    frame = stored_frame(record, header) or usual_frame
    if is_undecided(record, header) and frame is None:
        problems.error(
            'exif',
            record.image,
            'EXIF turns it, and nothing tells whether its boxes were drawn before or after; pass --exif turned '
            "if the labelling tool showed it upright, or --exif raw (in a config: exif='turned')",
        )
    if record.boxes and 0 not in record.size and record.size not in (header.size, header.raw_size):
        problems.error(
            'size',
            record.source,
            f'it gives {record.image} the size {record.size[0]}x{record.size[1]}, but the image is '
            f'{header.size[0]}x{header.size[1]}; restore the image that was labelled, or correct the size',
        )
    raw = frame == 'raw' and header.orientation != 1
    width, height = header.raw_size if raw else header.size
    kept = []
    for box in record.boxes:
        if _CONTROL.search(box.name.strip()):
            problems.error('bad-file', record.source, f'the class name {box.name[:80]!r} holds a control character')
        if record.fractional:
            x1, y1, x2, y2 = box.corners
            box.corners = x1 * width, y1 * height, x2 * width, y2 * height
        if _fit(box, width, height, record, problems):
            kept.append(_turn(box, header) if raw else box)
    record.boxes, record.size, record.fractional = kept, header.size, False


def _fit(box: Box, width: int, height: int, record: Record, problems: Problems) -> bool:
    def report(kind: str, fate: str) -> None:
        corners = ', '.join(f'{value:g}' for value in box.corners)
        problems.warn(kind, record.source, f'the {box.name!r} box ({corners}) of {record.image} {fate}')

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
    if max(abs(a - b) for a, b in zip(ordered, (left, top, right, bottom), strict=True)) > 0.5:  # Not mere rounding.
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
