"""HTML from pieces. Any string is escaped unless it is `Markup`, so a class or file name can only be text."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

_LONGEST_NAME = 80


class Markup(str):
    """HTML that this package wrote."""


def joined(pieces: Iterable[Any]) -> Markup:
    return Markup(''.join(piece if isinstance(piece, Markup) else html.escape(str(piece)) for piece in pieces))


def tag(element: str, *children: Any, **attributes: Any) -> Markup:
    """``class_`` is written as ``class``, and ``aria_label`` as ``aria-label``."""
    texts = {name.rstrip('_').replace('_', '-'): html.escape(str(value)) for name, value in attributes.items()}
    opening = ''.join(f' {name}="{text}"' for name, text in texts.items())
    return Markup(f'<{element}{opening}>{joined(children)}</{element}>')


def name_of(text: str) -> Markup:
    """A user's name for something. If it is written from right to left, its neighbours stay in their places."""
    half = _LONGEST_NAME // 2
    return tag('bdi', text if len(text) <= _LONGEST_NAME else f'{text[:half]}…{text[1 - half :]}')


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]], class_: str = '') -> Markup:
    head = tag('thead', tag('tr', *(tag('th', cell) for cell in header)))
    body = tag('tbody', *(tag('tr', *(tag('td', cell) for cell in row)) for row in rows))
    return tag('div', tag('table', head, body, class_=class_), class_='scrolls')
