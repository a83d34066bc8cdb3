"""From the parts that a folder has to the splits that a run needs: train, val and, if there is one, test."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from ..paths import digest
from .ledger import Ledger
from .naming import meaning
from .records import Part, Record, class_key
from .splits import divide

Splits = dict[str, list[Record]]
_ORDER = ('train', 'val', 'trainval', 'test')


def _gather(parts: list[Part], records: dict[str, Record], root: str, ledger: Ledger) -> dict[str, dict[str, Record]]:
    """Records by split and image, for the splits that have objects."""
    found: dict[str, dict[str, Record]] = defaultdict(dict)
    for part in parts:
        found[meaning(part.name) or 'train'].update((i, records[i]) for i in part.images if i in records)
    has_objects = any(record.boxes for record in records.values())
    for split, own in list(found.items()):
        boxes = [box for record in own.values() for box in record.boxes]
        source = next((part.source for part in parts if meaning(part.name) == split), root)
        if split.startswith('train') and boxes and all(box.crowd for box in boxes):
            ledger.error('lost-training', source, 'every training object is marked as a crowd; set "iscrowd" to 0')
        if not boxes:
            del found[split]
            if split.startswith('train') and has_objects:
                ledger.error('lost-training', source, f'the split {split!r} has no objects; restore its labels')
            elif has_objects:
                ledger.warn('ignored', source, f'the split {split!r} has no objects, so it is not used')
                for image in own:
                    ledger.pass_over(image, 'its split has no objects')
    return dict(found)


def with_validation(stated: Splits, root: str, ledger: Ledger) -> Splits:
    """The splits of `arrange`, with some of the training images held out if they lack ``'val'``."""
    if not stated or 'val' in stated:
        return stated
    records = stated['train']
    train, val, shares_scenes = divide(records, ledger)
    message = f'it has no validation split of its own, so {len(val)} of {len(records)} training images are held out'
    if not val:
        message = 'it has no image to spare for validation, which training needs; label more images of each class'
    ledger.warn('held-out', root, message)
    if shares_scenes:
        message = 'it has too few different scenes to hold one out, so validation flatters the detector; add others'
        ledger.warn('leak', root, message)
    return _in_order(stated | {'train': train, 'val': val})


def _in_order(splits: Splits) -> Splits:
    return {name: splits[name] for name in _ORDER if name in splits}


def _complete_from_trainval(found: dict[str, dict[str, Record]]) -> None:
    """Put the images of ``'trainval'`` into whichever of ``'train'`` and ``'val'`` the folder lacks."""
    stated, lacking = ('train', 'val') if 'train' in found else ('val', 'train')
    if rest := {image: record for image, record in found.pop('trainval').items() if image not in found.get(stated, ())}:
        found[lacking] = rest


def arrange(parts: list[Part], records: dict[str, Record], root: str, ledger: Ledger) -> Splits:
    """The splits that the folder states, which may lack ``'val'``. Validation is never the test split."""
    found = _gather(parts, records, root, ledger)
    if not found:
        if not ledger.has_errors():
            ledger.error('empty', root, 'it has no labelled object')
        return {}
    if 'val' in found and 'test' in found and found['val'].keys() == found['test'].keys():
        ledger.warn('no-test', root, 'its test images are its validation images, so there is no test split')
        del found['test']
    for name in ('val', 'test'):  # A split that only repeats the training images counts as absent.
        if name in found and found[name].keys() == found.get('train', found.get('trainval', {})).keys():
            del found[name]
    if len(found) == 1:
        (only,) = found.values()
        return {'train': list(only.values())}
    if 'trainval' in found and not found.keys() >= {'train', 'val'}:
        _complete_from_trainval(found)
    splits = {name: list(own.values()) for name, own in found.items()}
    if 'train' not in splits:
        if not any(problem.kind == 'lost-training' for problem in ledger.problems):
            fix = 'restore it, or give the folder or file of one split as the data'
            ledger.error('lost-training', root, f'it has validation and test images, but no training split; {fix}')
        splits['train'] = []
    return _in_order(splits)


def _shared_images(train: list[Record], others: list[Record]) -> Iterator[tuple[str, str]]:
    """(other image, training image) with the same bytes. Only files of equal length are read."""
    lengths = {record.image: os.path.getsize(record.image) for record in (*train, *others)}
    common = {lengths[record.image] for record in train} & {lengths[record.image] for record in others}
    trained = {digest(record.image): record.image for record in train if lengths[record.image] in common}
    for record in others:
        if lengths[record.image] in common and (twin := trained.get(digest(record.image))):
            yield record.image, twin


def warn_of_flaws(splits: Splits, classes: list[str], root: str, ledger: Ledger) -> None:
    """Report what would make the scores mislead, in the splits of `arrange`."""
    scored = splits.get('val', []) + splits.get('test', [])
    validated = {record.image for record in splits.get('val', [])}
    for image, twin in _shared_images(splits['train'], scored) if scored else ():
        same = 'it is' if image == twin else f'it is a copy of {twin}, so it is'
        role = 'validation' if image in validated else 'the test split'
        ledger.warn('leak', image, f'{same} in both training and {role}, which inflates mAP')
    for record in splits.get('test', []):
        if record.image in validated:
            ledger.warn('leak', record.image, 'it is in both validation and the test split, which inflates mAP')
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(re.sub(r'[-_.,; ]', '', class_key(name)), name)) != name:
            ledger.warn('similar-classes', root, f'{other!r} and {name!r} are two classes; if they are one, rename one')
    trained = {class_key(box.name) for record in splits['train'] for box in record.boxes}
    for name in classes:
        if class_key(name) not in trained and splits['train']:
            ledger.warn('untrained-class', root, f'no training image holds a {name!r}')
