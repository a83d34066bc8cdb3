"""A data set on disk: its format, splits, classes and problems."""

import gc
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from ..errors import UserError, suggestion
from ..paths import StrPath
from . import arranging, cleaning, governing, membership
from .files import Files, fold, parent, suffix
from .ledger import FORMATS, Ledger
from .merging import merge
from .naming import LABEL_FOLDERS
from .records import Problem, Record, class_key
from .survey import WHOLE_SET_SUFFIXES, Survey


def _root_of(data: StrPath, source: str) -> str:
    if os.path.isdir(source):
        return source
    if not os.path.isfile(source):
        raise UserError(f'{data} is not a folder or a file; give the folder that holds the images and their labels')
    if suffix(source) not in (*governing.SUFFIXES, *WHOLE_SET_SUFFIXES):
        kinds = 'a data.yaml, an obj.data, or a COCO JSON, CVAT XML or CSV file'
        raise UserError(f'{data} cannot govern a data set; give the folder, or {kinds}')
    folder = parent(source)  # Labels in annotations/ have their images beside that folder.
    return parent(folder) if fold(os.path.basename(folder)) in LABEL_FOLDERS else folder


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, and the collector would walk them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Folder:
    """Reads and cleans all of a data set.

    Args:
        data: A folder, or the file that governs it, which settles what is read.
        exif: ``'raw'`` or ``'turned'``: the frame that the boxes were drawn in. See docs/data.md.

    Attributes:
        source: The absolute path that opens the same data again.
        root: The folder that was given, or the one that the given file is about.
        parts: The images that each of its lists, label files or subfolders puts into a split.
        held_out: Whether the folder is not divided at all, so that ``'train'`` and ``'val'`` were made here.
        governing_files: Those that state the class names or list the splits.
        ledger: What became of each image and label file.
    """

    def __init__(self, data: StrPath, exif: str | None = None) -> None:
        self.source = os.path.abspath(os.path.expanduser(data))
        self.root = _root_of(data, self.source)
        if exif not in (*cleaning.FRAMES, None):
            raise UserError(f"exif must be 'raw' or 'turned', not {exif!r}")
        self.ledger, self._split_ledger = Ledger(), Ledger()
        with _without_garbage_collection():
            self._read(exif, self.ledger)

    def _read(self, exif: str | None, ledger: Ledger) -> None:
        files, given = Files(self.root), None if self.source == self.root else self.source
        if given:
            files.add(given)
        survey = Survey(files, given, ledger)
        if not survey.records:
            raise UserError(self._refusal(files.images))
        records, self.parts = membership.assign(files, survey.records, survey.parts, survey.governed, ledger)
        merged = merge(cleaning.clean_all(records, exif, ledger), ledger)
        self._stated = arranging.arrange(self.parts, merged, self.root, ledger)
        self.held_out = list(self._stated) == ['train']
        self._records = {image: merged[image] for part in self.parts for image in part.images if image in merged}
        used = {record.image: record for records in self._stated.values() for record in records}
        formats = Counter(record.format for record in used.values() if record.format)
        self.format = ' and '.join(name for name, _ in formats.most_common()) or survey.records[0].format
        self.governing_files = sorted(ledger.used)  # No image or label has been marked as used yet.
        ledger.used.update(used, (record.source for record in used.values()))
        ledger.used.update(record.source for record in records if record.split and record.image in used)
        membership.account_for_images(files, used, self.parts, survey.governed or bool(given), ledger)
        ledger.close([*files.images, *files.drawn, *survey.label_files])

    def _refusal(self, images: list[str]) -> str:
        """Why there is nothing to read."""
        if errors := [problem for problem in self.ledger.problems if problem.severity == 'error']:
            # A .txt file that is not valid YOLO may be in some format that is not supported.
            maybe_other = errors[0].kind == 'bad-file' and suffix(errors[0].file) == '.txt'
            return summarize(errors)[0] + (f' (the formats are {FORMATS})' if maybe_other else '')
        listed = [(problem.file, problem.message) for problem in self.ledger.problems] or [*self.ledger.unused.items()]
        if listed and FORMATS in listed[0][1]:
            return '{}: {}'.format(*listed[0])
        found = ' ({}: {})'.format(*listed[0]) if listed else ''
        held = f'{len(images)} images, such as {images[0]},' if images else 'no images'
        return f'{self.source} has {held} and no labels that can be read{found}; the formats are {FORMATS}'

    @cached_property
    def splits(self) -> arranging.Splits:
        """Records by ``'train'``, ``'val'`` and, if there is one, ``'test'``.

        Also by ``'trainval'``, where the folder lists that beside its own ``'train'`` and ``'val'``. The automatic
        split may decode every image, so it is made only when this is first asked for.
        """
        with _without_garbage_collection():
            return arranging.with_validation(self._stated, self.root, self._split_ledger)

    @property
    def roles(self) -> dict[str, str]:
        """The split for each of ``'train'``, ``'val'`` and ``'test'``."""
        return {'train': 'train', 'val': 'val', 'test': 'test' if 'test' in self._stated else 'val'}

    def select(self, split: str) -> list[Record]:
        """The records of a split, by its meaning, its own name in the folder, or ``'all'``."""
        if split in ('train', 'val') and self._stated:
            return self.splits[split]
        if split in self._stated:
            return self._stated[split]
        if split == 'all':
            return list(self._records.values())
        if own := [part.images for part in self.parts if fold(part.name) == fold(split)]:
            return [self._records[i] for i in dict.fromkeys(i for images in own for i in images) if i in self._records]
        if split == 'test' and self._stated:
            return self.splits['val']
        if split == 'trainval' and self._stated:
            both = self._stated['train'] + self._stated.get('val', [])
            return list({record.image: record for record in both}.values())
        known = sorted({*self.splits, *(part.name for part in self.parts if part.name), 'all'})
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
    def problems_of_files(self) -> list[Problem]:
        """All problems but those of the automatic split, which is not made for this. Errors first."""
        if self._stated:
            arranging.warn_of_flaws(self._stated, self.classes, self.root, self.ledger)
        return _errors_first(self.ledger.problems)

    @cached_property
    def problems(self) -> list[Problem]:
        """Errors first."""
        of_the_split = self._split_ledger.problems if self.splits else []
        return _errors_first(self.problems_of_files + of_the_split)

    def totals(self) -> str:
        """The ledger's totals, as one line."""
        where = f' `regionlets check {self.source}` lists the others.' if self.ledger.unused else ''
        return self.ledger.totals() + where

    def require_sound(self) -> None:
        if errors := [problem for problem in dict.fromkeys(self.ledger.problems) if problem.severity == 'error']:
            more = f' ({len(errors) - 1} more errors: run `regionlets check {self.source}`)' if errors[1:] else ''
            raise UserError(f'{errors[0].file}: {errors[0].message}{more}')


def _errors_first(problems: list[Problem]) -> list[Problem]:
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.severity)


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
