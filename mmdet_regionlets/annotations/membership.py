"""Which split each image is in, and what becomes of the images that no file labels."""

import filecmp
import os
import re
from collections import defaultdict

from . import naming
from .files import Files, ancestors, fold, parent, stem
from .ledger import Ledger
from .records import Part, Record

_PER_IMAGE = ('VOC', 'YOLO', 'labelme')  # Their tools write no file for an image without objects.
_COPY_MARK = re.compile(r'^copy of |( - copy| copy)?( ?\(\d+\)| \d+)?$')  # What file managers add to a name.


def _split_top(files: Files, folder: str) -> str | None:
    """The folder at or above ``folder`` that names its split."""
    name = naming.split_folder(files.relative(folder))
    return next(above for above in ancestors(folder) if above.endswith(f'/{name}')) if name else None


def _negatives(files: Files, records: list[Record]) -> list[str]:
    """The unlabelled images that are there as examples without objects. Masks and previews are not."""
    labelled = {record.image for record in records}
    if not (unlabelled := [image for image in files.images if image not in labelled]):
        return []
    names = {(parent(image), fold(stem(image))) for image in labelled}
    homes = {parent(record.image) for record in records if record.format in _PER_IMAGE}
    tops = {_split_top(files, folder) for folder in homes} - {None}
    labelled_folders = {folder for folder, _ in names}

    def is_negative(image: str) -> bool:
        folder, name = parent(image), fold(stem(image)).removesuffix('_mask')
        if folder in homes:
            return (folder, name) not in names
        if folder in labelled_folders or naming.holds_masks(relative := files.relative(folder)):
            return False
        return naming.holds_backgrounds(relative) or (
            _split_top(files, folder) in tops
            and any(above in homes for above in ancestors(folder))
            and (parent(folder), name) not in names
        )

    return list(filter(is_negative, unlabelled))


def _without_copies(negatives: list[str], records: list[Record], ledger: Ledger) -> list[str]:
    """``a - Copy.jpg`` has no label file, but it shows the objects of ``a.jpg``."""
    originals = {(parent(r.image), fold(stem(r.image))): r.image for r in records if r.boxes} if negatives else {}
    kept = []
    for image in negatives:
        original = originals.get((parent(image), _COPY_MARK.sub('', fold(stem(image)))), '')
        if os.path.isfile(original) and os.path.isfile(image) and filecmp.cmp(original, image, shallow=False):
            ledger.set_aside('unlabelled', image, f'it is a copy of {original} without its labels')
        else:
            kept.append(image)
    return kept


def _inferred_parts(files: Files, records: list[Record], stated: list[Part]) -> list[Part]:
    """For images in no list: the split that their label file states, or else the one that their folder names."""
    listed = {image for part in stated for image in part.images}
    listed_folders = set(map(parent, listed))
    splits: dict[str, str] = {}
    folders = {parent(path) for record in records for path in (record.image, record.source)}
    series = naming.split_series({name for folder in folders for name in files.relative(folder).split('/')})

    def by_folder(path: str) -> str:
        if (folder := parent(path)) not in splits:
            relative = files.relative(folder)
            name = naming.split_folder(relative) or next(filter(series.__contains__, relative.split('/')), '')
            splits[folder] = '' if folder in listed_folders else name
        return splits[folder]

    groups: dict[str, Part] = {}
    for record in records:
        if record.image not in listed:
            first, second = (record.image, record.source)[:: 1 if record.format in _PER_IMAGE else -1]
            name = record.split or by_folder(first) or by_folder(second)
            by_series = name in series and not (record.split or naming.split_folder(name))
            groups.setdefault(name, Part(name, record.source, [], by_series)).images.append(record.image)
    return list(groups.values())


