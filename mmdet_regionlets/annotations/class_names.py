"""Which file names the classes of a YOLO label."""

import os
from collections import defaultdict
from typing import NamedTuple

from .files import ancestors, fold, is_inside, parent, suffix
from .ledger import Ledger
from .records import class_key


class Names(NamedTuple):
    source: str
    by_index: dict[int, str]
    pose_values: int = 0

    def contradicts(self, other: 'Names') -> bool:
        """A list that only goes on where the other ends does not."""
        shared = self.by_index.keys() & other.by_index.keys()
        return any(class_key(self.by_index[index]) != class_key(other.by_index[index]) for index in shared)

    def reorders(self, other: 'Names') -> bool:
        """Whether the two give one name different numbers."""
        indexes = {class_key(name): index for index, name in self.by_index.items()}
        return self.contradicts(other) and any(
            indexes.get(class_key(name), index) != index for index, name in other.by_index.items()
        )


def listed_names(path: str, lines: dict[int, str], labels: dict[str, str]) -> Names:
    """Blank ``lines`` take up no number if a label below the list, of the texts in ``labels``, uses one of them."""
    if blanks := {str(index) for index, name in lines.items() if not name}:
        texts = [text for label, text in labels.items() if is_inside(label, parent(path))] or labels.values()
        if any(not blanks.isdisjoint(row.split()[:1]) for text in texts for row in text.splitlines()):
            lines = dict(enumerate(filter(None, lines.values())))
    return Names(path, lines)


def is_names_file(path: str) -> bool:
    return suffix(path) == '.names' or fold(os.path.basename(path)) in ('classes.txt', 'labels.txt', '_darknet.labels')


class NameFiles:
    """The lists of names that no governing file points to. The nearest one above a label counts.

    LabelImg writes one into each folder, each in its own order.
    """

    def __init__(self, lists: list[Names], ledger: Ledger) -> None:
        self._all, self._ledger = lists, ledger
        self._by_folder: dict[str, list[Names]] = defaultdict(list)
        for names in lists:
            self._by_folder[parent(names.source)].append(names)

    def nearest(self, folder: str) -> list[Names]:
        return next((self._by_folder[above] for above in ancestors(folder) if above in self._by_folder), [])

    def governing(self, label: str) -> Names | None:
        """The names for ``label`` and the other files of its folder."""
        rivals = (nearest := self.nearest(parent(label))) or self._all
        if not rivals:
            self._ledger.warn('no-names', label, 'no data.yaml or classes.txt names its classes, so their numbers do')
            return None
        chosen = max(rivals, key=lambda names: (names.pose_values, len(names.by_index)))
        if other := next((other for other in rivals if other.contradicts(chosen)), None):
            message = f'it and {chosen.source} name the classes of {parent(label)} differently; remove one of the two'
            self._ledger.error('two-readings', other.source, message)
        elif not nearest:
            self._ledger.warn('no-names', label, f'no file above it names its classes, so {chosen.source} does')
        self._ledger.used.update(names.source for names in rivals)
        return chosen
