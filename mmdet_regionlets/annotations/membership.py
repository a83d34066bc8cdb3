"""Which split each image is in, and what becomes of the images that no file labels."""

from collections import defaultdict

from . import naming
from .files import Files, ancestors, fold, parent, stem
from .ledger import Ledger
from .records import Part, Record

_PER_IMAGE = ('VOC', 'YOLO', 'labelme')  # Their tools write no file for an image without objects.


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


def _inferred_parts(files: Files, records: list[Record], stated: list[Part]) -> list[Part]:
    """For images in no list: the split that their label file states, or else the one that their folder names."""
    listed = {image for part in stated for image in part.images}
    listed_folders = set(map(parent, listed))
    splits: dict[str, str] = {}

    def by_folder(path: str) -> str:
        if (folder := parent(path)) not in splits:
            splits[folder] = '' if folder in listed_folders else naming.split_folder(files.relative(folder))
        return splits[folder]

    groups: dict[str, Part] = {}
    for record in records:
        if record.image not in listed:
            first, second = (record.image, record.source)[:: 1 if record.format in _PER_IMAGE else -1]
            name = record.split or by_folder(first) or by_folder(second)
            groups.setdefault(name, Part(name, record.source, [])).images.append(record.image)
    return list(groups.values())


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
    records = records + [Record(image, image) for image in negatives]
    parts = list(stated)
    training = next((part for part in parts if naming.meaning(part.name) in ('train', 'trainval')), None)
    if not governed:
        parts += _inferred_parts(files, records, stated)
        training = training or next((p for p in parts if naming.meaning(p.name) in ('train', 'trainval')), None)
    if parts and (loose := next((part for part in parts if not part.name), None)):
        parts.remove(loose)
        placed = {image for part in parts for image in part.images}
        rest = [image for image in loose.images if image not in placed]
        if training:  # What is in no split is left out, but for a folder that says that it holds backgrounds.
            rest = [image for image in rest if naming.holds_backgrounds(files.relative(parent(image)))]
        parts += [Part(training.name if training else '', loose.source, rest)] if rest else []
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


def account_for_images(
    files: Files, used: dict[str, Record], stated: list[Part], settled: bool, ledger: Ledger
) -> None:
    """List the images that are not used, and stop where they are a whole training folder.

    ``settled`` says that a governing file chose the images, so that others may well lie about.
    """
    for image in files.drawn:
        ledger.pass_over(image, 'it is a picture that predict drew')
    faulty = {problem.file for problem in ledger.problems if problem.severity == 'error'}
    by_folder = defaultdict(list)
    for image in files.images:
        if image not in used and image not in faulty:
            by_folder[parent(image)].append(image)
    used_folders = set(map(parent, used))
    used_tops = {top for folder in used_folders if (top := _split_top(files, folder))}
    beside_used = set(map(parent, used_tops))
    listing = {parent(image): r.source for image, r in used.items() if r.format and r.format not in _PER_IMAGE}
    elsewhere = _in_no_split(stated) if settled and stated else 'no file labels it'
    for folder, images in by_folder.items():
        if folder not in used_folders and naming.holds_masks(files.relative(folder)):
            for image in images:
                ledger.pass_over(image, 'it is a mask')
            continue
        top = None if settled else _split_top(files, folder)
        is_training = top and naming.meaning(top.rpartition('/')[2]) in ('train', 'trainval')
        if top and is_training and top not in used_tops and parent(top) in beside_used:
            ledger.error('lost-training', top, 'no labels of these training images can be read; restore them')
        for image in images:
            ledger.set_aside('unlabelled', image, f'{listing[folder]} omits it' if folder in listing else elsewhere)
