"""The tables in the READMEs, generated from the zoo's index."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .index import Entry, read_zoo
from .results import regenerated_metafiles

_BLOCK = re.compile(r'(<!-- zoo:(.*?) -->\n).*?(<!-- /zoo -->)', re.DOTALL)
_TITLES = {'regionlets': 'Deep Regionlets', 'decouple': 'Decouple ROI pooling'}


def _figures(metrics: dict[str, Any]) -> str:
    return ', '.join(f'{key.replace("_", " ")} {value}' for key, value in metrics.items())


def _measured(entry: Entry) -> str:
    return '; '.join(f'{_figures(item["Metrics"])} ({item["Protocol"]})' for item in entry.measured) or 'not trained'


def _link(entry: Entry, readme: Path) -> str:
    return f'[{entry.name}]({Path(os.path.relpath(entry.config, readme.parent)).as_posix()})'


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return ''.join(f'| {" | ".join(row)} |\n' for row in (header, ['---'] * len(header), *rows))


def _render(entries: list[Entry], selection: list[str], readme: Path) -> str:
    """With no ``selection`` of row ids or their prefixes, all configs of the README's folder."""
    if not selection:
        entries = [entry for entry in entries if Path(entry.config).parent == readme.parent]
    if not any(entry.rows for entry in entries):
        return markdown(['config', 'measured'], [[_link(entry, readme), _measured(entry)] for entry in entries])
    pairs = [(row, entry) for entry in entries for row in entry.rows if row['Id'].startswith(tuple(selection) or '')]
    tables: dict[str, list[list[str]]] = {}
    for row, entry in sorted(pairs, key=lambda pair: pair[0]['Order']):
        report, number, _ = row['Id'].split('/')
        method = row['Method'] + (f'. {row["Note"]}' if 'Note' in row else '')
        cells = [method, _figures(row['Published']), _measured(entry), _link(entry, readme)]
        tables.setdefault(f'{_TITLES[report]}, table {number}', []).append(cells)
    header = ['published', 'measured here', 'config']
    return '\n'.join(markdown([title, *header], rows) for title, rows in tables.items())


def regenerated(root: Path) -> Iterator[tuple[Path, str]]:
    """Each metafile and README of a checkout, with the text that it should have."""
    yield from regenerated_metafiles(root)
    entries = read_zoo(root)
    for readme in (root / 'README.md', *sorted(root.glob('configs/*/README.md'))):

        def fill(block: re.Match[str], readme: Path = readme) -> str:
            return block[1] + _render(entries, block[2].split(), readme) + block[3]

        yield readme, _BLOCK.sub(fill, readme.read_text(encoding='utf-8'))
