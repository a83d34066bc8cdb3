"""CSV with a header, as spreadsheets save it: one row a box."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from .files import stem
from .geometry import centred
from .ledger import Ledger
from .matching import Finder
from .naming import meaning
from .records import LARGEST_FRACTION, BadFile, Box, Corners, Record, number

_MOST_TITLE_ROWS = 20
# The headings of each column, the preferred first, without case, spaces and punctuation.
_HEADINGS = {
    'image': 'imagepath filepath path filename file imagefile imagefilename imagename image img imageid',
    'folder': 'folder directory dir imagefolder imagedir',
    'class': 'classname labelname categoryname class label category name classid',
    'split': 'split subset set',
    'xmin': 'xmin x1 left xtl bboxx',
    'ymin': 'ymin y1 top ytl bboxy',
    'xmax': 'xmax x2 right xbr',
    'ymax': 'ymax y2 bottom ybr',
    'x centre': 'xcenter xcentre centerx centrex cx',
    'y centre': 'ycenter ycentre centery centrey cy',
    'box width': 'bboxwidth boxwidth bboxw w',
    'box height': 'bboxheight boxheight bboxh h',
    'image width': 'imagewidth imgwidth',
    'image height': 'imageheight imgheight',
    'width': 'width',
    'height': 'height',
}
_CORNERS = 'xmin', 'ymin', 'xmax', 'ymax'
_BOX_FORMS = _CORNERS, ('xmin', 'ymin', 'box width', 'box height'), ('x centre', 'y centre', 'box width', 'box height')
_THOUSANDS = re.compile(r'-?[1-9]\d{0,2},\d{3}')

# What a spreadsheet takes for a formula, a date, or a number that it would write in another way. Apostrophes before it
# count too, so that adding one can always be undone.
_NOT_KEPT_AS_TEXT = re.compile(r"'*(\s*[=+\-@＝＋－＠].*|(?!(0|[1-9]\d{0,10})$)[(.$]?\d[\d.,:/%)eE +-]*)", re.DOTALL)


def as_text_cell(text: str) -> str:
    """``text`` with an apostrophe before it, if a spreadsheet would otherwise compute or change it."""
    return f"'{text}" if _NOT_KEPT_AS_TEXT.fullmatch(text) else text


def _text_of(cell: str) -> str:
    """Undoes `as_text_cell`."""
    return cell[1:] if cell.startswith("'") and _NOT_KEPT_AS_TEXT.fullmatch(cell) else cell


class Header(NamedTuple):
    delimiter: str
    line: int
    cells: list[str]
    columns: dict[str, int]


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=''), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise BadFile(f'line {reader.line_num} is not valid CSV ({error})') from error


def _plain(heading: str) -> str:
    return re.sub(r'\(.*?\)|[\W_]', '', heading[:100].lower())


def _columns(cells: list[str]) -> dict[str, int]:
    plain = [_plain(cell) for cell in cells]
    columns = {}
    for column, headings in _HEADINGS.items():
        if heading := next((heading for heading in headings.split() if heading in plain), None):
            columns[column] = plain.index(heading)
    for side in ('width', 'height'):  # A bare "width" is the image's, unless the box needs it.
        if side in columns:
            whose = 'image' if 'xmax' in columns or f'box {side}' in columns else 'box'
            columns.setdefault(f'{whose} {side}', columns[side])
    return columns


def find_header(text: str) -> Header | None:
    """The first row that has the headings of a box, or None for a table of something else."""
    for delimiter in ',;\t|':
        for line, cells in islice(_rows(text[:100_000], delimiter), _MOST_TITLE_ROWS):
            columns = _columns(cells)
            if columns.keys() & {'xmin', 'x centre'} or ('image' in columns and {'x', 'y'} <= {*map(_plain, cells)}):
                return Header(delimiter, line, cells, columns)
    return None


def _box_form(header: Header) -> tuple[str, ...]:
    form = next((form for form in _BOX_FORMS if header.columns.keys() >= set(form)), None)
    if form is None:  # Bare x and y may be a corner or the centre.
        raise BadFile(f'line {header.line} does not say where the boxes are; name the columns xmin, ymin, xmax, ymax')
    for column, heading in (('image', 'filename'), ('class', 'class')):
        if column not in header.columns:
            raise BadFile(f'line {header.line} has no heading for the {column}; name that column {heading}')
    plain = [_plain(cell) for cell in header.cells]
    for column in ('image', 'class', *form):
        if plain.count(plain[index := header.columns[column]]) > 1:
            raise BadFile(f'line {header.line} has two columns named {header.cells[index]!r}; remove one')
    return form


def _number(cell: str, column: str, line: int, decimal_comma: bool) -> float:
    if ',' in cell:
        if not decimal_comma and _THOUSANDS.fullmatch(cell):
            raise BadFile(f'{column} on line {line} is {cell!r}, which can be read in two ways; write 1234 or 1.234')
        cell = cell.replace(',', '.') if '.' not in cell and cell.count(',') == 1 else cell
    return number(cell, f'{column} on line {line}')


def _corners(form: tuple[str, ...], a: float, b: float, c: float, d: float) -> Corners:
    if form == _CORNERS:
        return a, b, c, d
    return (a, b, a + c, b + d) if form[0] == 'xmin' else centred(a, b, c / 2, d / 2)


def _needs_folders(text: str, header: Header) -> bool:
    """Whether a column of folders tells like-named images apart. Otherwise it is often out of date, and is not read."""
    if 'folder' not in header.columns:
        return False
    image, folder = header.columns['image'], header.columns['folder']
    rows = (cells for _, cells in _rows(text, header.delimiter) if len(cells) > max(image, folder))
    pairs = {(cells[image], cells[folder]) for cells in rows}
    return len(pairs) > len(dict(pairs))


def read(path: str, text: str, header: Header, finder: Finder, ledger: Ledger) -> list[Record]:
    form, columns = _box_form(header), header.columns
    sides = [side for side in ('image width', 'image height') if side in columns]
    numeric, needed = [columns[name] for name in form], max(columns[name] for name in (*form, 'class', 'image')) + 1
    decimal_comma = ',' in text and any(
        ',' in cell and not _THOUSANDS.fullmatch(cell)
        for line, cells in _rows(text, header.delimiter)
        for cell in (cells[index] for index in numeric if line > header.line and index < len(cells))
    )
    needs_folders = _needs_folders(text, header)
    by_split: dict[str, dict[str, Record]] = defaultdict(dict)
    for line, cells in _rows(text, header.delimiter):
        if line <= header.line or cells == header.cells:  # Tables that were joined repeat their header.
            continue
        if any(cells[len(header.cells) :]) or (len(cells) < needed and any(cells[1:])):
            raise BadFile(f'line {line} has {len(cells)} cells, and the header has {len(header.cells)}')
        cells += [''] * (len(header.cells) - len(cells))
        if not (written := cells[columns['image']]):
            raise BadFile(f'line {line} names no image; fill in the column {header.cells[columns["image"]]!r}')
        split = cells[columns['split']] if 'split' in columns else stem(path)
        if needs_folders and cells[columns['folder']]:
            written = f'{cells[columns["folder"]]}/{written}'
        if (record := by_split[split].get(written)) is None:
            record = by_split[split][written] = Record('', path, format='CSV', split=split if meaning(split) else '')
        if len(sides) == 2 and all(cells[columns[side]] for side in sides):
            width, height = (round(_number(cells[columns[side]], side, line, decimal_comma)) for side in sides)
            if record.size not in ((0, 0), (width, height)):
                raise BadFile(f'line {line} gives {written[:200]!r} a second size; give each image a name of its own')
            record.size = width, height
        name = _text_of(cells[columns['class']])
        if name or any(cells[index] for index in numeric):  # Or else the row lists an image without objects.
            if not name:
                raise BadFile(f'line {line} has a box without a class name')
            values = [_number(cells[columns[column]], column, line, decimal_comma) for column in form]
            record.boxes.append(Box(name, _corners(form, *values)))
    if not by_split:
        ledger.set_aside('ignored', path, 'it has a header and no rows')
    elif not text[-1].isspace():
        ledger.warn('unended', path, 'its last row has no line end; if the file was cut short, restore it')
    records = [record for group in by_split.values() for record in group.values()]
    fractional = all(max(box.corners) <= LARGEST_FRACTION for record in records for box in record.boxes)
    for split, group in by_split.items():
        images = finder.named(group, path, split)
        for written, record in group.items():
            record.image, record.fractional = images.get(written, ''), fractional
    return [record for record in records if record.image]
