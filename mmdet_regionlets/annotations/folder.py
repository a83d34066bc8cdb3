"""A data set on disk: its format, splits, classes and problems."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from ..errors import UserError, suggestion
from ..paths import StrPath, digest
from . import cleaning, coco, voc, yolo
from .files import Files
from .images import Header
from .records import Part, Problem, Problems, Record, class_key
from .splits import hold_out, meaning

_READERS = {'COCO': coco.find_parts, 'VOC': voc.find_parts, 'YOLO': yolo.find_parts}


class Folder:
    """Reads and cleans all of a folder.

    Args:
        exif: ``'raw'`` or ``'turned'``, for images whose stored size does not tell; see docs/data.md.

    Attributes:
        splits: Records by ``'train'``, ``'val'``, ``'trainval'`` and ``'test'``.
        held_out: Whether the folder had nothing to validate on, so that ``'val'`` was set aside here.
    """

    def __init__(self, data: StrPath, exif: str | None = None) -> None:
        self.source = os.path.abspath(os.path.expanduser(data))
        self.root = os.path.dirname(self.source) if os.path.isfile(self.source) else self.source
        if not os.path.isdir(self.root):
            raise UserError(f'{data} is not a folder; give the folder that holds the images and their labels')
        if exif not in (*cleaning.FRAMES, None):
            raise UserError(f"exif must be 'raw' or 'turned', not {exif!r}")
        self._problems = Problems()
        self.format, parts = self._find_parts()
        self._parts = self._read(parts, exif)
        self.splits, self.held_out = self._arrange()

    def _find_parts(self) -> tuple[str, list[Part]]:
        files, failures = Files(self.root), Problems()
        for name, find_parts in _READERS.items():
            self._problems = Problems()
            if parts := find_parts(files, self._problems):
                self._problems += [problem for problem in failures if problem.kind == 'ignored']
                return name, parts
            failures += self._problems
        if failures:
            raise UserError(summarize(failures)[0])
        raise UserError(
            f'{self.root} has {len(files.images)} images and no labels that can be read; '
            'export them as Pascal VOC XML, COCO JSON or YOLO text'
        )

    def _read(self, parts: list[Part], exif: str | None) -> list[tuple[str, list[Record]]]:
        headers: dict[str, Header | None] = {}
        read = [(part.name, cleaning.inspect(part.read(), self._problems, headers)) for part in parts]
        pairs = [pair for _, group in read for pair in group]
        votes = {cleaning.stored_frame(*pair) for pair in pairs} - {None}
        usual = exif or (votes.pop() if len(votes) == 1 else None)
        for record, header in pairs:
            cleaning.clean(record, header, usual, self._problems)
        return [(name, [record for record, _ in group]) for name, group in read]

    def _arrange(self) -> tuple[dict[str, list[Record]], bool]:
        found: dict[str, dict[str, Record]] = defaultdict(dict)
        for name, records in self._parts:
            if not any(record.boxes for record in records):
                if name and records:
                    self._problems.warn('ignored', self.root, f'the split {name!r} has no objects, so it is not used')
                continue
            for record in records:
                if (first := found[meaning(name)].setdefault(record.image, record)).boxes != record.boxes:
                    message = f'{first.source} labels {record.image} differently; keep one of the two'
                    self._problems.error('labelled-twice', record.source, message)
        unnamed = found.pop('', {})
        rest = {image: record for image, record in unnamed.items() if not any(image in s for s in found.values())}
        if rest and found.keys() & {'train', 'trainval'}:
            for image in rest:
                self._problems.warn('unlisted', image, 'it is in no split, so it is not used')
        elif rest:
            found['train'] = rest
        splits = {name: list(records.values()) for name, records in found.items()}
        if not splits:
            if not any(problem.severity == 'error' for problem in self._problems):
                self._problems.error('empty', self.root, 'it has no labelled object')
            return {}, False
        if (
            splits.keys() & {'train', 'trainval'}
            and splits.keys() & {'val', 'test'}
            and splits.keys() != {'trainval', 'val'}
        ):
            return splits, False
        if splits.keys() == {'val', 'test'}:
            return {'train': splits['val'], 'test': splits['test']}, False
        everything = list({record.image: record for records in splits.values() for record in records}.values())
        train, val = hold_out(everything, self.root)
        message = (
            f'it has no pair of training and validation splits, so {len(val)} of {len(everything)} images are held out'
        )
        self._problems.warn('held-out', self.root, message)
        return {'train': train, 'val': val}, True

    @property
    def roles(self) -> dict[str, str]:
        """The split for each of ``'train'``, ``'val'`` and ``'test'``. As in VOC, trainval goes with test."""
        if {'trainval', 'test'} <= self.splits.keys():
            return {'train': 'trainval', 'val': 'test', 'test': 'test'}
        val = 'val' if 'val' in self.splits else 'test'
        return {'train': 'train', 'val': val, 'test': 'test' if 'test' in self.splits else val}

    def select(self, split: str) -> list[Record]:
        """The records of a split, by its meaning, its own name in the folder, or ``'all'``."""
        if split in self.splits:
            return self.splits[split]
        if own := [records for name, records in self._parts if split == 'all' or name.casefold() == split.casefold()]:
            return list({record.image: record for records in own for record in records}.values())
        if self.roles.get(split) in self.splits:
            return self.splits[self.roles[split]]
        known = sorted({*self.splits, *(name for name, _ in self._parts if name), 'all'})
        raise UserError(f'{self.root} has no split {split!r}{suggestion(split, known)}; it has {", ".join(known)}')

    @cached_property
    def classes(self) -> list[str]:
        """The names that objects have, in alphabetical order, each in its most frequent spelling."""
        spellings = Counter(box.name.strip() for record in self.select('all') for box in record.boxes)
        names: dict[str, str] = {}
        for name in sorted(spellings, key=lambda name: (-spellings[name], name)):
            names.setdefault(class_key(name), name)
        return [names[key] for key in sorted(names)]

    @cached_property
    def fingerprint(self) -> str:
        """Recognises the same images in another place."""
        names = sorted(record.image[len(self.root) :] for record in self.select('all'))
        return hashlib.sha256(os.fsencode('\n'.join(names))).hexdigest()[:16]

    @cached_property
    def problems(self) -> list[Problem]:
        """Errors first."""
        if self.splits:
            train, val = (self.select(self.roles[role]) for role in ('train', 'val'))
            for image, twin in _shared_images(train, val):
                same = 'it is' if image == twin else f'it is a copy of {twin}, so it is'
                self._problems.warn('leak', image, f'{same} in both training and validation, which inflates mAP')
            trained = {class_key(box.name) for record in train for box in record.boxes}
            for name in self.classes:
                if class_key(name) not in trained:
                    self._problems.warn('untrained-class', self.root, f'no training image holds a {name!r}')
        return sorted(dict.fromkeys(self._problems), key=lambda problem: problem.severity)

    def totals(self) -> str:
        """How many files are used, as one line."""
        return f'{len(self.select("all"))} images are used.'

    def require_sound(self) -> None:
        if errors := [problem for problem in self.problems if problem.severity == 'error']:
            more = f' ({len(errors) - 1} more errors: run `regionlets check {self.root}`)' if errors[1:] else ''
            raise UserError(f'{errors[0].file}: {errors[0].message}{more}')


def _shared_images(train: list[Record], val: list[Record]) -> Iterator[tuple[str, str]]:
    """(validation image, training image) with the same bytes. Only files of equal length are read."""
    lengths = {record.image: os.path.getsize(record.image) for record in (*train, *val)}
    common = {lengths[record.image] for record in train} & {lengths[record.image] for record in val}
    trained = {digest(record.image): record.image for record in train if lengths[record.image] in common}
    for record in val:
        if lengths[record.image] in common and (twin := trained.get(digest(record.image))):
            yield record.image, twin


def summarize(problems: list[Problem]) -> list[str]:
    """One line for each kind of problem, with its count and its first files."""
    kinds = defaultdict(list)
    for problem in problems:
        kinds[problem.kind].append(problem)
    lines = []
    for kind, (first, *others) in kinds.items():
        files = list(dict.fromkeys(os.path.basename(other.file) for other in others))
        listed = ', '.join(files[:3] + ['...'] * (len(files) > 3))
        lines.append(f'{first.file}: {first.message}' + (f' [{len(others)} more {kind}: {listed}]' if others else ''))
    return lines


_opened: dict[tuple[str, str | None], Folder] | None = None


@contextmanager
def reusing_folders() -> Iterator[None]:
    """Within this, `open_folder` reads each folder once. Outside, it always sees the files as they are."""
    global _opened
    outer = _opened
    _opened = {} if outer is None else outer
    try:
        yield
    finally:
        _opened = outer


def open_folder(data: StrPath, exif: str | None = None) -> Folder:
    if _opened is None:
        return Folder(data, exif)
    if (key := (os.path.abspath(data), exif)) not in _opened:
        _opened[key] = Folder(data, exif)
    return _opened[key]
