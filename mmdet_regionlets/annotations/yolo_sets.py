"""From YOLO's text files to records: which image each labels, which names it takes, which split it is in."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

from . import yolo
from .class_names import NameFiles, Names
from .files import Files, ancestors, as_on_disk, fold, parent, read_lines, stem
from .governing import Governor
from .ledger import Ledger
from .matching import Finder
from .records import Part, Record


class Governed(NamedTuple):
    """What the governing files state."""

    parts: list[Part]
    governors: dict[str, Governor]
    """By image."""


def _label_folders(folder: str, darknet: bool) -> list[str]:
    """Where the labels of the images in ``folder`` are, in the order in which the program looks."""
    patterns = (rf'(?is)^(.*)/{name}(?=/|$)' for name in ('images', 'JPEGImages'))
    mirrors = [as_on_disk(re.sub(pattern, r'\1/labels', folder)) for pattern in patterns]
    return list(dict.fromkeys([mirrors[1], folder, mirrors[0]] if darknet else [mirrors[0], folder]))


def include_stated(governor: Governor, files: Files, ledger: Ledger) -> None:
    """Add to ``files`` what a governing file points to outside the folder."""
    for _, entry in governor.entries:
        folders = {entry}
        if os.path.isfile(entry):
            files.add(entry)
            with ledger.reading(entry):
                written = {line.replace('\\', '/').rpartition('/')[0] for line in read_lines(entry)}
                starts = (parent(entry), governor.base)
                choices = ([os.path.normpath(os.path.join(start, folder)) for start in starts] for folder in written)
                folders = {next(filter(os.path.isdir, paths), paths[0]) for paths in choices}
        for folder in sorted(folders):
            for each in (folder, *_label_folders(folder, governor.is_darknet)):
                files.include(each)


def _parts(governor: Governor, images: list[str], finder: Finder, ledger: Ledger) -> list[Part]:
    """``images`` are all images, sorted."""
    parts = []
    for split, entry in governor.entries:
        found = []
        if os.path.isdir(entry):  # With all its subfolders. '0' is the character after '/'.
            found = images[bisect_left(images, f'{entry}/') : bisect_left(images, f'{entry}0')]
        else:
            with ledger.reading(entry):
                found = list(finder.named(read_lines(entry), entry).values())
            ledger.used.add(entry)
        if not found:
            report = ledger.warn if split == 'test' else ledger.error
            report('missing-path', governor.path, f'{split}: {entry} leads to no image')
        parts.append(Part(split, entry if os.path.isfile(entry) else governor.path, found))
    return parts


def _reading(governor: Governor, parts: list[Part]) -> tuple:
    splits = {(part.name, image) for part in parts for image in part.images}
    return governor.names, governor.pose_values, splits


def govern(governors: list[Governor], files: Files, finder: Finder, ledger: Ledger) -> Governed:
    """Several governing files may each have images of their own. Those that share a folder or images must agree."""
    governed, images = Governed([], {}), sorted(files.images)
    readings: dict[str, tuple] = {}
    by_folder: dict[str, Governor] = {}
    for governor in governors:
        for severity, message in governor.faults:
            (ledger.error if severity == 'error' else ledger.warn)('missing-path', governor.path, message)
        parts = _parts(governor, images, finder, ledger)
        readings[governor.path] = _reading(governor, parts)
        shared = (governed.governors.get(image) for part in parts for image in part.images)
        rival = next(filter(None, shared), None) or by_folder.get(parent(governor.path))
        if rival is None:
            by_folder[parent(governor.path)] = governor
            governed.parts.extend(parts)
            governed.governors.update((image, governor) for part in parts for image in part.images)
            ledger.used.update(filter(None, (governor.path, governor.names_file)))
        elif readings[rival.path] == readings[governor.path]:
            ledger.pass_over(governor.path, f'it says what {rival.path} says')
        else:
            what = 'class names' if rival.names != governor.names else 'splits'
            fix = 'remove one, or give the right file itself as the data'
            ledger.error('two-readings', governor.path, f'it and {rival.path} state different {what}; {fix}')
    return governed


def _pair_governed(governed: Governed, texts: dict[str, str], ledger: Ledger) -> tuple[dict[str, str], set[str]]:
    """The image of each label that Ultralytics or Darknet would read, and the folders that they look in."""
    by_name = {(parent(label), fold(stem(label))): label for label in texts}
    folders: dict[str, list[str]] = {}
    images: dict[str, str] = {}
    for image, governor in governed.governors.items():
        if (folder := parent(image)) not in folders:
            folders[folder] = _label_folders(folder, governor.is_darknet)
        name = fold(stem(image))
        label = next((by_name[each, name] for each in folders[folder] if (each, name) in by_name), None)
        if label and (other := images.setdefault(label, image)) != image:
            ledger.error('missing-image', label, f'its image could be {other} or {image}; rename or remove one')
    return images, {each for some in folders.values() for each in some}


def _names_of(
    label: str, governor: Governor | None, name_files: NameFiles, settled: bool, ledger: Ledger
) -> Names | None:
    if governor is None or not governor.names:
        return name_files.governing(label)
    names = Names(governor.names_file or governor.path, governor.names, governor.pose_values)
    for other in [] if settled or governor.is_darknet else name_files.nearest(parent(label)):
        if other.reorders(names):
            fix = f'remove one, or give {governor.path} itself as the data'
            ledger.error('two-readings', other.source, f'it and {names.source} number the classes differently; {fix}')
        elif other.contradicts(names):
            ledger.set_aside('ignored', other.source, f'{names.source} gives the classes other names')
    return names


def _warn_of_cuts(texts: dict[str, str], ledger: Ledger) -> None:
    """A number that was cut short is still a number, so the missing end of the line is the only sign."""
    unended = [label for label, text in texts.items() if text and not text[-1].isspace()]
    if 2 * len(unended) < sum(map(bool, texts.values())):
        for label in unended:
            ledger.warn('unended', label, 'unlike the other label files it ends within a line; it may be cut short')


def read(
    texts: dict[str, str], governed: Governed, name_files: NameFiles, settled: bool, finder: Finder, ledger: Ledger
) -> list[Record]:
    """The records of the label files in ``texts``. ``settled`` says that the user chose the governing file."""
    images, searched = _pair_governed(governed, texts, ledger)
    others = [label for label in texts if label not in images]
    if images:
        for label in others:
            if not searched.isdisjoint(ancestors(parent(label))) and not finder.has_image_at(label):
                ledger.error('missing-image', label, 'its image is not in the folder; add it, or remove its labels')
            else:
                ledger.set_aside('unlisted', label, 'the governing file leads to no image that it labels')
    else:
        images = finder.beside(dict.fromkeys(others, ''))
    records, doubts = [], defaultdict(list)
    names: dict[tuple[str, str], Names | None] = {}
    for label, image in images.items():
        governor = governed.governors.get(image)
        if (key := (parent(label), governor.path if governor else '')) not in names:
            names[key] = _names_of(label, governor, name_files, settled, ledger)
        with ledger.reading(label):
            record, maybe_keypoints = yolo.read(label, texts[label], names[key])
            # Ultralytics turns every image as EXIF says.
            record.image, record.upright = image, governor is not None and not governor.is_darknet
            records.append(record)
            for doubt in maybe_keypoints:
                doubts[doubt].append(label)
    if doubts[True] and not doubts[False]:
        message = 'its rows seem to hold keypoints, as do all others; state their kpt_shape in data.yaml'
        ledger.error('bad-file', doubts[True][0], message)
    _warn_of_cuts({label: texts[label] for label in images}, ledger)
    return records