def _place_the_rest(files: Files, parts: list[Part]) -> list[Part]:
    """Images in no split are for training, unless the folder says which are. Backgrounds are in either case."""
    named = [part for part in parts if part.name]
    placed = {image for part in named for image in part.images}
    training = [part.name for part in named if naming.is_for_training(part.name)]
    is_stated = any('default' not in name.lower() for name in training)
    rest = [
        image
        for part in parts
        for image in part.images
        if image not in placed and (not is_stated or naming.holds_backgrounds(files.relative(parent(image))))
    ]
    return [*named, Part(training[0] if training else '', files.root, rest)] if rest else named


def _in_no_split(stated: list[Part]) -> str:
    sources = list(dict.fromkeys(part.source for part in stated))
    return 'it is in no split' + (f' of {", ".join(sources[:4])}' if sources else '')


def assign(
    files: Files, records: list[Record], stated: list[Part], governed: bool, ledger: Ledger
) -> tuple[list[Record], list[Part]]:
    """The records to use, with one more for each image without objects, and the parts that they are in."""
    labelled = {record.image for record in records}
    listed = dict.fromkeys(image for part in stated for image in part.images)
    negatives = [image for image in listed if image not in labelled]
    negatives += [] if governed else [image for image in _negatives(files, records) if image not in listed]
    negatives = _without_copies(negatives, records, ledger)
    records = records + [Record(image, image) for image in negatives]
    parts = stated if governed else _place_the_rest(files, stated + _inferred_parts(files, records, stated))
    placed = {image for part in parts for image in part.images}
    in_no_split = _in_no_split(stated)
    for record in records:
        if record.image not in placed:
            ledger.set_aside('unlisted', record.image, in_no_split)
            if record.format in _PER_IMAGE:
                ledger.pass_over(record.source, 'its image is in no split')
    faulty = {fold(stem(problem.file)) for problem in ledger.problems if problem.severity == 'error'}
    for image in negatives:
        if image in placed and fold(stem(image)) not in faulty:
            ledger.warn('no-labels', image, 'it has no label file, so it counts as an image without objects')
    return [record for record in records if record.image in placed], parts


def _report_lost_training(
    files: Files, used_folders: set[str], unused: dict[str, list[str]], parts: list[Part], ledger: Ledger
) -> None:
    """``unused`` holds images by folder."""
    used_tops = {top for folder in used_folders if (top := _split_top(files, folder))}
    beside_used = set(map(parent, used_tops))
    message = 'no labels of these training images can be read; restore them'
    for top in sorted({_split_top(files, folder) or '' for folder in unused} - used_tops):
        if top and naming.is_for_training(os.path.basename(top)) and parent(top) in beside_used:
            ledger.error('lost-training', top, message)
    if parts and all(part.name and not naming.is_for_training(part.name) for part in parts):
        unsplit = [image for folder, images in unused.items() if not _split_top(files, folder) for image in images]
        if len(unsplit) >= sum(len(part.images) for part in parts):
            message = f'only the split {parts[0].name!r} has labels; restore those of the training images here'
            ledger.error('lost-training', parent(unsplit[0]), message)


def account_for_images(files: Files, used: dict[str, Record], parts: list[Part], settled: bool, ledger: Ledger) -> None:
    """List the images that are not used, and stop where they are the training images.

    ``settled`` says that a governing file chose the images, so that others may well lie about.
    """
    for image in files.drawn:
        ledger.pass_over(image, 'it is a picture that predict drew')
    faulty = {problem.file for problem in ledger.problems if problem.severity == 'error'}
    used_folders = set(map(parent, used))
    unused = defaultdict(list)
    for image in files.images:
        if image in used or image in faulty:
            continue
        if (folder := parent(image)) not in used_folders and naming.holds_masks(files.relative(folder)):
            ledger.pass_over(image, 'it is a mask')
        else:
            unused[folder].append(image)
    if unused and used and not settled:
        _report_lost_training(files, used_folders, unused, parts, ledger)
    listing = {parent(image): r.source for image, r in used.items() if r.format and r.format not in _PER_IMAGE}
    elsewhere = _in_no_split(parts) if settled else 'no file labels it'
    for folder, images in unused.items():
        for image in images:
            ledger.set_aside('unlabelled', image, f'{listing[folder]} omits it' if folder in listing else elsewhere)
